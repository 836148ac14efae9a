"""Choosing one of a DIAYN run's skills, to play or to start from."""

import numpy as np

from tf_agents_lite.backend.seeds import derive_seed
from tf_agents_lite.config.settings import BaseSettings
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.errors import InputError, decimals, notice
from tf_agents_lite.networks.architecture import SKILL, OneHot
from tf_agents_lite.runs.checkpoints import Checkpoint

_EPISODES_PER_SKILL = 10


def following_skill(saved: Checkpoint, skill: int | None) -> Checkpoint:
    """The policy that keeps to one skill, if it has several."""
    count = saved.architecture.input_size(SKILL)
    if skill is not None and skill >= count:
        has = f"has the skills 0 to {count - 1}" if count else "has no skills to choose from"
        raise InputError(f"skill: this run {has}.")
    if not count:
        return saved
    if skill is None:
        notice(f"Following skill 0 of {count}. Choose another with --skill.")
    return saved.with_architecture(saved.architecture.conditioned(SKILL, OneHot(count, skill or 0)))


def check_skill(
    origin: Checkpoint, skill: str | None, settings: BaseSettings, sees_the_same: bool
) -> None:
    count = origin.architecture.input_size(SKILL)
    needs_one = count and settings.learns_from_reward
    if skill is not None and not needs_one:
        raise InputError(
            "skill cannot apply: it needs a DIAYN run to start from, and a run without DIAYN."
        )
    if needs_one and skill not in ("best", *map(str, range(count))):
        raise InputError(
            f"The run of init_from has skills. Add --skill=best, or one from 0 to {count - 1}."
        )
    if needs_one and not sees_the_same:
        raise InputError(
            "skill cannot apply: this environment's observations are not those of the skills."
        )


def inherited_skill(
    origin: Checkpoint, skill: str | None, seed: int, env_def: EnvDefinition, has_encoder: bool
) -> dict[str, OneHot]:
    """Return the conditioning with which a run that learns the task starts from `origin`."""
    if (skills := origin.architecture.conditioning.get(SKILL)) is None:
        return {}
    if skill == "best":
        skills = skills._replace(fixed=_best_skill(origin, seed, env_def, has_encoder))
    elif skill is not None:
        skills = skills._replace(fixed=int(skill))
    return {SKILL: skills}


def _best_skill(origin: Checkpoint, seed: int, env_def: EnvDefinition, has_encoder: bool) -> int:
    from tf_agents_lite.analysis.skills import returns_by_skill
    from tf_agents_lite.policies.factory import load_actor

    own = origin.spec
    if own.action.outline(bounds=True) != env_def.spec.action.outline(bounds=True) or has_encoder:
        raise InputError(
            "skill=best needs the skills' own actions and a built-in encoder. Give a number."
        )
    spec = own.fitted_to(env_def.spec)
    seed = derive_seed(seed, "skills")
    returns = returns_by_skill(load_actor(origin, None, spec), env_def, seed, _EPISODES_PER_SKILL)
    best = int(np.argmax(returns))
    tie = " (a tie)" if returns.count(returns[best]) > 1 else ""
    score = decimals(returns[best])
    notice(f"Skill {best} is the best{tie}: {score} over {_EPISODES_PER_SKILL} episodes.")
    return best
