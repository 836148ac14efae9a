"""Level-Based Foraging and RWARE, made fit to resume and to record without a screen."""

import math
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from tf_agents_lite.envs.definition import Factory, Reset
from tf_agents_lite.envs.host.calls import time_limits

_CELL = 32
_GREY, _RED, _GREEN, _BLUE = "#c8c8c8", "#d55e00", "#009e73", "#0072b2"

Mark = tuple[int, int, str, str, str]  # column, row, shape, colour, text


class GridWorld(gym.Wrapper):
    """Draws either world with Pillow, and makes Foraging's episodes independent of each other."""

    def __init__(self, make: Factory, /, render_mode: str | None = None) -> None:
        self._draws = render_mode == "rgb_array"
        env: Any = make(render_mode=render_mode) if render_mode == "human" else make()
        self._is_foraging = hasattr(env.unwrapped, "players")
        if self._is_foraging:  # its own time limit would end an episode as a termination
            limit, env.unwrapped._max_episode_steps = env.unwrapped._max_episode_steps, math.inf
            env = env if time_limits(env) else gym.wrappers.TimeLimit(env, limit)
        super().__init__(env)
        self.metadata = self.env.metadata | {"render_modes": ["human", "rgb_array"]}

    @property
    def render_mode(self) -> str | None:  # type: ignore[override]
        return "rgb_array" if self._draws else self.env.render_mode

    def reset(self, **kwargs: Any) -> Reset:
        world: Any = self.unwrapped
        # Players would avoid the cells where the last episode ended, which a resume cannot know.
        for player in world.players if self._is_foraging else ():
            player.position = None
        return self.env.reset(**kwargs)

    def render(self) -> Any:
        if not self._draws:
            return self.env.render()
        from PIL import Image, ImageDraw

        world: Any = self.unwrapped
        rows, columns = world.field.shape if self._is_foraging else world.grid_size
        image = Image.new("RGB", (columns * _CELL, rows * _CELL), "white")
        pen = ImageDraw.Draw(image)
        for x, y in np.ndindex(columns, rows):
            pen.rectangle([side * _CELL for side in (x, y, x + 1, y + 1)], outline=_GREY)
        for x, y, shape, colour, text in (_foraging if self._is_foraging else _warehouse)(world):
            box = [side * _CELL for side in (x + 0.1, y + 0.1, x + 0.9, y + 0.9)]
            getattr(pen, shape)(box, colour)
            centre = (x + 0.5) * _CELL, (y + 0.5) * _CELL
            pen.text(centre, text, "white", anchor="mm", font_size=18)
        return np.asarray(image)


def _foraging(world: Any) -> Iterator[Mark]:
    """Food and players, with their levels."""
    for y, x in np.argwhere(world.field):
        yield x, y, "rectangle", _GREEN, str(world.field[y, x])
    for player in world.players:
        yield player.position[1], player.position[0], "ellipse", _BLUE, str(player.level)


def _warehouse(world: Any) -> Iterator[Mark]:
    """Goals, shelves (green if requested), and robots (red if loaded) with their headings."""
    for x, y in world.goals:
        yield x, y, "rectangle", "black", "G"
    for shelf in world.shelfs:
        yield shelf.x, shelf.y, "rectangle", _GREEN if shelf in world.request_queue else _GREY, ""
    for robot in world.agents:
        colour = _RED if robot.carrying_shelf else _BLUE
        yield robot.x, robot.y, "ellipse", colour, "^v<>"[robot.dir.value]
