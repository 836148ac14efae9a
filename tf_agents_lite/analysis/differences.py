"""Whether one group of runs scores higher than another."""

import math
import warnings
from collections.abc import Mapping

import numpy as np

from tf_agents_lite.analysis.statistics import interquartile_mean
from tf_agents_lite.config.fields import Values


def differences(finals: Mapping[str, np.ndarray]) -> list[Values]:
    """Compare the highest of the groups with each other one. `finals` are their runs', by label.

    The highest was picked after the fact, so the intervals allow for every pair that it might have
    been in (Bonferroni's correction).
    """
    highest, *others = sorted(finals, key=lambda label: -interquartile_mean(finals[label]))
    rows: list[Values] = []
    for label in others:
        upper, lower = finals[highest], finals[label]
        gap = float(interquartile_mean(upper) - interquartile_mean(lower))
        interval, verdict = None, "too few runs"
        if min(len(upper), len(lower)) > 1:
            interval = _interval(upper, lower, 1 - 0.05 / math.comb(len(finals), 2)) or [gap, gap]
            verdict = "higher" if interval[0] > 0 else "no clear difference"
        figures = {"difference": gap, "difference_ci95": interval, "verdict": verdict}
        rows.append({"group": highest, "against": label} | figures)
    return rows


def _interval(upper: np.ndarray, lower: np.ndarray, confidence: float) -> list[float] | None:
    """Yuen's, which unlike a bootstrap's holds for a handful of runs. None if no run differs."""
    from scipy import stats  # here, since --help should not wait for it

    with warnings.catch_warnings(action="ignore"):  # of runs that all score alike
        test = stats.ttest_ind(upper, lower, equal_var=False, trim=0.25)
        ends = [float(end) for end in test.confidence_interval(confidence)]
    return ends if np.isfinite(ends).all() else None
