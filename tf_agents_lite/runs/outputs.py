"""The files that commands write: each is new, and is written whole or not at all."""

import contextlib
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

from tf_agents_lite.config.settings import PLOT_FORMATS
from tf_agents_lite.errors import InputError

PARTIAL = ".partial"
_BUSY_SECONDS = 10.0


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write a file so that, whatever happens, `path` is either the old one or the whole new one."""
    partial = path.with_name(path.name + PARTIAL)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        _retry_while_busy(lambda: os.replace(partial, path))
    except OSError as error:
        error.filename = error.filename or str(path)  # a full disk names no file by itself
        raise
    finally:
        partial.unlink(missing_ok=True)


def move_whole(source: Path, target: Path) -> None:
    """Move a file or folder, also to another disk, so that `target` is whole or absent."""
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(dir=target.absolute().parent) as scratch:
            os.rename(shutil.move(source, scratch), target)
    except shutil.Error as error:  # a list of (source, copy, cause) for each file
        raise OSError(f"Cannot write {target}: {error.args[0][0][2]}") from error


def _retry_while_busy(change: Callable[[], object]) -> None:
    """Windows refuses to replace or delete a file while a reader, such as `eval`, has it open."""
    deadline = time.monotonic() + _BUSY_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(PermissionError):
            change()
            return
        time.sleep(0.05)
    change()


def check_new_file(path: Path) -> None:
    """Refuse, before any work, an output that would overwrite something or cannot be written."""
    if os.path.lexists(path):
        raise InputError(f"{path} already exists. Remove it, or choose another name.")
    parent = next(folder for folder in path.absolute().parents if os.path.exists(folder))
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise InputError(f"Cannot write {path}: {parent} is not a writable folder.")


def check_plot_name(path: Path, flag: str) -> None:
    if path.suffix.lower()[1:] not in PLOT_FORMATS:
        raise InputError(f"{flag}: the name must end in .png, .pdf or .svg.")


def unused_name(path: Path) -> Path:
    numbered = (path.with_stem(f"{path.stem}_{number}") for number in range(2, 10**9))
    return next(name for name in numbered if not name.exists()) if path.exists() else path
