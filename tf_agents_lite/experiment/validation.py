"""Which settings fit each other and the task."""

from pathlib import Path

import numpy as np
from gymnasium import spaces

from tf_agents_lite.backend.processes.worker import pickled
from tf_agents_lite.config import cluster
from tf_agents_lite.config.algorithms import A3CSettings, BCSettings, DQNSettings, SEACSettings
from tf_agents_lite.config.settings import BaseSettings
from tf_agents_lite.envs.adapters.recording import check_can_show
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.envs.demonstrations import held_out_from, read_demonstrations
from tf_agents_lite.errors import InputError, refuse_obstacles
from tf_agents_lite.experiment import resources
from tf_agents_lite.networks.choice import check_can_bound, convolves

_MAX_REPLAYED_ROLLOUT = 2**22  # the replay keeps distances between rows as float32


def check(settings: BaseSettings, env_def: EnvDefinition) -> None:
    _check_agents(settings, env_def)
    if isinstance(settings, DQNSettings):
        _check_dqn(settings, env_def)
    if isinstance(settings, BCSettings):
        _check_cloning(settings, env_def)
    _check_network(settings, env_def)
    _check_rollout(settings, env_def)
    _check_sharing(settings)
    if has_workers(settings) or isinstance(settings, A3CSettings):
        pickled(env_def.make)
    if settings.eval_clips != "none":
        check_can_show(env_def, Path(f"clip.{settings.eval_clips}"), None, window=False)


def conditions(settings: BaseSettings, env_def: EnvDefinition) -> dict[str, tuple[bool, str]]:
    """What a setting may declare that it `needs`: whether that holds, and what it is."""
    actions, is_plain = env_def.spec.action, settings.network == "plain"
    intrinsic = settings.intrinsic_kind
    has_policy, agents = not settings.head_spec.q_values, env_def.spec.agents
    graphs = len(env_def.spec.observation.graphs)
    return {
        "arms": ("arms" in env_def.family.conditions, "one of the built-in bandits"),
        "atari": ("atari" in env_def.family.conditions, "an Atari game"),
        "box_actions": (any(leaf.is_box for leaf in actions.leaves), "Box actions"),
        "cluster": (cluster.current() is not None, "a TF_CONFIG with several workers"),
        "critic": (settings.has_critic, "a critic, which --nobaseline removes"),
        "curiosity": (intrinsic in ("rnd", "icm"), "--intrinsic=rnd or icm"),
        "diayn": (intrinsic == "diayn", "--intrinsic=diayn"),
        "evaluation": (settings.eval_interval != 0, "an eval_interval other than 0"),
        "features": (
            is_plain and (bool(settings.hidden_sizes) or convolves(env_def.spec, settings.encoder)),
            "--network=plain, with an encoder or dense layers",
        ),
        "feedback": (
            has_policy and not agents,
            "one agent, and not dqn, for which there is --frame_stack",
        ),
        "graph": (bool(graphs), "Graph observations"),
        "graph_space": (env_def.spec.observation.has_graph, "Graph observations"),
        "gymnasium": (settings.env_backend == "gymnasium", "--env_backend=gymnasium"),
        "icm": (intrinsic == "icm", "--intrinsic=icm"),
        "init_from": (settings.init_from is not None, "--init_from"),
        "intrinsic": (intrinsic != "none", "--intrinsic"),
        "logits": (has_policy and bool(env_def.spec.choices), "discrete actions, and not dqn"),
        "memory": (settings.memory != "none", "--memory=lstm or gru"),
        "nodes": (
            graphs == 1 and has_policy and isinstance(actions.space, spaces.Discrete),
            "one agent, one Graph in its observation, Discrete actions, and not dqn",
        ),
        "online": (not settings.is_offline, "an algorithm other than bc"),
        "origin": (settings.origin is not None, "--init_from or --progressive_from"),
        "peers": (not settings.share_parameters, "a network for each agent"),
        "plain": (is_plain, "--network=plain"),
        "policy": (has_policy, "an algorithm other than dqn, for which there is --frame_stack"),
        "priorities": (getattr(settings, "prioritized_replay", False), "--prioritized_replay"),
        "rnd": (intrinsic == "rnd", "--intrinsic=rnd"),
        "robustness": (bool(getattr(settings, "robust_epsilon", None)), "--robust_epsilon"),
        "single_discrete": (
            isinstance(actions.space, spaces.Discrete),
            "Discrete actions, and one agent",
        ),
        "stackable": (
            is_plain and "atari" not in env_def.family.conditions and not graphs,
            "--network=plain, no Graph, and an environment other than Atari, which stacks its own",
        ),
        "synchronous": (settings.is_synchronous, "a2c or ppo"),
        "task_reward": (intrinsic != "diayn", "the task's reward, which DIAYN does not learn from"),
        "test_env": (settings.test_env is not None, "--test_env"),
        "towers": (is_plain and has_policy, "--network=plain, and not dqn"),
        "trials": (
            settings.memory != "none" and not (agents or settings.is_offline),
            "--memory=lstm or gru, one agent, and not bc",
        ),
        "twins": (env_def.spec.has_homogeneous_agents, "several agents with the same spaces"),
        "workers": (
            has_workers(settings) or isinstance(settings, A3CSettings),
            "--num_workers of 2 or more",
        ),
    }


def has_workers(settings: BaseSettings) -> bool:
    return settings.env_workers > 1


def _check_agents(settings: BaseSettings, env_def: EnvDefinition) -> None:
    if isinstance(settings, SEACSettings) and not env_def.spec.has_homogeneous_agents:
        raise InputError(
            f"seac needs several agents with the same spaces, which {env_def.name} does not have. "
            "Use --algo=a2c."
        )
    if not env_def.spec.agents:
        return
    if isinstance(settings, A3CSettings | BCSettings | DQNSettings):
        raise InputError(
            f"{env_def.name} has several agents, which {settings.algo} cannot train. "
            "Use seac, a2c, ppo or reinforce."
        )
    for_one = {
        "intrinsic": settings.intrinsic_kind != "none",
        "forward_loss_coef": getattr(settings, "forward_loss_coef", 0),
        "num_devices": settings.num_devices > 1,
        "TF_CONFIG": cluster.current(),
    }
    for name, is_asked in for_one.items():
        refuse_obstacles(name, {"an environment with one agent": is_asked})


def _check_network(settings: BaseSettings, env_def: EnvDefinition) -> None:
    observation, action = env_def.spec.observation, env_def.spec.action
    if len(settings.hidden_sizes) > 32:
        raise InputError("hidden_sizes may have at most 32 layers.")
    if settings.layer_norm and not settings.hidden_sizes:
        raise InputError("layer_norm cannot apply: it needs hidden_sizes.")
    if settings.encoder in ("nature", "small", "grid"):
        if not convolves(env_def.spec, settings.encoder):
            raise InputError(
                f"encoder={settings.encoder} cannot apply: it needs image observations."
            )
    if settings.network == "armwise":
        if settings.intrinsic_kind != "none":
            raise InputError("intrinsic cannot apply: it needs --network=plain.")
        is_tabular = all(isinstance(side.space, spaces.Discrete) for side in (observation, action))
        if not (is_tabular and settings.meta and settings.memory != "none"):
            raise InputError(
                "network=armwise needs --meta, --memory, and Discrete observations and actions."
            )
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


def shuffled_units(settings: BaseSettings) -> int:
    """How many pieces a rollout can be shuffled in."""
    return settings.num_processes * (settings.num_steps if settings.memory == "none" else 1)


def _check_rollout(settings: BaseSettings, env_def: EnvDefinition) -> None:
    if getattr(settings, "num_minibatches", 1) > shuffled_units(settings):
        unit = "steps" if settings.memory == "none" else "sequences (one per environment)"
        raise InputError(
            f"num_minibatches may be at most a rollout's {shuffled_units(settings)} {unit}."
        )
    if (settings.num_workers or 1) > settings.num_processes:
        raise InputError(f"num_workers may be at most num_processes, {settings.num_processes}.")
    resources.check_memory(settings, env_def)


def _check_dqn(settings: DQNSettings, env_def: EnvDefinition) -> None:
    space = env_def.spec.action.space
    if not isinstance(space, spaces.Discrete):
        raise InputError(
            f"dqn needs Discrete actions, but {env_def.name} has {space}. Use --algo=ppo."
        )
    if settings.rollout_size > _MAX_REPLAYED_ROLLOUT:
        raise InputError(f"num_steps x num_processes may be at most {_MAX_REPLAYED_ROLLOUT:,}.")
    depth = max(settings.frame_stack, env_def.family.stacked_frames)
    least = max(
        settings.warmup_steps, 2 * settings.rollout_size, 2 * depth * settings.num_processes
    )
    if settings.replay_size < least:
        raise InputError(
            f"replay_size must be at least {least:,}, to hold warmup_steps, two rollouts and two "
            "frame stacks of each environment."
        )
    if settings.robust_epsilon:
        check_can_bound(env_def.spec, settings, "robust_epsilon")


def _check_sharing(settings: BaseSettings) -> None:
    """Workers and devices must each get an equal part of the work."""
    place, parts = cluster.current(), settings.num_devices
    if place is not None:
        if not settings.is_synchronous:
            raise InputError(
                f"TF_CONFIG is set, but {settings.algo} cannot train on a cluster. Unset it, or "
                "use a2c or ppo."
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
    if isinstance(settings, A3CSettings):
        parts = settings.num_workers or 1
    if settings.num_processes % parts:
        raise InputError(
            f"num_processes is {settings.num_processes}, but must be a multiple of {parts}, the "
            "number of workers or devices that share them."
        )
    if getattr(settings, "num_minibatches", 1) * parts > shuffled_units(settings):
        most = shuffled_units(settings) // parts
        raise InputError(f"num_minibatches may be at most {most}, for each replica to have a part.")


def _check_cloning(settings: BCSettings, env_def: EnvDefinition) -> None:
    if settings.demonstrations is None:
        raise InputError("bc needs --demonstrations=FILE.npz, which the command record writes.")
    if settings.end_on_life_loss or settings.learning_signal != "reward":
        name = "end_on_life_loss" if settings.end_on_life_loss else "learning_signal"
        raise InputError(f"{name} cannot apply: demonstrations hold only the rewards.")
    if not settings.eval_interval and (settings.max_episodes or settings.target_return is not None):
        raise InputError("bc's only episodes are those of evaluations, so give --eval_interval.")
    if settings.validation_share and settings.num_processes < 2:
        raise InputError("num_processes must be at least 2, for one to read the held-out episodes.")
    arrays = read_demonstrations(settings.demonstrations, env_def.spec)
    held_out_from(arrays, settings.validation_share)
    if settings.allowed_actions and not np.isin(arrays["action"], settings.allowed_actions).all():
        raise InputError(f"action: {settings.demonstrations} has some outside allowed_actions.")
