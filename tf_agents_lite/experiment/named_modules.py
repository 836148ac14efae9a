"""The rule that a module, path or command which a run names is used only if the user names it."""

import shlex
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import gymnasium as gym

from tf_agents_lite.config import env_arguments, yaml_files
from tf_agents_lite.config.fields import Given
from tf_agents_lite.errors import InputError
from tf_agents_lite.experiment import planning
from tf_agents_lite.runs.folder import RunFolder

_MAY_NAME_MODULES = (
    "algo",
    "env_name",
    "test_env",
    "encoder",
    "optimizer",
    "learning_rate_schedule",
)


def check_names_its_modules(saved: Mapping[str, Given], given: Mapping[str, Given]) -> None:
    check_needs_no_import(
        {name: planning.peek(saved, name) for name in _MAY_NAME_MODULES if name not in given}
    )
    check_runs_nothing_unasked(
        {name: planning.peek(saved, name) for name in env_arguments.SETTINGS if name not in given}
    )


def resume_flags(folder: RunFolder, settings: Mapping[str, Any]) -> str:
    flags = module_flags(settings) + argument_flags(settings)
    return f"--resume --save_dir={shlex.quote(str(folder.path))}{flags}"


def module_flags(settings: Mapping[str, Any], names: Iterable[str] = _MAY_NAME_MODULES) -> str:
    """The flags, ready to paste and each after a space, whose values are `module:Name`."""
    named = ((name, settings.get(name) or "") for name in names)
    return "".join(f" --{name}={shlex.quote(value)}" for name, value in named if ":" in value)


def argument_flags(settings: Mapping[str, Any]) -> str:
    """Likewise, the flags of environments' arguments that hold a path or a command."""
    named = ((name, settings.get(name) or {}) for name in env_arguments.SETTINGS)
    return "".join(
        f" --{name}={shlex.quote(yaml_files.one_line(kwargs))}"
        for name, kwargs in named
        if env_arguments.holds_path_or_command(kwargs)
    )


def check_runs_nothing_unasked(arguments: Mapping[str, Mapping[str, Any]]) -> None:
    """`arguments` are a run's `env_kwargs` or `test_env_kwargs`, by those names."""
    unasked = {name: x for name, x in arguments.items() if env_arguments.is_unasked(x)}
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
