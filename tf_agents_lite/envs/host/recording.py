"""Videos of an environment, and of its images as the policy is given them."""

import contextlib
import dataclasses
import importlib.util
import os
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from tf_agents_lite.envs.definition import EnvDefinition, GivenVector, Reset, Step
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
        self._path = path.absolute()  # which ffmpeg cannot take for an option or URL
        self._writer: Generator[None, np.ndarray, None] | None = None
        self._episodes_left = episodes + 1
        self._image = image

    def reset(self, **kwargs: Any) -> Reset:
        observation, info = self.env.reset(**kwargs)
        self._episodes_left -= 1
        self._capture(observation)
        return observation, info

    def step(self, action: object) -> Step:
        result = self.env.step(action)
        self._capture(result[0])
        return result

    def close(self) -> None:
        if self._writer is not None:
            with _removed_on_failure(self._path):
                self._writer.close()
        super().close()

    def _capture(self, observation: object) -> None:
        if self._episodes_left <= 0:
            return
        shown = _side_by_side(self._image, observation) if self._image else self.env.render()
        frame, is_gif = np.array(shown, np.uint8), self._path.suffix.lower() == ".gif"
        if not is_gif:  # an MP4's sides must be even
            frame = np.pad(
                frame, [(0, frame.shape[0] % 2), (0, frame.shape[1] % 2), (0, 0)], "edge"
            )
        if self._writer is None:
            fps = self.metadata.get("render_fps") or 30
            self._writer = _gif(self._path, fps) if is_gif else _mp4(self._path, fps, frame)
            next(self._writer)
        with _removed_on_failure(self._path):
            self._writer.send(frame)


def _gif(path: Path, fps: float) -> Generator[None, np.ndarray, None]:
    """Is sent frames, and writes them when it is closed."""
    from PIL import Image

    frames: list[Image.Image] = []
    try:
        while len(frames) < MAX_GIF_FRAMES:
            frames.append(Image.fromarray((yield)).quantize(method=Image.Quantize.FASTOCTREE))
        yield
        notice(f"{path} holds the first {MAX_GIF_FRAMES:,} frames; an MP4 takes all.")
        while True:
            yield
    except GeneratorExit:
        duration = max(20, 1000 / fps)
        frames[0].save(path, save_all=True, append_images=frames[1:], duration=duration, loop=0)


def _mp4(path: Path, fps: float, first: np.ndarray) -> Generator[None, np.ndarray, None]:
    import imageio_ffmpeg

    return imageio_ffmpeg.write_frames(str(path), first.shape[1::-1], fps=fps, macro_block_size=2)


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


def _side_by_side(leaf: Leaf, observation: object) -> np.ndarray:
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
