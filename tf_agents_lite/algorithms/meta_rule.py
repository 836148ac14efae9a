"""Fits the preset `meta` to a trial's length, the spaces and the budget."""

import math
from collections.abc import Container

from gymnasium import spaces

from tf_agents_lite.algorithms.base import NeuralAlgorithm, Trial
from tf_agents_lite.config.fields import Values
from tf_agents_lite.spaces import EnvSpec

_SHORT_TRIAL, _LONGEST_SEQUENCE = 30, 400  # in steps of one copy
_LEAST_BUDGET = 1_500_000
_STEPS_PER_COPY = 100  # of a full rollout, for each copy that the preset has
_UPDATES, _FEWEST_UPDATES = 150, 60  # rollouts shrink to give so many
_FEWEST_COPIES, _FEWEST_STEPS = 4, 8
_SMALL_BUDGET, _MOST_EPOCHS = 500_000, 8
_EVALUATED_STEPS = 20_000
# With a replay:
_GRADIENT_STEPS, _HIGHEST_RATIO = 15_000, 4
_SHORTEST_HORIZON = 10


def on_policy(
    settings: NeuralAlgorithm, spec: EnvSpec, trial: Trial, usual_copies: int, given: Container[str]
) -> Values:
    """Return the settings of an on-policy algorithm.

    Args:
        settings: the preset's, under those that are `given`.
        usual_copies: the preset's `num_processes`.
        given: the names of the user's settings, and of those inherited from another run.
    """
    steps = trial.steps
    is_blind = spec.observation.space == spaces.Discrete(1)  # it sees only its actions' rewards
    # Attention looks things up. A cell is better at a running estimate, and has no window.
    attends = trial.is_bounded and steps <= settings.longest_window
    attends &= settings.network_settings.network == "plain" and not (
        is_blind or spec.action.has_box
    )
    memory = settings.memory if "memory" in given else "transformer" if attends else "lstm"
    values: Values = {"memory": memory, "gamma": round(1 - 1 / _horizon(steps), 3)}
    values["meta_products"] = True
    values["eval_episodes"] = min(max(_EVALUATED_STEPS // steps, 20), 200)
    if steps > _SHORT_TRIAL:  # a way of exploring that is lost early is never found again
        values["entropy_coef"] = 0.05
    if is_blind:
        values |= {"hidden_sizes": [32], "memory_size": 32, "learning_rate": 6e-3}
    if memory != "transformer" and steps > _SHORT_TRIAL:  # a transformer has its positions
        values |= {"meta_clock": 0 if is_blind else 10, "learning_rate": 6e-3}

    trials = 30_000 if is_blind or memory == "transformer" else 120_000
    least = _LEAST_BUDGET // 2 if memory == "transformer" else _LEAST_BUDGET  # its steps cost more
    budget = max(trials * min(steps, 100), least)
    budget = settings.max_timesteps if "max_timesteps" in given else budget
    copies = settings.num_processes if "num_processes" in given else None
    return values | {"max_timesteps": budget} | _rollout(steps, budget, usual_copies, copies)


def with_replay(steps: int, budget: int, usual_ratio: float) -> Values:
    """Return those of an off-policy algorithm, whose preset has the replay ratio `usual_ratio`."""
    horizon = _horizon(steps)
    # Each step of the horizon adds a critic's error to the next, so it is half as long.
    horizon = max(horizon / 2, min(horizon, _SHORTEST_HORIZON))
    ratio = max(usual_ratio, min(_GRADIENT_STEPS / budget, _HIGHEST_RATIO))
    return {"gamma": round(1 - 1 / horizon, 3), "replay_ratio": round(ratio, 2)}


def _horizon(steps: int) -> float:
    """The steps that a return looks ahead. Too many would drown each action's effect."""
    return min(steps, 5 * math.sqrt(min(steps, _LONGEST_SEQUENCE)))


def _rollout(steps: int, budget: int, usual_copies: int, copies: int | None) -> Values:
    """Whole trials of `steps`, in as many copies as the `budget` affords.

    A small budget first has fewer copies, then parts of trials, and more passes over each rollout.
    """
    length = min(steps, _LONGEST_SEQUENCE)
    size = min(_STEPS_PER_COPY * usual_copies, budget / _UPDATES)
    if copies is None:
        copies = min(max(2 ** round(math.log2(size / length)), _FEWEST_COPIES), usual_copies)
    whole_trials = length * max(1, round(size / (length * copies)))
    most_steps = max(budget // (_FEWEST_UPDATES * copies), _FEWEST_STEPS)
    epochs = round(2 * math.sqrt(max(_SMALL_BUDGET / budget, 1)))
    return {
        "num_processes": copies,
        "num_steps": min(whole_trials, most_steps),
        "num_epochs": min(epochs, _MOST_EPOCHS),
    }
