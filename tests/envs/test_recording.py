import gymnasium as gym
import numpy as np
import pytest
from PIL import Image

from tests.envs.playing import play_defined
from tests.support import Counter
from tf_agents_lite.envs.finding import find_env
from tf_agents_lite.envs.host import recording


def record(path):
    """One episode of five steps, whose images grow brighter."""
    space = gym.spaces.Box(0, 255, (8, 8), np.uint8)

    def make():
        return gym.wrappers.TransformObservation(
            Counter(5), lambda count: np.full((8, 8), 50 * count, np.uint8), space
        )

    play_defined(
        recording.recorded(find_env(None, {}, make), 1, frames=path), [0] * 8, num_processes=1
    )


@pytest.mark.parametrize("most", [6, 4])
def test_a_gif_holds_the_first_frames_and_says_if_there_were_more(
    tmp_path, monkeypatch, capfd, most
):
    monkeypatch.setattr(recording, "MAX_GIF_FRAMES", most)
    record(tmp_path / "a.gif")
    assert Image.open(tmp_path / "a.gif").n_frames == most
    assert capfd.readouterr().err.count("holds the first") == (most < 6)


def test_a_recording_that_cannot_be_written_leaves_no_file(tmp_path, monkeypatch):
    def fill_the_disk(_, path, **options):
        path.touch()
        raise OSError("No space left on device")

    monkeypatch.setattr(Image.Image, "save", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        record(tmp_path / "a.gif")
    assert not list(tmp_path.iterdir())
