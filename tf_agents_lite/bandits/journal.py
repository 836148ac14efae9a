"""The changes that a bandit has not saved yet, kept to add them to what others have saved."""

import collections
import os
import time
import uuid
from pathlib import Path
from typing import Any, NamedTuple

from tf_agents_lite.bandits.saving import Version
from tf_agents_lite.errors import InputError

MAX_BYTES = 200_000_000  # of the changes kept, so that a bandit that is never saved cannot grow
_BYTES_OF_A_CHANGE = 1000  # beside its arrays
_RECENT_WRITERS = 64


class Change(NamedTuple):
    """A call of one of `Campaign`'s methods."""

    method: str
    arguments: tuple[Any, ...]
    writer: str
    number: int


class Journal:
    """A bandit shares one file, its home: the one that it was loaded from, or first saved to. Any
    other file gets a copy."""

    def __init__(self) -> None:
        self._token = uuid.uuid4().hex[:16]
        self._version = Version(self._token, "", {}, has_pulls=False)  # of the home, when last seen
        self._home: Path | None = None
        self._changes: collections.deque[Change] = collections.deque()  # that the home lacks
        self._count = self._size = 0
        self._is_whole, self._was_loaded, self._has_pulls = True, False, False
        self._made = time.time()

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _token=uuid.uuid4().hex[:16])  # a copy is another writer

    def record(self, method: str, arguments: tuple[Any, ...], size: int = 0) -> None:
        self._has_pulls |= method == "update"
        if self._home is None or not self._is_whole:
            return
        self._count += 1
        self._size += size + _BYTES_OF_A_CHANGE
        # A forked child inherits the parent's changes, and both may save them.
        self._changes.append(Change(method, arguments, f"{self._token}-{os.getpid()}", self._count))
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
