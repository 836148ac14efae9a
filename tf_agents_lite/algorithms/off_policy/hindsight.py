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
from tf_agents_lite.data import Tensors, Trajectory, Transitions
from tf_agents_lite.envs.host.goals import SUCCESS_KEYS, GoalRules, goal_leaves
from tf_agents_lite.envs.host.infos import WHOLE_INFO
from tf_agents_lite.envs.vector_env import VectorEnv
from tf_agents_lite.ops import loops
from tf_agents_lite.ops.random import Stream
from tf_agents_lite.replay.sampling import UniformReplay
from tf_agents_lite.spaces import EnvSpec

_HORIZON = 1000  # the most steps ahead that a goal is taken from


class Draw(NamedTuple):
    """M sampled rows `[M, ...]`, and the n steps from each of them `[n, M, ...]`."""

    rows: tf.Tensor
    importance: tf.Tensor
    is_chosen: tf.Tensor  # to be given the new goal
    goal: tf.Tensor
    old_goal: tf.Tensor
    reached: tf.Tensor  # the row that each step led to
    is_step: tf.Tensor  # false beyond the end of the episode or of the data
    achieved: tf.Tensor
    terminated: tf.Tensor


class Relabelling(NamedTuple):
    """Sampled rows, and their transitions under new goals. Each part is `[M, ...]`."""

    rows: tf.Tensor
    importance: tf.Tensor
    is_relabelled: tf.Tensor
    goal: tf.Tensor
    reward: tf.Tensor
    discount: tf.Tensor
    reached: tf.Tensor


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
    def __init__(self, settings: ReplayAlgorithm, replay: UniformReplay, spec: EnvSpec) -> None:
        self.endings = GoalEndings()
        self._settings = settings
        self._replay = replay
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
        settings, buffer = self._settings, self._replay.buffer
        noise = self._random.uniform(update, [4, self._batches * settings.batch_size])
        rows, importance = self._replay.sample(noise[:2], tf.cast(update / total, tf.float32))
        goal_rows, remaining = buffer.walk(rows, tf.fill(rows.shape, float(_HORIZON)))
        if settings.her_strategy == "future":
            goal_rows, _ = buffer.walk(rows, tf.math.ceil(noise[2] * remaining))
        steps, now = [], rows
        for _ in range(settings.n_step):
            terminated = buffer.metadata(now)["terminated"] > 0
            now, moved = buffer.walk(now, tf.ones_like(remaining))
            steps.append((now, moved > 0, buffer.frames(self._achieved, now), terminated))
        goals = buffer.frames(self._achieved, goal_rows), buffer.frames(self._desired, rows)
        is_chosen = (noise[3] < settings.her_share) & (remaining > 0)
        return Draw(rows, importance, is_chosen, *goals, *map(tf.stack, zip(*steps, strict=True)))

    def relabel(self, draw: Draw) -> Relabelling:
        """Work out the n-step returns under the new goals. This runs in Python, on arrays."""
        reward, discount = np.zeros_like(draw.importance), np.ones_like(draw.importance)
        reached, goes_on = draw.rows.copy(), draw.is_chosen.copy()
        for step in range(self._settings.n_step):
            goes_on &= draw.is_step[step]
            if not goes_on.any():
                break
            achieved, goal = draw.achieved[step][goes_on], draw.goal[goes_on]
            infos = self._replay.buffer.infos(reached[goes_on])
            ends = draw.terminated[step][goes_on]
            at_old_goal = np.zeros(len(ends))
            if ends.any():  # an ending that the old goal does not explain, a crash say, stays
                old_goal = draw.old_goal[goes_on][ends]
                at_old_goal[ends] = self._ends_at_goal(achieved[ends], old_goal, infos[ends])
            at_goal = self._ends_at_goal(achieved, goal, infos)
            ends = (ends & (at_old_goal == 0)) | (at_goal > 0)
            gain = self._rules.reward(achieved, goal, infos)
            gain[np.isnan(at_old_goal + at_goal)] = np.nan
            gain = np.clip(gain, -1, 1) if self._settings.clip_rewards else gain
            reward[goes_on] += discount[goes_on] * gain
            discount[goes_on] *= np.where(ends, 0, self._settings.gamma)
            reached[goes_on] = draw.reached[step][goes_on]
            goes_on[np.flatnonzero(goes_on)[ends]] = False
        is_known = ~np.isnan(reward)  # else a step lacks the info that its outcome depends on
        sampled = (draw.rows, draw.importance, draw.is_chosen & is_known, draw.goal)
        return Relabelling(*sampled, np.where(is_known, reward, 0), discount, reached)

    def batch(self, relabelling: Relabelling, index: tf.Tensor) -> tuple[tf.Tensor, Transitions]:
        """Return the rows and the transitions of the update's batch number `index`."""
        settings, buffer = self._settings, self._replay.buffer
        # Interleaved, since prioritized rows come in the order of their places in the buffer.
        places = tf.range(settings.batch_size, dtype=tf.int64) * self._batches
        own = Relabelling(*(tf.gather(x, places + index % self._batches) for x in relabelling))
        real = buffer.transitions(own.rows, settings.n_step, settings.gamma)
        inputs, next_inputs = (
            self._with_goal(part, own.goal) for part in (real.inputs, buffer.inputs(own.reached)[0])
        )
        inputs, next_inputs, reward, discount = loops.select(
            own.is_relabelled,
            (inputs, next_inputs, own.reward, own.discount),
            (real.inputs, real.next_inputs, real.reward, real.discount),
        )
        parts = (inputs, real.action, reward, discount, next_inputs, real.weight, own.importance)
        return own.rows, Transitions(*parts)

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

    def _with_goal(self, inputs: Tensors, goal: tf.Tensor) -> Tensors:
        goal = goal[:, None] if self._settings.frame_stack > 1 else goal
        return inputs | {self._desired: tf.broadcast_to(goal, inputs[self._desired].shape)}
