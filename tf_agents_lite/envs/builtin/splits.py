"""Independent arms, played a decision at a time. A decision splits many pulls among the arms."""

import abc

import tensorflow as tf

from tf_agents_lite.data import ARM_PULLS, ARM_REWARDS, NEXT_PULLS, SHARES, Nest, Tensors
from tf_agents_lite.envs.builtin.bandits import IndependentBandit, MetaTask, TaskStep
from tf_agents_lite.envs.compiled.env import GraphEnv, GraphVectorEnv
from tf_agents_lite.ops.counts import apportion


class SplitTask(MetaTask):
    """An action is the arms' shares `[N, arms]` of the next pulls."""

    @abc.abstractmethod
    def shown(self, state: Tensors) -> Tensors:
        """Return what stands beside the observation: the arms' tallies, and the next pulls."""


def in_splits(task: GraphEnv, decisions: int) -> SplitTask:
    if isinstance(task, IndependentBandit):
        return SplitBandit(task, decisions)
    assert isinstance(task, SplitTask)
    return task


class SplitBandit(SplitTask):
    """The tasks of `bandit`, in so many `decisions`."""

    def __init__(self, bandit: IndependentBandit, decisions: int) -> None:
        self._bandit = bandit
        self._sizes = bandit.problem.decision_sizes(decisions)
        super().__init__(1, bandit.num_actions, len(self._sizes))
        self.reset_noise = bandit.reset_noise
        self.step_noise = 1 + bandit.num_actions

    def draw(self, noise: tf.Tensor) -> Tensors:
        tallies = dict.fromkeys((ARM_PULLS, ARM_REWARDS), tf.zeros_like(noise))
        return self._bandit.draw(noise) | tallies

    def play(self, state: Tensors, action: tf.Tensor, noise: tf.Tensor) -> TaskStep:
        pulls, means = apportion(self.next_pulls(state), action, noise[:, 0]), state["means"]
        rewards = self._bandit.pay_many(pulls, means, noise[:, 1:], int(self._sizes.max()))
        best = tf.reduce_max(means, 1, True)
        gains = {"regret": best - means, "suboptimal": means < best, "best_mean": best}
        info = {k: tf.reduce_sum(pulls * tf.cast(x, tf.float32), 1) for k, x in gains.items()}
        tallies = {ARM_PULLS: state[ARM_PULLS] + pulls, ARM_REWARDS: state[ARM_REWARDS] + rewards}
        return tallies, tf.reduce_sum(rewards, 1), info | {"means": means, "pulls": pulls}

    def shown(self, state: Tensors) -> Tensors:
        tallies = {name: state[name] for name in (ARM_PULLS, ARM_REWARDS)}
        return tallies | {NEXT_PULLS: self.next_pulls(state)}

    def next_pulls(self, state: Tensors) -> tf.Tensor:
        """`[N]`: how many the next decision covers."""
        return tf.gather(tf.constant([*self._sizes, 0], tf.float32), state["time"])


class SplitVectorEnv(GraphVectorEnv):
    """Shows the tallies beside the observation, and takes shares beside the action.

    A policy that knows of neither gives all of a decision's pulls to the arm that it chooses.
    """

    env: SplitTask

    def _action(self, action: Tensors) -> tf.Tensor:
        whole = tf.one_hot(action["action"], self.env.num_actions)
        return action.get(SHARES, whole)

    def _observe(self, state: Nest) -> Tensors:
        return super()._observe(state) | self.env.shown(state["task"])
