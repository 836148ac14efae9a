"""Whether a policy is better than the one that made a log, or else why the log cannot tell."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tf_agents_lite.config.fields import Values
from tf_agents_lite.data import COST
from tf_agents_lite.errors import counted
from tf_agents_lite.logs import doubts, fqe
from tf_agents_lite.logs.episodes import Episodes
from tf_agents_lite.spaces import Arrays

CANNOT_TELL = "cannot tell"
_LEAST_EPISODES = 8  # for an interval
_MOST_ROWS, _MOST_CHOICE_ROWS = (
    60_000,
    1_000_000,
)  # that are used, with Box observations and without
_MOST_NUMBERS = 256  # in an observation
_MOST_THIN = 0.1  # of the policy's steps
_MOST_UNSEEN = 0.25  # of its steps in an episode
_WIDEST = 3  # the most that the interval may reach to a side, in deviations of the logged returns


class Verdict(NamedTuple):
    summary: Values  # as `eval --json` prints it
    returns: np.ndarray  # [E], of the log
    estimate: fqe.Estimate | None


def judge(log: Episodes, act: Callable[[Episodes], Arrays], is_fresh: np.ndarray) -> Verdict:
    """Estimate a policy's return from `log`.

    Args:
        act: gives the policy's action in each row of some of its episodes.
        is_fresh: `[E]`, flags of the episodes that the policy has not learned from.
    """
    if is_fresh.mean() >= 0.5:  # then the others are not needed, and may be of another time
        log, is_fresh = log.take(is_fresh), is_fresh[is_fresh]
    returns, estimate = log.totals(), None
    summary: Values = {
        "rows": int(log.arrays["is_step"].sum()),
        "logged_episodes": log.count,
        "logged_return": float(returns.mean()),
    }
    if not (reason := _why_no_estimate(log, is_fresh)):
        has_box = log.spec.observation.has_box or log.spec.action.has_box
        most = _MOST_ROWS if has_box else _MOST_CHOICE_ROWS
        is_kept = ~is_fresh & log.sample(most, ~is_fresh)
        is_kept |= is_fresh & log.sample(most if is_fresh.all() else most // 2, is_fresh)
        used = log.take(is_kept)
        estimate = fqe.evaluate(used, act(used), is_fresh[is_kept])
        summary["matching_share"] = float(estimate.matching)
        reason, is_fresh = _why_no_trust(used, estimate), is_fresh & is_kept
    trusted = None if reason else estimate
    summary |= {"judged_episodes": int(is_fresh.sum()), "fqe": _interval(trusted, 0)}
    summary |= {"verdict": _word(trusted, returns, is_fresh), "reason": reason}
    if COST in log.arrays:
        summary |= {
            "logged_cost": float(log.totals(COST).mean()),
            "fqe_cost": _interval(trusted, 1),
        }
    return Verdict(summary, returns, estimate)


def recognised(log: Episodes, trained: np.ndarray) -> np.ndarray:
    """`[E]`: flags of the episodes whose hashes are among those that a policy was `trained` on."""
    hashes = log.hashes()
    if len(np.unique(hashes)) >= 0.9 * log.count or not len(trained):
        return np.isin(hashes, trained)
    from tf_agents_lite.logs.overlap import Hashes, overlap  # which needs pandas

    # Short episodes among few states come again by chance.
    found = overlap(Hashes(hashes), Hashes(trained), log.totals())
    return np.zeros(log.count, bool) if found is None else found.is_seen


def draw(verdict: Verdict, output: Path, title: str, is_replaced: bool = False) -> dict[str, str]:
    """Draw the logged returns beside the estimate, and how far the log covers the policy's steps.

    Returns the files. Unless the picture `is_replaced`, its numbers get a name not yet taken.
    """
    from tf_agents_lite.analysis.plots import new_figure, save_figure  # Matplotlib is slow to load

    summary, estimate = verdict.summary, verdict.estimate
    figure, (left, right) = new_figure(f"{title}: {summary['verdict']}", (10, 4), 2)
    counts, _, _ = left.hist(verdict.returns, 30, color="0.8", label="the log's episodes")
    left.axvline(summary["logged_return"], color="C1", linestyle="--", label="their mean")
    if estimate is not None and not summary["reason"]:
        point = estimate.value[0], 0.5 * np.max(counts)
        label = "the policy's estimated mean, with a 95% interval"
        left.errorbar(*point, xerr=estimate.margin[0], fmt="o", capsize=5, label=label)
    left.set(xlabel="return of an episode", ylabel="episodes")
    numbers: dict[str, np.ndarray] = {}
    if estimate is None:
        right.text(0.5, 0.5, "no estimate", ha="center")
    else:
        steps = np.arange(max(1, int(np.sum(estimate.playing > 0.002))))
        playing = np.nan_to_num(estimate.playing[steps])
        covered = (playing - estimate.thin[steps]).clip(0)
        numbers = {"step": steps, "playing": playing, "covered": covered}
        edges = np.arange(len(steps) + 1)
        right.stairs(
            playing, edges, fill=True, color="C3", label="the log lacks the policy's action"
        )
        right.stairs(covered, edges, fill=True, color="#9fd39f", label="the log has it")
    right.set(xlabel="step", ylabel="share of the policy's episodes", ylim=(0, 1.02))
    figure.legend(loc="outside lower center", ncols=3, fontsize="small")
    table = save_figure(
        figure, output, numbers, output.with_suffix(".csv") if is_replaced else None
    )
    return {"plot": str(output), "numbers": str(table)}


def _why_no_estimate(log: Episodes, is_fresh: np.ndarray) -> str | None:
    if log.count == 1:
        return (
            "The log is a single episode, and an interval needs several. If it is a long one, "
            "number its days or shifts in an episode column."
        )
    if (fresh := int(is_fresh.sum())) < _LEAST_EPISODES:
        return (
            f"The log has {counted(fresh, 'episode')} that the policy has not learned from, and an "
            f"interval needs {_LEAST_EPISODES}. Judge it by a later log, or raise validation_share."
        )
    if not log.arrays["reward"].any():
        return "The log has no rewards."
    if log.spec.graph_size or sum(x.size for x in log.spec.observation.leaves) > _MOST_NUMBERS:
        return f"An estimate takes observations of up to {_MOST_NUMBERS} numbers, and no Graphs."
    if name := doubts.confounder(log):
        return (
            f"The policy does not read {name}, which goes with both the logged actions and their "
            "outcomes. If it was known before each action, learn with it as a feature. If only "
            f'afterwards, give column_types="{{{name}: ignore}}".'
        )
    if doubts.has_unflagged_ends(log):
        return (
            "Episodes seem to end because of what happens in them, but all count as cut short. "
            "Add a column named terminated, which is true in the last row of those that ended."
        )
    return None


def _why_no_trust(log: Episodes, estimate: fqe.Estimate) -> str | None:
    thin = estimate.thin.sum() / estimate.playing.sum()
    fix = "Log some episodes that try its actions."
    if not thin <= _MOST_THIN:
        return (
            f"In {min(thin, 1):.1%} of the policy's steps, the log has too few rows with its "
            f"action, and {_MOST_THIN:.0%} is the most that an estimate can bear. {fix}"
        )
    if not estimate.unseen <= _MOST_UNSEEN:
        return f"In many of its episodes, the policy does something that the log never did. {fix}"
    returns = log.totals()
    reach = max(_WIDEST * returns.std(), abs(estimate.value[0] - returns.mean()) / 2)
    if not (
        np.isfinite(estimate.value).all()
        and estimate.margin[0] <= reach + 1e-4 * abs(returns).max()
    ):
        return f"The policy leads to states of which the log has too few. {fix}"
    return None


def _interval(estimate: fqe.Estimate | None, stream: int) -> dict[str, float | None]:
    if estimate is None:
        return dict.fromkeys(("value", "low", "high"))
    value, margin = float(estimate.value[stream]), float(estimate.margin[stream])
    return {"value": value, "low": value - margin, "high": value + margin}


def _word(estimate: fqe.Estimate | None, returns: np.ndarray, is_judged: np.ndarray) -> str:
    """The policy must differ from the episodes that judged it, and from the log as a whole."""
    if estimate is None:
        return CANNOT_TELL
    gains = estimate.value[0] - np.array([returns[is_judged].mean(), returns.mean()])
    margins = np.array([estimate.difference_margin[0], estimate.margin[0]])
    if (gains > margins).all():
        return "better"
    return "worse" if (gains < -margins).all() else "no clear difference"
