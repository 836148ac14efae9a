"""Exploration for as long as every step has paid the same."""

import tensorflow as tf

from tf_agents_lite.data import Transitions
from tf_agents_lite.networks.network import Network
from tf_agents_lite.networks.reward_units import RewardOffset
from tf_agents_lite.ops.losses import weighted_mean
from tf_agents_lite.ops.shapes import concatenate


def with_novelty(
    batch: Transitions, network: Network, seen: RewardOffset | None, worth: float
) -> Transitions:
    """Pay for reaching unusual observations, until a reward or an ending tells actions apart.

    Till then the values' preferences are noise. A policy that follows them settles in a few
    states, where it finds less than random actions would. `worth` is the value of staying one
    standard deviation further out for ever.
    """
    names = network.preprocessor.standardized_vectors()
    if seen is None or not names or network.architecture.settings.has_own_encoder:
        return batch
    prepared = network.preprocessor(batch.next_inputs)
    distance = tf.sqrt(tf.reduce_mean(tf.square(concatenate([prepared[k] for k in names])), 1))
    bonus = worth * (1 - batch.discount) * (distance - weighted_mean(distance, batch.weight))
    is_blind = (seen.rewards.low == seen.rewards.high) & ~seen.ends_early
    return batch._replace(reward=tf.where(is_blind, batch.reward + bonus, batch.reward))
