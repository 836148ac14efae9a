"""Hindsight experience replay (Andrychowicz et al. 2017).

The environment's `compute_reward` is Python, which compiled code cannot call. So the rows and goals
of all of an update's batches are drawn first, Python works out their rewards, and the update is
given the result. The replay itself holds only what really happened.
"""

import math
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tf_agents_lite.algorithms.off_policy import ReplayAlgorithm
from tf_agents_lite.algorithms.off_policy.sequences import Sequences
from tf_agents_lite.data import Tensors, Trajectory, Transitions
from tf_agents_lite.envs.host.goals import SUCCESS_KEYS, GoalRules, goal_leaves
from tf_agents_lite.envs.host.infos import WHOLE_INFO
from tf_agents_lite.envs.vector_env import VectorEnv
from tf_agents_lite.ops import loops
from tf_agents_lite.ops.random import Stream
from tf_agents_lite.ops.returns import n_step_return
from tf_agents_lite.replay.sampling import UniformReplay
from tf_agents_lite.spaces import EnvSpec

_HORIZON = 1000  # the most steps ahead that a goal is taken from


class Draw(NamedTuple):
    """M sampled transitions `[M, ...]`."""

    paths: tf.Tensor  # [n + 1, M]: their rows
    importance: tf.Tensor
    is_chosen: tf.Tensor  # to be given the new goal
    goal: tf.Tensor
    old_goal: tf.Tensor
    achieved: tf.Tensor  # [n, M, ...]: by each step
    terminated: tf.Tensor  # [n, M]


class Relabelling(NamedTuple):
    """Sampled transitions under new goals. Each part is `[M, ...]`."""

    paths: tf.Tensor  # [M, n + 1]
    importance: tf.Tensor
    is_relabelled: tf.Tensor
    goal: tf.Tensor
    reward: tf.Tensor
    discount: tf.Tensor


class GoalEndings:
    """Learns from real steps whether reaching the goal ends an episode, for an environment that
    has no `compute_terminated` to say so.

    A step's shortfall is how much more it would have been paid at its goal. The goal ends episodes
    if one has ended with under half the least shortfall that any has gone on with.
    """

    def __init__(self) -> None:
        # The least shortfall of a step that terminated, and of one that did not.
        self.least_shortfalls = tf.Variable([np.inf, np.inf], trainable=False)

    def observe(self, shortfalls: np.ndarray, ended: np.ndarray) -> None:
        before = self.least_shortfalls.numpy()
        least = np.array([np.fmin.reduce(shortfalls[x], initial=np.inf) for x in (ended, ~ended)])
        if (least < before).any():
            self.least_shortfalls.assign(np.minimum(least, before))

    def threshold(self) -> float | None:
        """The shortfall below which a step ends its episode, if any does."""
        ended, went_on = self.least_shortfalls.numpy().tolist()
        return went_on / 2 if max(ended, 0) < went_on / 2 < np.inf else None


class Hindsight:
    def __init__(
        self, settings: ReplayAlgorithm, replay: UniformReplay, sequences: Sequences, spec: EnvSpec
    ) -> None:
        self.endings = GoalEndings()
        self._settings = settings
        self._replay = replay
        self._sequences = sequences
        self._achieved, self._desired = (leaf.name for leaf in goal_leaves(spec))
        self._batches = math.ceil(settings.rollout_size * settings.replay_ratio)
        self._random = Stream(settings.seed, "hindsight")

    def ask(self, env: VectorEnv) -> None:
        """Take the rules from training's own environments, so that they follow any change."""
        self._rules = GoalRules(env.spec, env.on_first_copy)

    def observe(self, trajectory: Trajectory) -> Trajectory:
        """Keep what is read of the infos of a trajectory to be stored, and learn from its endings.

        Returns it without them, and with the total `success`: where an episode ended, 1 if its
        info says that it succeeded, or without such a key if its last step had no shortfall.
        """
        info = dict(trajectory.info)
        infos, seen = info.pop(WHOLE_INFO), trajectory.final_observation
        steps = (seen[self._achieved], seen[self._desired], infos)
        kept, is_real = np.full(infos.shape, "", object), trajectory.is_real
        if is_real.any():
            kept[is_real] = self._rules.parts_read(*(part[is_real] for part in steps))
        self._replay.buffer.keep_infos(kept)
        success = np.fmax.reduce([info[key] for key in SUCCESS_KEYS])
        is_unknown = trajectory.done & np.isnan(success)
        is_asked = is_unknown if self._rules.has_termination else is_real
        shortfalls = np.full(success.shape, np.nan, np.float32)
        if is_asked.any():
            shortfalls[is_asked] = self._rules.shortfall(*(part[is_asked] for part in steps))
        if not self._rules.has_termination:
            self.endings.observe(shortfalls, trajectory.terminated)
        success[is_unknown] = shortfalls[is_unknown] <= 0
        return trajectory._replace(info=info, totals=trajectory.totals | {"success": success})

    def draw(self, update: tf.Tensor, total: tf.Tensor) -> Draw:
        """Sample the rows and new goals of update number `update` of `total`."""
        buffer, sequences = self._replay.buffer, self._sequences
        noise = self._random.uniform(update, [4, self._batches * sequences.count])
        rows, importance = self._replay.sample(noise[:2], tf.cast(update / total, tf.float32))
        goal_rows, remaining = buffer.walk(rows, tf.fill(rows.shape, float(_HORIZON)))
        if self._settings.her_strategy == "future":
            goal_rows, _ = buffer.walk(rows, tf.math.ceil(noise[2] * remaining))
        goal = sequences.repeated(buffer.column(self._achieved, goal_rows))
        old_goal = sequences.repeated(buffer.column(self._desired, rows))
        is_chosen = (noise[3] < self._settings.her_share) & (remaining > 0)
        paths = sequences.paths(rows)
        achieved = buffer.column(self._achieved, paths[1:])
        terminated = buffer.metadata(paths[:-1])["terminated"] > 0
        importance, is_chosen = sequences.repeated(importance), sequences.repeated(is_chosen)
        return Draw(paths, importance, is_chosen, goal, old_goal, achieved, terminated)

    def relabel(self, draw: Draw) -> Relabelling:
        """Work out the n-step returns under the new goals. This runs in Python, on arrays."""
        is_step = draw.is_chosen & (draw.paths[1:] > draw.paths[:-1])
        rewards, discounts = np.zeros(is_step.shape, np.float32), np.ones(is_step.shape, np.float32)
        if is_step.any():
            samples = np.nonzero(is_step)[1]
            achieved, goal = draw.achieved[is_step], draw.goal[samples]
            infos = self._replay.buffer.infos(draw.paths[:-1][is_step])
            ends, at_old_goal = draw.terminated[is_step], np.zeros(len(samples))
            if ends.any():  # an ending that the old goal does not explain, a crash say, stays
                old_goal = draw.old_goal[samples[ends]]
                at_old_goal[ends] = self._ends_at_goal(achieved[ends], old_goal, infos[ends])
            at_goal = self._ends_at_goal(achieved, goal, infos)
            ends = (ends & (at_old_goal == 0)) | (at_goal > 0)
            gain = self._rules.reward(achieved, goal, infos)
            gain[np.isnan(at_old_goal + at_goal)] = np.nan
            rewards[is_step] = np.clip(gain, -1, 1) if self._settings.clip_rewards else gain
            discounts[is_step] = np.where(ends, 0, float(self._settings.gamma))
        reward, discount = n_step_return(rewards, discounts)
        is_known = ~np.isnan(reward)  # else a step lacks the info that its outcome depends on
        sampled = (draw.paths.T, draw.importance, is_step[0] & is_known, draw.goal)
        return Relabelling(*sampled, np.where(is_known, reward, 0), discount)

    def batch(self, relabelling: Relabelling, index: tf.Tensor) -> tuple[tf.Tensor, Transitions]:
        """Return the rows and the transitions of the update's batch number `index`."""
        # Interleaved, since prioritized rows come in the order of their places in the buffer.
        places = tf.range(self._settings.batch_size, dtype=tf.int64) * self._batches
        own = Relabelling(*(tf.gather(x, places + index % self._batches) for x in relabelling))
        real = self._sequences.batch(tf.transpose(own.paths), own.importance)
        batch = real._replace(
            inputs=self._with_goal(real.inputs, own.goal, own.is_relabelled),
            next_inputs=self._with_goal(real.next_inputs, own.goal, own.is_relabelled),
            reward=tf.where(own.is_relabelled, own.reward, real.reward),
            discount=tf.where(own.is_relabelled, own.discount, real.discount),
        )
        if history := real.history:  # a sequence has one goal throughout: its first transition's
            goal, is_new = (x[: self._sequences.count] for x in (own.goal, own.is_relabelled))
            agrees = own.is_relabelled == self._sequences.repeated(is_new)
            goal, is_new = (tf.concat([x] * history.length, 0) for x in (goal, is_new))
            history = history._replace(inputs=self._with_goal(history.inputs, goal, is_new))
            batch = batch._replace(weight=tf.where(agrees, real.weight, 0.0), history=history)
        return own.paths[:, 0], batch

    def achieved_as_desired(self, inputs: Tensors) -> Tensors:
        """Return `inputs` as if each had reached its goal."""
        return inputs | {self._desired: inputs[self._achieved]}

    def _ends_at_goal(
        self, achieved: np.ndarray, goal: np.ndarray, infos: np.ndarray
    ) -> np.ndarray:
        """1 or 0 for each step, and NaN where that depends on an info that was not kept."""
        if self._rules.has_termination:
            return self._rules.terminated(achieved, goal, infos)
        if (threshold := self.endings.threshold()) is None:
            return np.zeros(len(infos))
        return np.heaviside(threshold - self._rules.shortfall(achieved, goal, infos), 0)

    def _with_goal(self, inputs: Tensors, goal: tf.Tensor, is_new: tf.Tensor) -> Tensors:
        old, goal = inputs[self._desired], goal[:, None] if self._settings.frame_stack > 1 else goal
        return inputs | {self._desired: loops.select(is_new, tf.broadcast_to(goal, old.shape), old)}
