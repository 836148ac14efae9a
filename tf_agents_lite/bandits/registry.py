"""The rules that a `Bandit` can follow, by name."""

import inspect
from typing import Any

from tf_agents_lite.backend import runtime
from tf_agents_lite.bandits import classical, linear
from tf_agents_lite.bandits.arguments import Limits, checked_number
from tf_agents_lite.bandits.armwise import Armwise
from tf_agents_lite.bandits.learned import Learned
from tf_agents_lite.bandits.posterior import PosteriorRule
from tf_agents_lite.bandits.rule import Rule
from tf_agents_lite.config.yaml_files import plain_data
from tf_agents_lite.errors import InputError, suggest
from tf_agents_lite.runs.checkpoints import Checkpoint


def _neural_linear() -> type[Rule]:
    runtime.load_tensorflow()
    from tf_agents_lite.bandits.neural import NeuralLinear

    return NeuralLinear


RULES: dict[str, Any] = {
    "learned": Learned,
    "thompson": classical.Thompson,
    "gittins": classical.Gittins,
    "ucb1": classical.UCB1,
    "greedy": classical.Greedy,
    "epsilon_greedy": classical.EpsilonGreedy,
    "random": classical.Random,
    "linucb": linear.LinUCB,
    "lints": linear.LinTS,
    "neural_linear": _neural_linear,  # imported only when it is needed
}
# Those that only a run can make.
TRAINED_RULES: dict[str, Any] = {"armwise": Armwise, "posterior": PosteriorRule}


def trained_rule(saved: Checkpoint, arms: int) -> tuple[str, Rule]:
    """The rule that serves a meta-trained policy, and its name."""
    name = saved.network.network
    if name not in TRAINED_RULES:
        raise InputError(
            f"Bandit cannot serve {saved.path.parent.parent}: it needs a contextual bandit, or a "
            "policy with network=armwise or posterior. Step this one yourself, through tal.load."
        )
    if name == "posterior" and saved.network.preprocessing_version > 2:
        return "learned", Learned.from_checkpoint(saved, arms)
    return name, TRAINED_RULES[name].from_checkpoint(saved, arms)


def make_rule(name: str, arms: int, given: dict[str, Any]) -> Rule:
    entry = (RULES | TRAINED_RULES)[name]
    kind = entry if isinstance(entry, type) else entry()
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
