"""Atari, on ale-py's vector environment or through Gymnasium, with the same preprocessing.

Both give four grey frames, channels first and zero-padded after a reset, each the maximum of the
last two of four skipped; up to 30 no-ops at the start; and FIRE pressed at the start and after a
lost life. Rewards and episodes are the game's own: clipping them and ending on a lost life are
left to the algorithm, which reads `info[LIFE_LOST]`.
"""

import dataclasses
import functools
import importlib.util
import math
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from tf_agents_lite.backend import runtime
from tf_agents_lite.data import TimeStep
from tf_agents_lite.envs.definition import (
    EnvDefinition,
    EnvFamily,
    EnvOptions,
    Factory,
    Reset,
    Step,
    wrapping,
)
from tf_agents_lite.envs.host.group import EnvGroup
from tf_agents_lite.envs.simulators.places import CountPlaces
from tf_agents_lite.errors import InputError, missing_extra
from tf_agents_lite.spaces import Arrays, EnvSpec

LIFE_LOST = "life_lost"
FRAMES = 4
_MAX_FRAMES = 108_000
_SERVE_FRAMES = 8  # sticky actions drop FIRE from them all once in 65,000 times
SCREEN = (210, 160, 3)  # before preprocessing
NATIVE_ARGUMENTS = {"game", "frameskip", "repeat_action_probability", "full_action_space"}
NATIVE_ARGUMENTS |= {"max_num_frames_per_episode"}

ATARI = EnvFamily(
    "atari",
    package="ale_py",
    is_atari=True,
    stacked_frames=FRAMES,
    default_episodes=10,
    eval_backend="auto",
    learner_info=(LIFE_LOST,),
)


class _Timing(NamedTuple):
    skip: int  # frames per step
    limit: int | None  # Gymnasium's time limit for the game, in our steps
    serve_steps: int  # more for which FIRE is held, since sticky actions may drop a single press


def _timing(id: str, kwargs: Mapping[str, Any]) -> _Timing:
    """Frames are skipped as `kwargs` or the id say, except that `NoFrameskip` ids skip 4."""
    game = {"frameskip": 4, "repeat_action_probability": 0.25, **gym.spec(id).kwargs, **kwargs}
    skip = kwargs.get("frameskip", 4) if "NoFrameskip" in id else game["frameskip"]
    if not isinstance(skip, int):
        raise InputError("This id skips a random number of frames. Use its ALE/...-v5 id instead.")
    steps = kwargs.get("max_episode_steps") or gym.spec(id).max_episode_steps or 0
    limit = math.ceil(steps * game["frameskip"] / skip) if steps > 0 else None
    is_sticky = game["repeat_action_probability"] > 0
    return _Timing(skip, limit, math.ceil(_SERVE_FRAMES / skip) if is_sticky else 0)


def preprocessed(game: EnvDefinition, options: EnvOptions) -> EnvDefinition:
    """Given the definition of the raw game, return that of what the policy sees."""
    kwargs, side = {**gym.spec(game.name).kwargs, **game.kwargs}, options.screen_size
    frames = gym.spaces.Box(0, 255, (FRAMES, side, side), np.uint8)
    timing = _timing(game.name, game.kwargs)
    limits = [limit for limit in (timing.limit, options.max_episode_steps) if limit]
    longest = (kwargs.get("max_num_frames_per_episode") or _MAX_FRAMES) // timing.skip
    make: Factory = functools.partial(make_atari, game.name, side, **game.kwargs)
    if options.max_episode_steps:
        make = wrapping(make, gym.wrappers.TimeLimit, options.max_episode_steps)
    return dataclasses.replace(
        game,
        make=make,
        spec=EnvSpec(frames, game.spec.action.space, time_limit=min([longest, *limits])),
        wrappers=("FrameStackObservation", "PressFire", "AtariPreprocessing"),
        allows_native=not limits and kwargs.keys() <= NATIVE_ARGUMENTS,
    )


def obstacle(env_def: EnvDefinition) -> str | None:
    """Say why ale-py's vector environment cannot run `env_def`, if it cannot."""
    if not env_def.family.is_atari:
        return "it is not an Atari game with image observations."
    known = ", ".join(sorted(NATIVE_ARGUMENTS))
    return None if env_def.allows_native else f"it takes only {known}."


def counting_rooms(env_def: EnvDefinition) -> EnvDefinition:
    """Counts the rooms of Montezuma's Revenge, which only the Gymnasium backend can see."""
    if not env_def.family.is_atari or "Montezuma" not in env_def.name:
        return env_def
    if importlib.util.find_spec("cv2") is None:
        raise missing_extra("Counting rooms, which --env_backend=atari skips,", "atari")
    make = wrapping(env_def.make, CountPlaces, "rooms", lambda x: int(x.ale.getRAM()[3]))
    family = dataclasses.replace(env_def.family, episode_sums=("rooms",))
    return dataclasses.replace(env_def, make=make, allows_native=False, family=family)


def load_ale() -> ModuleType:
    import ale_py

    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    return ale_py


def make_atari(id: str, screen_size: int = 84, **kwargs: Any) -> gym.Env:
    """Return a Gymnasium environment that gives what an Atari policy was trained on.

    Args:
        id: the game, such as `ALE/Pong-v5`.
        screen_size: the side of a frame, as in training.
        **kwargs: passed to `gymnasium.make`.
    """
    if importlib.util.find_spec("cv2") is None:
        raise missing_extra("Atari through Gymnasium", "atari")
    load_ale()
    skip, limit, serve_steps = _timing(id, kwargs)
    env = gym.make(id, **{**kwargs, "frameskip": 1, "max_episode_steps": -1})
    env = gym.wrappers.AtariPreprocessing(env, frame_skip=skip, screen_size=screen_size)
    env = PressFire(env, serve_steps)
    env.metadata = env.metadata | {"render_fps": 15}  # a step is four frames at 60 Hz
    env = gym.wrappers.FrameStackObservation(env, FRAMES, padding_type="zero")
    return gym.wrappers.TimeLimit(env, limit) if limit else env


class PressFire(gym.Wrapper):
    """Serves the ball, which some games wait for for ever, and reports lost lives."""

    def __init__(self, env: gym.Env, serve_steps: int = 0) -> None:
        super().__init__(env)
        meanings = env.get_wrapper_attr("get_action_meanings")()
        self._fire = meanings.index("FIRE") if "FIRE" in meanings else None
        self._serve_steps = serve_steps
        self._lives = self._presses_left = 0

    def reset(self, **kwargs: Any) -> Reset:
        observation, info = self.env.reset(**kwargs)
        if self._fire is not None:
            observation, *_, info = self.env.step(self._fire)
        self._lives, self._presses_left = info["lives"], self._serve_steps
        return observation, info

    def step(self, action: object) -> Step:
        must_fire = self._presses_left > 0 and self._fire is not None
        observation, reward, *ends, info = self.env.step(self._fire if must_fire else action)
        has_died, self._lives = info["lives"] < self._lives, info["lives"]
        self._presses_left = max(1, self._serve_steps) if has_died else self._presses_left - 1
        info = {**info, LIFE_LOST: has_died and not any(ends)}
        return observation, reward, ends[0], ends[1], info


class NativeAtari(EnvGroup):
    """An `EnvGroup` on ale-py's threaded vector environment."""

    owner = "ale-py's own vector"

    def __init__(self, env_def: EnvDefinition, size: int, info_keys: Sequence[str]) -> None:
        ale_py, id = load_ale(), env_def.name
        screen_size = env_def.spec.observation.leaves[0].shape[-1]
        # Sticky actions are the default of a single game, but not of the vector environment.
        kwargs = {"repeat_action_probability": 0.25, **gym.spec(id).kwargs, **env_def.kwargs}
        kwargs["frameskip"], _, self._serve_steps = _timing(id, env_def.kwargs)
        self.env = ale_py.AtariVectorEnv(
            **{name: value for name, value in kwargs.items() if value is not None},
            num_envs=size,
            **runtime.simulator_threads(size),
            img_height=screen_size,
            img_width=screen_size,
            stack_num=FRAMES,
            autoreset_mode="SameStep",
            # These would hide the score, restart the game, or end it without a reset.
            reward_clipping=False,
            episodic_life=False,
            life_loss_info=False,
        )
        actions = list(self.env.ale.get_action_set())
        self._fire = actions.index(ale_py.Action.FIRE) if ale_py.Action.FIRE in actions else None
        self._info_keys = info_keys
        self._lives = np.zeros(size, int)
        self._presses_left = np.zeros(size, int)

    def reset(self, seeds: Sequence[int]) -> Arrays:
        frames, info = self.env.reset(seed=np.array(seeds))
        self._lives, self._presses_left[:] = info["lives"].copy(), self._serve_steps
        return {"observation": frames}

    def step(self, actions: Arrays) -> TimeStep:
        action = actions["action"]
        if self._fire is not None:
            action = np.where(self._presses_left > 0, self._fire, action)
        frames, reward, terminated, truncated, info = self.env.step(action)
        done = terminated | truncated
        has_died, self._lives = (info["lives"] < self._lives) & ~done, info["lives"].copy()
        self._presses_left -= 1
        self._presses_left[has_died] = max(1, self._serve_steps)
        self._presses_left[done] = self._serve_steps
        observation = final = {"observation": frames}
        if done.any():  # the other rows of final_obs are uninitialised
            final = {"observation": np.where(done[:, None, None, None], info["final_obs"], frames)}
        info[LIFE_LOST] = has_died
        missing = np.full(len(done), np.nan)
        numbers = {key: info.get(key, missing).astype(np.float32) for key in self._info_keys}
        reward = reward.astype(np.float32)
        return TimeStep(observation, final, reward, terminated, truncated, numbers)

    def close(self) -> None:
        if self.env is not None:
            self.env.close()
        self.env = None  # ale-py reports any emulator still held at exit as a leak
