"""Where a search begins: at the settings that the same flags get under `train`."""

from collections.abc import Mapping
from typing import NamedTuple

from tf_agents_lite.config.fields import Given, Values, fields_of
from tf_agents_lite.envs.definition import GivenEnv
from tf_agents_lite.experiment import planning
from tf_agents_lite.tuning.search_space import SearchSpace, contains


class Start(NamedTuple):
    searched: Values  # the defaults of the searched settings, less any outside the user's space
    held: Values  # other defaults, which apply only while no searched setting is given


def starting_point(
    plan: planning.Plan,
    space: SearchSpace,
    given: Mapping[str, Given],
    env: GivenEnv | None,
    is_declared: bool,
) -> Start:
    """Giving `num_steps`, for one, turns off all that a small budget changes."""
    defaults = vars(plan.settings)
    searched = {name: defaults[name] for name in space}
    named = vars(planning.make_plan(with_trial(given, searched), env).settings)
    others = [x for x in fields_of(type(plan.settings)).values() if x.name not in space]
    held = {
        x.name: defaults[x.name]
        for x in others
        if x.info.learning and named[x.name] != defaults[x.name]
    }
    if not is_declared:  # the user's learning_rate is the critic's too, as under `train`
        held.pop("critic_learning_rate", None)
    inside = {name: x for name, x in searched.items() if is_declared or contains(space[name], x)}
    return Start(inside, held)


def with_trial(given: Mapping[str, Given], settings: Values) -> dict[str, Given]:
    """A searched setting is dropped where it cannot apply, like a preset's."""
    return {**given, **{name: Given(x, is_inherited=True) for name, x in settings.items()}}
