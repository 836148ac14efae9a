"""Classical bandit rules, as policies for the collector."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tf_agents_lite.bandits import gittins
from tf_agents_lite.bandits.fitting import fitted_problem
from tf_agents_lite.bandits.rule import best_of
from tf_agents_lite.config.priors import BanditProblem
from tf_agents_lite.data import (
    ARM_PULLS,
    ARM_REWARDS,
    NEXT_PULLS,
    SHARES,
    CollectPolicy,
    PolicyInput,
    Tensors,
)
from tf_agents_lite.envs import registry
from tf_agents_lite.envs.builtin import bandits
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.spaces import MASK, EnvSpec

EPSILON = 0.1
RESTLESS_DISCOUNT = 0.9  # the best of seven values from 0.5 to 0.95
# A random rule splits a step by many draws, each for at most this share of all pulls so far.
_FINEST_SHARE = 1 / 256


class Record(NamedTuple):
    """What a rule knows of N tasks; arrays are `[N, arms]`."""

    pulls: np.ndarray
    rewards: np.ndarray  # summed
    payouts: np.ndarray  # the largest reward that each arm gave
    time: np.ndarray  # `[N, 1]`: the pulls so far

    @property
    def means(self) -> np.ndarray:
        return self.rewards / np.maximum(self.pulls, 1)


Scorer = Callable[[Record, np.random.Generator], np.ndarray]  # scores the arms; the best is pulled


def rules_for(env_def: EnvDefinition, episodes_per_trial: int = 1) -> dict[str, CollectPolicy]:
    """Return, by name, the classical rules that apply to the environment."""
    rules: dict[str, Scorer] = {"random": lambda record, _: np.zeros(record.pulls.shape)}
    learning = {"greedy": greedy, "epsilon_greedy": epsilon_greedy, "ucb1": ucb1}
    spec = env_def.spec
    if env_def.reports_means:
        rules |= learning | {"thompson": functools.partial(conjugate_draw, fitted_problem(env_def))}
        return {name: RulePolicy(rule, spec, episodes_per_trial) for name, rule in rules.items()}
    if not env_def.family.is_meta_task:
        return {}
    if env_def.problem and env_def.problem.batch > 1 and not env_def.decisions:
        return {}  # through Gymnasium, they could not split a batch
    task = registry.build_rules(registry.GRAPH_ENVS[env_def.name], env_def.rule_kwargs)
    if isinstance(task, bandits.Bandit):
        rules |= learning | {"thompson": functools.partial(thompson, task)}
    if isinstance(task, bandits.IndependentBandit):
        if task.prior.is_beta and task.problem.pulls <= gittins.MAX_PULLS:
            rules["gittins"] = functools.partial(gittins_index, task.problem)
    kind = SplitRulePolicy if env_def.decisions else RulePolicy
    policies: dict[str, CollectPolicy] = {name: kind(rule, spec) for name, rule in rules.items()}
    if isinstance(task, bandits.RestlessBandit):
        policies["thompson"] = RulePolicy(rules["thompson"], spec, discount=RESTLESS_DISCOUNT)
    if isinstance(task, bandits.ReversalBandit):
        policies["thompson"] = ReversalObserver(task, samples=True)
        policies["bayes"] = ReversalObserver(task, samples=False)
    return policies


def greedy(record: Record, random: np.random.Generator) -> np.ndarray:
    """Each arm once, then the best average."""
    return np.where(record.pulls == 0, np.inf, record.means)


def epsilon_greedy(record: Record, random: np.random.Generator) -> np.ndarray:
    explores = random.random((len(record.pulls), 1)) < EPSILON
    return np.where(explores, 0, greedy(record, random))


def ucb1(record: Record, random: np.random.Generator) -> np.ndarray:
    """Auer et al. 2002."""
    bonus = np.sqrt(2 * np.log(np.maximum(record.time, 1)) / np.maximum(record.pulls, 1))
    return greedy(record, random) + bonus


def thompson(task: bandits.Bandit, record: Record, random: np.random.Generator) -> np.ndarray:
    """A draw of the arms' means from their posterior under the task's own prior."""
    pulls, rewards = record.pulls, record.rewards
    match task:
        case bandits.IndependentBandit():
            return conjugate_draw(task.problem, record, random)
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


def conjugate_draw(
    problem: BanditProblem, record: Record, random: np.random.Generator
) -> np.ndarray:
    evidence = problem.prior_pulls + record.pulls
    total = problem.prior_pulls * problem.prior_mean + record.rewards
    if problem.noise is None:
        return random.beta(np.maximum(total, 1e-3), np.maximum(evidence - total, 1e-3))
    return random.normal(total / evidence, problem.noise / np.sqrt(evidence))


def _evidence(record: Record) -> tuple[np.ndarray, np.ndarray]:
    """Where the means are p and 1 - p, a loss on one arm counts as a win on the other."""
    losses = np.maximum(record.pulls - record.rewards, 0)
    return record.rewards[:, 0] + losses[:, 1], record.rewards[:, 1] + losses[:, 0]


def gittins_index(problem: BanditProblem, record: Record, _: np.random.Generator) -> np.ndarray:
    table = gittins.gittins_indices(problem.beta, problem.pulls)
    wins = record.rewards.astype(int)
    return np.asarray(table[-1 - record.time[0, 0]][wins, record.pulls.astype(int) - wins])


class RulePolicy:
    """A `CollectPolicy` that forgets when a trial begins. Ties are broken at random.

    Args:
        discount: of old pulls, at each step.
    """

    noise_size = 1

    def __init__(
        self, rule: Scorer, spec: EnvSpec, episodes_per_trial: int = 1, discount: float = 1.0
    ) -> None:
        self.weights: list[tf.Variable] = []
        self._rule = rule
        self._arms, self._first_arm = spec.mask_size, int(spec.choices[0].bounds[0])
        self._per_trial = episodes_per_trial
        self._discount = discount
        self._record: Record

    def initial_state(self, size: int) -> Tensors:
        pulls, rewards, payouts = np.zeros((3, size, self._arms))
        self._record = Record(pulls, rewards, payouts, np.zeros((size, 1), int))
        return dict.fromkeys(("arm", "episodes"), tf.zeros([size], tf.int32))

    def act(
        self, state: Tensors, policy_input: PolicyInput, noise: tf.Tensor
    ) -> tuple[Tensors, Tensors, Tensors]:
        starts = policy_input.episode_start
        is_new = starts & tf.equal(state["episodes"] % self._per_trial, 0)
        mask = policy_input.observation.get(MASK, True)
        inputs = [state["arm"], policy_input.reward, is_new, mask, noise]
        arm = tf.ensure_shape(tf.numpy_function(self._choose, inputs, tf.int32), starts.shape)
        episodes = state["episodes"] + tf.cast(starts, tf.int32)
        return {"arm": arm, "episodes": episodes}, {"action": arm + self._first_arm}, {}

    def _choose(
        self,
        last: np.ndarray,
        reward: np.ndarray,
        is_new: np.ndarray,
        mask: np.ndarray,
        noise: np.ndarray,
    ) -> np.ndarray:
        pulls, rewards, payouts, time = self._record
        pulled = (np.arange(len(last)), last)
        pulls, rewards = pulls * self._discount, rewards * self._discount
        pulls[pulled] += 1
        rewards[pulled] += reward
        payouts[pulled] = np.maximum(payouts[pulled], reward)
        self._record = Record(pulls, rewards, payouts, time + 1)
        for part in self._record:
            part[is_new] = 0
        scores = np.where(mask, self._rule(self._record, _generator(noise)), -np.inf)
        is_best = scores == scores.max(1, keepdims=True)
        chosen = is_best.cumsum(1) > noise * is_best.sum(1, keepdims=True, dtype=float)
        return np.asarray(chosen.argmax(1), np.int32)


class SplitRulePolicy(RulePolicy):
    """Where a step covers many pulls, gives each arm the share that the rule would give it."""

    def act(
        self, state: Tensors, policy_input: PolicyInput, noise: tf.Tensor
    ) -> tuple[Tensors, Tensors, Tensors]:
        seen = [policy_input.observation[name] for name in (ARM_PULLS, ARM_REWARDS, NEXT_PULLS)]
        shares = tf.numpy_function(self._split, [*seen, noise], tf.float32)
        shares = tf.ensure_shape(shares, seen[0].shape)
        return state, {"action": tf.argmax(shares, 1, tf.int32), SHARES: shares}, {}

    def _split(
        self, pulls: np.ndarray, rewards: np.ndarray, sizes: np.ndarray, noise: np.ndarray
    ) -> np.ndarray:
        time, size = int(pulls[0].sum()), int(sizes[0])
        times = np.full((len(pulls), 1), time)
        record = Record(pulls.astype(float), rewards.astype(float), np.sign(rewards), times)
        random = _generator(noise)
        before = random.bit_generator.state
        shares = best_of(self._rule(record, random))
        is_random = random.bit_generator.state != before
        draws = min(size, math.ceil(size / (time + size) / _FINEST_SHARE)) if is_random else 1
        for _ in range(draws - 1):
            shares += best_of(self._rule(record, random))
        return (shares / draws).astype(np.float32)


class ReversalObserver:
    """Filters the chance that the first arm is the better one, by the task's true figures.

    Either arm tells as much as the other, so pulling the likelier is optimal. If it `samples`, it
    is Thompson sampling.
    """

    noise_size = 1

    def __init__(self, task: bandits.ReversalBandit, samples: bool) -> None:
        self.weights: list[tf.Variable] = []
        self._task, self._samples = task, samples

    def initial_state(self, size: int) -> Tensors:
        return {"arm": tf.zeros([size], tf.int32), "belief": tf.fill([size], 0.5)}

    def act(
        self, state: Tensors, policy_input: PolicyInput, noise: tf.Tensor
    ) -> tuple[Tensors, Tensors, Tensors]:
        better, swap, belief = self._task.better, self._task.swap, state["belief"]
        favours_first = tf.equal(tf.equal(state["arm"], 0), policy_input.reward > 0)
        likelihood = tf.where(favours_first, better, 1 - better)
        belief = belief * likelihood / (belief * likelihood + (1 - belief) * (1 - likelihood))
        belief = tf.where(policy_input.episode_start, 0.5, belief + swap * (1 - 2 * belief))
        arm = tf.cast(belief < (noise[:, 0] if self._samples else 0.5), tf.int32)
        return {"arm": arm, "belief": belief}, {"action": arm}, {}


def _generator(noise: np.ndarray) -> np.random.Generator:
    return np.random.default_rng(noise[:4].view(np.uint32).ravel())
