"""Behaviour cloning. Demonstrations act as environments, so the collector makes its rollouts."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tf_agents_lite.algorithms.bc import BC
from tf_agents_lite.algorithms.on_policy.agent import Agent
from tf_agents_lite.algorithms.on_policy.learner import OnPolicyLearner, record_step
from tf_agents_lite.backend.strategy import Shard, Strategy
from tf_agents_lite.data import FINAL, Batch, PolicyInput, PolicyStep, Rollout, Tensors, TimeStep
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.envs.vector_env import VectorEnv
from tf_agents_lite.logs.demonstrations import ENDINGS, checksum, held_out_from, read_demonstrations
from tf_agents_lite.ops import losses
from tf_agents_lite.ops.loops import scan
from tf_agents_lite.policies.actor import SingleAgentActor
from tf_agents_lite.policies.collect_policy import ActorPolicy
from tf_agents_lite.spaces import Arrays, EnvSpec

SHOWN = "shown_"  # in an observation, before the name of each part of the action taken in it
HELD_OUT = "held_out"  # in info


class DemonstrationVectorEnv(VectorEnv):
    """Each environment goes round the training episodes or the held-out ones, whatever it is told
    to do. They start evenly spread, and the state is the row that each has reached."""

    in_graph = True

    def __init__(self, spec: EnvSpec, settings: BC) -> None:
        super().__init__(spec, settings.num_processes, Shard())
        arrays = read_demonstrations(settings.demonstrations or "", spec)
        split, steps = held_out_from(arrays, settings.validation_share), len(arrays["reward"])
        held = 0
        if split < steps:
            held = int(np.clip(round(settings.validation_share * self.size), 1, self.size - 1))
        spans = ((0, split, self.size - held), (split, steps, held))
        self._first = np.concatenate(
            [np.linspace(*span, endpoint=False, dtype=np.int64) for span in spans]
        )
        following = np.arange(1, steps + 1)
        following[-1], following[split - 1] = split, 0
        self._checksum = checksum(arrays)
        # Final observations follow the steps' own. Without them, an episode's last one stands in.
        is_end, reached = arrays["terminated"] | arrays["truncated"], following.copy()
        reached[is_end] = np.flatnonzero(is_end)
        for name in [name for name in spec.observed if FINAL + name in arrays]:
            arrays[name] = np.concatenate([arrays[name], arrays.pop(FINAL + name)])
            reached[is_end] = steps + np.arange(np.count_nonzero(is_end))
        self._arrays = {name: tf.constant(array) for name, array in arrays.items()}
        self._reached = tf.constant(reached)
        self._following, self._split = tf.constant(following), split

    def reset(self, index: tf.Tensor) -> tuple[Any, Tensors]:
        return tf.constant(self._first), self._observe(self._first)

    def step(
        self, state: Any, action: Tensors, noise: tf.Tensor, clock: tf.Tensor
    ) -> tuple[Any, TimeStep]:
        reward, *ends = (tf.gather(self._arrays[name], state) for name in ("reward", *ENDINGS))
        following = tf.gather(self._following, state)
        reached = tf.gather(self._reached, state)
        final = self._observe(state) | {
            x: tf.gather(self._arrays[x], reached) for x in self.spec.observed
        }
        info = {HELD_OUT: tf.cast(state >= self._split, tf.float32)}
        return following, TimeStep(self._observe(following), final, reward, ends[0], ends[1], info)

    def snapshot(self) -> Callable[[], Arrays]:
        return lambda: {"checksum": self._checksum}

    def restore(self, arrays: Arrays) -> str | None:
        is_same = np.array_equal(arrays["checksum"], self._checksum)
        return None if is_same else "the demonstrations have changed"

    def _observe(self, rows: Any) -> Tensors:
        names = {name: name for name in self.spec.observed}
        names |= {SHOWN + leaf.name: leaf.name for leaf in self.spec.action.leaves}
        return {key: tf.gather(self._arrays[name], rows) for key, name in names.items()}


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
