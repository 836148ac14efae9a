"""The collector and a learner, compiled together so that one call runs many updates."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

import numpy as np
import optree
import tensorflow as tf

from tf_agents_lite.backend.compute import Compute
from tf_agents_lite.data import Nest, Tensors, Trajectory, named_parts
from tf_agents_lite.envs.assignments import as_requests
from tf_agents_lite.envs.compiled.env import FAULT
from tf_agents_lite.envs.requests import Request
from tf_agents_lite.networks.reward_units import NEW_TASK
from tf_agents_lite.policies.random_policy import RandomPolicy
from tf_agents_lite.spaces import Arrays, under
from tf_agents_lite.training.base_runner import BaseRunner, Results, check_finite
from tf_agents_lite.training.collector import Collector, CollectorState
from tf_agents_lite.training.drivers import as_arrays, driver_for
from tf_agents_lite.training.learner import GRADIENT_STEPS, Learner
from tf_agents_lite.training.overlap import OverlappedDriver
from tf_agents_lite.training.profile import rollout_seconds

_WARMUP_INDEX = 2**40  # numbers its noise apart from that of any update
_ALWAYS_MEANINGFUL = (GRADIENT_STEPS, "exploration/")


class _Call(NamedTuple):
    """How far one call has come. The counts are int64."""

    collector: CollectorState
    updates: tf.Tensor
    episodes: tf.Tensor
    faults: tf.Tensor


class Runner(BaseRunner):
    def __init__(
        self, learner: Learner, compute: Compute, capacity: int = BaseRunner.capacity
    ) -> None:
        settings = learner.settings
        super().__init__(learner.actor, settings, learner.env_def, compute, learner.variables())
        self.learner, self.replay = learner, learner.replay
        self.saves_replay = learner.saves_replay
        fitting = max(1, learner.steps_per_call // self.rollout_size)
        # Run eagerly, an update that takes no gradient step has fewer metrics than others.
        self.capacity = 1 if compute.eager else min(capacity, fitting)
        self.env = env = learner.make_env()
        driver = driver_for(env.in_graph, compute)
        if learner.learns_while_collecting and compute.litert and not env.in_graph:
            # Under a limit, each update must tell how many episodes have ended.
            driver = OverlappedDriver(compute, is_waited_for=settings.max_episodes is not None)
        self._driver = driver
        self._collector = Collector(
            env,
            learner.collect_policy,
            settings.num_steps,
            settings.seed,
            driver,
            learner.env_def.episode_sums,
            learner.bootstrap_value,
            learner.needs_final_observations,
            learner.bootstrap_shape,
        )
        self._python_step = learner.python_step(driver.part)
        self._learn = driver.update(self._learn_packed)
        self._read = driver.part(self._read_variables)
        self._run = driver.whole(self._run_updates)
        self._state: CollectorState
        self._has_compiled = False
        self._collect_seconds = 0.0
        self._spent = np.zeros(4)  # updates, and their seconds in environments, collecting, all
        # An extra call could change the state of the user's encoder.
        is_pure = not settings.network_settings.has_own_encoder
        if compute.xla and not env.in_graph and env.spec.time_limit and is_pure:
            compute.while_compiling.append(lambda: self._collector.warm_up(self._state))

    def start(self) -> None:
        self._begin_episodes()
        if self.learner.observation_steps:
            self._warm_up()
            self._begin_episodes()
        self.learner.fill_replay()
        self._values = self._read_variables()

    def advance(self, count: int, total_updates: int, episodes_left: int) -> Results:
        limits = np.array([self.updates, count, total_updates, episodes_left], np.int64)
        started, env_before = time.perf_counter(), self.env.seconds
        self._collect_seconds = 0.0
        self._driver.refresh()
        self._state, self._values, results, made = self._run(self._state, limits)
        made = int(made)
        if self._has_compiled:
            times = (self.env.seconds - env_before, self._collect_seconds)
            self._spent += (made, *times, time.perf_counter() - started)
        self._has_compiled, self.uses_litert = True, self._driver.uses_litert
        results = tf.nest.map_structure(lambda rows: rows[:made], as_arrays(results))
        ((names, columns),) = results.metrics.items()
        metrics = dict(zip(names, columns.T[2:], strict=True))
        self.env.report_faults(results.info, self.steps)
        check_finite(metrics, self.steps, self.rollout_size)
        self.updates += made
        return Results(_meaningful(metrics), *results[1:])

    def profile(self) -> dict[str, float]:
        environment, collecting, whole = self._spent[1:] / max(self._spent[0], 1)
        if self.env.in_graph:
            policies = RandomPolicy(self.env.spec, self.actor.settings), self.learner.collect_policy
            steps = self.settings.num_steps
            with tf.device(self.compute.device):
                environment, collecting = (
                    rollout_seconds(self.env, policy, steps, self._driver) for policy in policies
                )
        parts = np.diff(np.minimum([0, environment, max(environment, collecting), whole], whole))
        return dict(zip(("environment", "acting", "update"), parts.tolist(), strict=True))

    def snapshot(self) -> Callable[[], Arrays]:
        values, current = self._values | self._driver.state(), self._state
        env_arrays = self.env.snapshot()
        return lambda: (
            as_arrays(values | named_parts(current, "collector"))
            | {f"env/{name}": array for name, array in env_arrays().items()}
        )

    def restore(self, arrays: Arrays, updates: int) -> str | None:
        self._assign(arrays, updates)
        self._driver.restore(arrays)
        self._begin_episodes()
        problem = self.env.restore(under("env", arrays))
        self.restored_requests = as_requests(self.env.assigned)
        if problem is not None:
            self._begin_episodes()
            return problem
        parts = [arrays[name] for name in named_parts(self._state, "collector")]
        layout: Nest = self._state
        self._state = cast(CollectorState, optree.tree_structure(layout).unflatten(parts))
        return None

    def request(self, requests: Sequence[Request]) -> list[object]:
        answers = self.env.request(requests)
        if self.env.changes > self.changes:
            self.changes = self.env.changes
            for name in [name for name in self._variables if name.endswith(NEW_TASK)]:
                self._variables[name].assign(1.0)
                self._values = self._values | {name: tf.constant(1.0)}
        return answers

    def close(self, error: BaseException | None = None) -> None:
        self.env.close()

    def forget_replay(self) -> None:
        if self.replay is not None:
            self.replay.clear()
            self.learner.fill_replay()
        self._values = self._read_variables()

    def _begin_episodes(self) -> None:
        self._state = current = self._collector.reset(self.updates)
        if self.updates == 0:
            seen = tf.nest.map_structure(tf.convert_to_tensor, current.policy_input)
            self.actor.initialize_statistics(seen, self.learner.strategy)
        self._values = self._read_variables()

    def _warm_up(self) -> None:
        observe = self._driver.part(self.learner.observe)

        def look(current: CollectorState, index: tf.Tensor) -> CollectorState:
            current, steps = self._collect(current, index)
            observe(steps)
            return current

        run, current = self._driver.whole(look), self._collector.reset(_WARMUP_INDEX)
        for number in range(-(-self.learner.observation_steps // self.rollout_size)):
            current = run(current, np.int64(_WARMUP_INDEX + number))
            self.env_def.extra_steps.add(self.rollout_size)

    def _run_updates(
        self, current: CollectorState, limits: tf.Tensor
    ) -> tuple[CollectorState, Tensors, Results, tf.Tensor]:
        """Return where collection stands, the variables, and the updates' results and number."""
        first, count, total, episodes_left = (limits[i] for i in range(4))

        def one(call: _Call, _: tf.Tensor) -> tuple[_Call, Results]:
            after, results, faults, ended = self._update(
                call.collector, first + call.updates, total
            )
            return _Call(after, call.updates + 1, call.episodes + ended, faults), results

        def proceed(call: _Call, _: tf.Tensor) -> tf.Tensor:
            return (call.updates < count) & (call.episodes < episodes_left) & (call.faults < 1)

        zero = 0 * first
        call = _Call(current, zero, zero, zero)
        call, results = self._driver.scan(one, call, self.capacity, proceed)
        return call.collector, self._read(), results, call.updates

    def _update(
        self, before: CollectorState, update: tf.Tensor, total: tf.Tensor
    ) -> tuple[CollectorState, Results, tf.Tensor, tf.Tensor]:
        if self.settings.whole_episodes:
            before = self._collector.reset(update)
        started = time.perf_counter()
        after, steps = self._collect(before, update)
        self._collect_seconds += time.perf_counter() - started
        steps = self._python_step(steps, update, total)._replace(
            first_state=before.policy, last_state=after.policy, next_input=after.policy_input
        )
        ((names, vector),) = self._learn(steps, self._driver.vector([update, total])).items()
        info = {k: v for k, v in steps.info.items() if k == FAULT or k in self.settings.log_info}
        results = Results({names: vector}, steps.ends_episode, steps.totals, info)
        counts = self._driver.latest(vector)
        return after, results, self._driver.int64(counts[0]), self._driver.int64(counts[1])

    def _collect(
        self, before: CollectorState, update: tf.Tensor
    ) -> tuple[CollectorState, Trajectory]:
        return self._collector.collect(before, update)

    def _learn_packed(
        self, trajectory: Trajectory, clock: tf.Tensor
    ) -> dict[tuple[str, ...], tf.Tensor]:
        """Return all workers' number of faults and of finished episodes, then the metrics.

        They are one vector, as is the `clock`, since each tensor that crosses a call costs time.
        Its key is the metrics' names.
        """
        metrics = self.learner.learn(trajectory, clock[0], clock[1])
        values = tf.stack([tf.cast(value, tf.float32) for value in metrics.values()])
        faults = self.env.count_fatal(trajectory.info)
        faults += tf.math.count_nonzero(~tf.math.is_finite(values))
        counts = tf.stack([faults, tf.math.count_nonzero(trajectory.ends_episode)])
        strategy = self.learner.strategy
        means = strategy.mean(tf.concat([strategy.size * tf.cast(counts, tf.float32), values], 0))
        return {tuple(metrics): tf.concat([tf.round(means[:2]), means[2:]], 0)}


def _meaningful(metrics: Arrays) -> Arrays:
    has_learned = metrics[GRADIENT_STEPS] > 0 if GRADIENT_STEPS in metrics else slice(None)
    return {
        k: v if k.startswith(_ALWAYS_MEANINGFUL) else v[has_learned] for k, v in metrics.items()
    }
