"""Contextual rules that take each arm's expected reward to be linear in the context."""

import numpy as np

from tf_agents_lite.bandits.regression import check_size, moments_of, regression_of
from tf_agents_lite.bandits.rule import Rule, best_of, chance_of_best_gaussian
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
        self.posterior = regression_of(self.arrays["moments"])

    def probabilities(self, context: np.ndarray, arms: np.ndarray) -> np.ndarray:
        features = context - self.origin[:-1]
        mean = self.posterior.mean(features)[:, arms]
        if not self.options["exploration"]:
            return best_of(mean)
        spread = self.options["exploration"] * self.posterior.std(features)[:, arms]
        return self._explore(mean, spread)

    def update(self, context: np.ndarray, arms: np.ndarray, rewards: np.ndarray) -> None:
        rows, moments = np.column_stack([context, rewards]), self.arrays["moments"]
        origin = self.origin if moments[:, 0, 0].any() else rows[0].copy()
        rows -= origin
        moments = moments + moments_of(rows, arms, len(moments))
        self.posterior = regression_of(moments)
        self.origin, self.arrays["moments"] = origin, moments

    def add_arm(self) -> None:
        check_size(len(self.arrays["moments"]) + 1, len(self.origin) - 1)
        super().add_arm()
        self.posterior = regression_of(self.arrays["moments"])

    def state(self) -> Arrays:
        return super().state() | {"origin": self.origin}

    def restore(self, state: Arrays) -> None:
        super().restore(state)
        self.origin = state["origin"]
        self.posterior = regression_of(self.arrays["moments"])

    def reward_model(self) -> Arrays:
        """The posterior mean, which is `(features - origin) @ kernel + bias`."""
        weights, origin = self.posterior.weights, self.origin
        return {"origin": origin[:-1], "kernel": weights[1:], "bias": weights[0] + origin[-1]}

    def _explore(self, mean: np.ndarray, spread: np.ndarray) -> np.ndarray:
        return best_of(mean + spread)


class LinTS(LinUCB):
    """Linear Thompson sampling (Agrawal and Goyal 2013): pulls each arm with the chance that it is
    the best, under a posterior whose standard deviations are multiplied by `exploration`."""

    def __init__(self, arms: int, features: int, exploration: float = 0.5) -> None:
        super().__init__(arms, features, exploration)

    def _explore(self, mean: np.ndarray, spread: np.ndarray) -> np.ndarray:
        return chance_of_best_gaussian(mean, spread)
