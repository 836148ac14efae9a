"""Contextual bandits. Their rules are in `bandits/`, where `Bandit` uses them."""

from collections.abc import Container
from dataclasses import dataclass, replace
from typing import ClassVar

from tf_agents_lite.algorithms.base import Algorithm, Support
from tf_agents_lite.bandits.regression import check_size
from tf_agents_lite.config.fields import Values, setting
from tf_agents_lite.config.logs import LogSettings
from tf_agents_lite.config.network import NetworkSettings
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.errors import InputError, refuse_obstacles
from tf_agents_lite.networks.architecture import Outputs, RewardModel


@dataclass(frozen=True)
class ContextualBandit(LogSettings, Algorithm):
    """Contextual bandits"""

    support = Support(actions="discrete", memory=False, agents="one")
    search_space: ClassVar[Values] = {"exploration": {"low": 0.1, "high": 3, "log": True}}
    rule: ClassVar[str]  # as `Bandit` names it

    # fmt: off
    exploration: float | None = setting(
        None, "Multiplies the posterior's standard deviation; 0 is greedy. Default: 1 for linucb, "
        "else 0.5.", low=0, high=1000, unset="auto", main=True)
    min_probability: float = setting(
        0.0, "The least probability of any arm, so that the next log can be used.", low=0, high=0.5,
        main=True)
    greedy_baseline: bool = setting(
        False, "Also train a greedy linear rule, on its own copies of the environment. That "
        "doubles the steps.")
    # fmt: on

    @property
    def outputs(self) -> Outputs:
        return RewardModel()

    @property
    def network_settings(self) -> NetworkSettings:
        return NetworkSettings(hidden_sizes=(), normalize_observations=False)

    def adapted_env(self, env_def: EnvDefinition) -> EnvDefinition:
        if env_def.family.is_meta_task:
            raise InputError(
                f"{env_def.name} draws new arms in each episode, so {self.algo} has nothing to "
                "learn there. Use --algo=a2c, whose eval also plays the classical rules."
            )
        return env_def

    def check_settings(self, env_def: EnvDefinition) -> None:
        spec = env_def.spec
        if self.env_backend != "gymnasium":  # the rules compute in NumPy
            raise InputError(f"env_backend cannot apply to {self.algo}. Leave it out.")
        if env_def.vector.resets_in_a_step:
            raise InputError(
                f"This VectorEnv spends a step on each reset, which {self.algo} would take for a "
                "pull. Make it with autoreset_mode=SameStep."
            )
        if self.greedy_baseline and env_def.is_shared:
            raise InputError(
                "greedy_baseline needs its own copies of the environment. Pass as env a function "
                "that makes a new one each time, or leave it out."
            )
        refuse_obstacles(self.algo, {"no Graph observations, or max_nodes=0": spec.graph_size})
        sizes = (x.counts.sum() if x.is_categorical else x.size for x in spec.observation.leaves)
        check_size(spec.mask_size, int(sum(sizes)))


@dataclass(frozen=True)
class LinUCB(ContextualBandit):
    """Linear upper confidence bounds (Li et al. 2010)."""

    rule = "linucb"


@dataclass(frozen=True)
class LinTS(ContextualBandit):
    """Linear Thompson sampling (Agrawal and Goyal 2013)."""

    rule = "lints"


@dataclass(frozen=True)
class NeuralLinear(ContextualBandit):
    """NeuralLinear"""

    rule = "neural_linear"  # Thompson sampling on a Keras encoder (Riquelme et al. 2018)

    # fmt: off
    hidden_sizes: tuple[int, ...] = setting(
        (64, 32), "Widths of its encoder's dense layers.", low=1, high=16_384, main=True)
    activation: str = setting("relu", "Their activation.", choices=("tanh", "relu", "elu", "silu"))
    encoder: str = setting(
        "auto", "In place of those layers: the module:Name of a function from a shape to a Keras "
        "model, or 'custom' for one passed from Python.",
        choices=("auto", "custom"), importable=True)
    # fmt: on

    @property
    def network_settings(self) -> NetworkSettings:
        linear = replace(super().network_settings, encoder=self.encoder)
        return replace(linear, hidden_sizes=self.hidden_sizes, activation=self.activation)

    def derived_defaults(self, env_def: EnvDefinition, given: Container[str]) -> Values:
        return {} if self.encoder == "auto" else {"hidden_sizes": ()}

    def check_settings(self, env_def: EnvDefinition) -> None:
        if (self.encoder == "auto") != bool(self.hidden_sizes):
            raise InputError("neural_linear needs either hidden_sizes or an encoder of your own.")
        super().check_settings(env_def)
