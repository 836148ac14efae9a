"""Atari, on ale-py's vector environment or through Gymnasium, with the same preprocessing.

Both give four grey frames, channels first and zero-padded after a reset, each the maximum of the
last two of four skipped; up to 30 no-ops at the start; and FIRE pressed at the start and after a
lost life. Rewards and episodes are the game's own: clipping them and ending on a lost life are
left to the algorithm, which reads `info[LIFE_LOST]`.
"""

import dataclasses
import functools
import importlib.util
from collections.abc import Mapping, Sequence
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec as GymSpec

from tf_agents_lite.backend import runtime
from tf_agents_lite.data import TimeStep
from tf_agents_lite.envs.adapters.group import RngState, Trial
from tf_agents_lite.envs.adapters.places import CountPlaces
from tf_agents_lite.envs.definition import EnvDefinition, EnvOptions
from tf_agents_lite.envs.family import GENERIC, EnvFamily
from tf_agents_lite.envs.inspection import make_with_limit
from tf_agents_lite.errors import InputError, missing_extra
from tf_agents_lite.spaces import Arrays, EnvSpec

LIFE_LOST = "life_lost"
FRAMES = 4
SCREEN = (210, 160, 3)  # before preprocessing
NATIVE_ARGUMENTS = {"game", "frameskip", "repeat_action_probability", "full_action_space"}
NATIVE_ARGUMENTS |= {"max_num_frames_per_episode"}


class AtariFamily(EnvFamily):
    """Atari games with image observations."""

    def includes(self, gym_spec: GymSpec, kwargs: Mapping[str, Any]) -> bool:
        is_ram = {**gym_spec.kwargs, **kwargs}.get("obs_type") == "ram"
        return super().includes(gym_spec, kwargs) and not is_ram

    def define(self, gym_spec: GymSpec, options: EnvOptions) -> EnvDefinition:
        """Inspects only the raw game, so that the native backend works without OpenCV."""
        load_ale()
        game = GENERIC.define(gym_spec, EnvOptions(options.kwargs))
        kwargs, side = {**gym_spec.kwargs, **options.kwargs}, options.screen_size
        frames = gym.spaces.Box(0, 255, (FRAMES, side, side), np.uint8)
        own_limit = (kwargs.get("max_num_frames_per_episode") or 108_000) // frame_skip(kwargs)
        limit = min(own_limit, options.max_episode_steps or own_limit)
        make = functools.partial(make_atari, gym_spec.id, side, **options.kwargs)
        return dataclasses.replace(
            game,
            make=functools.partial(make_with_limit, make, options.max_episode_steps),
            spec=EnvSpec(frames, game.spec.action.space, time_limit=limit),
            family=self,
            screen_size=side,
            wrappers=("FrameStackObservation", "PressFire", "AtariPreprocessing"),
            allows_native=not options.max_episode_steps,
        )

    def native_obstacle(self, env_def: EnvDefinition) -> str | None:
        if not env_def.allows_native or env_def.kwargs.keys() - NATIVE_ARGUMENTS:
            return f"it takes only {', '.join(sorted(NATIVE_ARGUMENTS))}."
        return None

    def with_exploration_counts(self, env_def: EnvDefinition) -> EnvDefinition:
        """Counts the rooms of Montezuma's Revenge, which only the Gymnasium backend can see."""
        if "Montezuma" not in env_def.name:
            return env_def
        if importlib.util.find_spec("cv2") is None:
            raise missing_extra("Counting rooms, which --env_backend=atari skips,", "atari")

        def make(**kwargs: Any) -> gym.Env:
            return CountPlaces(env_def.make(**kwargs), "rooms", lambda x: int(x.ale.getRAM()[3]))

        family = dataclasses.replace(self, episode_sums=("rooms",))
        return dataclasses.replace(env_def, make=make, allows_native=False, family=family)


ATARI = AtariFamily(
    "atari",
    package="ale_py",
    conditions=frozenset({"atari"}),
    stacked_frames=FRAMES,
    has_screen_size=True,
    uses_threads=True,
    default_episodes=10,
    eval_backend="auto",
    video_fps=15,  # a step is four frames at 60 Hz
    learner_info=(LIFE_LOST,),
)


def load_ale() -> Any:
    import ale_py

    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    return ale_py


def frame_skip(kwargs: Mapping[str, Any]) -> int:
    """Frames per step: 4 for `NoFrameskip` ids, and what other ids declare."""
    skip = kwargs.get("frameskip", 4)
    if not isinstance(skip, int):
        raise InputError("This id skips a random number of frames. Use its ALE/...-v5 id instead.")
    return 4 if skip == 1 else skip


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
    skip = frame_skip({**gym.spec(id).kwargs, **kwargs})
    game = gym.make(id, **{**kwargs, "frameskip": 1})
    frames = gym.wrappers.AtariPreprocessing(game, frame_skip=skip, screen_size=screen_size)
    return gym.wrappers.FrameStackObservation(PressFire(frames), FRAMES, padding_type="zero")


class PressFire(gym.Wrapper):
    """Serves the ball, which some games wait for for ever, and reports lost lives."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        meanings = env.get_wrapper_attr("get_action_meanings")()
        self._fire = meanings.index("FIRE") if "FIRE" in meanings else None
        self._lives = 0
        self._just_died = False

    def reset(self, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**kwargs)
        if self._fire is not None:
            observation, *_, info = self.env.step(self._fire)
        self._lives, self._just_died = info["lives"], False
        return observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        must_fire = self._just_died and self._fire is not None
        observation, reward, *ends, info = self.env.step(self._fire if must_fire else action)
        self._just_died, self._lives = info["lives"] < self._lives, info["lives"]
        lost = self._just_died and not any(ends)
        return observation, reward, ends[0], ends[1], {**info, LIFE_LOST: lost}


class NativeAtari:
    """An `EnvGroup` on ale-py's threaded vector environment."""

    def __init__(
        self, kwargs: Mapping[str, Any], screen_size: int, size: int, info_keys: Sequence[str]
    ) -> None:
        ale_py = load_ale()
        self.env: Any = ale_py.AtariVectorEnv(
            **{**kwargs, "frameskip": frame_skip(kwargs)},
            num_envs=size,
            num_threads=min(size, runtime.threads_in_use()),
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
        self._just_died = np.zeros(size, bool)

    def reset(self, seeds: Sequence[int]) -> Arrays:
        frames, info = self.env.reset(seed=np.array(seeds))
        self._lives, self._just_died = info["lives"].copy(), np.zeros(len(seeds), bool)
        return {"observation": frames}

    def step(self, actions: Arrays) -> tuple[TimeStep, list[RngState | None]]:
        action = actions["action"]
        if self._fire is not None:
            action = np.where(self._just_died, self._fire, action)
        frames, reward, terminated, truncated, info = self.env.step(action)
        done = terminated | truncated
        self._just_died, self._lives = (info["lives"] < self._lives) & ~done, info["lives"].copy()
        observation = final = {"observation": frames}
        if done.any():  # the other rows of final_obs are uninitialised
            final = {"observation": np.where(done[:, None, None, None], info["final_obs"], frames)}
        info[LIFE_LOST] = self._just_died
        missing = np.full(len(done), np.nan)
        numbers = {key: info.get(key, missing).astype(np.float32) for key in self._info_keys}
        reward = reward.astype(np.float32)
        return TimeStep(observation, final, reward, terminated, truncated, numbers), []

    def own_states(self) -> list[Arrays | None]:
        return []

    def rebuild(self, trials: Sequence[Trial], expected: Arrays) -> str | None:
        return "ale-py's vector environment cannot be saved"

    def close(self) -> None:
        if self.env is not None:
            self.env.close()
        self.env = None  # ale-py reports any emulator still held at exit as a leak
