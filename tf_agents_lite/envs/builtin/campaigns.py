"""Campaigns of every size and kind: the tasks on which the shipped bandit policy trains."""

import math

import numpy as np
import tensorflow as tf
from scipy.special import ndtri

from tf_agents_lite.config.priors import BanditProblem
from tf_agents_lite.data import (
    ARM_PULLS,
    ARM_REWARDS,
    ARM_SQUARES,
    HORIZON,
    NEXT_PULLS,
    STAKES,
    Tensors,
)
from tf_agents_lite.envs.builtin.bandits import MAX_ARMS, MAX_PULLS, TaskStep, whole_number
from tf_agents_lite.envs.builtin.splits import SplitTask
from tf_agents_lite.ops.counts import apportion, binomial

_DECISIONS = 32
_CAMPAIGN_NOISE = 14  # random numbers that set a campaign's size and kind
_CLICKS, _REVENUE = 0.7, 0.85  # the shares of campaigns up to each kind; the rest are Gaussian
_QUANTILES = ndtri(np.linspace(1 / 64, 63 / 64, 32, dtype=np.float32))  # of a standard normal
_TAIL_FROM = 2.5  # times the mean regret of Thompson sampling


class CampaignBandit(SplitTask):
    """Each task draws its number of arms, kind of reward, rates, length and batch. Some arms come
    late or leave, and the stated horizon may be missing or wrong.

    So that all tasks weigh alike, `regret` is in units of what Thompson sampling would lose on such
    a campaign, and the reward is its negative. Past 2.5 units, each costs `tail_cost` more.
    """

    def __init__(self, arms: int = 24, tail_cost: float = 7.0) -> None:
        super().__init__(1, whole_number("arms", arms, 2, MAX_ARMS), _DECISIONS)
        self.problem = BanditProblem(MAX_PULLS, 1, prior_mean=0.0, prior_pulls=0.0)
        self.reset_noise = _CAMPAIGN_NOISE + 3 * self.num_actions
        self.step_noise = 1 + 2 * self.num_actions
        self._tail_cost = float(tail_cost)

    def draw(self, noise: tf.Tensor) -> Tensors:
        draws = iter(tf.split(noise[:, :_CAMPAIGN_NOISE], _CAMPAIGN_NOISE, 1))  # each `[N, 1]`
        for_means, for_times, for_moves = tf.split(noise[:, _CAMPAIGN_NOISE:], 3, 1)

        def log_uniform(low: float, high: float) -> tf.Tensor:
            return low * tf.exp(next(draws) * math.log(high / low))

        arms = tf.floor(log_uniform(2, self.num_actions + 1))
        is_short, kind = next(draws) < 0.2, next(draws)
        pulls = tf.where(is_short, log_uniform(30, 1000), log_uniform(1000, MAX_PULLS))
        batch = tf.where(is_short, 1.0, tf.math.ceil(pulls / log_uniform(8, 2000)))
        batches = tf.math.ceil(pulls / batch)
        pulls = batches * batch

        odds, variation = log_uniform(0.001, 1), log_uniform(0.05, 1)
        odds = tf.where(is_short, odds**0.35, odds)
        variation = tf.where(is_short, 1.3 * variation**0.3, variation)
        slots = tf.range(self.num_actions, dtype=tf.float32)
        has_moves = next(draws) < 0.15
        is_moving = has_moves & (for_moves < 0.3) & (slots > 0)
        comes, goes = is_moving & (for_moves < 0.2), is_moving & (for_moves >= 0.2)
        # An arm that comes late need not be like the others.
        normal = tf.math.ndtri(for_means)
        means = _rates(odds, variation, tf.where(comes, 0.7 + 1.5 * normal, normal))
        usual, late = (_rates(odds, variation, x) for x in (_QUANTILES, 0.7 + 1.5 * _QUANTILES))
        (mean, between), (late_mean, late_between) = (
            tf.nn.moments(rates, 1, keepdims=True) for rates in (usual, late)
        )
        # Revenue is a click times an amount of mean 1, which has this variance.
        amounts = tf.where((kind > _CLICKS) & (kind < _REVENUE), log_uniform(0.2, 5), 0.0)
        variance = mean * (1 + amounts - mean)
        start = batches ** (0.5 * next(draws))
        first = tf.maximum(start * ((1 + batches / start) ** (1 / self.steps) - 1), 1)
        blind = first / batches + tf.where(has_moves, 0.03, 0.0)  # the share chosen with no data
        is_told = next(draws)
        horizon = pulls * tf.where(is_short | (is_told < 0.55), 1.0, log_uniform(0.25, 1.5))
        return {
            "means": means,
            "prior_mean": tf.where(comes, late_mean, mean),
            "prior_pulls": variance / tf.where(comes, late_between, between),
            "amounts": amounts,
            "gaussian": tf.where(kind > _REVENUE, tf.sqrt(variance), 0.0),  # the noise, if so
            "comes": tf.where(
                slots < arms, tf.where(comes, 0.7 * for_times * pulls, 0.0), math.inf
            ),
            "goes": tf.where(goes, for_times * pulls, math.inf),
            "pulls": pulls,
            "batch": batch,
            "head_start": start,
            HORIZON: tf.where(is_told < 0.8, horizon, 0.0),
            "unit": _thompson_regret(arms, pulls, blind, tf.sqrt(between), variance),
            # In a short task, luck makes the tail whatever the policy does.
            "tail_cost": tf.where(is_short, 0.0, self._tail_cost),
            "regret": tf.zeros_like(pulls),
        } | dict.fromkeys((ARM_PULLS, ARM_REWARDS, ARM_SQUARES), tf.zeros_like(means))

    def action_mask(self, state: Tensors) -> tf.Tensor:
        spent = tf.reduce_sum(state[ARM_PULLS], 1, True)
        return (state["comes"] <= spent) & (spent < state["goes"])

    def play(self, state: Tensors, action: tf.Tensor, noise: tf.Tensor) -> TaskStep:
        shares = action if action.dtype.is_floating else tf.one_hot(action, self.num_actions)
        pulls = apportion(self._next_pulls(state), shares, noise[:, 0])
        rewards, squares = _paid(state, pulls, *tf.split(noise[:, 1:], 2, 1))
        gaps, size = self._best(state) - state["means"], tf.reduce_sum(pulls, 1, True)
        correction, surcharge = self._rare_losses(state)
        regret = (
            state["regret"] + tf.reduce_sum(pulls * (gaps + correction), 1, True) / state["unit"]
        )
        cost = (
            self._cost(state, regret)
            - self._cost(state, state["regret"])
            + size * surcharge / state["unit"]
        )
        gains = {ARM_PULLS: pulls, ARM_REWARDS: rewards, ARM_SQUARES: squares}
        info = {
            "regret": cost[:, 0],
            "suboptimal": tf.reduce_sum(tf.where(gaps > 0, pulls, 0.0), 1),
            "best_mean": tf.zeros_like(regret[:, 0]),
            "means": tf.where(self.action_mask(state), state["means"], 0.0),
            "pulls": pulls,
        }
        changes = {name: state[name] + gain for name, gain in gains.items()} | {"regret": regret}
        return changes, -info["regret"], info

    def shown(self, state: Tensors) -> Tensors:
        left = tf.maximum(state["pulls"] - tf.reduce_sum(state[ARM_PULLS], 1, True), 0)
        correction, surcharge = self._rare_losses(state)
        gaps = tf.maximum(self._best(state) - state["means"] + correction, 0)
        final = self._cost(state, state["regret"] + left * gaps / state["unit"])
        final += left * surcharge / state["unit"]
        stakes = [
            final - self._cost(state, state["regret"]),
            state["regret"],
            left / state["pulls"],
        ]
        return {
            **{name: state[name] for name in (ARM_PULLS, ARM_REWARDS, ARM_SQUARES, HORIZON)},
            NEXT_PULLS: self._next_pulls(state),
            STAKES: tf.concat(stakes, 1),
        }

    def _rare_losses(self, state: Tensors) -> tuple[tf.Tensor, tf.Tensor]:
        """An arm that looks clearly worse than the leader is now and then the best, and dropping
        it costs hundreds of units. A policy gradient sees too few such tasks, and turns greedy. So
        that loss is replaced by its expectation under the arm's posterior.

        Returns `[N, 1]`, for one pull: what that adds to the regret, and to the tail's cost.
        """
        mask, means = self.action_mask(state), state["means"]
        evidence = state[ARM_PULLS] + state["prior_pulls"]
        expected = (state[ARM_REWARDS] + state["prior_pulls"] * state["prior_mean"]) / evidence
        leader = tf.one_hot(tf.argmax(tf.where(mask, expected, -math.inf), 1), self.num_actions)
        lead = tf.reduce_sum(leader * means, 1, True)
        rate = tf.clip_by_value((expected + lead) / 2, 1e-6, 0.999)  # at which the tail is Beta's
        noise = tf.sqrt(rate * (1 + state["amounts"] - rate))
        error = tf.where(state["gaussian"] > 0, state["gaussian"], noise) / tf.sqrt(evidence)
        behind = (lead - expected) / error
        chance = tf.math.erfc(behind / math.sqrt(2)) / 2
        excess = error * (tf.exp(-(behind**2) / 2) / math.sqrt(2 * math.pi) - behind * chance)
        is_rare = tf.cast(mask, tf.float32) * (1 - leader) * tf.sigmoid(4 * (behind - 1.8))
        correction = tf.reduce_sum(is_rare * (excess - tf.nn.relu(means - lead)), 1, True)
        size = state["pulls"] * error / tf.maximum(behind, 1) / state["unit"]  # of such a loss
        in_tail = tf.reduce_sum(is_rare * excess * size / (size + 1), 1, True)
        return correction, state["tail_cost"] * in_tail

    def _best(self, state: Tensors) -> tf.Tensor:
        return tf.reduce_max(tf.where(self.action_mask(state), state["means"], 0.0), 1, True)

    def _cost(self, state: Tensors, regret: tf.Tensor) -> tf.Tensor:
        return regret + state["tail_cost"] * tf.nn.relu(regret - _TAIL_FROM)

    def _next_pulls(self, state: Tensors) -> tf.Tensor:
        """`[N]`: whole batches, as in `BanditProblem.decision_sizes`. A short task ends in 0s."""
        batch, start = state["batch"], state["head_start"]
        done = tf.round(tf.reduce_sum(state[ARM_PULLS], 1, True) / batch)
        batches = tf.round(state["pulls"] / batch)
        decisions = tf.cast(tf.maximum(self.steps - state["time"][:, None], 1), tf.float32)
        growth = ((start + batches) / (start + done)) ** (1 / decisions)
        size = tf.maximum(tf.round((start + done) * (growth - 1)), 1)
        return (batch * tf.minimum(size, batches - done))[:, 0]


def _rates(odds: tf.Tensor, variation: tf.Tensor, normal: tf.Tensor) -> tf.Tensor:
    """Their odds are about Gamma-distributed (Wilson and Hilferty), so they are about Beta."""
    odds = odds * tf.maximum(1 - variation**2 / 9 + variation * normal / 3, 0.05) ** 3
    return odds / (1 + odds)


def _paid(
    state: Tensors, pulls: tf.Tensor, luck: tf.Tensor, more_luck: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """The sum of the rewards of `pulls` `[N, arms]`, and a typical sum of their squares."""
    clicks, normal = binomial(pulls, state["means"], luck, MAX_PULLS), tf.math.ndtri(more_luck)
    width = tf.math.log1p(state["amounts"] / tf.maximum(clicks, 1))
    amount = tf.exp(tf.sqrt(width) * normal - width / 2)  # their mean, taken to be lognormal
    revenue_squares = amount**2 * (
        clicks + state["amounts"] * tf.maximum(clicks - 1, 0) * tf.exp(-width)
    )
    noise = state["gaussian"]
    total = pulls * state["means"] + noise * tf.sqrt(pulls) * normal
    squares = total**2 / tf.maximum(pulls, 1) + noise**2 * tf.maximum(pulls - 1, 0)
    rewards = tf.where(noise > 0, total, clicks * amount)
    return rewards, tf.where(noise > 0, squares, revenue_squares)


def _thompson_regret(
    arms: tf.Tensor, pulls: tf.Tensor, blind: tf.Tensor, spread: tf.Tensor, variance: tf.Tensor
) -> tf.Tensor:
    """Roughly its mean where the arms' means have this `spread`: a curve fitted to simulations."""
    of_even_split = pulls * spread * tf.math.ndtri((arms - 0.375) / (arms + 0.25))
    signal = pulls / arms * spread**2 / variance
    return of_even_split * (blind + (1 - blind) / (1 + (signal / 2.6) ** 0.85))
