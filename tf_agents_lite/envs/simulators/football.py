"""Google Research Football (Kurach et al. 2020), on the engine that EnvPool brings."""

from collections import deque
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from tf_agents_lite.data import SHAPING
from tf_agents_lite.envs.definition import Info, Reset, Step
from tf_agents_lite.envs.simulators.pool import load_envpool, make_pool

_NAMESPACE = "gfootball/"
# For its four maps: our team, theirs, the ball, and the player in control.
_COLOURS = np.array([[0, 114, 178], [213, 94, 0], [255, 255, 255], [240, 228, 66]], np.uint8)
_GRASS, _ZOOM = (30, 100, 50), 6
_CELL = np.array([0.88 / 72, 2 / 96])  # a map's row and column, where the pitch is 2 long
_GOAL = np.array([36, 96]) * _CELL
_PAY_PER_DISTANCE = 2.0
_NEAREST = 3  # players of each team that a vector lists
_PAST_STEPS = 3  # over which it measures speeds, since a player takes as many to cross a cell
_DIRECTIONS, _KICKS = range(1, 9), range(9, 13)
_SPRINT, _STOP, _WALK = 13, 14, 15


def is_football(env_name: str | None) -> bool:
    return (env_name or "").strip().lower().startswith(_NAMESPACE)


def view_of(kwargs: Mapping[str, object]) -> dict[str, object]:
    """Return those of a run's arguments that its policy needs in any other scenario too."""
    return {name: kwargs[name] for name in ("vector", "shaping", "frameskip") if name in kwargs}


def register_football(wanted: str) -> None:
    """Register all of the scenarios with Gymnasium, if the id `wanted` may be one."""
    for id in load_envpool(wanted).list_all_envs() if is_football(wanted) else ():
        if is_football(id) and id not in gym.registry:
            gym.register(id, f"{__name__}:make_football", kwargs={"id_in_pool": id})


def make_football(
    vector: bool = False, shaping: bool = False, frameskip: int = 1, **kwargs: Any
) -> gym.Env:
    env: gym.Env = Football(**kwargs)
    env = BallShaping(env) if shaping else env
    env = AsVector(env) if vector else env
    return Repeated(env, frameskip) if frameskip != 1 else env


class Football(gym.Env):
    """One game. It is seen and drawn from above."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, id_in_pool: str, render_mode: str | None = None, **kwargs: object) -> None:
        self._id, self._kwargs, self.render_mode = id_in_pool, kwargs, render_mode
        spec = load_envpool().make_spec(id_in_pool, **kwargs)
        self.observation_space, self.action_space = spec.observation_space, spec.action_space
        self._pool: Any = None

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        super().reset(seed=seed)
        # Another seed would need another pool, and EnvPool never frees a game's 50 MB.
        if self._pool is None:
            self._pool = make_pool(self._id, [int(self.np_random.integers(2**31))], self._kwargs)
        return self._seen(*self._pool.reset())

    def step(self, action: object) -> Step:
        maps, reward, terminated, truncated, info = self._pool.step(np.array([action]))
        seen, own = self._seen(maps, info)
        return seen, float(reward[0]), bool(terminated[0]), bool(truncated[0]), own

    def render(self) -> np.ndarray:
        picture = np.full((*self._maps.shape[:2], 3), _GRASS, np.uint8)
        for layer in (0, 1, 3, 2):  # the ball on top
            picture[self._maps[..., layer] > 0] = _COLOURS[layer]
        return picture.repeat(_ZOOM, 0).repeat(_ZOOM, 1)

    def close(self) -> None:
        if self._pool is not None:
            self._pool.close()
        self._pool = None

    def _seen(self, maps: np.ndarray, info: Info) -> Reset:
        self._maps = maps[0]
        return self._maps, {"ball_owned_team": int(info["ball_owned_team"][0])}


class BallShaping(gym.Wrapper):
    """Pays as `info[SHAPING]` for having the ball nearer to their goal than we last had it.

    Paying for a loose ball's flight would teach a hopeless shot from the first position.
    """

    def reset(self, **kwargs: Any) -> Reset:
        maps, info = self.env.reset(**kwargs)
        self._distance = _ball_to_goal(maps)
        return maps, info

    def step(self, action: object) -> Step:
        maps, reward, terminated, truncated, info = self.env.step(action)
        before = self._distance
        if info["ball_owned_team"] == 0:
            self._distance = _ball_to_goal(maps)
        gain = _PAY_PER_DISTANCE * (before - self._distance)
        return maps, reward, terminated, truncated, info | {SHAPING: gain}


class AsVector(gym.Wrapper):
    """Shows the places that the maps mark, and what they lack: speeds, who has the ball, and the
    actions that stay in force until they are released."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        size = 2 * (5 + 2 * _NEAREST) + 3 + len(_DIRECTIONS) + len(_KICKS) + 1
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (size,), np.float32)

    def reset(self, **kwargs: Any) -> Reset:
        maps, info = self.env.reset(**kwargs)
        self._past: deque[np.ndarray] = deque(maxlen=_PAST_STEPS + 1)
        self._direction, self._sprints, self._kicks = _STOP, False, np.zeros(len(_KICKS))
        return self._vector(maps, info), info

    def step(self, action: Any) -> Step:
        maps, reward, terminated, truncated, info = self.env.step(action)
        if action in (*_DIRECTIONS, _STOP):
            self._direction = action
        if action in (_SPRINT, _WALK):
            self._sprints = action == _SPRINT
        # A kick takes some steps to happen.
        self._kicks = np.maximum(0.8 * self._kicks, np.equal(_KICKS, action))
        return self._vector(maps, info), reward, terminated, truncated, info

    def _vector(self, maps: np.ndarray, info: Info) -> np.ndarray:
        ours, theirs, (ball,), active = _places(maps)
        player = active[0] if len(active) else ball
        self._past.append(np.array([ball, player]))
        parts = [ball, player, ball - player, (self._past[-1] - self._past[0]).ravel()]
        for team in (ours - ball, theirs - ball):
            nearest = team[np.argsort(np.hypot(*team.T))[:_NEAREST]]
            parts += [nearest.ravel(), np.zeros(2 * (_NEAREST - len(nearest)))]
        owner = np.equal([-1, 0, 1], info["ball_owned_team"])
        parts += [owner, np.equal(_DIRECTIONS, self._direction), self._kicks, [self._sprints]]
        return np.concatenate(parts, dtype=np.float32)


class Repeated(gym.Wrapper):
    """Holds each action for some of the game's steps, and adds up what they pay."""

    def __init__(self, env: gym.Env, steps: int) -> None:
        super().__init__(env)
        if not (isinstance(steps, int) and steps >= 1):
            raise ValueError(f"frameskip must be a whole number from 1 up, not {steps!r}")
        self._steps = steps

    def step(self, action: object) -> Step:
        total = shaping = 0.0
        for _ in range(self._steps):
            seen, reward, terminated, truncated, info = self.env.step(action)
            total, shaping = total + float(reward), shaping + info.get(SHAPING, 0.0)
            if terminated or truncated:
                break
        return seen, total, terminated, truncated, info | {SHAPING: shaping}


def _places(maps: np.ndarray) -> list[np.ndarray]:
    """What each map marks, as `[marks, 2]` places on the pitch."""
    *cell, layer = np.unravel_index(np.flatnonzero(maps), maps.shape)
    places = np.stack(cell, 1) * _CELL
    return [places[layer == number] for number in range(maps.shape[2])]


def _ball_to_goal(maps: np.ndarray) -> float:
    return float(np.hypot(*(_places(maps)[2][0] - _GOAL)))
