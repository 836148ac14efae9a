"""Writes api.md from the docstrings: python docs/write_api.py"""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tf_agents_lite as tal
from tf_agents_lite.api.env_handle import EnvHandle

INTRODUCTION = """# API reference

Written by `docs/write_api.py` from the docstrings. The names are used as in `tal.train`, after
`import tf_agents_lite as tal`, and keep working in later releases. [Settings](settings.md) lists
the keywords that `**settings` stands for, and [Python and export](python.md) has examples."""

SECTIONS = {
    "Training": ["train", "Trainer", "EnvHandle", "Progress", "Run", "tune"],
    "Using a run": ["evaluate", "load", "Policy", "export", "compare", "certify", "record"],
    "Live bandits": ["Bandit"],
    "Environments": ["GraphEnv", "Transition", "register_graph_env", "make_atari"],
    "Your own algorithm": [
        "Agent",
        "PPOAgent",
        "A2CAgent",
        "Settings",
        "SACAgent",
        "DQNAgent",
        "OffPolicyAgent",
        "OffPolicyAlgorithm",
        "Support",
        "setting",
        "discount_with_dones",
    ],
    "Errors": ["InputError", "RunError"],
}
# Classes whose constructors users call. The library makes the others.
CONSTRUCTED = {"Trainer", "Bandit"}
# Methods that only the package itself calls or overrides.
INTERNAL = {
    "Bandit": "state split",
    "Progress": "write",
    "PPOAgent": "prepare loss learn",
    "A2CAgent": "prepare loss",
    "Agent": "expect_peers with_peers",
    "OffPolicyAgent": "after_rollout is_warm learn python_step fill_replay close variables "
    "weights_loaded",
    "SACAgent": "build variables learn update next_action improve_policy policy_loss "
    "target_entropies",
    "DQNAgent": "build update td_target loss after_rollout",
}
# The docstring of a settings class is its title in --help, so these need their own.
SETTINGS_CLASSES = {
    "Settings": "Base class of an on-policy algorithm's settings. Make a frozen dataclass of it, "
    "with a `setting` for each field, and name it as your `Agent`'s `settings_class`.",
    "OffPolicyAlgorithm": "Likewise, for your `OffPolicyAgent`'s `settings_class`. Give it a "
    "`Support` as `support`, if it cannot take every kind of action.",
}


def as_markdown(docstring: str) -> str:
    """Turn each indented `name: meaning` into an item of a list."""
    text = re.sub(r"\n {8}", " ", docstring)
    text = re.sub(r"^Args:\n", "", text, flags=re.MULTILINE).replace(":\n    ", ":\n\n    ")

    def item(match: re.Match[str]) -> str:
        return "- " + ", ".join(f"`{name}`" for name in match[1].split(", ")) + ":"

    return re.sub(r"^ {4}([\w*, ]+):", item, text, flags=re.MULTILINE)


def entry(title: str, name: str, thing: Any, shared: str = "") -> Iterator[str]:
    """A function's or constructor's signature and text. `shared` is the text of its class."""
    text = as_markdown(inspect.getdoc(thing) or "")
    signature = inspect.signature(thing)
    own = [x.replace(annotation=x.empty) for x in signature.parameters.values() if x.name != "self"]
    if missing := [x.name for x in own if not re.search(rf"`\**{x.name}`", text + shared)]:
        raise ValueError(f"The docstring of {name} does not describe {missing}.")
    yield f"{title} {name}\n\n`{name}{inspect.Signature(own)}`\n\n{text}"


def members(name: str, kind: type, shared: str) -> Iterator[str]:
    for member, thing in vars(kind).items():
        if member.startswith("_") or member in INTERNAL.get(name, "").split():
            continue
        if isinstance(thing, property):
            yield f"#### {name}.{member}\n\n{inspect.getdoc(thing)}"
        elif inspect.isroutine(thing):
            yield from entry("####", f"{name}.{member}", getattr(kind, member), shared)


def describe(name: str) -> Iterator[str]:
    thing = EnvHandle if name == "EnvHandle" else getattr(tal, name)
    if name in SETTINGS_CLASSES:
        yield f"### {name}\n\n{SETTINGS_CLASSES[name]}"
    elif not inspect.isclass(thing):
        yield from entry("###", name, thing)
    else:
        text = as_markdown(inspect.getdoc(thing) or "")
        yield from entry("###", name, thing) if name in CONSTRUCTED else [f"### {name}\n\n{text}"]
        yield from members(name, thing, text)


def page() -> str:
    if missing := set(tal.__all__).difference(*SECTIONS.values()):
        raise ValueError(f"No section holds {missing}.")
    parts = [INTRODUCTION]
    for title, names in SECTIONS.items():
        parts += [f"## {title}", *(part for name in names for part in describe(name))]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(page(), encoding="utf-8")
