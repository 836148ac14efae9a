"""Environments written in TensorFlow, which compile together with the learner."""

import abc
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import tensorflow as tf
from gymnasium.spaces import Discrete

from tf_agents_lite.backend.strategy import Shard
from tf_agents_lite.data import COST, Nest, Tensors, TimeStep
from tf_agents_lite.envs.definition import MEANS, Info, Reset, Step, regret_info
from tf_agents_lite.envs.vector_env import COST_FIELD, VectorEnv, checks_for
from tf_agents_lite.errors import InputError, suggest
from tf_agents_lite.ops.loops import select
from tf_agents_lite.ops.random import Stream, open_uniform
from tf_agents_lite.spaces import MASK, Arrays, EnvSpec, Layout

FAULT = "fault"  # in info: 0, or 1 + the position in `checks_for` of the first check that failed


class Transition(NamedTuple):
    """What `GraphEnv.step` returns; each part is `[N, ...]`.

    Attributes:
        state: the next states.
        reward: float32.
        terminated: bool; whether the step ended the episode. Leave the time limit out of it.
        info: numbers by name, which `log_info` can send to TensorBoard. A bandit gives
            `means`, `[N, arms]`: each arm's expected reward at the pull just made.
    """

    state: Nest
    reward: tf.Tensor
    terminated: tf.Tensor
    info: Mapping[str, tf.Tensor] = MappingProxyType({})


class GraphEnv(abc.ABC):
    """The rules of an environment, as pure functions over a batch of N states.

    A state is any nest of `[N, ...]` tensors. All randomness comes in as `noise`, uniform in
    (0, 1), which is what makes runs repeat and resume. The library resets finished episodes
    and applies the time limit.

    Attributes:
        observation_space, action_space: Gymnasium's spaces, of one environment.
        reset_noise, step_noise: how many random numbers one reset and one step need.
    """

    observation_space: gym.Space
    action_space: gym.Space
    reset_noise: int = 0
    step_noise: int = 0

    @abc.abstractmethod
    def reset(self, noise: tf.Tensor) -> Nest:
        """Return first states.

        Args:
            noise: `[N, reset_noise]`.
        """

    @abc.abstractmethod
    def step(self, state: Nest, action: Nest, noise: tf.Tensor) -> Transition:
        """Take one step in each environment.

        Args:
            state: as `reset` or the last `step` returned it.
            action: `[N, ...]`, nested like the space; int32 if discrete, else float32.
            noise: `[N, step_noise]`.
        """

    def observe(self, state: Nest) -> Nest:
        """Return `state`'s observations `[N, ...]`, nested like the space. By default, itself."""
        return state

    def action_mask(self, state: Nest) -> tf.Tensor | None:
        """Return `[N, choices]` flags of the actions that `state` allows, or None for all."""
        return None


@dataclass(eq=False)
class GraphVectorEnv(VectorEnv):
    """A `VectorEnv` on a `GraphEnv`: adds resets, the time limit and checks."""

    in_graph = True

    env: GraphEnv
    spec: EnvSpec
    size: int
    seed: int
    info_keys: Sequence[str]
    shard: Shard = field(default_factory=Shard)
    has_cost: bool = False

    def __post_init__(self) -> None:
        self.noise_size = self.env.step_noise
        self._first_episodes = Stream(self.seed, "first episodes")
        self._later_episodes = Stream(self.seed, "later episodes")
        self._all_checks = dict(enumerate(checks_for(self.spec, self.has_cost), 1))
        self._checks = dict(self._all_checks)  # those that have not been reported
        self._fatal_codes = sum(check.fatal for check in self._checks.values())
        self._try_one_step()

    def reset(self, index: tf.Tensor) -> tuple[Nest, Tensors]:
        state = self._first_state(self._first_episodes, index)
        return state, self._observe(state)

    def step(
        self, state: Nest, action: Tensors, noise: tf.Tensor, clock: tf.Tensor
    ) -> tuple[Nest, TimeStep]:
        # "task" holds the rules' own state; checkpoints store it under that name.
        result = self._transition(state["task"], action, noise)
        reward = self._typed(result.reward, "reward", tf.float32)
        terminated = self._typed(result.terminated, "terminated", tf.bool)
        given = self._with_regret(result.info, state, action)
        reached = {"task": result.state, "steps": state["steps"] + 1}
        limit = self.spec.time_limit
        truncated = reached["steps"] >= limit if limit else tf.zeros_like(terminated)
        done = terminated | truncated
        state = tf.cond(
            tf.reduce_any(done),
            lambda: select(done, self._first_state(self._later_episodes, clock), reached),
            lambda: reached,
        )
        observation, final = self._observe(state), self._observe(reached)
        if key := next((key for key in self.info_keys if key not in given), None):
            raise InputError(f"The environment's info has no {key!r}.{suggest(key, given)}")
        info = {key: tf.cast(given[key], tf.float32) for key in self.info_keys}
        costs = {COST_FIELD: self._typed(info[COST], COST, tf.float32)} if self.has_cost else {}
        code = self._fault({**observation, "reward": reward, **costs})
        final_code = self._fault({name: part for name, part in final.items() if name != MASK})
        info[FAULT] = tf.where(code > 0, code, final_code)
        return state, TimeStep(observation, final, reward, terminated, truncated, info)

    def count_fatal(self, info: Tensors) -> tf.Tensor:
        return tf.math.count_nonzero((info[FAULT] > 0) & (info[FAULT] <= self._fatal_codes))

    def report_faults(self, info: Arrays, steps_before: int) -> None:
        codes = info.pop(FAULT).reshape(-1, self.size)
        for t, row in np.argwhere(np.isin(codes, list(self._checks))) if codes.any() else ():
            if check := self._checks.pop(codes[t, row], None):
                check.report(f"At step {steps_before + (t + 1) * self.size:,}", row)

    def _with_regret(
        self, info: Mapping[str, tf.Tensor], state: Nest, action: Tensors
    ) -> Mapping[str, tf.Tensor]:
        """Complete the info of a user's bandit, whose `action` was taken in `state`."""
        if MEANS not in info or "best_mean" in info or "regret" not in self.info_keys:
            return info
        means = self._typed(info[MEANS], MEANS, tf.float32, (self.spec.mask_size,))
        allowed = self._observe(state)[MASK] if self.spec.masked else True
        best = tf.reduce_max(tf.where(allowed, means, -np.inf), 1)
        arm = action["action"] - int(self.spec.choices[0].bounds[0])
        return {**info, **regret_info(means, best, tf.gather(means, arm, batch_dims=1))}

    def _try_one_step(self) -> None:
        """So that wrong shapes and missing info are refused before a run is begun."""
        action = {}
        for leaf in self.spec.action.leaves:
            batch = np.broadcast_to(leaf.blank, (self.size, *leaf.shape))
            action[leaf.name] = tf.constant(batch, tf.int32 if leaf.is_categorical else tf.float32)
        self.step(self.reset(0)[0], action, tf.fill([self.size, self.noise_size], 0.5), 0)

    def _first_state(self, stream: Stream, index: tf.Tensor) -> Nest:
        noise = stream.uniform(index, [self.size * self.shard.workers, self.env.reset_noise])
        state = self.env.reset(noise[self.shard.rows(self.size)])
        return {"task": state, "steps": tf.zeros([self.size], tf.int32)}

    def _action(self, action: Tensors) -> Nest:
        return self.spec.action.nest(action)

    def _transition(self, task: Nest, action: Tensors, noise: tf.Tensor) -> Transition:
        return self.env.step(task, self._action(action), noise)

    def _flat_observation(self, task: Nest) -> Tensors:
        nested = self.env.observe(task)
        flat = {leaf.name: leaf.pick(nested) for leaf in self.spec.observation.leaves}
        if self.spec.masked:
            is_observed = self.spec.mask_in_observation
            flat[MASK] = nested[MASK] if is_observed else self.env.action_mask(task)
        return flat

    def _observe(self, state: Nest) -> Tensors:
        flat, observed = self._flat_observation(state["task"]), self.spec.observed.items()
        return {key: self._typed(flat[key], key, dtype, shape) for key, (shape, dtype) in observed}

    def _typed(
        self, value: tf.Tensor, name: str, dtype: tf.DType, shape: tuple[int, ...] = ()
    ) -> tf.Tensor:
        value, expected = tf.cast(value, dtype), (self.size, *shape)
        if not value.shape.is_compatible_with(expected):
            kind = type(self.env).__name__
            raise InputError(f"{kind} gave {name} of shape {value.shape}; it must be {expected}.")
        return tf.ensure_shape(value, expected)

    def _fault(self, fields: Tensors) -> tf.Tensor:
        """XLA drops assertions, so a failed check travels out as data, `[N]`."""
        if MASK in fields:
            parts = tf.split(tf.cast(fields[MASK], tf.float32), self.spec.component_sizes, 1)
            fields[MASK] = tf.stack([tf.reduce_sum(part, 1) for part in parts], 1)
        code = tf.zeros([self.size], tf.int32)
        for number, check in reversed(self._all_checks.items()):
            if check.field in fields:
                passed = tf.reshape(check.passed(fields[check.field]), [self.size, -1])
                code = tf.where(tf.reduce_all(passed, 1), code, number)
        return code


class GraphAsGymnasium(gym.Env):
    """A `GraphEnv` as an ordinary Gymnasium environment, so that its rules are written once."""

    def __init__(self, rules: GraphEnv) -> None:
        self.rules = rules
        self.observation_space = rules.observation_space
        self.action_space = rules.action_space
        self._observation = Layout(self.observation_space, "observation")
        if self._observation.has_graph:
            raise TypeError("a Graph space needs a Gymnasium environment, not an in-graph one")
        self._action = Layout(self.action_space, "action")
        self._state: Nest = None
        self._traced_step: tf.types.experimental.ConcreteFunction = None
        # Built-in bandits report their regret themselves.
        is_built_in = type(rules).__module__.startswith("tf_agents_lite.")
        self._may_report_means = not is_built_in and isinstance(self.action_space, Discrete)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        super().reset(seed=seed)
        self._state = self.rules.reset(self._noise(self.rules.reset_noise))
        return self._unbatch(*self._observe(self._state, {}))

    def step(self, action: object) -> Step:
        actions = {}
        for leaf in self._action.leaves:
            value = np.asarray(leaf.pick(action))
            if leaf.is_categorical and ((value < leaf.bounds[0]) | (value > leaf.bounds[1])).any():
                raise ValueError(f"{leaf.label} is {value}, which is not in {leaf.space}.")
            actions[leaf.name] = value.astype(leaf.dtype).reshape(1, *leaf.shape)
        noise = self._noise(self.rules.step_noise)
        self._state, reward, terminated, seen = self._run(actions, noise)
        observation, info = self._unbatch(*seen)
        return observation, float(reward.numpy()[0]), bool(terminated.numpy()[0]), False, info

    def _run(self, actions: Arrays, noise: tf.Tensor) -> Nest:
        given = tf.nest.map_structure(tf.convert_to_tensor, (self._state, actions, noise))
        if self._traced_step is None:  # by hand, or many copies would warn of retracing
            step = tf.function(self._step, autograph=False)
            self._traced_step = step.get_concrete_function(*given)
        return self._traced_step(*given)

    def _next_means(self) -> Info:
        """A Gymnasium bandit reports the means of its next pull. The rules report those of a pull
        just made, but they are pure, so one can be tried."""
        if not self._may_report_means:
            return {}
        *_, (_, info) = self._run(self._action.blank(1), tf.fill([1, self.rules.step_noise], 0.5))
        self._may_report_means = MEANS in info
        return {MEANS: np.array(info[MEANS])[0]} if MEANS in info else {}

    def _step(self, state: Nest, actions: Tensors, noise: tf.Tensor) -> Nest:
        result = self.rules.step(state, self._action.nest(actions), noise)
        return *result[:3], self._observe(result.state, result.info)

    def _observe(self, state: Nest, info: Mapping[str, tf.Tensor]) -> tuple[Nest, Tensors]:
        mask = self.rules.action_mask(state)
        masks = {} if mask is None else {MASK: tf.cast(mask, tf.int8)}
        return self.rules.observe(state), {**info, **masks}

    def _unbatch(self, observation: Nest, info: Tensors) -> Reset:
        leaves = self._observation.leaves
        flat = {leaf.name: np.array(leaf.pick(observation), leaf.space.dtype)[0] for leaf in leaves}
        own = {key: np.array(value)[0] for key, value in info.items()}
        return self._observation.nest(flat), own | self._next_means()

    def _noise(self, size: int) -> tf.Tensor:
        return tf.constant(open_uniform(self.np_random, (1, size)))
