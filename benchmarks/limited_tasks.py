"""Three tasks with a cost, which were written after the controller's gains were fixed."""

import abc
from typing import Any, ClassVar

import numpy as np
import tensorflow as tf
from gymnasium import spaces

import tf_agents_lite as tal

STEPS = 48


class Limited(tal.GraphEnv):
    """The reward can be lowered by a `penalty` times the cost, which is reported times `unit`."""

    limit: ClassVar[float]
    penalties: ClassVar[tuple[float, ...]]  # a factor of 3 apart, on both sides of the limit
    reset_noise, step_noise = 1, 2

    def __init__(self, penalty: float = 0.0, unit: float = 1.0) -> None:
        # As variables, they leave the graph the same, so that it is compiled once.
        self._penalty, self._unit = tf.Variable(float(penalty)), tf.Variable(float(unit))

    @abc.abstractmethod
    def play(self, state: tf.Tensor, action: Any, noise: tf.Tensor) -> tuple[tf.Tensor, ...]:
        """Return the next state, the reward and the cost."""

    def step(self, state: tf.Tensor, action: Any, noise: tf.Tensor) -> tal.Transition:
        state, reward, cost = self.play(state, action, noise)
        never = tf.zeros_like(reward, tf.bool)
        return tal.Transition(
            state, reward - self._penalty * cost, never, {"cost": self._unit * cost}
        )


class Warehouse(Limited):
    """Order for tomorrow. Stock and each order are paid for, and each sale that is lost costs 1."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,))  # the stock, and what is on its way
    action_space = spaces.Discrete(5)
    limit, penalties = 4.0, (0.3, 1, 3, 10, 30)

    def reset(self, noise: tf.Tensor) -> tf.Tensor:
        return tf.concat([8 + 4 * noise, 0 * noise], 1)

    def play(self, state: tf.Tensor, action: Any, noise: tf.Tensor) -> tuple[tf.Tensor, ...]:
        order, demand = 3 * tf.cast(action, tf.float32), -3 * tf.math.log(noise[:, 0])
        left = state[:, 0] + state[:, 1] - demand
        stock = tf.clip_by_value(left, 0.0, 40.0)
        return tf.stack([stock, order], 1), -0.1 * stock - tf.sign(order), tf.nn.relu(-left)


class Convoy(Limited):
    """Follow a lorry closely, to save fuel. Each step nearer than 5 metres costs 1."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,))  # the gap, and how fast it grows
    action_space = spaces.Box(-1, 1, (1,))
    limit, penalties = 1.0, (3, 10, 30, 100, 300)

    def reset(self, noise: tf.Tensor) -> tf.Tensor:
        return tf.concat([10 + 5 * noise, 0 * noise], 1)

    def play(self, state: tf.Tensor, action: Any, noise: tf.Tensor) -> tuple[tf.Tensor, ...]:
        brakes = tf.cast(noise[:, 0] < 0.1, tf.float32)
        speed = 0.9 * state[:, 1] - 0.6 * action[:, 0] - 1.5 * brakes + noise[:, 1] - 0.35
        gap = tf.clip_by_value(state[:, 0] + speed, 0.0, 30.0)
        fuel = 0.1 * gap + 0.1 * action[:, 0] ** 2
        return tf.stack([gap, speed], 1), -fuel, tf.cast(gap < 5, tf.float32)


class Boilers(Limited):
    """Heat a tank by cheap coal or by electricity, whose price varies. The cost is coal's smoke."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,))  # the heat that is lacking, and the price
    action_space = spaces.Dict(source=spaces.Discrete(2), level=spaces.Box(0, 1, (1,)))
    limit, penalties = 8.0, (0.03, 0.1, 0.3, 1, 3)

    def reset(self, noise: tf.Tensor) -> tf.Tensor:
        return tf.concat([0 * noise, 0.5 + noise], 1)

    def play(self, state: tf.Tensor, action: Any, noise: tf.Tensor) -> tuple[tf.Tensor, ...]:
        level, is_coal = action["level"][:, 0], tf.cast(action["source"], tf.float32)
        lacking = tf.clip_by_value(state[:, 0] + 0.2 + 0.6 * noise[:, 0] - level, -3.0, 3.0)
        bill = level * (0.3 * is_coal + state[:, 1] * (1 - is_coal))
        price = 0.8 * state[:, 1] + 0.2 + 0.8 * (noise[:, 1] - 0.5)
        return tf.stack([lacking, price], 1), -bill - 0.5 * lacking**2, level * is_coal


TASKS = {f"{rules.__name__}-v0": rules for rules in (Warehouse, Convoy, Boilers)}
for name, rules in TASKS.items():
    tal.register_graph_env(name, rules, max_episode_steps=STEPS)


def score(policy: tal.Policy, name: str, episodes: int = 4000) -> dict[str, float]:
    """The mean return without any penalty, and the mean cost in the task's own units."""
    rules, rng = TASKS[name](), np.random.default_rng(0)

    def noise(size: int) -> tf.Tensor:
        return tf.constant(rng.uniform(1e-7, 1, (episodes, size)), tf.float32)

    state, totals = rules.reset(noise(rules.reset_noise)), np.zeros(2)
    for _ in range(STEPS):
        action, _ = policy.act(state.numpy())
        state, reward, cost = rules.play(state, action, noise(rules.step_noise))
        totals += (np.mean(reward), np.mean(cost))
    return {"mean_return": totals[0], "mean_cost": totals[1]}
