"""What on-policy agents share. An agent owns no environment, loop or file."""

import abc
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import tensorflow as tf

from tf_agents_lite.algorithms.minibatches import Minibatches
from tf_agents_lite.algorithms.updater import Updater
from tf_agents_lite.config.algorithms import Settings
from tf_agents_lite.data import ACTIVE, OWN_WEIGHT, SIDE_ADVANTAGE, Batch, Rollout, Tensors
from tf_agents_lite.networks.actor_critic import ActorCritic, Outputs
from tf_agents_lite.ops import losses
from tf_agents_lite.ops.random import Stream
from tf_agents_lite.ops.returns import generalized_advantages
from tf_agents_lite.ops.schedules import scheduled

SideLoss = Callable[[Batch, Outputs], tuple[tf.Tensor, Tensors]]


class Agent(abc.ABC):
    """Turns rollouts into gradient steps. Its methods run inside a compiled graph."""

    settings_class: ClassVar[type[Settings]] = Settings
    side_losses: tuple[SideLoss, ...] = ()  # of motives

    def __init__(self, network: ActorCritic, updater: Updater, settings: Any) -> None:
        self.network = network
        self.updater = updater
        self.settings = settings
        self.random = Stream(settings.seed, "agent")

    @abc.abstractmethod
    def prepare(self, rollout: Rollout) -> Batch:
        """Work out advantages and targets."""

    @abc.abstractmethod
    def loss(self, batch: Batch, progress: tf.Tensor) -> tuple[tf.Tensor, Tensors]:
        """Return the scalar to minimise, and scalars to log. `progress` runs from 0 to 1."""

    def learn(self, batch: Batch, progress: tf.Tensor, update: tf.Tensor) -> Tensors:
        """By default, one gradient step. `update` numbers the call, to index `self.random`."""
        return self.descend(batch, progress)

    def expect_peers(self, count: int) -> None:
        """Among several agents: be told, before training, how many others have the same spaces."""
        return None

    def with_peers(self, batch: Batch, peers: Sequence[Batch]) -> Batch:
        """Among several agents: its batch, given those of its peers."""
        return batch

    def descend(self, batch: Batch, progress: tf.Tensor) -> Tensors:
        """Take one gradient step on `batch`, and return its metrics."""
        portion = self.updater.strategy.portion
        return self.updater.minimize(lambda: self.loss(portion(batch), progress), progress)

    def minibatches(
        self, batch: Batch, epochs: int, per_epoch: int, update: tf.Tensor
    ) -> Minibatches:
        """A sequence of `epochs * per_epoch` batches, shuffled anew for each epoch and `update`."""
        return Minibatches(batch, epochs, per_epoch, self.random, update)

    def batch_of(
        self, rollout: Rollout, advantage: tf.Tensor, weight: tf.Tensor | None = None
    ) -> Batch:
        """Pack a rollout with its advantages `[T, N]`; the critic's target follows from them."""
        weight = tf.ones_like(advantage) if weight is None else weight
        weight = weight * rollout.extras[ACTIVE] if ACTIVE in rollout.extras else weight
        target = advantage + rollout.value
        if SIDE_ADVANTAGE in rollout.extras:
            advantage = rollout.extras[OWN_WEIGHT] * advantage + rollout.extras[SIDE_ADVANTAGE]
        if self.settings.normalize_advantages:
            advantage = losses.standardize(advantage, weight, self.updater.strategy)
        kept = (rollout.inputs, rollout.carry, rollout.action, rollout.log_prob, rollout.value)
        return Batch(*kept, advantage, target, weight, rollout.extras)

    def advantages(self, rollout: Rollout, gae_lambda: float) -> tf.Tensor:
        """GAE, `[T, N]`."""
        values = (rollout.value, rollout.final_value, rollout.last_value)
        return generalized_advantages(
            rollout.reward, rollout.done, *values, self.settings.gamma, gae_lambda
        )

    def replay(self, batch: Batch) -> tuple[Outputs, tf.Tensor]:
        """Run the current network over the batch. Also returns its actions' log-probabilities."""
        outputs = self.network.unroll(batch.inputs, batch.carry)
        return outputs, self.network.heads.log_prob(outputs.parameters, batch.action)

    def total_loss(
        self,
        action_loss: tf.Tensor,
        value_loss: tf.Tensor,
        outputs: Outputs,
        batch: Batch,
        progress: tf.Tensor,
    ) -> tuple[tf.Tensor, Tensors]:
        """Weigh the two losses and the entropy bonus together, and name them for the logs."""
        entropy = losses.weighted_mean(self.network.heads.entropy(outputs.parameters), batch.weight)
        bonus = scheduled(self.settings.entropy_coef, self.settings.entropy_schedule, progress)
        loss = action_loss + self.settings.value_loss_coef * value_loss - bonus * entropy
        metrics = {
            "losses/action_loss": action_loss,
            "losses/value_loss": value_loss,
            "losses/entropy_loss": -entropy,
            "schedules/entropy_coef": bonus,
        }
        for side_loss in self.side_losses:
            term, more = side_loss(batch, outputs)
            loss, metrics = loss + term, metrics | more
        return loss, metrics
