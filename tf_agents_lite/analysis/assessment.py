"""Finds out how a finished run's policy plays best, and whether it has learned."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from tf_agents_lite.analysis.comparison_play import ComparisonPlay, Played
from tf_agents_lite.analysis.diagnosis import Evidence, recent_returns, warnings_for
from tf_agents_lite.analysis.final_policy import FinalPolicy
from tf_agents_lite.bandits.baselines import FITTING_STEPS, rules_for
from tf_agents_lite.config.settings import BaseSettings
from tf_agents_lite.errors import say
from tf_agents_lite.policies.actor import Actor
from tf_agents_lite.policies.random_policy import RandomPolicy
from tf_agents_lite.runs.episode_reader import read_episodes
from tf_agents_lite.runs.folder import RunFolder
from tf_agents_lite.spaces import Arrays
from tf_agents_lite.spaces.multi_agent import return_keys_of
from tf_agents_lite.training.loop import TrainingLoop

LEAST_STEPS = 1000  # a shorter run only tries whether training starts
_EXTRA_SHARE = 0.1  # the most that evaluation and checks together add to the training steps


def assess(loop: TrainingLoop, folder: RunFolder, summary: Mapping[str, Any]) -> dict[str, Any]:
    """Settle how the final policy acts, print any warnings, and return entries of the summary."""
    found: dict[str, Any] = {"random_return": None, "warnings": []}
    settings, stochastic = loop.settings, loop.evaluator.state.stochastic
    if loop.steps >= LEAST_STEPS:
        episodes, steps = _episodes_of_last_task(loop, folder)
        play = _comparison_play(loop, summary["train_seconds"])
        final = FinalPolicy(loop.runner.actor, play)
        is_judged = _return_shows_skill(loop, episodes)
        if is_judged and not (stochastic or settings.plays_against_itself):
            training = None if settings.is_offline else recent_returns(episodes, steps)
            stochastic = final.plays_better_sampled(training, loop.final_evaluation)
        played = functools.partial(final.played, stochastic)
        evidence = _evidence(loop, summary["stopped_by"], episodes, steps, play, played)
        found["warnings"] = warnings_for(evidence) if is_judged else []
        found["random_return"] = None if evidence.random is None else evidence.start.value
    loop.save_action_mode(stochastic)
    # Without a banner, as among several seeds, nothing has said which run this is.
    label = f"Warning for {folder.path}" if settings.quiet else "Warning"
    for text in found["warnings"]:
        say(f"{label}: {text}")
    return found | {"action_mode": "stochastic" if stochastic else "deterministic"}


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


def _return_shows_skill(loop: TrainingLoop, episodes: Arrays) -> bool:
    """Skills ignore the reward, and the sum of rivals' returns says nothing of how they play."""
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
