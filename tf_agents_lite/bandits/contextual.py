"""What the contextual rules share: every report becomes weighted rows of one regression."""

import abc
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tf_agents_lite.bandits.rule import Rule
from tf_agents_lite.logs.columns import Features, Rows


class Evidence(NamedTuple):
    """Rows to learn from. Each field but the first is `[N]`."""

    context: Rows  # [N, D]
    arms: np.ndarray
    rewards: np.ndarray  # of one pull
    weights: np.ndarray  # how many pulls a row is worth
    # The part of its weight that tells nothing of the noise, where the reward is a mean of several.
    averaged: np.ndarray

    def take(self, rows: np.ndarray) -> "Evidence":
        context = self.context
        context = context.take(rows) if isinstance(context, Features) else context[rows]
        return Evidence(context, *(field[rows] for field in self[1:]))


class Groups(NamedTuple):
    """Of pulls, made from rows of totals. Each array is `[M]`."""

    rows: np.ndarray  # that each came from
    rewards: np.ndarray  # of one pull
    counts: np.ndarray
    are_means: bool  # or else each pull of a group had just that reward


def could_be_clicks(totals: np.ndarray, counts: np.ndarray) -> bool:
    return bool(((totals % 1 == 0) & (totals >= 0) & (totals <= counts)).all())


def groups_of(totals: np.ndarray, counts: np.ndarray) -> Groups:
    """Totals `[N]` that could be of clicks are split into the pulls with a click and without."""
    if not could_be_clicks(totals, counts):
        (rows,) = counts.nonzero()
        return Groups(rows, totals[rows] / counts[rows], counts[rows], are_means=True)
    split = np.column_stack([counts - totals, totals])
    rows, rewards = split.nonzero()
    return Groups(rows, rewards.astype(float), split[rows, rewards], are_means=False)


class ContextualRule(Rule):
    @abc.abstractmethod
    def learn(self, evidence: Evidence) -> None: ...

    @abc.abstractmethod
    def describe_arms(self, arms: Sequence[int] | np.ndarray, features: np.ndarray) -> None:
        """Set the `features` `[A, arm_features]` of some arms."""

    @abc.abstractmethod
    def totals(self) -> np.ndarray:
        """`[arms, 2]`: the pulls and the sum of their rewards, by weight."""

    def probabilities(self, context: np.ndarray, arms: np.ndarray) -> np.ndarray:
        allowed = np.zeros((len(context), len(self.totals())), bool)
        allowed[:, arms] = True
        return self.probabilities_among(context, allowed)[:, arms]

    def update(
        self, context: Rows, arms: np.ndarray, rewards: np.ndarray, counts: np.ndarray | None = None
    ) -> None:
        pulls = Evidence(context, arms, rewards, np.ones(len(arms)), np.zeros(len(arms)))
        if counts is not None:
            rows, rewards, counts, are_means = groups_of(rewards, counts)
            pulls = pulls.take(rows)._replace(
                rewards=rewards, weights=counts, averaged=are_means * (counts - 1)
            )
        self.learn(pulls)

    def credit(self, context: Rows, arms: np.ndarray, rewards: np.ndarray) -> None:
        """Take back each pull as it was reported, with a reward of 0, and add it with its own."""
        ones = np.ones(len(arms))
        twice = Evidence(context, arms, rewards, ones, 0 * ones).take(
            np.arange(len(arms)).repeat(2)
        )
        is_new = np.arange(2 * len(arms)) % 2
        self.learn(twice._replace(rewards=twice.rewards * is_new, weights=2.0 * is_new - 1))
