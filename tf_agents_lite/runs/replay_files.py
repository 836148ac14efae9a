"""A replay on disk. Rows never change, so each checkpoint adds only those that are new."""

import collections
import re
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

from tf_agents_lite.runs import checkpoints, outputs

if TYPE_CHECKING:  # it loads TensorFlow
    from tf_agents_lite.replay.buffer import ReplayBuffer

_FILE_BYTES = 2**24  # also all the memory that saving and loading take


def files_for(folder: Path, wanted: range) -> dict[range, Path] | None:
    """The files that hold the `wanted` rows, or None if one is missing."""
    needed = {
        rows: path
        for rows, path in _files(folder).items()
        if rows.stop > wanted.start and rows.stop <= wanted.stop
    }
    held = sum(rows.stop - max(rows.start, wanted.start) for rows in needed)
    return needed if held == len(wanted) else None


def load(folder: Path, wanted: range, buffer: "ReplayBuffer") -> bool:
    """Write the `wanted` rows into a `ReplayBuffer`, if all of them can be read."""
    files = files_for(folder, wanted)
    try:
        for rows, path in (files or {}).items():
            skipped = max(0, wanted.start - rows.start)
            arrays = checkpoints.read_arrays(path)[1]
            buffer.write(rows[skipped:], {name: part[skipped:] for name, part in arrays.items()})
    except checkpoints.DamagedError:
        return False
    return files is not None


class ReplayWriter:
    """Saves a `ReplayBuffer` on a thread of its own, while training goes on."""

    def __init__(
        self, folder: Path, buffer: "ReplayBuffer", held: range, keep: int, step: int = 0
    ) -> None:
        """The buffer begins at `step` with the rows `held`; `keep` checkpoints need their files."""
        self.whole_step = step  # of the latest checkpoint whose rows are all on disk
        self._folder = folder
        self._buffer = buffer
        self._saved_up_to = held.stop if files_for(folder, held) is not None else held.start
        self._starts: collections.deque[int] = collections.deque(maxlen=keep)
        self._thread = ThreadPoolExecutor(1, "tf_agents_lite_replay")
        self._job: Future[None] | None = None
        folder.mkdir(exist_ok=True)
        for leftover in folder.glob(f"*{outputs.PARTIAL}"):
            leftover.unlink()
        for rows, path in _files(folder).items():
            if rows.stop > self._saved_up_to:  # these will be written again
                path.unlink()

    def save(self, held: range, step: int = 0) -> None:
        self._finish()
        self._saved_up_to = max(self._saved_up_to, held.start)
        self._starts.append(held.start)
        self._job = self._thread.submit(self._write, held.stop, step)

    def make_room(self, held: range) -> None:
        """Return once the rows before `held`, which the next call may overwrite, are saved."""
        while self._job and not self._job.done() and self._saved_up_to < held.start:
            time.sleep(0.002)
        if self._job and self._job.done():
            self._finish()

    def close(self) -> None:
        self._thread.shutdown()
        self._finish()

    def _finish(self) -> None:
        job, self._job = self._job, None
        if job is not None:
            job.result()

    def _write(self, stop: int, step: int) -> None:
        size = max(1, _FILE_BYTES // self._buffer.row_bytes)
        for start in range(self._saved_up_to, stop, size):
            rows = range(start, min(start + size, stop))
            path = self._folder / f"rows_{rows.start}_{rows.stop}.npz"
            checkpoints.write_arrays(path, {}, self._buffer.read(rows))
            self._saved_up_to = rows.stop
        self.whole_step = step
        for rows, path in _files(self._folder).items():
            if len(self._starts) == self._starts.maxlen and rows.stop <= self._starts[0]:
                path.unlink()


def _files(folder: Path) -> dict[range, Path]:
    matches = ((re.fullmatch(r"rows_(\d+)_(\d+)", x.stem), x) for x in folder.glob("rows_*.npz"))
    return {range(int(match[1]), int(match[2])): path for match, path in matches if match}
