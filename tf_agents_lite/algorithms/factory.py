"""Makes the `Learner` of an algorithm."""

from typing import Any

from tf_agents_lite.algorithms.on_policy.agent import Agent
from tf_agents_lite.algorithms.on_policy.learner import OnPolicyLearner
from tf_agents_lite.algorithms.on_policy.multi_agent import MultiAgentLearner
from tf_agents_lite.algorithms.on_policy.self_play import SelfPlayLearner
from tf_agents_lite.algorithms.registry import entry_of
from tf_agents_lite.backend import runtime
from tf_agents_lite.backend.strategy import Strategy
from tf_agents_lite.config.settings import BaseSettings
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.errors import notice
from tf_agents_lite.policies.actor import Actor
from tf_agents_lite.training.learner import Learner


def make_learner(
    actor: Actor, settings: BaseSettings, strategy: Strategy, env_def: EnvDefinition
) -> Learner:
    """An on-policy `Agent` is given to the learner for one agent, for several, or for self-play."""
    agent: Any = entry_of(settings.algo).agent
    agent = runtime.import_object(agent) if isinstance(agent, str) else agent
    kind, parts = agent, []
    if isinstance(agent, type) and issubclass(agent, Agent):
        kind, parts = MultiAgentLearner if actor.spec.agents else OnPolicyLearner, [agent]
        kind = SelfPlayLearner if settings.plays_against_itself else kind
        if agent.uses_probability_ratio and (random := actor.networks[0].random_layers()):
            notice(
                f"{type(random[0]).__name__} stays off: {settings.algo} compares the "
                "probabilities of actions before and after learning, which noise would spoil. "
                "a2c, bc and the off-policy algorithms train with it."
            )
    learner: Learner = kind(actor, settings, strategy, env_def, *parts)
    return learner
