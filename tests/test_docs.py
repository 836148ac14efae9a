import re
import runpy
import shlex
import sys
import types

import pytest

import tf_agents_lite as tal
from tests.support import ROOT
from tf_agents_lite.cli import flags, main

PAGES = {path: path.read_text("utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
SNIPPETS = [
    pytest.param(code, id=f"{path.stem}{number}")
    for path, text in sorted(PAGES.items())
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", text, re.DOTALL))
]


@pytest.mark.parametrize("code", SNIPPETS)
def test_each_snippet_runs_on_a_tiny_budget(code, tmp_path, monkeypatch):
    train, runs = tal.train, []
    tiny = {"num_processes": 2, "num_steps": 4, "max_timesteps": 8, "xla": False}

    def train_briefly(**settings):
        runs.append(train(**settings | tiny))
        return runs[-1]

    monkeypatch.setattr(tal, "train", train_briefly)
    monkeypatch.chdir(tmp_path)
    if "acrobot.tflite" in code:
        run = tal.train(env_name="Acrobot-v1")
        tal.export(run.directory, format="litert", output="acrobot.tflite")
    monkeypatch.setitem(sys.modules, "snippet", types.ModuleType("snippet"))
    exec(code, vars(sys.modules["snippet"]))
    assert [run.summary["timesteps"] for run in runs] == [8]


def test_commands_use_flags_that_exist():
    commands = re.findall(r"^python main\.py (.*)", "\n".join(PAGES.values()), re.MULTILINE)
    assert len(commands) > 10
    for command in commands:
        assert flags.parse(shlex.split(command), main._all_fields()) != ({}, [])


def test_links_lead_somewhere():
    for path, text in PAGES.items():
        for target, anchor in re.findall(r"\]\(([\w./-]+)#?([\w-]*)\)", text):
            assert (path.parent / target).exists(), f"{path.name}: {target}"
            if anchor:
                titles = re.findall(
                    r"^#+ (.*)", PAGES[(path.parent / target).resolve()], re.MULTILINE
                )
                assert anchor in [title.lower().replace(" ", "-") for title in titles]


def test_the_settings_page_is_current():
    page = runpy.run_path(str(ROOT / "docs/write_settings.py"))["page"]()
    assert PAGES[ROOT / "docs/settings.md"] == page, "Run python docs/write_settings.py"
