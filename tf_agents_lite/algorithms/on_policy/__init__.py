"""The bases of algorithms that learn from each rollout once, and then discard it."""

from collections.abc import Container
from dataclasses import dataclass

from gymnasium import spaces

from tf_agents_lite.algorithms import meta_rule
from tf_agents_lite.algorithms.base import MemoryNeed, NeuralAlgorithm, Trial
from tf_agents_lite.config import cluster
from tf_agents_lite.config.fields import Values, setting
from tf_agents_lite.config.learning import GAESettings, PolicyGradientSettings
from tf_agents_lite.config.network import ActorSettings, GaussianSettings, SharingSettings
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.errors import InputError, refuse_obstacles
from tf_agents_lite.intrinsic.settings import IntrinsicSettings
from tf_agents_lite.networks.architecture import ActorCritic
from tf_agents_lite.spaces import EnvSpec


@dataclass(frozen=True)
class OnPolicyAlgorithm(
    PolicyGradientSettings, SharingSettings, GaussianSettings, ActorSettings, NeuralAlgorithm
):
    """The settings of an on-policy algorithm."""

    @property
    def outputs(self) -> ActorCritic:
        return ActorCritic()

    @property
    def intrinsic_settings(self) -> IntrinsicSettings | None:
        """Those of the intrinsic rewards and auxiliary losses that train beside it, if any can."""
        return None

    def meta_defaults(
        self, spec: EnvSpec, trial: Trial, usual_copies: int, given: Container[str]
    ) -> Values:
        return meta_rule.on_policy(self, spec, trial, usual_copies, given)

    def derived_defaults(self, env_def: EnvDefinition, given: Container[str]) -> Values:
        values = super().derived_defaults(env_def, given)
        if "learning_rate" in given:  # it is meant for the critic too
            values["critic_learning_rate"] = None
        if self.network == "armwise" and not (self.meta and self.memory != "none"):
            values["network"] = "plain"
        return values

    def check_settings(self, env_def: EnvDefinition) -> None:
        super().check_settings(env_def)
        if self.network == "armwise":
            sides = (env_def.spec.observation.space, env_def.spec.action.space)
            is_tabular = all(isinstance(side, spaces.Discrete) for side in sides)
            if not (is_tabular and self.meta and self.memory != "none"):
                raise InputError(
                    "network=armwise needs --meta, --memory, and Discrete observations and actions."
                )
        if self.network == "posterior":
            obstacles = {
                "IndependentBandit-v0 or CampaignBandit-v0": env_def.problem is None,
                "--meta": not self.meta,
                "--memory=none": self.memory != "none",
            }
            refuse_obstacles("network=posterior", obstacles)


@dataclass(frozen=True)
class GAEAlgorithm(GAESettings, OnPolicyAlgorithm):
    """One that estimates advantages with a critic."""

    search_space = NeuralAlgorithm.search_space | {
        "gae_lambda": [0.8, 0.9, 0.95, 1.0],
        "entropy_coef": [0.0, 0.01, 0.03, 0.1],
        "initial_log_std": [-2.0, -1.0, 0.0],
        "activation": ["tanh", "relu"],
        "layer_norm": [False, True],
    }


@dataclass(frozen=True)
class MinibatchAlgorithm(OnPolicyAlgorithm):
    """PPO and behaviour cloning"""

    num_minibatches: int = setting(
        4, "Gradient steps in each pass. With memory, each takes whole sequences.", low=1, main=True
    )

    def derived_defaults(self, env_def: EnvDefinition, given: Container[str]) -> Values:
        values = super().derived_defaults(env_def, given)
        if self.num_minibatches > self._shuffled_units:
            values["num_minibatches"] = self._shuffled_units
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
