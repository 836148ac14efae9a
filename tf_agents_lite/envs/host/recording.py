"""Videos of an environment, and of its images as the policy is given them."""

import contextlib
import dataclasses
import importlib.util
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np

from tf_agents_lite.envs.definition import EnvDefinition, GivenVector
from tf_agents_lite.errors import InputError, missing_extra, notice
from tf_agents_lite.spaces import Leaf

MAX_GIF_FRAMES = 2000  # a GIF is put together in memory


def check_can_show(
    env_def: EnvDefinition, video: Path | None, frames: Path | None, window: bool
) -> None:
    for path in filter(None, (video, frames)):
        if path.suffix.lower() not in (".mp4", ".gif"):
            raise InputError(f"{path}: a recording's name must end in .mp4 or .gif.")
        if path.suffix.lower() == ".mp4" and importlib.util.find_spec("imageio_ffmpeg") is None:
            raise missing_extra("Recording MP4", "video")
    if video and window:
        raise InputError("An environment draws to a file or to a window: use record or render.")
    if frames and not any(leaf.image_axes for leaf in env_def.spec.observation.leaves):
        raise InputError(f"{env_def.name} has no image observations. Use record instead.")
    mode = "human" if window else "rgb_array"
    if (video or window) and mode not in env_def.traits.render_modes:
        raise InputError(f"{env_def.name} cannot be drawn: it has no render mode {mode!r}.")
    if window and os.name == "posix" and not _has_screen():
        raise InputError("There is no screen for a window. Use --record=FILE.mp4 instead.")
    directory, env = os.getcwd(), _make(env_def, mode if video or window else None)
    try:
        if video and env.render_mode != mode:
            raise InputError("To be recorded, the factory must pass render_mode='rgb_array'.")
        if video or window:
            env.reset(seed=0)
            env.render()
    except gym.error.DependencyNotInstalled as error:
        raise missing_extra(f"Drawing {env_def.name}", "video") from error
    finally:
        env.close()
        os.chdir(directory)


def recorded(
    env_def: EnvDefinition,
    episodes: int,
    video: Path | None = None,
    frames: Path | None = None,
    window: bool = False,
) -> EnvDefinition:
    """Return `env_def`, showing its first `episodes` episodes. It must run as one environment.

    Args:
        video: a file for what the environment draws.
        frames: a file for its image observations.
        window: whether it draws to a window.
    """
    mode = "human" if window else "rgb_array" if video else None
    image = next((leaf for leaf in env_def.spec.observation.leaves if leaf.image_axes), None)

    def make() -> gym.Env:
        env = _make(env_def, mode)
        if video:
            env = VideoRecorder(env, video, episodes, None)
        return VideoRecorder(env, frames, episodes, image) if frames else env

    return dataclasses.replace(env_def, make=make, vector=GivenVector())


class VideoRecorder(gym.Wrapper):
    """Writes what the environment draws or, given `image`, that part of its observations."""

    def __init__(self, env: gym.Env, path: Path, episodes: int, image: Leaf | None) -> None:
        super().__init__(env)
        path.parent.mkdir(parents=True, exist_ok=True)
        writer = _Gif if path.suffix.lower() == ".gif" else _Mp4
        self._writer = writer(path.absolute(), env.metadata.get("render_fps") or 30)
        self._episodes_left = episodes + 1
        self._image = image

    def reset(self, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**kwargs)
        self._episodes_left -= 1
        self._capture(observation)
        return observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        result = self.env.step(action)
        self._capture(result[0])
        return result

    def close(self) -> None:
        self._writer.close()
        super().close()

    def _capture(self, observation: Any) -> None:
        if self._episodes_left > 0:
            frame = _side_by_side(self._image, observation) if self._image else self.env.render()
            self._writer.add(np.array(frame, np.uint8))


class _Gif:
    def __init__(self, path: Path, fps: float) -> None:
        self._path, self._fps = path, fps
        self._frames: list[Any] = []
        self._seen = 0

    def add(self, frame: np.ndarray) -> None:
        from PIL import Image

        self._seen += 1
        if self._seen <= MAX_GIF_FRAMES:
            self._frames.append(Image.fromarray(frame).quantize(method=Image.Quantize.FASTOCTREE))

    def close(self) -> None:
        if self._seen > MAX_GIF_FRAMES:
            notice(f"{self._path} holds the first {MAX_GIF_FRAMES:,} frames; an MP4 takes all.")
        if self._frames:
            first, *rest = self._frames
            duration = max(20, 1000 / self._fps)
            with _removed_on_failure(self._path):
                first.save(self._path, save_all=True, append_images=rest, duration=duration, loop=0)


class _Mp4:
    def __init__(self, path: Path, fps: float) -> None:
        self._path, self._fps = path, fps
        self._pipe: Any = None

    def add(self, frame: np.ndarray) -> None:
        import imageio_ffmpeg

        frame = np.pad(frame, [(0, frame.shape[0] % 2), (0, frame.shape[1] % 2), (0, 0)], "edge")
        if self._pipe is None:  # an absolute path, which ffmpeg cannot take for an option or URL
            name, size = str(self._path), frame.shape[1::-1]
            self._pipe = imageio_ffmpeg.write_frames(name, size, fps=self._fps, macro_block_size=2)
            self._pipe.send(None)
        with _removed_on_failure(self._path):
            self._pipe.send(frame)

    def close(self) -> None:
        if self._pipe is not None:
            self._pipe.close()


@contextlib.contextmanager
def _removed_on_failure(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError:
        path.unlink(missing_ok=True)
        raise


def _make(env_def: EnvDefinition, mode: str | None) -> gym.Env:
    return env_def.make(render_mode=mode) if mode and env_def.is_registered else env_def.make()


def _has_screen() -> bool:
    names = ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER")
    return os.uname().sysname == "Darwin" or any(os.getenv(name) for name in names)


def _side_by_side(leaf: Leaf, observation: Any) -> np.ndarray:
    """`[height, width, 3]`: a colour image as it is, else its channels next to each other."""
    image = np.moveaxis(np.asarray(leaf.pick(observation), float), leaf.image_axes or (), (0, 1))
    image = image.reshape(*image.shape[:2], -1)
    low, high = leaf.bounds[0].min(), leaf.bounds[1].max()
    if not 0 < high - low < 1e6:
        low, high = image.min(), image.max() + 1e-9
    image = np.rint(255 * np.clip((image - low) / (high - low), 0, 1))
    if image.shape[2] == 3:
        return image
    return np.repeat(np.concatenate(image.transpose(2, 0, 1), 1)[..., None], 3, 2)
