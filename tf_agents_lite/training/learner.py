"""The collector and a method, compiled together so that one call runs many updates."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import optree
import tensorflow as tf

from tf_agents_lite.agents.method import GRADIENT_STEPS, Method
from tf_agents_lite.envs.batched import BatchedEnv
from tf_agents_lite.envs.graph import FAULT
from tf_agents_lite.envs.journal import under
from tf_agents_lite.errors import RunError
from tf_agents_lite.ops.compute import Compute
from tf_agents_lite.rollout import Collected, Tensors, named_parts
from tf_agents_lite.runs.archive import assign
from tf_agents_lite.spaces import Arrays
from tf_agents_lite.training.collector import Collector, Position
from tf_agents_lite.training.drivers import as_arrays, driver_for
from tf_agents_lite.training.profile import RandomPlayer, rollout_seconds

_UPDATES_PER_CALL = 256
_ALWAYS_MEANINGFUL = (GRADIENT_STEPS, "exploration/")


class Results(NamedTuple):
    """What U updates did."""

    metrics: Any  # scalars by name, each [U], less the updates that took no gradient step
    episode_done: Any  # [U, T, N]
    totals: Any  # by name, each [U, T, N]
    info: Any  # likewise


class Learner:
    def __init__(
        self, env: BatchedEnv, method: Method, compute: Compute, episode_sums: tuple[str, ...]
    ) -> None:
        self.env = env
        self.actor = method.actor
        self.replay = method.replay
        self.updates = 0
        self._settings = settings = method.settings
        self.rollout_size: int = settings.rollout_size
        self.capacity = max(1, min(_UPDATES_PER_CALL, method.steps_per_call // self.rollout_size))
        self._method = method
        self._driver = driver = driver_for(env.in_graph, compute)
        self._collector = Collector(
            env,
            method.player,
            settings.num_steps,
            settings.seed,
            driver,
            episode_sums,
            method.appraise,
            method.keeps_final_observations,
        )
        self._variables = method.variables()
        self._metric_names: list[str] = []
        self._learn = driver.part(self._learn_from)
        self._read = driver.part(self._read_variables)
        self._run = driver.whole(self._run_updates)
        self._position: Any = None
        self._values: Tensors = {}  # of the variables, as the last call left them
        self._has_compiled = False
        self._collect_seconds = 0.0
        self._spent = np.zeros(4)  # updates, and their seconds in environments, collecting, all

    @property
    def replay_rows(self) -> range:
        """Those that the replay held after the last call."""
        return range(*(int(self._values.get(f"replay/{end}", 0)) for end in ("oldest", "head")))

    @property
    def uses_litert(self) -> bool:
        return self._driver.uses_litert

    def start(self) -> None:
        """Begin new episodes."""
        self._position = position = self._collector.reset(self.updates)
        if self.updates == 0 and self.actor.convolves:
            # Otherwise the first update would see images with their background still on.
            seen = tf.nest.map_structure(tf.convert_to_tensor, (position.player, position.percept))
            inputs = self.actor.decide(seen[0], seen[1], None).inputs
            self.actor.network.preprocessor.update(
                {k: v[None] for k, v in inputs.items()}, self._method.team, True
            )
        self._values = self._read_variables()

    def forget_replay(self) -> None:
        if self.replay is not None:
            self.replay.clear()
        self._values = self._read_variables()

    def advance(self, count: int, total_updates: int, episodes_left: int) -> Results:
        """Run up to `count` updates; fewer if `episodes_left` finish first."""
        limits = np.array([self.updates, count, total_updates, episodes_left], np.int64)
        started, env_before = time.perf_counter(), self.env.seconds
        self._collect_seconds = 0.0
        self._position, self._values, results, made = self._run(self._position, limits)
        if self._has_compiled:
            times = (self.env.seconds - env_before, self._collect_seconds)
            self._spent += (int(made), *times, time.perf_counter() - started)
        self._has_compiled = True
        results = tf.nest.map_structure(lambda rows: rows[: int(made)], as_arrays(results))
        metrics = dict(zip(self._metric_names, results.metrics.T, strict=True))
        self._report_faults(results._replace(metrics=metrics))
        self.updates += int(made)
        return Results(_meaningful(metrics), *results[1:])

    def profile(self) -> dict[str, float]:
        """The seconds of one update's parts, as this process ran them once compiled."""
        environment, collecting, whole = self._spent[1:] / max(self._spent[0], 1)
        if self.env.in_graph:
            environment, collecting = (
                rollout_seconds(self.env, player, self._settings.num_steps, self._driver)
                for player in (RandomPlayer(self.actor.network.heads), self._method.player)
            )
        parts = np.diff(np.minimum([0, environment, max(environment, collecting), whole], whole))
        return dict(zip(("environment", "acting", "update"), parts.tolist(), strict=True))

    def snapshot(self) -> Callable[[], Arrays]:
        """Hold on to the present state, cheaply; the result gives it as arrays later."""
        values, position, env_arrays = self._values, self._position, self.env.snapshot()
        return lambda: (
            as_arrays(values | _named(position))
            | {f"env/{name}": array for name, array in env_arrays().items()}
        )

    def restore(self, arrays: Arrays, updates: int) -> str | None:
        """Take up a snapshot. If the episodes cannot be rebuilt, restart them and say why."""
        assign(self._variables, arrays)
        self.updates = updates
        self.start()
        problem = self.env.restore(under("env", arrays))
        if problem is not None:
            self.start()
            return problem
        parts = [arrays[name] for name in _named(self._position)]
        self._position = optree.tree_structure(self._position).unflatten(parts)
        return None

    def _run_updates(self, position: Position, limits: Any) -> Any:
        driver, (first, count, total, episodes_left) = self._driver, (limits[i] for i in range(4))

        def one(state: Any, index: Any) -> Any:
            position, made, episodes, _ = state
            position, results, faults = self._update(position, first + made, total)
            return (
                position,
                made + 1,
                episodes + driver.count(results.episode_done),
                faults,
            ), results

        def proceed(state: Any, _: Any) -> Any:
            return (state[1] < count) & (state[2] < episodes_left) & (state[3] < 1)

        zero = 0 * first
        state, results = driver.scan(one, (position, zero, zero, zero), self.capacity, proceed)
        return state[0], self._read(), results, state[1]

    def _update(self, before: Position, update: Any, total: Any) -> tuple[Position, Results, Any]:
        if self._settings.whole_episodes:
            before = self._collector.reset(update)
        started = time.perf_counter()
        after, steps = self._collector.collect(before, update)
        self._collect_seconds += time.perf_counter() - started
        collected = Collected(before.player, steps, after.player, after.percept)
        metrics = self._learn(collected, self._driver.xp.stack([update, total]))
        info = {k: v for k, v in steps.info.items() if k == FAULT or k in self._settings.log_info}
        return (
            after,
            Results(metrics[1:], steps.episode_done, steps.totals, info),
            self._driver.count(metrics[0] > 0),
        )

    def _read_variables(self) -> Tensors:
        return {name: tf.identity(variable) for name, variable in self._variables.items()}

    def _learn_from(self, collected: Collected, clock: tf.Tensor) -> tf.Tensor:
        """Return how many things in the update must stop the run, then its metrics.

        They are one vector, as is the `clock`, since each tensor that crosses a call costs time.
        """
        metrics = self._method.learn(collected, clock[0], clock[1])
        self._metric_names = list(metrics)
        values = tf.stack([tf.cast(value, tf.float32) for value in metrics.values()])
        faults = self.env.count_fatal(collected.steps.info)
        faults += tf.math.count_nonzero(~tf.math.is_finite(values))
        return self._method.team.mean(tf.concat([[tf.cast(faults, tf.float32)], values], 0))

    def _report_faults(self, results: Results) -> None:
        steps_before = self.updates * self.rollout_size
        self.env.report_faults(results.info, steps_before)
        for name, values in sorted(results.metrics.items(), key=lambda item: "loss" not in item[0]):
            if not np.isfinite(values).all():
                step = steps_before + len(values) * self.rollout_size
                raise RunError(
                    f"At step {step:,}, {name} became NaN or infinite. Try a lower "
                    "--learning_rate, or --debug to find where it arises."
                )


def _named(position: Position) -> Tensors:
    return named_parts(position, "collector")


def _meaningful(metrics: Arrays) -> Arrays:
    has_learned = metrics[GRADIENT_STEPS] > 0 if GRADIENT_STEPS in metrics else slice(None)
    return {
        k: v if k.startswith(_ALWAYS_MEANINGFUL) else v[has_learned] for k, v in metrics.items()
    }
