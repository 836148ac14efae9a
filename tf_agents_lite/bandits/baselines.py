"""Classical bandit rules, as policies for the collector."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tf_agents_lite.bandits import gittins
from tf_agents_lite.data import PolicyInput, Tensors
from tf_agents_lite.envs.builtin import bandits

EPSILON = 0.1
RESTLESS_DISCOUNT = 0.9  # the best of seven values from 0.5 to 0.95


class Record(NamedTuple):
    """What a rule knows of N tasks; arrays are `[N, arms]`."""

    pulls: np.ndarray
    rewards: np.ndarray  # summed
    payouts: np.ndarray  # the largest reward that each arm gave
    time: int

    @property
    def means(self) -> np.ndarray:
        return self.rewards / np.maximum(self.pulls, 1)


Rule = Callable[[Record, np.random.Generator], np.ndarray]  # scores the arms; the best is pulled


def rules_for(task: bandits.MetaTask) -> dict[str, "RulePolicy"]:
    """Return, by name, the classical rules that apply to `task`."""
    rules: dict[str, Rule] = {"random": lambda record, _: np.zeros(record.pulls.shape)}
    if isinstance(task, bandits.Bandit):
        rules |= {"greedy": greedy, "epsilon_greedy": epsilon_greedy, "ucb1": ucb1}
        rules["thompson"] = functools.partial(thompson, task)
    if isinstance(task, bandits.IndependentBandit):
        if task.prior.is_beta and task.steps <= gittins.MAX_PULLS:
            table = gittins.gittins_indices(task.prior.beta, task.steps)
            rules["gittins"] = functools.partial(_look_up, table)
    policies = {name: RulePolicy(rule, task.num_actions) for name, rule in rules.items()}
    if isinstance(task, bandits.RestlessBandit):
        policies["thompson"].discount = RESTLESS_DISCOUNT
    return policies


def greedy(record: Record, random: np.random.Generator) -> np.ndarray:
    """Each arm once, then the best average."""
    return np.where(record.pulls == 0, np.inf, record.means)


def epsilon_greedy(record: Record, random: np.random.Generator) -> np.ndarray:
    explores = random.random((len(record.pulls), 1)) < EPSILON
    return np.where(explores, 0, greedy(record, random))


def ucb1(record: Record, random: np.random.Generator) -> np.ndarray:
    """Auer et al. 2002."""
    bonus = np.sqrt(2 * np.log(max(record.time, 1)) / np.maximum(record.pulls, 1))
    return greedy(record, random) + bonus


def thompson(task: bandits.Bandit, record: Record, random: np.random.Generator) -> np.ndarray:
    """A draw of the arms' means from their posterior under the task's own prior."""
    pulls, rewards = record.pulls, record.rewards
    match task:
        case bandits.IndependentBandit():
            a, b = task.prior.beta
            return random.beta(a + rewards, b + pulls - rewards)
        case bandits.EasyBandit():
            for_first, for_second = _evidence(record)
            log_odds = (for_first - for_second) * np.log(task.better / (1 - task.better))
            return np.stack([log_odds, random.logistic(size=len(log_odds))], 1)
        case bandits.UniformBandit():
            for_first, for_second = _evidence(record)
            first = random.beta(1 + for_first, 1 + for_second)
            return np.stack([first, 1 - first], 1)
        case bandits.GaussianBandit():
            return random.normal(rewards / (pulls + 1), (pulls + 1) ** -0.5)
        case bandits.RandomPayoutBandit():
            has_paid = record.payouts > 0  # one win reveals the payout
            wins = np.rint(rewards / np.where(has_paid, record.payouts, 1))
            payouts = np.where(has_paid, record.payouts, random.random(wins.shape))
            return random.beta(1 + wins, 1 + pulls - wins) * payouts
        case bandits.InformativeBandit():  # any arm that may still be the target
            scores = np.where(pulls == 0, 2.0, record.means)
            scores[:, -1] = 0  # the hint is never the best arm
            return scores
    raise NotImplementedError(type(task))


def _evidence(record: Record) -> tuple[np.ndarray, np.ndarray]:
    """Where the means are p and 1 - p, a loss on one arm counts as a win on the other."""
    losses = np.maximum(record.pulls - record.rewards, 0)
    return record.rewards[:, 0] + losses[:, 1], record.rewards[:, 1] + losses[:, 0]


def _look_up(table: list[np.ndarray], record: Record, _: np.random.Generator) -> np.ndarray:
    wins = record.rewards.astype(int)
    return np.asarray(table[-1 - record.time][wins, record.pulls.astype(int) - wins])


class RulePolicy:
    """A `CollectPolicy` for tasks that all begin and end together. Ties are broken at random."""

    noise_size = 1

    def __init__(self, rule: Rule, arms: int) -> None:
        self.weights: list[tf.Variable] = []
        self.discount = 1.0  # of old pulls, at each step
        self._rule = rule
        self._arms = arms
        self._record: Record

    def initial_state(self, size: int) -> tf.Tensor:
        return tf.zeros([size], tf.int32)

    def act(
        self, last: tf.Tensor, policy_input: PolicyInput, noise: tf.Tensor
    ) -> tuple[tf.Tensor, Tensors, Tensors]:
        inputs = [last, policy_input.reward, policy_input.episode_start[0], noise]
        action = tf.ensure_shape(tf.numpy_function(self._choose, inputs, tf.int32), last.shape)
        return action, {"action": action}, {}

    def _choose(
        self, last: np.ndarray, reward: np.ndarray, is_new: bool, noise: np.ndarray
    ) -> np.ndarray:
        if is_new:
            pulls, rewards, payouts = np.zeros((3, len(last), self._arms))
            time = 0
        else:
            pulls, rewards, payouts, time = self._record
            pulled = (np.arange(len(last)), last)
            pulls, rewards, time = pulls * self.discount, rewards * self.discount, time + 1
            pulls[pulled] += 1
            rewards[pulled] += reward
            payouts[pulled] = np.maximum(payouts[pulled], reward)
        self._record = Record(pulls, rewards, payouts, time)
        random = np.random.default_rng(noise[:4].view(np.uint32).ravel())
        scores = self._rule(self._record, random)
        is_best = scores == scores.max(1, keepdims=True)
        chosen = is_best.cumsum(1) > noise * is_best.sum(1, keepdims=True, dtype=float)
        return np.asarray(chosen.argmax(1), np.int32)
