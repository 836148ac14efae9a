"""The state after the last finished call. Whatever ends a run, this is there to be saved."""

import dataclasses
import sys
from collections.abc import Callable

from tf_agents_lite.errors import notice
from tf_agents_lite.runs.checkpoints import Header
from tf_agents_lite.runs.folder import RunFolder
from tf_agents_lite.runs.replay_files import ReplayWriter
from tf_agents_lite.spaces import Arrays
from tf_agents_lite.training.base_runner import BaseRunner
from tf_agents_lite.training.clock import Clock

_SAVE_SECONDS = 30.0


class Snapshots:
    """Holds the latest snapshot, writes it as a checkpoint, and can put the runner back to it."""

    header: Header
    arrays: Callable[[], Arrays]

    def __init__(self, runner: BaseRunner, folder: RunFolder, clock: Clock) -> None:
        self.is_behind = False  # the runner has begun a call since
        self._runner, self._folder, self._clock = runner, folder, clock
        self._keep = runner.settings.keep_checkpoints
        self._saved_update, self._saved_seconds = runner.updates, clock.seconds
        self._replay = None
        if runner.replay is not None and runner.saves_replay:
            held = (runner.replay.buffer, runner.replay_rows)
            self._replay = ReplayWriter(folder.replay, *held, self._keep, runner.steps)

    def take(self, header: Header) -> None:
        runner, rows = self._runner, self._runner.replay_rows
        replay = None if self._replay is None else (rows.start, rows.stop)
        header = dataclasses.replace(
            header, step=runner.steps, updates=runner.updates, replay=replay
        )
        self.header, self.arrays, self.is_behind = header, runner.snapshot(), False

    def rewind(self, force: bool = False) -> None:
        """Put the runner back to the snapshot, if a call was cut short or `force`."""
        if self.is_behind or force:
            self._runner.compute.wait()
            if problem := self._runner.restore(self.arrays(), self.header.updates):
                step = self.header.step
                notice(f"Training goes on from step {step:,}, but episodes restart: {problem}.")
            self.is_behind = False

    def make_room(self) -> None:
        """Wait until the rows of the replay that the next call may overwrite are saved."""
        if self._replay is not None:
            with self._clock.timing("checkpoint"):
                self._replay.make_room(self._runner.replay_rows)

    @property
    def is_saved(self) -> bool:
        return self.header.updates == self._saved_update

    @property
    def is_due(self) -> bool:
        if interval := self._runner.settings.save_interval:
            return self.header.updates % interval == 0
        return self._clock.seconds - self._saved_seconds > _SAVE_SECONDS

    def save(self, sync_logs: Callable[[], None]) -> None:
        """A checkpoint counts on the logs before it, so they go to disk first."""
        if self.is_saved:
            return
        self._saved_update = self.header.updates  # a failed attempt is not repeated on the way out
        with self._clock.timing("checkpoint"):
            sync_logs()
            spare = self._replay.whole_step if self._replay else 0  # the disk may be full
            self.write(self._keep, spare)
            if self._replay is not None:
                self._replay.save(self.header.replay_rows, self.header.step)
        self._saved_seconds = self._clock.seconds

    def write(self, keep: int = sys.maxsize, spare: int = 0) -> None:
        """Write the checkpoint of this step, perhaps again. See `RunFolder.save_checkpoint`."""
        header = dataclasses.replace(self.header, clock=self._clock.state())
        self._folder.save_checkpoint(header, self.arrays(), keep, spare)

    def close(self) -> None:
        if self._replay is not None:
            self._replay.close()
