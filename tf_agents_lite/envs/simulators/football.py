"""Google Research Football (Kurach et al. 2020), whose engine comes with EnvPool."""

from typing import Any

import gymnasium as gym
import numpy as np

from tf_agents_lite.envs.definition import Info, Reset, Step
from tf_agents_lite.envs.simulators.pool import load_envpool, make_pool

_PREFIX = "gfootball/"
# For the observation's four maps: our team, theirs, the ball, and the player in control.
_COLOURS = np.array([[0, 114, 178], [213, 94, 0], [255, 255, 255], [240, 228, 66]], np.uint8)
_GRASS, _ZOOM = (30, 100, 50), 6


def register_ids(wanted: str) -> None:
    """Register all of the scenarios with Gymnasium, if the id `wanted` may be one."""
    for id in load_envpool(wanted).list_all_envs() if wanted.lower().startswith(_PREFIX) else ():
        if id.startswith(_PREFIX) and id not in gym.registry:
            gym.register(id, f"{__name__}:Football", kwargs={"id_in_pool": id})


class Football(gym.Env):
    """One game, for evaluating and recording. It is drawn from above, as the policy sees it."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, id_in_pool: str, render_mode: str | None = None, **kwargs: object) -> None:
        self._id, self._kwargs, self.render_mode = id_in_pool, kwargs, render_mode
        spec = load_envpool().make_spec(id_in_pool, **kwargs)
        self.observation_space, self.action_space = spec.observation_space, spec.action_space
        self._pool: Any = None

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> Reset:
        super().reset(seed=seed)
        if seed is not None or self._pool is None:
            self.close()
            self._pool = make_pool(self._id, [int(self.np_random.integers(2**31))], self._kwargs)
        self._maps = self._pool.reset()[0][0]
        return self._maps, {}

    def step(self, action: object) -> Step:
        maps, reward, terminated, truncated, _ = self._pool.step(np.array([action]))
        self._maps = maps[0]
        return self._maps, float(reward[0]), bool(terminated[0]), bool(truncated[0]), {}

    def render(self) -> np.ndarray:
        picture = np.full((*self._maps.shape[:2], 3), _GRASS, np.uint8)
        for layer in (0, 1, 3, 2):  # the ball on top
            picture[self._maps[..., layer] > 0] = _COLOURS[layer]
        return picture.repeat(_ZOOM, 0).repeat(_ZOOM, 1)

    def close(self) -> None:
        if self._pool is not None:
            self._pool.close()
        self._pool = None
