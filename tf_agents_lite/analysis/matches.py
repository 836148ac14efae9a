"""Scores a policy against an opponent, from each seat of a game."""

import numpy as np

from tf_agents_lite.analysis.scoring import EvaluationSuite
from tf_agents_lite.analysis.scripted import with_scripted_seats
from tf_agents_lite.analysis.statistics import half_interval
from tf_agents_lite.analysis.teachers import Teacher
from tf_agents_lite.config.commands import EvalSettings
from tf_agents_lite.config.fields import Values
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.policies.actor import Actor
from tf_agents_lite.policies.collect_policy import ActorPolicy
from tf_agents_lite.policies.match import Match, returns_by_side
from tf_agents_lite.policies.random_policy import RandomPolicy
from tf_agents_lite.spaces import Arrays, EnvSpec
from tf_agents_lite.spaces.multi_agent import return_keys_of


def score_match(
    actor: Actor, opponent: Actor | Teacher | None, env_def: EnvDefinition, wanted: EvalSettings
) -> Values:
    """Like `score`, but the returns are those of the policy's own seat.

    An actor as `opponent` samples its actions, or else one game would repeat. None plays at random.
    """
    spec = env_def.spec
    at_random = RandomPolicy(spec, actor.settings)
    theirs = ActorPolicy(opponent) if isinstance(opponent, Actor) else at_random
    suite = EvaluationSuite(actor, env_def, wanted, len(spec.agents))
    if opponent and not isinstance(opponent, Actor):  # its moves replace the random ones
        suite.env_def = with_scripted_seats(suite.env_def, opponent)
    scores = suite.play(Match(spec, ActorPolicy(actor, actor.stochastic), theirs))
    copies = scores.trials % suite.settings.num_processes
    seats, own, others = returns_by_side(spec, scores.totals, copies)
    is_rival = _rivals(spec, scores.totals)[seats]
    totals = {"return": own, "length": scores.totals["length"]}
    totals["opponent_return"] = others.mean(1, where=is_rival)
    lead = own - others.max(1, initial=-np.inf, where=is_rival)
    by_seat = {
        str(agent): _returns(own[seats == number]) | _wins(lead[seats == number])
        for number, agent in enumerate(spec.agents)
        if number in seats
    }
    return suite.report(scores._replace(totals=totals)) | {"seats": by_seat} | _wins(lead)


def _rivals(spec: EnvSpec, totals: Arrays) -> np.ndarray:
    """`[agents, agents - 1]`: for each seat, which of the others play against it.

    Seats that had the same return in every game are a team, unless all seats had.
    """
    returns = np.stack([totals[key] for key in return_keys_of(spec.agents)], 1)
    differ = (returns[:, :, None] != returns[:, None, :]).any(0)
    is_other = ~np.eye(len(spec.agents), dtype=bool)
    return (differ if differ.any() else is_other)[is_other].reshape(len(spec.agents), -1)


def _returns(own: np.ndarray) -> Values:
    return {
        "episodes": len(own),
        "mean_return": float(own.mean()),
        "return_ci95": half_interval(own),
    }


def _wins(lead: np.ndarray) -> Values:
    """`lead` is how far each return was above the highest of any rival."""
    outcomes = {"wins": lead > 0, "draws": lead == 0, "losses": lead < 0}
    return {name: int(games.sum()) for name, games in outcomes.items()}
