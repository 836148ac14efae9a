"""Gathers the evidence on whether a finished run has learned."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from tf_agents_lite.analysis.comparison_play import ComparisonPlay, Played
from tf_agents_lite.analysis.diagnosis import Evidence, warnings_for
from tf_agents_lite.bandits.baselines import rules_for
from tf_agents_lite.config.settings import NetworkSettings
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.errors import say
from tf_agents_lite.policies.actor import Actor
from tf_agents_lite.policies.collect_policy import ActorPolicy
from tf_agents_lite.policies.random_policy import RandomPolicy
from tf_agents_lite.runs.episode_reader import read_episodes
from tf_agents_lite.runs.folder import RunFolder
from tf_agents_lite.spaces.multi_agent import return_keys_of
from tf_agents_lite.training.loop import TrainingLoop

LEAST_STEPS = 1000  # a shorter run only tries whether training starts


def assess(loop: TrainingLoop, folder: RunFolder, summary: Mapping[str, Any]) -> dict[str, Any]:
    """Return `random_return` and `warnings` for the summary of a run, and print the warnings."""
    if loop.steps < LEAST_STEPS:
        return {"random_return": None, "warnings": []}
    evidence = _evidence(loop, folder, summary)
    # Skills ignore the reward, and the sum of rivals' returns says nothing of how they play.
    is_blind = loop.runner.actor.head_spec.open_skills or _are_rivals(evidence)
    warnings = [] if is_blind else warnings_for(evidence)
    # Without a banner, as among several seeds, nothing has said which run this is.
    label = f"Warning for {folder.path}" if evidence.settings.quiet else "Warning"
    for text in warnings:
        say(f"{label}: {text}")
    random_return = None if evidence.random is None else evidence.start.value
    return {"random_return": random_return, "warnings": warnings}


def _are_rivals(evidence: Evidence) -> bool:
    episodes = evidence.episodes
    is_paid = any(episodes[key].any() for key in return_keys_of(evidence.spec.agents))
    return evidence.settings.plays_against_itself or (is_paid and not episodes["return"].any())


def _evidence(loop: TrainingLoop, folder: RunFolder, summary: Mapping[str, Any]) -> Evidence:
    runner, logger = loop.runner, loop.logger
    actor, settings, env_def = runner.actor, runner.learner.settings, loop.evaluator.env_def
    episodes, length = read_episodes(folder.episodes), logger.episodes.mean("length")
    spent = (loop.steps, summary["train_seconds"])
    play = ComparisonPlay(env_def, settings, runner.compute, *spent, length or 0)
    greedy = ActorPolicy(actor, stochastic=False, record=lambda _, __, step: step.action)
    declared = gym.registry.get(env_def.name) if env_def.is_registered else None
    return Evidence(
        settings=settings,
        spec=env_def.spec,
        is_squashed=actor.head_spec.bounded_policy is not None,
        steps=loop.steps,
        stopped_by=summary["stopped_by"],
        episodes=episodes,
        largest_return=np.abs(episodes["return"]).max(initial=logger.largest_return),
        entropies=logger.entropies,
        value_size=_value_size(actor, logger.last_point),
        best_return=loop.evaluator.best,
        last_evaluation=loop.final_evaluation,
        solved_at=getattr(declared, "reward_threshold", None),
        random=play(RandomPolicy(env_def.spec, actor.settings)) if length else None,
        final=functools.cache(lambda: play(greedy)),
        thompson=lambda: _thompson(env_def, actor.settings, play),
    )


def _value_size(actor: Actor, metrics: Mapping[str, float]) -> float:
    """In the reward's units. Q-values are logged in those, and the loss in the critic's own."""
    error = math.sqrt(abs(metrics.get("losses/value_loss", 0)))
    scale = max(float(network.value_scale.numpy()) for network in actor.networks)
    return max(scale * error, abs(metrics.get("diagnostics/q_value", 0)))


def _thompson(
    env_def: EnvDefinition, network: NetworkSettings, play: ComparisonPlay
) -> Played | None:
    if not env_def.family.is_meta_task and (env_def.is_shared or not network.meta):
        return None
    rule = rules_for(env_def, network.episodes_per_trial).get("thompson")
    return None if rule is None else play(rule)
