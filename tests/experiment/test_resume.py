import dataclasses
import errno
import json
import shutil

import gymnasium as gym
import numpy as np
import pytest

import tf_agents_lite as tal
from tests.support import (
    Counter,
    Faulty,
    Quiz,
    assert_same_run,
    scalars,
    stopped,
    whole_and_stopped,
)
from tf_agents_lite.runs import checkpoints
from tf_agents_lite.runs.folder import RunFolder

FOUR_UPDATES = {"num_steps": 7, "max_timesteps": 56, "log_interval": 1, "save_interval": 1}
EAGER = {**FOUR_UPDATES, "debug": True}
PLACES = {
    "graph": {"env_name": "CartPole-v1", "max_episode_steps": 5, "memory": "gru", "meta": True},
    "gymnasium": {"env_name": "LunarLander-v3", "max_episode_steps": 5, "frame_stack": 2},
    "trials": {
        "env_name": "ChangingArms-v0",
        "memory": "gru",
        "memory_size": 2,
        "episodes_per_trial": 3,
    },
}


class ChangingArms(Counter):
    """Each pull is an episode, and the arms are drawn again at every third reset."""

    def reset(self, *, seed=None, options=None):
        result = super().reset(seed=seed)
        self.resets = 0 if seed is not None else self.resets + 1
        if self.resets % 3 == 0:
            self.reward = self.np_random.random()
        return result


gym.register("ChangingArms-v0", lambda: ChangingArms(length=1))


@pytest.mark.parametrize(
    ("algo", "place"), [("ppo", "gymnasium"), ("a2c", "graph"), ("reinforce", "trials")]
)
def test_a_resumed_run_equals_one_never_stopped(train, tmp_path, capfd, algo, place):
    settings = {**EAGER, **PLACES[place], "algo": algo, "entropy_schedule": "linear"}
    settings["max_timesteps"] = 28
    settings |= {"num_epochs": 1, "num_minibatches": 2} if algo == "ppo" else {}
    whole, folder = whole_and_stopped(train, tmp_path / "first", at=1, **settings)
    before = checkpoints.read(folder / "checkpoints/step_14.npz").header.clock["seconds"]
    moved = folder.rename(tmp_path / "moved")
    resumed = tal.train(save_dir=moved, resume=True)
    assert_same_run(whole, moved)
    assert resumed.summary["train_seconds"] > before
    assert "restart" not in capfd.readouterr().err


def pictures():
    shown = np.random.default_rng(0).integers(256, size=(2, 36, 36), dtype=np.uint8)
    return Quiz(gym.spaces.Box(0, 255, (36, 36), np.uint8), shown.__getitem__)


@pytest.mark.parametrize(
    ("path", "place"),
    [
        ("litert", {"env": Counter}),
        ("xla_around_convolutions", {"env": pictures}),
    ],
)
def test_each_fast_path_resumes_exactly(train, tmp_path, path, place):
    settings = {**FOUR_UPDATES, **place, "xla": None}
    whole, folder = whole_and_stopped(train, tmp_path / "stopped", **settings)
    assert train(**settings, save_dir=folder, resume=True).summary[path]
    assert_same_run(whole, folder)


def test_another_machine_or_way_to_compute_only_gives_a_notice(train, tmp_path, capfd, monkeypatch):
    folder = stopped(train, tmp_path / "run", at=1, env=Counter, debug=True)
    monkeypatch.setattr("os.cpu_count", lambda: 999)
    run = tal.train(env=Counter, save_dir=folder, resume=True, xla=None)
    said = capfd.readouterr().err
    assert run.summary["timesteps"] == 16 and "to 999" in said and "xla False to None" in said


def test_a_damaged_checkpoint_gives_way_to_the_one_before_and_logs_follow(train, tmp_path, capfd):
    settings = {**FOUR_UPDATES, "env": Counter, "eval_interval": 1, "eval_episodes": 1}
    folder = stopped(train, tmp_path / "run", at=3, **settings)
    newest = folder / "checkpoints/step_42.npz"
    newest.write_bytes(newest.read_bytes()[:2000] + b"damage" + newest.read_bytes()[2006:])
    tal.train(env=Counter, save_dir=folder, resume=True)
    assert "step_42.npz is damaged" in capfd.readouterr().err
    assert_same_run(train(**settings).directory, folder)
    assert len(list(folder.glob("checkpoints/*.npz"))) == 3


def test_a_full_disk_leaves_the_last_good_checkpoint(train, tmp_path):
    def fill_disk(progress):
        def savez(file, **_):
            file.write(b"half a file")
            raise OSError(errno.ENOSPC, "No space left on device")

        if progress.updates == 3:
            patch.setattr(np, "savez", savez)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(OSError, match="No space"):
        train(env=Counter, **FOUR_UPDATES, save_dir=tmp_path / "run", callbacks=[fill_disk])
    tal.train(env=Counter, save_dir=tmp_path / "run", resume=True)
    assert_same_run(train(env=Counter, **FOUR_UPDATES).directory, tmp_path / "run")


class Drifting(Counter):
    """Its reward depends on all its past, which no replay of one episode could rebuild."""

    def __init__(self, length=3):
        super().__init__(length, reward=np.ones(1))  # a plain number would be restored

    def step(self, action):
        self.reward += self.np_random.random()
        return super().step(action)


class DriftingWithState(Drifting):
    def save_state(self):
        return {"reward": self.reward, "count": self.count}

    def load_state(self, state):
        self.reward, self.count = state["reward"], state["count"]


def test_an_environment_s_own_state_is_used(train, tmp_path):
    settings = {**EAGER, "env": lambda: DriftingWithState(99), "max_episode_steps": 5}
    whole, folder = whole_and_stopped(train, tmp_path / "run", **settings)
    tal.train(env=settings["env"], save_dir=folder, resume=True)
    assert_same_run(whole, folder)


@pytest.mark.parametrize(
    ("env", "settings", "reason"),
    [
        (Drifting, {}, "other rewards when replayed"),
        (Counter, {"resume_replay_steps": 0}, "resume_replay_steps"),
        (lambda: Counter(99), {"resume_replay_steps": 5}, "resume_replay_steps"),
    ],
)
def test_episodes_that_cannot_be_rebuilt_restart(train, tmp_path, capfd, env, settings, reason):
    folder = stopped(train, tmp_path / "run", env=env, **FOUR_UPDATES, **settings)
    assert tal.train(env=env, save_dir=folder, resume=True).summary["timesteps"] == 56
    message = capfd.readouterr().err
    assert "episodes restart" in message and reason in message


def test_replay_can_be_turned_off_later_and_its_errors_do_not_strand_a_run(train, tmp_path, capfd):
    def once_fails():
        env = Faulty(lambda *result: 1 / 0 if failures and failures.pop() else result, after=1)
        return env

    failures = []
    for changes, reason in (
        ({}, "raised ZeroDivisionError"),
        ({"resume_replay_steps": 0}, "actions were not kept"),
    ):
        folder = stopped(train, tmp_path / reason, env=once_fails, **FOUR_UPDATES)
        failures = [] if changes else [True]
        tal.train(env=once_fails, save_dir=folder, resume=True, **changes)
        assert reason in capfd.readouterr().err


def test_a_refused_resume_leaves_the_run_as_it_was(train):
    folder = train(env_name="CartPole-v1", eval_interval=9, eval_episodes=1, debug=True).directory
    longer = {"save_dir": folder, "resume": True, "max_timesteps": 24}
    files = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    with pytest.raises(tal.InputError, match="info has no 'typo'"):
        tal.train(**longer, log_info="typo")
    assert {path: path.read_bytes() for path in files} == files
    config = folder / "config.yaml"
    config.write_text(config.read_text().replace("gamma: 0.99", "gamma: 0.1"))
    with pytest.raises(tal.InputError, match=r"config.yaml, line \d+: gamma is 0\.99"):
        tal.train(**longer)
    config.write_bytes(files[config])
    assert tal.train(**longer, eval_interval=0).summary["timesteps"] == 24
    shutil.rmtree(folder / "checkpoints")
    with pytest.raises(tal.InputError, match="lost its checkpoints"):
        tal.train(**longer | {"max_timesteps": 32})


def test_one_command_starts_continues_and_then_does_nothing(train, tmp_path, capfd):
    command = {"env": Counter, **FOUR_UPDATES, "save_dir": tmp_path / "run", "resume": True}
    first = train(**command)
    assert train(**command).summary == json.loads(json.dumps(first.summary))
    with pytest.raises(tal.InputError, match=r"gamma is 0\.99 in .* cannot become 0\.5"):
        train(**command, gamma=0.5)
    with pytest.raises(tal.InputError, match="Pass env= again"):
        tal.train(save_dir=first.directory, resume=True)
    assert train(**{**command, "max_timesteps": 112}).summary["timesteps"] == 112
    assert "re-stretched" in capfd.readouterr().err
    rates = [rate for _, rate in scalars(first.directory)["schedules/learning_rate"]]
    assert rates == pytest.approx(np.array([8, 6, 4, 2, 4, 3, 2, 1]) / 8e3)


def test_a_live_run_can_be_evaluated_but_not_trained_twice(train, tmp_path):
    seen = []

    def meddle(progress):
        if progress.updates == 2:
            seen.append(tal.evaluate(tmp_path / "run", env=Counter, num_episodes=1)["step"])
            with pytest.raises(tal.InputError, match="Another process is training"):
                tal.train(env=Counter, save_dir=tmp_path / "run", resume=True)

    train(env=Counter, **FOUR_UPDATES, save_dir=tmp_path / "run", callbacks=[meddle])
    assert seen == [14]


def test_nothing_that_a_run_names_is_imported(train, tmp_path, monkeypatch):
    gym.register("Named-v0", Counter)
    folder = stopped(train, tmp_path / "run", env_name="Named-v0", **EAGER)
    (tmp_path / "planted.py").write_text("open('ran', 'w')")
    monkeypatch.chdir(tmp_path)
    for name in ("algo", "env_name", "encoder", "test_env"):
        copy = RunFolder(shutil.copytree(folder, tmp_path / name))
        lines = [x for x in copy.config.read_text().splitlines() if not x.startswith(f"{name}:")]
        copy.config.write_text("\n".join([*lines, f"{name}: planted:Thing"]))
        with pytest.raises(tal.InputError, match=f'name it again: {name}="planted:Thing"'):
            tal.train(save_dir=copy.path, resume=True)
    path, header, arrays, _ = checkpoints.read(folder / "checkpoints/step_28.npz")
    header = dataclasses.replace(
        header, config=header.config.replace("Named-v0", "planted:Named-v0")
    )
    checkpoints.write(path, header, arrays)
    with pytest.raises(tal.InputError, match="name it again"):
        tal.evaluate(folder)
    assert not (tmp_path / "ran").exists()
