"""Deep Q-learning (Mnih et al. 2015), whose variants combine freely."""

from typing import Any

import tensorflow as tf

from tf_agents_lite.algorithms.method import GRADIENT_STEPS, NetworkMethod
from tf_agents_lite.algorithms.target import TargetNetwork
from tf_agents_lite.algorithms.updater import Updater
from tf_agents_lite.backend.strategy import Strategy
from tf_agents_lite.config.algorithms import DQNSettings
from tf_agents_lite.data import Collected, Outcomes, Tensors
from tf_agents_lite.networks.blocks import named_weights
from tf_agents_lite.networks.bounds import q_bounds
from tf_agents_lite.networks.heads import FORBIDDEN_Q
from tf_agents_lite.ops import loops, losses
from tf_agents_lite.ops.random import Stream
from tf_agents_lite.policies.actor import Actor
from tf_agents_lite.replay.buffer import ReplayBuffer, Transitions
from tf_agents_lite.replay.recorder import Recorder
from tf_agents_lite.replay.sampling import PrioritizedReplay, UniformReplay

_TD_LOSSES = {"huber": losses.huber, "squared": tf.square}
_METRICS = (
    "losses/total",
    "losses/value_loss",
    "diagnostics/q_value",
    "schedules/learning_rate",
    "optimizer/gradient_norm",
)


class DQN(NetworkMethod):
    policy: Recorder
    replay: UniformReplay
    keeps_final_observations = True

    def __init__(
        self, actor: Actor, settings: DQNSettings, strategy: Strategy, stacked_frames: int
    ) -> None:
        """`stacked_frames` is the number of frames that the environment itself stacks."""
        super().__init__(actor, settings, strategy)
        self.policy = Recorder(actor, stacked_frames)
        self.updater = Updater(actor.network, settings, strategy)
        self.steps_per_call = settings.steps_per_call
        buffer = ReplayBuffer(self.policy.frames, self.policy.stacking, *settings.replay_rows)
        self.replay = (
            PrioritizedReplay(buffer, settings.priority_alpha, settings.priority_beta)
            if settings.prioritized_replay
            else UniformReplay(buffer)
        )
        self._target = TargetNetwork(actor.network, settings.target_interval, settings.tau)
        self._random = Stream(settings.seed, "replay")
        self._epsilon = actor.network.heads.leaves["action"].epsilon
        self._epsilon.assign(settings.epsilon_start)

    def variables(self) -> dict[str, Any]:
        own = named_weights(self._target.weights, "target")
        return super().variables() | own | named_weights(self.replay.variables, "replay")

    def take_up_weights(self) -> None:
        self._target.move(kept=0.0)

    def learn(self, collected: Collected, update: tf.Tensor, total: tf.Tensor) -> Tensors:
        settings, steps, buffer = self.settings, collected.steps, self.replay.buffer
        outcomes = Outcomes(steps.reward, steps.done, steps.terminated, steps.info)
        self.replay.add(self.policy.experience(steps, self.relabeled(outcomes)))
        self.actor.network.preprocessor.update(steps.policy_info["inputs"])
        before, after = update * settings.rollout_size, (update + 1) * settings.rollout_size
        first, last = (
            tf.cast(tf.cast(count, tf.float64) * settings.replay_ratio, tf.int64)
            for count in (before, after)
        )
        count = tf.where(buffer.head - buffer.oldest >= settings.warmup_steps, last - first, 0)
        progress = tf.cast(update / total, tf.float32)
        names = _METRICS + ("losses/robust_loss",) * bool(settings.robust_epsilon)
        zeros = dict.fromkeys(names, tf.constant(0.0))
        sums = loops.total(lambda index: self._descend(first + index, progress), count, zeros)
        self._target.follow(before, after)
        taken = tf.cast(count, tf.float32)
        metrics = {name: value / tf.maximum(taken, 1.0) for name, value in sums.items()}
        metrics |= {GRADIENT_STEPS: taken, "exploration/epsilon": tf.identity(self._epsilon)}
        self._epsilon.assign(self._epsilon_at(after, total * settings.rollout_size))
        return metrics

    def targets(self, batch: Transitions) -> tf.Tensor:
        """`r + discount * Q_target(s', a')`, `[B]`, where `a'` is the best allowed action."""
        inputs = self._sequence(batch.next_inputs)
        judged = chooser = self._target.unroll(inputs).parameters["action"][0]
        if self.settings.double_q:
            chooser = self.actor.network.unroll(inputs, {}).parameters["action"][0]
        value = tf.reduce_sum(judged * tf.one_hot(tf.argmax(chooser, 1), judged.shape[1]), 1)
        # A truncated episode may leave no action allowed.
        return batch.reward + batch.discount * tf.where(value > FORBIDDEN_Q, value, 0.0)

    def _descend(self, number: tf.Tensor, progress: tf.Tensor) -> Tensors:
        settings = self.settings
        noise = self._random.uniform(number, [2, settings.batch_size])
        rows, importance = self.replay.sample(noise, progress)
        batch = self.replay.buffer.transitions(rows, settings.n_step, settings.gamma)
        target = self.targets(batch)
        metrics = self.updater.minimize(
            lambda: self._loss(batch, target, importance, progress), progress
        )
        self.replay.report(rows, metrics.pop("errors"), batch.is_usable)
        return metrics

    def _loss(
        self, batch: Transitions, target: tf.Tensor, importance: tf.Tensor, progress: tf.Tensor
    ) -> tuple[tf.Tensor, Tensors]:
        settings, network, inputs = self.settings, self.actor.network, self._sequence(batch.inputs)
        q = network.unroll(inputs, {}).parameters["action"][0]
        weight = tf.cast(batch.is_usable, tf.float32)
        taken = tf.one_hot(batch.action, q.shape[1])
        value = tf.reduce_sum(q * taken, 1)
        errors = tf.where(batch.is_usable, value - target, 0.0)
        loss = losses.weighted_mean(importance * _TD_LOSSES[settings.td_loss](errors), weight)
        metrics = {"errors": errors, "losses/value_loss": loss}
        metrics["diagnostics/q_value"] = losses.weighted_mean(value, weight)
        if not settings.robust_epsilon:
            return loss, metrics
        # Wide bounds would flatten a network that has learned nothing yet.
        radius = settings.robust_epsilon * tf.clip_by_value(2 * progress - 0.5, 0.0, 1.0)
        bounds = q_bounds(network, self.actor.spec, inputs, radius)
        q = tf.where(q > FORBIDDEN_Q, q, -FORBIDDEN_Q)  # a forbidden action is no rival
        overlaps = tf.where(batch.is_usable, losses.overlap_loss(q, *bounds, taken), 0.0)
        robust = metrics["losses/robust_loss"] = losses.weighted_mean(importance * overlaps, weight)
        return loss + settings.robust_weight * (robust - loss), metrics

    def _epsilon_at(self, steps: tf.Tensor, budget: tf.Tensor) -> tf.Tensor:
        settings = self.settings
        passed = tf.cast((steps - settings.warmup_steps) / budget, tf.float32)
        share = tf.clip_by_value(passed / settings.exploration_fraction, 0.0, 1.0)
        return settings.epsilon_start + share * (settings.epsilon_end - settings.epsilon_start)

    def _sequence(self, inputs: Tensors) -> Tensors:
        told = self.actor.skill_inputs({}, next(iter(inputs.values())))
        return {name: part[None] for name, part in (inputs | told).items()}
