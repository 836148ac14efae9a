"""Atari, on ale-py's vector environment or through Gymnasium, with the same preprocessing.

Both give four grey frames, channels first and zero-padded after a reset, each the maximum of the
last two of four skipped; up to 30 no-ops at the start; and FIRE pressed at the start and after a
lost life. Rewards and episodes are the game's own: clipping them and ending on a lost life are
the learner's business, through `info[LIFE_LOST]`.
"""

import importlib.util
from collections.abc import Mapping, Sequence
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np

from tf_agents_lite.backend import runtime
from tf_agents_lite.envs.adapters.group import HostStep, Trial
from tf_agents_lite.errors import InputError, missing_extra
from tf_agents_lite.spaces import Arrays

LIFE_LOST = "life_lost"
FRAMES = 4
SCREEN = (210, 160, 3)  # before preprocessing
NATIVE_ARGUMENTS = {
    "game",
    "frameskip",
    "repeat_action_probability",
    "full_action_space",
    "max_num_frames_per_episode",
}


def load_ale() -> Any:
    import ale_py

    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    return ale_py


def frame_skip(kwargs: Mapping[str, Any]) -> int:
    """`NoFrameskip` ids leave skipping to us; `ALE/` ids name their own."""
    skip = kwargs.get("frameskip", 4)
    if not isinstance(skip, int):
        raise InputError("This id skips a random number of frames. Use its ALE/...-v5 id instead.")
    return 4 if skip == 1 else skip


def make_atari(id: str, screen_size: int = 84, **kwargs: Any) -> gym.Env[Any, Any]:
    """Return a Gymnasium environment that gives what an Atari policy was trained on."""
    if importlib.util.find_spec("cv2") is None:
        raise missing_extra("Atari through Gymnasium", "atari")
    load_ale()
    skip = frame_skip({**gym.spec(id).kwargs, **kwargs})
    game = gym.make(id, **{**kwargs, "frameskip": 1})
    frames = gym.wrappers.AtariPreprocessing(game, frame_skip=skip, screen_size=screen_size)
    return gym.wrappers.FrameStackObservation(PressFire(frames), FRAMES, padding_type="zero")


class PressFire(gym.Wrapper[Any, Any, Any, Any]):
    """Serves the ball, which some games wait for for ever, and reports lost lives."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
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
    """A `EnvGroup` on ale-py's threaded vector environment."""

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

    def step(self, actions: Arrays) -> HostStep:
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
        return HostStep(
            observation, final, reward.astype(np.float32), terminated, truncated, numbers, []
        )

    def own_states(self) -> list[Arrays | None]:
        return []

    def rebuild(self, trials: Sequence[Trial], expected: Arrays) -> str | None:
        return "ale-py's vector environment cannot be saved"

    def close(self) -> None:
        if self.env is not None:
            self.env.close()
        self.env = None  # ale-py reports any emulator still held at exit as a leak
