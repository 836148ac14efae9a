"""From settings to motives."""

from typing import Any

from tf_agents_lite.backend.seeds import derive_seed
from tf_agents_lite.backend.strategy import Strategy
from tf_agents_lite.config.algorithms import A2CSettings, Settings
from tf_agents_lite.intrinsic.base import Motive
from tf_agents_lite.intrinsic.diayn import DIAYN
from tf_agents_lite.intrinsic.forward import ForwardPrediction
from tf_agents_lite.intrinsic.icm import ICM
from tf_agents_lite.intrinsic.rnd import RND
from tf_agents_lite.networks.blocks import seeded
from tf_agents_lite.policies.actor import Actor

INTRINSIC: dict[str, Any] = {"rnd": RND, "icm": ICM, "diayn": DIAYN}


def motives_for(actor: Actor, settings: Settings, strategy: Strategy) -> dict[str, Motive]:
    motives: dict[str, Motive] = {}
    if not isinstance(settings, A2CSettings):
        return motives
    with strategy.scope(), seeded(derive_seed(settings.seed, "motives")):
        if settings.intrinsic in INTRINSIC:
            motives[settings.intrinsic] = INTRINSIC[settings.intrinsic](actor, settings, strategy)
        if settings.forward_loss_coef:
            motives["forward"] = ForwardPrediction(actor, settings)
    return motives
