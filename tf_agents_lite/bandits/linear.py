"""Contextual rules that take each arm's expected reward to be linear in the context."""

from collections.abc import Callable

import numpy as np

from tf_agents_lite.bandits.regression import add_moments, check_size, regression_of
from tf_agents_lite.bandits.rule import Rule, best_of, chance_of_best_gaussian, within_batch
from tf_agents_lite.logs.columns import Rows, chunks
from tf_agents_lite.spaces import Arrays


class LinUCB(Rule):
    """Pulls the arm with the highest upper confidence bound (Li et al. 2010).

    The bound lies `exploration` standard deviations above the posterior mean, so 0 is greedy.
    """

    def __init__(self, arms: int, features: int, exploration: float = 1.0) -> None:
        check_size(arms, features)
        self.options = {"features": features, "exploration": exploration}
        self.arrays = {"moments": np.zeros((arms, features + 2, features + 2))}
        # The first row seen. Measuring from it keeps a large offset from swamping the moments.
        self.origin = np.zeros(features + 1)
        # Each feature's least and greatest value so far. Nothing is known of the rewards beyond.
        self.bounds = np.zeros((2, features))
        self.posterior = regression_of(self.arrays["moments"])

    def probabilities(self, context: np.ndarray, arms: np.ndarray) -> np.ndarray:
        mean, spread = self._beliefs(context, arms)
        return self._explore(mean, spread) if self.options["exploration"] else best_of(mean)

    def batch_probabilities(self, context: np.ndarray, arms: np.ndarray, count: int) -> np.ndarray:
        chances, pulls = self.probabilities(context, arms), self.arrays["moments"][arms, 0, 0]
        if not self.options["exploration"]:
            return chances
        return within_batch(
            chances, pulls, count, lambda: chance_of_best_gaussian(*self._beliefs(context, arms))
        )

    def update(
        self,
        context: Rows,
        arms: np.ndarray,
        rewards: np.ndarray,
        weights: np.ndarray | None = None,
        features_of: Callable[[np.ndarray], np.ndarray] = np.asarray,
    ) -> None:
        """A pull counts as `weights` pulls. `features_of` turns rows of `context` into features."""
        moments, origin, (low, high) = self.arrays["moments"].copy(), self.origin, self.bounds
        for part in chunks(len(arms), len(origin)):
            rows = np.column_stack([features_of(context[part]), rewards[part]])
            if not moments[:, 0, 0].any():
                origin = rows[0].copy()
                low = high = origin[:-1]
            low, high = np.minimum(low, rows.min(0)[:-1]), np.maximum(high, rows.max(0)[:-1])
            add_moments(
                moments, rows - origin, arms[part], None if weights is None else weights[part]
            )
        self.posterior = regression_of(moments)
        self.arrays["moments"], self.origin, self.bounds = moments, origin, np.array([low, high])

    def add_arm(self) -> None:
        check_size(len(self.arrays["moments"]) + 1, len(self.origin) - 1)
        super().add_arm()
        self.posterior = regression_of(self.arrays["moments"])

    def state(self) -> Arrays:
        return super().state() | {"origin": self.origin, "bounds": self.bounds}

    def restore(self, state: Arrays) -> None:
        super().restore(state)
        self.origin = state["origin"]
        self.bounds = state.get("bounds", np.full_like(self.bounds, np.inf) * [[-1], [1]])
        self.posterior = regression_of(self.arrays["moments"])

    def reward_model(self) -> Arrays:
        """The posterior mean, which is `(features - origin) @ kernel + bias`."""
        weights, origin = self.posterior.weights, self.origin
        return {"origin": origin[:-1], "kernel": weights[1:], "bias": weights[0] + origin[-1]}

    def _beliefs(self, context: np.ndarray, arms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean `[N, A]`, and its standard deviation times `exploration`."""
        features, width = context.clip(*self.bounds) - self.origin[:-1], self.options["exploration"]
        mean = self.posterior.mean(features)[:, arms]
        return mean, width * self.posterior.std(features)[:, arms] if width else np.zeros_like(mean)

    def _explore(self, mean: np.ndarray, spread: np.ndarray) -> np.ndarray:
        return best_of(mean + spread)


class LinTS(LinUCB):
    """Linear Thompson sampling (Agrawal and Goyal 2013): pulls each arm with the chance that it is
    the best, under a posterior whose standard deviations are multiplied by `exploration`."""

    batch_probabilities = Rule.batch_probabilities  # its draws already spread a batch

    def __init__(self, arms: int, features: int, exploration: float = 0.5) -> None:
        super().__init__(arms, features, exploration)

    def _explore(self, mean: np.ndarray, spread: np.ndarray) -> np.ndarray:
        return chance_of_best_gaussian(mean, spread)
