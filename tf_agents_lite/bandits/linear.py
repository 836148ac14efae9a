"""Contextual rules that take each arm's expected reward to be linear in the context."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from tf_agents_lite.bandits.regression import Regression, add_moments, check_size, regression_of
from tf_agents_lite.bandits.rule import (
    Evidence,
    Pulls,
    Rule,
    best_of,
    chance_of_best_gaussian,
    within_batch,
)
from tf_agents_lite.logs.columns import chunks
from tf_agents_lite.spaces import Arrays

_UNAVAILABLE = -1e200  # as the mean of an arm
# With arm features, what LinTS adds to a mean and how widely it draws, in the posterior's spreads.
_OPTIMISM, _WIDTH = 2.4, 0.65


@dataclasses.dataclass(eq=False)
class LinUCB(Rule):
    """Pulls the arm with the highest upper confidence bound (Li et al. 2010).

    The bound lies `exploration` standard deviations above the posterior mean, so 0 is greedy.
    The other contextual rules build on its regression.
    """

    features: int
    exploration: float = 1.0
    arm_features: int | None = None  # how many
    is_plain: bool | None = None  # with arm features: the hybrid model with none of its additions

    def __post_init__(self) -> None:
        self.arrays: Arrays = {}  # each `[arms, ...]`, and zero for a new arm
        self._start_regression(self.features)
        if self.arm_features is not None:
            self.arrays["arm_features"] = np.zeros((self.arms, self.arm_features))

    def _start_regression(self, width: int) -> None:
        """On so many features, with no rows."""
        check_size(self.arms, width, self.arm_features or 0)
        self.arrays["moments"] = np.zeros((self.arms, width + 2, width + 2))
        self.arrays["averaged"] = np.zeros(self.arms)  # as in `Evidence`
        # The first row seen. Measuring from it keeps a large offset from swamping the moments.
        self.origin = np.zeros(width + 1)
        # Each feature's least and greatest value so far. Nothing is known of the rewards beyond.
        self.bounds = np.zeros((2, width))
        self._posterior: Regression | None = None

    @property
    def posterior(self) -> Regression:
        """Worked out when it is first needed after a change."""
        if self._posterior is None:
            moments, averaged = self.arrays["moments"], self.arrays["averaged"].sum()
            self._posterior = regression_of(
                moments, self.arrays.get("arm_features"), averaged, self.origin[-1], self.is_plain
            )
        return self._posterior

    def probabilities(
        self, context: np.ndarray, allowed: np.ndarray, count: int | None
    ) -> np.ndarray:
        features = context.clip(*self.bounds) - self.origin[:-1]
        mean = np.where(allowed, self.posterior.mean(features), _UNAVAILABLE)
        if not self.exploration:
            return best_of(mean)
        spread = self.exploration * self.posterior.std(features)
        return allowed * self._explore(mean, spread, count)

    def update(self, pulls: Pulls) -> None:
        self.learn(pulls.evidence())

    def credit(self, late: Evidence) -> None:
        """Take back each pull as it was reported, with a reward of 0, and add it with its own."""
        context, arms, rewards, weights, averaged = late.take(np.arange(len(late.arms)).repeat(2))
        is_new = np.arange(len(arms)) % 2
        self.learn(
            Evidence(context, arms, is_new * rewards, (2 * is_new - 1) * weights, is_new * averaged)
        )

    def learn(self, evidence: Evidence) -> None:
        context, arms, rewards, weights, averaged = evidence
        moments, origin, (low, high) = self.arrays["moments"].copy(), self.origin, self.bounds
        for part in chunks(len(arms), len(origin)):
            rows = np.column_stack([self._features(context[part]), rewards[part]])
            if not moments[:, 0, 0].any():
                origin = rows[0].copy()
                low = high = origin[:-1]
            low, high = np.minimum(low, rows.min(0)[:-1]), np.maximum(high, rows.max(0)[:-1])
            add_moments(moments, rows - origin, arms[part], weights[part])
        averaged = self.arrays["averaged"] + np.bincount(arms, averaged, len(moments))
        self.arrays |= {"moments": moments, "averaged": averaged}
        self.origin, self.bounds, self._posterior = origin, np.array([low, high]), None

    def pulls(self) -> np.ndarray:
        return self.arrays["moments"][:, 0, 0]

    def rewards(self) -> np.ndarray:
        """`[arms]`: the sum of each arm's, by weight."""
        pulls, rewards = self.arrays["moments"][:, 0, [0, -1]].T
        return rewards + pulls * self.origin[-1]

    def add_arm(self) -> None:
        check_size(self.arms + 1, len(self.origin) - 1)
        self.arrays = {k: np.concatenate([x, np.zeros_like(x[:1])]) for k, x in self.arrays.items()}
        self.arms, self._posterior = self.arms + 1, None

    def describe_arms(self, arms: Sequence[int] | np.ndarray, features: np.ndarray) -> None:
        """Set the `features` `[A, arm_features]` of some arms."""
        described = self.arrays["arm_features"].copy()  # a state that was taken keeps its own
        described[arms] = features
        self.arrays["arm_features"], self._posterior = described, None

    def state(self) -> Arrays:
        return self.arrays | {"origin": self.origin, "bounds": self.bounds}

    def restore(self, state: Arrays) -> None:
        self.arrays = {name: state[name].reshape(old.shape) for name, old in self.arrays.items()}
        self.origin, self.bounds, self._posterior = state["origin"], state["bounds"], None

    def reward_model(self) -> Arrays:
        """The posterior mean, which is `(features.clip(*bounds) - origin) @ kernel + bias`."""
        weights, origin = self.posterior.weights, self.origin
        line = {"kernel": weights[1:], "bias": weights[0] + origin[-1]}
        return line | {"origin": origin[:-1], "bounds": self.bounds}

    def _features(self, context: np.ndarray) -> np.ndarray:
        return context

    def _explore(self, mean: np.ndarray, spread: np.ndarray, count: int | None) -> np.ndarray:
        chances = best_of(mean + spread)
        if not count:
            return chances
        return within_batch(
            chances, self.pulls(), count, lambda: chance_of_best_gaussian(mean, spread)
        )


@dataclasses.dataclass(eq=False)
class LinTS(LinUCB):
    """Linear Thompson sampling (Agrawal and Goyal 2013): pulls each arm with the chance that it is
    the best, under a posterior whose standard deviations are multiplied by `exploration`."""

    exploration: float = 0.5

    def _explore(self, mean: np.ndarray, spread: np.ndarray, count: int | None) -> np.ndarray:
        if self.arm_features is not None and not self.is_plain:
            # Draws alone give up too soon on the features that the first pulls made look poor.
            mean, spread = mean + _OPTIMISM * spread, _WIDTH * spread
        return chance_of_best_gaussian(mean, spread)
