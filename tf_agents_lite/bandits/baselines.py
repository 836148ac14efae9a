"""The classical rules as policies that `eval` plays, each with the prior of its task."""

import functools
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tf_agents_lite.bandits import classical, gittins
from tf_agents_lite.bandits.classical import Tally
from tf_agents_lite.config.priors import BanditProblem
from tf_agents_lite.data import (
    ARM_PULLS,
    ARM_REWARDS,
    NEXT_PULLS,
    SHARES,
    CollectPolicy,
    PolicyInput,
    Tensors,
    TimeStep,
)
from tf_agents_lite.envs import registry
from tf_agents_lite.envs.builtin import bandits
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.envs.random_play import random_player
from tf_agents_lite.spaces import MASK, EnvSpec

FITTING_STEPS = 400  # one in each of so many tasks
RESTLESS_DISCOUNT = 0.9  # the best of seven values from 0.5 to 0.95

Chances = Callable[[Tally, int], np.ndarray]  # as `classical.Random.chances`


def rules_for(env_def: EnvDefinition, episodes_per_trial: int = 1) -> dict[str, CollectPolicy]:
    """Return, by name, the classical rules that apply to the environment."""
    spec, arms = env_def.spec, env_def.spec.mask_size
    rules: dict[str, Chances] = {"random": classical.Random(arms).chances}
    learning: dict[str, Chances] = {
        "greedy": classical.Greedy(arms).chances,
        "epsilon_greedy": classical.EpsilonGreedy(arms).chances,
        "ucb1": classical.UCB1(arms).chances,
    }
    if env_def.reports_means:
        rules |= learning | {"thompson": _thompson_for(fitted_problem(env_def), arms)}
        return {name: RulePolicy(rule, spec, episodes_per_trial) for name, rule in rules.items()}
    if not (env_def.family.is_meta_task and spec.choices):
        return {}
    if env_def.problem and env_def.problem.batch > 1 and not env_def.decisions:
        return {}  # through Gymnasium, they could not split a batch
    task = registry.rules_of(env_def)
    if task.problem or isinstance(task, bandits.Bandit):
        rules |= learning
    if isinstance(task, bandits.IndependentBandit):
        rules["thompson"] = _thompson_for(task.problem, arms)
        if task.prior.is_beta and task.problem.pulls <= gittins.MAX_PULLS:
            rule = classical.Gittins(arms, task.problem.prior, horizon=task.problem.pulls)
            rules["gittins"] = rule.chances
    elif isinstance(task, bandits.Bandit):
        rules["thompson"] = functools.partial(_dependent_thompson, task)
    kind = SplitRulePolicy if env_def.decisions else RulePolicy
    policies: dict[str, CollectPolicy] = {name: kind(rule, spec) for name, rule in rules.items()}
    if isinstance(task, bandits.RestlessBandit):
        policies["thompson"] = RulePolicy(rules["thompson"], spec, discount=RESTLESS_DISCOUNT)
    if isinstance(task, bandits.RandomPayoutBandit):
        policies["thompson"] = PayoutThompson(spec)
    if isinstance(task, bandits.ReversalBandit):
        policies["thompson"] = ReversalObserver(task, samples=True)
        policies["bayes"] = ReversalObserver(task, samples=False)
    return policies


def fitted_problem(env_def: EnvDefinition) -> BanditProblem:
    """Pull one arm in each of many tasks. The prior is one for all arms: a Beta if every reward
    was 0 or 1, else a Gaussian. Nothing is known of the horizon."""
    steps: list[TimeStep] = []
    with random_player(env_def, ("means", "best_mean", "regret")) as player:
        while player.steps < FITTING_STEPS:
            player.reset(seed=len(steps))
            steps.append(player.step())
    means = np.ravel([step.info["means"] for step in steps]).tolist()
    rewards = np.ravel([step.reward for step in steps])
    pulled = np.ravel([step.info["best_mean"] - step.info["regret"] for step in steps])
    if set(rewards) <= {0, 1} and 0 <= min(means) < max(means) <= 1:
        return BanditProblem.of({"fit": means}, pulls=1)
    spread = float(np.std(means)) or 1.0
    noise = np.sqrt(np.mean(np.square(rewards - pulled)))
    noise = float(np.clip(noise, 1e-3 * spread, 1e3 * spread))
    return BanditProblem.of({"gaussian": [np.mean(means), spread]}, pulls=1, noise=noise)


def _thompson_for(problem: BanditProblem, arms: int) -> Chances:
    rule = classical.Thompson(arms, problem.prior)
    rule.known_noise = problem.noise
    return rule.chances


def _dependent_thompson(task: bandits.Bandit, tally: Tally, count: int) -> np.ndarray:
    return tally.by_draws(functools.partial(posterior_draw, task, tally), count)


def posterior_draw(task: bandits.Bandit, tally: Tally, random: np.random.Generator) -> np.ndarray:
    """Scores `[N, arms]` that rank the arms as a draw from the task's own posterior does."""
    pulls, rewards = tally.pulls, tally.rewards
    match task:
        case bandits.EasyBandit():
            for_first, for_second = _evidence(tally)
            log_odds = (for_first - for_second) * np.log(task.better / (1 - task.better))
            return np.stack([log_odds, random.logistic(size=len(log_odds))], 1)
        case bandits.UniformBandit():
            for_first, for_second = _evidence(tally)
            first = random.beta(1 + for_first, 1 + for_second)
            return np.stack([first, 1 - first], 1)
        case bandits.GaussianBandit():
            return random.normal(rewards / (pulls + 1), (pulls + 1) ** -0.5)
        case bandits.InformativeBandit():  # any arm that may still be the target
            scores = np.where(pulls == 0, 2.0, rewards / np.maximum(pulls, 1))
            scores[:, -1] = 0  # the hint is never the best arm
            return scores
    raise NotImplementedError(type(task))


def _evidence(tally: Tally) -> tuple[np.ndarray, np.ndarray]:
    """Where the means are p and 1 - p, a loss on one arm counts as a win on the other."""
    losses = np.maximum(tally.pulls - tally.rewards, 0)
    return tally.rewards[:, 0] + losses[:, 1], tally.rewards[:, 1] + losses[:, 0]


class RulePolicy:
    """A `CollectPolicy` that forgets when a trial begins.

    Args:
        discount: of old pulls, at each step.
    """

    noise_size = 1

    def __init__(
        self, rule: Chances, spec: EnvSpec, episodes_per_trial: int = 1, discount: float = 1.0
    ) -> None:
        self.weights: list[tf.Variable] = []
        self._rule = rule
        self._arms, self._first_arm = spec.mask_size, int(spec.choices[0].bounds[0])
        self._per_trial = episodes_per_trial
        self._discount = discount

    def initial_state(self, size: int) -> Tensors:
        # `_payouts` is the largest reward that each arm gave.
        self._pulls, self._rewards, self._payouts = np.zeros((3, size, self._arms))
        self._spent = np.zeros((size, 1))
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
        pulled, keep = np.arange(self._arms) == last[:, None], ~is_new[:, None]
        self._pulls = keep * (self._discount * self._pulls + pulled)
        self._rewards = keep * (self._discount * self._rewards + pulled * reward[:, None])
        self._payouts = keep * np.maximum(self._payouts, pulled * reward[:, None])
        self._spent = keep * (self._spent + 1)
        tally = Tally(self._pulls, self._rewards, self._spent, mask, _generator(noise))
        totals = self._rule(tally, 1).cumsum(1)
        return np.asarray((totals > noise * totals[:, -1:]).argmax(1), np.int32)


class SplitRulePolicy(RulePolicy):
    """Where a step covers many pulls, gives each arm the share that the rule would give it."""

    def act(
        self, state: Tensors, policy_input: PolicyInput, noise: tf.Tensor
    ) -> tuple[Tensors, Tensors, Tensors]:
        seen = [policy_input.observation[name] for name in (ARM_PULLS, ARM_REWARDS, NEXT_PULLS)]
        mask = policy_input.observation.get(MASK, True)
        shares = tf.numpy_function(self._split, [*seen, mask, noise], tf.float32)
        shares = tf.ensure_shape(shares, seen[0].shape)
        return state, {"action": tf.argmax(shares, 1, tf.int32), SHARES: shares}, {}

    def _split(
        self,
        pulls: np.ndarray,
        rewards: np.ndarray,
        sizes: np.ndarray,
        mask: np.ndarray,
        noise: np.ndarray,
    ) -> np.ndarray:
        pulls, rewards = pulls.astype(float), rewards.astype(float)
        tally = Tally(pulls, rewards, pulls.sum(1, keepdims=True), mask, _generator(noise))
        return self._rule(tally, max(int(sizes.mean()), 1)).astype(np.float32)


class PayoutThompson(RulePolicy):
    """Thompson sampling where each arm has a uniform chance and a uniform payout."""

    def __init__(self, spec: EnvSpec) -> None:
        super().__init__(self._chances, spec)

    def _chances(self, tally: Tally, count: int) -> np.ndarray:
        has_paid = self._payouts > 0  # one win reveals the payout
        wins = np.rint(tally.rewards / np.where(has_paid, self._payouts, 1))

        def draw(random: np.random.Generator) -> np.ndarray:
            payouts = np.where(has_paid, self._payouts, random.random(wins.shape))
            return random.beta(1 + wins, 1 + tally.pulls - wins) * payouts

        return tally.by_draws(draw, count)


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
