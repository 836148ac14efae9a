"""Meta-learning tasks with states."""

import tensorflow as tf

from tf_agents_lite.data import Tensors
from tf_agents_lite.envs.builtin.bandits import MAX_STEPS, MetaTask, TaskStep, pick, whole_number


class TwoStep(MetaTask):
    """From state 0, action a leads to state 1 + a three times in four, else to the other.

    Any action there ends the trial, and pays 1 with chance 0.9 in one state and 0.1 in the other.
    """

    reset_noise = 1
    step_noise = 1

    def __init__(self, trials: int = 10) -> None:
        super().__init__(3, 2, 2 * whole_number("trials", trials, 1, MAX_STEPS // 2))

    def draw(self, noise: tf.Tensor) -> Tensors:
        return {"better_state": tf.where(noise[:, 0] < 0.5, 1, 2)}

    def play(self, state: Tensors, action: tf.Tensor, noise: tf.Tensor) -> TaskStep:
        is_choosing, luck = tf.equal(state["place"], 0), noise[:, 0]
        reached = 1 + tf.where(luck < 0.75, action, 1 - action)
        chance = tf.where(tf.equal(state["place"], state["better_state"]), 0.9, 0.1)
        reward = tf.cast(~is_choosing & (luck < chance), tf.float32)
        return {"place": tf.where(is_choosing, reached, 0)}, reward, {}


class RandomMDP(MetaTask):
    """10 states and 5 actions; the agent is put back in state 0 every 10 steps."""

    reset_noise = 10 * 5 * 11
    step_noise = 2

    def __init__(self, episodes: int = 10) -> None:
        super().__init__(10, 5, 10 * whole_number("episodes", episodes, 1, MAX_STEPS // 10))

    def draw(self, noise: tf.Tensor) -> Tensors:
        noise = tf.reshape(noise, [-1, 10, 5, 11])
        weights = -tf.math.log(noise[..., 1:])  # normalised exponentials are flat-Dirichlet
        transitions = weights / tf.reduce_sum(weights, -1, keepdims=True)
        return {"reward_means": 1 + tf.math.ndtri(noise[..., 0]), "transitions": transitions}

    def play(self, state: Tensors, action: tf.Tensor, noise: tf.Tensor) -> TaskStep:
        pair = 5 * state["place"] + action
        mean = pick(tf.reshape(state["reward_means"], [-1, 50]), pair)
        chances = pick(tf.reshape(state["transitions"], [-1, 50, 10]), pair)
        passed = tf.cumsum(chances, 1)[:, :-1] < noise[:, 1:]
        place = tf.reduce_sum(tf.cast(passed, tf.int32), 1)
        place = tf.where(tf.equal(state["time"] % 10, 9), 0, place)
        return {"place": place}, mean + tf.math.ndtri(noise[:, 0]), {}
