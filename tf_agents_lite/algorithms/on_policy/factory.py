"""Chooses the on-policy learner that suits a run."""

from typing import Any

from tf_agents_lite.algorithms.on_policy import OnPolicyAlgorithm
from tf_agents_lite.algorithms.on_policy.learner import OnPolicyLearner
from tf_agents_lite.algorithms.on_policy.multi_agent import MultiAgentLearner
from tf_agents_lite.algorithms.on_policy.self_play import SelfPlayLearner
from tf_agents_lite.backend.strategy import Strategy
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.errors import notice
from tf_agents_lite.training.learner import Learner


def on_policy_learner(
    actor: Any, settings: OnPolicyAlgorithm, strategy: Strategy, env_def: EnvDefinition
) -> Learner:
    """Return the learner for one agent, or for several."""
    random_layers = actor.networks[0].random_layers()
    if random_layers and settings.load_agent_class().uses_probability_ratio:
        notice(
            f"{type(random_layers[0]).__name__} stays off: {settings.algo} compares the "
            "probabilities of actions before and after learning, which noise would spoil. "
            "a2c, bc and the off-policy algorithms train with it."
        )
    if settings.plays_against_itself:
        return SelfPlayLearner(actor, settings, strategy, env_def)
    kind = MultiAgentLearner if actor.spec.agents else OnPolicyLearner
    return kind(actor, settings, strategy, env_def)
