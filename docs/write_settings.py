"""Writes settings.md and the README's table from the declarations: python docs/write_settings.py"""

import re
from pathlib import Path

from tf_agents_lite.algorithms.registry import ALGORITHMS, support_table
from tf_agents_lite.cli import flags
from tf_agents_lite.cli.commands import COMMANDS

README = Path(__file__).parent.parent / "README.md"
INTRODUCTION = """# Settings

Written by `docs/write_settings.py`. These defaults give way to the algorithm's and a preset's; see
[Training](training.md#settings). Turn a switch off as in `--noxla`, and write a list as in
`--hidden_sizes=64,64`. From "Tuning" on, they are for the other commands."""


def page() -> str:
    lines = [INTRODUCTION]
    others = [command.settings for command in COMMANDS.values() if command.settings]
    for title, fields in flags.groups([*ALGORITHMS.values(), *others]).items():
        lines += ["", f"## {title}", "", "| Setting | Default | Meaning |", "|---|---|---|"]
        lines += [f"| `{f.name}` | {flags.shown(f.default)} | {flags.explain(f)} |" for f in fields]
    return "\n".join(lines) + "\n"


def readme() -> str:
    header, *rows = ([f"`{name}`", *cells] for name, *cells in support_table())
    table = "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))
    return re.sub(r"\| `--algo`.*\n(\|.*\n)+", table, README.read_text(encoding="utf-8"))


if __name__ == "__main__":
    Path(__file__).with_name("settings.md").write_text(page(), encoding="utf-8")
    README.write_text(readme(), encoding="utf-8")
