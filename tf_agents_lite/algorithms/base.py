"""What an algorithm declares about itself. This loads no TensorFlow."""

from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

from tf_agents_lite.config.fields import Values
from tf_agents_lite.config.learning import NeuralSettings
from tf_agents_lite.config.network import GATED_CELLS
from tf_agents_lite.config.settings import BaseSettings
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.errors import InputError, refuse_obstacles
from tf_agents_lite.networks.architecture import ActorCritic, OneHot, Outputs
from tf_agents_lite.networks.reading import check_read_as, convolves
from tf_agents_lite.spaces import Arrays, EnvSpec


class Support(NamedTuple):
    """What an algorithm can train. Anything else is refused before it starts.

    Attributes:
        actions: the action spaces that it takes: `any`, `discrete` or `box`.
        memory: whether it can train a recurrent network.
        agents: `one`, `any` number, or only `several` with the same spaces.
        distribute: whether tf.distribute can share its updates among devices and machines.
        asynchronous: whether its worker processes learn too, so that it never repeats exactly.
        meta: whether that memory can also meta-learn, and run on across episodes.
    """

    actions: Literal["any", "discrete", "box"] = "any"
    memory: bool = True
    agents: Literal["one", "any", "several"] = "any"
    distribute: bool = False
    asynchronous: bool = False
    meta: bool = True


class Trial(NamedTuple):
    """How long one task of meta-learning lasts."""

    steps: int
    is_bounded: bool  # or else `steps` is a random policy's, and a better one may last longer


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
    # What `tune` tries, written as in a search file: for each setting, a list of values or a
    # mapping with `low`, `high` and optionally `log`. A subclass extends its parent's with `|`.
    search_space: ClassVar[Values] = {}

    @property
    def outputs(self) -> Outputs:
        """The kind of its network."""
        return ActorCritic()

    @property
    def conditioning(self) -> Mapping[str, OneHot]:
        """That network's one-hot inputs beside the observation."""
        return {}

    def task(
        self, find_env: Callable[[], EnvDefinition], has_env: bool, logged_data: object
    ) -> EnvDefinition:
        """Return what it learns from.

        Args:
            find_env: gives the user's environment, or refuses if there is none.
            has_env: whether there is one.
            logged_data: as it was given, if it was.
        """
        if logged_data:
            raise InputError("logged_data cannot apply: only train learns from a log, all at once.")
        return find_env()

    def describe_task(self, env_def: EnvDefinition) -> list[str]:
        """Return any further lines of the banner."""
        return []

    def adapted_env(self, env_def: EnvDefinition) -> EnvDefinition:
        """Return the environment as the algorithm wants to train on it."""
        return env_def

    def meta_defaults(
        self, spec: EnvSpec, trial: Trial, usual_copies: int, given: Container[str]
    ) -> Values:
        """Fit the preset `meta`, which has `usual_copies`, to the task and the budget."""
        return {}

    def budget_defaults(self, spec: EnvSpec, given: Container[str]) -> Values:
        """Return the defaults that a small budget changes. `given` names what the user gave."""
        return {}

    def derived_defaults(self, env_def: EnvDefinition, given: Container[str]) -> Values:
        """Return the defaults that follow from other settings. What is `given` still wins."""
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


@dataclass(frozen=True)
class NeuralAlgorithm(NeuralSettings, Algorithm):
    """One that trains a network by gradients."""

    longest_window: ClassVar[int] = 256  # of a transformer, unless the user asks for more
    search_space: ClassVar[Values] = {
        "learning_rate": {"low": 1e-4, "high": 1e-2, "log": True},
        "gamma": [0.8, 0.9, 0.95, 0.98, 0.99, 0.995],
    }

    def derived_defaults(self, env_def: EnvDefinition, given: Container[str]) -> Values:
        values: Values = {}
        if self.memory in ("lru", "transformer"):  # their outputs have no bound
            values["memory_norm"] = True
        if self.memory == "transformer" and self.memory_window is None:
            episode = env_def.spec.time_limit or self.longest_window
            steps = episode * self.episodes_per_trial
            values["memory_window"] = max(2, min(steps, self.longest_window))
        return values

    def check_settings(self, env_def: EnvDefinition) -> None:
        spec, network = env_def.spec, self.network_settings
        check_read_as(spec, network)
        has_images = convolves(spec, network)
        if len(self.hidden_sizes) > 32:
            raise InputError("hidden_sizes may have at most 32 layers.")
        if network.network == "armwise" and self.memory not in ("none", *GATED_CELLS):
            raise InputError("network=armwise needs --memory=lstm or gru.")
        if self.batch_norm:
            has_layers = self.hidden_sizes or (has_images and not self.has_own_encoder)
            obstacles = {"hidden_sizes or a built-in image encoder": not has_layers}
            refuse_obstacles("batch_norm", obstacles)
        if self.encoder in ("nature", "small", "grid"):
            refuse_obstacles(f"encoder={self.encoder}", {"image observations": not has_images})
        if strays := [a for a in self.allowed_actions if not spec.action.space.contains(a)]:
            raise InputError(f"allowed_actions: {strays[0]} is not in {spec.action.space}.")
        for leaf in spec.action.leaves if network.box_policy == "angular" else ():
            low, high = leaf.bounds
            has_room = leaf.size > 1 and low.max() <= -1 and high.min() >= 1
            if leaf.is_box and not (has_room and leaf.space.dtype.kind == "f"):
                raise InputError(
                    f"box_policy=angular gives unit vectors, so {leaf.label} needs two or more "
                    "float components, each reaching from -1 to 1."
                )
