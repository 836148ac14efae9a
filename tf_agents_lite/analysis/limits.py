"""Judges a finished run's policy by its `cost_limit`."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tf_agents_lite.analysis.comparison_play import Played
from tf_agents_lite.analysis.statistics import interval_around
from tf_agents_lite.config.fields import Values
from tf_agents_lite.data import COST
from tf_agents_lite.ops.means import Mean, are_clearly_above
from tf_agents_lite.runs.verdict import Verdict, broken_limit, should_sample
from tf_agents_lite.spaces import Arrays
from tf_agents_lite.training.loop import TrainingLoop

_FEWEST = 3  # episodes, whose mean has a standard error worth heeding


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
        played, scores = play(stochastic), evaluator.present_scores(stochastic)
        if not stochastic and ((played and played.got_stuck) or (scores and scores.capped)):
            continue  # only a part of those episodes' costs is known
        own = _joined([part.totals for part in (played, scores) if part])
        # The last training episodes are further samples, unless the policy has changed since.
        if stochastic and not loop.settings.is_offline and _agree(own[COST], training[COST], limit):
            own = _joined([own, training])
        if len(own[COST]):
            ways[stochastic] = own
    stochastic = should_sample(ways[False], ways[True], limit) if len(ways) == 2 else True in ways
    verdict = Verdict.of(ways[stochastic], limit) if ways else None
    if verdict is not None:
        evaluator.keep_final_if_best(verdict, stochastic, loop.header)
    best = evaluator.best_verdict.cost if evaluator.best_verdict else None
    interval = interval_around(verdict.cost.value, 2 * verdict.cost.error) if verdict else None
    summary: Values = {
        "cost_limit": limit,
        "mean_cost": loop.logger.episodes.mean(COST),
        "final_cost": verdict.cost.value if verdict else None,
        "final_cost_interval": interval,
        "final_cost_episodes": len(ways[stochastic][COST]) if ways else 0,
        "keeps_limit": bool(verdict and verdict.keeps_limit),
        "best_cost": best.value if best else None,
        "best_return": evaluator.best,
    }
    warnings = []
    if verdict is None:
        warnings.append("No episode has ended, so it is not known whether the cost limit is kept.")
    elif not verdict.keeps_limit:
        warnings.append(broken_limit(verdict.cost, limit, best))
    return Judgement(stochastic or not ways, verdict.cost if verdict else None, summary, warnings)


def _joined(parts: list[Arrays]) -> Arrays:
    return {name: np.concatenate([[], *(x[name] for x in parts)]) for name in ("return", COST)}


def _agree(own: np.ndarray, training: np.ndarray, limit: float) -> bool:
    """Whether the policy's `own` costs may be pooled with `training`'s, and not be outvoted."""
    if not (len(own) and len(training)):
        return True
    mean = Mean.of(own)
    if len(own) >= _FEWEST and mean.value - mean.error > limit:
        return False
    return not (are_clearly_above(own, training) or are_clearly_above(training, own))
