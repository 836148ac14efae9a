"""Where a `Bandit`'s state is kept: in a file of its own, or among a checkpoint's arrays."""

import contextlib
import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import numpy as np

from tf_agents_lite.backend.import_guard import is_within_run
from tf_agents_lite.errors import InputError
from tf_agents_lite.runs import checkpoints, outputs
from tf_agents_lite.runs.checkpoints import Checkpoint, DamagedError
from tf_agents_lite.spaces import Arrays, under

FORMAT = 2  # raise it when a rule's options or arrays change, and migrate in `state_in`
PREFIX = "bandit"

State = tuple[dict[str, Any], Arrays]


class Version(NamedTuple):
    """Which state of which campaign a file holds."""

    campaign: str
    revision: str
    writers: dict[str, int]  # for each recent writer, the number of its last change in the file
    has_pulls: bool = True
    is_live: bool = False  # someone has loaded this file and saved it again
    time: float = 0.0  # of the save


class File(NamedTuple):
    state: State
    version: Version
    is_checkpoint: bool


def in_checkpoint(header: Mapping[str, Any], arrays: Arrays) -> Arrays:
    text = json.dumps({**header, "format": FORMAT}).encode()
    arrays = arrays | {"header": np.frombuffer(text, np.uint8)}
    return {f"{PREFIX}/{name}": array for name, array in arrays.items()}


def target_of(path: str | os.PathLike[str]) -> Path:
    """The file that saving to `path` writes. A link is followed, unless it lies in a run."""
    path = Path(path).expanduser().absolute()
    if is_within_run(path.parent):
        outputs.refuse_links([path])
        outputs.make_folder(path.parent)
    return path.resolve()


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep other writers of `path` waiting. The system frees the lock when its holder dies."""
    name = path.with_name(f".{path.name}.lock")
    with filelock.FileLock(name, is_singleton=True) as lock:
        try:
            yield
        finally:
            if lock.lock_counter == 1:  # a waiter notices that the file is gone, and makes another
                with contextlib.suppress(OSError):
                    name.unlink()


def write(path: Path, state: State, version: Version) -> None:
    checkpoints.write_arrays(path, {"version": version._asdict()}, in_checkpoint(*state))


def read(path: Path) -> File:
    if path.is_dir():
        raise InputError(f"{path} is a folder. For the bandit of a run, call Bandit(run).")
    about, arrays = checkpoints.read_arrays(path)
    state = state_in(path, arrays)
    if "version" in about:
        return File(state, Version(**about["version"]), False)
    # Every reader of a file that has no version must give it the same one.
    digest = hashlib.sha256(b"".join(array.tobytes() for array in arrays.values())).hexdigest()
    return File(state, Version(digest, digest, {}), "architecture" in about)


def replaced_file(path: Path) -> File | None:
    """What a save to `path` would replace. Anything but a bandit's own file is refused."""
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return None
    with contextlib.suppress(DamagedError):
        if path.is_file() and not (file := read(path)).is_checkpoint:
            return file
    raise InputError(
        f"{path} exists, and is not a bandit's intact file. Remove it, or choose another name."
    )


def holds_bandit(checkpoint: Checkpoint) -> bool:
    return f"{PREFIX}/header" in checkpoint.arrays


def state_in(path: Path, arrays: Arrays) -> State:
    arrays = under(PREFIX, arrays)
    if "header" not in arrays:
        raise DamagedError(f"{path} holds no bandit.")
    header = json.loads(arrays.pop("header").tobytes())
    if header["format"] > FORMAT:
        raise InputError(
            f"{path} has a bandit of format {header['format']}, but this release reads up to "
            f"{FORMAT}. Upgrade tf_agents_lite."
        )
    if header["format"] < 2:
        header["spec"] = None
        if "squares" in arrays:
            header["options"] |= {"keeps_prior": True} if "prior" in header["options"] else {}
            arrays |= _as_history(*(arrays.pop(name) for name in ("pulls", "rewards", "squares")))
    return header, arrays


def _as_history(pulls: np.ndarray, rewards: np.ndarray, squares: np.ndarray) -> Arrays:
    """Format 1 kept only each arm's totals. They become the first period."""
    scatter = (squares - rewards**2 / np.maximum(pulls, 1)).clip(0)
    period = [pulls, rewards, scatter, pulls, *np.zeros((3, len(pulls)))]
    is_binary = np.array_equal(rewards, squares)
    return {"periods": np.array([period]), "is_binary": np.array(is_binary), "batch": np.array(1.0)}
