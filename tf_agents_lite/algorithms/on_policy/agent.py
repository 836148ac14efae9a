"""What on-policy agents share. An agent owns no environment, loop or file."""

import abc
from collections.abc import Callable
from typing import Any, ClassVar

import tensorflow as tf

from tf_agents_lite.algorithms.on_policy import OnPolicyAlgorithm
from tf_agents_lite.data import ACTIVE, REWARD_WEIGHT, STREAMS_ADVANTAGE, Batch, Rollout, Tensors
from tf_agents_lite.networks.network import Network, NetworkOutput
from tf_agents_lite.ops import losses
from tf_agents_lite.ops.minibatches import Minibatches
from tf_agents_lite.ops.random import Stream
from tf_agents_lite.ops.returns import generalized_advantages
from tf_agents_lite.ops.schedules import scheduled
from tf_agents_lite.training.updater import Updater, checked_extra_loss


class Agent(abc.ABC):
    """Base class of an on-policy algorithm's update: turns rollouts into gradient steps.

    A subclass defines `prepare` and `loss`. The methods are traced, and share these arguments:
        rollout: `reward`, `done`, `value`, `log_prob`, `action` and `inputs`, each `[T, N, ...]`.
        batch: what `prepare` returned, or a minibatch of it.
        progress: a scalar that runs from 0 to 1 over the budget.
        update: the update's number, as an index for `self.random`.

    Attributes:
        settings_class: a subclass of `Settings` that declares the algorithm's own settings.
        settings: the run's instance of that class.
        network: the Keras model in training.
        random: random numbers that repeat and resume, as in `random.uniform(update, shape)`.
    """

    settings_class: ClassVar[type[OnPolicyAlgorithm]] = OnPolicyAlgorithm
    # Whether the loss compares the network with the policy that acted, as PPO's does. Layers then
    # stay in inference mode, since dropout or batch statistics alone would move that ratio from 1.
    uses_probability_ratio = False
    auxiliary_losses: tuple[Callable[[Batch, NetworkOutput], tuple[tf.Tensor, Tensors]], ...] = ()
    most_steps: int | None = None  # of a batch that have a weight, where the rest must be padding

    def __init__(self, network: Network, updater: Updater, settings: Any) -> None:
        self.network = network
        self.updater = updater
        self.settings = settings
        self.random = Stream(settings.seed, "agent")

    @abc.abstractmethod
    def prepare(self, rollout: Rollout) -> Batch:
        """Return the batch to learn from, with the advantages and targets of `rollout`."""

    @abc.abstractmethod
    def loss(self, batch: Batch, progress: tf.Tensor) -> tuple[tf.Tensor, Tensors]:
        """Return the scalar to minimise, and a dict of scalars to log."""

    def learn(self, batch: Batch, progress: tf.Tensor, update: tf.Tensor) -> Tensors:
        """Learn from a batch, and return scalars to log. By default, one `gradient_step`."""
        return self.gradient_step(batch, progress)

    def extra_loss(self, batch: Batch, outputs: NetworkOutput) -> tuple[tf.Tensor, Tensors]:
        """Return a scalar for `total_loss` to add, and a dict of scalars to log. By default, 0.

        Args:
            outputs: the network's on `batch`, such as `value` and `features`.
        """
        return 0.0, {}

    def expect_peers(self, count: int) -> None:
        """With several agents: called before training, with the number of its like peers."""
        return None

    def with_peers(self, batch: Batch, peers: Batch) -> Batch:
        """With several agents: return the batch to learn from, given its peers' side by side."""
        return batch

    def gradient_step(self, batch: Batch, progress: tf.Tensor) -> Tensors:
        """Take one gradient step on `batch`, and return its metrics."""
        portion = self.updater.strategy.portion
        return self.updater.minimize(lambda: self.loss(portion(batch), progress), progress)

    def minibatches(
        self, batch: Batch, epochs: int, per_epoch: int, update: tf.Tensor
    ) -> Minibatches:
        """Return `epochs` passes over the batch, each shuffled anew and cut into `per_epoch`."""
        return Minibatches(batch, epochs, per_epoch, self.random, update, self.most_steps)

    def make_batch(
        self, rollout: Rollout, advantage: tf.Tensor, weight: tf.Tensor | None = None
    ) -> Batch:
        """Pack a rollout with its advantages. The critic's target follows from them.

        Args:
            advantage: `[T, N]`.
            weight: `[T, N]`, 0 for steps that must not count. By default, all do.
        """
        weight = tf.ones_like(advantage) if weight is None else weight
        weight = weight * rollout.extras[ACTIVE] if ACTIVE in rollout.extras else weight
        target = advantage + rollout.value
        if STREAMS_ADVANTAGE in rollout.extras:
            advantage *= rollout.extras[REWARD_WEIGHT]
            advantage += rollout.extras[STREAMS_ADVANTAGE]
        if self.settings.normalize_advantages:
            advantage = losses.standardize(advantage, weight, self.updater.strategy)
        kept = (rollout.inputs, rollout.carry, rollout.action, rollout.log_prob, rollout.value)
        return Batch(*kept, advantage, target, weight, rollout.extras)

    def advantages(self, rollout: Rollout, gae_lambda: float) -> tf.Tensor:
        """Return generalised advantage estimates `[T, N]`, with the weight `gae_lambda`."""
        values = (rollout.value, rollout.final_value, rollout.last_value)
        return generalized_advantages(
            rollout.reward, rollout.done, *values, self.settings.gamma, gae_lambda
        )

    def evaluate_actions(self, batch: Batch) -> tuple[NetworkOutput, tf.Tensor]:
        """Return the present network's outputs, and its log-probabilities of the actions."""
        training = self.updater.is_in_step and not self.uses_probability_ratio
        outputs = self.network.unroll(batch.inputs, batch.carry, training)
        return outputs, self.network.heads.log_prob(outputs.parameters, batch.action)

    def total_loss(
        self,
        action_loss: tf.Tensor,
        value_loss: tf.Tensor,
        outputs: NetworkOutput,
        batch: Batch,
        progress: tf.Tensor,
    ) -> tuple[tf.Tensor, Tensors]:
        """Return what `loss` must: the weighted sum with the entropy bonus, and scalars to log.

        Args:
            action_loss, value_loss: scalars.
            outputs: the network's, from `evaluate_actions`.
        """
        entropy = losses.weighted_mean(self.network.heads.entropy(outputs.parameters), batch.weight)
        bonus = scheduled(self.settings.entropy_coef, self.settings.entropy_schedule, progress)
        loss = action_loss + self.settings.value_loss_coef * value_loss - bonus * entropy
        metrics = {
            "losses/action_loss": action_loss,
            "losses/value_loss": value_loss,
            "losses/entropy_loss": -entropy,
            "schedules/entropy_coef": bonus,
        }
        terms = [auxiliary_loss(batch, outputs) for auxiliary_loss in self.auxiliary_losses]
        for term, more in (*terms, checked_extra_loss(self.extra_loss(batch, outputs))):
            loss, metrics = loss + term, metrics | more
        return loss, metrics
