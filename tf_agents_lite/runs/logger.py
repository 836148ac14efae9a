"""Writes training metrics and episodes to episodes.csv and TensorBoard."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tf_agents_lite.data import COST
from tf_agents_lite.errors import notice
from tf_agents_lite.runs.episodes import EpisodeLog
from tf_agents_lite.runs.folder import RunFolder
from tf_agents_lite.runs.summary_writer import SummaryWriter
from tf_agents_lite.spaces import Arrays

_ENTROPY = "losses/entropy_loss"


class Logger:
    """A TensorBoard point is the mean of everything since the point before."""

    def __init__(self, folder: RunFolder, sums: Sequence[str], state: Mapping | None) -> None:
        state = state or {}
        self.episodes = EpisodeLog(folder.episodes, sums, state.get("episodes"))
        self.board = SummaryWriter(folder.board, state.get("board"))
        if COST in sums and not state:
            self.board.chart("cost and limit", ["episode/cost", "eval/cost", "cost/limit"])
        self._sums: dict[str, tuple[float, int]] = dict(state.get("sums", {}))
        self.last_point: dict[str, float] = dict(state.get("last_point", {}))
        # For the warnings at the end: the largest sum of rewards so far in any episode, in
        # magnitude, and the policy's entropy at steps that lie ever further apart.
        self.largest_return: float = state.get("largest_return", 0.0)
        self.entropies: list[tuple[int, float]] = list(state.get("entropies", ()))
        self._info_seen: dict[str, bool] = {}

    def add(
        self,
        metrics: Arrays,
        done: np.ndarray,
        totals: Arrays,
        info: Arrays,
        steps_before: int,
        seconds: tuple[float, float],
    ) -> None:
        """Log U updates.

        Args:
            metrics: `[U]` each.
            done, totals, info: `[U, T, N]`, as in a `Trajectory`.
            steps_before: the run's steps before the first of these.
            seconds: the training time at their start and at their end.
        """
        size = done.shape[-1]
        returns = (total for name, total in totals.items() if name.startswith("return"))
        self.largest_return = max(self.largest_return, *(float(abs(x).max()) for x in returns))
        finished = {name: total[done] for name, total in totals.items()}
        steps = (np.flatnonzero(done) // size + 1) * size
        self.episodes.add(steps_before + steps, np.interp(steps, (0, done.size), seconds), finished)
        named = metrics | {f"episode/{name}": values for name, values in finished.items()}
        for key, values in info.items():
            named[f"info/{key}"] = given = values[np.isfinite(values)]
            self._info_seen[key] = self._info_seen.get(key, False) or bool(given.size)
        self.add_metrics(named)

    def add_metrics(self, named: Arrays) -> None:
        for name, values in named.items():
            if values.size:
                total, count = self._sums.get(name, (0.0, 0))
                self._sums[name] = (total + float(values.sum(dtype=float)), count + values.size)

    def write(self, step: int, steps_per_second: float) -> dict[str, float]:
        means = {name: total / count for name, (total, count) in sorted(self._sums.items())}
        means["speed/steps_per_second"] = steps_per_second
        self._sums, self.last_point = {}, means
        self.board.scalars(means, step)
        if _ENTROPY in means and (not self.entropies or step > 1.1 * self.entropies[-1][0]):
            self.entropies.append((step, -means[_ENTROPY]))
        return means

    def finish(self, step: int, steps_per_second: float) -> None:
        if self._sums:
            self.write(step, steps_per_second)
        self.episodes.end_row()
        for key in (key for key, is_seen in self._info_seen.items() if not is_seen):
            notice(f"log_info: the environment's info never had {key!r}.")

    def state(self) -> dict[str, Any]:
        return {
            "episodes": self.episodes.state(),
            "board": self.board.state(),
            "sums": dict(self._sums),
            "last_point": self.last_point,
            "largest_return": self.largest_return,
            "entropies": list(self.entropies),
        }

    def close(self) -> None:
        self.board.close()
        self.episodes.close()
