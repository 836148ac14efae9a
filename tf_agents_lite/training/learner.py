"""Collector, reward parts and agent, compiled together so that one call runs many updates."""

from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tf_agents_lite.agents.base import Agent
from tf_agents_lite.agents.explorer import Explorer
from tf_agents_lite.agents.updater import Updater
from tf_agents_lite.config.settings import Settings
from tf_agents_lite.envs.batched import BatchedEnv
from tf_agents_lite.envs.checks import checks_for
from tf_agents_lite.envs.graph import FAULT
from tf_agents_lite.envs.journal import under
from tf_agents_lite.errors import RunError
from tf_agents_lite.networks.actor import Actor
from tf_agents_lite.networks.blocks import named_weights
from tf_agents_lite.ops.compute import Compute
from tf_agents_lite.ops.loops import scan
from tf_agents_lite.ops.losses import explained_variance
from tf_agents_lite.rewards.signal import relabelers_for
from tf_agents_lite.rollout import Rollout, Tensors
from tf_agents_lite.runs.archive import assign
from tf_agents_lite.spaces import Arrays
from tf_agents_lite.training.collector import Collector, Position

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
        self._collector = Collector(
            env, self._explorer, settings.num_steps, settings.seed, compute, episode_sums
        )
        self._relabelers = relabelers_for(settings, actor.value_scale.assign)
        updater = Updater(actor.network, settings)
        self._agent = agent_class(actor.network, updater, settings)
        own = {k: v for k, v in vars(self._agent).items() if v is not actor.network}
        self._variables = actor.weights | updater.variables
        self._variables |= named_weights(self._relabelers, "rewards") | named_weights(own, "agent")
        self._checks = dict(enumerate(checks_for(env.interface), 1))
        self._fatal_codes = sum(check.fatal for check in self._checks.values())
        self._learn = compute.kernel(self._learn_from, env.in_graph)
        self._reset = compute.program(self._collector.reset, in_graph=False)
        self._run = compute.program(self._run_updates, env.in_graph)
        self._position: Any = None
        self._values: Tensors = {}  # of the variables, as the last call left them

    def start(self) -> None:
        """Begin new episodes."""
        self._position = self.env.bridge.run(self._reset, tf.constant(self.updates, tf.int64))
        if self.updates == 0 and self.actor.convolves:
            # Otherwise the first update would see images with their background still on.
            first = self.actor.decide(self._position.player, self._position.percept, None).inputs
            self.actor.network.preprocessor.update({k: v[None] for k, v in first.items()}, True)

    def advance(self, count: int, total_updates: int, episodes_left: int) -> Results:
        """Run up to `count` updates; fewer if `episodes_left` finish first."""
        limits = tf.constant([self.updates, count, total_updates, episodes_left], tf.int64)
        outputs = self.env.bridge.run(self._run, self._position, limits)
        self._position, self._values, results, made = outputs
        made = int(made)
        results = tf.nest.map_structure(lambda rows: rows.numpy()[:made], results)
        self._report_faults(results)
        self.updates += made
        return Results(*results)

    def snapshot(self) -> Callable[[], Arrays]:
        """Hold on to the present state, cheaply; the result gives it as arrays later."""
        values, position, env_arrays = (
            self._values or self._read(),
            self._position,
            self.env.snapshot(),
        )
        return lambda: (
            {name: tensor.numpy() for name, tensor in (values | _named(position)).items()}
            | {f"env/{name}": array for name, array in env_arrays().items()}
        )

    def restore(self, arrays: Arrays, updates: int) -> str | None:
        """Take up a snapshot. If the episodes cannot be rebuilt, restart them and say why."""
        assign(self._variables, arrays)
        self.updates = updates
        problem = self.env.restore(under("env", arrays))
        if problem is not None:
            self.start()
            return problem
        template = tf.function(self._collector.reset, autograph=False).get_concrete_function(
            tf.TensorSpec([], tf.int64)
        )
        position = template.structured_outputs
        parts = [tf.constant(arrays[name]) for name in _named(position)]
        self._position = tf.nest.pack_sequence_as(position, parts)
        return None

    def _run_updates(self, position: Position, limits: tf.Tensor) -> Any:
        first, count, total, episodes_left = tf.unstack(limits)

        def one(state: Any, _: tf.Tensor) -> Any:
            position, made, episodes, _ = state
            position, results = self._update(position, first + made, total)
            episodes += tf.reduce_sum(tf.cast(results.episode_done, tf.int64))
            is_healthy = tf.reduce_all(tf.math.is_finite(list(results.metrics.values())))
            if FAULT in results.info:
                codes = results.info[FAULT]
                is_healthy &= ~tf.reduce_any((codes > 0) & (codes <= self._fatal_codes))
            return (position, made + 1, episodes, is_healthy), results

        def proceed(state: Any, _: tf.Tensor) -> tf.Tensor:
            return (state[1] < count) & (state[2] < episodes_left) & state[3]

        zero = tf.constant(0, tf.int64)
        start = (position, zero, zero, tf.constant(True))
        (position, made, *_), results = scan(one, start, self.capacity, proceed)
        return position, self._read(), results, made

    def _read(self) -> Tensors:
        return {name: variable.value.read_value() for name, variable in self._variables.items()}

    def _update(self, before: Position, update: tf.Tensor, total: tf.Tensor) -> Any:
        if self._agent.whole_episodes:
            before = self._collector.reset(update)
        after, steps = self._collector.collect(before, update)
        rollout = self._explorer.rollout(before.player, steps, after.player, after.percept)
        metrics = self._learn(rollout, tf.cast(update / total, tf.float32), update)
        info = {k: v for k, v in steps.info.items() if k == FAULT or k in self._settings.log_info}
        return after, Results(metrics, steps.episode_done, steps.totals, info)

    def _learn_from(self, rollout: Rollout, progress: tf.Tensor, update: tf.Tensor) -> Tensors:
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
            _check_numerics(batch._asdict())
        return metrics

    def _report_faults(self, results: Results) -> None:
        steps_before = self.updates * self.rollout_size
        codes = results.info.pop(FAULT, np.zeros(0)).reshape(-1, self.env.size)
        if codes.any():
            for t, row in np.argwhere(np.isin(codes, list(self._checks))):
                if check := self._checks.pop(codes[t, row], None):
                    check.report(steps_before + (t + 1) * self.env.size, row)
        for name, values in sorted(results.metrics.items(), key=lambda item: "loss" not in item[0]):
            if not np.isfinite(values).all():
                step = steps_before + len(values) * self.rollout_size
                raise RunError(
                    f"At step {step:,}, {name} became NaN or infinite. Try a lower "
                    "--learning_rate, or --debug to find where it arises."
                )


def _named(position: Position) -> Tensors:
    named = keras.tree.flatten_with_path(position._asdict())
    return {"/".join(map(str, ("collector", *path))): part for path, part in named}


def _check_numerics(nest: Any) -> None:
    for path, part in keras.tree.flatten_with_path(nest):
        if part.dtype.is_floating and not np.isfinite(part).all():
            name = "/".join(map(str, path))
            raise RunError(f"The batch's {name} holds NaN or infinity.")
