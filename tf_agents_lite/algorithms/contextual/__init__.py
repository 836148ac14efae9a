"""What the contextual bandits share. Their rules are in `bandits/`, where `Bandit` uses them."""

from collections.abc import Container
from dataclasses import dataclass
from typing import Any, ClassVar

from tf_agents_lite.algorithms.base import Algorithm, Conditions, Support
from tf_agents_lite.bandits.regression import check_size
from tf_agents_lite.config.fields import fields_of, setting
from tf_agents_lite.config.logs import LogSettings
from tf_agents_lite.config.settings import LearningSettings, NetworkSettings
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.errors import InputError, refuse_obstacles
from tf_agents_lite.networks.architecture import HeadSpec


@dataclass(frozen=True)
class ContextualBandit(LogSettings, Algorithm):
    """Contextual bandits"""

    support = Support(actions="discrete", memory=False, agents="one")
    agent_class = "tf_agents_lite.algorithms.contextual.learner:BanditLearner"
    runner_class = "tf_agents_lite.algorithms.contextual.learner:BanditRunner"
    search_space: ClassVar[dict[str, Any]] = {"exploration": {"low": 0.1, "high": 3, "log": True}}
    rule: ClassVar[str]  # as `Bandit` names it
    # The settings of networks and of learning that it takes, with their defaults.
    own_defaults: ClassVar[dict[str, Any]] = {"num_steps": 1}

    # fmt: off
    exploration: float | None = setting(
        None, "Multiplies the posterior's standard deviation; 0 is greedy. Default: 1 for linucb, "
        "else 0.5.", low=0, high=1000, unset="auto")
    min_probability: float = setting(
        0.0, "The least probability of any arm, so that the next log can be used.", low=0, high=0.5)
    greedy_baseline: bool = setting(
        False, "Also train a greedy linear rule, on its own copies of the environment. That "
        "doubles the steps.")
    # fmt: on

    @property
    def head_spec(self) -> HeadSpec:
        return HeadSpec(q_values=True, linear_head=True)

    def adapted_env(self, env_def: EnvDefinition) -> EnvDefinition:
        if env_def.family.is_meta_task:
            raise InputError(
                f"{env_def.name} draws new arms in each episode, so {self.algo} has nothing to "
                "learn there. Use --algo=a2c, whose eval also plays the classical rules."
            )
        return env_def

    def resolve_defaults(self, env_def: EnvDefinition, chosen: Container[str]) -> dict[str, Any]:
        fields = fields_of(NetworkSettings) | fields_of(LearningSettings)
        fixed = {name: field.default for name, field in fields.items()}
        del fixed["preprocessing_version"]  # a resumed run keeps its own
        fixed |= {"hidden_sizes": (), "normalize_observations": False, "gamma": 0.0}
        fixed |= {"init_from": None, "env_backend": "gymnasium"}  # the rules compute in NumPy
        for name, value in fixed.items():
            is_changed = name in chosen and getattr(self, name) not in (value, "auto")
            if is_changed and name not in self.own_defaults:
                raise InputError(f"{name} cannot apply to {self.algo}. Leave it out.")
        defaults = {"num_processes": 10, "max_timesteps": 10_000, **self.own_defaults}
        given = {name: getattr(self, name) for name in defaults if name in chosen}
        return fixed | defaults | given

    def setting_conditions(self) -> Conditions:
        return {"log": (self.logged_data is not None, "--logged_data")}

    def check_settings(self, env_def: EnvDefinition) -> None:
        spec = env_def.spec
        if env_def.resets_in_a_step:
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
