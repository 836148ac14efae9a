"""From settings to intrinsic rewards and auxiliary losses."""

from tf_agents_lite.backend.keras_state import seeded
from tf_agents_lite.backend.seeds import derive_seed
from tf_agents_lite.backend.strategy import Strategy
from tf_agents_lite.intrinsic.base import AuxiliaryLoss
from tf_agents_lite.intrinsic.bonus import EpisodicBonus
from tf_agents_lite.intrinsic.diayn import DIAYN
from tf_agents_lite.intrinsic.forward import ForwardPrediction
from tf_agents_lite.intrinsic.icm import ICM
from tf_agents_lite.intrinsic.rnd import RND
from tf_agents_lite.intrinsic.settings import IntrinsicSettings
from tf_agents_lite.networks.network import Network

INTRINSIC_REWARDS = {"rnd": RND, "icm": ICM, "episodic": EpisodicBonus, "diayn": DIAYN}


def auxiliary_losses(
    network: Network, settings: IntrinsicSettings, strategy: Strategy
) -> dict[str, AuxiliaryLoss]:
    parts: dict[str, AuxiliaryLoss] = {}
    # The stream's label decides the first weights, so it must stay.
    with strategy.scope(), seeded(derive_seed(settings.seed, "motives")):
        if kind := INTRINSIC_REWARDS.get(settings.intrinsic):
            parts[settings.intrinsic] = kind(network, settings, strategy)
        if settings.forward_loss_coef:
            parts["forward"] = ForwardPrediction(network, settings, strategy)
    return parts
