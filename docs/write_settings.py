"""Writes settings.md from the declarations of the settings: python docs/write_settings.py"""

from pathlib import Path

from tf_agents_lite.cli import flags
from tf_agents_lite.cli.commands import COMMANDS
from tf_agents_lite.config.algorithms import ALGORITHMS

INTRODUCTION = """# Settings

Written by `docs/write_settings.py`. These defaults give way to the algorithm's and a preset's; see
[Training](training.md#settings). Turn a switch off as in `--noxla`, and write a list as in
`--hidden_sizes=64,64`. From "Which policy" on, they are for the commands that read runs."""


def page() -> str:
    lines = [INTRODUCTION]
    others = [command.settings for command in COMMANDS.values() if command.settings]
    for title, fields in flags.groups([*ALGORITHMS.values(), *others]).items():
        lines += ["", f"## {title}", "", "| Setting | Default | Meaning |", "|---|---|---|"]
        lines += [f"| `{f.name}` | {flags.shown_default(f)} | {flags.explain(f)} |" for f in fields]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("settings.md").write_text(page(), encoding="utf-8")
