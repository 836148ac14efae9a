"""The settings of intrinsic rewards and auxiliary losses."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from tf_agents_lite.config.fields import setting
from tf_agents_lite.config.settings import SCHEDULES, BaseSettings


def skill_conditions(intrinsic: str) -> dict[str, tuple[bool, str]]:
    """What settings may need of the setting `intrinsic`, in any algorithm that has DIAYN."""
    unused = "the environment's reward, which DIAYN does not learn from"
    is_on = intrinsic == "diayn"
    return {"diayn": (is_on, "--intrinsic=diayn"), "env_reward": (not is_on, unused)}


# fmt: off


@dataclass(frozen=True)
class IntrinsicSettings(BaseSettings):
    """Exploration, for A2C and PPO"""

    # Those algorithms declare these:
    if TYPE_CHECKING:
        gae_lambda: float = 0.95
        value_loss_coef: float = 0.5

    intrinsic: str = setting(
        "none", "A reward of the agent's own: for novelty (rnd), for surprise (icm), for an "
        "episode's first visits (episodic), or for skills that can be told apart (diayn).",
        choices=("none", "rnd", "icm", "episodic", "diayn"))
    intrinsic_coef: float = setting(
        1.0, "Weight of that reward, once normalised; for rnd, of its advantages. rnd, icm and "
        "episodic lower the default to 0.1.", low=0, needs="intrinsic")
    intrinsic_schedule: str = setting(
        "linear", "How a bonus falls to 0 over the budget, so that the final policy is the task's.",
        choices=SCHEDULES, needs="curiosity")
    episodic_novelty: bool = setting(
        False, "Pay that bonus only when an episode first sees an observation. rnd and icm turn "
        "this on.",
        needs="prediction")
    extrinsic_coef: float | None = setting(
        None, "Weight of the environment's reward; 0 turns it off. Default: 2 for rnd, else 1.",
        low=0, needs="curiosity", unset="auto")
    intrinsic_gamma: float = setting(
        0.99, "The discount of RND's stream, which runs on across episodes.",
        low=0, high=0.9999, needs="rnd")
    rnd_warmup_steps: int = setting(
        2048, "Steps of the untrained policy that give RND its first observation statistics, "
        "beside the budget. Left out if they would add over 1%.", low=0, high=10**7, needs="rnd")
    rnd_train_share: float = setting(
        0.25, "The share of samples that RND's predictor trains on.", above=0, high=1, needs="rnd")
    icm_forward_weight: float = setting(
        0.2, "The forward model's share of ICM's loss; the inverse model has the rest.",
        above=0, high=1, needs="icm")
    num_skills: int = setting(8, "How many skills DIAYN learns.", low=2, high=256, needs="diayn")
    forward_loss_coef: float = setting(
        0.0, "Weight of an auxiliary loss: predicting the policy's own next features from the "
        "present ones and the action.", low=0, needs="features")
