"""From an algorithm's name to its method."""

from typing import Any

from tf_agents_lite.algorithms.a2c import A2C
from tf_agents_lite.algorithms.agent import Agent
from tf_agents_lite.algorithms.bc import Cloning, Imitator
from tf_agents_lite.algorithms.dqn import DQN
from tf_agents_lite.algorithms.method import Method
from tf_agents_lite.algorithms.multi_agent import MultiAgent
from tf_agents_lite.algorithms.on_policy import OnPolicy
from tf_agents_lite.algorithms.ppo import PPO
from tf_agents_lite.algorithms.reinforce import Reinforce
from tf_agents_lite.algorithms.seac import SEAC
from tf_agents_lite.backend import runtime
from tf_agents_lite.backend.strategy import Strategy
from tf_agents_lite.config.algorithms import BCSettings, DQNSettings
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.policies.actor import Actor
from tf_agents_lite.policies.multi_agent import MultiAgentActor

AGENTS: dict[str, type[Agent]] = {
    "a2c": A2C,
    "a3c": A2C,
    "ppo": PPO,
    "reinforce": Reinforce,
    "seac": SEAC,
}


def method_for(actor: Actor, settings: Any, strategy: Strategy, env_def: EnvDefinition) -> Method:
    if isinstance(settings, DQNSettings):
        return DQN(actor, settings, strategy, env_def.family.stacked_frames)
    if isinstance(settings, BCSettings):
        return OnPolicy(actor, settings, strategy, Cloning, Imitator)
    agent = AGENTS.get(settings.algo) or runtime.import_object(settings.algo)
    if isinstance(actor, MultiAgentActor):
        return MultiAgent(actor, settings, strategy, agent)
    return OnPolicy(actor, settings, strategy, agent)
