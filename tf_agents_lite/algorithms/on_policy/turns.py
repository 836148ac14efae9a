"""An agent's share of a game in which agents take turns: its own moves, as consecutive steps."""

import tensorflow as tf

from tf_agents_lite.data import ACTIVE_INFO, Trajectory
from tf_agents_lite.ops.shapes import merge_time

# In `info`: the step is done, and bootstraps from the value of the step after it.
CUT_SHORT = "cut_short"


def own_moves(steps: Trajectory, moved: tf.Tensor) -> Trajectory:
    """Keep the `steps` `[T, N, ...]` at which the agent `moved` `[T, N]`, and pad them to T again.

    A move gets the rewards and the ending of all steps until the agent's next. What follows its
    last move is not known yet, so that one does not count: it only gives a value to bootstrap from.
    """

    def fold(later: tuple[tf.Tensor, ...], now: tuple[tf.Tensor, ...]) -> tuple[tf.Tensor, ...]:
        reward, done, terminated, moves_next = now
        goes_on = ~done & ~moves_next
        reward += tf.where(goes_on, later[0], 0.0)
        return reward, done | (goes_on & later[1]), terminated | (goes_on & later[2])

    moves_next = tf.concat([moved[1:], tf.ones_like(moved[:1])], 0)
    parts = (steps.reward, steps.done, steps.terminated)
    first = tuple(tf.zeros_like(part[0]) for part in parts)
    reward, done, terminated = tf.scan(fold, (*parts, moves_next), first, reverse=True)

    length, size = moved.shape
    times = tf.transpose(tf.argsort(tf.transpose(tf.cast(~moved, tf.int32)), stable=True))
    steps = tf.nest.map_structure(
        lambda part: tf.gather(merge_time(part), times * size + tf.range(size)),
        steps._replace(reward=reward, done=done, terminated=terminated),
    )
    known = tf.reduce_sum(tf.cast(moved, tf.int32), 0) - 1
    index = tf.range(length)[:, None]
    info = {
        ACTIVE_INFO: tf.where(index < known, steps.info[ACTIVE_INFO], 0.0),
        CUT_SHORT: (index == known - 1) & ~steps.done,
    }
    reward = tf.where(index < known, steps.reward, 0.0)
    return steps._replace(reward=reward, done=steps.done | (index >= known - 1), info=info)
