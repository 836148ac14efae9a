"""Behaviour cloning: the likelihood of demonstrated actions, and a critic of their returns."""

import tensorflow as tf

from tf_agents_lite.agents.base import Agent
from tf_agents_lite.agents.explorer import Explorer
from tf_agents_lite.agents.minibatches import Minibatches
from tf_agents_lite.config.algorithms import BCSettings
from tf_agents_lite.envs.replayed import HELD_OUT, SHOWN
from tf_agents_lite.networks.actor import Decision
from tf_agents_lite.ops import losses
from tf_agents_lite.ops.loops import scan
from tf_agents_lite.rollout import Batch, Percept, Rollout, Tensors


class Imitator(Explorer):
    """Does what it is shown, so that its memory and meta inputs follow the demonstration."""

    def decide(self, state: Tensors, percept: Percept, noise: tf.Tensor) -> Decision:
        heads = self.actor.network.heads
        shown = {name: percept.observation[SHOWN + name] for name in heads.leaves}
        return self.actor.decide(state, percept, None, heads.from_env(shown))


class Cloning(Agent):
    settings_class = BCSettings

    def prepare(self, rollout: Rollout) -> Batch:
        return self.batch_of(rollout, self.advantages(rollout, 1.0), 1 - rollout.info[HELD_OUT])

    def loss(self, batch: Batch, progress: tf.Tensor) -> tuple[tf.Tensor, Tensors]:
        outputs, log_prob = self.replay(batch)
        action_loss = -losses.weighted_mean(log_prob, batch.weight)
        value_loss = losses.value_loss(outputs.value, batch.target, batch.weight)
        return self.total_loss(action_loss, value_loss, outputs, batch, progress)

    def learn(self, batch: Batch, progress: tf.Tensor, update: tf.Tensor) -> Tensors:
        minibatches = Minibatches(batch, 1, self.settings.num_minibatches, self.random, update)
        _, rows = scan(
            lambda _, i: ((), self.descend(minibatches[i], progress)), (), len(minibatches)
        )
        metrics = {name: tf.reduce_mean(column) for name, column in rows.items()}
        if self.settings.validation_share:
            held_out = 1 - batch.weight
            metrics["validation/action_loss"] = -losses.weighted_mean(batch.log_prob, held_out)
            metrics["validation/value_loss"] = losses.value_loss(
                batch.value, batch.target, held_out
            )
        return metrics
