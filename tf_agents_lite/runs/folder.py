"""A run's folder. It holds no absolute path, so it can be moved."""

import contextlib
import functools
import itertools
import json
import os
import re
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock

from tf_agents_lite.backend.import_guard import RUN_MARK
from tf_agents_lite.errors import InputError, notice
from tf_agents_lite.runs import checkpoints, outputs, replay_files
from tf_agents_lite.runs.checkpoints import Checkpoint, DamagedError, Header
from tf_agents_lite.spaces import Arrays

_LOCK = "run.lock"


class RunFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._named = Path(path).expanduser()
        self._root = root = self._named.absolute()  # an environment may change the directory
        self.config = root / "config.yaml"
        self.episodes = root / "episodes.csv"
        self.board = root / "tb"
        self.seeds = root / "seeds.yaml"
        self.replay = root / "replay"
        self.bandit = root / "bandit.npz"  # in place of checkpoints, if it learned from a log
        self._summary = root / "summary.json"
        self._best = root / "best.npz"
        self._checkpoints = root / "checkpoints"

    @property
    def path(self) -> Path:
        """As it was named, for as long as that still leads here."""
        return self._named if self._named.absolute() == self._root else self._root

    @classmethod
    def create(cls, logs_dir: str, algo: str, env_name: str) -> "RunFolder":
        """Make a new folder with a readable name, which no other job can get."""
        label = re.sub(r"[^\w.-]+", "-", f"{algo}_{env_name}")[:100]
        name = f"{label}_{time.strftime('%Y-%m-%d_%H-%M-%S')}"
        parent = Path(logs_dir).expanduser()
        with _writable(parent):
            parent.mkdir(parents=True, exist_ok=True)
            for number in itertools.count(1):
                path = parent / (name if number == 1 else f"{name}_{number}")
                with contextlib.suppress(FileExistsError):
                    path.mkdir()
                    break
        return cls(path)

    @property
    def holds_run(self) -> bool:
        """A folder of the user's own may have a config.yaml and a checkpoints/ too."""
        if not os.path.isfile(self.config):
            return False
        with self.config.open("rb") as file:
            return bool(self._checkpoint_steps()) or file.read(len(RUN_MARK)) == RUN_MARK

    @property
    def has_checkpoint(self) -> bool:
        return bool(self._checkpoint_steps())

    @property
    def learned_from_log(self) -> bool:
        return self.holds_run and self.bandit.exists() and not self.has_checkpoint

    def seed_runs(self) -> dict[int, "RunFolder"]:
        """The folders of its `seeds`, if it is theirs and not one run's."""
        names = os.listdir(self.path) if os.path.isdir(self.path) and not self.holds_run else []
        seeds = sorted(int(name[4:]) for name in names if re.fullmatch(r"seed(0|[1-9]\d*)", name))
        return {seed: RunFolder(self.path / f"seed{seed}") for seed in seeds}

    def check_can_train(self, resume: bool) -> None:
        if os.path.isfile(self.seeds):
            raise InputError(
                f"{self.path} holds the runs of several seeds. Continue them with --resume and "
                "without --seed, or choose another --save_dir."
            )
        if self.learned_from_log:
            raise InputError(
                f"{self.path} already holds a run, which learned from a log. Go on with it through "
                "tal.Bandit, or choose another --save_dir."
            )
        if self.holds_run and resume and not self._checkpoints.exists() and self._has_results():
            raise InputError(
                f"{self.path} has lost its checkpoints. Put checkpoints/ back, or start a new run."
            )
        if self.holds_run and not resume:
            raise InputError(
                f"{self.path} already holds a run. Add --resume to continue it, or choose "
                "another --save_dir."
            )
        with _writable(self.path):
            names = {entry.name for entry in self.path.iterdir()} if self.path.exists() else set()
        if _LOCK in names:  # what a run killed in its first moment leaves
            names -= {_LOCK, self._checkpoints.name, self.config.name + outputs.PARTIAL}
        if not self.holds_run and (names or self._checkpoint_steps()):
            raise InputError(
                f"{self.path} is not empty and holds no run. Choose another --save_dir."
            )

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other trainers out. The system frees the lock when its holder dies."""
        lock = filelock.FileLock(self.path / _LOCK, timeout=0)
        clips = self.path / "clips"
        in_place = (self.path / _LOCK, self._checkpoints, self.replay, self.board, clips)
        with _writable(self.path):
            outputs.refuse_links([*in_place, *clips.glob("step_*")])
            outputs.make_folder(self.path)
            try:
                lock.acquire()
            except filelock.Timeout:
                raise InputError(
                    f"Another process is training in {self.path}. Stop it, or wait for it."
                ) from None
        try:
            yield
        finally:
            lock.release()

    def begin(self, config: str, step: int) -> None:
        """Write the text `config`, and get ready to train on from `step`."""
        self._checkpoints.mkdir(exist_ok=True)
        self._summary.unlink(missing_ok=True)
        with outputs.replacing(self.config) as file:
            file.write(RUN_MARK + b"\n" + config.encode())
        for leftover in self._checkpoints.glob(f"*{outputs.PARTIAL}"):
            leftover.unlink()
        for later in (s for s in self._checkpoint_steps() if s > step):  # found damaged
            self._checkpoint(later).replace(self._checkpoint(later).with_suffix(".damaged"))
        # As when killed before its first checkpoint:
        if step == 0 and (self._has_results() or any(self.board.glob("*"))):
            kept = outputs.unused_name(self.path / "first_attempt")
            kept.mkdir()
            for path in filter(Path.exists, (self._best, self.episodes, self.board)):
                path.rename(kept / path.name)
            notice(f"There is no checkpoint, so the run starts again. Its results move to {kept}.")

    def save_checkpoint(self, header: Header, arrays: Arrays, keep: int, spare: int = 0) -> None:
        """Write one, and delete all but the newest `keep` and the one at step `spare`."""
        checkpoints.write(self._checkpoint(header.step), header, arrays)
        for step in set(self._checkpoint_steps()[keep:]) - {spare}:
            with contextlib.suppress(PermissionError):  # on Windows, while `eval` reads it
                self._checkpoint(step).unlink(missing_ok=True)

    def save_best(self, header: Header, weights: Arrays) -> None:
        checkpoints.write(self._best, header, weights)

    def save_summary(self, summary: Mapping[str, object]) -> None:
        with outputs.replacing(self._summary) as file:
            file.write(json.dumps(summary, indent=2).encode() + b"\n")

    def summary(self) -> dict[str, Any] | None:
        """Only a finished run has one."""
        try:
            return dict(json.loads(self._summary.read_bytes()))
        except (FileNotFoundError, ValueError):
            return None

    def best_header(self) -> Header | None:
        try:
            return checkpoints.read(self._best).header
        except (FileNotFoundError, DamagedError):
            return None

    def latest_checkpoint(self) -> Checkpoint | None:
        """The newest that can be read."""
        steps = self._checkpoint_steps()
        for step in steps:
            try:
                return checkpoints.read(self._checkpoint(step))
            except FileNotFoundError:  # pruned by a live run since we looked
                if self._checkpoint_steps() != steps:
                    return self.latest_checkpoint()
            except DamagedError as error:
                if step == steps[-1]:
                    raise DamagedError(f"{error} No earlier checkpoint is left.") from error
                notice(f"Warning: {error} Falling back to the checkpoint before it.")
        return None

    def checkpoint_to_resume(self) -> Checkpoint | None:
        """The latest, unless part of its replay is lost and an earlier one has all of its own."""
        is_intact = functools.cache(checkpoints.is_intact)  # checkpoints share most files

        def has_replay(checkpoint: Checkpoint) -> bool:
            files = replay_files.files_for(self.replay, checkpoint.header.replay_rows)
            return files is not None and all(map(is_intact, files.values()))

        latest = self.latest_checkpoint()
        if latest is None or has_replay(latest):
            return latest
        for step in [s for s in self._checkpoint_steps() if s < latest.header.step]:
            with contextlib.suppress(DamagedError):
                earlier = checkpoints.read(self._checkpoint(step))
                if earlier.header.replay and has_replay(earlier):
                    notice("The last checkpoint's replay is incomplete. Using an earlier one.")
                    return earlier
        return latest

    def read_policy(self, which: str | int) -> Checkpoint:
        """Read `final` (the latest checkpoint), `best`, or the checkpoint at a step."""
        if self.learned_from_log:
            raise InputError(
                f"{self.path} learned from a log. Use it through tal.Bandit, and judge it with "
                "eval --logged_data=FILE."
            )
        if runs := self.seed_runs():
            raise InputError(
                f"This needs one run. Name a seed's folder, such as {runs[min(runs)].path}."
            )
        if not self.holds_run:
            inside = sorted(self.path.glob("*/checkpoints")) if os.path.isdir(self.path) else []
            hint = f" Did you mean {inside[-1].parent}?" if inside else ""
            if self.path.suffix == ".npz":
                hint = " Name the run's folder, and choose within it by --checkpoint."
            raise InputError(f"{self.path} holds no run.{hint}")
        name, steps = str(which).lower().replace("_", ""), self._checkpoint_steps()
        if name == "best" and self._best.exists():
            return checkpoints.read(self._best)
        if name.isdecimal() and int(name) in steps:
            return checkpoints.read(self._checkpoint(int(name)))
        if name not in ("best", "final"):
            known = ", ".join(["final", "best", *map(str, steps)])
            raise InputError(f"{self.path} has no checkpoint {which!r}. It has: {known}.")
        latest = self.latest_checkpoint()
        if latest is None:
            raise InputError(f"{self.path} has no checkpoint yet. Let it train a little longer.")
        if name == "best":
            notice("The run has had no evaluation, so its latest policy stands for the best.")
        return latest

    def _has_results(self) -> bool:
        has_rows = self.episodes.is_file() and b"\n" in self.episodes.read_bytes().strip()
        return has_rows or self._best.exists()

    def _checkpoint(self, step: int) -> Path:
        return self._checkpoints / f"step_{step}.npz"

    def _checkpoint_steps(self) -> list[int]:
        """Newest first."""
        names = os.listdir(self._checkpoints) if os.path.isdir(self._checkpoints) else []
        matches = (re.fullmatch(r"step_([1-9]\d*)\.npz", name) for name in names)
        return sorted((int(match[1]) for match in matches if match), reverse=True)


@contextlib.contextmanager
def _writable(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot keep a run in {path}: {error.strerror}.") from error
