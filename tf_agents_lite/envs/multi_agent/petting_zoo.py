"""PettingZoo's two APIs, each as one Gymnasium environment, and its registry of ids."""

import functools
import importlib.util
import sys
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from tf_agents_lite.envs.definition import Factory, Info, Reset, Step
from tf_agents_lite.envs.multi_agent.env import Agent, MultiAgentEnv
from tf_agents_lite.errors import RunError, missing_extra
from tf_agents_lite.spaces import MASK, TURN

_NAMESPACES = ("atari/", "butterfly/", "classic/", "sisl/")  # of the ids that it comes with


class PettingZooEnv(MultiAgentEnv):
    """An agent that is not in play observes zeros."""

    def __init__(self, env: Any) -> None:
        if not all(isinstance(agent, str | int) for agent in env.possible_agents):
            raise TypeError("its agents' names must be text or whole numbers")
        self.game = env
        agents = env.possible_agents
        self.observation_space = spaces.Dict([(x, env.observation_space(x)) for x in agents])
        self.action_space = spaces.Dict([(x, env.action_space(x)) for x in agents])
        self.metadata = dict(getattr(env, "metadata", {}))
        self.render_mode = getattr(env, "render_mode", None)
        self._set_up(lambda name: getattr(env, name, None))

    def state(self) -> object:
        return self.game.state()

    def render(self) -> np.ndarray | None:
        return self.game.render()

    def close(self) -> None:
        self.game.close()

    def _reset_game(self, seed: int | None, options: Info | None) -> Any:
        super().reset(seed=seed)
        # Each episode is seeded from our generator, which a resume can put back.
        return self.game.reset(seed=int(self.np_random.integers(2**31)), options=options)

    def _observed(self, seen: Mapping, own: Info, infos: Mapping, to_act: list[Agent]) -> Reset:
        """Returns the whole observation, and the first agent's info with `own` and the masks."""
        known = {agent: seen[agent] for agent in self._spec.agents if agent in seen}
        self._seen: Any = self._spec.completed(known)
        first: Info = next((infos[agent] for agent in self._spec.agents if agent in infos), {})
        masks = {agent: infos.get(agent, {}).get(MASK) for agent in to_act}
        info = {key: value for key, value in first.items() if key != MASK} | own
        return self._seen, self._with_masks(info, self._seen, masks, to_act)


class ParallelAgents(PettingZooEnv):
    """The parallel API: all agents in play act at each step."""

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        seen, infos = self._reset_game(seed, options)
        self._playing = list(self.game.agents)
        return self._observed(seen, {}, infos, self._playing)

    def step(self, action: Mapping[Agent, object]) -> Step:
        acted = self._playing
        seen, rewards, terminated, truncated, infos = self.game.step({k: action[k] for k in acted})
        self._playing = list(self.game.agents)
        if not all(isinstance(x, Mapping) for x in (seen, rewards, terminated, truncated, infos)):
            raise RunError("A parallel environment's step() must give five dicts, keyed by agent.")
        reward, is_over, is_cut, own = self._joined(acted, rewards, terminated, truncated)
        last_seen = {agent: self._seen[agent] for agent in acted}  # some get no final observation
        whole, info = self._observed(last_seen | dict(seen), own, infos, self._playing)
        return whole, reward, is_over, is_cut, info


class TurnTakingAgents(PettingZooEnv):
    """The AEC API. A step is one agent's move, and may pay any agent.

    Only the agent to move observes anything, and `info[TURN]` flags it among all.
    """

    _uses_rewards = False  # in this episode, the game has paid through `rewards`

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        self._reset_game(seed, options)
        self._playing, self._uses_rewards = list(self.game.agents), False
        return self._next_turn({}, self.game.infos)

    def step(self, action: Mapping[Agent, object]) -> Step:
        game, before = self.game, self._playing
        game.step(action[game.agent_selection])
        rewards, infos = dict(getattr(game, "rewards", {})), dict(game.infos)
        self._uses_rewards |= any(map(np.any, rewards.values()))
        terminated, truncated = dict(game.terminations), dict(game.truncations)
        while game.agents:
            if not self._uses_rewards:  # it may pay only through `last()`, as an agent is selected
                owed = getattr(game, "_cumulative_rewards", {})  # what `last()` reads, if it can
                rewards[game.agent_selection] = owed.get(game.agent_selection, 0.0)
            if not self._has_finished(game.agent_selection):
                break
            game.step(None)  # an agent that has finished is selected once more, and must pass
            terminated, truncated = terminated | game.terminations, truncated | game.truncations
        self._playing = [agent for agent in game.agents if not self._has_finished(agent)]
        reward, is_over, is_cut, own = self._joined(before, rewards, terminated, truncated)
        whole, info = self._next_turn(own, infos | game.infos)
        return whole, reward, is_over, is_cut, info

    @property
    def to_act(self) -> list[Agent]:
        return [self.game.agent_selection] if self._playing else []

    def all_observations(self) -> object:
        """Return what each agent would see now, whoever's turn it is."""
        return self._spec.completed({agent: self.game.observe(agent) for agent in self._playing})

    def _has_finished(self, agent: Agent) -> bool:
        return bool(self.game.terminations[agent] or self.game.truncations[agent])

    def _next_turn(self, own: Info, infos: Mapping) -> Reset:
        to_act = self.to_act
        seen = {agent: self.game.observe(agent) for agent in to_act}
        turn = np.array([agent in to_act for agent in self._spec.agents])
        return self._observed(seen, own | {TURN: turn}, infos, to_act)


def from_pettingzoo(env: object) -> object:
    """Adapt an environment of PettingZoo, and leave any other as it is."""
    pettingzoo = sys.modules.get("pettingzoo")
    if pettingzoo and isinstance(env, pettingzoo.AECEnv):
        return TurnTakingAgents(env)
    return ParallelAgents(env) if pettingzoo and isinstance(env, pettingzoo.ParallelEnv) else env


def registered_factory(id: str) -> Factory | None:
    """Return a function that makes PettingZoo's `id`, in parallel form if it has one."""
    if id in gym.registry:
        return None
    if id.startswith(_NAMESPACES):
        if importlib.util.find_spec("pettingzoo") is None:
            raise missing_extra(id, "multiagent")
        importlib.import_module("pettingzoo")
    if pettingzoo := sys.modules.get("pettingzoo"):
        for kind in ("parallel", "aec"):
            if spec := getattr(pettingzoo, f"{kind}_registry").get(id):
                return functools.partial(pettingzoo.make, kind, spec)
    return None


def registered_ids() -> list[str]:
    """Those of PettingZoo's registries, if it has been imported."""
    pettingzoo = sys.modules.get("pettingzoo")
    return [*pettingzoo.aec_registry, *pettingzoo.parallel_registry] if pettingzoo else []
