"""Collector, reward parts and agent, compiled together so that one call runs many updates."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import optree
import tensorflow as tf

from tf_agents_lite.agents.base import Agent
from tf_agents_lite.agents.explorer import Explorer
from tf_agents_lite.agents.updater import Updater
from tf_agents_lite.config.settings import Settings
from tf_agents_lite.envs.batched import BatchedEnv
from tf_agents_lite.envs.graph import FAULT
from tf_agents_lite.envs.journal import under
from tf_agents_lite.errors import RunError
from tf_agents_lite.networks.actor import Actor
from tf_agents_lite.networks.blocks import named_weights
from tf_agents_lite.ops.compute import Compute
from tf_agents_lite.ops.losses import explained_variance
from tf_agents_lite.rewards.signal import relabelers_for
from tf_agents_lite.rollout import Batch, Tensors
from tf_agents_lite.runs.archive import assign
from tf_agents_lite.spaces import Arrays
from tf_agents_lite.training.collector import Collector, Position
from tf_agents_lite.training.drivers import as_arrays, driver_for
from tf_agents_lite.training.profile import RandomPlayer, rollout_seconds

_STEPS_PER_CALL = 2**15  # the most whose records one call hands back
_UPDATES_PER_CALL = 256


class Results(NamedTuple):
    """What U updates did."""

    metrics: Any  # scalars by name, each [U]
    episode_done: Any  # [U, T, N]
    totals: Any  # by name, each [U, T, N]
    info: Any  # likewise


class Learner:
    def __init__(
        self,
        env: BatchedEnv,
        actor: Actor,
        agent_class: type[Agent],
        settings: Settings,
        compute: Compute,
        episode_sums: tuple[str, ...],
    ) -> None:
        self.env = env
        self.actor = actor
        self.updates = 0
        self.rollout_size = settings.num_steps * env.size
        self.capacity = max(1, min(_UPDATES_PER_CALL, _STEPS_PER_CALL // self.rollout_size))
        self._settings = settings
        self._explorer = Explorer(actor)
        self._driver = driver = driver_for(env.in_graph, compute)
        self._collector = Collector(
            env,
            self._explorer,
            settings.num_steps,
            settings.seed,
            driver,
            episode_sums,
            self._explorer.appraise,
        )
        self._relabelers = relabelers_for(settings, actor.value_scale.assign)
        updater = Updater(actor.network, settings)
        self._agent = agent_class(actor.network, updater, settings)
        own = {k: v for k, v in vars(self._agent).items() if v is not actor.network}
        self._variables = actor.weights | updater.variables
        self._variables |= named_weights(self._relabelers, "rewards") | named_weights(own, "agent")
        self._learn = driver.part(self._learn_from)
        self._read = driver.part(self._read_variables)
        self._run = driver.whole(self._run_updates)
        self._position: Any = None
        self._values: Tensors = {}  # of the variables, as the last call left them
        self._has_compiled = False
        self._collect_seconds = 0.0
        self._spent = np.zeros(4)  # updates, and their seconds in environments, collecting, all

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
            self.actor.network.preprocessor.update({k: v[None] for k, v in inputs.items()}, True)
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
        self._report_faults(results)
        self.updates += int(made)
        return Results(*results)

    def profile(self) -> dict[str, float]:
        """The seconds of one update's parts, as this process ran them once compiled."""
        environment, collecting, whole = self._spent[1:] / max(self._spent[0], 1)
        if self.env.in_graph:
            environment, collecting = (
                rollout_seconds(self.env, player, self._settings.num_steps, self._driver)
                for player in (RandomPlayer(self.actor.network.heads), self._explorer)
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
        metrics, faults = self._learn(
            (before.player, steps, after.player, after.percept), update, total
        )
        info = {k: v for k, v in steps.info.items() if k == FAULT or k in self._settings.log_info}
        return after, Results(metrics, steps.episode_done, steps.totals, info), faults

    def _read_variables(self) -> Tensors:
        return {name: tf.identity(variable) for name, variable in self._variables.items()}

    def _learn_from(
        self, collected: Any, update: tf.Tensor, total: tf.Tensor
    ) -> tuple[Tensors, tf.Tensor]:
        """Return the update's metrics, and how many things in it must stop the run."""
        rollout, progress = self._explorer.rollout(*collected), tf.cast(update / total, tf.float32)
        for part in self._relabelers.values():
            rollout = part.relabel(rollout)
        batch = self._agent.prepare(rollout)
        metrics = self._agent.learn(batch, progress, update)
        # Only now, so that the update saw the observations as the rollout did.
        self.actor.network.preprocessor.update(rollout.inputs)
        if self.actor.has_critic:
            fit = explained_variance(batch.value, batch.target, batch.weight)
            metrics["diagnostics/explained_variance"] = fit
        if self._settings.debug:
            _check_numerics(batch)
        faults = self.env.count_fatal(rollout.info)
        return metrics, faults + tf.math.count_nonzero(~tf.math.is_finite(list(metrics.values())))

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


def _named(nest: Any, root: str = "collector") -> Tensors:
    places, parts, _ = optree.tree_flatten_with_accessor(nest)
    names = ([root, *(getattr(key, "field", key.entry) for key in place)] for place in places)
    return {"/".join(map(str, name)): part for name, part in zip(names, parts, strict=True)}


def _check_numerics(batch: Batch) -> None:
    for name, part in _named(batch, "batch").items():
        if part.dtype.is_floating and not np.isfinite(part).all():
            raise RunError(f"{name} holds NaN or infinity.")
