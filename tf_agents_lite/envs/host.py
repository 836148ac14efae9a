"""Environments that live outside TensorFlow, stepped from inside the collector's graph."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_agents_lite.envs.batched import BatchedEnv
from tf_agents_lite.envs.checks import checks_for, component_sizes
from tf_agents_lite.envs.group import Group
from tf_agents_lite.envs.journal import Journal, under
from tf_agents_lite.errors import RunError
from tf_agents_lite.rollout import Tensors, TimeStep
from tf_agents_lite.seeds import derive_seed
from tf_agents_lite.spaces import MASK, Arrays, Interface


class HostBatch(BatchedEnv):
    in_graph = False

    def __init__(
        self,
        group: Group,
        interface: Interface,
        size: int,
        seed: int,
        info_keys: Sequence[str],
        replay_steps: int,
    ) -> None:
        super().__init__(interface, size)
        self.group = group
        self._seed = seed
        self._info_keys = info_keys
        self._journal = Journal(replay_steps)
        self._checks = checks_for(interface)
        self._component_starts = np.cumsum([0, *component_sizes(interface)])[:-1]
        self._action_names = [leaf.name for leaf in interface.action.leaves]
        self._observation: Arrays = {}
        self._observed = [
            tf.TensorSpec((size, *shape), dtype) for shape, dtype in interface.observed.values()
        ]

    def reset(self, index: tf.Tensor) -> tuple[Any, Tensors]:
        arrays = self._call(self._reset, [index], self._observed)
        return (), dict(zip(self.interface.observed, arrays, strict=True))

    def step(
        self, state: Any, action: Tensors, noise: tf.Tensor, clock: tf.Tensor
    ) -> tuple[Any, TimeStep]:
        number, flag = tf.TensorSpec([self.size]), tf.TensorSpec([self.size], tf.bool)
        specs = [number, flag, flag, *self._observed * 2, *[number] * len(self._info_keys)]
        inputs = [clock, *(action[name] for name in self._action_names)]
        reward, terminated, truncated, *rest = self._call(self._step, inputs, specs)
        parts, names = iter(rest), self.interface.observed
        observation, final, info = (
            {name: next(parts) for name in keys} for keys in (names, names, self._info_keys)
        )
        return state, TimeStep(observation, final, reward, terminated, truncated, info)

    def snapshot(self) -> Callable[[], Arrays]:
        journal = self._journal.snapshot(self.group.own_states())
        observation = {f"observation/{name}": array for name, array in self._observation.items()}
        return lambda: journal() | observation

    def restore(self, arrays: Arrays) -> str | None:
        leaves = self.interface.action.leaves
        blank = {leaf.name: np.zeros((0, self.size, *leaf.shape)) for leaf in leaves}
        episodes = self._journal.restore(arrays, blank)
        if episodes is None:
            return "an episode was longer than resume_replay_steps allows"
        self._observation = under("observation", arrays)
        return self.group.rebuild(episodes, self._observation)

    def close(self) -> None:
        super().close()
        self.group.close()

    def _call(self, function: Any, inputs: list[Any], specs: list[Any]) -> list[tf.Tensor]:
        outputs = tf.numpy_function(
            lambda *arrays: self.bridge.ask(function, *arrays), inputs, [s.dtype for s in specs]
        )
        outputs = tf.nest.flatten(outputs)
        for output, spec in zip(outputs, specs, strict=True):
            output.set_shape(spec.shape)
        return list(outputs)

    def _reset(self, index: np.ndarray) -> list[np.ndarray]:
        seeds = [derive_seed(self._seed, int(index), row) for row in range(self.size)]
        self._observation, origins = self.group.reset(seeds)
        self._journal.begin(seeds, origins)
        self._check(self._observation, 0)
        return list(self._observation.values())

    def _step(self, clock: np.ndarray, *parts: np.ndarray) -> list[np.ndarray]:
        actions = dict(zip(self._action_names, parts, strict=True))
        steps = (int(clock) + 1) * self.size
        try:
            step = self.group.step(actions)
        except RunError as error:
            raise RunError(f"At step {steps:,}: {error}") from error
        if step.final_observation is not step.observation:
            self._check({k: v for k, v in step.final_observation.items() if k != MASK}, steps)
        self._check({**step.observation, "reward": step.reward}, steps)
        self._journal.add(actions, step.reward, step.origins)
        self._observation = step.observation
        arrays = (step.observation, step.final_observation, step.info)
        return [*step[2:5], *(array for named in arrays for array in named.values())]

    def _check(self, fields: Arrays, steps: int) -> None:
        for check in self._checks:
            value = fields.get(check.field)
            if value is None:
                continue
            if check.field == MASK:
                value = np.add.reduceat(value, self._component_starts, 1, dtype=np.float32)
            passed = (value >= check.low) & (value <= check.high)
            if not passed.all():
                self._checks = [other for other in self._checks if other is not check]
                check.report(steps, int(passed.reshape(self.size, -1).all(1).argmin()))
