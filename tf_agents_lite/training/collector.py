"""The one loop in which a player meets environments, in training and in evaluation."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tf_agents_lite.data import CollectPolicy, PolicyInput, Tensors, Trajectory
from tf_agents_lite.envs.vector_env import VectorEnv
from tf_agents_lite.ops.random import Stream
from tf_agents_lite.training.drivers import Driver, as_arrays


class CollectorState(NamedTuple):
    """Where collection stands between two steps."""

    env: Any
    policy: Any
    policy_input: PolicyInput
    totals: Tensors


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
        appraise: Callable[[Any, PolicyInput], Any] | None = None,
        keeps_final_observations: bool = False,
    ) -> None:
        """`appraise` values a truncated episode's last observation: `[N]` or `[N, agents]`."""
        self._env = env
        self._num_steps = num_steps
        self._driver = driver
        self._keeps_final = keeps_final_observations
        self._noise_size = policy.noise_size
        self._act = driver.per_step(policy.act, policy.weights)
        self._appraise = appraise and driver.part(appraise)
        self._action_noise = Stream(seed, "actions")
        self._env_noise = Stream(seed, "steps")
        self._zeros = np.zeros(env.size, np.float32)
        agents = len(env.spec.agents)
        self._no_bootstrap = np.zeros((env.size, agents), np.float32) if agents else self._zeros
        self._first_state = as_arrays(policy.initial_state(env.size))
        self._sums = ("return", "length", *episode_sums)

    def reset(self, index: Any) -> CollectorState:
        env_state, observation = self._env.reset(index)
        policy_input = PolicyInput(observation, self._zeros, np.ones(self._env.size, bool))
        position = CollectorState(
            env_state, self._first_state, policy_input, dict.fromkeys(self._sums, self._zeros)
        )
        return self._driver.native(position)

    def collect(self, position: CollectorState, index: Any) -> tuple[CollectorState, Trajectory]:
        """Take `num_steps` steps. `index` (int64) numbers the rollout and decides its noise."""
        driver, env, xp = self._driver, self._env, self._driver.xp
        shape, rows = [self._num_steps, env.size * env.shard.workers], env.shard.rows(env.size)
        action_noise = driver.uniform(self._action_noise, index, [*shape, self._noise_size])[
            :, rows
        ]
        env_noise = driver.uniform(self._env_noise, index, [*shape, env.noise_size])[:, rows]
        zeros, no_bootstrap = driver.native((self._zeros, self._no_bootstrap))

        def step(now: CollectorState, t: Any) -> tuple[CollectorState, Trajectory]:
            state, action, policy_info = self._act(
                now.policy, now.policy_input, driver.at(action_noise, t)
            )
            clock = index * self._num_steps + driver.int64(t)
            env_state, result = env.step(now.env, action, driver.at(env_noise, t), clock)
            done = result.terminated | result.truncated
            gains = {**result.info, "return": result.reward, "length": 1.0}
            totals = {name: total + gains[name] for name, total in now.totals.items()}
            bootstrap_value = no_bootstrap
            if appraise := self._appraise:  # as if the episode went on, with the memory it had
                final = PolicyInput(result.final_observation, result.reward, done & False)
                bootstrap_value = driver.if_any(
                    result.truncated, lambda: appraise(state, final), no_bootstrap
                )
            policy_input = PolicyInput(result.observation, result.reward, done)
            carried = {name: xp.where(done, zeros, total) for name, total in totals.items()}
            kept = result.final_observation if self._keeps_final else {}
            outcome = (result.reward, done, result.terminated, bootstrap_value, kept)
            return (
                CollectorState(env_state, state, policy_input, carried),
                Trajectory(policy_info, *outcome, totals, result.info),
            )

        return driver.scan(step, position, self._num_steps)
