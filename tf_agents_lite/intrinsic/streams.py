"""Reward streams beside the task's, each with a value head, a discount and a weight of its own."""

import tensorflow as tf

from tf_agents_lite.data import REWARD_WEIGHT, STREAMS_ADVANTAGE, Batch, Rollout
from tf_agents_lite.networks.network import NetworkOutput
from tf_agents_lite.ops import losses
from tf_agents_lite.ops.returns import generalized_advantages


def with_stream(
    rollout: Rollout,
    name: str,
    reward: tf.Tensor,
    discounts: tuple[float, float],
    weights: tuple[tf.Tensor | float, tf.Tensor | float],
    is_episodic: bool = True,
) -> Rollout:
    """Return the rollout with a further stream's advantages, and the targets of its value.

    Args:
        name: that of its value among the network's `stream_values`.
        reward: `[T, N]`.
        discounts: its gamma and lambda.
        weights: in the policy's advantage, of all that it held before, and of this stream.
        is_episodic: whether its return ends where the task's does, or outlives episodes.
    """
    own, extras = rollout.streams[name], rollout.extras
    done = rollout.done if is_episodic else tf.zeros_like(rollout.done)
    advantage = generalized_advantages(reward, done, *own, *discounts)
    kept, weight = weights
    added = {
        f"{name}_target": advantage + own.value,
        REWARD_WEIGHT: kept * extras.get(REWARD_WEIGHT, tf.ones_like(reward)),
        STREAMS_ADVANTAGE: kept * extras.get(STREAMS_ADVANTAGE, 0.0) + weight * advantage,
    }
    return rollout._replace(extras=extras | added)


def stream_loss(name: str, batch: Batch, outputs: NetworkOutput) -> tf.Tensor:
    """The mean squared error of a stream's value."""
    target = batch.extras[f"{name}_target"]
    return losses.value_loss(outputs.stream_values[name], target, batch.weight)
