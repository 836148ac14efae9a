import json
import re
import subprocess
import sys

import pytest

from tests.support import ROOT, SMALL, cli, flags
from tf_agents_lite.cli import main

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


def test_train_then_eval_then_export_on_the_user_s_module(tmp_path):
    (tmp_path / "mine.py").write_text(MODULE)
    env, folder = "--env_name=mine:Chatty-v0", "my runs/$HOME; é"
    trained = cli(*flags(**SMALL), env, "--noquiet", f"--save_dir={folder}", cwd=tmp_path)
    assert trained.returncode == 0, trained.stderr
    assert f"eval '{folder}' {env}" in trained.stdout
    ours = trained.stderr.replace("native chatter", "").replace("chatter\n", "")
    assert ours.startswith("imported a2c on Chatty-v0 (gymnasium)")  # no start-up noise
    assert "chatter" not in trained.stdout

    refused = cli("eval", folder, cwd=tmp_path)
    assert refused.returncode == 2 and env in refused.stderr
    result = json.loads(cli("eval", folder, env, "--json", "--num_episodes=3", cwd=tmp_path).stdout)
    assert (result["episodes"], result["mean_return"], result["mean_regret"]) == (3, 3, None)

    exported = cli("export", folder, "--output=p.tflite", cwd=tmp_path)
    assert "observation: float32 [batch, 1]" in exported.stdout
    assert (exported.stderr, (tmp_path / "p.tflite").read_bytes()[4:8]) == ("", b"TFL3")


def test_meta_training_ends_with_a_table_of_regrets(tmp_path):
    tasks = ["--env_name=MediumBandit-v0", "--test_env=EasyBandit-v0", f"--logs_dir={tmp_path}"]
    lengths = ["--env_kwargs={pulls: 5}", "--test_env_kwargs={pulls: 5}"]
    done = cli("--algo=a2c", *tasks, *lengths, "--max_timesteps=1_000", "--noxla")
    assert done.returncode == 0, done.stderr
    assert "arm means shaped learning" in done.stderr
    rows = {line.split()[0]: line.split() for line in done.stdout.splitlines() if "+/-" in line}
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
def test_bad_input_exits_2_with_one_line(tmp_path, arguments, message):
    done = cli(*arguments, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr and done.stderr.count("\n") == 1
    assert not list(tmp_path.iterdir())


def test_help_list_and_bad_flags_load_no_tensorflow():
    program = """
import sys
from tf_agents_lite.cli.main import run
assert [run(a) for a in (["--help"], ["eval", "--help"], ["list"], ["--nope"])] == [0, 0, 0, 2]
assert "tensorflow" not in sys.modules
"""
    output = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True)
    assert all(word in output for word in ("--gae_lambda", "--num_episodes", "TwoStep-v0"))


def test_help_begins_with_the_most_used_flags(capfd):
    def listed_flags(*arguments):
        assert main.run(arguments) == 0
        return re.findall(r"^  --(?:\[no\])?(\w+)", capfd.readouterr().out, re.MULTILINE)

    short, full = listed_flags("--helpshort"), listed_flags("--help")
    assert len(short) == 12 and short[:2] == ["algo", "env_name"]
    assert full[:12] == short and "gae_lambda" in full
