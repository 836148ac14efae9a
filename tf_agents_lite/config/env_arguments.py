"""Tells which of a run's `env_kwargs` may be a path or a command.

An environment may open such a file or run such a program, and the run may be a stranger's. So, as
with a module, they are used only if the user gives them too.
"""

import os
import re
import shutil
from collections.abc import Iterator, Mapping

SETTINGS = ("env_kwargs", "test_env_kwargs")

_WORDS_AND_NUMBERS = re.compile(r"(?:[\w .,+#-]|(?<=\d):(?=\d))*")
_FILE_OR_OPTION = re.compile(r"\.[^\W\d]|^-+[^\W\d]")
_IDLE_PROGRAMS = ("test", "true", "false")  # and common values

_given: set[str] = set()


def note_given(kwargs: Mapping[str, object]) -> None:
    """The user has given these to this process, so a run may repeat them."""
    _given.update(_texts(kwargs))


def is_unasked(kwargs: Mapping[str, object]) -> bool:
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
