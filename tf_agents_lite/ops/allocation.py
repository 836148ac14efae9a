"""From each arm's evidence to the logits of the learned bandit policy, with or without a prior.

`xp` is `keras.ops` where the policy trains and `NUMPY` where it is served. Arrays are `[B, arms]`,
or `[B, 1]` if they are of a whole campaign.
"""

import functools
from types import ModuleType
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from tf_agents_lite.config.presets import CONFIGS
from tf_agents_lite.config.priors import BanditProblem
from tf_agents_lite.ops.cells import Array

# NumPy, with the reductions that its `sum` and `max` call. Those wrappers would double the time.
NUMPY = ModuleType("numpy")
vars(NUMPY).update(vars(np), sum=np.add.reduce, max=np.maximum.reduce, sigmoid=expit)
_TINY = 1e-30
_GUESS_PULLS = 2.0  # the weight of the variance between arms, as a guess of that within them
_POOLED_PULLS = 10.0  # the weight of the pooled variance in an arm's own
# The spreads between arms that are weighed, as places between the least and the greatest.
_PLACES = np.linspace(0, 1, 6, dtype=np.float32)[:, None]
_LEAST_SPREAD = 2.0  # in standard errors of an arm's mean after an even split of all pulls
# Each feature is the log of a ratio. These bring it to about 0, and to a size near 1.
_CENTRES = np.array([1, 0.7, 0.6, -2, 1, 3, 0.5, 2.5, 1, 2, 0.2, 0.1, 0, 6, 0.8, 4], "f")
_SCALES = np.array([1.5, 1, 2, 0.4, 0.5, 0.4, 0.7, 0.7, 0.4, 1, 2, 2, 3, 0.4, 1, 0.3], "f")
FEATURES = len(_CENTRES)
# An untrained policy's bonus, in standard errors, for each factor of e by which the pulls to come
# outnumber an arm's own. It roughly follows the Gittins index.
_BONUS = 0.38
_SHARPNESS = 5.0


class Noise(NamedTuple):
    """How much rewards vary within an arm."""

    pooled: Array  # the variance, in the rewards' units
    ratios: Array  # of each arm's variance to that


class Beliefs(NamedTuple):
    """About the arms' means, in units of the pooled standard deviation of one reward."""

    mean: Array
    variance: Array
    observed: Array  # the mean of the arm's own rewards
    pulls: Array
    noise: Array  # the variance of one reward
    prior_variance: Array  # between arms


class Outlook(NamedTuple):
    """Numbers of pulls, each `[B, 1]`."""

    spent: Array
    horizon: Array  # as stated; 0 if it is unknown
    batch: Array  # to be chosen now

    def left(self, xp: ModuleType) -> Array:
        """Where the horizon is unknown or over, the campaign is taken to be a quarter done."""
        stated = self.horizon - self.spent
        return xp.maximum(
            xp.where(stated > 0, stated, 3 * self.spent + 20 * self.batch), self.batch
        )


class Standing(NamedTuple):
    """Of each arm against the leader. No part has units."""

    features: Array  # `[B, arms, FEATURES]`
    leads: Array  # 1 for the leader, or for all that tie
    behind: Array  # in standard errors of the difference
    reach: Array  # its own standard error, in those
    to_come: Array  # log(1 + the pulls that are left / those that its posterior is worth)
    in_batch: Array  # likewise, of the pulls to be chosen now
    firmness: Array  # `[B, 1]`: up to 2 for early single pulls, which need no splitting


@functools.cache
def shipped_layers() -> list[np.ndarray]:
    """Of the policy that `configs/bandit.yaml` trained: each a kernel, and then a row of biases."""
    with np.load(CONFIGS / "bandit.npz") as file:
        return [file[name] for name in sorted(file) if name.startswith("bandit/layers/")]


def noise_of(pulls: Array, means: Array, scatter: Array, freedom: Array, xp: ModuleType) -> Noise:
    """`scatter` is the sum of squared deviations within an arm, with so many degrees of `freedom`.
    An arm's variance is taken halfway to the pooled one, which is mostly the leader's: what
    matters is whether the arm could be as good as that."""

    def total(values: Array) -> Array:
        return xp.sum(values, axis=-1, keepdims=True)

    centre = total(pulls * means) / (total(pulls) + _TINY)
    within, degrees = total(scatter), total(freedom)
    arms = total(xp.minimum(pulls, 1.0))
    guess = (within + total(pulls * (means - centre) ** 2)) / xp.maximum(degrees + arms - 1, 1.0)
    pooled = (within + _GUESS_PULLS * guess) / (degrees + _GUESS_PULLS) + _TINY
    return Noise(pooled, 0.5 + 0.5 * (scatter / pooled + _POOLED_PULLS) / (freedom + _POOLED_PULLS))


def beliefs_without_prior(
    pulls: Array, means: Array, noise: Noise, outlook: Outlook, xp: ModuleType, power: float = 0.0
) -> Beliefs:
    """Empirical Bayes: the arms' means come from one Gaussian, whose centre has a flat prior and
    whose spread lies on a grid, from where differences begin to matter. The spread's prior is
    log-uniform where `power` is 0, and uniform where it is 1."""
    weights = pulls / noise.ratios
    centre = xp.sum(weights * means, axis=1, keepdims=True) / (
        xp.sum(weights, axis=1, keepdims=True) + _TINY
    )
    observed = xp.minimum(pulls, 1.0) * (means - centre) / xp.sqrt(noise.pooled)
    greatest = 1.5 + xp.max(xp.abs(observed), axis=1, keepdims=True)
    arms = xp.maximum(xp.sum(xp.minimum(pulls, 1.0), axis=1, keepdims=True), 2.0)
    least = _LEAST_SPREAD * xp.sqrt(arms / (outlook.spent + outlook.left(xp)))
    # From here on, axis 1 is the grid's.
    prior = least[:, None] ** 2 * xp.exp(2 * xp.log(greatest / least)[:, None] * _PLACES)
    shrinkage = 1 / (1 + weights[:, None] * prior)
    precisions = weights[:, None] * shrinkage
    precision = xp.sum(precisions, axis=2, keepdims=True) + 1e-6
    errors = observed[:, None]
    errors = errors - xp.sum(precisions * errors, axis=2, keepdims=True) / precision
    fit = xp.sum(xp.log(shrinkage) - precisions * errors**2, axis=2, keepdims=True)
    log_prior = xp.log(prior)
    fit = (fit - xp.log(precision) + power * log_prior) / 2
    chances = xp.exp(fit - xp.max(fit, axis=1, keepdims=True))
    chances = chances / xp.sum(chances, axis=1, keepdims=True)
    shifts = shrinkage * errors
    shift = xp.sum(chances * shifts, axis=1)
    variance = xp.sum(chances * (shrinkage * prior + (shifts - shift[:, None]) ** 2), axis=1)
    prior_variance = xp.exp(xp.sum(chances * log_prior, axis=1))
    return Beliefs(observed - shift, variance, observed, pulls, noise.ratios, prior_variance)


def beliefs_with_prior(
    problem: BanditProblem, pulls: Array, rewards: Array, xp: ModuleType
) -> Beliefs:
    """The conjugate posterior, after `pulls` whose sum was `rewards`."""
    prior, strength = problem.prior_mean, problem.prior_pulls
    gains, evidence = rewards - prior * pulls, pulls + strength
    mean, observed = gains / evidence, gains / xp.maximum(pulls, 1e-6)
    if problem.noise is None:
        rate = prior + xp.sum(gains, axis=1, keepdims=True) / (
            xp.sum(pulls, axis=1, keepdims=True) + strength
        )
        pooled = xp.maximum(rate * (1 - rate), 1e-12)
        own = xp.maximum((prior + mean) * (1 - prior - mean), 1e-12) / pooled
        variance, unit = own / (evidence + 1), xp.sqrt(pooled)
        prior_variance = prior * (1 - prior) / (strength + 1) / pooled
    else:
        own, variance, unit = xp.ones_like(mean), 1 / evidence, problem.noise
        prior_variance = own[:, :1] / strength
    return Beliefs(mean / unit, variance, observed / unit, pulls, (1 + own) / 2, prior_variance)


def standing_of(beliefs: Beliefs, outlook: Outlook, mask: Array, xp: ModuleType) -> Standing:
    """`mask` is 1 for an arm that is available."""
    mean, variance, observed, pulls, noise, prior_variance = beliefs
    gap = xp.max(xp.where(mask > 0, mean, -1e30), axis=1, keepdims=True) - mean
    gap = xp.maximum(gap, 0.0)
    # XLA may round a mean in two ways, so an exact comparison could leave no leader.
    leads = xp.where(gap > 1e-4 * xp.sqrt(variance) + 1e-6 * xp.abs(mean), 0.0, mask)
    portions = leads / xp.sum(leads, axis=1, keepdims=True)

    def leader_s(values: Array) -> Array:
        return xp.sum(portions * values, axis=1, keepdims=True)

    leader_variance, errors = leader_s(variance), noise / (pulls + 1e-6)
    error, worth = xp.sqrt(variance + leader_variance), variance / noise  # of one more pull
    behind = gap / error
    observed_behind = (leader_s(observed) - observed) / xp.sqrt(errors + leader_s(errors))
    left, arms, ones = outlook.left(xp), xp.sum(mask, axis=1, keepdims=True), xp.ones_like(gap)
    batch = xp.maximum(outlook.batch, 0.03 * outlook.spent)  # training has no smaller decisions
    ratios = [
        1 + behind,
        1 + xp.maximum(observed_behind, -0.7),
        1 + gap / xp.sqrt(prior_variance),
        variance / prior_variance,
        variance / leader_variance,
        1 + left * worth,
        1 + batch * worth,
        ones + left / batch,
        ones * ((left + batch) / (outlook.spent + batch)),
        ones * arms,
        1 + leads,
        ones + xp.where(outlook.horizon > outlook.spent, 0.0, ones),
        noise,
        1 + pulls,
        ones * xp.sum(mask * xp.exp(-(behind**2) / 2), axis=1, keepdims=True),  # the contenders
        ones + left * prior_variance / arms,
    ]
    logs = xp.log(xp.stack(ratios, axis=-1))
    features = xp.minimum(xp.maximum((logs - _CENTRES) * _SCALES, -4.0), 4.0)
    reach = xp.sqrt(variance) / error
    firmness = 1 + 1 / xp.maximum(outlook.batch, outlook.spent / 100)
    return Standing(features, leads, behind, reach, logs[..., 5], logs[..., 6], firmness)


def logits_of(standing: Standing, outputs: Array, xp: ModuleType) -> Array:
    """An index, less what keeps a large batch from swamping an arm of few pulls. A network's
    `outputs` `[B, arms, 2]` correct the index's bonus, and the log of its sharpness."""
    index = standing.reach * (_BONUS * standing.to_come + outputs[..., 0]) - standing.behind
    logits = (
        _SHARPNESS * standing.firmness * xp.exp(xp.minimum(outputs[..., 1], 5.0)) * index
        - standing.in_batch
    )
    return xp.maximum(logits, -1e4)  # still above the logits of arms that are not available
