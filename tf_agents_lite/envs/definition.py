"""What is known about an environment."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import gymnasium as gym

from tf_agents_lite.config.priors import BanditProblem
from tf_agents_lite.envs import registry
from tf_agents_lite.envs.requests import Request
from tf_agents_lite.envs.simulators import pool
from tf_agents_lite.errors import InputError
from tf_agents_lite.spaces import EnvSpec, GraphSize, MultiAgentSpec

if TYPE_CHECKING:
    from tf_agents_lite.envs.family import EnvFamily
    from tf_agents_lite.envs.host.given import EnvSource

Factory = Callable[..., gym.Env]
GivenEnv = gym.Env | gym.vector.VectorEnv | Callable[..., Any]  # what `env=` takes

EPISODE_CAP = 100_000  # steps, for playing environments with no time limit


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
class EnvDefinition:
    """How to make one environment, and what was learned by inspecting it."""

    name: str  # the Gymnasium id, or a factory's class
    make: Factory  # one Gymnasium environment; by id, it also takes `render_mode`
    spec: EnvSpec
    family: "EnvFamily"
    is_registered: bool = False
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    screen_size: int = 84
    wrappers: tuple[str, ...] = ()  # that change what the policy sees or does, outermost first
    may_keep_statistics: bool = False  # it has a wrapper that may keep running ones
    offers_own_state: bool = False
    render_modes: tuple[str, ...] = ()
    masks_by_method: bool = False  # its action mask comes from `action_masks()`
    cautions: tuple[str, ...] = ()  # to tell the user before training
    allows_native: bool = True  # on Atari, nothing needs Gymnasium's wrappers
    source: "EnvSource | None" = None  # if it was passed from Python
    vector_size: int | None = None  # if the copies are those of the user's own VectorEnv
    is_batched: bool = False  # that VectorEnv steps them itself, unlike a plain SyncVectorEnv
    most_copies: int | None = None  # that are known to fit in memory, if that is a concern
    resets_in_a_step: bool = False  # that VectorEnv spends a step on each reset
    requests: tuple[Sequence[Request], ...] = ()  # for new copies to answer first, one each
    problem: BanditProblem | None = None  # if it is a bandit of independent arms with a known prior
    reports_means: bool = False  # it is a user's bandit, whose info holds each arm's mean
    round_steps: int | None = None  # after which a built-in task puts the agent back at its start
    decisions: int | None = None  # that such a bandit's episode takes, if each step splits pulls
    # Those that any copy made outside training's rollouts. Changed definitions share the count.
    extra_steps: StepCount = field(default_factory=StepCount, compare=False)

    @property
    def is_shared(self) -> bool:
        """Whether training's is the only copy, so that nothing else may step it."""
        return self.source is not None and self.source.is_shared

    @property
    def fixed_size(self) -> int | None:
        """How many copies there are, if that is not ours to choose."""
        return self.vector_size or (1 if self.is_shared else None)

    @property
    def episode_steps(self) -> int | None:
        """The most steps that an episode takes, if that is known."""
        return self.decisions or self.spec.time_limit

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
    def has_graph_rules(self) -> bool:
        """Whether a `GraphEnv` is registered for it."""
        return self.is_registered and registry.has_rules(self.name)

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
    def rule_kwargs(self) -> dict[str, Any]:
        """The arguments of its `GraphEnv`."""
        return {name: value for name, value in self.kwargs.items() if name != "max_episode_steps"}

    def backend(self, wanted: str) -> str:
        """Resolve the setting `env_backend`, or refuse a backend that cannot run this."""
        automatic = ("graph", "atari", self.family.best_backend, "gymnasium")
        for name in automatic if wanted == "auto" else (wanted,):
            if (obstacle := self._obstacle(name)) is None:
                return name
        raise InputError(f"env_backend={wanted} cannot run {self.name}: {obstacle} Use auto.")

    def _obstacle(self, backend: str) -> str | None:
        if backend == "graph":
            if not self.has_graph_rules:
                return "it has no in-graph twin."
            return registry.unknown_arguments(registry.GRAPH_ENVS[self.name], self.rule_kwargs)
        if backend == "envpool":
            return pool.obstacle(self)
        return self.family.native_obstacle(self) if backend == "atari" else None
