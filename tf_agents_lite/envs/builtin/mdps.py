"""Meta-learning tasks with states. `info["task"]` is a number that sums up what is hidden."""

import numpy as np
import tensorflow as tf
from gymnasium import spaces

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
        return {"place": tf.where(is_choosing, reached, 0)}, reward, {"task": state["better_state"]}


class RandomMDP(MetaTask):
    """10 states and 5 actions; the agent is put back in state 0 every 10 steps."""

    reset_noise = 10 * 5 * 11
    step_noise = 2
    round_steps = 10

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
        best_state = tf.argmax(tf.reduce_max(state["reward_means"], 2), 1, tf.int32)
        return {"place": place}, mean + tf.math.ndtri(noise[:, 0]), {"task": best_state}


class Harlow(MetaTask):
    """Two new objects, of which one pays 1, are shown on random sides (Wang et al. 2016).

    An object is `features` numbers. The place is the side of the one that pays.
    """

    step_noise = 1

    def __init__(self, trials: int = 6, features: int = 8) -> None:
        super().__init__(2, 2, whole_number("trials", trials, 1, MAX_STEPS))
        self._features = whole_number("features", features, 1, 1000)
        self.observation_space = spaces.Box(-1, 1, (2 * self._features,), np.float32)
        self.reset_noise = 2 * self._features + 1

    def draw(self, noise: tf.Tensor) -> Tensors:
        return {"objects": tf.reshape(2 * noise[:, 1:] - 1, [-1, 2, self._features])}

    def reset(self, noise: tf.Tensor) -> Tensors:
        return super().reset(noise) | {"place": tf.cast(noise[:, 0] < 0.5, tf.int32)}

    def play(self, state: Tensors, action: tf.Tensor, noise: tf.Tensor) -> TaskStep:
        reward = tf.cast(tf.equal(action, state["place"]), tf.float32)
        return {"place": tf.cast(noise[:, 0] < 0.5, tf.int32)}, reward, {"task": state["place"]}

    def observe(self, state: Tensors) -> tf.Tensor:
        paying, other = tf.unstack(state["objects"], axis=1)
        is_first = tf.equal(state["place"], 0)[:, None]
        return tf.where(is_first, tf.concat([paying, other], 1), tf.concat([other, paying], 1))


class DarkRoom(MetaTask):
    """A step that ends on the hidden goal pays 1 (Laskin et al. 2022).

    The agent sees its row and column, and is put back in the centre every `steps`.
    """

    MOVES = ((0, 0), (-1, 0), (1, 0), (0, -1), (0, 1))
    reset_noise = 2
    round_steps: int

    def __init__(self, size: int = 9, steps: int = 20, episodes: int = 5) -> None:
        self._size = whole_number("size", size, 2, 100)
        self.round_steps = whole_number("steps", steps, 1, MAX_STEPS)
        episodes = whole_number("episodes", episodes, 1, MAX_STEPS // self.round_steps)
        super().__init__(1, len(self.MOVES), episodes * self.round_steps)
        self.observation_space = spaces.MultiDiscrete([self._size] * 2)

    def draw(self, noise: tf.Tensor) -> Tensors:
        return {"goal": tf.minimum(tf.cast(noise * self._size, tf.int32), self._size - 1)}

    def reset(self, noise: tf.Tensor) -> Tensors:
        return super().reset(noise) | {"place": tf.fill(noise.shape, self._size // 2)}

    def play(self, state: Tensors, action: tf.Tensor, noise: tf.Tensor) -> TaskStep:
        place = tf.clip_by_value(state["place"] + tf.gather(self.MOVES, action), 0, self._size - 1)
        goal = state["goal"]
        reward = tf.cast(tf.reduce_all(tf.equal(place, goal), 1), tf.float32)
        ends_round = tf.equal((state["time"] + 1) % self.round_steps, 0)
        place = tf.where(ends_round[:, None], self._size // 2, place)
        return {"place": place}, reward, {"task": self._size * goal[:, 0] + goal[:, 1]}


class PointMass(MetaTask):
    """A point starts at the origin, and each step costs its distance from a goal 1 away.

    It sees its place, and moves by up to 0.2 along each axis. One angle is `hidden`: the direction
    of the "goal", or with "dynamics" how far its moves are turned from what it chose.
    """

    SPEED = 0.2
    reset_noise = 1

    def __init__(self, hidden: str = "goal", steps: int = 20) -> None:
        if hidden not in ("goal", "dynamics"):
            raise ValueError(f"hidden must be goal or dynamics, not {hidden!r}")
        super().__init__(1, 1, whole_number("steps", steps, 1, MAX_STEPS))
        self._hides_goal = hidden == "goal"
        self.observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float32)
        self.action_space = spaces.Box(-1, 1, (2,), np.float32)

    def draw(self, noise: tf.Tensor) -> Tensors:
        return {"angle": 2 * np.pi * noise[:, 0]}

    def reset(self, noise: tf.Tensor) -> Tensors:
        return super().reset(noise) | {"place": tf.zeros([noise.shape[0], 2])}

    def play(self, state: Tensors, action: tf.Tensor, noise: tf.Tensor) -> TaskStep:
        move, goal = self.SPEED * tf.clip_by_value(action, -1, 1), tf.constant([[1.0, 0.0]])
        if self._hides_goal:
            goal = _turned(goal, state["angle"])
        else:
            move = _turned(move, state["angle"])
        place = state["place"] + move
        return {"place": place}, -tf.norm(place - goal, axis=1), {"task": state["angle"]}


def _turned(vectors: tf.Tensor, angle: tf.Tensor) -> tf.Tensor:
    """Turn `vectors` `[N, 2]` anticlockwise by `angle` `[N]`."""
    (x, y), cos, sin = tf.unstack(vectors, axis=1), tf.cos(angle), tf.sin(angle)
    return tf.stack([cos * x - sin * y, sin * x + cos * y], 1)
