"""episodes.csv, and the recent episodes' means."""

import csv
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tf_agents_lite.config.text_files import read_text
from tf_agents_lite.errors import InputError
from tf_agents_lite.spaces import Arrays

RECENT = 100
SINGLE_ROWS = 10_000  # after so many episodes, a row averages 1 in ROW_DIVISOR of those so far
ROW_DIVISOR = 1000
MAX_BYTES = 64 * 2**20
_REQUIRED = {"step", "return", "seconds", "episodes"}


class EpisodeLog:
    """Writes episodes.csv. Given a checkpoint's `state`, it first drops any later rows."""

    def __init__(self, path: Path, sums: Sequence[str], state: Mapping[str, Any] | None) -> None:
        state = state or {"count": 0, "bytes": 0, "recent": [], "pending": []}
        self.names = ("return", "length", *sums)
        self.count: int = state["count"]
        self._recent = np.reshape(state["recent"], (-1, len(self.names)))
        # The episodes of the unfinished row: how many, then the sums of their totals.
        self._pending = np.array(state["pending"] or [0.0] * (1 + len(self.names)))
        self._last = tuple(state.get("last", (0, 0.0)))
        self._file = path.open("a", encoding="utf-8", newline="")
        self._writer = csv.writer(self._file, lineterminator="\n")
        self._file.truncate(min(state["bytes"], path.stat().st_size))
        if self._file.seek(0, os.SEEK_END) == 0:
            self._writer.writerow(["step", *self.names[:2], "seconds", "episodes", *sums])

    def add(self, steps: np.ndarray, seconds: np.ndarray, totals: Arrays) -> None:
        """Take finished episodes, in order; each argument has one entry per episode."""
        values = np.stack([totals[name] for name in self.names], 1, dtype=float)
        self._recent = np.concatenate([self._recent, values])[-RECENT:]
        counted = np.column_stack([np.ones(len(values)), values])
        while len(counted):
            before = self.count - int(self._pending[0])
            size = 1 if before < SINGLE_ROWS else before // ROW_DIVISOR
            taken = min(size - int(self._pending[0]), len(counted))
            # Summed one by one, so that a row does not depend on how the episodes arrived.
            self._pending = np.vstack([self._pending, counted[:taken]]).cumsum(0)[-1]
            self._last = (int(steps[taken - 1]), float(seconds[taken - 1]))
            self.count += taken
            counted, steps, seconds = counted[taken:], steps[taken:], seconds[taken:]
            if self._pending[0] == size:
                self.end_row()
        self._file.flush()

    def end_row(self) -> None:
        episodes, *sums = self._pending.tolist()
        if episodes:
            score, length, *rest = (f"{total / episodes:.8g}" for total in sums)
            step, seconds = self._last
            self._writer.writerow([step, score, length, f"{seconds:.3f}", int(episodes), *rest])
        self._pending = np.zeros_like(self._pending)

    def mean(self, name: str) -> float | None:
        """Over the last `RECENT` episodes."""
        return float(self._recent[:, self.names.index(name)].mean()) if self.count else None

    def state(self) -> dict[str, Any]:
        return {
            "count": self.count,
            "bytes": self._file.tell(),
            "recent": self._recent.tolist(),
            "pending": self._pending.tolist(),
            "last": self._last,
        }

    def sync(self) -> None:
        self._file.flush()
        os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()


def read_episodes(path: Path) -> Arrays:
    """The columns of an episodes.csv, less the line that a live run may be writing."""
    try:
        names, *rows = csv.reader(read_text(path, MAX_BYTES).split("\n")[:-1])
        table = np.array(rows, float).reshape(len(rows), len(names))
        if _REQUIRED - set(names) or not np.isfinite(table).all():
            raise ValueError("a column is missing or not finite")
    except ValueError as error:
        raise InputError(f"{path} is damaged ({str(error)[:100]}).") from error
    return dict(zip(names, table.T, strict=True))
