"""What an algorithm declares about itself."""

from __future__ import annotations

from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

from tf_agents_lite.backend import runtime
from tf_agents_lite.config.settings import BaseSettings
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.networks.architecture import HeadSpec
from tf_agents_lite.spaces import Arrays, EnvSpec

if TYPE_CHECKING:
    from tf_agents_lite.backend.strategy import Strategy
    from tf_agents_lite.policies.actor import Actor
    from tf_agents_lite.training.learner import Learner

# By the word in a setting's `needs`: whether that holds, and what to tell the user if it does not.
Conditions = dict[str, tuple[bool, str]]


class Support(NamedTuple):
    """What an algorithm can train. Anything else is refused before it starts.

    Attributes:
        actions: the action spaces that it takes: `any`, `discrete` or `box`.
        memory: whether it can train a recurrent network.
        agents: `one`, `any` number, or only `several` with the same spaces.
        distribute: whether tf.distribute can share its updates among devices and machines.
        asynchronous: whether its worker processes learn too, so that it never repeats exactly.
    """

    actions: Literal["any", "discrete", "box"] = "any"
    memory: bool = True
    agents: Literal["one", "any", "several"] = "any"
    distribute: bool = False
    asynchronous: bool = False


class MemoryNeed(NamedTuple):
    """What an algorithm adds to the memory that a rollout and the network take."""

    batch_size: float  # observations that one gradient step runs the network on
    extra_bytes: float = 0
    holder: str = "rollout"  # for the refusal: what takes the memory,
    settings: str = "num_processes, num_steps"  # and which settings shrink it


@dataclass(frozen=True)
class Algorithm(BaseSettings):
    """The fields of a subclass are the algorithm's settings, and an instance is one run's."""

    support: ClassVar[Support] = Support()
    # Its losses and update: a class, or a `module:Name` that is imported when training begins.
    agent_class: ClassVar[type | str]
    runner_class: ClassVar[str] = "tf_agents_lite.training.runner:Runner"
    # What `tune` tries, written as in a search file: for each setting, a list of values or a
    # mapping with `low`, `high` and optionally `log`. A subclass extends its parent's with `|`.
    search_space: ClassVar[dict[str, Any]] = {
        "learning_rate": {"low": 1e-4, "high": 1e-2, "log": True},
        "gamma": [0.8, 0.9, 0.95, 0.98, 0.99, 0.995],
    }

    @property
    def head_spec(self) -> HeadSpec:
        """The outputs of its network."""
        return HeadSpec()

    def adapted_env(self, env_def: EnvDefinition) -> EnvDefinition:
        """Return the environment as the algorithm wants to train on it."""
        return env_def

    def short_run_settings(self, spec: EnvSpec) -> dict[str, Any]:
        """Return the numeric settings that suit a budget of 30,000 steps, if it has such."""
        return {}

    def resolve_defaults(self, env_def: EnvDefinition, chosen: Container[str]) -> dict[str, Any]:
        """Return values for the settings that follow from others. The user gave those `chosen`."""
        return {}

    def setting_conditions(self) -> Conditions:
        """Return the conditions that its own settings may declare as `needs`."""
        return {}

    def check_settings(self, env_def: EnvDefinition) -> None:
        """Raise an `InputError` if the settings do not fit each other or the environment."""

    def startup_notices(self, env_def: EnvDefinition) -> list[str]:
        """Return what the user should know about these settings."""
        return []

    def check_learns_within_budget(self) -> None:
        """Raise an `InputError` if the run would end before it learns, so is no use to `tune`."""

    def check_resume(self, saved: Mapping, arrays: Arrays, env_def: EnvDefinition) -> None:
        """Raise an `InputError` unless these settings may continue a checkpoint.

        Args:
            saved: the settings that it was trained with.
            arrays: its arrays.
        """

    def memory_need(self, env_def: EnvDefinition, observation_bytes: int) -> MemoryNeed:
        """`observation_bytes` is the size of one observation, with its frame stack."""
        return MemoryNeed(self.rollout_size)

    def make_learner(self, actor: Actor, strategy: Strategy, env_def: EnvDefinition) -> Learner:
        """Return the `Learner` that trains `actor`. TensorFlow is loaded by now."""
        learner: Learner = self.load_agent_class()(actor, self, strategy, env_def)
        return learner

    def load_agent_class(self) -> Any:
        agent = runtime.import_object(self.algo) if ":" in self.algo else type(self)
        if issubclass(agent, Algorithm):  # else an `Agent` was named, with these as its settings
            agent = self.agent_class
        return runtime.import_object(agent) if isinstance(agent, str) else agent
