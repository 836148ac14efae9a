"""The settings of intrinsic rewards and auxiliary losses."""

from collections.abc import Mapping
from dataclasses import dataclass

from tf_agents_lite.config.fields import setting
from tf_agents_lite.config.learning import SCHEDULES, GAESettings, NeuralSettings
from tf_agents_lite.config.needs import ONE_AGENT, Need, choice
from tf_agents_lite.config.network import PLAIN
from tf_agents_lite.networks.architecture import SKILL, OneHot

_BONUS = choice("intrinsic", "rnd", "icm", "episodic")
_FEATURES = Need(
    "an encoder or dense layers", lambda settings, task: settings.hidden_sizes or task.has_images
)
_INTRINSIC = Need("--intrinsic", lambda settings, _: settings.intrinsic != "none")
_RND = choice("intrinsic", "rnd")

# fmt: off


@dataclass(frozen=True)
class SkillSettings(NeuralSettings):
    """Skills, for A2C, PPO and SAC"""

    intrinsic: str = setting(
        "none", "'diayn' learns skills that can be told apart, in place of the task.",
        choices=("none", "diayn"))
    num_skills: int = setting(
        8, "How many skills DIAYN learns.", low=2, high=256, needs=[choice("intrinsic", "diayn")])

    @property
    def learns_from_reward(self) -> bool:
        return self.intrinsic != "diayn"

    @property
    def conditioning(self) -> Mapping[str, OneHot]:
        return {SKILL: OneHot(self.num_skills)} if self.intrinsic == "diayn" else {}


@dataclass(frozen=True)
class IntrinsicSettings(SkillSettings, GAESettings):
    """Exploration, for A2C and PPO"""

    intrinsic: str = setting(
        "none", "A reward of the agent's own: for novelty (rnd), for surprise (icm), for an "
        "episode's first visits (episodic), or for skills that can be told apart (diayn).",
        choices=("none", "rnd", "icm", "episodic", "diayn"), main=True)
    intrinsic_coef: float = setting(
        1.0, "Weight of that reward, once normalised; for rnd, of its advantages. rnd, icm and "
        "episodic lower the default to 0.1.", low=0, needs=[_INTRINSIC])
    intrinsic_schedule: str = setting(
        "linear", "How a bonus falls to 0 over the budget, so that the final policy is the task's.",
        choices=SCHEDULES, needs=[_BONUS])
    episodic_novelty: bool = setting(
        False, "Pay that bonus only when an episode first sees an observation. rnd and icm turn "
        "this on.",
        needs=[choice("intrinsic", "rnd", "icm")])
    extrinsic_coef: float | None = setting(
        None, "Weight of the environment's reward; 0 turns it off. Default: 2 for rnd, else 1.",
        low=0, needs=[_BONUS], unset="auto")
    intrinsic_gamma: float = setting(
        0.99, "The discount of RND's stream, which runs on across episodes.",
        low=0, high=0.9999, needs=[_RND])
    rnd_warmup_steps: int = setting(
        2048, "Steps of the untrained policy that give RND its first observation statistics, "
        "beside the budget. Left out if they would add over 1%.", low=0, high=10**7, needs=[_RND])
    rnd_train_share: float = setting(
        0.25, "The share of samples that RND's predictor trains on.", above=0, high=1, needs=[_RND])
    icm_forward_weight: float = setting(
        0.2, "The forward model's share of ICM's loss; the inverse model has the rest.",
        above=0, high=1, needs=[choice("intrinsic", "icm")])
    forward_loss_coef: float = setting(
        0.0, "Weight of an auxiliary loss: predicting the policy's own next features from the "
        "present ones and the action.", low=0, needs=[PLAIN, _FEATURES, ONE_AGENT])

    @property
    def has_bonus(self) -> bool:
        """Whether it is paid for exploring, beside the task's reward."""
        return self.intrinsic in ("rnd", "icm", "episodic")
