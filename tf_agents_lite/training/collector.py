"""The one loop in which a player meets environments, in training and in evaluation."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from tf_agents_lite.envs.batched import BatchedEnv
from tf_agents_lite.ops.compute import Compute
from tf_agents_lite.ops.loops import clear, scan
from tf_agents_lite.ops.random import Stream
from tf_agents_lite.rollout import Percept, Player, Steps, Tensors


class Position(NamedTuple):
    """Where collection stands between two steps."""

    env: Any
    player: Any
    percept: Percept
    totals: Tensors


class Collector:
    def __init__(
        self,
        env: BatchedEnv,
        player: Player,
        num_steps: int,
        seed: int,
        compute: Compute,
        episode_sums: Sequence[str] = (),
    ) -> None:
        self.env = env
        self.player = player
        self.num_steps = num_steps
        self._sums = episode_sums
        self._act = compute.kernel(player.act, env.in_graph)
        self._action_noise = Stream(seed, "actions")
        self._env_noise = Stream(seed, "steps")

    def reset(self, index: tf.Tensor) -> Position:
        env_state, observation = self.env.reset(index)
        zeros = tf.zeros([self.env.size])
        percept = Percept(observation, zeros, tf.ones_like(zeros, tf.bool))
        totals = dict.fromkeys(("return", "length", *self._sums), zeros)
        return Position(env_state, self.player.initial_state(self.env.size), percept, totals)

    def collect(self, position: Position, index: tf.Tensor) -> tuple[Position, Steps]:
        """Take `num_steps` steps. `index` (int64) numbers the rollout and decides its noise."""
        shape = [self.num_steps, self.env.size]
        action_noise = self._action_noise.uniform(index, [*shape, self.player.noise_size])
        env_noise = self._env_noise.uniform(index, [*shape, self.env.noise_size])

        def step(now: Position, t: tf.Tensor) -> tuple[Position, Steps]:
            state, action, notes = self._act(now.player, now.percept, tf.gather(action_noise, t))
            clock = index * self.num_steps + tf.cast(t, tf.int64)
            env_state, result = self.env.step(now.env, action, tf.gather(env_noise, t), clock)
            done = result.terminated | result.truncated
            gains = {**result.info, "return": result.reward, "length": 1.0}
            totals = {name: total + gains[name] for name, total in now.totals.items()}
            percept = Percept(result.observation, result.reward, done)
            review = self.player.review(state, result)
            return (
                Position(env_state, state, percept, clear(done, totals)),
                Steps(notes, review, result.reward, done, totals, result.info),
            )

        return scan(step, position, self.num_steps)
