import json
import re
import subprocess
import sys

import pytest

from tests.support import ROOT, SMALL, cli, flags
from tf_agents_lite.algorithms.registry import ALGORITHMS
from tf_agents_lite.analysis import scoring
from tf_agents_lite.backend.compute import Compute
from tf_agents_lite.cli import main
from tf_agents_lite.config.fields import fields_of

MODULE = """
import os
import gymnasium as gym
import tensorflow
os.write(2, b"imported ")
from tests.support import Counter

class Chatty(Counter):
    def step(self, action):
        print("chatter")
        os.write(1, b"native chatter")
        return super().step(action)

gym.register("Chatty-v0", Chatty)
"""


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    """Runs a command in this process, and returns its exit status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: (main.run(arguments), *capfd.readouterr())


def test_train_then_eval_then_export_on_the_user_s_module(tmp_path, command):
    (tmp_path / "mine.py").write_text(MODULE)
    env, folder = "--env_name=mine:Chatty-v0", "my runs/$HOME; é"
    more = ["--noquiet", f"--save_dir={folder}", "--test_env=mine:Chatty-v0"]
    trained = cli(*flags(**SMALL), env, *more, cwd=tmp_path)
    assert trained.returncode == 0, trained.stderr
    assert f"eval '{folder}' {env}" in trained.stdout and "Return: 3.00" in trained.stdout
    ours = trained.stderr.replace("native chatter", "").replace("chatter\n", "")
    assert ours.startswith("imported a2c on Chatty-v0 (gymnasium)")  # no start-up noise
    assert "chatter" not in trained.stdout

    status, _, said = command("eval", folder)
    assert status == 2 and env in said
    result = json.loads(
        command("eval", folder, env, "--json", "--num_episodes=3")[1].split("\n")[-2]
    )
    assert (result["episodes"], result["mean_return"], result["mean_regret"]) == (3, 3, None)

    _, printed, said = command("export", folder, "--output=p.tflite")
    assert "observation: float32 [batch, 1]" in printed
    assert (said, (tmp_path / "p.tflite").read_bytes()[4:8]) == ("", b"TFL3")


def test_meta_training_ends_with_a_table_of_regrets(command, monkeypatch):
    monkeypatch.setattr(scoring, "Compute", Compute)  # with XLA, as users have it
    tasks = ["--env_name=MediumBandit-v0", "--test_env=EasyBandit-v0"]
    lengths = ["--env_kwargs={pulls: 5}", "--test_env_kwargs={pulls: 5}"]
    status, printed, said = command("--algo=a2c", *tasks, *lengths, "--max_timesteps=1", "--debug")
    assert status == 0 and "arm means shaped learning" in said
    rows = {line.split()[0]: line.split() for line in printed.splitlines() if "+/-" in line}
    assert {"agent", "thompson", "ucb1"} <= rows.keys()
    assert float(rows["random"][8]) == pytest.approx(5 * 0.4, abs=0.1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--learning_rat=1"], "Did you mean --learning_rate?"),
        (["--noxla=1"], "does not take an argument"),
        (["--lr=1"], "Did you mean --learning_rate?"),
        (["--render"], "is a flag of eval, not of train"),
        (["--algo=trpo", "--env_name=CartPole-v1"], "not one of a2c, ppo"),
        (["--env_name=CartPol-v1"], "Did you mean CartPole-v1?"),
        (["--config=absent.yaml"], "Cannot read absent.yaml"),
        ([], "No environment is named"),
        (["evaluate", "x"], "Did you mean eval?"),
        (["eval"], "needs a run's folder"),
        (["eval", "absent"], "holds no run"),
    ],
)
def test_bad_input_exits_2_with_one_line(tmp_path, command, arguments, message):
    status, printed, said = command(*arguments)
    assert (status, printed) == (2, "")
    assert message in said and said.count("\n") == 1
    assert not list(tmp_path.iterdir())


def test_help_list_bad_flags_and_refusals_load_no_tensorflow():
    program = """
import sys
from tf_agents_lite.cli.main import main, run
assert [run(a) for a in (["--help"], ["eval", "--help"], ["list"], ["--nope"])] == [0, 0, 0, 2]
assert run(["--algo=seac", "--env_name=FrozenLake-v1"]) == 2
assert "tensorflow" not in sys.modules
main()
"""
    command = [sys.executable, "-c", program, "--nope"]
    done = subprocess.run(command, cwd=ROOT, text=True, capture_output=True)
    assert done.returncode == 2 and done.stderr.count("\n") == 3
    assert all(word in done.stdout for word in ("--gae_lambda", "--num_episodes", "TwoStep-v0"))


def help_values(capfd, *arguments):
    """Each listed flag's bracketed value, and the number of lines."""
    assert main.run(arguments) == 0
    text = capfd.readouterr().out
    entries = re.split(r"^  --(?:\[no\])?", text, flags=re.MULTILINE)[1:]
    entries = [" ".join(entry.split("\n\n")[0].split()) for entry in entries]
    assert len({entry.split()[0] for entry in entries}) == len(entries)
    return {x.split()[0]: x.partition(" [")[2].removesuffix("]") for x in entries}, text.count("\n")


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_help_fits_two_screens_and_helpfull_has_the_rest(capfd, algo):
    short, lines = help_values(capfd, "--help", f"--algo={algo}")
    full, _ = help_values(capfd, "--helpfull", f"--algo={algo}")
    assert lines <= 70 and short.items() < full.items()
    only_recorded = {"preprocessing_version", "critic_version"}
    only_recorded |= {"initial_target_entropy", "initial_action_noise", "overlap_updates"}
    only_recorded |= {"memory_norm", "meta_products", "meta_clock"}
    assert full.keys() - {"config"} == fields_of(ALGORITHMS[algo]).keys() - only_recorded


def test_help_shows_the_values_that_the_command_gets(capfd):
    assert help_values(capfd, "--help")[0]["learning_rate"] == "0.001"
    command = ("--algo=a2c", "--env_name=FrozenLake-v1", "--max_timesteps=20000", "--help")
    values, _ = help_values(capfd, *command)
    assert values["max_timesteps"] == "20000"
    assert values["gamma"] == "0.95, from the budget"
    assert values["entropy_coef"] == "0.01, from configs/a2c.yaml"
    assert "num_epochs" not in values


def test_help_shows_the_user_s_own_settings_and_survives_a_refusal(capfd):
    assert "critic_rate" in help_values(capfd, "--help", "--algo=tests.algorithms.ddpg:DDPG")[0]
    assert "demonstrations" in help_values(capfd, "--help", "--algo=bc", "--env_name=Taxi-v4")[0]
