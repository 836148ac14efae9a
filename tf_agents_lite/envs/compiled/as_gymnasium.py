"""An in-graph environment as an ordinary Gymnasium one, so that its rules are written once."""

from typing import Any

import gymnasium as gym
import numpy as np
import tensorflow as tf

from tf_agents_lite.envs.compiled.env import GraphEnv
from tf_agents_lite.envs.definition import MEANS
from tf_agents_lite.ops.random import open_uniform
from tf_agents_lite.spaces import MASK, Layout


class GraphAsGymnasium(gym.Env):
    def __init__(self, rules: GraphEnv) -> None:
        self.rules = rules
        self.observation_space = rules.observation_space
        self.action_space = rules.action_space
        self._observation = Layout(self.observation_space, "observation")
        if self._observation.has_graph:
            raise TypeError("a Graph space needs a Gymnasium environment, not an in-graph one")
        self._action = Layout(self.action_space, "action")
        self._state: Any = None
        self._traced_step: Any = None
        # Built-in bandits report their regret themselves.
        is_built_in = type(rules).__module__.startswith("tf_agents_lite.")
        self._may_report_means = not is_built_in and isinstance(
            self.action_space, gym.spaces.Discrete
        )

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._state = self.rules.reset(self._noise(self.rules.reset_noise))
        observation, info = self._unbatch(*self._observe(self._state, {}))
        return observation, info | self._next_means()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        actions = {}
        for leaf in self._action.leaves:
            value = np.asarray(leaf.pick(action))
            if leaf.is_categorical and ((value < leaf.bounds[0]) | (value > leaf.bounds[1])).any():
                raise ValueError(f"{leaf.label} is {value}, which is not in {leaf.space}.")
            actions[leaf.name] = value.astype(leaf.dtype).reshape(1, *leaf.shape)
        self._state, reward, terminated, seen = self._run(
            actions, self._noise(self.rules.step_noise)
        )
        observation, info = self._unbatch(*seen)
        return (
            observation,
            float(reward.numpy()[0]),
            bool(terminated.numpy()[0]),
            False,
            info | self._next_means(),
        )

    def _run(self, actions: dict[str, Any], noise: tf.Tensor) -> Any:
        given = tf.nest.map_structure(tf.convert_to_tensor, (self._state, actions, noise))
        if self._traced_step is None:  # by hand, or many copies would warn of retracing
            step = tf.function(self._step, autograph=False)
            self._traced_step = step.get_concrete_function(*given)
        return self._traced_step(*given)

    def _next_means(self) -> dict[str, Any]:
        """A Gymnasium bandit reports the means of its next pull. The rules report those of a pull
        just made, but they are pure, so one can be tried."""
        if not self._may_report_means:
            return {}
        (leaf,), noise = self._action.leaves, tf.fill([1, self.rules.step_noise], 0.5)
        *_, (_, info) = self._run({leaf.name: leaf.blank[None].astype(leaf.dtype)}, noise)
        self._may_report_means = MEANS in info
        return {MEANS: np.array(info[MEANS])[0]} if MEANS in info else {}

    def _step(self, state: Any, actions: dict[str, Any], noise: tf.Tensor) -> Any:
        result = self.rules.step(state, self._action.nest(actions), noise)
        return *result[:3], self._observe(result.state, result.info)

    def _observe(self, state: Any, info: Any) -> tuple[Any, dict[str, Any]]:
        mask = self.rules.action_mask(state)
        masks = {} if mask is None else {MASK: tf.cast(mask, tf.int8)}
        return self.rules.observe(state), {**info, **masks}

    def _unbatch(self, observation: Any, info: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        leaves = self._observation.leaves
        flat = {leaf.name: np.array(leaf.pick(observation), leaf.space.dtype)[0] for leaf in leaves}
        return self._observation.nest(flat), {k: np.array(v)[0] for k, v in info.items()}

    def _noise(self, size: int) -> tf.Tensor:
        return tf.constant(open_uniform(self.np_random, (1, size)))
