import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import types

import numpy as np
import pytest

import tf_agents_lite as tal
from examples import offers
from tests.api.stand_ins import compute_eagerly, train_in_this_process
from tests.support import ROOT, episodes, flags
from tf_agents_lite.cli import main

PAGES = {path: path.read_text("utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]}
TUTORIALS = sorted(ROOT.glob("docs/tutorials/*.md"))
SNIPPETS = [
    pytest.param(code, id=f"{path.stem}{number}")
    for path, text in sorted(PAGES.items())
    if path not in TUTORIALS
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", text, re.DOTALL))
]


@pytest.fixture
def runs(tmp_path, monkeypatch):
    """Has `tal.train` and `tal.Trainer` use a tiny budget in a new folder, and lists the runs."""
    train, trainer, evaluate, runs = tal.train, tal.Trainer, tal.evaluate, []

    def tiny(settings):
        sizes = {"num_processes": 2, "num_steps": 4, "max_timesteps": 8, "debug": True}
        if "self_play" in settings:
            sizes |= {"num_processes": 1, "num_steps": 8}
        if settings.get("algo", "ppo") == "ppo" and "config" not in settings:
            sizes |= {"num_epochs": 1, "num_minibatches": 1}
        if settings.get("algo") in ("sac", "td3", "dqn"):
            sizes["replay_ratio"] = 0.25
        return settings | sizes

    def train_briefly(**settings):
        runs.append(train(**tiny(settings)))
        return runs[-1]

    def evaluate_briefly(player, **settings):
        few = {} if "logged_data" in settings else {"num_episodes": 2}
        return evaluate(player, **settings | few)

    monkeypatch.setattr(tal, "train", train_briefly)
    monkeypatch.setattr(tal, "Trainer", lambda **settings: trainer(**tiny(settings)))
    monkeypatch.setattr(tal, "evaluate", evaluate_briefly)
    monkeypatch.chdir(tmp_path)
    return runs


@pytest.fixture
def run_command(tmp_path, monkeypatch, capfd):
    """Runs a command of the docs on a tiny budget, in a new folder that holds the examples."""
    monkeypatch.chdir(tmp_path)
    compute_eagerly(monkeypatch)
    train_in_this_process(monkeypatch)
    for folder in ("examples", "configs"):
        shutil.copytree(ROOT / folder, tmp_path / folder)

    def run(command):
        status, printed, said = main.run(shrunk(command)), *capfd.readouterr()
        assert status == 0, (command, said[-500:])
        for path in re.findall(
            r"^(?:Saved|The (?:run|study) is in) (\S+?)\.?(?: |$)", printed, re.M
        ):
            assert os.path.exists(path), (command, path)
        return said + printed

    return run


@pytest.mark.parametrize("code", SNIPPETS)
def test_each_snippet_runs_on_a_tiny_budget(code, runs, monkeypatch):
    if export := re.search(r"acrobot\.(tflite|onnx)", code):
        tal.export(tal.train(env_name="Acrobot-v1", algo="a2c"), output=export[0])
    monkeypatch.setitem(sys.modules, "snippet", types.ModuleType("snippet"))
    exec(code, vars(sys.modules["snippet"]))
    trains = "tal.train(" in code or "tal.tune(" in code or export is not None
    assert [run.summary["timesteps"] for run in runs] == [8] * trains


def commands_of(*pages):
    return commands_in("\n".join(PAGES[ROOT / page] for page in pages))


def commands_in(text):
    return [shlex.split(line) for line in re.findall(r"^python main\.py (.*)", text, re.MULTILINE)]


def shrunk(command):
    """Of two flags, the later wins."""
    command = [re.sub(r"\{(arms: \d+)\}", r"{\1, pulls: 4}", word) for word in command]
    command = [word.replace("pulls: 50000", "pulls: 2000") for word in command]
    text = " ".join(command)
    if "--logged_data" in text:
        is_offline = "--algo=iql" in text
        return command + flags(max_timesteps=1024, hidden_sizes=8, debug=True) * is_offline
    is_bandit = "Bandit" in text or re.search("logs/(five|reversal)", text)
    brief = ["--env_kwargs={pulls: 4}"] if is_bandit else ["--max_episode_steps=4"]
    has_own_length = ("--env_kwargs" in text and is_bandit) or re.search(
        "configs/bandit|logs/campaign|PointMass", text
    )
    brief = [] if has_own_length else brief
    if command[0] in ("eval", "certify", "record"):
        return [*command, "--num_episodes=2", *brief]
    if command[0] == "tune":
        few = {"trials": 1, "confirmation_seeds": 0, "num_episodes": 2, "num_epochs": 1}
        return [command[0], *shrunk(command[1:]), *flags(**few)]
    if not command[0].startswith("--"):
        return command
    tiny = {"num_processes": 2, "num_steps": 4, "max_timesteps": 8, "debug": True}
    if not re.search("--algo|--config|--resume", text):
        text += " --algo=ppo"  # the default
    tiny |= (
        {"eval_interval": 1, "eval_episodes": 1} if "logs/acrobot" in text else {"eval_interval": 0}
    )
    changes = {
        "ppo|bc|examples(?!/bit)": {"num_minibatches": 1},
        "ppo|examples(?!/bit|.*clone.yaml)": {"num_epochs": 1},
        "--seeds": {"seeds": 0},
        "self_play": {"num_steps": 8},
        "a3c": {"num_workers": 1},
        "algo=(sac|td3|dqn)|bit_flipping": {"replay_ratio": 0.25},
        "rnd": {"rnd_warmup_steps": 0},
        "test_env": {"test_env_kwargs": {"pulls": 4}},
    }
    for pattern, more in changes.items():
        tiny |= more if re.search(pattern, text) else {}
    return [*command, *flags(**tiny), *brief]


# Later pages use the runs of earlier ones.
CHAINS = {
    "first steps": [
        "README.md",
        "docs/training.md",
        "docs/python.md",
        "docs/runs.md",
        "docs/transfer.md",
    ],
    "scaling": ["docs/dqn.md", "docs/scaling.md"],
    "traffic": ["docs/examples/traffic.md"],
}
CHAINED = {ROOT / page for pages in CHAINS.values() for page in pages}
CHAINS |= {x.stem: [x] for x in sorted(PAGES.keys() - CHAINED - {*TUTORIALS}) if commands_of(x)}


@pytest.mark.parametrize("chain", [name for name in CHAINS if name != "traffic"])
def test_each_command_runs_on_a_tiny_budget(chain, run_command, tmp_path):
    if chain == "logs":
        offers.write_logs(tmp_path / "logs" / "offers", np.random.default_rng(0))
    if chain == "no_press":
        pytest.importorskip("diplomacy", reason="users install this AGPL engine themselves")
    for command in commands_of(*CHAINS[chain]):
        run_command(command)


# Lines that only a whole budget brings about.
NEEDS_BUDGET = r"\.\.\.$|Warning|Mean return of|return on fresh|tuned|defaults|buy$"
NEEDS_BUDGET += r"|Estimated|Verdict|\{'mode'"


def outline(line):
    """Its words, with # for each number, and without the plurals that go with those."""
    return re.sub(r"s\b", "", re.sub(r"-?\d[\d,.]*(e-\d+)?", "#", line)).split()


@pytest.mark.parametrize("page", TUTORIALS, ids=lambda page: page.stem)
def test_each_tutorial_runs_in_order_and_prints_what_it_shows(page, runs, run_command, capfd):
    names, printed = {}, ""
    for language, code in re.findall(r"```(\w+)\n(.*?)```", PAGES[page], re.DOTALL):
        if language == "python":
            code = code.replace("days=313", "days=3")
            exec(code.replace("num_episodes=100", "num_episodes=2, max_episode_steps=4"), names)
            printed = "".join(capfd.readouterr())
        elif language == "bash":
            printed = "".join(map(run_command, commands_in(code)))
        else:  # the output of what came before
            for line in filter(None, code.splitlines()):
                is_printed = outline(line) in map(outline, printed.splitlines())
                assert is_printed or re.match(NEEDS_BUDGET, line), (line, printed)


def test_the_traffic_light_s_commands_run(loopback_only, tmp_path):
    """They share one process, in a network of its own."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    commands = [
        [*shrunk(command), f"--max_episode_steps={30 if command[0] == 'eval' else 4}"]
        for command in commands_of(*CHAINS["traffic"])
    ]
    program = f"""
from tf_agents_lite.backend import runtime
from tf_agents_lite.cli.main import run
runtime.claim_process()
assert not any(map(run, {commands}))
"""
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    command = [*loopback_only, sys.executable, "-c", program]
    printed = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
    assert len(episodes(tmp_path / "logs/traffic")) == 2 and "Return: -" in printed


def test_links_lead_somewhere():
    for path, text in PAGES.items():
        for target, anchor in re.findall(r"\]\(([\w./-]+)#?([\w-]*)\)", text):
            assert (path.parent / target).exists(), f"{path.name}: {target}"
            if anchor:
                titles = re.findall(
                    r"^#+ (.*)", PAGES[(path.parent / target).resolve()], re.MULTILINE
                )
                assert anchor in [title.lower().replace(" ", "-") for title in titles]


def test_the_settings_page_and_the_table_of_algorithms_are_current():
    script = runpy.run_path(str(ROOT / "docs/write_settings.py"))
    assert PAGES[ROOT / "docs/settings.md"] == script["page"](), "Run python docs/write_settings.py"
    assert PAGES[ROOT / "README.md"] == script["readme"](), "Run python docs/write_settings.py"


def test_the_api_reference_is_current_and_describes_every_argument():
    script = runpy.run_path(str(ROOT / "docs/write_api.py"))
    assert PAGES[ROOT / "docs/api.md"] == script["page"](), "Run python docs/write_api.py"

    def vague(count, size):
        """Takes `count`."""

    with pytest.raises(ValueError, match="size"):
        list(script["entry"]("#", "vague", vague))
