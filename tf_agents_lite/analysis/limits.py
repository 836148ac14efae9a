"""Judges a finished run's policy by its `cost_limit`."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tf_agents_lite.analysis.comparison_play import Played
from tf_agents_lite.config.fields import Values
from tf_agents_lite.data import COST
from tf_agents_lite.ops.means import Mean, are_clearly_above
from tf_agents_lite.runs.verdict import Verdict, broken_limit, should_sample
from tf_agents_lite.spaces import Arrays
from tf_agents_lite.training.loop import TrainingLoop


class Judgement(NamedTuple):
    stochastic: bool  # whether the final policy is to sample its actions
    cost: Mean | None  # of an episode, when it acts so; None if none has ended
    summary: Values
    warnings: list[str]


def judge_limit(
    loop: TrainingLoop, limit: float, training: Arrays, play: Callable[[bool], Played | None]
) -> Judgement:
    """Choose how the final policy acts, and let it compete for the best checkpoint.

    Args:
        training: the totals of the last training episodes.
        play: plays the final policy, with sampled actions or not.
    """
    evaluator, ways = loop.evaluator, {}
    for stochastic in (False, True):
        played = play(stochastic)
        parts = [played.totals if played else None, evaluator.present_totals(stochastic)]
        own = _joined([part for part in parts if part])
        # The last training episodes are further samples, unless the policy has changed since.
        if stochastic and not loop.settings.is_offline and _agree(own, training):
            own = _joined([own, training])
        if len(own[COST]):
            ways[stochastic] = own
    stochastic = should_sample(ways[False], ways[True], limit) if len(ways) == 2 else True in ways
    verdict = Verdict.of(ways[stochastic], limit) if ways else None
    if verdict is not None:
        evaluator.keep_final_if_best(verdict, stochastic, loop.header)
    best_cost = evaluator.best_verdict.cost.value if evaluator.best_verdict else None
    summary: Values = {
        "cost_limit": limit,
        "mean_cost": loop.logger.episodes.mean(COST),
        "final_cost": verdict.cost.value if verdict else None,
        "keeps_limit": bool(verdict and verdict.keeps_limit),
        "best_cost": best_cost,
        "best_return": evaluator.best,
    }
    warnings = []
    if verdict is None:
        warnings.append("No episode has ended, so it is not known whether the cost limit is kept.")
    elif not verdict.keeps_limit:
        warnings.append(broken_limit(verdict.cost.value, limit, best_cost))
    return Judgement(stochastic or not ways, verdict.cost if verdict else None, summary, warnings)


def _joined(parts: list[Arrays]) -> Arrays:
    return {name: np.concatenate([[], *(x[name] for x in parts)]) for name in ("return", COST)}


def _agree(one: Arrays, other: Arrays) -> bool:
    first, second = one[COST], other[COST]
    if not (len(first) and len(second)):
        return True
    return not (are_clearly_above(first, second) or are_clearly_above(second, first))
