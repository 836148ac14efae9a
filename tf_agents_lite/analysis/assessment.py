"""Finds out how a finished run's policy plays best, and whether it has learned."""

import functools
import math
from collections.abc import Callable, Mapping

import gymnasium as gym
import numpy as np

from tf_agents_lite.analysis.comparison_play import ComparisonPlay, Played
from tf_agents_lite.analysis.diagnosis import Evidence, recent_returns, warnings_for
from tf_agents_lite.analysis.limits import judge_limit
from tf_agents_lite.analysis.offline_runs import judge_by_log
from tf_agents_lite.bandits.baselines import FITTING_STEPS, rules_for
from tf_agents_lite.config.fields import Values
from tf_agents_lite.config.settings import BaseSettings
from tf_agents_lite.errors import say
from tf_agents_lite.ops.means import Mean, are_clearly_above
from tf_agents_lite.policies.actor import Actor
from tf_agents_lite.policies.collect_policy import ActorPolicy
from tf_agents_lite.policies.random_policy import RandomPolicy
from tf_agents_lite.runs.episode_reader import read_episodes
from tf_agents_lite.runs.folder import RunFolder
from tf_agents_lite.spaces import Arrays
from tf_agents_lite.spaces.multi_agent import return_keys_of
from tf_agents_lite.training.loop import TrainingLoop

LEAST_STEPS = 1000  # a shorter run only tries whether training starts
_EXTRA_SHARE = 0.1  # the most that evaluation and checks together add to the training steps


def assess(loop: TrainingLoop, folder: RunFolder, seconds: float, stopped_by: str) -> Values:
    """Settle how the final policy acts, print any warnings, and return entries of the summary."""
    warnings: list[str] = []
    of_limit: Values = {}
    cost = None
    of_random: Values = {"random_return": None}
    settings, stochastic = loop.settings, loop.evaluator.state.stochastic
    episodes, steps = _episodes_of_last_task(loop, folder)
    play = _comparison_play(loop, seconds)
    final = FinalPolicy(loop.runner.actor, play)
    if settings.max_cost is not None and loop.env_def.can_be_made:
        count = len(recent_returns(episodes, steps))
        last = {name: column[len(column) - count :] for name, column in episodes.items()}
        stochastic, cost, of_limit, warnings = judge_limit(
            loop, settings.max_cost, last, final.played
        )
    if loop.steps >= LEAST_STEPS and loop.env_def.can_be_made:
        is_judged = _return_shows_learning(loop, episodes)
        if is_judged and not (stochastic or of_limit or settings.plays_against_itself):
            training = None if settings.is_offline else recent_returns(episodes, steps)
            stochastic = final.plays_better_sampled(training, loop.final_evaluation)
        played = functools.partial(final.played, stochastic)
        evidence = _evidence(loop, stopped_by, episodes, steps, play, played)
        warnings += warnings_for(evidence) if is_judged else []
        if evidence.random is not None:
            count = len(evidence.random.totals["return"])
            of_random = {"random_return": evidence.start.value, "random_episodes": count}
    if loop.steps >= LEAST_STEPS:
        by_log = judge_by_log(loop, folder, stochastic)
        of_limit, cost = of_limit | by_log.summary, cost or by_log.cost
        warnings += by_log.warnings
    loop.save_action_mode(stochastic, cost)
    # Without a banner, as among several seeds, nothing has said which run this is.
    label = f"Warning for {folder.path}" if settings.quiet else "Warning"
    for text in warnings:
        say(f"{label}: {text}")
    mode = "stochastic" if stochastic else "deterministic"
    return of_random | {"warnings": warnings, "action_mode": mode} | of_limit


class FinalPolicy:
    """Plays by sampling and by the most likely actions, each at most once and only when asked.

    The most likely actions usually play better. But a policy can rely on chance to break a tie or
    leave a loop, and then they get stuck.
    """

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
        if greedy is None:
            return False
        # A few episodes cannot be clearly behind on a rare reward, even if they never find it.
        finds_nothing = greedy.max() <= training.min() < training.max()
        if not (finds_nothing or are_clearly_above(training, greedy)):
            return False
        # The policy may instead have got worse at the very end, and then sampling does not help.
        sampled = self._returns(True)
        return sampled is None or not _has_declined(training, sampled, greedy)

    def _returns(self, stochastic: bool) -> np.ndarray | None:
        played = self.played(stochastic)
        return None if played is None else played.totals["return"]


def _has_declined(training: np.ndarray, sampled: np.ndarray, greedy: np.ndarray) -> bool:
    """Whether `sampled` is under `greedy`, or is nearer to it and too low to be like `training`.

    Its own spread is no guide, since a few episodes may all miss a rare reward.
    """
    error = training.std() * math.sqrt(1 / len(training) + 1 / len(sampled))
    least = min(training.mean() - 2 * error, (training.mean() + greedy.mean()) / 2)
    return bool(sampled.mean() < max(least, greedy.mean()))


def _is_level(evaluation: np.ndarray, training: np.ndarray) -> bool:
    """Whether it is at most one standard error behind, so that more play is not worth its time."""
    mean = Mean.of(evaluation)
    return mean.value + mean.error >= training.mean()


def _episodes_of_last_task(loop: TrainingLoop, folder: RunFolder) -> tuple[Arrays, int]:
    """Return the episodes and steps since the user last changed the environments."""
    episodes, start = read_episodes(folder.episodes), loop.evaluator.state.task_step
    episodes["step"] -= start
    if start:
        began = episodes["step"] - episodes["length"] * loop.settings.num_processes
        episodes = {name: column[began >= 0] for name, column in episodes.items()}
    return episodes, loop.steps - start


def _comparison_play(loop: TrainingLoop, seconds: float) -> ComparisonPlay:
    settings = loop.settings
    allowance = (1 + _EXTRA_SHARE) * min(loop.steps, settings.max_timesteps) - loop.steps
    allowance -= loop.setup_steps + loop.evaluator.unasked_steps
    env_def = loop.evaluator.env_def if settings.is_offline else loop.env_def
    length = loop.logger.episodes.mean("length") or 0
    return ComparisonPlay(
        env_def, settings, loop.runner.compute, allowance, loop.steps, seconds, length
    )


def _return_shows_learning(loop: TrainingLoop, episodes: Arrays) -> bool:
    """Some runs ignore the reward, and the sum of rivals' returns says nothing of their play."""
    if not loop.settings.learns_from_reward:
        return False
    if loop.settings.plays_against_itself:  # it is judged against random play
        return True
    is_paid = any(episodes[key].any() for key in return_keys_of(loop.env_def.spec.agents))
    return not is_paid or bool(episodes["return"].any())


def _evidence(
    loop: TrainingLoop,
    stopped_by: str,
    episodes: Arrays,
    steps: int,
    play: ComparisonPlay,
    final: Callable[[], Played | None],
) -> Evidence:
    actor, logger, env_def = loop.runner.actor, loop.logger, play.env_def
    state = loop.evaluator.state
    declared = gym.registry.get(env_def.name) if env_def.is_registered else None
    # The user's only copy may be a real system, which random actions could harm.
    plays_at_random = logger.episodes.count and not env_def.is_shared
    return Evidence(
        settings=loop.settings,
        spec=env_def.spec,
        is_squashed=any(head.is_squashed for head in actor.networks[0].heads.leaves.values()),
        steps=steps,
        stopped_by=stopped_by,
        episodes=episodes,
        largest_return=np.abs(episodes["return"]).max(initial=logger.largest_return),
        entropies=logger.entropies,
        value_size=_value_size(actor, logger.last_point),
        best_return=loop.evaluator.best if state.best_step >= state.task_step else None,
        last_evaluation=loop.final_evaluation,
        solved_at=getattr(declared, "reward_threshold", None),
        random=play(RandomPolicy(env_def.spec, actor.settings)) if plays_at_random else None,
        final=final,
        thompson=functools.cache(lambda: _thompson(loop.settings, play)),
    )


def _value_size(actor: Actor, metrics: Mapping[str, float]) -> float:
    """In the reward's units. Q-values are logged in those, and the loss in the critic's own."""
    error = math.sqrt(abs(metrics.get("losses/value_loss", 0)))
    scale = max(float(network.value_scale.numpy()) for network in actor.networks)
    return max(scale * error, abs(metrics.get("diagnostics/q_value", 0)))


def _thompson(settings: BaseSettings, play: ComparisonPlay) -> Played | None:
    env_def = play.env_def
    if not env_def.family.is_meta_task:
        # Where pulls change the means, regret is not what the policy minimises.
        is_bandit = settings.network_settings.meta and settings.learns_from_regret
        if env_def.is_shared or not is_bandit or not play.reserve(FITTING_STEPS):
            return None
    rule = rules_for(env_def, settings.network_settings.episodes_per_trial).get("thompson")
    return None if rule is None else play(rule)
