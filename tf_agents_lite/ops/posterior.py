"""From each arm's pulls and rewards to a policy's logits, by way of the arm's posterior.

`xp` is `keras.ops` where the policy trains and NumPy where it is served.
"""

import math
from types import ModuleType
from typing import NamedTuple

from tf_agents_lite.config.priors import BanditProblem
from tf_agents_lite.ops.cells import Array

FEATURES = 7
# An untrained policy's bonus, in posterior spreads, for each factor of e by which the pulls to come
# outnumber an arm's own. It roughly follows the Gittins index.
_BONUS = 0.35
_SHARPNESS = 3.0


class Posterior(NamedTuple):
    """Each part is `[B, arms]`, and free of the rewards' units unless stated."""

    gap: Array  # the arm's mean less the best one's, in the rewards' units
    spread: Array  # likewise
    to_come: Array  # log(1 + the pulls that are left / the arm's own)
    features: Array  # `[B, arms, FEATURES]`, each of a size near 1


def posterior_of(
    problem: BanditProblem, pulls: Array, rewards: Array, spent: Array, xp: ModuleType
) -> Posterior:
    """`pulls` and their summed `rewards` are `[B, arms]`; `spent` `[B, 1]` counts all pulls."""
    prior, strength = problem.prior_mean, problem.prior_pulls
    evidence = pulls + strength
    mean = (rewards + prior * strength) / evidence
    if problem.noise is None:
        prior_spread = math.sqrt(prior * (1 - prior) / (strength + 1))
        misses = (pulls - rewards + (1 - prior) * strength) / evidence
        spread = xp.sqrt(xp.maximum(mean * misses / (evidence + 1), 1e-24))
    else:
        prior_spread = problem.noise / math.sqrt(strength)
        spread = problem.noise / xp.sqrt(evidence)
    gap = mean - xp.max(mean, axis=1, keepdims=True)
    log_spread, zeros = xp.log(spread / prior_spread), xp.zeros_like(gap)
    leader_spread = xp.max(xp.where(gap >= 0, log_spread, zeros - 99), axis=1, keepdims=True)
    spent = xp.minimum(spent, problem.pulls - 1.0)
    to_come = xp.log(1 + (problem.pulls - spent) / evidence)
    log_time = xp.log(1 + spent / strength) / math.log1p(problem.pulls / strength)
    features = [
        xp.log(1 - gap / spread),
        log_spread,
        zeros + leader_spread,
        xp.clip((mean - prior) / prior_spread, -4, 4) / 2,
        to_come / 2 - 1,
        zeros + 2 * spent / problem.pulls - 1,
        zeros + 2 * log_time - 1,
    ]
    return Posterior(gap, spread, to_come, xp.stack(features, axis=-1))


def index_logits(posterior: Posterior, outputs: Array, xp: ModuleType) -> Array:
    """Return `[B, arms]`: how many of its own spreads each arm's index lies below the best.

    A network's `outputs` `[B, arms, 2]` correct the index's bonus, and the log of the sharpness.
    """
    index = posterior.gap + posterior.spread * (_BONUS * posterior.to_come + outputs[..., 0])
    shortfall = (index - xp.max(index, axis=1, keepdims=True)) / posterior.spread
    # The floor keeps them above the logits of actions that are not allowed.
    return xp.maximum(_SHARPNESS * xp.exp(outputs[..., 1]) * shortfall, -1e4)
