"""From settings to motives."""

from typing import Any

from tf_agents_lite.config.algorithms import A2CSettings, Settings
from tf_agents_lite.networks.actor import Actor
from tf_agents_lite.networks.blocks import seeded
from tf_agents_lite.ops.team import Team
from tf_agents_lite.rewards.diayn import DIAYN
from tf_agents_lite.rewards.forward import ForwardPrediction
from tf_agents_lite.rewards.icm import ICM
from tf_agents_lite.rewards.motive import Motive
from tf_agents_lite.rewards.rnd import RND
from tf_agents_lite.seeds import derive_seed

INTRINSIC: dict[str, Any] = {"rnd": RND, "icm": ICM, "diayn": DIAYN}


def motives_for(actor: Actor, settings: Settings, team: Team) -> dict[str, Motive]:
    motives: dict[str, Motive] = {}
    if not isinstance(settings, A2CSettings):
        return motives
    with team.scope(), seeded(derive_seed(settings.seed, "motives")):
        if settings.intrinsic in INTRINSIC:
            motives[settings.intrinsic] = INTRINSIC[settings.intrinsic](actor, settings, team)
        if settings.forward_loss_coef:
            motives["forward"] = ForwardPrediction(actor, settings)
    return motives
