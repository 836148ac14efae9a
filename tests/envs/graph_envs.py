import numpy as np
import tensorflow as tf
from gymnasium import spaces

import tf_agents_lite as tal


class GraphCounter(tal.GraphEnv):
    """The in-graph form of `support.Counter`; `poison` spoils a field from the third step on."""

    observation_space = spaces.Box(0, np.inf, (1,), np.float32)
    action_space = spaces.Discrete(2)

    def __init__(self, length=3, poison=None):
        self.length, self.poison = length, poison

    def reset(self, noise):
        return tf.zeros([noise.shape[0], 1])

    def step(self, state, action, noise):
        count = state[:, 0] + 1
        reward = self._spoilt("reward", tf.ones_like(count), count)
        return tal.Transition(state + 1, reward, count >= self.length, {"count": count})

    def observe(self, state):
        return self._spoilt("observation", state, state)

    def action_mask(self, state):
        return tf.concat([state < 3, state < 0], 1) if self.poison == "mask" else None

    def _spoilt(self, field, value, count):
        return tf.where(count >= 3, np.nan, value) if self.poison == field else value


tal.register_graph_env("GraphCounter-v0", GraphCounter)
