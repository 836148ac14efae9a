"""Exploration for as long as every step has paid the same."""

import tensorflow as tf

from tf_agents_lite.data import Transitions
from tf_agents_lite.networks.reward_units import RewardOffset
from tf_agents_lite.networks.twin_critic import TwinCriticNetwork
from tf_agents_lite.ops.losses import weighted_mean
from tf_agents_lite.ops.shapes import concatenate, flatten

_WORTH = 3.0  # in the critics' units, of staying one standard deviation further out for ever


def with_novelty(batch: Transitions, network: TwinCriticNetwork, seen: RewardOffset) -> Transitions:
    """Pay for reaching unusual observations, until a reward or an ending tells actions apart.

    Till then the critics' preferences are noise. A policy that follows them settles in a few
    states, where it finds less than random actions would.
    """
    if not network.dampings:
        return batch
    prepared = network.preprocessor(batch.next_inputs)
    standardized = concatenate([flatten(prepared[name]) for name in network.dampings])
    distance = tf.sqrt(tf.reduce_mean(tf.square(standardized), 1))
    bonus = _WORTH * (1 - batch.discount) * (distance - weighted_mean(distance, batch.weight))
    is_blind = (seen.rewards.low == seen.rewards.high) & ~seen.ends_early
    return batch._replace(reward=tf.where(is_blind, batch.reward + bonus, batch.reward))
