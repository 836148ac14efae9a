"""Which settings may change in the middle of a run, through `Trainer.set`."""

from collections.abc import Mapping
from typing import Any

from tf_agents_lite.algorithms.registry import ALGORITHMS
from tf_agents_lite.config.fields import Given, declared_by_user, fields_of, variable_settings
from tf_agents_lite.errors import InputError, listed, notice, suggest
from tf_agents_lite.experiment.planning import Plan, task_of
from tf_agents_lite.runs.checkpoints import Checkpoint


def checked(
    plan: Plan, wanted: Mapping[str, object], changed: Mapping[str, float]
) -> dict[str, float]:
    """Return the typed values of `wanted`. `changed` holds the changes so far."""
    allowed, fields = _changeable(plan), fields_of(type(plan.settings))
    for name in (name for name in wanted if name not in allowed):
        hint = "" if name in fields else suggest(name, allowed)
        takes = f"It takes {listed(allowed)}." if allowed else "It takes nothing."
        raise InputError(f"set cannot change {name} in this run.{hint} {takes}")
    values = {x: fields[x]._replace(optional=False).parse(Given(wanted[x])) for x in wanted}
    # As at the start, the user's rate is also the critic's, unless they gave that its own.
    critic = "critic_learning_rate"
    has_followed = changed.get(critic) == changed.get("learning_rate")
    if "learning_rate" in values and critic in allowed and plan.sources.get(critic) != "given":
        values = ({critic: values["learning_rate"]} if has_followed else {}) | values
    return values


def remembered(plan: Plan, checkpoint: Checkpoint | None) -> dict[str, Any]:
    """Return the changes that a resumed run goes on with, and name them."""
    saved = checkpoint.header.changed if checkpoint else {}
    fields = fields_of(type(plan.settings))
    known = {*variable_settings(plan.settings), *_changeable(plan)}
    values = {name: fields[name].parse(Given(x)) for name, x in saved.items() if name in known}
    if values:
        shown = listed(f"{name}={value:g}" for name, value in values.items())
        notice(f"The run goes on with {shown}, as Trainer.set left it.")
    return values


def _changeable(plan: Plan) -> list[str]:
    settings, task = plan.settings, task_of(plan.settings, plan.env_def)
    names, fields = variable_settings(settings), fields_of(type(settings))
    if settings.debug or settings.algo not in ALGORITHMS:
        own = [x.name for x in declared_by_user(type(settings)) if x.kind is float]
        # Where gamma is no variable, parts of the learner have copied it.
        names = [name for name in names if name != "gamma"] + own
    return sorted({name for name in names if not fields[name].unmet_need(settings, task)})
