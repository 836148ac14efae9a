"""Contextual rules that take each arm's expected reward to be linear in the context."""

from collections.abc import Callable, Sequence

import numpy as np

from tf_agents_lite.bandits.contextual import ContextualRule, Evidence
from tf_agents_lite.bandits.regression import Regression, add_moments, check_size, regression_of
from tf_agents_lite.bandits.rule import best_of, chance_of_best_gaussian, within_batch
from tf_agents_lite.logs.columns import chunks
from tf_agents_lite.spaces import Arrays

_UNAVAILABLE = -1e200  # as the mean of an arm


class LinUCB(ContextualRule):
    """Pulls the arm with the highest upper confidence bound (Li et al. 2010).

    The bound lies `exploration` standard deviations above the posterior mean, so 0 is greedy.
    """

    def __init__(
        self, arms: int, features: int, exploration: float = 1.0, arm_features: int | None = None
    ) -> None:
        check_size(arms, features, arm_features or 0)
        self.options = {"features": features, "exploration": exploration}
        self.arrays = {
            "moments": np.zeros((arms, features + 2, features + 2)),
            "averaged": np.zeros(arms),  # as in `Evidence`
        }
        if arm_features is not None:
            self.options["arm_features"] = arm_features
            self.arrays["arm_features"] = np.zeros((arms, arm_features))
        # The first row seen. Measuring from it keeps a large offset from swamping the moments.
        self.origin = np.zeros(features + 1)
        # Each feature's least and greatest value so far. Nothing is known of the rewards beyond.
        self.bounds = np.zeros((2, features))
        self._posterior: Regression | None = None

    @property
    def posterior(self) -> Regression:
        """Worked out when it is first needed after a change."""
        if self._posterior is None:
            moments, averaged = self.arrays["moments"], self.arrays["averaged"].sum()
            self._posterior = regression_of(moments, self.arrays.get("arm_features"), averaged)
        return self._posterior

    def probabilities_among(
        self, context: np.ndarray, allowed: np.ndarray, count: int | None = None
    ) -> np.ndarray:
        features = context.clip(*self.bounds) - self.origin[:-1]
        mean = np.where(allowed, self.posterior.mean(features), _UNAVAILABLE)
        if not self.options["exploration"]:
            return best_of(mean)
        spread = self.options["exploration"] * self.posterior.std(features)
        return np.asarray(allowed * self._explore(mean, spread, count))

    def learn(
        self, evidence: Evidence, features_of: Callable[[np.ndarray], np.ndarray] = np.asarray
    ) -> None:
        """`features_of` turns rows of the context into features."""
        context, arms, rewards, weights, averaged = evidence
        moments, origin, (low, high) = self.arrays["moments"].copy(), self.origin, self.bounds
        for part in chunks(len(arms), len(origin)):
            rows = np.column_stack([features_of(context[part]), rewards[part]])
            if not moments[:, 0, 0].any():
                origin = rows[0].copy()
                low = high = origin[:-1]
            low, high = np.minimum(low, rows.min(0)[:-1]), np.maximum(high, rows.max(0)[:-1])
            add_moments(moments, rows - origin, arms[part], weights[part])
        averaged = self.arrays["averaged"] + np.bincount(arms, averaged, len(moments))
        self.arrays |= {"moments": moments, "averaged": averaged}
        self.origin, self.bounds, self._posterior = origin, np.array([low, high]), None

    def add_arm(self) -> None:
        check_size(len(self.arrays["moments"]) + 1, len(self.origin) - 1)
        super().add_arm()
        self._posterior = None

    def describe_arms(self, arms: Sequence[int] | np.ndarray, features: np.ndarray) -> None:
        described = self.arrays["arm_features"].copy()  # a state that was taken keeps its own
        described[arms] = features
        self.arrays["arm_features"], self._posterior = described, None

    def totals(self) -> np.ndarray:
        pulls, rewards = self.arrays["moments"][:, 0, [0, -1]].T
        return np.column_stack([pulls, rewards + pulls * self.origin[-1]])

    def state(self) -> Arrays:
        return super().state() | {"origin": self.origin, "bounds": self.bounds}

    def restore(self, state: Arrays) -> None:
        super().restore({"averaged": np.zeros_like(self.arrays["averaged"])} | state)
        self.origin, self._posterior = state["origin"], None
        self.bounds = state.get("bounds", np.full_like(self.bounds, np.inf) * [[-1], [1]])

    def reward_model(self) -> Arrays:
        """The posterior mean, which is `(features.clip(*bounds) - origin) @ kernel + bias`."""
        weights, origin = self.posterior.weights, self.origin
        line = {"kernel": weights[1:], "bias": weights[0] + origin[-1]}
        return line | {"origin": origin[:-1], "bounds": self.bounds}

    def _explore(self, mean: np.ndarray, spread: np.ndarray, count: int | None) -> np.ndarray:
        chances, pulls = best_of(mean + spread), self.arrays["moments"][:, 0, 0]
        if not count:
            return chances
        return within_batch(chances, pulls, count, lambda: chance_of_best_gaussian(mean, spread))


class LinTS(LinUCB):
    """Linear Thompson sampling (Agrawal and Goyal 2013): pulls each arm with the chance that it is
    the best, under a posterior whose standard deviations are multiplied by `exploration`."""

    def __init__(
        self, arms: int, features: int, exploration: float = 0.5, arm_features: int | None = None
    ) -> None:
        super().__init__(arms, features, exploration, arm_features)

    def _explore(self, mean: np.ndarray, spread: np.ndarray, count: int | None) -> np.ndarray:
        return chance_of_best_gaussian(mean, spread)
