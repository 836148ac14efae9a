"""SEAC's loss: A2C's, plus the same two terms on each other agent's steps, weighted by how much
likelier this agent was to act as that one did."""

import keras
import tensorflow as tf

from tf_agents_lite.algorithms.a2c.agent import A2CAgent
from tf_agents_lite.data import Batch, Tensors
from tf_agents_lite.ops import losses

_PEERS = "peers"  # in the extras: their batches, side by side


class SEACAgent(A2CAgent):
    uses_probability_ratio = True
    _peers = 0

    def expect_peers(self, count: int) -> None:
        self._peers = count
        rows = count * self.settings.num_processes
        # Its own memory of what each peer saw; theirs would mean nothing to its network.
        carry = self.network.initial_carry(rows)
        self.peer_carry = {name: keras.Variable(x, trainable=False) for name, x in carry.items()}

    def with_peers(self, batch: Batch, peers: Batch) -> Batch:
        carry = {name: tf.convert_to_tensor(part) for name, part in self.peer_carry.items()}
        return batch._replace(extras={_PEERS: peers._replace(carry=carry)})

    def loss(self, batch: Batch, progress: tf.Tensor) -> tuple[tf.Tensor, Tensors]:
        loss, metrics = super().loss(batch, progress)
        if _PEERS not in batch.extras:
            return loss, metrics
        theirs, settings = batch.extras[_PEERS], self.settings
        outputs, log_prob = self.evaluate_actions(theirs)
        for name, part in outputs.carry.items():
            self.peer_carry[name].assign(part)
        ratio = tf.stop_gradient(tf.exp(tf.minimum(log_prob - theirs.log_prob, 20.0)))
        if settings.max_importance_weight is not None:
            ratio = tf.minimum(ratio, settings.max_importance_weight)
        advantage = theirs.target - outputs.value
        if settings.normalize_advantages:
            advantage = losses.standardize(advantage, theirs.weight)
        action_loss = losses.policy_gradient_loss(log_prob, ratio * advantage, theirs.weight)
        value_loss = losses.weighted_mean(
            ratio * tf.square(outputs.value - theirs.target), theirs.weight
        )
        shared = self._peers * (action_loss + settings.value_loss_coef * value_loss)
        weight = settings.sharing_weight
        if settings.sharing_until is not None:
            weight *= tf.maximum(1 - progress / settings.sharing_until, 0.0)
        return loss + weight * shared, metrics | {
            "losses/shared_action_loss": action_loss,
            "losses/shared_value_loss": value_loss,
            "diagnostics/importance_weight": losses.weighted_mean(ratio, theirs.weight),
            "diagnostics/effective_share": losses.effective_share(ratio, theirs.weight),
        }
