"""Behaviour cloning: the likelihood of demonstrated actions, and a critic of their returns."""

import tensorflow as tf

from tf_agents_lite.algorithms.agent import Agent
from tf_agents_lite.algorithms.explorer import Explorer
from tf_agents_lite.algorithms.minibatches import Minibatches
from tf_agents_lite.config.algorithms import BCSettings
from tf_agents_lite.data import Batch, PolicyInput, Rollout, Tensors
from tf_agents_lite.envs.replayed import HELD_OUT, SHOWN
from tf_agents_lite.ops import losses
from tf_agents_lite.ops.loops import scan
from tf_agents_lite.policies.actor import PolicyStep


class Imitator(Explorer):
    """Does what it is shown, so that its memory and meta inputs follow the demonstration."""

    def step(self, state: Tensors, policy_input: PolicyInput, noise: tf.Tensor) -> PolicyStep:
        heads = self.actor.network.heads
        shown = {name: policy_input.observation[SHOWN + name] for name in heads.leaves}
        return self.actor.step(state, policy_input, None, heads.from_env(shown))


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
