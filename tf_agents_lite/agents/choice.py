"""From an algorithm's name to its method."""

from typing import Any

from tf_agents_lite import runtime
from tf_agents_lite.agents.a2c import A2C
from tf_agents_lite.agents.base import Agent
from tf_agents_lite.agents.bc import Cloning, Imitator
from tf_agents_lite.agents.dqn import DQN
from tf_agents_lite.agents.method import Method
from tf_agents_lite.agents.multi_agent import MultiAgent
from tf_agents_lite.agents.on_policy import OnPolicy
from tf_agents_lite.agents.ppo import PPO
from tf_agents_lite.agents.reinforce import Reinforce
from tf_agents_lite.agents.seac import SEAC
from tf_agents_lite.config.algorithms import BCSettings, DQNSettings
from tf_agents_lite.envs.task import Task
from tf_agents_lite.networks.actor import Actor
from tf_agents_lite.networks.crew import Crew
from tf_agents_lite.ops.team import Team

AGENTS: dict[str, type[Agent]] = {
    "a2c": A2C,
    "a3c": A2C,
    "ppo": PPO,
    "reinforce": Reinforce,
    "seac": SEAC,
}


def method_for(actor: Actor, settings: Any, team: Team, task: Task) -> Method:
    if isinstance(settings, DQNSettings):
        return DQN(actor, settings, team, task.own_stack)
    if isinstance(settings, BCSettings):
        return OnPolicy(actor, settings, team, Cloning, Imitator)
    agent = AGENTS.get(settings.algo) or runtime.import_object(settings.algo)
    if isinstance(actor, Crew):
        return MultiAgent(actor, settings, team, agent)
    return OnPolicy(actor, settings, team, agent)
