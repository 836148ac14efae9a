"""What off-policy agents share: the replay buffer, and when gradient steps are taken."""

import abc
from typing import Any

import keras
import tensorflow as tf

from tf_agents_lite.algorithms.off_policy.target import TargetNetwork
from tf_agents_lite.backend.strategy import Strategy
from tf_agents_lite.data import Nest, PolicyInput, PolicyStep, Tensors, Trajectory, Transitions, Variables
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.networks.blocks import named_weights
from tf_agents_lite.networks.normalizers import RewardScale
from tf_agents_lite.ops import loops
from tf_agents_lite.ops.random import Stream
from tf_agents_lite.policies.actor import SingleAgentActor
from tf_agents_lite.policies.collect_policy import ActorPolicy
from tf_agents_lite.replay.buffer import ReplayBuffer, Stacking
from tf_agents_lite.replay.sampling import PrioritizedReplay, UniformReplay
from tf_agents_lite.training.learner import GRADIENT_STEPS, Learner
from tf_agents_lite.training.updater import Updater

TD_ERRORS = "td_errors"  # `[B]`; if `update` returns them, they become the priorities


class OffPolicyAgent(Learner):
    """Stores each rollout, then takes `replay_ratio` gradient steps for each of its steps.

    A subclass defines `build` and `update`. The layers, variables, updaters and target networks
    that it keeps as public attributes are saved in checkpoints.
    """

    actor: SingleAgentActor
    replay: UniformReplay
    needs_final_observations = True

    def __init__(
        self, actor: SingleAgentActor, settings: Any, strategy: Strategy, env_def: EnvDefinition
    ) -> None:
        super().__init__(actor, settings, strategy, env_def)
        self.network = actor.network
        self.collect_policy = ActorPolicy(actor, record=record_step)
        self.steps_per_call = settings.steps_per_call
        self.random = Stream(settings.seed, "agent")
        self._sampling = Stream(settings.seed, "replay")
        buffer = self._new_buffer(env_def.family.stacked_frames)
        if settings.prioritized_replay:
            self.replay = PrioritizedReplay(buffer, settings.priority_alpha, settings.priority_beta)
        else:
            self.replay = UniformReplay(buffer)
        self._reward_scale = RewardScale() if settings.normalize_rewards else None
        self.build()

    @abc.abstractmethod
    def build(self) -> None:
        """Create any further networks, with their weights, and the updaters and target networks."""

    @abc.abstractmethod
    def update(self, batch: Transitions, progress: tf.Tensor, step: tf.Tensor) -> Tensors:
        """Learn from one batch, and return float32 scalars to log.

        Args:
            batch: sampled from the replay buffer. Its rewards are in units of the network's
                `value_scale`.
            progress: runs from 0 to 1 over the budget.
            step: the int64 number of this call, as an index for `self.random`.
        """

    def after_rollout(
        self, steps_before: tf.Tensor, steps: tf.Tensor, budget: tf.Tensor
    ) -> Tensors:
        """Follow any schedule that counts environment steps, and return scalars to log."""
        return {}

    def new_updater(self, *parts: keras.Layer, learning_rate: float | None = None) -> Updater:
        """Return an `Updater` of built layers or variables, with the run's optimizer settings."""
        return Updater(self.settings, parts, self.strategy, learning_rate)

    def new_target(self, network: keras.Layer) -> TargetNetwork:
        """Return a copy of `network` that lags behind it."""
        return TargetNetwork(network)

    def is_warm(self) -> tf.Tensor:
        """Whether the replay holds `warmup_steps`."""
        return self.replay.buffer.head - self.replay.buffer.oldest >= self.settings.warmup_steps

    def learn(self, trajectory: Trajectory, update: tf.Tensor, total: tf.Tensor) -> Tensors:
        settings = self.settings
        trajectory = self.transform_rewards(trajectory)
        self.replay.add(trajectory)
        if self._reward_scale is not None:
            self.network.value_scale.assign(self._reward_scale(trajectory.reward))
        self.network.preprocessor.update(trajectory.policy_info["inputs"])
        before, after = update * settings.rollout_size, (update + 1) * settings.rollout_size
        first, last = (
            tf.cast(tf.cast(steps, tf.float64) * settings.replay_ratio, tf.int64)
            for steps in (before, after)
        )
        count = tf.where(self.is_warm(), last - first, 0)
        progress, taken = tf.cast(update / total, tf.float32), tf.cast(count, tf.float32)
        sums = loops.total(lambda index: self._gradient_step(first + index, progress), count)
        metrics = {name: value / tf.maximum(taken, 1.0) for name, value in sums.items()}
        metrics |= self.after_rollout(before, after, total * settings.rollout_size)
        return metrics | {GRADIENT_STEPS: taken}

    def variables(self) -> Variables:
        own = {name: part for name, part in vars(self).items() if not name.startswith("_")}
        own["rewards/scale"] = self._reward_scale
        return self.actor.weights | named_weights(own | {"replay": self.replay.variables})

    def weights_loaded(self) -> None:
        for part in vars(self).values():
            if isinstance(part, TargetNetwork):
                part.update(tau=1.0)

    def _gradient_step(self, step: tf.Tensor, progress: tf.Tensor) -> Tensors:
        settings = self.settings
        noise = self._sampling.uniform(step, [2, settings.batch_size])
        rows, importance = self.replay.sample(noise, progress)
        batch = self.replay.buffer.transitions(rows, settings.n_step, settings.gamma)
        if self._reward_scale is not None:  # only now, so that old and new rows share one scale
            batch = batch._replace(reward=batch.reward / self.network.value_scale)
        skill = self.actor.skill_input({}, batch.inputs)
        inputs = {"inputs": batch.inputs | skill, "next_inputs": batch.next_inputs | skill}
        metrics = self.update(batch._replace(importance=importance, **inputs), progress, step)
        if TD_ERRORS in metrics:
            self.replay.update_priorities(rows, metrics.pop(TD_ERRORS), batch.weight > 0)
        return metrics

    def _new_buffer(self, env_frames: int) -> ReplayBuffer:
        """Of a frame stack, the actor's or the environment's, a row holds only the newest frame."""
        actor, by_env = self.actor, env_frames > 1
        observed = actor.spec.observed.items()
        frames = {
            k: tf.TensorSpec(shape[1:] if by_env else shape, dtype)
            for k, (shape, dtype) in observed
        }
        action = {
            leaf.name: tf.TensorSpec([leaf.size], tf.int32 if leaf.is_categorical else tf.float32)
            for leaf in actor.spec.action.leaves
        }
        stacking = Stacking(max(env_frames, actor.settings.frame_stack), by_env)
        return ReplayBuffer(frames, action, stacking, *self.settings.replay_rows)


def record_step(actor: SingleAgentActor, policy_input: PolicyInput, step: PolicyStep) -> Nest:
    """Return what the replay buffer needs of an actor's step."""
    inputs = {name: step.inputs[name] for name in actor.spec.observed}
    return {"inputs": inputs, "action": step.sample, "episode_start": policy_input.episode_start}
