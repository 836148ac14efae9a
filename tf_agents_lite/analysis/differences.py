"""Whether one group of runs scores higher than another."""

import math
import warnings
from collections.abc import Container, Mapping

import numpy as np

from tf_agents_lite.analysis.statistics import interquartile_mean
from tf_agents_lite.config.fields import Values


def differences(finals: Mapping[str, np.ndarray], over_limit: Container[str] = ()) -> list[Values]:
    """Compare the best of the groups with each other one. `finals` are their runs', by label.

    The best is the highest of those that are not `over_limit`. It was picked after the fact, so the
    intervals allow for every pair that it might have been in (Bonferroni's correction).
    """
    best, *others = sorted(finals, key=lambda x: (x in over_limit, -interquartile_mean(finals[x])))
    rows: list[Values] = []
    for label in others:
        gap, interval = _difference(finals[best], finals[label], 0.05 / math.comb(len(finals), 2))
        verdict = "higher" if interval and interval[0] > 0 else "no clear difference"
        if interval is None and gap:
            verdict = "too few runs"
        if label in over_limit:
            verdict = "both break" if best in over_limit else "only the second breaks"
            verdict += " the cost limit"
        figures: Values = {"difference": gap, "difference_ci95": interval, "verdict": verdict}
        rows.append({"group": best, "against": label, **figures})
    return rows


def _difference(
    upper: np.ndarray, lower: np.ndarray, risk: float
) -> tuple[float, list[float] | None]:
    """Return that of the interquartile means, and Yuen's interval if there are enough runs.

    Unlike a bootstrap's, it holds for a handful of runs. But ties, as where a task is either solved
    or not, can leave it no spread to go by. Then all runs count, and plain means are compared.
    """
    from scipy import stats  # here, since --help should not wait for it

    gap = float(interquartile_mean(upper) - interquartile_mean(lower))
    if min(len(upper), len(lower)) < 2:
        return gap, None
    middles = [np.sort(x)[len(x) // 4 : len(x) - len(x) // 4] for x in (upper, lower)]
    trim = 0.25 if all(map(np.ptp, middles)) else 0
    gap = gap if trim else float(upper.mean() - lower.mean())
    if not (np.ptp(upper) or np.ptp(lower)):  # could chance have dealt the runs out like this?
        is_sure = 2 / math.comb(len(upper) + len(lower), len(upper)) <= risk
        return gap, [gap, gap] if is_sure else None
    with warnings.catch_warnings(action="ignore"):  # of runs that all score alike
        test = stats.ttest_ind(upper, lower, equal_var=False, trim=trim)
    return gap, [float(end) for end in test.confidence_interval(1 - risk)]
