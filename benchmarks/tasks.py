"""Tasks that only the benchmarks need."""

from typing import Any

import gymnasium as gym
import numpy as np
import tensorflow as tf

import tf_agents_lite as tal


class DeepSea(tal.GraphEnv):
    """Each step sinks a row, and goes left for free or right at a small cost. Only always going
    right pays 1. Which action does so differs by cell. State `[N, 2]`: row and column."""

    action_space = gym.spaces.Discrete(2)

    def __init__(self, size: int = 16) -> None:
        self.size = size
        self.observation_space = gym.spaces.Discrete((size + 1) ** 2)
        self.right = np.random.default_rng(0).integers(2, size=(size + 1) ** 2, dtype=np.int32)

    def reset(self, noise: tf.Tensor) -> Any:
        return tf.zeros([noise.shape[0], 2], tf.int32)

    def step(self, state: Any, action: Any, noise: tf.Tensor) -> tal.Transition:
        goes_right = action == tf.gather(self.right, self.observe(state))
        row, column = state[:, 0] + 1, tf.maximum(state[:, 1] + tf.where(goes_right, 1, -1), 0)
        reward = tf.where(column == self.size, 1.0, 0.0) - tf.where(
            goes_right, 0.01 / self.size, 0.0
        )
        return tal.Transition(tf.stack([row, column], 1), reward, row == self.size)

    def observe(self, state: Any) -> Any:
        return state[:, 0] * (self.size + 1) + state[:, 1]


def flipped_pong() -> gym.Env:
    """Left and right change places."""
    game = tal.make_atari("PongNoFrameskip-v4", 64)
    return gym.wrappers.TransformObservation(game, lambda x: x[:, :, ::-1], game.observation_space)


tal.register_graph_env("DeepSea-v0", DeepSea, max_episode_steps=100)
gym.register("FlippedPong-v0", flipped_pong)
