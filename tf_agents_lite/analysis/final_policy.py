"""Whether a finished run's policy plays better by sampling than by its most likely actions.

The most likely actions usually play better. But a policy can rely on chance to break a tie or
leave a loop, and then they get stuck.
"""

import numpy as np

from tf_agents_lite.analysis.comparison_play import ComparisonPlay, Played
from tf_agents_lite.ops.means import Mean, are_clearly_above
from tf_agents_lite.policies.actor import Actor
from tf_agents_lite.policies.collect_policy import ActorPolicy


class FinalPolicy:
    """Plays each of the two ways at most once, and only when asked."""

    def __init__(self, actor: Actor, play: ComparisonPlay) -> None:
        self._actor = actor
        self._play = play
        self._played: dict[bool, Played | None] = {}

    def played(self, stochastic: bool) -> Played | None:
        if stochastic not in self._played:
            policy = ActorPolicy(self._actor, stochastic, record=lambda _, __, step: step.action)
            self._played[stochastic] = self._play(policy, may_get_stuck=not stochastic)
        return self._played[stochastic]

    def plays_better_sampled(
        self, training: np.ndarray | None, evaluation: np.ndarray | None
    ) -> bool:
        """Compare returns.

        Args:
            training: those of the last training episodes, whose actions were sampled. None if
                the run learned offline.
            evaluation: those of the most likely actions, if the final policy was evaluated.
        """
        if training is None:
            if evaluation is not None:  # which has tried both ways
                return False
            greedy, sampled = self._returns(False), self._returns(True)
            return greedy is not None and sampled is not None and are_clearly_above(sampled, greedy)
        if not len(training) or (evaluation is not None and _is_level(evaluation, training)):
            return False
        greedy = self._returns(False)
        if greedy is None or not are_clearly_above(training, greedy):
            return False
        # The policy may instead have got worse at the very end, and then sampling does not help.
        sampled = self._returns(True)
        return sampled is None or bool(sampled.mean() > (training.mean() + greedy.mean()) / 2)

    def _returns(self, stochastic: bool) -> np.ndarray | None:
        played = self.played(stochastic)
        return None if played is None else played.totals["return"]


def _is_level(evaluation: np.ndarray, training: np.ndarray) -> bool:
    """Whether it is at most one standard error behind, so that more play is not worth its time."""
    mean = Mean.of(evaluation)
    return mean.value + mean.error >= training.mean()
