"""Recorded episodes, from a table or from demonstrations, as offline learning reads them."""

import dataclasses
import functools
import zlib
from collections.abc import Mapping, Sequence

import numpy as np

from tf_agents_lite.data import COST
from tf_agents_lite.errors import counted
from tf_agents_lite.logs import demonstrations
from tf_agents_lite.spaces import Arrays, EnvSpec

# In a checkpoint: the `checksum`, and the `hashes` of the episodes that were learned from.
CHECKSUM, TRAINED_ON = "log/checksum", "log/trained_on"
UNREAD = "unread/"  # among the arrays, before the name of a column that the policy does not read
_HASHED_ROWS = 12


@dataclasses.dataclass(frozen=True)
class Episodes:
    """N rows of E episodes, each episode's together and in order.

    A row is a step, or else only the observation at which an episode was cut short.
    """

    name: str
    spec: EnvSpec
    arrays: Arrays  # [N, ...]: the spec's leaves, reward, terminated, is_step, and perhaps a cost
    episode: np.ndarray  # [N], from 0
    step: np.ndarray  # [N], from 0 in each episode. It skips the rows that the log lacks
    checksum: np.ndarray  # of what was read
    readings: Mapping[str, str] = dataclasses.field(default_factory=dict)  # of a table's columns
    warnings: Sequence[str] = ()
    flags_ends: bool = True  # or else its source does not say how any episode ended

    @classmethod
    def of_demonstrations(cls, name: str, spec: EnvSpec, arrays: Arrays) -> "Episodes":
        rows = demonstrations.replay_rows(arrays, with_terminal=False)
        done = rows.pop("done")
        del rows["truncated"]
        episode = np.cumsum(done) - done
        step = np.arange(len(done)) - np.searchsorted(episode, episode)
        return cls(name, spec, rows, episode, step, demonstrations.checksum(arrays))

    @property
    def count(self) -> int:
        return int(self.episode[-1]) + 1

    @property
    def streams(self) -> list[str]:
        """The arrays that add up over an episode."""
        return [name for name in ("reward", COST) if name in self.arrays]

    @functools.cached_property
    def goes_on(self) -> np.ndarray:
        """`[N]`: whether the next row is what this one led to."""
        return np.append((np.diff(self.episode) == 0) & (np.diff(self.step) == 1), False)

    @functools.cached_property
    def starts(self) -> np.ndarray:
        """`[N]`: whether a row begins an episode or follows a gap, so that no history is known."""
        return np.append(True, ~self.goes_on[:-1])

    @property
    def last_starts(self) -> np.ndarray:
        """`[N]`: the earliest row of each row's known history."""
        return np.maximum.accumulate(np.where(self.starts, np.arange(len(self.step)), 0))

    @functools.cached_property
    def first_rows(self) -> np.ndarray:
        return np.flatnonzero(np.diff(self.episode, prepend=-1))

    @functools.cached_property
    def lengths(self) -> np.ndarray:
        """`[E]`, with the steps that the log lacks."""
        return np.maximum.reduceat(self.step + self.arrays["is_step"], self.first_rows)

    @property
    def has_time_limit(self) -> bool:
        """Whether many episodes last just as long as the longest."""
        return bool(np.mean(self.lengths == self.lengths.max()) >= 0.1)

    @property
    def has_outcome(self) -> np.ndarray:
        """`[N]`: whether it is known what a row led to."""
        return np.asarray(self.goes_on | self.arrays["terminated"])

    def totals(self, stream: str = "reward") -> np.ndarray:
        """`[E]`. A step that the log lacks counts as the mean of its episode's earlier ones."""
        values = self.arrays[stream] * self.arrays["is_step"]
        missing = self.lengths - np.bincount(self.episode, self.arrays["is_step"])
        is_earlier = self.step < self.lengths[self.episode] - 1
        earlier = np.maximum(np.bincount(self.episode, is_earlier), 1)
        usual = np.bincount(self.episode, values * is_earlier) / earlier
        return np.asarray(np.bincount(self.episode, values) + missing * usual)

    def take(self, is_kept: np.ndarray) -> "Episodes":
        """With only the episodes at which `is_kept` `[E]`."""
        rows = is_kept[self.episode]
        return dataclasses.replace(
            self,
            arrays={name: array[rows] for name, array in self.arrays.items()},
            episode=(np.cumsum(is_kept) - 1)[self.episode[rows]],
            step=self.step[rows],
        )

    def sample(self, most_rows: int, first: np.ndarray | None = None) -> np.ndarray:
        """`[E]`: flags of a fixed choice of episodes with about so many rows, and at least one.
        Those that `first` `[E]` flags are chosen before any other."""
        keys = np.random.default_rng(0).random(self.count)
        order = np.argsort(keys if first is None else keys - first)
        rows = np.bincount(self.episode)[order]
        return np.isin(np.arange(self.count), order[np.cumsum(rows) - rows < most_rows])

    def held_out(self, share: float, are_last: bool = False) -> np.ndarray:
        """`[E]`: flags of that share of the episodes, which leave at least one to learn from.

        They lie all over the log, unless they `are_last`, since what was logged may have changed.
        """
        held = min(max(round(share * self.count), 1), self.count - 1) if share else 0
        ranks = np.arange(self.count)
        ranks = ranks if are_last else np.random.default_rng(1).permutation(ranks)
        return ranks >= self.count - held

    def describe(self, is_held_out: np.ndarray) -> list[str]:
        """Lines for the banner."""
        steps = counted(int(self.arrays["is_step"].sum()), "step")
        ended, held = self.arrays["terminated"].sum(), is_held_out.sum()
        episodes = f"{counted(self.count, 'episode')} ({ended:,} terminated, {held:,} held out)"
        lines = [f"Log: {steps} in {episodes}"]
        width = max(map(len, self.readings), default=0)
        lines += [f"  {name:<{width}}  {reading}" for name, reading in self.readings.items()]
        return [*lines, f"Actions: {self.spec.action_space}"]

    def hashes(self) -> np.ndarray:
        """`[E]`, by which an episode is known again in another file."""
        names = ["reward", *self.spec.observed, *(leaf.name for leaf in self.spec.action.leaves)]
        # Its first rows are enough, and stay the same if the episode is cut or grows.
        sizes = np.bincount(self.episode)[:, None]
        first = self.first_rows[:, None] + np.minimum(np.arange(_HASHED_ROWS), sizes - 1)
        rows = np.hstack([self.arrays[name][first].reshape(self.count, -1) for name in names])
        return np.array([zlib.crc32(row.astype(np.float32).tobytes()) for row in rows], np.uint64)
