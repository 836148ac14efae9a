"""Bandit tasks for meta-learning. An episode is one task: the arms are redrawn at each reset."""

import abc

import numpy as np
import tensorflow as tf
from gymnasium import spaces
from scipy.special import betaincinv

from tf_agents_lite.config.priors import BanditProblem, read_prior
from tf_agents_lite.data import Tensors
from tf_agents_lite.envs.compiled.env import GraphEnv, Transition
from tf_agents_lite.ops.counts import binomial

MAX_ARMS = 1000
MAX_STEPS = 100_000
MAX_PULLS = 10_000_000  # which float32 still counts exactly
# Of a Beta prior. The outermost stop short of 0 and 1, or the last cell would stretch a thin tail.
_KNOTS = np.linspace(0, 1, 4097).clip(0.1 / 4096, 1 - 0.1 / 4096)

TaskStep = tuple[Tensors, tf.Tensor, Tensors]


def whole_number(name: str, value: object, low: int, high: int) -> int:
    if isinstance(value, int | float | np.number) and not isinstance(value, bool):
        if low <= value <= high and value == int(value):
            return int(value)
    raise ValueError(f"{name} must be a whole number from {low} to {high:,}, not {value!r}")


def _chance(name: str, value: object, low: float) -> float:
    if not isinstance(value, int | float | np.number) or not low <= value <= 1:
        raise ValueError(f"{name} must be a chance from {low} to 1, not {value!r}")
    return float(value)


def pick(table: tf.Tensor, index: tf.Tensor) -> tf.Tensor:
    """Return `table[n, index[n]]`, for `table` `[N, K, ...]` and `index` `[N]`."""
    return tf.gather(table, index, batch_dims=1)


class Prior:
    """A Gaussian, or a distribution on [0, 1] that is kept as evenly spaced quantiles."""

    def __init__(self, description: object = None) -> None:
        kind, numbers = read_prior(description)
        self.gaussian = numbers.tolist() if kind == "gaussian" else None
        self.is_smooth = kind != "values"
        self.is_beta = kind == "beta" or (kind == "uniform" and list(numbers) == [0, 1])
        self.quantiles = betaincinv(*numbers, _KNOTS) if kind == "beta" else np.sort(numbers)

    def sample(self, noise: tf.Tensor) -> tf.Tensor:
        """Turn uniform `noise` of any shape into draws."""
        if self.gaussian:
            return self.gaussian[0] + self.gaussian[1] * tf.math.ndtri(noise)
        table = tf.constant(self.quantiles, tf.float32)
        cells = len(self.quantiles) - 1 if self.is_smooth else len(self.quantiles)
        cell = tf.minimum(tf.cast(noise * cells, tf.int32), cells - 1)
        low = tf.gather(table, cell)
        if not self.is_smooth:
            return low
        fraction = noise * cells - tf.cast(cell, tf.float32)
        return low + (tf.gather(table, cell + 1) - low) * fraction


class MetaTask(GraphEnv):
    """A distribution of tasks of a fixed length. The state holds the task's true parameters."""

    problem: BanditProblem | None = None  # where the arms are independent, with a known prior
    round_steps: int | None = None  # after which the agent is put back at its start

    def __init__(self, states: int, actions: int, steps: int) -> None:
        self.observation_space = spaces.Discrete(states)
        self.action_space = spaces.Discrete(actions)
        self.num_actions = actions
        self.steps = steps

    @abc.abstractmethod
    def draw(self, noise: tf.Tensor) -> Tensors:
        """Return the parameters `[N, ...]` of new tasks."""

    @abc.abstractmethod
    def play(self, state: Tensors, action: tf.Tensor, noise: tf.Tensor) -> TaskStep:
        """Return the parts of the state that change, the reward `[N]` and the info."""

    def reset(self, noise: tf.Tensor) -> Tensors:
        zeros = tf.zeros(noise.shape[:1], tf.int32)
        return {**self.draw(noise), "time": zeros, "place": zeros}

    def step(self, state: Tensors, action: tf.Tensor, noise: tf.Tensor) -> Transition:
        changes, reward, info = self.play(state, action, noise)
        time = state["time"] + 1
        return Transition({**state, **changes, "time": time}, reward, time >= self.steps, info)

    def observe(self, state: Tensors) -> tf.Tensor:
        return state["place"]


class Bandit(MetaTask):
    """Arms with `means` `[N, arms]`; by default each pays 1 with that chance, else 0."""

    step_noise = 1

    def __init__(self, arms: int, pulls: int) -> None:
        arms = whole_number("arms", arms, 2, MAX_ARMS)
        super().__init__(1, arms, whole_number("pulls", pulls, 1, MAX_STEPS))

    def play(self, state: Tensors, action: tf.Tensor, noise: tf.Tensor) -> TaskStep:
        means = state["means"]
        mean, best = pick(means, action), tf.reduce_max(means, 1)
        suboptimal = tf.cast(mean < best, tf.float32)
        info = {"regret": best - mean, "suboptimal": suboptimal, "best_mean": best, "means": means}
        return self.drift(state, noise), self.pay(state, action, mean, noise[:, 0]), info

    def pay(self, state: Tensors, action: tf.Tensor, mean: tf.Tensor, luck: tf.Tensor) -> tf.Tensor:
        return tf.cast(luck < mean, tf.float32)

    def drift(self, state: Tensors, noise: tf.Tensor) -> Tensors:
        return {}


class IndependentBandit(Bandit):
    """Each arm's mean is drawn from `prior`. A step gives a whole `batch` of pulls to one arm."""

    problem: BanditProblem

    def __init__(
        self,
        arms: int = 2,
        pulls: int = 100,
        prior: object = None,
        batch: int = 1,
        noise: float | None = None,
    ) -> None:
        super().__init__(arms, 1)
        pulls = whole_number("pulls", pulls, 1, MAX_PULLS)
        self.problem = BanditProblem.of(prior, pulls, whole_number("batch", batch, 1, pulls), noise)
        self.prior = Prior(prior)
        self.steps = self.problem.batches
        self.reset_noise = self.num_actions

    def draw(self, noise: tf.Tensor) -> Tensors:
        return {"means": self.prior.sample(noise)}

    def play(self, state: Tensors, action: tf.Tensor, noise: tf.Tensor) -> TaskStep:
        changes, reward, info = super().play(state, action, noise)
        pulls = self._batch_size(state)
        return changes, reward, {k: x if k == "means" else pulls * x for k, x in info.items()}

    def pay(self, state: Tensors, action: tf.Tensor, mean: tf.Tensor, luck: tf.Tensor) -> tf.Tensor:
        return self.pay_many(self._batch_size(state), mean, luck, self.problem.batch)

    def pay_many(self, pulls: tf.Tensor, means: tf.Tensor, luck: tf.Tensor, most: int) -> tf.Tensor:
        """The summed rewards of so many `pulls`, at most `most`. All shapes are the same."""
        if self.problem.noise is not None:
            return pulls * means + self.problem.noise * tf.sqrt(pulls) * tf.math.ndtri(luck)
        if most == 1:
            return pulls * tf.cast(luck < means, tf.float32)
        return binomial(pulls, means, luck, most)

    def _batch_size(self, state: Tensors) -> tf.Tensor:
        left = self.problem.pulls - state["time"] * self.problem.batch
        return tf.cast(tf.minimum(left, self.problem.batch), tf.float32)


class UniformBandit(Bandit):
    """Two arms, p and 1 - p, with p uniform."""

    reset_noise = 1

    def __init__(self, pulls: int = 100) -> None:
        super().__init__(2, pulls)

    def draw(self, noise: tf.Tensor) -> Tensors:
        return {"means": tf.stack([noise[:, 0], 1 - noise[:, 0]], 1)}


class EasyBandit(UniformBandit):
    """Two arms, `better` and 1 - `better`, in either order."""

    better = 0.9

    def draw(self, noise: tf.Tensor) -> Tensors:
        return super().draw(tf.where(noise < 0.5, self.better, 1 - self.better))


class MediumBandit(EasyBandit):
    better = 0.75


class HardBandit(EasyBandit):
    better = 0.6


class ReversalBandit(EasyBandit):
    """Two arms, `better` and 1 - `better`, which change places after a pull with chance `swap`."""

    step_noise = 2

    def __init__(self, pulls: int = 100, better: float = 0.8, swap: float = 0.05) -> None:
        super().__init__(pulls)
        self.better, self.swap = _chance("better", better, 0.5), _chance("swap", swap, 0)

    def drift(self, state: Tensors, noise: tf.Tensor) -> Tensors:
        means = state["means"]
        return {"means": tf.where(noise[:, 1:] < self.swap, means[:, ::-1], means)}


class RestlessBandit(UniformBandit):
    """p takes Gaussian steps, small or large for the whole task, reflected at 0 and 1."""

    reset_noise = 2
    step_noise = 2

    def draw(self, noise: tf.Tensor) -> Tensors:
        return {**super().draw(noise), "volatility": tf.where(noise[:, 1] < 0.5, 0.02, 0.15)}

    def drift(self, state: Tensors, noise: tf.Tensor) -> Tensors:
        moved = state["means"][:, 0] + state["volatility"] * tf.math.ndtri(noise[:, 1])
        return super().draw(1 - tf.abs(1 - tf.abs(moved))[:, None])


class InformativeBandit(Bandit):
    """One of ten arms pays 5 and the rest 1; the eleventh pays the target's number / 10."""

    reset_noise = 1

    def __init__(self, pulls: int = 5) -> None:
        super().__init__(11, pulls)

    def draw(self, noise: tf.Tensor) -> Tensors:
        target = tf.minimum(tf.cast(10 * noise[:, 0], tf.int32), 9)
        hint = tf.cast(target + 1, tf.float32) / 10
        return {"means": tf.concat([1 + 4 * tf.one_hot(target, 10), hint[:, None]], 1)}

    def pay(self, state: Tensors, action: tf.Tensor, mean: tf.Tensor, luck: tf.Tensor) -> tf.Tensor:
        return mean


class RandomPayoutBandit(Bandit):
    """Ten arms, each with a uniform chance and a uniform payout."""

    reset_noise = 20

    def __init__(self, pulls: int = 100) -> None:
        super().__init__(10, pulls)

    def draw(self, noise: tf.Tensor) -> Tensors:
        chances, payouts = noise[:, :10], noise[:, 10:]
        return {"means": chances * payouts, "chances": chances, "payouts": payouts}

    def pay(self, state: Tensors, action: tf.Tensor, mean: tf.Tensor, luck: tf.Tensor) -> tf.Tensor:
        return tf.where(luck < pick(state["chances"], action), pick(state["payouts"], action), 0.0)


class GaussianBandit(Bandit):
    """Ten arms paying N(q, 1), with q from N(0, 1)."""

    reset_noise = 10

    def __init__(self, pulls: int = 100) -> None:
        super().__init__(10, pulls)

    def draw(self, noise: tf.Tensor) -> Tensors:
        return {"means": tf.math.ndtri(noise)}

    def pay(self, state: Tensors, action: tf.Tensor, mean: tf.Tensor, luck: tf.Tensor) -> tf.Tensor:
        return mean + tf.math.ndtri(luck)
