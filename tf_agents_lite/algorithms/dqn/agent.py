"""DQN's update."""

import tensorflow as tf

from tf_agents_lite.algorithms.dqn import DQN
from tf_agents_lite.algorithms.off_policy.agent import TD_ERRORS, OffPolicyAgent
from tf_agents_lite.algorithms.off_policy.novelty import with_novelty
from tf_agents_lite.algorithms.off_policy.target import TargetNetwork
from tf_agents_lite.data import Tensors, Transitions
from tf_agents_lite.networks.bounds import q_bounds
from tf_agents_lite.networks.heads import FORBIDDEN_Q
from tf_agents_lite.networks.network import Network
from tf_agents_lite.ops import losses
from tf_agents_lite.ops.returns import double_q_target

_TD_LOSSES = {"huber": losses.huber, "squared": tf.square}
_NOVELTY = 100.0  # what it is worth: about a typical value, where a step pays 1


class DQNAgent(OffPolicyAgent):
    """Deep Q-learning. A subclass keeps its settings, defaults and presets."""

    settings_class = DQN
    settings: DQN

    def build(self) -> None:
        self.optimizer = self.new_updater(self.network)
        self.target = self.new_target(self.network)
        self._epsilon = self.network.heads.leaves["action"].epsilon
        self._epsilon.assign(self.settings.epsilon_start)

    def update(self, batch: Transitions, progress: tf.Tensor, step: tf.Tensor) -> Tensors:
        target = self.td_target(with_novelty(batch, self.network, self._reward_offset, _NOVELTY))
        return self.optimizer.minimize(
            lambda: self._with_extra_loss(batch, *self.loss(batch, target, progress)), progress
        )

    def td_target(self, batch: Transitions) -> tf.Tensor:
        """`[B]`, where the next action is the best allowed one."""
        next_q = selector = _q_values(self.target, batch, is_next=True)
        if self.settings.double_q:
            selector = _q_values(self.network, batch, is_next=True)
        next_q = tf.where(next_q > FORBIDDEN_Q, next_q, 0.0)  # a final state may allow no action
        return double_q_target(batch.reward, batch.discount, next_q, selector)

    def loss(
        self, batch: Transitions, target: tf.Tensor, progress: tf.Tensor
    ) -> tuple[tf.Tensor, Tensors]:
        settings, weight = self.settings, batch.weight
        q = _q_values(self.network, batch, is_next=False)
        taken = tf.one_hot(batch.action["action"][:, 0], q.shape[1])
        value = tf.reduce_sum(q * taken, 1)
        errors = tf.where(weight > 0, value - target, 0.0)
        loss = losses.weighted_mean(batch.importance * _TD_LOSSES[settings.td_loss](errors), weight)
        metrics = {TD_ERRORS: errors, "losses/value_loss": loss}
        mean_value = losses.weighted_mean(value, weight)
        metrics["diagnostics/q_value"] = self.network.in_reward_units(mean_value)
        if not settings.robust_epsilon:
            return loss, metrics
        # Wide bounds would flatten a network that has learned nothing yet.
        radius = settings.robust_epsilon * tf.clip_by_value(2 * progress - 0.5, 0.0, 1.0)
        bounds = q_bounds(self.network, batch.inputs, radius)
        q = tf.where(q > FORBIDDEN_Q, q, -FORBIDDEN_Q)  # a forbidden action is no rival
        overlaps = tf.where(weight > 0, losses.overlap_loss(q, *bounds, taken), 0.0)
        robust = losses.weighted_mean(batch.importance * overlaps, weight)
        metrics["losses/robust_loss"] = robust
        return loss + settings.robust_weight * (robust - loss), metrics

    def after_rollout(
        self, steps_before: tf.Tensor, steps: tf.Tensor, budget: tf.Tensor
    ) -> Tensors:
        settings, metrics = self.settings, {"exploration/epsilon": tf.identity(self._epsilon)}
        moves = steps // settings.target_interval - steps_before // settings.target_interval
        times = tf.cast(moves, tf.float32)
        tf.cond(moves > 0, lambda: self.target.update(settings.tau, times), lambda: None)
        passed = tf.cast((steps - settings.warmup_steps) / budget, tf.float32)
        share = tf.clip_by_value(passed / settings.exploration_fraction, 0.0, 1.0)
        start, end = settings.epsilon_start, settings.epsilon_end
        self._epsilon.assign(start + share * (end - start))
        return metrics


def _q_values(network: Network | TargetNetwork, batch: Transitions, is_next: bool) -> tf.Tensor:
    """`[B, actions]`: of the batch's next steps, or in training mode of its own."""
    if (history := batch.history) is None:
        inputs = batch.next_inputs if is_next else batch.inputs
        return network(inputs, training=not is_next).parameters["action"]
    output = network(history.inputs, history.carry, training=not is_next, length=history.length)
    places = history.next_places if is_next else history.places
    return tf.gather(output.parameters["action"], places)
