"""A `Bandit`'s file, which several writers may share. A run keeps the same in its checkpoints."""

import collections
import contextlib
import hashlib
import json
import os
import time
import uuid
from collections.abc import Iterator, Mapping
from operator import methodcaller
from pathlib import Path
from typing import NamedTuple

import filelock
import numpy as np

from tf_agents_lite.backend.import_guard import is_within_run
from tf_agents_lite.bandits.migrations import FORMAT, State, upgraded
from tf_agents_lite.errors import InputError
from tf_agents_lite.runs import checkpoints, outputs
from tf_agents_lite.runs.checkpoints import Checkpoint, DamagedError
from tf_agents_lite.spaces import Arrays, under

PREFIX = "bandit"
MAX_BYTES = 200_000_000  # of the changes kept, so that a bandit that is never saved cannot grow
_BYTES_OF_A_CHANGE = 1000  # beside its arrays
_RECENT_WRITERS = 64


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


class Change(NamedTuple):
    call: methodcaller  # of one of `Campaign`'s methods
    writer: str
    number: int


def in_checkpoint(header: Mapping[str, object], arrays: Arrays) -> Arrays:
    text = json.dumps({**header, "format": FORMAT}).encode()
    arrays = arrays | {"header": np.frombuffer(text, np.uint8)}
    return {f"{PREFIX}/{name}": array for name, array in arrays.items()}


def target_of(path: str | os.PathLike[str]) -> Path:
    """The file that saving to `path` writes. A link is followed, unless it lies in a run."""
    path = Path(path).expanduser().absolute()
    if is_within_run(path.parent):
        outputs.refuse_links([path])
        outputs.make_folder(path.parent)
    path = path.resolve()
    if not (parent := next(filter(Path.exists, path.parents))).is_dir():
        raise InputError(f"Cannot write {path}, since {parent} is a file. Choose another folder.")
    return path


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
    return upgraded((header, arrays))


class Journal:
    """The changes that a bandit has not saved yet, kept to add them to what others have saved.

    A bandit shares one file, its home: the one that it was loaded from, or first saved to. Any
    other file gets a copy.
    """

    def __init__(self) -> None:
        self._token = uuid.uuid4().hex[:16]
        self._version = Version(self._token, "", {}, has_pulls=False)  # of the home, when last seen
        self._home: Path | None = None
        self._changes: collections.deque[Change] = collections.deque()  # that the home lacks
        self._count = self._size = 0
        self._is_whole, self._was_loaded, self._has_pulls = True, False, False
        self._made = time.time()

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state, _token=uuid.uuid4().hex[:16])  # a copy is another writer

    def record(self, call: methodcaller, size: int) -> None:
        """`size` is that of the pulls that the call brings, in bytes."""
        self._has_pulls |= size > 0
        if self._home is None or not self._is_whole:
            return
        self._count += 1
        self._size += size + _BYTES_OF_A_CHANGE
        # A forked child inherits the parent's changes, and both may save them.
        self._changes.append(Change(call, f"{self._token}-{os.getpid()}", self._count))
        if self._size > MAX_BYTES:
            self._is_whole = False
            self._changes.clear()

    def is_behind(self, path: Path, found: Version) -> bool:
        """Whether another writer has saved to the home. Refuses a save that would lose pulls."""
        is_other, problem = found.campaign != self._version.campaign, None
        if path != self._home:
            is_running = found.is_live or (is_other and found.time > self._made)
            if found.has_pulls and (is_running or not (self._has_pulls or self._version.has_pulls)):
                raise InputError(
                    f"{path} holds a running campaign, whose pulls this would erase. Add to it "
                    "through Bandit.open, save under another name, or remove it."
                )
            return False
        if found.revision == self._version.revision:
            return False
        if is_other:
            problem = "now holds another campaign"
        elif not self._is_whole:
            problem = f"was changed by another writer, and over {MAX_BYTES:,} bytes are unsaved"
        if problem:
            raise InputError(f"{path} {problem}. Save this bandit under another name.")
        return True

    def missing_from(self, found: Version) -> list[Change]:
        return [x for x in self._changes if x.number > found.writers.get(x.writer, 0)]

    def next_version(self, path: Path, merged_with: Version | None) -> Version:
        base = merged_with or self._version
        writers = dict(base.writers)
        for change in self._changes:
            writers[change.writer] = max(change.number, writers.pop(change.writer, 0))
        return base._replace(
            revision=uuid.uuid4().hex,
            writers=dict(list(writers.items())[-_RECENT_WRITERS:]),
            has_pulls=base.has_pulls or self._has_pulls,
            is_live=path == self._home and (self._was_loaded or base.is_live),
            time=time.time(),
        )

    def agree(self, path: Path, version: Version, was_loaded: bool = False) -> None:
        """Note that the bandit and the file now hold the same."""
        if self._home in (None, path):
            self._home, self._version, self._size, self._is_whole = path, version, 0, True
            self._was_loaded |= was_loaded
            self._changes.clear()
