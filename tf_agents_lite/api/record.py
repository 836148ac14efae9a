"""`record`: demonstrations, from a run's policy or from any function."""

import contextlib
from collections.abc import Callable
from numbers import Real
from pathlib import Path
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np

from tf_agents_lite.analysis.teachers import Teacher, checked_action, named_function, teacher_from
from tf_agents_lite.api.keywords import keyword_errors
from tf_agents_lite.backend import runtime
from tf_agents_lite.backend.seeds import derive_seed
from tf_agents_lite.config.commands import PolicySettings, RecordSettings
from tf_agents_lite.config.fields import fields_of, parsed
from tf_agents_lite.data import COST, FINAL
from tf_agents_lite.envs.definition import EPISODE_CAP, EnvDefinition, GivenEnv, Info
from tf_agents_lite.envs.finding import find_env
from tf_agents_lite.envs.host import calls
from tf_agents_lite.errors import InputError, RunError, refuse_obstacles
from tf_agents_lite.experiment import loading
from tf_agents_lite.experiment.loading import CustomObjects, RunPath
from tf_agents_lite.logs import demonstrations
from tf_agents_lite.runs.folder import RunFolder
from tf_agents_lite.runs.outputs import check_new_file, replacing
from tf_agents_lite.spaces import MASK, Arrays, EnvSpec


@keyword_errors()
def record(
    teacher: RunPath | Callable[..., object],
    *,
    env: GivenEnv | None = None,
    custom_objects: CustomObjects = None,
    **settings: object,
) -> dict[str, Any]:
    """Write demonstrations to learn from, and return what `record --json` prints.

    Args:
        teacher: a run's folder, or a function or its `module:name`. That takes `(observation)` or
            `(env, observation)`, and `action_mask` too if it has such a parameter.
        env: makes the environment, in place of `env_name`.
        custom_objects: by name, the layers of the run's own encoder that Keras does not have.
        **settings: the flags of the `record` command, such as `output` and `num_episodes`.
    """
    wanted = parsed(RecordSettings, settings)
    if not (wanted.output or "").lower().endswith(".npz"):
        raise InputError("record needs a file to write, as in --output=demonstrations.npz.")
    output = Path(wanted.output or "").expanduser()
    check_new_file(output)
    teacher = named_function(teacher) or teacher
    if callable(teacher):
        if unused := sorted(settings.keys() & {"stochastic", *fields_of(PolicySettings)}):
            raise InputError(f"{unused[0]} cannot apply: it needs a run, not a function.")
        graph_limits = wanted.max_nodes, wanted.max_edges
        sizes = wanted.max_episode_steps, wanted.screen_size or 84, graph_limits
        env_def = find_env(wanted.env_name, wanted.env_kwargs, env, *sizes)
        act, per_trial = teacher_from(teacher), 1
    else:
        env_def, act, per_trial = _from_run(RunFolder(teacher), wanted, env, custom_objects)
    refuse_obstacles("record", {"an environment with one agent": env_def.spec.agents})
    if wanted.screen_size is not None and not env_def.family.is_atari:
        raise InputError("screen_size cannot apply: it needs an Atari game.")
    if wanted.device != "auto":
        raise InputError("device cannot apply: a teacher acts on one observation at a time.")
    episodes: list[Arrays] = []
    size = 0
    with contextlib.chdir("."), contextlib.closing(env_def.make()) as world:
        for number in range(wanted.num_episodes or per_trial * env_def.family.default_episodes):
            seed = None if number else derive_seed(wanted.seed, "demonstrations")
            last_reward = float(episodes[-1]["reward"][-1]) if episodes else 0.0
            episodes.append(_episode(world, env_def.spec, act, seed, last_reward))
            size += sum(part.nbytes for part in episodes[-1].values())
            if size > runtime.usable_memory() / 4:
                raise InputError("These would fill a quarter of the memory. Lower --num_episodes.")
    try:
        joined = {name: np.concatenate([x[name] for x in episodes]) for name in episodes[0]}
        if not joined[COST].any():
            del joined[COST]
        arrays = demonstrations.checked(joined, env_def.spec)
        arrays["truncated"] = joined["truncated"]
    except ValueError as error:
        raise RunError(f"The recording cannot be used: {error}") from None
    with replacing(output) as file:
        demonstrations.write_demonstrations(file, arrays, env_def.spec)
    return {
        "output": str(output),
        "env_name": env_def.name,
        "episodes": len(episodes),
        "steps": len(arrays["reward"]),
        "mean_return": float(arrays["reward"].sum(dtype=float) / len(episodes)),
    }


def _from_run(
    folder: RunFolder, wanted: RecordSettings, env: GivenEnv | None, objects: CustomObjects
) -> tuple[EnvDefinition, Teacher, int]:
    """Also returns how many episodes its trials have."""
    if wanted.screen_size is not None:
        raise InputError("screen_size cannot apply: a run's policy plays at its own.")
    saved, env_def = loading.open_policy(folder, wanted, env)
    actor = loading.actor_of(saved, wanted, objects)
    from tf_agents_lite.policies.policy import Policy

    policy, state = Policy(actor, derive_seed(wanted.seed, "teacher")), None

    def act(env: Any, seen: Any, reward: float, mask: Any, is_first: bool) -> Any:
        nonlocal state
        context = {MASK: mask, "episode_start": is_first}
        action, state = policy.act(seen, state, reward, **context)
        return action

    return env_def, act, saved.network.episodes_per_trial


def _episode(
    env: gym.Env, spec: EnvSpec, act: Teacher, seed: int | None, reward: SupportsFloat
) -> Arrays:
    """Play one episode without the collector, as a teacher needs the raw observations."""
    (seen, info), cap = calls.reset(env, seed), spec.time_limit or EPISODE_CAP
    rows: list[Arrays] = []
    for step in range(cap):
        info = calls.with_method_mask(env, info) if spec.masked else info
        row, mask = _observed(spec, seen, info), spec.mask_of(seen, info)
        row |= checked_action(act(env, seen, reward, mask, step == 0), spec, "teacher")
        exact = spec.exact_actions({x.name: row[x.name][None] for x in spec.action.leaves})
        seen, reward, terminated, truncated, info = calls.step(env, spec.single_action(exact, 0))
        row["reward"] = np.array(reward, np.float32).reshape(())
        row[COST] = np.array(x if isinstance(x := info.get(COST), Real) else 0, np.float32)
        row["terminated"] = np.array(terminated, bool)
        row["truncated"] = np.array(truncated or step + 1 == cap, bool)
        rows.append(row)
        if terminated or truncated:
            break
    finals = {FINAL + name: part[None] for name, part in _observed(spec, seen, info).items()}
    return {name: np.stack([row[name] for row in rows]) for name in rows[0]} | finals


def _observed(spec: EnvSpec, seen: object, info: Info) -> Arrays:
    return spec.observation.flat(seen) | ({MASK: spec.allowed(seen, info)} if spec.masked else {})
