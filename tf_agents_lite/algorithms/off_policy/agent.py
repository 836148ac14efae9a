"""What off-policy agents share: the replay buffer, and when gradient steps are taken."""

import abc
from collections.abc import Callable, Sequence
from typing import ClassVar

import keras
import numpy as np
import tensorflow as tf

from tf_agents_lite.algorithms.off_policy import OffPolicyAlgorithm, ReplayAlgorithm
from tf_agents_lite.algorithms.off_policy.hindsight import Hindsight, Relabelling
from tf_agents_lite.algorithms.off_policy.sequences import (
    Sequences,
    as_trials,
    memory_columns,
    record_memory,
)
from tf_agents_lite.algorithms.off_policy.target import TargetNetwork
from tf_agents_lite.backend.compute import Function
from tf_agents_lite.backend.strategy import Strategy
from tf_agents_lite.data import (
    COST,
    Nest,
    PolicyInput,
    PolicyStep,
    Tensors,
    Trajectory,
    Transitions,
    Variables,
)
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.envs.vector_env import VectorEnv
from tf_agents_lite.logs.demonstrations import read_demonstrations, replay_rows
from tf_agents_lite.networks.blocks import named_weights
from tf_agents_lite.networks.normalizers import ReturnScale, RewardScale
from tf_agents_lite.networks.reward_units import RewardOffset
from tf_agents_lite.ops import loops
from tf_agents_lite.ops.random import Stream
from tf_agents_lite.policies.actor import SingleAgentActor
from tf_agents_lite.policies.collect_policy import ActorPolicy
from tf_agents_lite.replay.buffer import ReplayBuffer, Stacking
from tf_agents_lite.replay.sampling import PrioritizedReplay, RecentReplay, UniformReplay
from tf_agents_lite.training.learner import GRADIENT_STEPS, Learner
from tf_agents_lite.training.updater import Updater, checked_extra_loss

TD_ERRORS = "td_errors"  # `[B]`; if `update` returns them, they become the priorities
_RELABELLING = "relabelling"  # in a trajectory's `policy_info`
_STATISTICS_ROWS = 1024  # of demonstrations at a time


class OffPolicyAgent(Learner):
    """Base class of an off-policy algorithm's update.

    It stores each rollout, and takes `replay_ratio` gradient steps for each of its steps. A
    subclass defines `build` and `update`. The layers, variables, updaters and target networks that
    it keeps as public attributes are saved in checkpoints.

    Attributes:
        settings_class: a subclass of `OffPolicyAlgorithm` that declares its own settings.
    """

    settings_class: ClassVar[type[ReplayAlgorithm]] = OffPolicyAlgorithm
    settings: ReplayAlgorithm
    actor: SingleAgentActor
    replay: UniformReplay
    needs_final_observations = True

    def __init__(
        self,
        actor: SingleAgentActor,
        settings: ReplayAlgorithm,
        strategy: Strategy,
        env_def: EnvDefinition,
    ) -> None:
        super().__init__(actor, settings, strategy, env_def)
        self.network = actor.network
        self.collect_policy = ActorPolicy(actor, record=record_step)
        self.steps_per_call = settings.steps_per_call
        self.saves_replay = settings.save_replay
        self.learns_while_collecting = settings.learns_while_collecting
        self.random = Stream(settings.seed, "agent")
        self._sampling = Stream(settings.seed, "replay")
        buffer = self._new_buffer(env_def.family.stacked_frames)
        if settings.prioritized_replay:
            self.replay = PrioritizedReplay(buffer, settings.priority_alpha, settings.priority_beta)
        else:
            self.replay = (RecentReplay if settings.favors_recent_steps else UniformReplay)(buffer)
        self._reward_scale = self._reward_offset = None
        if settings.normalize_rewards and settings.learns_from_reward:
            self._reward_scale = self._new_reward_scale()
            # A relabelled goal may end an episode early where no real one does.
            if settings.removes_reward_offset and not settings.her:
                self._reward_offset = RewardOffset(strategy)
        self._sequences = Sequences(settings, buffer, self.network)
        self._hindsight = None
        if settings.her:
            self._hindsight = Hindsight(settings, self.replay, self._sequences, env_def.spec)
        self._targets: list[TargetNetwork] = []
        self._updaters: list[Updater] = []
        self.build()

    @abc.abstractmethod
    def build(self) -> None:
        """Create any further networks, with their weights, and the updaters and target networks."""

    @abc.abstractmethod
    def update(self, batch: Transitions, progress: tf.Tensor, step: tf.Tensor) -> Tensors:
        """Learn from one batch, and return float32 scalars to log.

        Args:
            batch: sampled from the replay buffer. Its rewards are in units of the network's
                `value_scale`, and lack any large constant that all rewards share.
            progress: runs from 0 to 1 over the budget.
            step: the int64 number of this call, as an index for `self.random`.
        """

    def extra_loss(self, batch: Transitions) -> tuple[tf.Tensor, Tensors]:
        """Return a scalar for SAC, TD3 or DQN to add to the policy's loss, and scalars to log.

        Args:
            batch: as for `update`.
        """
        return 0.0, {}

    def after_rollout(
        self, steps_before: tf.Tensor, steps: tf.Tensor, budget: tf.Tensor
    ) -> Tensors:
        """Follow any schedule that counts environment steps, and return scalars to log."""
        return {}

    def new_updater(self, *parts: keras.Layer, learning_rate: float | None = None) -> Updater:
        """Return an optimizer of the run's kind, with the method `minimize(loss, progress)`.

        Args:
            *parts: the built layers or variables that it trains.
            learning_rate: in place of the run's.
        """
        self._updaters.append(Updater(self.settings, parts, self.strategy, learning_rate))
        return self._updaters[-1]

    def new_target(self, network: keras.Layer, parts: Sequence[keras.Layer] = ()) -> TargetNetwork:
        """Return a copy of a network that follows it only when you call its `update(tau)`.

        Args:
            network: a built layer or model.
            parts: its layers that lag, if not all do.
        """
        self._targets.append(TargetNetwork(network, parts))
        return self._targets[-1]

    def is_warm(self) -> tf.Tensor:
        """Whether the replay holds `warmup_steps`."""
        return self.replay.buffer.head - self.replay.buffer.oldest >= self.settings.warmup_steps

    def learn(self, trajectory: Trajectory, update: tf.Tensor, total: tf.Tensor) -> Tensors:
        given_reward, trajectory = trajectory.reward, self.transform_rewards(trajectory)
        if self.network.reward_input is not None:
            self.network.reward_input.update(given_reward, trajectory.is_real, self.strategy)
        if self._reward_offset is not None:
            reward = self._reward_offset.without_jump(trajectory.reward, trajectory.is_real)
            trajectory = trajectory._replace(reward=reward)
        relabelling = trajectory.policy_info.get(_RELABELLING)
        # Relabelled rows were drawn before this rollout is stored, so at first there are none.
        had_rows = self._has_rows() if relabelling else True
        stored = as_trials(trajectory, given_reward) if self.settings.meta else trajectory
        costs = {} if self.settings.max_cost is None else {COST: trajectory.info[COST]}
        self.replay.add(stored._replace(policy_info=stored.policy_info | costs))
        self._measure_rewards(
            trajectory.reward,
            trajectory.totals["length"],
            trajectory.terminated,
            trajectory.is_real,
        )
        self._measure_inputs(trajectory.policy_info["inputs"])
        if relabelling and self._reward_scale is not None:  # these may be the only rewards so far
            ends = relabelling.discount == 0
            scale = self._reward_scale.update(relabelling.reward, ends, relabelling.is_relabelled)
            self.network.value_scale.assign(scale)
        metrics = self._gradient_steps(update, total, had_rows, relabelling)
        size = self.settings.rollout_size
        return metrics | self.after_rollout(update * size, (update + 1) * size, total * size)

    def make_env(self) -> VectorEnv:
        env = super().make_env()
        if self._hindsight is not None:
            self._hindsight.ask(env)
        return env

    def python_step(
        self, compiled: Callable[[Function], Function]
    ) -> Callable[[Trajectory, int, int], Trajectory]:
        if (hindsight := self._hindsight) is None:
            return super().python_step(compiled)
        draw = compiled(hindsight.draw)

        def relabel(trajectory: Trajectory, update: int, total: int) -> Trajectory:
            trajectory = hindsight.observe(trajectory)
            relabelling = hindsight.relabel(draw(np.asarray(update), np.asarray(total)))
            policy_info = trajectory.policy_info | {_RELABELLING: relabelling}
            return trajectory._replace(policy_info=policy_info)

        return relabel

    def fill_replay(self) -> None:
        if self.settings.demonstrations is None:
            return
        arrays = read_demonstrations(self.settings.demonstrations, self.actor.spec)
        arrays = replay_rows(arrays, with_terminal=self.settings.her)
        buffer, reward, terminated = self.replay.buffer, arrays["reward"], arrays["terminated"]
        reward = np.clip(reward, -1, 1) if self.settings.clip_rewards else reward
        action = self.network.heads.from_env({k: tf.constant(v) for k, v in arrays.items()})
        rows = buffer.head + tf.range(len(reward), dtype=tf.int64)
        done = arrays["done"]
        buffer.add_episodes(arrays, action, reward, terminated, done)
        self.replay.admit(rows)
        steps = (reward, _lengths_so_far(done), terminated, arrays["is_step"])
        self._measure_rewards(*(tf.constant(column[:, None]) for column in steps))
        for start in range(0, len(reward), _STATISTICS_ROWS):
            part = slice(start, start + _STATISTICS_ROWS)
            inputs = {name: x[None] for name, x in buffer.inputs(rows[part])[0].items()}
            self._measure_inputs(inputs)

    def variables(self) -> Variables:
        own = {name: part for name, part in vars(self).items() if not name.startswith("_")}
        own |= {"rewards/scale": self._reward_scale, "reward_offset": self._reward_offset}
        if self._hindsight is not None:
            own["hindsight/least_shortfalls"] = self._hindsight.endings.least_shortfalls
        return self.actor.weights | named_weights(own | {"replay": self.replay.variables})

    def weights_loaded(self) -> None:
        for target in self._targets:
            target.update(tau=1.0)
        for updater in self._updaters:
            updater.restart()

    def _with_extra_loss(
        self, batch: Transitions, loss: tf.Tensor, metrics: Tensors
    ) -> tuple[tf.Tensor, Tensors]:
        extra, more = checked_extra_loss(self.extra_loss(batch))
        return loss + extra, metrics | more

    def _measure_rewards(
        self, reward: tf.Tensor, length: tf.Tensor, terminated: tf.Tensor, is_real: tf.Tensor
    ) -> None:
        """All are `[T, N]`. `length` counts an episode's steps so far."""
        if self._reward_scale is None:
            return
        if (offset := self._reward_offset) is not None:
            self._reward_scale.moments.forget_if(offset.update(reward, length, terminated, is_real))
            reward -= tf.where(is_real, offset.value, 0.0)
            gamma, episodes = self.settings.gamma, self.settings.episodes_per_trial
            self.network.set_value_offset(offset.discounted_sum(gamma, episodes))
        self.network.value_scale.assign(self._reward_scale.update(reward, terminated, is_real))

    def _measure_inputs(self, inputs: Tensors) -> None:
        """`inputs` are `[T, N, ...]`."""
        self.network.update_statistics(inputs, self.strategy)
        if self._hindsight is not None:  # new goals may lie far from all of the real ones
            relabelled = self._hindsight.achieved_as_desired(inputs)
            self.network.update_statistics(relabelled, self.strategy)

    def _has_rows(self) -> tf.Tensor:
        return self.replay.buffer.head > self.replay.buffer.oldest

    def _sample(self, step: tf.Tensor, progress: tf.Tensor) -> tuple[tf.Tensor, Transitions]:
        sequences = self._sequences
        noise = self._sampling.uniform(step, [2, sequences.count])
        rows, importance = self.replay.sample(noise, progress)
        offset = 0.0 if self._reward_offset is None else self._reward_offset.value
        paths = sequences.paths(rows)
        return paths[0], sequences.batch(paths, sequences.repeated(importance), offset)

    def _gradient_steps(
        self, update: tf.Tensor, total: tf.Tensor, may_learn: tf.Tensor, drawn: Relabelling | None
    ) -> Tensors:
        """Take those that fall to update number `update`, and return their mean metrics."""
        size, ratio = self.settings.rollout_size, self.settings.replay_ratio
        first, last = (
            tf.cast(tf.cast(updates * size, tf.float64) * ratio, tf.int64)
            for updates in (update, update + 1)
        )
        count = tf.where(self.is_warm() & may_learn, last - first, 0)
        progress, taken = tf.cast(update / total, tf.float32), tf.cast(count, tf.float32)
        sums = loops.total(lambda i: self._gradient_step(first + i, progress, drawn), count)
        means = {name: value / tf.maximum(taken, 1.0) for name, value in sums.items()}
        return means | {GRADIENT_STEPS: taken}

    def _gradient_step(
        self, step: tf.Tensor, progress: tf.Tensor, relabelling: Relabelling | None
    ) -> Tensors:
        if self._hindsight and relabelling:
            rows, batch = self._hindsight.batch(relabelling, step)
        else:
            rows, batch = self._sample(step, progress)
        if self._reward_scale is not None:  # only now, so that old and new rows share one scale
            batch = batch._replace(reward=batch.reward / self.network.value_scale)
        metrics = self.update(batch, progress, step)
        if TD_ERRORS in metrics:
            self.replay.update_priorities(rows, metrics.pop(TD_ERRORS), batch.weight > 0)
        return metrics

    def _new_reward_scale(self) -> RewardScale | ReturnScale:
        return RewardScale()

    def _other_choices(self) -> dict[str, tf.TensorSpec]:
        """What the collect policy samples beside the action, to be stored with it."""
        return {}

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
        action |= self._other_choices()
        stacking = Stacking(max(env_frames, actor.settings.frame_stack), by_env)
        capacity, slack = self.settings.replay_rows
        costs = {} if self.settings.max_cost is None else {COST: tf.TensorSpec([])}
        extras = memory_columns(self.network) | costs
        return ReplayBuffer(frames, action, stacking, capacity, slack, self.settings.her, extras)


def _lengths_so_far(done: np.ndarray) -> np.ndarray:
    """Number each of the steps `[B]` within its episode, from 1."""
    counted = np.arange(1, len(done) + 1)
    last_end = np.maximum.accumulate(np.where(done, counted, 0))
    return counted - np.append(0, last_end[:-1])


def record_step(actor: SingleAgentActor, policy_input: PolicyInput, step: PolicyStep) -> Nest:
    """Return what the replay buffer needs of an actor's step."""
    inputs = {name: step.inputs[name] for name in actor.spec.observed}
    taken = {"inputs": inputs, "action": step.sample, "episode_start": policy_input.episode_start}
    return taken | record_memory(actor, step)
