"""Which settings fit each other and the environment."""

from pathlib import Path

from gymnasium import spaces

from tf_agents_lite.algorithms.base import Algorithm, Conditions
from tf_agents_lite.algorithms.registry import supporting
from tf_agents_lite.backend.processes.worker import pickled
from tf_agents_lite.config import cluster
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.envs.host.recording import check_can_show
from tf_agents_lite.errors import InputError, refuse_obstacles
from tf_agents_lite.experiment import resources
from tf_agents_lite.networks.reading import check_read_as, convolves
from tf_agents_lite.spaces import EnvSpec, MultiAgentSpec


def check(settings: Algorithm, env_def: EnvDefinition) -> None:
    """Refuse settings that cannot work."""
    _check_support(settings, env_def)
    check_read_as(env_def.spec, settings)
    _check_given_copies(settings, env_def)
    _check_sharing(settings)
    settings.check_settings(env_def)
    _check_network(settings, env_def)
    resources.check_memory(settings, env_def)
    if settings.env_workers > 1 or settings.support.asynchronous:
        pickled(env_def.make)
    if settings.eval_clips != "none":
        check_can_show(env_def, Path(f"clip.{settings.eval_clips}"), None, window=False)


def conditions(settings: Algorithm, env_def: EnvDefinition) -> Conditions:
    """Return all that a setting may declare that it `needs`."""
    spec, family, support = env_def.spec, env_def.family, settings.support
    is_plain, has_policy = settings.network == "plain", not settings.head_spec.q_values
    is_discrete, graphs = (
        isinstance(spec.action.space, spaces.Discrete),
        len(spec.observation.graphs),
    )
    has_features = bool(settings.hidden_sizes) or convolves(spec, settings)
    other = f"an algorithm other than {settings.algo}"
    known = {
        "agents": (bool(spec.agents), "an environment with several agents"),
        "arms": ("arms" in family.conditions, "a built-in bandit, or one whose info holds means"),
        "atari": ("atari" in family.conditions, "an Atari game"),
        "box_actions": (any(leaf.is_box for leaf in spec.action.leaves), "Box actions"),
        "cluster": (cluster.current() is not None, "a TF_CONFIG with several workers"),
        "critic": (settings.head_spec.has_critic, "a critic"),
        "env_reward": (True, ""),
        "evaluation": (settings.eval_interval != 0, "an eval_interval other than 0"),
        "features": (is_plain and has_features, "--network=plain, with an encoder or dense layers"),
        "feedback": (
            support.memory and not spec.agents,
            f"one agent, and {other}" if spec.agents else other,
        ),
        "graph": (bool(graphs), "Graph observations"),
        "graph_space": (spec.observation.has_graph, "Graph observations"),
        "gymnasium": (settings.env_backend == "gymnasium", "--env_backend=gymnasium"),
        "homogeneous": (spec.has_homogeneous_agents, "several agents with the same spaces"),
        "init_from": (settings.init_from is not None, "--init_from"),
        "keras_schedule": (settings.has_keras_schedule, "a Keras learning_rate_schedule"),
        "logits": (has_policy and bool(spec.choices), "discrete actions, and no Q-values"),
        "memory": (settings.memory != "none", "--memory=lstm or gru"),
        "meta": (settings.meta, "--meta"),
        "meta_memory": (
            is_plain and settings.meta and settings.memory != "none",
            "--meta, --memory=lstm or gru, and --network=plain",
        ),
        "nodes": (
            has_policy and _can_pick_nodes(spec),
            "one Graph in an agent's observation, no Q-values, and Discrete actions; with a mask, "
            "also several agents, or MultiDiscrete actions whose components are alike",
        ),
        "online": (not settings.is_offline, other),
        "origin": (settings.origin is not None, "--init_from or --progressive_from"),
        "pixel_statistics": (
            convolves(spec, settings)
            and settings.normalize_observations
            and settings.preprocessing_version > 1,
            "images, --normalize_observations and a preprocessing_version above 1",
        ),
        "plain": (is_plain, "--network=plain"),
        "plain_memory": (
            is_plain and settings.memory != "none",
            "--memory=lstm or gru, and --network=plain",
        ),
        "policy": (support.memory, f"{other}, for which there is --frame_stack"),
        "rate": (not settings.has_keras_schedule, "no Keras schedule, which gives the rate itself"),
        "single_discrete": (is_discrete, "Discrete actions, and one agent"),
        "stackable": (
            is_plain and family.stacked_frames == 1 and not graphs,
            "--network=plain, no Graph, and an environment other than Atari, which stacks its own",
        ),
        "synchronous": (support.distribute, supporting(lambda x: x.distribute)),
        "test_env": (settings.test_env is not None, "--test_env"),
        "torsos": (is_plain and has_policy, "--network=plain, and no Q-values"),
        "trials": (
            settings.memory != "none" and not (spec.agents or settings.is_offline),
            "--memory=lstm or gru, one agent, and no demonstrations",
        ),
        "workers": (settings.env_workers > 1 or support.asynchronous, "--num_workers of 2 or more"),
    } | settings.setting_conditions()
    return known | {"critic_rate": known["rate" if settings.has_keras_schedule else "critic"]}


def _can_pick_nodes(spec: EnvSpec) -> bool:
    if isinstance(spec, MultiAgentSpec):
        return all(member.masked and _can_pick_nodes(member) for member in spec.members)
    if len(spec.observation.graphs) != 1 or spec.graph_size is None:
        return False
    if isinstance(spec.action.space, spaces.MultiDiscrete):
        sizes = spec.component_sizes
        return spec.masked and len(set(sizes)) == 1 and len(sizes) <= spec.graph_size.nodes
    return isinstance(spec.action.space, spaces.Discrete)


def _check_support(settings: Algorithm, env_def: EnvDefinition) -> None:
    algo, support, spec = settings.algo, settings.support, env_def.spec
    if support.agents == "several" and not spec.has_homogeneous_agents:
        raise InputError(
            f"{algo} needs several agents with the same spaces, which {env_def.name} does not "
            f"have. Use {supporting(lambda x: x.agents == 'any')}."
        )
    if spec.agents and support.agents == "one":
        raise InputError(
            f"{env_def.name} has several agents, which {algo} cannot train. "
            f"Use {supporting(lambda x: x.agents != 'one')}."
        )
    if spec.takes_turns:
        least = 4 * len(spec.agents)  # an agent's last move in each rollout is not learned from
        obstacles = {
            "an algorithm other than reinforce": settings.whole_episodes,
            f"a num_steps of {least} or more": settings.num_steps < least,
        }
        for needed in (name for name, is_missing in obstacles.items() if is_missing):
            raise InputError(f"The agents of {env_def.name} take turns, which needs {needed}.")
    one_agent = {"an environment with one agent": spec.agents}
    if settings.num_devices > 1 or cluster.current():
        refuse_obstacles("TF_CONFIG" if cluster.current() else "num_devices", one_agent)
    fits = {
        "discrete": isinstance(spec.action.space, spaces.Discrete),
        "box": all(leaf.is_box for leaf in spec.action.leaves),
    }
    if not fits.get(support.actions, True):
        raise InputError(
            f"{algo} needs {support.actions.title()} actions, but {env_def.name} has "
            f"{spec.action.space}. Use --algo=ppo."
        )


def _check_network(settings: Algorithm, env_def: EnvDefinition) -> None:
    observation, action = env_def.spec.observation, env_def.spec.action
    if len(settings.hidden_sizes) > 32:
        raise InputError("hidden_sizes may have at most 32 layers.")
    if settings.layer_norm and not settings.hidden_sizes:
        raise InputError("layer_norm cannot apply: it needs hidden_sizes.")
    if settings.batch_norm:
        has_layers = settings.hidden_sizes or (
            convolves(env_def.spec, settings) and not settings.has_own_encoder
        )
        obstacles = {
            "hidden_sizes or a built-in image encoder": not has_layers,
            "--nolayer_norm": settings.layer_norm,
        }
        refuse_obstacles("batch_norm", obstacles)
    if settings.encoder in ("nature", "small", "grid"):
        if not convolves(env_def.spec, settings):
            raise InputError(
                f"encoder={settings.encoder} cannot apply: it needs image observations."
            )
    if settings.network == "armwise":
        is_tabular = all(isinstance(side.space, spaces.Discrete) for side in (observation, action))
        if not (is_tabular and settings.meta and settings.memory != "none"):
            raise InputError(
                "network=armwise needs --meta, --memory, and Discrete observations and actions."
            )
    is_split = env_def.decisions and settings.network == "posterior"
    if env_def.problem and not env_def.problem.has_prior and not is_split:
        raise InputError(
            f"{env_def.name} needs network=posterior and the graph backend, which can split its "
            "batches. Start from --config=configs/bandit.yaml."
        )
    if settings.network == "posterior":
        obstacles = {
            "IndependentBandit-v0 or CampaignBandit-v0": env_def.problem is None,
            "--meta": not settings.meta,
            "--memory=none": settings.memory != "none",
        }
        refuse_obstacles("network=posterior", obstacles)
    if strays := [a for a in settings.allowed_actions if not action.space.contains(a)]:
        raise InputError(f"allowed_actions: {strays[0]} is not in {action.space}.")
    for leaf in action.leaves if settings.box_policy == "angular" else ():
        low, high = leaf.bounds
        has_room = leaf.size > 1 and low.max() <= -1 and high.min() >= 1
        if leaf.is_box and not (has_room and leaf.space.dtype.kind == "f"):
            raise InputError(
                f"box_policy=angular gives unit vectors, so {leaf.label} needs two or more float "
                "components, each reaching from -1 to 1."
            )


def _check_given_copies(settings: Algorithm, env_def: EnvDefinition) -> None:
    """An instance or a VectorEnv has its own number of copies, in this process."""
    if env_def.fixed_size is None:
        return
    what = "this VectorEnv" if env_def.vector_size else "one environment"
    fix = "pass a function that makes a new environment each time"
    if settings.num_processes != env_def.fixed_size:
        raise InputError(
            f"env is {what}, so it needs num_processes={env_def.fixed_size}. Or {fix}."
        )
    if (settings.num_workers or 1) > 1 or settings.support.asynchronous or cluster.current():
        raise InputError(f"env is {what}, which workers cannot share. Instead, {fix}.")
    if env_def.resets_in_a_step and settings.episodes_per_trial > 1:
        raise InputError(
            f"episodes_per_trial cannot apply: this VectorEnv's resets take a step. Instead, {fix}."
        )


def _check_sharing(settings: Algorithm) -> None:
    """Workers and devices must each get an equal part of the work."""
    place, parts = cluster.current(), settings.num_devices
    if (settings.num_workers or 1) > settings.num_processes:
        raise InputError(f"num_workers may be at most num_processes, {settings.num_processes}.")
    if place is not None:
        if not settings.support.distribute:
            raise InputError(
                f"TF_CONFIG is set, but {settings.algo} cannot train on a cluster. Unset it, or "
                f"use {supporting(lambda x: x.distribute)}."
            )
        if settings.num_devices > 1:
            raise InputError(
                "num_devices cannot apply: a cluster's worker uses all its visible GPUs."
            )
        parts = place.workers
    if parts > 1 and settings.xla:
        raise InputError("xla cannot apply: it does not compile tf.distribute's reductions.")
    if parts > 1 and settings.device != "auto":
        raise InputError(
            "device cannot apply: tf.distribute takes the visible GPUs, or else the CPU."
        )
    if settings.support.asynchronous:
        parts = settings.num_workers or 1
    if settings.num_processes % parts:
        raise InputError(
            f"num_processes is {settings.num_processes}, but must be a multiple of {parts}, the "
            "number of workers or devices that share them."
        )
