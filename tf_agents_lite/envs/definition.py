"""What is known about an environment: the contract that every adapter is built on."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol, SupportsFloat, TypeVar

import gymnasium as gym
import numpy as np

from tf_agents_lite.config.priors import BanditProblem
from tf_agents_lite.envs.requests import Request
from tf_agents_lite.spaces import EnvSpec, GraphSize, MultiAgentSpec

Info = dict[str, Any]
Reset = tuple[object, Info]  # the observation and info
Step = tuple[object, SupportsFloat, bool, bool, Info]  # with the reward and the two endings
Factory = Callable[..., gym.Env]
GivenEnv = gym.Env | gym.vector.VectorEnv | Callable[..., object]  # what `env=` takes
_Mean = TypeVar("_Mean", float, np.ndarray)

EPISODE_CAP = 100_000  # steps, for playing environments with no time limit
MEANS = "means"  # in a bandit's info: each arm's expected reward
REGRET_SUMS = ("regret", "suboptimal")


class EnvOptions(NamedTuple):
    """The settings that shape an environment. For the last two, see `graph_size_for`."""

    kwargs: Mapping[str, Any]
    max_episode_steps: int | None = None
    screen_size: int = 84
    graph_limits: tuple[int | None, int | None] = (None, None)
    min_graph_size: GraphSize | None = None


@dataclass
class StepCount:
    total: int = 0

    def add(self, steps: int) -> None:
        self.total += steps


@dataclass(frozen=True)
class EnvFamily:
    """What is known about a kind of environment, such as Atari games or bandits.

    The defaults describe one about which nothing special is known. Code reads these members, and
    never compares `name`.
    """

    name: str = ""  # by which presets refer to it
    package: str | None = None  # a part of the module path of its ids' entry points
    extra: str | None = None  # of ours, which installs that package
    id_prefixes: tuple[str, ...] = ()  # in lower case, of the ids that the package registers
    rules: Mapping[str, str] = field(default_factory=dict)  # built-in ids, and their `GraphEnv`s
    adapter: Factory | None = None  # makes an environment, given Gymnasium's factory of it
    has_arms: bool = False  # it is a bandit, whose info holds each arm's mean
    is_atari: bool = False  # it has a screen size and lives, and steps on several threads
    is_meta_task: bool = False  # each episode is a new task, drawn from a distribution
    stacked_frames: int = 1  # that an observation holds along its first axis
    default_episodes: int = 100  # that `eval` plays
    best_backend: str = "gymnasium"  # to train on, where there is no compiled or native one
    eval_backend: str = "gymnasium"
    figure: str | None = None  # what `eval` draws: "regret" or "stays"
    episode_sums: tuple[str, ...] = ()  # keys of info that are totalled over each episode
    learner_info: tuple[str, ...] = ()  # other keys of info that training needs


class Twin(NamedTuple):
    """The in-graph rules of an environment."""

    rules: Callable[..., Any] | str  # a `GraphEnv` class, or its `module:Name`
    arguments: tuple[object, ...] = ()  # that its id stands for


class Traits(NamedTuple):
    """What inspection found out for the adapters."""

    render_modes: tuple[str, ...] = ()
    offers_own_state: bool = False  # it has `save_state` and `load_state`
    may_keep_statistics: bool = False  # it has a wrapper that may keep running ones
    is_on_mujoco: bool = False  # whatever wraps it


class GivenVector(NamedTuple):
    """The user's own `VectorEnv`. The defaults stand for none."""

    size: int | None = None
    is_batched: bool = False  # it steps its copies itself, unlike a plain SyncVectorEnv
    resets_in_a_step: bool = False  # it spends a step on each reset


class Source(Protocol):
    """What was passed from Python as `env=`."""

    is_shared: bool


@dataclass(frozen=True)
class EnvDefinition:
    """How to make one environment, and what was learned by inspecting it."""

    name: str  # the Gymnasium id, or a factory's class
    make: Factory  # one Gymnasium environment; by id, it also takes `render_mode`
    spec: EnvSpec
    family: EnvFamily
    is_registered: bool = False
    can_be_made: bool = True  # or else a log stands in its place
    twin: Twin | None = None
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    wrappers: tuple[str, ...] = ()  # that change what the policy sees or does, outermost first
    masks_by_method: bool = False  # its action mask comes from `action_masks()`
    cautions: tuple[str, ...] = ()  # to tell the user before training
    traits: Traits = Traits()
    vector: GivenVector = GivenVector()
    source: Source | None = None
    problem: BanditProblem | None = None  # if it is a bandit of independent arms with a known prior
    round_steps: int | None = None  # after which a built-in task puts the agent back at its start

    # How this run uses it.
    decisions: int | None = None  # that a bandit's episode takes, if each step splits pulls
    allows_native: bool = True  # on Atari, nothing needs Gymnasium's wrappers
    most_copies: int | None = None  # that are known to fit in memory, if that is a concern
    requests: tuple[Sequence[Request], ...] = ()  # earlier ones, which new copies repeat
    # Steps taken outside training's rollouts. Copies of this definition share the count.
    extra_steps: StepCount = field(default_factory=StepCount, compare=False)

    @property
    def is_shared(self) -> bool:
        """Whether training's is the only copy, so that nothing else may step it."""
        return self.source is not None and self.source.is_shared

    @property
    def fixed_size(self) -> int | None:
        """How many copies there are, if that is not ours to choose."""
        return self.vector.size or (1 if self.is_shared else None)

    @property
    def episode_steps(self) -> int | None:
        """The most steps that an episode takes, if that is known."""
        return self.decisions or self.spec.time_limit

    @property
    def reports_means(self) -> bool:
        """Whether it is a user's bandit."""
        return self.family.has_arms and not self.family.is_meta_task

    def with_requests(self, requests: Sequence[Request]) -> "EnvDefinition":
        """Return this with one more batch for new copies. A `set_attr` takes the place of an
        earlier one of that attribute, unless a call since then may have read it."""
        kept = list(self.requests)
        for index in reversed(range(len(kept))):
            if kept[index][0].verb == "call":
                break
            if kept[index][0][:2] == requests[0][:2]:
                del kept[index]
        return replace(self, requests=(*kept, requests))

    def split(self, most: int | None = None) -> "EnvDefinition":
        """Return a bandit as it is played in-graph: each step splits a batch among the arms, or as
        many batches as make `most` steps in all. One pull a step needs no split."""
        if self.problem is None or self.requests:
            return self
        batches = self.spec.time_limit or self.problem.batches
        steps = min(batches, most or batches)
        return replace(self, decisions=steps if steps < self.problem.pulls else None)

    @property
    def episode_sums(self) -> tuple[str, ...]:
        """Keys of info that are totalled over each episode."""
        if isinstance(self.spec, MultiAgentSpec):
            return self.spec.return_keys
        return self.family.episode_sums

    @property
    def learner_info(self) -> tuple[str, ...]:
        """Keys of info that training needs."""
        statuses = self.spec.status_keys if isinstance(self.spec, MultiAgentSpec) else ()
        return self.family.learner_info + statuses + self.episode_sums

    @property
    def rule_kwargs(self) -> dict[str, object]:
        """The arguments of its `GraphEnv`."""
        return {name: value for name, value in self.kwargs.items() if name != "max_episode_steps"}


def wrapping(make: Factory, wrapper: Factory, *args: object) -> Factory:
    """Return a factory of `wrapper(make(), *args)`, which can be sent to a worker."""
    return functools.partial(_wrapped, make, wrapper, *args)


def _wrapped(make: Factory, wrapper: Factory, /, *args: object, **kwargs: object) -> gym.Env:
    return wrapper(make(**kwargs), *args)


def regret_info(means: object, best: _Mean, pulled: _Mean) -> Info:
    """A bandit's info, given all arms' `means`, the `best` allowed one, and the `pulled` arm's.

    They may be numbers, or arrays or tensors with a row for each copy.
    """
    return {MEANS: means, "best_mean": best, "regret": best - pulled, "suboptimal": best > pulled}
