"""Keeps Python from importing files that lie in a run's folder, which may be a stranger's.

The working directory is on the search path under `python -m` and in notebooks, and we add it for
users' modules. Keras would then run a `jax.py` there as it looks for optional packages.
"""

import contextlib
import os
import sys
from collections.abc import Iterator
from importlib import machinery
from pathlib import Path
from types import ModuleType

RUN_MARK = b"# The settings of a tf_agents_lite run."  # begins its config.yaml
_LOADERS = [
    (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
    (machinery.SourceFileLoader, machinery.SOURCE_SUFFIXES),
    (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
]


class _FinderOutsideRuns(machinery.FileFinder):
    def find_spec(self, name: str, target: ModuleType | None = None) -> machinery.ModuleSpec | None:
        spec = super().find_spec(name, target)
        return None if spec and is_within_run(Path(self.path, name)) else spec


def guard_working_directory() -> None:
    """From now on, imports through the working directory skip runs' folders."""
    with contextlib.suppress(FileNotFoundError):  # it has been deleted
        sys.path_importer_cache[os.getcwd()] = _FinderOutsideRuns(os.getcwd(), *_LOADERS)


@contextlib.contextmanager
def guarded() -> Iterator[None]:
    """Likewise for one of our calls, after which a host program imports as it did before."""
    try:
        directory = os.getcwd()
    except FileNotFoundError:
        directory = os.curdir
    finders = sys.path_importer_cache
    if isinstance(finders.get(directory), _FinderOutsideRuns):
        yield
        return
    finder = finders[directory] = _FinderOutsideRuns(directory, *_LOADERS)
    try:
        yield
    finally:
        if finders.get(directory) is finder:  # Python makes its own again when it needs one
            del finders[directory]


def is_within_run(path: Path) -> bool:
    """Whether `path` is, or lies in, the folder of a run or of several seeds' runs."""
    return any(map(_holds_run, (path, *path.parents)))


def _holds_run(folder: Path) -> bool:
    """A config.yaml alone is not enough, since users copy it to their projects."""
    if os.path.isfile(folder / "seeds.yaml") and any(folder.glob("seed*/config.yaml")):
        return True
    if not os.path.isfile(config := folder / "config.yaml"):
        return False
    signs = ["run.lock", "checkpoints/step_*.npz"]
    with contextlib.suppress(OSError), config.open("rb") as file:
        if file.read(len(RUN_MARK)) == RUN_MARK:  # a project may have files of these names too
            signs += ["best.npz", "bandit.npz"]
    return any(any(folder.glob(x)) for x in signs)
