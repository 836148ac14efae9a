"""The file format of checkpoints and policies: an NPZ of arrays, one of which is a JSON header."""

import copy
import dataclasses
import functools
import json
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tf_agents_lite.backend import runtime
from tf_agents_lite.config import yaml_files
from tf_agents_lite.config.fields import Given
from tf_agents_lite.config.network import NetworkSettings
from tf_agents_lite.data import Variables
from tf_agents_lite.errors import InputError
from tf_agents_lite.networks.architecture import Architecture
from tf_agents_lite.runs.migrations import migrated, migrated_settings
from tf_agents_lite.runs.outputs import replacing
from tf_agents_lite.spaces import Arrays, EnvSpec, under

FORMAT = 5


class DamagedError(InputError):
    """A file that cannot be read as what it should be."""


@dataclasses.dataclass(frozen=True)
class Header:
    """What a checkpoint or a saved policy says about itself."""

    config: str  # the text of config.yaml, since JSON would turn number keys into text
    architecture: Architecture
    wrappers: Sequence[str] = ()
    step: int = 0
    earlier: Sequence[Mapping[str, Any]] = ()  # each frozen column's config, wrappers and step
    score: float | None = None  # of the evaluation that made this the best policy
    stochastic: bool = False  # sampled actions were found to play better than the most likely
    cost: Sequence[float] | None = None  # of an episode, if measured: the mean and its error
    # How it was trained:
    sources: Mapping[str, str] = dataclasses.field(default_factory=dict)  # of its settings
    changed: Mapping[str, float] = dataclasses.field(default_factory=dict)  # by `Trainer.set`
    total_updates: int = 0
    workers: int = 1
    machine: Mapping[str, object] = dataclasses.field(default_factory=dict)
    versions: Mapping[str, str] = dataclasses.field(default_factory=dict)
    # Where the training loop stood:
    updates: int = 0
    extra_steps: int = 0  # that the environment made outside training's rollouts
    setup_steps: int = 0  # those of them made before training began
    logger: Mapping[str, Any] | None = None
    evaluation: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    clock: Mapping[str, float] | None = None
    replay: Sequence[int] | None = None  # its first row, and the one after its last

    @property
    def replay_rows(self) -> range:
        return range(*self.replay or [0])


class Checkpoint(NamedTuple):
    path: Path
    header: Header
    arrays: Arrays
    later_columns: int = 0  # of the progressive network that this is a column of

    @property
    def settings(self) -> dict[str, Any]:
        """The run's, when this was written."""
        return copy.deepcopy(_settings_in(self.header.config))

    @property
    def network(self) -> NetworkSettings:
        return self.header.architecture.settings

    @property
    def spec(self) -> EnvSpec:
        return self.header.architecture.spec

    @property
    def architecture(self) -> Architecture:
        return self.header.architecture

    def with_architecture(self, architecture: Architecture) -> "Checkpoint":
        return self._replace(header=dataclasses.replace(self.header, architecture=architecture))

    def columns(self) -> list["Checkpoint"]:
        """Each column of a progressive network, oldest first, as if it were saved by itself."""
        if (previous := self.header.architecture.previous) is None:
            return [self]
        *earlier, last = self.header.earlier
        header = Header(**last, architecture=previous, earlier=earlier)
        before = Checkpoint(
            self.path, header, under("previous", self.arrays), self.later_columns + 1
        )
        return [*before.columns(), self]


@functools.lru_cache(16)  # YAML is slow to parse
def _settings_in(config: str) -> dict[str, object]:
    saved = {name: Given(value) for name, value in yaml_files.parse(config).items()}
    return {name: entry.value for name, entry in migrated_settings(saved).items()}


def write(path: Path, header: Header, arrays: Arrays) -> None:
    write_arrays(path, vars(header) | {"architecture": header.architecture.to_json()}, arrays)


def read(path: Path) -> Checkpoint:
    header, arrays = read_arrays(path)
    try:
        header["architecture"] = Architecture.from_json(header["architecture"])
        return Checkpoint(path, Header(**header), arrays)
    except (LookupError, TypeError) as error:
        raise DamagedError(f"{path} is damaged (its header: {error}).") from error


def write_arrays(path: Path, header: Mapping[str, object], arrays: Arrays) -> None:
    text = json.dumps({**header, "format": FORMAT}).encode()
    with replacing(path) as file:
        np.savez(file, allow_pickle=False, header=np.frombuffer(text, np.uint8), **arrays)


def read_arrays(path: Path) -> tuple[dict[str, Any], Arrays]:
    """Read everything, so that the zip's checksums vouch for all of it."""
    try:
        with path.open("rb") as file, zipfile.ZipFile(file) as archive:
            if sum(member.file_size for member in archive.infolist()) > runtime.usable_memory() / 2:
                raise ValueError("it unpacks to more than half of the memory")
            if damaged := archive.testzip():
                raise ValueError(f"wrong checksum of {damaged}")
            file.seek(0)
            with np.load(file, allow_pickle=False) as contents:
                arrays = dict(contents)
        header = json.loads(arrays.pop("header").tobytes())
        is_newer = header["format"] > FORMAT
    except FileNotFoundError:
        raise
    except Exception as error:
        raise DamagedError(f"{path} is damaged ({error}).") from error
    if is_newer:
        raise InputError(
            f"{path} has format {header['format']}, but this release reads up to {FORMAT}. "
            "Upgrade tf_agents_lite."
        )
    header, arrays = migrated(header, arrays)
    return {name: value for name, value in header.items() if name != "format"}, arrays


def is_intact(path: Path) -> bool:
    try:
        read_arrays(path)
    except DamagedError:
        return False
    return True


def is_per_worker(name: str) -> bool:
    """Whether a snapshot's array belongs to one worker's environments. All share the others."""
    of_learner = ("/discounted", "/recent_codes")
    return name.startswith(("collector/", "env/")) or name.endswith(of_learner)


def assign(variables: Variables, arrays: Arrays) -> None:
    for name, variable in variables.items():
        if name not in arrays or arrays[name].shape != tuple(variable.shape):
            found = arrays[name].shape if name in arrays else "nothing"
            raise InputError(
                f"The saved weights do not fit: {name} needs {tuple(variable.shape)}, but the "
                f"file has {found}. Use the environment and encoder that the run was trained with."
            )
        variable.assign(arrays[name])
