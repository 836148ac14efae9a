"""Snake, as rules that compile together with the learner."""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from gymnasium import spaces

import tf_agents_lite as tal

HEADINGS = np.array([[-1, 0], [0, 1], [1, 0], [0, -1]], np.int32)  # clockwise from up
SIGHT = 3  # cells to each side of the head


class State(NamedTuple):
    body: tf.Tensor  # [N, cells]: for how many more steps each is covered
    head: tf.Tensor  # [N, 2]: row and column
    heading: tf.Tensor  # [N]
    food: tf.Tensor  # [N]: its cell


class Snake(tal.GraphEnv):
    action_space = spaces.Discrete(3)  # left, straight on, right
    reset_noise = step_noise = 1  # to place the food

    def __init__(self, size: int = 10) -> None:
        self.size = size
        self.observation_space = spaces.Box(-1, 1, ((2 * SIGHT + 1) ** 2 + 4,))
        ahead, right = np.mgrid[-SIGHT : SIGHT + 1, -SIGHT : SIGHT + 1].reshape(2, -1, 1)
        # For each heading, the offsets of the cells in sight: [4, cells in sight, 2].
        self.window = np.int32(
            [ahead * HEADINGS[h] + right * HEADINGS[(h + 1) % 4] for h in range(4)]
        )

    def reset(self, noise: tf.Tensor) -> State:
        head = tf.fill([noise.shape[0], 2], self.size // 2)
        body = tf.one_hot(self.cell(head), self.size**2, dtype=tf.int32)
        return State(body, head, tf.zeros_like(head[:, 0]), self.free_cell(body, noise))

    def step(self, state: State, action: tf.Tensor, noise: tf.Tensor) -> tal.Transition:
        heading = (state.heading + action - 1) % 4
        head = state.head + tf.gather(HEADINGS, heading)
        eats = self.is_inside(head) & (self.cell(head) == state.food)
        length = tf.reduce_max(state.body, 1) + tf.cast(eats, tf.int32)
        body = tf.where(eats[:, None], state.body, tf.maximum(state.body - 1, 0))
        crashes = ~self.is_inside(head) | (tf.gather(body, self.cell(head), batch_dims=1) > 0)
        body = tf.where(tf.range(self.size**2) == self.cell(head)[:, None], length[:, None], body)
        food = tf.where(eats, self.free_cell(body, noise), state.food)
        is_over = crashes | (length == self.size**2)
        return tal.Transition(State(body, head, heading, food), tf.cast(eats, tf.float32), is_over)

    def observe(self, state: State) -> Any:
        """What blocks the cells around the head, and where the food lies, as the snake faces."""
        around = state.head[:, None] + tf.gather(self.window, state.heading)
        is_body = tf.gather(state.body, self.cell(around), batch_dims=1) > 1  # the tail moves on
        blocked = tf.cast(is_body | ~self.is_inside(around), tf.float32)
        to_food = tf.stack([state.food // self.size, state.food % self.size], 1) - state.head
        axes = tf.gather(HEADINGS, tf.stack([state.heading, (state.heading + 1) % 4], 1))
        offset = tf.cast(tf.reduce_sum(axes * to_food[:, None], 2), tf.float32) / self.size
        return tf.concat([blocked, offset, tf.sign(offset)], 1)

    def is_inside(self, place: tf.Tensor) -> tf.Tensor:
        return tf.reduce_all((place >= 0) & (place < self.size), -1)

    def cell(self, place: tf.Tensor) -> tf.Tensor:
        """The number of the nearest cell on the board, of places `[..., 2]`."""
        place = tf.clip_by_value(place, 0, self.size - 1)
        return place[..., 0] * self.size + place[..., 1]

    def free_cell(self, body: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
        """`[N]`: one of the uncovered cells, each equally likely."""
        free_so_far = tf.cumsum(tf.cast(body == 0, tf.float32), 1)
        return tf.argmax(tf.cast(free_so_far >= noise * free_so_far[:, -1:], tf.int32), 1, tf.int32)


tal.register_graph_env("Snake-v0", Snake, max_episode_steps=1000)
