"""Fitted Q evaluation: what a policy would earn in an episode like a log's, without discounting.

Values are linear in fixed features, so each backup is a least-squares fit, and one matrix does them
all (Duan and Wang 2020). The fit also gives each episode's share in the estimate's error, and
each state's leverage, which says whether the log shows what the policy's action does there.
"""

import dataclasses
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse, special

from tf_agents_lite.logs.episodes import Episodes
from tf_agents_lite.logs.fqe_features import Design, Draw, Features, Matrix
from tf_agents_lite.spaces import Arrays

_RIDGE, _SLIGHT_RIDGE = 3.0, 0.05  # in rows. The first keeps backups of smooth features stable
# A leverage of 1 means that a state's value rests on about one row.
_THIN, _UNSEEN = 1.0, 10.0
_FAR, _NEAR = 2.5, 0.02  # in deviations of the logged numbers, and as a share of their range
_DRAWS = (Draw(0, 0.4, True), Draw(1, 0.3, False), Draw(2, 0.2, True))
_DISAGREEMENT = 2.4  # standard deviations of those draws' estimates, which is about their range


class Estimate(NamedTuple):
    """Each of the first three is `[streams]`, for the log's reward and any cost."""

    value: np.ndarray
    margin: np.ndarray  # half the width of its 95% interval
    difference_margin: np.ndarray  # the same, of its difference from the judged episodes' mean
    playing: np.ndarray  # [T]: the chance that an episode of the policy reaches each step
    thin: np.ndarray  # [T]: and that it is then in a state with hardly any rows of its action
    unseen: float  # the expected number of its steps that are in a state with none at all
    matching: float  # the share of the log's steps whose action is about the policy's


def evaluate(
    log: Episodes, chosen: Arrays, is_judged: np.ndarray, is_quick: bool = False
) -> Estimate:
    """Estimate the value of the policy whose actions in the log's rows are `chosen` `[N, ...]`.

    Args:
        is_judged: `[E]`, the episodes that the policy did not learn from. If there are others, the
            values are fitted to those, and then corrected by their errors on these. So a policy
            gains nothing by having fitted the noise in its own episodes.
        is_quick: fit only once, which leaves the error of approximation out of the interval.
    """
    log = _with_time_limit(log)
    features = Features(log, chosen)
    is_fitted = (is_judged if is_judged.all() else ~is_judged)[log.episode]
    draws = _DRAWS[:1] if is_quick or features.is_exact else _DRAWS
    fits = [_Fit(log, features.design(x, is_fitted), is_fitted).estimate(is_judged) for x in draws]
    # Backups with some features are unstable. Their own margin shows that, and they count less.
    margins = np.nan_to_num([fit.margin[0] for fit in fits], nan=np.inf).clip(1e-30, 1e30)
    shares = (margins.min() / margins) ** 2
    mean = Estimate._make(np.average(parts, 0, shares) for parts in zip(*fits, strict=True))
    deviations = np.square([fit.value - mean.value for fit in fits])
    spread = _DISAGREEMENT * np.sqrt(np.average(deviations, 0, shares))
    # Where the log has nothing to show, an episode might end as any of its own did.
    unknown = min(mean.unseen, 1) * np.array([np.ptp(log.totals(x)) for x in log.streams])
    return mean._replace(
        margin=mean.margin + spread + unknown,
        difference_margin=mean.difference_margin + spread + unknown,
    )


class _Regression:
    """Weighted ridge regression on some rows' states and slopes, Z = K + J regressors in all."""

    def __init__(self, design: Design, weights: np.ndarray, is_fitted: np.ndarray) -> None:
        self.rows = np.flatnonzero(weights)
        self.weights, self.is_fitted = weights[self.rows], is_fitted[self.rows]
        parts = [design.states[self.rows], design.slopes[self.rows]]
        if sparse.issparse(design.states):
            self.inputs = sparse.hstack([parts[0], sparse.csr_array(parts[1])], "csr")
        else:
            self.inputs = np.hstack(parts, dtype=float)
        self._weighted = (self.inputs * (self.weights * self.is_fitted)[:, None]).T
        self._gram = _dense(self._weighted @ self.inputs)
        self.inverse = self.inverted(_SLIGHT_RIDGE if sparse.issparse(self.inputs) else _RIDGE)

    def inverted(self, ridge: float, size: int | None = None) -> np.ndarray:
        """`[Z, Z]`, or that of only the first `size` regressors."""
        gram = self._gram[:size, :size]
        # The constant is all but free, so that the unknown counts as average and not as 0.
        gram = gram + np.diag(np.append(1e-6, np.full(len(gram) - 1, ridge)))
        return np.asarray(linalg.cho_solve(linalg.cho_factor(gram), np.eye(len(gram))))

    def on_states(self, targets: np.ndarray, size: int) -> np.ndarray:
        """Like `solve`, without the slopes: `[K, M]`, where K is `size`."""
        return np.asarray(self.inverted(_SLIGHT_RIDGE, size) @ (self._weighted @ targets)[:size])

    def solve(self, targets: Matrix) -> np.ndarray:
        """Coefficients `[Z, M]` for the `targets` `[rows, M]`."""
        return np.asarray(self.inverse @ _dense(self._weighted @ targets))


class _Fit:
    """A linear model of the policy's steps: their rewards, and the next state's features."""

    def __init__(self, log: Episodes, design: Design, is_fitted: np.ndarray) -> None:
        weights, self._offsets = design.weights, design.offsets
        self._log, self._states, self._size = log, design.states, design.states.shape[1]
        self._matching = float(weights.sum() / log.arrays["is_step"].sum())
        self._fitted_episodes = int(is_fitted[log.first_rows].sum())
        # The last step of an episode that was cut short shows a reward, but not what followed.
        self._paid = paid = _Regression(design, weights, is_fitted)
        self._moved = moved = _Regression(design, weights * log.has_outcome, is_fitted)
        self._rewards = np.column_stack([log.arrays[x][paid.rows] for x in log.streams])
        self._following = np.minimum(moved.rows + 1, len(weights) - 1)
        self._goes_on = log.goes_on[moved.rows, None] * 1.0
        self._next_states = design.states[self._following] * self._goes_on
        self._reward_model = paid.solve(self._rewards)  # [Z, streams]
        self._step_model = moved.solve(self._next_states)  # [Z, K]

    def estimate(self, is_judged: np.ndarray) -> Estimate:
        log, size = self._log, self._size
        step, uncut = self._step_model[:size], _share_not_cut(log)
        first = self._states[first_rows := log.first_rows[is_judged]]
        visits = np.zeros((len(uncut), size))  # the mean features of the policy's states, by step
        visits[0] = first.mean(0)
        values = np.zeros((len(uncut) + 1, size, len(log.streams)))  # their coefficients, by step
        with np.errstate(all="ignore"):  # without coverage, the backups may diverge
            for t in range(1, len(uncut)):
                visits[t] = visits[t - 1] @ step
            for t in reversed(range(len(uncut))):
                values[t] = uncut[t] * self._reward_model[:size] + step @ values[t + 1]
            # Each judged episode gives an estimate of its own.
            estimates = _dense(first @ values[0]) + self._errors(visits, values, uncut)[is_judged]
            totals = np.column_stack([log.totals(name)[is_judged] for name in log.streams])
            margins = _margin(estimates), _margin(estimates - totals)
            thin, unseen = self._chances_of_gaps(first_rows, visits) * uncut
            playing = visits[:, 0].clip(0, 1) * uncut
            return Estimate(
                estimates.mean(0), *margins, playing, thin, unseen.sum(), self._matching
            )

    def _errors(self, visits: np.ndarray, values: np.ndarray, uncut: np.ndarray) -> np.ndarray:
        """`[E, streams]`: each episode's Bellman errors, weighted by how often the policy meets its
        states, in units of the return."""
        log, size, paid, moved = self._log, self._size, self._paid, self._moved
        ratios = paid.inputs @ (paid.inverse[:, :size] @ (uncut @ visits))
        of_rewards = ratios[:, None] * (self._rewards - paid.inputs @ self._reward_model)
        of_steps = np.zeros((len(moved.rows), len(log.streams)))
        for stream in range(len(log.streams)):
            # Summed over the steps, a row's ratio times its error has the rank of this matrix.
            left, sizes, right = linalg.svd(
                np.nan_to_num(visits.T @ values[1:, :, stream]).clip(-1e100, 1e100)
            )
            rank = np.count_nonzero(sizes > 1e-6 * sizes[0])
            ratios = moved.inputs @ (moved.inverse[:, :size] @ (left[:, :rank] * sizes[:rank]))
            later = right[:rank].T
            surprises = self._next_states @ later - moved.inputs @ (self._step_model @ later)
            of_steps[:, stream] = (ratios * surprises).sum(1)
        errors = np.zeros((log.count, len(log.streams)))
        for own, fit in ((of_rewards, paid), (of_steps, moved)):
            np.add.at(errors, log.episode[fit.rows], own * fit.weights[:, None])
        return errors * self._fitted_episodes

    def _chances_of_gaps(self, first_rows: np.ndarray, visits: np.ndarray) -> np.ndarray:
        """`[2, T]`: that the policy is in a thin state at each step, and in an unseen one."""
        inverse = self._paid.inverted(_SLIGHT_RIDGE)[: self._size, : self._size]
        if sparse.issparse(self._states):  # a constant, and one feature for each state
            own = np.diag(inverse) + 2 * inverse[0]
            leverage = inverse[0, 0] + self._states[:, 1:] @ own[1:]
        else:
            root = linalg.cholesky(inverse, lower=True).astype(np.float32)
            leverage = np.square(self._states @ root).sum(1)
        flags = leverage[:, None] > [_THIN, _UNSEEN]
        flags[:, 0] |= self._is_beyond_logged()
        later = (
            visits[:-1] @ self._moved.solve(flags[self._following] * self._goes_on)[: self._size]
        )
        chances = np.vstack([flags[first_rows].mean(0), later]).T
        return np.nan_to_num(chances, nan=1).clip(0, 1)

    def _is_beyond_logged(self) -> np.ndarray:
        """`[N]`: whether the policy's numbers lie to one side of all that the log tried there. A
        slope can be measured from slight changes, but it need not hold for a large one."""
        paid, offsets = self._paid, self._offsets
        usual = self._states @ paid.on_states(offsets[paid.rows], self._size)
        squares = paid.weights @ np.square(offsets - usual)[paid.rows]
        spread = np.sqrt(squares / max(paid.weights.sum(), 1))
        return np.asarray((abs(usual) > np.maximum(_FAR * spread, _NEAR)).any(1))


def _with_time_limit(log: Episodes) -> Episodes:
    """At a time limit, it is the clock that ends an episode, and not its state."""
    if not log.has_time_limit:
        return log
    terminated = log.arrays["terminated"] & (log.step < log.lengths.max() - 1)
    return dataclasses.replace(log, arrays=log.arrays | {"terminated": terminated})


def _share_not_cut(log: Episodes) -> np.ndarray:
    """`[T]`: the chance that an episode is not cut short before each step (Kaplan-Meier)."""
    is_cut = np.bincount(log.episode, log.arrays["terminated"]) == 0
    # The policy's episodes may last longer than any that was logged.
    steps = log.lengths.max() * (1 if is_cut[log.lengths == log.lengths.max()].any() else 4)
    cuts, ends = (np.bincount(log.lengths[x], minlength=steps + 1) for x in (is_cut, ~is_cut))
    running = log.count - np.cumsum(cuts + ends) + cuts
    return np.cumprod(1 - cuts / np.maximum(running, 1))[:steps]


def _margin(samples: np.ndarray) -> np.ndarray:
    """Half the width of the 95% interval of the mean of `samples` `[E, streams]`."""
    freedom = max(len(samples) - 1, 1)
    return np.asarray(special.stdtrit(freedom, 0.975) * samples.std(0) / np.sqrt(freedom))


def _dense(matrix: Matrix) -> np.ndarray:
    return np.asarray(matrix.toarray() if isinstance(matrix, sparse.sparray) else matrix)
