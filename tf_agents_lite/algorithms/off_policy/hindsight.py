"""Hindsight experience replay (Andrychowicz et al. 2017).

The environment's `compute_reward` is Python, which compiled code cannot call. So the rows and goals
of all of an update's batches are drawn first, Python works out their rewards, and the update is
given the result. The replay itself holds only what really happened.
"""

import math
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tf_agents_lite.algorithms.off_policy import OffPolicyAlgorithm
from tf_agents_lite.data import Tensors, Trajectory, Transitions
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.envs.goals import SUCCESS_KEYS, GoalRules, goal_leaves
from tf_agents_lite.ops import loops
from tf_agents_lite.ops.random import Stream
from tf_agents_lite.replay.sampling import UniformReplay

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


class Hindsight:
    def __init__(
        self, settings: OffPolicyAlgorithm, replay: UniformReplay, env_def: EnvDefinition
    ) -> None:
        self.rules = GoalRules(env_def)
        self._settings = settings
        self._replay = replay
        self._achieved, self._desired = (leaf.name for leaf in goal_leaves(env_def.spec))
        self._batches = math.ceil(settings.rollout_size * settings.replay_ratio)
        self._random = Stream(settings.seed, "hindsight")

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
            ends = draw.terminated[step][goes_on]
            if self.rules.has_termination:
                if ends.any():  # an ending that the old goal does not explain, a crash say, stays
                    ends[ends] = ~self.rules.terminated(
                        achieved[ends], draw.old_goal[goes_on][ends]
                    )
                ends |= self.rules.terminated(achieved, goal)
            gain = self.rules.reward(achieved, goal)
            gain = np.clip(gain, -1, 1) if self._settings.clip_rewards else gain
            reward[goes_on] += discount[goes_on] * gain
            discount[goes_on] *= np.where(ends, 0, self._settings.gamma)
            reached[goes_on] = draw.reached[step][goes_on]
            goes_on[np.flatnonzero(goes_on)[ends]] = False
        sampled = (draw.rows, draw.importance, draw.is_chosen, draw.goal)
        return Relabelling(*sampled, reward, discount, reached)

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

    def successes(self, trajectory: Trajectory) -> np.ndarray:
        """`[T, N]`, where an episode ended: 1 if its info says that it succeeded, or without such
        a key if its last step was paid as for reaching the goal."""
        success = np.fmax.reduce([trajectory.info[key] for key in SUCCESS_KEYS])
        if (is_unknown := trajectory.done & np.isnan(success)).any():
            seen = trajectory.final_observation
            achieved, goal = seen[self._achieved][is_unknown], seen[self._desired][is_unknown]
            success[is_unknown] = self.rules.reward(achieved, goal) >= self.rules.reward(goal, goal)
        return success

    def _with_goal(self, inputs: Tensors, goal: tf.Tensor) -> Tensors:
        goal = goal[:, None] if self._settings.frame_stack > 1 else goal
        return inputs | {self._desired: tf.broadcast_to(goal, inputs[self._desired].shape)}
