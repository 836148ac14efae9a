"""Discounted returns and advantages. Everything is time-major."""

from typing import Any

import tensorflow as tf


def discount_with_dones(rewards: Any, dones: Any, gamma: float, bootstrap: Any = 0.0) -> tf.Tensor:
    """Return `G[t] = rewards[t] + gamma * (1 - dones[t]) * G[t + 1]`, with `G[T] = bootstrap`.

    Args:
        rewards: `[T]` or `[T, N]`.
        dones: like `rewards`; set where that step ended an episode.
        gamma: the discount.
        bootstrap: a scalar or `[N]`, the value of what follows the last step.
    """
    rewards = _floats(rewards)
    dones = tf.cast(_floats(dones), tf.bool)
    if rewards.shape.rank == 0 or not rewards.shape.is_compatible_with(dones.shape):
        raise ValueError(
            f"rewards {rewards.shape} and dones {dones.shape} must both be [T] or [T, N]."
        )
    bootstrap = tf.cast(_floats(bootstrap, rewards.dtype), rewards.dtype)
    if bootstrap.shape.rank and not bootstrap.shape.is_compatible_with(rewards.shape[1:]):
        raise ValueError(f"bootstrap {bootstrap.shape} must be a scalar or {rewards.shape[1:]}.")
    if rewards.shape[0] == 0:
        return rewards
    discount = tf.cast(_floats(gamma, rewards.dtype), rewards.dtype)
    return tf.scan(
        lambda later, now: now[0] + tf.where(now[1], tf.zeros_like(later), discount * later),
        (rewards, dones),
        initializer=tf.zeros_like(rewards[0]) + bootstrap,
        reverse=True,
    )


def generalized_advantages(
    rewards: tf.Tensor,
    dones: tf.Tensor,
    values: tf.Tensor,
    final_values: tf.Tensor,
    last_value: tf.Tensor,
    gamma: float,
    gae_lambda: float,
) -> tf.Tensor:
    """Return GAE `[T, N]`: the TD errors, discounted by `gamma * gae_lambda` within episodes.

    Args:
        rewards, dones, values: `[T, N]`.
        final_values: `[T, N]`, read where done: V(final observation) if truncated, else 0.
        last_value: `[N]`, the value of the observation after the last step.
    """
    next_values = tf.where(dones, final_values, tf.concat([values[1:], last_value[None]], 0))
    return discount_with_dones(rewards + gamma * next_values - values, dones, gamma * gae_lambda)


def n_step_return(rewards: tf.Tensor, discounts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Return the discounted sum of `rewards` `[n, B]`, and the discount of what follows them.

    `discounts` `[n, B]` are gamma, or 0 at a termination. A step that is only padding has a
    reward of 0 and a discount of 1. NumPy arrays give arrays.
    """
    total, discount = rewards[0], discounts[0]
    for step in range(1, rewards.shape[0]):
        total, discount = total + discount * rewards[step], discount * discounts[step]
    return total, discount


def double_q_target(
    reward: tf.Tensor, discount: tf.Tensor, next_q_target: tf.Tensor, next_q_selector: tf.Tensor
) -> tf.Tensor:
    """Return `r + discount * Q_target(s', argmax_a Q_selector(s', a))`, `[B]`.

    Args:
        reward, discount: `[B]`, each over the n steps from s to s'.
        next_q_target: `[B, actions]`, the target network's Q-values in s'.
        next_q_selector: `[B, actions]`, those that choose the action: the online network's in
            double Q-learning (van Hasselt et al. 2016), else `next_q_target` again.
    """
    best = tf.one_hot(tf.argmax(next_q_selector, 1), next_q_target.shape[1])
    return reward + discount * tf.reduce_sum(next_q_target * best, 1)


def _floats(values: Any, dtype: Any = tf.float32) -> tf.Tensor:
    """Lists and integers become `dtype`; float arrays and tensors keep their precision."""
    tensor = tf.convert_to_tensor(values, dtype_hint=None if hasattr(values, "dtype") else dtype)
    return tensor if tensor.dtype.is_floating else tf.cast(tensor, dtype)
