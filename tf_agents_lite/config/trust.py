"""The rule that a module, path or command which a run names is used only if the user names it.

The run may be a stranger's, and an environment may open a file or run a program in its arguments.
"""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import gymnasium as gym

from tf_agents_lite.config import yaml_files
from tf_agents_lite.config.fields import Given
from tf_agents_lite.config.layers import peek
from tf_agents_lite.errors import InputError

_ARGUMENTS = ("env_kwargs", "test_env_kwargs")
_MAY_NAME_MODULES = (
    "algo",
    "env_name",
    "test_env",
    "encoder",
    "optimizer",
    "learning_rate_schedule",
)
_WORDS_AND_NUMBERS = re.compile(r"(?:[\w .,+#-]|(?<=\d):(?=\d))*")
_FILE_OR_OPTION = re.compile(r"\.[^\W\d]|^-+[^\W\d]")
_IDLE_PROGRAMS = ("test", "true", "false")  # and common values

_given: set[str] = set()


def note_given(settings: Mapping[str, object]) -> None:
    """The user has given these environments' arguments to this process, so a run may too."""
    _given.update(_texts([settings[name] for name in _ARGUMENTS]))


def check_names_its_modules(saved: Mapping[str, Given], given: Mapping[str, Given]) -> None:
    check_needs_no_import(
        {name: peek(saved, name) for name in _MAY_NAME_MODULES if name not in given}
    )
    check_runs_nothing_unasked(
        {name: peek(saved, name) for name in _ARGUMENTS if name not in given}
    )


def resume_flags(folder: Path, settings: Mapping[str, Any]) -> str:
    flags = module_flags(settings) + argument_flags(settings)
    return f"--resume --save_dir={shlex.quote(str(folder))}{flags}"


def module_flags(settings: Mapping[str, Any], names: Iterable[str] = _MAY_NAME_MODULES) -> str:
    """The flags, ready to paste and each after a space, whose values are `module:Name`."""
    named = ((name, settings.get(name) or "") for name in names)
    return "".join(f" --{name}={shlex.quote(value)}" for name, value in named if ":" in value)


def argument_flags(settings: Mapping[str, Any]) -> str:
    """Likewise, the flags of environments' arguments that hold a path or a command."""
    named = ((name, settings.get(name) or {}) for name in _ARGUMENTS)
    return "".join(
        f" --{name}={shlex.quote(yaml_files.one_line(kwargs))}"
        for name, kwargs in named
        if holds_path_or_command(kwargs)
    )


def check_runs_nothing_unasked(arguments: Mapping[str, Mapping[str, Any]]) -> None:
    """`arguments` are a run's `env_kwargs` or `test_env_kwargs`, by those names."""
    unasked = {name: x for name, x in arguments.items() if _is_unasked(x)}
    if flags := argument_flags(unasked):
        raise InputError(
            "The run gives its environment what may be a path or a command, which is never used "
            f"unless you ask. If you trust it, give it again:{flags}"
        )


def check_needs_no_import(references: Mapping[str, str | None]) -> None:
    """Of the `module:Name` that a run holds, only an id already registered may be used unasked."""

    def is_registered(flag: str) -> bool:
        module, _, name = (references[flag] or "").strip().rpartition(":")
        return "env" in flag and module in sys.modules and name in gym.registry

    if flags := module_flags(references, [flag for flag in references if not is_registered(flag)]):
        raise InputError(
            "The run uses code from outside this package, which is never imported unless you ask. "
            f"If you trust that code, name it again:{flags}"
        )


def _is_unasked(kwargs: Mapping[str, object]) -> bool:
    """Whether they hold a path or command that the user has not given to this process."""
    return any(_is_path_or_command(text) for text in _texts(kwargs) if text not in _given)


def holds_path_or_command(kwargs: Mapping[str, object]) -> bool:
    return any(map(_is_path_or_command, _texts(kwargs)))


def _is_path_or_command(text: str) -> bool:
    words = [word for word in text.split() if word not in _IDLE_PROGRAMS]
    return not _WORDS_AND_NUMBERS.fullmatch(text) or any(
        _FILE_OR_OPTION.search(word) or os.path.isfile(word) or shutil.which(word) for word in words
    )


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(item)
