import shutil
import threading
import time

import numpy as np
import pytest

import tf_agents_lite as tal
from tests.replay.rewinding import KEEP_ALL, rewound
from tests.support import ROOT, SMALL, assert_same_run, scalars, stopped
from tf_agents_lite.runs import checkpoints, replay_files

DQN = {
    **{"algo": "dqn", "env_name": "CartPole-v1", "max_episode_steps": 5, "frame_stack": 2},
    **{"num_steps": 7, "max_timesteps": 84, **KEEP_ALL},
    **{"replay_size": 30, "warmup_steps": 20, "batch_size": 4, "replay_ratio": 0.1},
    **{"target_interval": 31, "prioritized_replay": True},
}
ON_HOST = {**DQN, "env_backend": "gymnasium", "tau": 0.5}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    values = SMALL | ON_HOST
    return tal.train(save_dir=tmp_path_factory.mktemp("dqn") / "run", **values).directory


def test_a_compiled_run_that_is_resumed_equals_one_never_stopped(train, tmp_path, capfd):
    whole = train(**DQN, xla=None).directory
    folder = rewound(whole, tmp_path / "parted", 42)
    tal.train(save_dir=folder, resume=True)
    assert_same_run(whole, folder)
    assert "inexact" not in capfd.readouterr().err


def spans(folder):
    return sorted(tuple(map(int, x.stem.split("_")[1:])) for x in (folder / "replay").iterdir())


def test_each_row_is_written_once_and_kept_while_a_checkpoint_needs_it(train):
    folder = train(**ON_HOST | {"keep_checkpoints": 2}).directory
    needed = sorted(checkpoints.read(x).header.replay for x in (folder / "checkpoints").iterdir())
    starts, stops = zip(*spans(folder), strict=True)
    assert starts[1:] == stops[:-1]
    assert 0 < starts[0] <= needed[0][0] < stops[0] and stops[-1] == needed[-1][1]


def test_a_kill_while_the_replay_is_saved_falls_back_and_stays_exact(whole, tmp_path, capfd):
    folder = rewound(whole, tmp_path / "run", 56)
    for span in spans(folder)[3:]:
        (folder / "replay" / "rows_{}_{}.npz".format(*span)).unlink()
    tal.train(save_dir=folder, resume=True)
    said = capfd.readouterr().err
    assert "Using an earlier one" in said and "inexact" not in said
    assert_same_run(whole, folder)


@pytest.mark.parametrize("loss", ["unsaved", "deleted", "damaged"])
def test_without_its_replay_a_run_says_so_and_warms_up_again(train, whole, tmp_path, capfd, loss):
    if loss == "unsaved":
        folder = stopped(train, tmp_path / "run", at=3, **ON_HOST, save_replay=False)
    else:
        folder = rewound(whole, tmp_path / "run", 42)
    assert (folder / "replay").exists() == (loss != "unsaved")
    if loss == "deleted":
        shutil.rmtree(folder / "replay")
    for path in (folder / "replay").iterdir() if loss == "damaged" else ():
        path.write_bytes(path.read_bytes()[:-9])
    tal.train(save_dir=folder, resume=True)
    assert "This resume is inexact" in capfd.readouterr().err
    assert [step for step, _ in scalars(folder)["losses/value_loss"]] == [28, 42, 70, 84]
    tal.train(save_dir=folder, resume=True, max_timesteps=98)
    assert ("inexact" in capfd.readouterr().err) == (loss == "unsaved")


def test_training_waits_only_before_overwriting_what_is_not_saved(tmp_path):
    gate = threading.Event()

    class SlowRing:
        row_bytes = 2**23

        def read(self, rows):
            gate.wait(30)
            return {"x": np.array(rows)}

    writer = replay_files.ReplayWriter(tmp_path / "replay", SlowRing(), range(0), 2)
    writer.save(range(0, 5))
    writer.make_room(range(0, 9))
    waiting = threading.Thread(target=writer.make_room, args=[range(1, 10)])
    waiting.start()
    time.sleep(0.1)
    assert waiting.is_alive() and not spans(tmp_path)
    gate.set()
    waiting.join()
    writer.close()
    assert spans(tmp_path) == [(0, 2), (2, 4), (4, 5)]


@pytest.mark.parametrize(
    ("algo", "values"), [("sac", [-2.572646, -7.975187]), ("td3", [-2.939082, -8.119604])]
)
def test_a_released_run_trains_on_with_its_own_critics_and_exploration(tmp_path, algo, values):
    """The second value is what the released code reached from the same files."""
    folder = shutil.copytree(ROOT / "tests/replay/format_3" / algo, tmp_path / algo)
    before = tal.load(folder).value([0.6, -0.8, 0.5])
    tal.train(save_dir=folder, resume=True, max_timesteps=40)
    assert [before, tal.load(folder).value([0.6, -0.8, 0.5])] == pytest.approx(values, 1e-4)
