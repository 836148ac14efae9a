"""Rules without a context, which know only each arm's pulls and rewards."""

import abc
import functools
from typing import Any

import numpy as np
from scipy import special

from tf_agents_lite.bandits import gittins
from tf_agents_lite.bandits.rule import (
    TAIL,
    Rule,
    best_of,
    chance_of_best,
    chance_of_best_gaussian,
    within_batch,
)
from tf_agents_lite.config.priors import matching_beta, read_prior
from tf_agents_lite.errors import InputError, notice
from tf_agents_lite.logs.columns import Rows


class Random(Rule):
    """Splits the pulls equally. The other rules build on its counts."""

    def __init__(self, arms: int) -> None:
        self.options = {}
        self.arrays = {name: np.zeros(arms) for name in ("pulls", "rewards", "squares")}

    def probabilities(self, context: np.ndarray, arms: np.ndarray) -> np.ndarray:
        return best_of(np.zeros((1, len(arms))))

    def update(self, context: Rows, arms: np.ndarray, rewards: np.ndarray) -> None:
        for name, gains in {"pulls": None, "rewards": rewards, "squares": rewards**2}.items():
            self.arrays[name] += np.bincount(arms, gains, len(self.arrays[name]))


class Greedy(Random):
    """Pulls each arm once, and then the one with the best average, or the best posterior mean if
    there is a `prior`."""

    def __init__(self, arms: int, prior: Any = None) -> None:
        super().__init__(arms)
        self.options["prior"] = prior
        self.beta = (0.0, 0.0)
        if prior is not None:
            self.beta = matching_beta(*read_prior(prior))

    def probabilities(self, context: np.ndarray, arms: np.ndarray) -> np.ndarray:
        scores = np.where(self.arrays["pulls"] == 0, np.inf, self._scores())
        return best_of(scores[None, arms])

    def _scores(self) -> np.ndarray:
        pulls = np.maximum(self.arrays["pulls"], 1)
        return np.asarray((self.beta[0] + self.arrays["rewards"]) / (sum(self.beta) + pulls))


class EpsilonGreedy(Greedy):
    """Spreads a share `epsilon` of the pulls over all arms, and is greedy with the rest."""

    def __init__(self, arms: int, prior: Any = None, epsilon: float = 0.1) -> None:
        super().__init__(arms, prior)
        self.options["epsilon"] = epsilon

    def probabilities(self, context: np.ndarray, arms: np.ndarray) -> np.ndarray:
        epsilon: float = self.options["epsilon"]
        return epsilon / len(arms) + (1 - epsilon) * super().probabilities(context, arms)


class UCB1(Greedy):
    """Adds `sqrt(2 ln t / n)` to each mean, which suits rewards in [0, 1] (Auer et al. 2002)."""

    def batch_probabilities(self, context: np.ndarray, arms: np.ndarray, count: int) -> np.ndarray:
        """As if each pull paid its arm's mean: they bring the highest bounds to one level."""
        pulls, means = self.arrays["pulls"][arms], super()._scores()[arms]
        if count == 1 or count <= (pulls == 0).sum():
            return self.probabilities(context, arms)
        gaps = np.where(pulls > 0, means[pulls > 0].max(initial=means.min()) - means, 0)
        width = 2 * np.log(self.arrays["pulls"].sum() + count)
        low, high = 0.0, np.sqrt(width * len(arms) / count)  # of the level over the best mean
        for _ in range(50):
            level = (low + high) / 2
            is_too_low = (width / (level + gaps) ** 2 - pulls).clip(0).sum() > count
            low, high = (level, high) if is_too_low else (low, level)
        extra = (width / (low + gaps) ** 2 - pulls).clip(0)
        return np.asarray(extra / extra.sum())[None]

    def _scores(self) -> np.ndarray:
        pulls = self.arrays["pulls"]
        bonus = np.sqrt(2 * np.log(max(pulls.sum(), 1)) / np.maximum(pulls, 1))
        return np.asarray(super()._scores() + bonus)


class Thompson(Random):
    """Pulls each arm with the chance that it is the best. Rewards lie in [0, 1], unless the prior
    is `{"gaussian": [mean, std]}`."""

    def __init__(self, arms: int, prior: Any = None) -> None:
        super().__init__(arms)
        self.options["prior"] = prior
        kind, numbers = read_prior(prior)
        self.gaussian = numbers.tolist() if kind == "gaussian" else None
        self.beta = matching_beta(*read_prior(None if self.gaussian else prior))

    def probabilities(self, context: np.ndarray, arms: np.ndarray) -> np.ndarray:
        pulls, rewards = self.arrays["pulls"][None, arms], self.arrays["rewards"][None, arms]
        if self.gaussian:
            mean, std = self.gaussian
            noise = self._noise_variance(std**2)
            precision = std**-2 + pulls / noise
            posterior_mean = (mean / std**2 + rewards / noise) / precision
            return chance_of_best_gaussian(posterior_mean, precision**-0.5)
        a, b = self.beta[0] + rewards, self.beta[1] + pulls - rewards
        low, high = special.betaincinv(a, b, TAIL), special.betaincinv(a, b, 1 - TAIL)
        return chance_of_best(lambda x: special.betainc(a[..., None], b[..., None], x), low, high)

    def update(self, context: Rows, arms: np.ndarray, rewards: np.ndarray) -> None:
        if not self.gaussian and (outside := rewards[(rewards < 0) | (rewards > 1)]).size:
            raise InputError(
                f"A reward of {outside[0]:g} is outside [0, 1]. For such rewards, give Thompson "
                'sampling a prior of the form {"gaussian": [mean, std]}.'
            )
        super().update(context, arms, rewards)

    def _noise_variance(self, guess: float) -> float:
        """The rewards' variance within an arm, pooled over the arms, with one `guess` mixed in."""
        pulls, rewards = self.arrays["pulls"], self.arrays["rewards"]
        scatter = (self.arrays["squares"] - rewards**2 / np.maximum(pulls, 1)).clip(0)
        return float((guess + scatter.sum()) / (1 + (pulls - 1).clip(0).sum()))


class FiniteHorizon(Thompson):
    """A rule that plans for `horizon` pulls. After them, it goes on by Thompson sampling."""

    batch: int | None = 1  # the pulls that it expects to choose at once; None for any number

    def __init__(self, arms: int, prior: Any, horizon: int) -> None:
        super().__init__(arms, prior)
        self.horizon = self.options["horizon"] = horizon
        self._has_said_so = False

    def probabilities(self, context: np.ndarray, arms: np.ndarray) -> np.ndarray:
        if (left := self.horizon - int(self.arrays["pulls"].sum())) > 0:
            return self._within_horizon(arms, left)
        if not self._has_said_so:
            notice(
                f"The horizon of {self.horizon:,} pulls is over. From here on, the bandit goes by "
                "Thompson sampling."
            )
            self._has_said_so = True
        return super().probabilities(context, arms)

    def batch_probabilities(self, context: np.ndarray, arms: np.ndarray, count: int) -> np.ndarray:
        chances, pulls = self.probabilities(context, arms), self.arrays["pulls"][arms]
        sampled = functools.partial(super().probabilities, context, arms)
        return within_batch(chances, pulls, count, sampled, self.batch or count)

    @abc.abstractmethod
    def _within_horizon(self, arms: np.ndarray, left: int) -> np.ndarray:
        """The probabilities `[1, A]` of `arms`, with `left` pulls to go."""


class Gittins(FiniteHorizon):
    """Pulls the arm with the highest Gittins index for what is left of the horizon."""

    def __init__(self, arms: int, prior: Any = None, horizon: int = 100) -> None:
        super().__init__(arms, prior, horizon)
        if self.gaussian or horizon > gittins.MAX_PULLS:
            raise InputError(
                f"gittins needs a prior over rates, and a horizon of at most {gittins.MAX_PULLS} "
                "pulls. Use thompson instead."
            )
        self._indices = gittins.gittins_indices(self.beta, horizon)

    def _within_horizon(self, arms: np.ndarray, left: int) -> np.ndarray:
        pulls, wins = self.arrays["pulls"].astype(int), self.arrays["rewards"].astype(int)
        return best_of(self._indices[left - 1][wins, pulls - wins][None, arms])

    def update(self, context: Rows, arms: np.ndarray, rewards: np.ndarray) -> None:
        if (other := rewards[(rewards != 0) & (rewards != 1)]).size:
            raise InputError(f"gittins takes rewards of 0 or 1, not {other[0]:g}.")
        super().update(context, arms, rewards)
