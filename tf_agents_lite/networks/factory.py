"""Makes the network that an architecture describes."""

import functools
from collections.abc import Callable

from tf_agents_lite.backend.keras_state import seeded
from tf_agents_lite.networks.actor_critic import ActorCriticNetwork, QNetwork
from tf_agents_lite.networks.architecture import (
    ActorCritic,
    Architecture,
    QValues,
    RewardModel,
    TwinCritics,
)
from tf_agents_lite.networks.armwise import ArmwiseNetwork
from tf_agents_lite.networks.custom import CustomEncoders
from tf_agents_lite.networks.linear_head import LinearHeadNetwork
from tf_agents_lite.networks.network import Network
from tf_agents_lite.networks.posterior import posterior_network
from tf_agents_lite.networks.residual import ResidualNetwork
from tf_agents_lite.networks.twin_critic import TwinCriticNetwork

# By the kind of outputs, and the setting `network`.
_NETWORKS: dict[tuple[type, str], Callable[[Architecture, CustomEncoders], Network]] = {
    (ActorCritic, "plain"): ActorCriticNetwork,
    (ActorCritic, "armwise"): ArmwiseNetwork,
    (ActorCritic, "posterior"): posterior_network,
    (QValues, "plain"): QNetwork,
    (RewardModel, "plain"): LinearHeadNetwork,
    (TwinCritics, "plain"): TwinCriticNetwork,
}


def make_network(architecture: Architecture, custom: CustomEncoders, seed: int) -> Network:
    kind = _NETWORKS[type(architecture.outputs), architecture.settings.network]
    with seeded(seed):
        if kind is TwinCriticNetwork and architecture.previous is not None:
            return ResidualNetwork(architecture, custom, functools.partial(make_network, seed=0))
        return kind(architecture, custom)
