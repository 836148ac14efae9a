"""A `Bandit` in the collector and the loop. It computes in NumPy, so nothing here is compiled."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_agents_lite.backend.compute import Compute, Function
from tf_agents_lite.backend.strategy import Strategy
from tf_agents_lite.bandits import saving
from tf_agents_lite.bandits.bandit import Bandit
from tf_agents_lite.data import Nest, PolicyInput, Tensors, Trajectory, Variables
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.envs.requests import Request
from tf_agents_lite.policies.actor import Actor
from tf_agents_lite.spaces import MASK, Arrays, under
from tf_agents_lite.training.learner import Learner
from tf_agents_lite.training.runner import Results, Runner


class BanditLearner(Learner):
    """It is its own `CollectPolicy`. The actor's network follows the rule's reward model."""

    noise_size = 1

    def __init__(
        self,
        actor: Actor,
        settings: Any,
        strategy: Strategy,
        env_def: EnvDefinition,
        is_baseline: bool = False,
    ) -> None:
        super().__init__(actor, settings, strategy, env_def)
        self.collect_policy, self.weights = self, list(actor.weights.values())
        self._network: Any = actor.networks[0]
        self._context = Compute(xla=False).compiled(self._network.context)
        self.is_baseline = is_baseline
        space: Any = env_def.spec.action.space
        self._arms = space.start + np.arange(space.n)
        options: dict[str, Any] = {"rule": "linucb", "exploration": 0}
        if not is_baseline:
            options = {x: getattr(settings, x) for x in ("rule", "exploration", "min_probability")}
            options |= {"encoder": self._network.encoder, "custom_objects": actor.custom.objects}
        features = self._network.mean.shape[0]
        self.bandit = Bandit(**options, arms=self._arms, features=features, seed=settings.seed)
        self.bandit.seen.is_kept = False
        self._regret = tf.Variable(0.0, dtype=tf.float64)

    def initial_state(self, size: int) -> Tensors:
        return {}

    def act(
        self, state: Tensors, policy_input: PolicyInput, noise: np.ndarray
    ) -> tuple[Tensors, Tensors, Nest]:
        context = np.asarray(self._context(policy_input.observation), float)
        totals = self.bandit.split(context, policy_input.observation.get(MASK)).cumsum(1)
        arms = self._arms[(totals <= noise * totals[:, -1:]).sum(1)].astype(np.int32)
        return state, {"action": arms}, {"context": context, "arms": arms}

    def learn(self, trajectory: Trajectory, update: tf.Tensor, total: tf.Tensor) -> Tensors:
        arms, rewards = np.ravel(trajectory.policy_info["arms"]), np.ravel(trajectory.reward)
        context = np.reshape(trajectory.policy_info["context"], (len(arms), -1))
        self.bandit.update(arms, rewards, context=context)
        if not self.is_baseline:
            rule: Any = self.bandit.rule
            self._network.assign(rule.reward_model())
        metrics = {"reward": rewards.mean()}
        if "regret" in self.env_def.episode_sums:
            regrets = np.asarray(trajectory.info["regret"], float)
            total_regret = self._regret.assign_add(regrets.sum())
            metrics |= {"regret": regrets.mean(), "total_regret": total_regret}
        prefix = "greedy" if self.is_baseline else "bandit"
        return {f"{prefix}/{name}": value for name, value in metrics.items()}

    def variables(self) -> Variables:
        return {"total_regret": self._regret} | ({} if self.is_baseline else self.actor.weights)


class _Uncompiled(Compute):
    def compiled(self, function: Function, on_traced: Function = lambda: None) -> Function:
        return function


class BanditRunner(Runner):
    """Also saves the rule, and keeps the greedy baseline in step on the same episodes."""

    learner: BanditLearner

    def __init__(self, learner: BanditLearner, compute: Compute) -> None:
        super().__init__(learner, _Uncompiled(xla=False, eager=True))
        self._learn = self._driver.part(self._learn_packed)  # its arguments need no packing
        self.compute = compute  # for evaluations
        self._greedy = None
        if learner.settings.greedy_baseline and not learner.is_baseline:
            given = (learner.actor, learner.settings, learner.strategy, learner.env_def)
            self._greedy = BanditRunner(BanditLearner(*given, is_baseline=True), compute)

    def start(self) -> None:
        super().start()
        if self._greedy:
            self._greedy.start()

    def advance(self, count: int, total_updates: int, episodes_left: int) -> Results:
        results = super().advance(1, total_updates, episodes_left)
        if self._greedy:
            results.metrics.update(self._greedy.advance(1, total_updates, episodes_left).metrics)
            self.learner.env_def.extra_steps.add(self.rollout_size)
        return results

    def request(self, requests: Sequence[Request]) -> list[Any]:
        if self._greedy:  # so that both go on playing the same task
            self._greedy.request(requests)
        return super().request(requests)

    def snapshot(self) -> Callable[[], Arrays]:
        own, greedy = super().snapshot(), self._greedy.snapshot() if self._greedy else dict
        bandit = saving.in_checkpoint(*self.learner.bandit.state())
        return lambda: own() | bandit | {f"greedy/{k}": array for k, array in greedy().items()}

    def restore(self, arrays: Arrays, updates: int) -> str | None:
        self.learner.bandit.rule.restore(under(saving.PREFIX, arrays))
        if self._greedy:
            self._greedy.restore(under("greedy", arrays), updates)
        return super().restore(arrays, updates)

    def close(self, error: BaseException | None = None) -> None:
        super().close(error)
        if self._greedy:
            self._greedy.close(error)
