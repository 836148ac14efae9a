"""Behaviour cloning's loss, on rollouts that follow the demonstrations."""

import tensorflow as tf

from tf_agents_lite.algorithms.bc import BC
from tf_agents_lite.algorithms.bc.env import HELD_OUT, SHOWN, DemonstrationVectorEnv
from tf_agents_lite.algorithms.on_policy.agent import Agent
from tf_agents_lite.algorithms.on_policy.learner import OnPolicyLearner, record_step
from tf_agents_lite.backend.strategy import Strategy
from tf_agents_lite.data import Batch, PolicyInput, PolicyStep, Rollout, Tensors
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.envs.vector_env import VectorEnv
from tf_agents_lite.ops import losses
from tf_agents_lite.ops.loops import scan
from tf_agents_lite.policies.actor import SingleAgentActor
from tf_agents_lite.policies.collect_policy import ActorPolicy


class TeacherForcing(ActorPolicy):
    """Takes the demonstrated action, so that memory and meta inputs follow the demonstration."""

    actor: SingleAgentActor

    def step(self, state: Tensors, policy_input: PolicyInput, noise: tf.Tensor) -> PolicyStep:
        heads = self.actor.network.heads
        shown = {name: policy_input.observation[SHOWN + name] for name in heads.leaves}
        return self.actor.step(state, policy_input, sample=heads.from_env(shown))


class CloningLearner(OnPolicyLearner):
    settings: BC

    def __init__(
        self, actor: SingleAgentActor, settings: BC, strategy: Strategy, env_def: EnvDefinition
    ) -> None:
        super().__init__(actor, settings, strategy, env_def, CloningAgent)
        self.collect_policy = TeacherForcing(self.actor, record=record_step)

    def make_env(self) -> VectorEnv:
        return DemonstrationVectorEnv(self.env_def.spec, self.settings)


class CloningAgent(Agent):
    settings: BC

    def prepare(self, rollout: Rollout) -> Batch:
        return self.make_batch(rollout, self.advantages(rollout, 1.0), 1 - rollout.info[HELD_OUT])

    def loss(self, batch: Batch, progress: tf.Tensor) -> tuple[tf.Tensor, Tensors]:
        outputs, log_prob = self.evaluate_actions(batch)
        action_loss = -losses.weighted_mean(log_prob, batch.weight)
        value_loss = losses.value_loss(outputs.value, batch.target, batch.weight)
        return self.total_loss(action_loss, value_loss, outputs, batch, progress)

    def learn(self, batch: Batch, progress: tf.Tensor, update: tf.Tensor) -> Tensors:
        minibatches = self.minibatches(batch, 1, self.settings.num_minibatches, update)
        _, rows = scan(
            lambda _, i: ((), self.gradient_step(minibatches[i], progress)), (), len(minibatches)
        )
        metrics = {name: tf.reduce_mean(column) for name, column in rows.items()}
        if self.settings.validation_share:
            held_out = 1 - batch.weight
            metrics["validation/action_loss"] = -losses.weighted_mean(batch.log_prob, held_out)
            metrics["validation/value_loss"] = losses.value_loss(
                batch.value, batch.target, held_out
            )
        return metrics
