"""What is known about an environment."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym

from tf_agents_lite.envs import registry
from tf_agents_lite.envs.adapters import atari
from tf_agents_lite.errors import InputError
from tf_agents_lite.spaces import EnvSpec, MultiAgentSpec

Factory = Callable[..., gym.Env[Any, Any]]

EPISODE_CAP = 100_000  # steps, for playing environments with no time limit


@dataclass(frozen=True)
class EnvDefinition:
    name: str  # the Gymnasium id, or a factory's class
    make: Factory  # one Gymnasium environment; by id, it also takes `render_mode`
    spec: EnvSpec
    family: str | None = None  # atari, bandit, meta_mdp, or a package such as box2d
    is_registered: bool = False
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    screen_size: int = 84
    wrappers: tuple[str, ...] = ()  # that change what the policy sees or does, outermost first
    offers_own_state: bool = False
    render_modes: tuple[str, ...] = ()
    allows_native: bool = True  # on Atari, nothing needs Gymnasium's wrappers
    own_sums: tuple[str, ...] = ()

    @property
    def is_meta_task(self) -> bool:
        return self.family in ("bandit", "meta_mdp")

    @property
    def has_graph_rules(self) -> bool:
        return self.is_registered and registry.has_rules(self.name)

    @property
    def stacked_frames(self) -> int:
        """How many frames an observation is known to stack along its first axis."""
        return atari.FRAMES if self.family == "atari" else 1

    @property
    def figure(self) -> str | None:
        """What `eval` draws."""
        if self.family == "bandit":
            return "regret"
        return "stays" if self.is_meta_task and self.name == "TwoStep-v0" else None

    @property
    def episode_sums(self) -> tuple[str, ...]:
        """Keys of info that are totalled over each episode."""
        if isinstance(self.spec, MultiAgentSpec):
            return self.spec.return_keys
        return ("regret", "suboptimal") if self.family == "bandit" else self.own_sums

    @property
    def learner_info(self) -> tuple[str, ...]:
        statuses = self.spec.status_keys if isinstance(self.spec, MultiAgentSpec) else ()
        return (atari.LIFE_LOST,) * (self.family == "atari") + statuses + self.episode_sums

    @property
    def rule_kwargs(self) -> dict[str, Any]:
        return {name: value for name, value in self.kwargs.items() if name != "max_episode_steps"}

    def backend(self, wanted: str) -> str:
        """Resolve the setting `env_backend`."""
        for name in ("graph", "atari", "gymnasium") if wanted == "auto" else (wanted,):
            if (obstacle := self._obstacle(name)) is None:
                return name
        raise InputError(f"env_backend={wanted} cannot run {self.name}: {obstacle} Use auto.")

    def _obstacle(self, backend: str) -> str | None:
        if backend == "graph":
            if not self.has_graph_rules:
                return "it has no in-graph twin."
            return registry.unknown_arguments(registry.GRAPH_ENVS[self.name], self.rule_kwargs)
        if backend == "atari":
            if self.family != "atari":
                return "it is not an Atari game with image observations."
            if not self.allows_native or self.kwargs.keys() - atari.NATIVE_ARGUMENTS:
                return f"it takes only {', '.join(sorted(atari.NATIVE_ARGUMENTS))}."
        return None
