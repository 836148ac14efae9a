"""Writes settings.md and the README's table from the declarations: python docs/write_settings.py"""

import re
from pathlib import Path

from tf_agents_lite.algorithms.registry import ALGORITHMS, support_table
from tf_agents_lite.cli import flags
from tf_agents_lite.cli.commands import COMMANDS
from tf_agents_lite.config import presets
from tf_agents_lite.config.fields import Field, Given, parse_all

README = Path(__file__).parent.parent / "README.md"
INTRODUCTION = """# Settings

Written by `docs/write_settings.py`. A default in brackets is that algorithm's own. A preset or a
small budget may [change it](training.md#settings), and `--help` shows what your command gets.
Turn a switch off as in `--noxla`, and write a list as in
`--hidden_sizes=64,64`. From "Tuning" on, they are for the other commands."""


def defaults(field: Field, group: str) -> str:
    """The declared default, and those of the algorithms whose files give another."""
    others: dict[str, list[str]] = {}
    for algo, kind in ALGORITHMS.items():
        own = parse_all(kind, {k: Given(v) for k, v in presets.defaults(algo).items()})
        if own.get(field.name, field.default) != field.default and group in flags.groups([kind]):
            others.setdefault(flags.shown(own[field.name]) or "none", []).append(algo)
    listing = "; ".join(f"{', '.join(algos)}: {value}" for value, algos in others.items())
    return flags.shown(field.default) + (f" ({listing})" if others else "")


def page() -> str:
    lines = [INTRODUCTION]
    others = [command.settings for command in COMMANDS.values() if command.settings]
    for title, fields in flags.groups([*ALGORITHMS.values(), *others]).items():
        if listed := [field for field in fields if not field.info.recorded]:
            lines += ["", f"## {title}", "", "| Setting | Default | Meaning |", "|---|---|---|"]
        lines += [f"| `{x.name}` | {defaults(x, title)} | {flags.explain(x)} |" for x in listed]
    return "\n".join(lines) + "\n"


def readme() -> str:
    header, *rows = ([f"`{name}`", *cells] for name, *cells in support_table())
    table = "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))
    return re.sub(r"\| `--algo`.*\n(\|.*\n)+", table, README.read_text(encoding="utf-8"))


if __name__ == "__main__":
    Path(__file__).with_name("settings.md").write_text(page(), encoding="utf-8")
    README.write_text(readme(), encoding="utf-8")
