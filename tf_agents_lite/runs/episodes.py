"""episodes.csv, and the recent episodes' means."""

import contextlib
import csv
import io
import math
import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tf_agents_lite.errors import InputError, notice
from tf_agents_lite.runs.episode_reader import read_episodes
from tf_agents_lite.runs.outputs import replacing, unused_name
from tf_agents_lite.spaces import Arrays

RECENT = 100
SINGLE_ROWS = 10_000  # after so many episodes, a row averages 1 in ROW_DIVISOR of those so far
ROW_DIVISOR = 1000
_FORMATS = {"step": ".0f", "episodes": ".0f", "seconds": ".3f"}


class EpisodeLog:
    """Writes episodes.csv. Given a checkpoint's `state`, it first drops any later rows."""

    def __init__(self, path: Path, sums: Sequence[str], state: Mapping[str, Any] | None) -> None:
        state = state or {"count": 0, "recent": [], "pending": []}
        self.names = ("return", "length", *sums)
        self.count: int = state["count"]
        self._recent = np.reshape(state["recent"], (-1, len(self.names)))
        # The episodes of the unfinished row: how many, then the sums of their totals.
        self._pending = np.array(state["pending"] or [0.0] * (1 + len(self.names)))
        self._last = tuple(state.get("last", (0, 0.0)))
        self._columns = ["step", *self.names[:2], "seconds", "episodes", *sums]
        self._rewrite(path)
        self._file = path.open("a", encoding="utf-8", newline="")
        self._writer = csv.writer(self._file, lineterminator="\n")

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
            score, length, *rest = (total / episodes for total in sums)
            step, seconds = self._last
            self._writer.writerow(self._cells([step, score, length, seconds, episodes, *rest]))
        self._pending = np.zeros_like(self._pending)

    def mean(self, name: str) -> float | None:
        """Over the last `RECENT` episodes."""
        return float(self._recent[:, self.names.index(name)].mean()) if self.count else None

    def recent(self) -> Arrays:
        """The totals of the last `RECENT` episodes."""
        return dict(zip(self.names, self._recent.T, strict=True))

    def state(self) -> dict[str, Any]:
        return {
            "count": self.count,
            "recent": self._recent.tolist(),
            "pending": self._pending.tolist(),
            "last": self._last,
        }

    def sync(self) -> None:
        self._file.flush()
        os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()

    def _cells(self, row: Sequence[float]) -> list[str]:
        formats = (_FORMATS.get(name, ".8g") for name in self._columns)
        return list(map(format, row, formats))

    def _rewrite(self, path: Path) -> None:
        """Write the rows that the checkpoint knows of in our own form, however they were saved."""
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(self._columns)
        with contextlib.suppress(InputError):
            old = read_episodes(path, skip_damaged=True) if self.count else {}
            if len(old) == len(self._columns) and list(old)[:5] == self._columns[:5]:
                old = dict(zip(self._columns, old.values(), strict=True))  # the rest may be renamed
            missing = np.full(len(old.get("step", ())), np.nan)
            table = np.column_stack([old.get(name, missing) for name in self._columns])
            is_known = table[:, 4].cumsum() <= self.count - self._pending[0]
            is_known &= table[:, 0] <= (self._last[0] or math.inf)
            writer.writerows(map(self._cells, table[is_known].tolist()))
        contents = text.getvalue().encode()
        if self.count and path.exists():
            with path.open("rb") as file:
                is_ours = file.read(len(contents)) == contents
            if not is_ours or (self.count > self._pending[0] and contents.count(b"\n") == 1):
                copy = shutil.copyfile(path, unused_name(path.with_stem("episodes_edited")))
                notice(f"{path} was edited, and is written anew. Your version is kept as {copy}.")
        with replacing(path) as file:
            file.write(contents)
