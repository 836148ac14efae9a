"""Worlds to explore, and a count of how much of one an episode sees."""

import importlib.util
import os
from collections.abc import Callable, Hashable
from typing import Any

import gymnasium as gym

from tf_agents_lite.envs.definition import Reset, Step
from tf_agents_lite.errors import missing_extra

DOOM_ID = "DoomMyWayHome-v0"
DOOM_STEPS = 525  # the scenario's 2,100 frames
CELLS = "cells"
_BUTTONS = ("TURN_LEFT", "TURN_RIGHT", "MOVE_FORWARD")  # or none of them
_CELL_SIDE = 32  # in map units: the player's own width


class CountPlaces(gym.Wrapper):
    """`info[key]` is 1 at an episode's first step in each place, so its sum is their number."""

    def __init__(self, env: gym.Env, key: str, place: Callable[[gym.Env], Hashable]) -> None:
        super().__init__(env)
        self._key = key
        self._place = place
        self._seen: set[Hashable] = set()

    def reset(self, **kwargs: Any) -> Reset:
        self._seen = set()
        return self.env.reset(**kwargs)

    def step(self, action: object) -> Step:
        seen, reward, terminated, truncated, info = self.env.step(action)
        before = len(self._seen)
        self._seen.add(self._place(self.env.unwrapped))
        return seen, reward, terminated, truncated, {**info, self._key: len(self._seen) - before}


def make_doom(side: int = 42, render_mode: str | None = None) -> gym.Env:
    """ViZDoom's MyWayHome as curiosity was first tried on it: small grey frames, each action
    held for four."""
    if not all(map(importlib.util.find_spec, ("vizdoom", "cv2"))):
        raise missing_extra(DOOM_ID, "vizdoom")
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    import vizdoom
    from vizdoom.gymnasium_wrapper.gymnasium_env_defns import VizdoomScenarioEnv

    game: Any = VizdoomScenarioEnv(
        "my_way_home.cfg",
        frame_skip=4,
        max_buttons_pressed=1,
        available_buttons=[getattr(vizdoom.Button, name) for name in _BUTTONS],
        render_mode=render_mode,
        screen_resolution=vizdoom.ScreenResolution.RES_160X120,
        episode_timeout=0,  # its own ends with a blank frame, which cannot be bootstrapped from
        doom_config_path=os.devnull,
    )

    def cell(_: gym.Env) -> tuple[float, ...]:
        axes = (vizdoom.GameVariable.POSITION_X, vizdoom.GameVariable.POSITION_Y)
        return tuple(game.game.get_game_variable(axis) // _CELL_SIDE for axis in axes)

    counted, space = CountPlaces(game, CELLS, cell), game.observation_space["screen"]
    screen = gym.wrappers.TransformObservation(counted, lambda seen: seen["screen"], space)
    return gym.wrappers.GrayscaleObservation(gym.wrappers.ResizeObservation(screen, (side, side)))
