"""Scores a policy against an opponent, from each seat of a game."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tf_agents_lite.analysis.scoring import EvaluationSuite, figures_of
from tf_agents_lite.analysis.statistics import half_interval
from tf_agents_lite.config.commands import EvalSettings
from tf_agents_lite.data import CollectPolicy
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.policies.actor import Actor
from tf_agents_lite.policies.collect_policy import ActorPolicy
from tf_agents_lite.policies.match import Match, for_every_seat, returns_by_side
from tf_agents_lite.policies.random_policy import RandomPolicy
from tf_agents_lite.spaces import Arrays, EnvSpec
from tf_agents_lite.spaces.multi_agent import return_keys_of


def score_match(
    actor: Actor,
    opponent: Actor | None,
    env_def: EnvDefinition,
    wanted: EvalSettings,
    episodes: int,
    files: Mapping,
) -> dict[str, Any]:
    """Like `score`, but the returns are those of the policy's own seat.

    The `opponent` samples its actions, or else one game would repeat. None plays at random.
    """
    spec = env_def.spec
    theirs: CollectPolicy = RandomPolicy(spec, actor.settings)
    if opponent is not None:
        theirs = ActorPolicy(opponent)
    match = Match(spec, ActorPolicy(actor, actor.stochastic), theirs)
    is_watched = bool(wanted.render or wanted.record or wanted.record_observations)
    episodes = episodes if is_watched else for_every_seat(episodes, spec)
    suite = EvaluationSuite(actor, env_def, wanted, episodes, is_watched, len(spec.agents))
    size = suite.settings.num_processes
    scores = suite.scores("agent", match, [])
    seats, own, others = returns_by_side(spec, scores.totals, scores.trials % size)
    is_rival = _rivals(spec, scores.totals)[seats]
    totals = {"return": own, "length": scores.totals["length"]}
    totals["opponent_return"] = others.mean(1, where=is_rival)
    lead = own - others.max(1, initial=-np.inf, where=is_rival)
    by_seat = {
        str(agent): _outcomes(own[seats == number], lead[seats == number])
        for number, agent in enumerate(spec.agents)
        if number in seats
    }
    return figures_of(scores._replace(totals=totals)) | {
        "seats": by_seat,
        **{name: sum(x[name] for x in by_seat.values()) for name in ("wins", "draws", "losses")},
        "env_backend": suite.settings.env_backend,
        "baselines": None,
        "files": {name: str(path) for name, path in files.items()},
    }


def _rivals(spec: EnvSpec, totals: Arrays) -> np.ndarray:
    """`[agents, agents - 1]`: for each seat, which of the others play against it.

    Seats that had the same return in every game are a team, unless all seats had.
    """
    returns = np.stack([totals[key] for key in return_keys_of(spec.agents)], 1)
    differ = (returns[:, :, None] != returns[:, None, :]).any(0)
    is_other = ~np.eye(len(spec.agents), dtype=bool)
    return (differ if differ.any() else is_other)[is_other].reshape(len(spec.agents), -1)


def _outcomes(own: np.ndarray, lead: np.ndarray) -> dict[str, Any]:
    """`lead` is how far the return was above the highest of any rival."""
    return {
        "episodes": len(own),
        "mean_return": float(own.mean()),
        "return_ci95": half_interval(own),
        "wins": int((lead > 0).sum()),
        "draws": int((lead == 0).sum()),
        "losses": int((lead < 0).sum()),
    }
