"""Several agents as one Gymnasium environment. Its reward is the team's sum, its info has each
agent's reward and status, and its episode lasts until every agent has finished."""

import enum
import itertools
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from tf_agents_lite.envs.definition import Info, Reset, Step
from tf_agents_lite.errors import RunError
from tf_agents_lite.spaces import MASK, GraphSize, MultiAgentSpec

Agent = str | int
_PLAYING = "agents in play"  # beside an environment's own saved state


class Status(enum.IntEnum):
    """What a step meant to an agent."""

    ABSENT = 0  # it had finished, or had not yet joined
    PLAYING = 1
    TRUNCATED = 2
    TERMINATED = 3


class MultiAgentEnv(gym.Env):
    """What the adapters share."""

    _playing: list[Agent]

    @property
    def to_act(self) -> list[Agent]:
        """The agents whose actions the next step uses."""
        return self._playing

    def _set_up(self, own_attribute: Callable[[str], Any]) -> None:
        """`own_attribute` gives one of the adapted environment's, or None."""
        self._save, self._load = own_attribute("save_state"), own_attribute("load_state")
        if self._save and self._load:
            self.save_state, self.load_state = self._save_state, self._load_state
        self._spec = _spec_of(self)
        self._has_masks = any(member.mask_in_observation for member in self._spec.members)

    def _save_state(self) -> Info:
        return {**self._save(), _PLAYING: [agent in self._playing for agent in self._spec.agents]}

    def _load_state(self, state: Info) -> None:
        self._playing = list(itertools.compress(self._spec.agents, state.pop(_PLAYING)))
        self._load(state)

    def _with_masks(self, info: Info, seen: Any, given: Mapping, to_act: list[Agent]) -> Info:
        """Add the masks to `info`, except the empty ones of agents that are not `to_act`."""
        self._has_masks |= any(mask is not None for mask in given.values())
        if not self._has_masks:
            return info
        masks = {}
        for agent, member in zip(self._spec.agents, self._spec.members, strict=True):
            mask = member.mask_of(seen[agent], {MASK: given.get(agent)})
            if mask is not None and (agent in to_act or _allows_any(mask)):
                masks[agent] = mask
        return info | {MASK: masks}

    def _joined(
        self, acted: list[Agent], rewards: Mapping, terminated: Mapping, truncated: Mapping
    ) -> tuple[float, bool, bool, Info]:
        """Return the team's reward, endings and info. The last three arguments are by agent."""
        spec, statuses = self._spec, dict.fromkeys(self._spec.agents, Status.ABSENT)
        for agent in acted:
            is_cut = truncated.get(agent) or agent not in self._playing
            goes_on = Status.TRUNCATED if is_cut else Status.PLAYING
            statuses[agent] = Status.TERMINATED if terminated.get(agent) else goes_on
        try:
            paid = [float(rewards.get(agent, 0.0)) for agent in spec.agents]
        except (TypeError, ValueError):
            message = f"Each agent's reward must be one number, but they are {rewards}."
            raise RunError(message) from None
        info = dict(zip(spec.return_keys, paid, strict=True))
        info |= zip(spec.status_keys, statuses.values(), strict=True)
        is_over, is_cut = not self._playing, Status.TRUNCATED in statuses.values()
        return sum(paid), is_over and not is_cut, is_over and is_cut, info


class TupleAgents(gym.Wrapper, MultiAgentEnv):
    """Tuples of observations and actions, and a list of rewards. The endings may be lists too."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self._set_up(lambda x: env.get_wrapper_attr(x) if env.has_wrapper_attr(x) else None)

    def reset(self, **kwargs: Any) -> Reset:
        seen, info = self.env.reset(**kwargs)
        self._playing = list(self._spec.agents)
        masks = dict(enumerate(info.get(MASK, ())))
        return seen, self._with_masks(info, seen, masks, self._playing)

    def step(self, action: object) -> Step:
        seen, rewards, terminated, truncated, info = self.env.step(action)
        paid, over, cut = map(self._by_agent, (rewards, terminated, truncated))
        acted, self._playing = self._playing, [k for k in self._playing if not (over[k] or cut[k])]
        reward, is_over, is_cut, own = self._joined(acted, paid, over, cut)
        masks = dict(enumerate(info.get(MASK, ())))
        info = self._with_masks(info | own, seen, masks, self._playing)
        return seen, reward, is_over, is_cut, info

    def _by_agent(self, values: Any) -> dict[Agent, object]:
        if isinstance(values, bool | np.bool_):
            return dict.fromkeys(self._spec.agents, values)
        if not hasattr(values, "__len__") or len(values) != len(self._spec.agents):
            raise RunError(f"step() gave {values!r}, but must give one value for each agent.")
        return dict(enumerate(values))


def has_tuples(env: gym.Env) -> bool:
    """Whether its observations and actions might each be those of several agents."""
    seen, actions = env.observation_space, env.action_space
    are_tuples = isinstance(seen, spaces.Tuple) and isinstance(actions, spaces.Tuple)
    return are_tuples and len(seen) == len(actions) > 1  # type: ignore[arg-type]


def pays_each_agent(env: gym.Env, seen: object, info: Info) -> bool:
    """Whether such an environment, just reset, is one for `TupleAgents`. It takes a step."""
    try:
        spec = _spec_of(env)
        given = spec.mask_within(seen) or info.get(MASK, {})
        firsts = spec.chosen(spec.flat_mask(given), lambda allowed: min(allowed, default=0))
        batch = spec.action.blank(1) | {name: x[None] for name, x in firsts.items()}
        action = spec.single_action(spec.exact_actions(batch), 0)
        return np.asarray(env.step(action)[1]).shape == (len(spec.agents),)
    except Exception:  # training will meet the same fault, and name its step
        return False


def _spec_of(env: gym.Env) -> MultiAgentSpec:
    return MultiAgentSpec(env.observation_space, env.action_space, graph_size=GraphSize(1, 1))


def _allows_any(mask: np.ndarray | tuple) -> bool:
    return any(map(_allows_any, mask)) if isinstance(mask, tuple) else bool(np.any(mask))
