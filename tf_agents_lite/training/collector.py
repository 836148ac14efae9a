"""The one loop in which a policy meets environments, in training and in evaluation."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tf_agents_lite.data import CollectPolicy, Nest, PolicyInput, Tensors, TimeStep, Trajectory
from tf_agents_lite.envs.vector_env import VectorEnv
from tf_agents_lite.ops.random import Stream
from tf_agents_lite.training.drivers import Driver, as_arrays


class CollectorState(NamedTuple):
    """Where collection stands between two steps."""

    env: Nest
    policy: Nest
    policy_input: PolicyInput
    totals: Tensors


_Position = tuple[Nest, Nest, PolicyInput]  # the same without the totals


class Collector:
    """Works on tensors or on NumPy arrays, as its driver does."""

    def __init__(
        self,
        env: VectorEnv,
        policy: CollectPolicy,
        num_steps: int,
        seed: int,
        driver: Driver,
        episode_sums: Sequence[str] = (),
        bootstrap: Callable[[Nest, PolicyInput], tf.Tensor] | None = None,
        needs_final_observations: bool = False,
        bootstrap_shape: tuple[int, ...] = (),
    ) -> None:
        """`bootstrap` values a truncated episode's last observation: `[N, *bootstrap_shape]`, or
        `[N, agents]`."""
        self._env = env
        self._num_steps = num_steps
        self._driver = driver
        self._keeps_final = needs_final_observations
        self._noise_size = policy.noise_size
        self._act = driver.per_step(policy.act, policy.weights)
        self._bootstrap = None if bootstrap is None else driver.brief_part(bootstrap)
        self._action_noise = Stream(seed, "actions")
        self._env_noise = Stream(seed, "steps")
        self._zeros = np.zeros(env.size, np.float32)
        self._ones = np.ones((num_steps, env.size), np.float32)
        values = (len(env.spec.agents),) if env.spec.agents else bootstrap_shape
        self._no_bootstrap = np.zeros((env.size, *values), np.float32)
        self._first_state = as_arrays(policy.initial_state(env.size))
        self._sums = ("return", "length", *episode_sums)

    def reset(self, index: tf.Tensor) -> CollectorState:
        env_state, observation = self._env.reset(index)
        policy_input = PolicyInput(observation, self._zeros, np.ones(self._env.size, bool))
        totals = dict.fromkeys(self._sums, np.zeros(self._env.size))  # float32 would drift
        return self._driver.native(
            CollectorState(env_state, self._first_state, policy_input, totals)
        )

    def collect(self, start: CollectorState, index: tf.Tensor) -> tuple[CollectorState, Trajectory]:
        """Take `num_steps` steps. `index` (int64) numbers the rollout and decides its noise."""
        driver, env = self._driver, self._env
        shape, rows = [self._num_steps, env.size * env.shard.workers], env.shard.rows(env.size)
        action_noise, env_noise = (
            driver.uniform(stream, index, [*shape, size])[:, rows]
            for stream, size in (
                (self._action_noise, self._noise_size),
                (self._env_noise, env.noise_size),
            )
        )
        ones, no_bootstrap = driver.native((self._ones, self._no_bootstrap))
        first_clock = driver.int64(index) * self._num_steps

        def step(now: _Position, t: tf.Tensor) -> tuple[_Position, Nest]:
            env_state, state, policy_input = now
            state, action, policy_info = self._act(state, policy_input, driver.at(action_noise, t))
            clock = first_clock + driver.int64(t)
            env_state, result = env.step(env_state, action, driver.at(env_noise, t), clock)
            done = result.terminated | result.truncated
            bootstrap_value = no_bootstrap
            if (value := self._bootstrap) is not None:
                bootstrap_value = driver.if_any(
                    result.truncated, lambda: value(state, _going_on(result)), no_bootstrap
                )
            kept = result.final_observation if self._keeps_final else {}
            outcome = (policy_info, result.reward, done, result.terminated, bootstrap_value, kept)
            policy_input = PolicyInput(result.observation, result.reward, done)
            return (env_state, state, policy_input), (outcome, result.info)

        end, (outcomes, info) = driver.scan(step, start[:3], self._num_steps)
        env_state, state, policy_input = end
        policy_info, reward, done, terminated, values, kept = outcomes
        gains = {**info, "return": reward, "length": ones}
        carried, totals = driver.episode_sums(start.totals, gains, done)
        steps = Trajectory(policy_info, reward, done, terminated, values, kept, totals, info)
        return CollectorState(env_state, state, policy_input, carried), steps

    def warm_up(self, state: CollectorState) -> None:
        """Compile `bootstrap` now, so that training does not stall at the first truncation."""
        if self._bootstrap is not None:
            self._bootstrap(state.policy, state.policy_input)


def _going_on(result: TimeStep) -> PolicyInput:
    """What a policy would be told next if a truncated episode went on, so that its memory stays."""
    return PolicyInput(result.final_observation, result.reward, result.truncated & False)
