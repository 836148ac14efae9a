"""Whether a policy keeps its `cost_limit`, and which of several is the better."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tf_agents_lite.data import COST
from tf_agents_lite.errors import notice
from tf_agents_lite.ops.means import Mean
from tf_agents_lite.runs.checkpoints import Checkpoint
from tf_agents_lite.runs.folder import RunFolder


def rank(score: float, cost: float | None, limit: float | None) -> tuple[bool, float]:
    """Return a key by which the best policy is the largest: first those that keep the limit, by
    their return, and then the others, by how little they cost."""
    if limit is None or cost is None or cost <= limit:
        return True, score
    return False, -cost


class Verdict(NamedTuple):
    """How one policy did, acting in one way."""

    score: float
    cost: Mean
    limit: float

    @classmethod
    def of(cls, totals: Mapping[str, np.ndarray], limit: float, spread: float = 0.0) -> "Verdict":
        """`totals` holds each episode's return and cost.

        A few episodes may all miss a rare cost, so the `spread` of other episodes' costs stands in
        for theirs if it is wider.
        """
        cost = Mean.of(totals[COST])
        error = max(cost.error, spread / math.sqrt(len(totals[COST])))
        return cls(float(totals["return"].mean()), Mean(cost.value, error), limit)

    @property
    def keeps_limit(self) -> bool:
        return self.cost.value <= self.limit

    @property
    def clearly_keeps_limit(self) -> bool:
        """Whether it is under the limit by more than luck could explain."""
        return self.cost.upper_bound <= self.limit

    @property
    def rank(self) -> tuple[bool, bool, float]:
        return self.clearly_keeps_limit, *rank(self.score, self.cost.value, self.limit)


def should_sample(
    greedy: Mapping[str, np.ndarray],
    sampled: Mapping[str, np.ndarray],
    limit: float,
    spread: float = 0.0,
) -> bool:
    """Choose how a policy acts, given the totals of episodes of each way.

    Training holds the sampled actions to the limit. The most likely ones can cost far more, so they
    must clearly keep it, by the widest of the two spreads of cost and a further `spread`.
    """
    own = Verdict.of(greedy, limit, max(spread, float(sampled[COST].std())))
    other = Verdict.of(sampled, limit)
    if not other.keeps_limit:  # a lucky few episodes of the other way must not hide that
        return not (own.clearly_keeps_limit or other.cost.is_clearly_above(own.cost))
    return not own.clearly_keeps_limit or other.score > own.score


def broken_limit(own: Mean, limit: float, best: Mean | None) -> str:
    """The warning for a policy whose `own` cost is too high, given the `best` checkpoint's."""
    cost, error = own
    measured = f"{cost:.4g}" + (f" +/- {2 * error:.2g}" if error else "")
    problem = f"an episode costs {measured} on average, and cost_limit is {limit:.4g}"
    if cost - 2 * error <= limit:
        problem += ", which is too near to be sure"
    if best is not None and best.upper_bound <= limit:  # it was picked from many, partly for luck
        return (
            f"This policy was not found to keep the cost limit: {problem}. The best checkpoint "
            f"does, at {best.value:.4g}: use --checkpoint=best with eval or export."
        )
    return (
        f"No policy of this run was found to keep the cost limit: {problem}. Train for longer, or "
        "check that some way of acting can keep it."
    )


def mention_limit(saved: Checkpoint, folder: RunFolder, stochastic: bool | None) -> None:
    """Tell whoever takes a policy if it may break its limit. `stochastic` is what they ask for."""
    limit, header = saved.settings.get("cost_limit"), saved.header
    if limit is None:
        return
    if header.cost is None or stochastic not in (None, header.stochastic):
        how = "" if header.cost is None else ", acting in this way"
        notice(f"It is not known whether this policy keeps the cost limit{how}. Run eval to see.")
        return
    cost, best, summary = Mean(*header.cost), folder.best_header(), folder.summary()
    is_final = summary is not None and header.step == summary["timesteps"]
    if cost.value > limit:
        notice(broken_limit(cost, limit, Mean(*best.cost) if best and best.cost else None))
    elif not is_final and cost.upper_bound > limit:
        notice("Too few episodes were played to show that this policy keeps the limit. Run eval.")
