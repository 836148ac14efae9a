"""The rules that a `Bandit` can follow, by name."""

import inspect
from collections.abc import Callable, Mapping

from tf_agents_lite.backend import runtime
from tf_agents_lite.bandits import classical, learned, linear
from tf_agents_lite.bandits.arguments import Limits, checked_number
from tf_agents_lite.bandits.rule import Rule
from tf_agents_lite.config.yaml_files import plain_data
from tf_agents_lite.errors import InputError, suggest

RULES: dict[str, type[Rule] | str] = {
    "learned": learned.Learned,
    "thompson": classical.Thompson,
    "gittins": classical.Gittins,
    "ucb1": classical.UCB1,
    "greedy": classical.Greedy,
    "epsilon_greedy": classical.EpsilonGreedy,
    "random": classical.Random,
    "linucb": linear.LinUCB,
    "lints": linear.LinTS,
    "neural_linear": "tf_agents_lite.bandits.neural:NeuralLinear",  # which needs TensorFlow
}
_OF_RUNS = {"armwise": learned.Armwise, "posterior": learned.Posterior}  # only a run makes these


def make_rule(name: str, arms: int, given: Mapping[str, object]) -> Rule:
    entry = (RULES | _OF_RUNS)[name]
    if isinstance(entry, str):
        runtime.load_tensorflow()
    kind: Callable[..., Rule] = runtime.import_object(entry) if isinstance(entry, str) else entry
    parameters, options = inspect.signature(kind).parameters, {}
    for option, value in given.items():
        if value is None or (option not in parameters and option in ("seed", "custom_objects")):
            continue
        if option not in parameters:
            raise InputError(f"{option} cannot apply to {name}.{suggest(option, parameters)}")
        options[option] = checked_number(option, value) if hasattr(Limits, option) else value
    if "features" in parameters and "features" not in options:
        raise InputError(f"{name} needs features, the number of values in one row of context.")
    try:
        if "prior" in options:
            options["prior"] = plain_data(options["prior"])
        return kind(arms, **options)
    except ValueError as error:
        raise InputError(str(error)) from error
