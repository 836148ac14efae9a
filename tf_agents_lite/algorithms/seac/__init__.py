"""Shared-experience actor-critic (Christianos et al. 2020)."""

from dataclasses import dataclass

from tf_agents_lite.algorithms.base import Support
from tf_agents_lite.algorithms.on_policy.actor_critics import MultiAgentAlgorithm
from tf_agents_lite.config.fields import setting
from tf_agents_lite.config.needs import Need
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.errors import InputError

_PEERS = Need("a network for each agent", lambda settings, _: not settings.share_parameters)
_SHARING = Need("a sharing_weight above 0", lambda settings, _: settings.sharing_weight)


@dataclass(frozen=True)
class SEAC(MultiAgentAlgorithm):
    """SEAC"""

    support = Support(agents="several")

    # fmt: off
    sharing_weight: float = setting(
        1.0, "Weight of the losses on each other agent's experience; 0 is independent A2C.",
        low=0, high=1000, needs=[_PEERS], main=True)
    sharing_until: float | None = setting(
        0.3, "The share of the budget over which that weight falls to 0, so that agents can then "
        "take different roles; 'none' keeps it, as the paper does.", above=0, high=1,
        needs=[_PEERS, _SHARING])
    max_importance_weight: float | None = setting(
        1.0, "Truncate the weight of another agent's step at this; 'none' leaves it whole, as the "
        "paper does.", above=0, needs=[_PEERS])
    # fmt: on

    def check_settings(self, env_def: EnvDefinition) -> None:
        super().check_settings(env_def)
        # Its memory of a peer would run on through the padding after that one's moves.
        if env_def.spec.takes_turns and self.memory != "none" and not self.share_parameters:
            raise InputError("seac cannot have memory where agents take turns. Use --algo=ppo.")
