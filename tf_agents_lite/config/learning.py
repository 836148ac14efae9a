"""The settings of learning by gradients, in groups."""

from dataclasses import dataclass
from importlib import metadata
from typing import Any

from tf_agents_lite.config.fields import setting
from tf_agents_lite.config.needs import ATARI, ONLINE, Need, flag
from tf_agents_lite.config.network import LayerSettings, MemorySettings, SpaceSettings
from tf_agents_lite.config.settings import BaseSettings, Origin
from tf_agents_lite.errors import InputError

SCHEDULES = ("constant", "linear", "cosine", "cooldown")
KERAS_SCHEDULES = (
    "cosinedecay", "cosinedecayrestarts", "exponentialdecay", "inversetimedecay",
    "piecewiseconstantdecay", "polynomialdecay",
)  # fmt: skip
OPTIMIZERS: tuple[str, ...] = (
    "adam", "rmsprop", "sgd", "adamw", "adadelta", "adafactor", "adagrad", "adamax", "ftrl", "lamb",
    "lion", "muon", "nadam",
)  # fmt: skip
if not any(x.version.startswith(("3.12.", "3.13.")) for x in metadata.distributions(name="keras")):
    OPTIMIZERS += ("schedulefreeadamw",)  # new in Keras 3.14

OWN_RATE = Need(
    "no Keras schedule, which gives the rate itself",
    lambda settings, _: not settings.has_keras_schedule,
)
_ARMS = Need("a built-in bandit, or one whose info holds means", lambda _, task: task.has_arms)
_CRITIC = Need(
    "a critic, which --nobaseline removes", lambda settings, _: settings.outputs.has_critic
)
_KERAS_SCHEDULE = Need(
    "a Keras learning_rate_schedule", lambda settings, _: settings.has_keras_schedule
)
_ORIGIN = Need("--init_from or --progressive_from", lambda settings, _: settings.origin)
_REWARD = Need(
    "a run that learns from the environment's reward",
    lambda settings, _: settings.learns_from_reward,
)

# fmt: off


@dataclass(frozen=True)
class RewardSettings:
    """Rewards"""

    gamma: float = setting(0.99, "The discount.", low=0, high=1, main=True, variable=True)
    normalize_rewards: bool = setting(
        True, "Divide rewards by the running standard deviation of the discounted return; for SAC "
        "and TD3, by a third of a typical return; else with a replay, by the root mean square of "
        "the rewards that are not 0. A large constant in them is first removed, unless episodes "
        "can end early.", needs=[_REWARD])
    clip_rewards: bool = setting(
        False, "Learn from rewards clipped to [-1, 1].", needs=[_REWARD])
    end_on_life_loss: bool = setting(
        False, "Learn as if each lost life ended the game.", needs=[ATARI])


@dataclass(frozen=True)
class OptimizerSettings:
    """The optimizer"""

    learning_rate: float = setting(
        3e-4, "The optimizer's rate.", low=0, high=1000, needs=[OWN_RATE], main=True,
        variable=True)
    learning_rate_schedule: str = setting(
        "linear", "How the rates fall to 0 over the budget; 'cooldown' holds them until its last "
        "third. Or, in place of learning_rate, a Keras schedule that counts gradient steps.",
        choices=SCHEDULES + KERAS_SCHEDULES, importable=True)
    schedule_kwargs: dict[str, Any] = setting(
        {}, 'The Keras schedule\'s arguments, such as "{initial_learning_rate: 1e-3, decay_steps: '
        '5000}".', needs=[_KERAS_SCHEDULE])
    optimizer: str = setting(
        "adam", "A Keras optimizer, or module:Name for your own class.",
        choices=OPTIMIZERS, importable=True)
    optimizer_kwargs: dict[str, Any] = setting(
        {}, 'Its arguments, such as "{momentum: 0.9}".')
    weight_decay: float | None = setting(
        None, "Decoupled weight decay, as Keras applies it. Default: the optimizer's own.",
        low=0, high=1000)
    max_grad_norm: float | None = setting(
        0.5, "Clip the gradients' global norm to this; 'none' for no clipping.", above=0,
        variable=True)

    @property
    def adam_epsilon(self) -> float:
        return 1e-5

    @property
    def has_keras_schedule(self) -> bool:
        return self.learning_rate_schedule not in SCHEDULES

    @property
    def has_optimizer_options(self) -> bool:
        return bool(self.optimizer_kwargs or self.weight_decay)


@dataclass(frozen=True)
class TransferSettings:
    """Starting from another run"""

    init_from: str | None = setting(
        None, "Start from this run's weights and normalisers, with a new optimizer.", main=True)
    checkpoint: str = setting(
        "final", "Which of that run's policies: final (the latest), best, or a checkpoint's step.",
        needs=[_ORIGIN])
    skill: str | None = setting(
        None, "Which of a DIAYN run's skills to start from: its number, or 'best' on this task.",
        needs=[flag("init_from")])


@dataclass(frozen=True)
class NeuralSettings(
    TransferSettings, OptimizerSettings, RewardSettings, MemorySettings, SpaceSettings,
    LayerSettings, BaseSettings,
):
    """What every algorithm takes that trains a network by gradients."""

    @property
    def discount(self) -> float:
        return self.gamma

    @property
    def origin(self) -> Origin | None:
        if self.init_from is None:
            return None
        return Origin(self.init_from, self.checkpoint, self.skill, False, self.normalize_rewards)

    @property
    def removes_reward_offset(self) -> bool:
        return self.normalize_rewards and not self.clip_rewards and self.preprocessing_version > 2


@dataclass(frozen=True)
class PolicyGradientSettings(NeuralSettings):
    """On-policy algorithms and behaviour cloning"""

    critic_learning_rate: float | None = setting(
        None, "A separate rate for the weights that only the critic uses. If you set "
        "learning_rate, the preset's critic rate is dropped and both use yours.",
        low=0, high=1000, needs=[OWN_RATE, _CRITIC], variable=True)
    entropy_coef: float = setting(
        0.0, "Weight of the entropy bonus.", low=0, main=True, variable=True)
    entropy_schedule: str = setting(
        "constant", "How entropy_coef falls to 0 over the budget.", choices=SCHEDULES)
    value_loss_coef: float = setting(
        0.5, "Weight of the critic's mean squared error.", low=0, needs=[_CRITIC], variable=True)
    normalize_advantages: bool = setting(
        True, "Standardise each rollout's advantages.", needs=[ONLINE])
    learning_signal: str = setting(
        "reward", "'regret' learns from the chosen arm's true mean less the best one's, which "
        "only a simulator knows. The policy never sees it.",
        choices=("reward", "regret"), needs=[_ARMS])
    progressive_from: str | None = setting(
        None, "Freeze this run's columns, and train a new one that can draw on them.")

    @property
    def origin(self) -> Origin | None:
        if self.progressive_from is None:
            return super().origin
        if self.init_from is not None:
            raise InputError("Give either --init_from or --progressive_from.")
        return Origin(self.progressive_from, self.checkpoint, None, True, self.normalize_rewards)

    @property
    def learns_from_regret(self) -> bool:
        return self.learning_signal == "regret"


@dataclass(frozen=True)
class GAESettings(PolicyGradientSettings):
    """A2C, A3C, PPO and SEAC"""

    gae_lambda: float = setting(
        0.95, "Lambda of generalised advantage estimation.", low=0, high=1, main=True,
        variable=True)
