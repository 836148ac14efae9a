"""The bases of algorithms that learn from each rollout once, and then discard it."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from tf_agents_lite.algorithms.base import Algorithm, Conditions, MemoryNeed, Support
from tf_agents_lite.algorithms.on_policy.multi_agent_settings import MultiAgentSettings
from tf_agents_lite.config import cluster
from tf_agents_lite.config.fields import setting
from tf_agents_lite.config.settings import SCHEDULES
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.errors import InputError, refuse_obstacles
from tf_agents_lite.intrinsic.settings import IntrinsicSettings, skill_conditions
from tf_agents_lite.networks.architecture import HeadSpec

if TYPE_CHECKING:
    from tf_agents_lite.backend.strategy import Strategy
    from tf_agents_lite.intrinsic.base import AuxiliaryLoss
    from tf_agents_lite.networks.network import Network
    from tf_agents_lite.policies.actor import Actor
    from tf_agents_lite.training.learner import Learner

_WARMUP_SHARE = 0.01  # the most that RND's warm-up may add to the budget, unasked


@dataclass(frozen=True)
class OnPolicyAlgorithm(Algorithm):
    """On-policy algorithms and behaviour cloning"""

    # fmt: off
    critic_learning_rate: float | None = setting(
        None, "A separate rate for the weights that only the critic uses. If you set "
        "learning_rate, the preset's critic rate is dropped and both use yours.",
        low=0, high=1000, needs="critic_rate")
    entropy_coef: float = setting(0.0, "Weight of the entropy bonus.", low=0)
    entropy_schedule: str = setting(
        "constant", "How entropy_coef falls to 0 over the budget.", choices=SCHEDULES)
    value_loss_coef: float = setting(
        0.5, "Weight of the critic's mean squared error.", low=0, needs="critic")
    normalize_advantages: bool = setting(
        True, "Standardise each rollout's advantages.", needs="online")
    learning_signal: str = setting(
        "reward", "'regret' learns from the chosen arm's true mean less the best one's, which "
        "only a simulator knows. The policy never sees it.",
        choices=("reward", "regret"), needs="arms")
    progressive_from: str | None = setting(
        None, "Freeze this run's columns, and train a new one that can draw on them.")
    # fmt: on

    @property
    def origin(self) -> str | None:
        if self.init_from and self.progressive_from:
            raise InputError("Give either --init_from or --progressive_from.")
        return self.init_from or self.progressive_from

    @property
    def has_bonus(self) -> bool:
        """Whether it is paid for exploring, beside the task's reward."""
        return False

    def auxiliary_losses(self, network: Network, strategy: Strategy) -> dict[str, AuxiliaryLoss]:
        """Return the intrinsic rewards and other losses that train beside the agent's, by name."""
        return {}

    def make_learner(self, actor: Actor, strategy: Strategy, env_def: EnvDefinition) -> Learner:
        from tf_agents_lite.algorithms.on_policy.factory import on_policy_learner

        return on_policy_learner(actor, self, strategy, env_def)


@dataclass(frozen=True)
class GAEAlgorithm(OnPolicyAlgorithm):
    """A2C, A3C, PPO and SEAC"""

    search_space = Algorithm.search_space | {
        "gae_lambda": [0.8, 0.9, 0.95, 1.0],
        "entropy_coef": {"low": 1e-4, "high": 0.05, "log": True},
        "num_steps": [8, 16, 32, 64],
    }

    gae_lambda: float = setting(0.95, "Lambda of generalised advantage estimation.", low=0, high=1)


@dataclass(frozen=True)
class MinibatchAlgorithm(OnPolicyAlgorithm):
    """PPO and behaviour cloning"""

    num_minibatches: int = setting(
        4, "Gradient steps in each pass. With memory, each takes whole sequences.", low=1
    )

    def resolve_defaults(self, env_def: EnvDefinition, chosen: Container[str]) -> dict[str, Any]:
        values = super().resolve_defaults(env_def, chosen)
        if "num_minibatches" not in chosen:
            values["num_minibatches"] = min(self.num_minibatches, self._shuffled_units)
        return values

    def check_settings(self, env_def: EnvDefinition) -> None:
        super().check_settings(env_def)
        units, place = self._shuffled_units, cluster.current()
        if self.num_minibatches > units:
            unit = "steps" if self.memory == "none" else "sequences (one per environment)"
            raise InputError(f"num_minibatches may be at most a rollout's {units} {unit}.")
        if self.num_minibatches > (most := units // (place.workers if place else self.num_devices)):
            raise InputError(
                f"num_minibatches may be at most {most}, for each replica to have a part."
            )

    def memory_need(self, env_def: EnvDefinition, observation_bytes: int) -> MemoryNeed:
        return MemoryNeed(self.rollout_size / self.num_minibatches)

    @property
    def _shuffled_units(self) -> int:
        return self.num_processes * (self.num_steps if self.memory == "none" else 1)


@dataclass(frozen=True)
class ExploringAlgorithm(IntrinsicSettings, MultiAgentSettings, GAEAlgorithm):
    """One that takes the intrinsic rewards."""

    support = Support(distribute=True)

    @property
    def head_spec(self) -> HeadSpec:
        skills = self.num_skills if self.intrinsic == "diayn" else 0
        # Until a reward is found, the untrained critic's noise would drown a bonus.
        value_gain = 0.01 if self.has_bonus else 1.0
        is_rnd, heads = self.intrinsic == "rnd", super().head_spec
        return replace(heads, intrinsic_value=is_rnd, skills=skills, value_gain=value_gain)

    @property
    def has_bonus(self) -> bool:
        return self.intrinsic in ("rnd", "icm", "episodic")

    def adapted_env(self, env_def: EnvDefinition) -> EnvDefinition:
        env_def = super().adapted_env(env_def)
        counts_places = self.intrinsic == "rnd" and self.env_backend != "atari"
        return env_def.family.with_exploration_counts(env_def) if counts_places else env_def

    def resolve_defaults(self, env_def: EnvDefinition, chosen: Container[str]) -> dict[str, Any]:
        values = super().resolve_defaults(env_def, chosen)
        if self.has_bonus and self.extrinsic_coef is None:
            values["extrinsic_coef"] = 2.0 if self.intrinsic == "rnd" else 1.0
        if self.intrinsic in ("rnd", "icm") and "episodic_novelty" not in chosen:
            values["episodic_novelty"] = True  # or a loop of two novel steps pays for ever
        if self.intrinsic == "rnd" and "rnd_warmup_steps" not in chosen:
            rollouts = -(-self.rnd_warmup_steps // self.rollout_size)
            if rollouts > _WARMUP_SHARE * self.total_updates:
                values["rnd_warmup_steps"] = 0
        if self.has_bonus and "intrinsic_coef" not in chosen:
            values["intrinsic_coef"] = 0.1
        if self.has_bonus and env_def.spec.choices and "entropy_coef" not in chosen:
            # A bonus teaches it to avoid actions that change nothing, and until the right moment
            # the action that ends the task may be one of those.
            values["entropy_coef"] = max(self.entropy_coef, 0.04)
        if self.intrinsic == "diayn" and "entropy_coef" not in chosen:
            values["entropy_coef"] = 0.1  # with less, two skills can settle on the same states
        if self.intrinsic != "none" and "network" not in chosen:
            values["network"] = "plain"
        return values

    def setting_conditions(self) -> Conditions:
        kind = self.intrinsic
        own = {
            "intrinsic": (kind != "none", "--intrinsic"),
            "curiosity": (self.has_bonus, "--intrinsic=rnd, icm or episodic"),
            "prediction": (kind in ("rnd", "icm"), "--intrinsic=rnd or icm"),
            "rnd": (kind == "rnd", "--intrinsic=rnd"),
            "icm": (kind == "icm", "--intrinsic=icm"),
        }
        return super().setting_conditions() | skill_conditions(kind) | own

    def check_settings(self, env_def: EnvDefinition) -> None:
        super().check_settings(env_def)
        one_agent = {"an environment with one agent": env_def.spec.agents}
        if self.intrinsic != "none":
            refuse_obstacles("intrinsic", one_agent | {"--network=plain": self.network != "plain"})
        if self.forward_loss_coef:
            refuse_obstacles("forward_loss_coef", one_agent)

    def auxiliary_losses(self, network: Network, strategy: Strategy) -> dict[str, AuxiliaryLoss]:
        from tf_agents_lite.intrinsic.registry import auxiliary_losses

        return auxiliary_losses(network, self, strategy)
