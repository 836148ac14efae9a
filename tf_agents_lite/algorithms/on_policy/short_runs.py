"""Fits the defaults, which suit a million steps, to a smaller budget."""

import math
from collections.abc import Container
from typing import Any

from tf_agents_lite.config.fields import Values
from tf_agents_lite.config.learning import GAESettings
from tf_agents_lite.spaces import EnvSpec

_SHORT, _LONG = 30_000, 1_000_000  # budgets, in steps
_FEWEST_UPDATES, _FEWEST_STEPS = 60, 4
_SEQUENCE_STEPS, _FEWEST_SEQUENCES = 32, 4
_SHORTEST_HORIZON = 20
_USUAL_TIME_LIMIT = 1000  # where none is declared


def fitted(settings: GAESettings, short: Values, spec: EnvSpec, given: Container[str]) -> Values:
    """Return the settings that a small budget changes. `given` names what the user gave.

    Each moves from its default to its value in `short` as the budget falls from
    `_LONG` to `_SHORT`. They were tuned together, for one agent that starts from nothing and has
    no memory, so they apply only there, and only if the length of a rollout is left open. With
    memory, the rollout alone shrinks.
    """
    if settings.origin or spec.agents or "num_steps" in given or settings.max_timesteps >= _LONG:
        return {}
    if settings.memory != "none":
        return _rollout_with_memory(settings)
    share = min(1.0, math.log(_LONG / settings.max_timesteps) / math.log(_LONG / _SHORT))
    values = {
        name: _between(default, value, share)
        for name, value in short.items()
        if name not in given and (default := vars(settings)[name]) is not None
    }
    envs = values.get("num_processes", settings.num_processes)
    most_steps = max(settings.max_timesteps // (_FEWEST_UPDATES * envs), _FEWEST_STEPS)
    values["num_steps"] = min(values.get("num_steps", settings.num_steps), most_steps)
    return {**values, **_discounts(settings, spec)}


def _rollout_with_memory(settings: GAESettings) -> Values:
    """Gradients run back no further than the rollout, so it stays long and has fewer copies."""
    size = settings.max_timesteps // _FEWEST_UPDATES
    steps = min(settings.num_steps, max(size // settings.num_processes, _SEQUENCE_STEPS))
    copies = min(settings.num_processes, max(size // steps, _FEWEST_SEQUENCES))
    return {"num_steps": steps, "num_processes": copies}


def _between(default: Any, short: Any, share: float) -> Any:
    """Go `share` of the way to `short`: by a factor where both are positive, else by a sum. A
    choice or a switch changes half way."""
    if default == short or isinstance(short, str | bool):
        return short if share > 0.5 else default
    if min(default, short) <= 0:
        return round(default + share * (short - default), 6)
    value = default * (short / default) ** share
    if isinstance(default, float):
        return float(f"{value:.2g}")
    if math.log2(default).is_integer() and math.log2(short).is_integer():  # these divide evenly
        return 1 << round(math.log2(value))
    return round(value)


def _discounts(settings: GAESettings, spec: EnvSpec) -> dict[str, float]:
    """A critic with few samples learns a short horizon much sooner than a long one."""
    limit = spec.time_limit or _USUAL_TIME_LIMIT
    horizon = max(math.sqrt(settings.max_timesteps * limit) / 120, _SHORTEST_HORIZON)
    if limit <= 2 * horizon:  # the episode's end already cuts it short
        return {}
    return {
        "gamma": min(round(1 - 1 / horizon, 3), settings.gamma),
        "gae_lambda": min(round(1 - 4 / horizon, 3), settings.gae_lambda),
    }
