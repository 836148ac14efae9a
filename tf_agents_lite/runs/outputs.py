"""Names for the files that commands write, none of which replaces another."""

import os
from pathlib import Path

from tf_agents_lite.config.settings import PLOT_FORMATS
from tf_agents_lite.errors import InputError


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
