import signal
import threading

import numpy as np
import pytest

import tf_agents_lite as tal
from tests.api.stand_ins import Crashing, Hanging, compute_eagerly, train_in_this_process
from tests.support import (
    SMALL,
    Counter,
    assert_same_run,
    flags,
    newest_step,
    rewrite_checkpoint,
    wait_until,
)
from tf_agents_lite.cli import main
from tf_agents_lite.runs.folder import RunFolder


@pytest.fixture
def cores(monkeypatch):
    return lambda count: monkeypatch.setattr(
        "tf_agents_lite.backend.runtime.usable_cores", lambda: count
    )


@pytest.mark.usefixtures("rounds_like_a_command")
def test_each_seed_equals_its_own_run_across_an_interrupt_and_eval_takes_them_all(
    train, tmp_path, capfd, cores, monkeypatch
):
    def interrupt():
        wait_until(lambda: newest_step(folder / "seed3"))
        signal.raise_signal(signal.SIGINT)

    cores(1)  # so that one seed is under way, and the other is waiting
    folder = tmp_path / "all"
    settings = {**SMALL, "env_name": "EasyBandit-v0", "max_timesteps": 8 * 100, "save_interval": 5}
    settings |= {"env_kwargs": {"pulls": 4}, "network": "plain", "memory": "none"}
    threading.Thread(target=interrupt, daemon=True).start()
    assert main.run(flags(**settings, seeds="3,4", save_dir=folder)) == 130
    assert f"--resume --save_dir={folder}" in capfd.readouterr().err
    assert not (folder / "seed3" / "summary.json").exists() and not (folder / "seed4").exists()

    train_in_this_process(monkeypatch)
    assert main.run(["--resume", f"--save_dir={folder}", "--noquiet"]) == 0
    assert f"compare {folder}" in capfd.readouterr().out
    assert_same_run(folder / "seed3", train(**settings, seed=3).directory)
    with pytest.raises(tal.InputError, match="cannot become"):
        tal.train(save_dir=folder, resume=True, seeds=[6], gamma=0.5)
    tal.train(save_dir=folder, resume=True, seeds=[4])
    assert "seeds: [3, 4]" in (folder / "seeds.yaml").read_text()
    compute_eagerly(monkeypatch)
    for seed in (3, 4):
        last = RunFolder(folder / f"seed{seed}").latest_checkpoint()
        rewrite_checkpoint(last.path, lambda header, seed=seed: header.update(stochastic=seed == 3))
    whole = tal.evaluate(folder, num_episodes=50)
    assert whole["action_mode"] == "deterministic or stochastic"
    alone = tal.evaluate(folder / "seed4", num_episodes=50)
    assert whole["seeds"][4]["mean_regret"] == alone["mean_regret"]
    assert whole["baselines"] == alone["baselines"]
    returns = [row["mean_return"] for row in whole["seeds"].values()]
    assert whole["mean_return"] == pytest.approx(np.mean(returns))
    assert whole["return_ci95"] == pytest.approx(12.706 * np.std(returns, ddof=1) / 2**0.5, 1e-3)
    assert len(tal.compare(folder)["groups"][0]["runs"]) == 2


def test_a_failing_seed_leaves_the_others_running(train, tmp_path, monkeypatch, cores, capfd):
    cores(2)  # so that the third seed shows that a waiting one is started
    monkeypatch.setattr("tf_agents_lite.api.train_seeds.PooledTrainer", Crashing)
    with pytest.raises(tal.RunError, match=r"Of 3 seeds, these failed: 0\.") as error:
        train(env=Counter, seeds=[0, 1, 2], save_dir=tmp_path / "all")
    assert "Seed 0 exited with status 7" in capfd.readouterr().err
    assert (
        "resume=True, save_dir=" in error.value.__notes__[0] and (tmp_path / "all/seed2").exists()
    )
    with pytest.raises(tal.InputError, match="runs of several seeds"):
        train(env=Counter, seed=0, save_dir=tmp_path / "all")
    with pytest.raises(tal.InputError, match="has no seed7"):
        train(env=Counter, seeds=[7], init_from=tmp_path / "all", save_dir=tmp_path / "next")
    assert not (tmp_path / "next").exists()


def test_a_refusal_stops_even_a_seed_that_hangs(train, monkeypatch, cores):
    cores(2)
    monkeypatch.setattr("tf_agents_lite.api.train_seeds.PooledTrainer", Hanging)
    monkeypatch.setattr("tf_agents_lite.experiment.run_pool._SECONDS_TO_SAVE", 0.1)
    with pytest.raises(tal.InputError, match="Refused"):
        train(env=Counter, seeds=[0, 1])


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"seeds": "0,0"}, "only once"),
        ({"seeds": "0,1", "seed": 0}, "either seed or seeds"),
        ({"seeds": "0,1", "callbacks": [print]}, "callbacks cannot apply"),
        ({"seeds": "0,1", "env_name": "CartPol-v1"}, "Did you mean CartPole-v1"),
    ],
)
def test_refusals_leave_nothing_behind(train, tmp_path, values, message):
    with pytest.raises(tal.InputError, match=message):
        train(**{"env_name": "CartPole-v1", **values})
    assert not list(tmp_path.iterdir())
