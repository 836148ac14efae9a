"""The changes that a bandit has not saved yet, kept to add them to what others have saved."""

import collections
import os
import uuid
from pathlib import Path
from typing import Any, NamedTuple

from tf_agents_lite.bandits.saving import Version
from tf_agents_lite.errors import InputError

MAX_BYTES = 200_000_000  # of the changes kept, so that a bandit that is never saved cannot grow
_BYTES_OF_A_CHANGE = 1000  # beside its arrays
_RECENT_WRITERS = 64


class Change(NamedTuple):
    """A call of one of `Bandit`'s methods."""

    method: str
    arguments: tuple[Any, ...]
    size: int  # in bytes
    writer: str
    number: int


class Journal:
    """Knows, for each file that the bandit was loaded from or saved to, what that file lacks."""

    def __init__(self) -> None:
        self._token = uuid.uuid4().hex[:16]
        self._version = Version(self._token, "", {})
        self._changes: collections.deque[Change] = collections.deque()
        self._count = self._size = 0
        self._files: dict[Path, tuple[str, int]] = {}  # the revision last seen, and `_count` then

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _token=uuid.uuid4().hex[:16])  # a copy is another writer

    def record(self, method: str, arguments: tuple[Any, ...], size: int = 0) -> None:
        if not self._files:
            return
        self._count += 1
        # A forked child inherits the parent's changes, and both may save them.
        writer = f"{self._token}-{os.getpid()}"
        change = Change(method, arguments, size + _BYTES_OF_A_CHANGE, writer, self._count)
        self._changes.append(change)
        self._size += change.size
        while self._size > MAX_BYTES:
            self._size -= self._changes.popleft().size

    def is_behind(self, path: Path, found: Version) -> bool:
        """Whether another writer has saved to `path` since this bandit last saw it."""
        return path in self._files and self._files[path][0] != found.revision

    def missing_from(self, path: Path, found: Version) -> list[Change]:
        known = self._files[path][1]
        problem = None
        if found.campaign != self._version.campaign:
            problem = "now holds another campaign"
        elif self._count - len(self._changes) > known:
            problem = (
                f"was changed by another writer, and over {MAX_BYTES:,} bytes are unsaved here"
            )
        if problem:
            raise InputError(f"{path} {problem}. Save this bandit under another name.")
        return [x for x in self._changes if x.number > max(known, found.writers.get(x.writer, 0))]

    def next_version(self, merged_with: Version | None) -> Version:
        writers = dict((merged_with or self._version).writers)
        for change in self._changes:
            writers[change.writer] = max(change.number, writers.pop(change.writer, 0))
        recent = dict(list(writers.items())[-_RECENT_WRITERS:])
        return Version(self._version.campaign, uuid.uuid4().hex, recent)

    def agree(self, path: Path, version: Version) -> None:
        """Note that the bandit and the file now hold the same."""
        self._version, self._files[path] = version, (version.revision, self._count)
        saved_everywhere = min(count for _, count in self._files.values())
        while self._changes and self._changes[0].number <= saved_everywhere:
            self._size -= self._changes.popleft().size
