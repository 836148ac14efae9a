"""How commands write files: whole or not at all, and never through a link within a run.

A run may be a stranger's, and a link in it may lead to any file of the user's.
"""

import contextlib
import itertools
import os
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from tf_agents_lite.backend.import_guard import is_within_run
from tf_agents_lite.config.settings import PLOT_FORMATS
from tf_agents_lite.errors import InputError

PARTIAL = ".partial"
_BUSY_SECONDS = 10.0


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write a file so that, whatever happens, `path` is either the old one or the whole new one.

    If `path` is a link, the link is replaced, and the file that it led to stays as it is.
    A file keeps its permissions.
    """
    partial = path.with_name(path.name + PARTIAL)
    make_folder(path.parent)
    try:
        partial.unlink(missing_ok=True)
        with partial.open("xb") as file:  # which follows no link
            if path.is_file() and not path.is_symlink():
                shutil.copymode(path, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        _replace_once_free(partial, path)
    except OSError as error:
        error.filename = error.filename or str(path)  # a full disk names no file by itself
        raise
    finally:
        partial.unlink(missing_ok=True)


def move_whole(source: Path, target: Path) -> None:
    """Move a file or folder, also to another disk, so that `target` is whole or absent."""
    make_folder(target.parent)
    try:
        with tempfile.TemporaryDirectory(dir=target.absolute().parent) as scratch:
            os.rename(shutil.move(source, scratch), target)
    except shutil.Error as error:  # a list of (source, copy, cause) for each file
        raise OSError(f"Cannot write {target}: {error.args[0][0][2]}") from error


def make_folder(folder: Path) -> None:
    _check_stays_in_run(folder)
    folder.mkdir(parents=True, exist_ok=True)


def refuse_links(paths: Iterable[Path]) -> None:
    """For the files and folders of a run that are written in place."""
    for link in filter(os.path.islink, paths):
        raise InputError(
            f"{link} is a link to {os.readlink(link)}, and nothing is written through a link in a "
            "run's folder. Remove it, or put what it leads to in its place."
        )


def _check_stays_in_run(folder: Path) -> None:
    links = filter(os.path.islink, (folder.absolute(), *folder.absolute().parents))
    refuse_links(link for link in links if is_within_run(link.parent.resolve()))


def _replace_once_free(new: Path, path: Path) -> None:
    """Windows refuses to replace a file while a reader, such as `eval`, has it open."""
    deadline = time.monotonic() + _BUSY_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(PermissionError):
            return os.replace(new, path)
        time.sleep(0.05)
    os.replace(new, path)


def check_new_file(path: Path) -> None:
    """Refuse, before any work, an output that would overwrite something or cannot be written."""
    if os.path.lexists(path):
        raise InputError(f"{path} already exists. Remove it, or choose another name.")
    _check_stays_in_run(path.parent)
    parent = next(folder for folder in path.absolute().parents if os.path.exists(folder))
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise InputError(f"Cannot write {path}: {parent} is not a writable folder.")


def check_plot_name(path: Path, flag: str) -> None:
    if path.suffix.lower()[1:] not in PLOT_FORMATS:
        raise InputError(f"{flag}: the name must end in .png, .pdf or .svg.")


def unused_name(path: Path) -> Path:
    """Return `path` for a new file, with a number added if that name is taken."""
    _check_stays_in_run(path.parent)
    numbered = (path.with_stem(f"{path.stem}_{number}") for number in itertools.count(2))
    return next(itertools.filterfalse(os.path.lexists, itertools.chain([path], numbered)))
