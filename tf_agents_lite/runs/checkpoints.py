"""The file format of checkpoints and policies: an NPZ of arrays, one of which is a JSON header."""

import contextlib
import json
import os
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from tf_agents_lite.backend import runtime
from tf_agents_lite.config import yaml_files
from tf_agents_lite.config.fields import parsed
from tf_agents_lite.config.settings import NetworkSettings
from tf_agents_lite.errors import InputError
from tf_agents_lite.spaces import Arrays, EnvSpec, spec_from_json, under

FORMAT = 2
PARTIAL = ".partial"


class DamagedError(InputError):
    """A file that cannot be read as what it should be."""


class Checkpoint(NamedTuple):
    path: Path
    header: dict[str, Any]
    arrays: Arrays

    @property
    def settings(self) -> dict[str, Any]:
        """Of the run, when this was written."""
        return dict(yaml_files.parse(self.header["config"]))

    @property
    def network(self) -> NetworkSettings:
        return parsed(NetworkSettings, self.header["actor"]["settings"])

    @property
    def spec(self) -> EnvSpec:
        return spec_from_json(self.header["actor"]["interface"])

    @property
    def open_skills(self) -> int:
        """How many skills the policy has, if none has been chosen."""
        head_spec = self.header["actor"]["readout"]
        return int(head_spec.get("skills", 0)) if head_spec.get("skill") is None else 0

    def columns(self) -> list["Checkpoint"]:
        """The policy of each task of a progressive network, oldest first, as if saved by itself."""
        if not self.header["earlier"]:
            return [self]
        *earlier, last = self.header["earlier"]
        header = {**last, "earlier": earlier, "actor": self.header["actor"]["previous"]}
        return [*Checkpoint(self.path, header, under("previous", self.arrays)).columns(), self]


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write a file so that, whatever happens, `path` is either the old one or the whole new one."""
    partial = path.with_name(path.name + PARTIAL)
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def write(path: Path, header: Mapping[str, Any], arrays: Arrays) -> None:
    text = json.dumps({**header, "format": FORMAT}).encode()
    contents: dict[str, Any] = {"header": np.frombuffer(text, np.uint8), **arrays}
    with replacing(path) as file:
        np.savez(file, allow_pickle=False, **contents)


def read(path: Path) -> Checkpoint:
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
    return Checkpoint(path, _migrated(header), arrays)


def _migrated(header: dict[str, Any]) -> dict[str, Any]:
    if header["format"] == 1:
        header["actor"]["readout"] = {"has_critic": header["actor"].pop("has_critic")}
    if "actor" in header:  # a replay's files have none
        header["actor"].setdefault("previous", None)
        header.setdefault("earlier", [])
    return header


def is_per_worker(name: str) -> bool:
    """Whether a snapshot's array belongs to one worker's environments. All share the others."""
    return name.startswith(("collector/", "env/")) or name.endswith("/discounted")


def assign(variables: Mapping[str, Any], arrays: Arrays) -> None:
    for name, variable in variables.items():
        if name not in arrays or arrays[name].shape != tuple(variable.shape):
            found = arrays[name].shape if name in arrays else "nothing"
            raise InputError(
                f"The saved weights do not fit: {name} needs {tuple(variable.shape)}, but the "
                f"file has {found}. Use the environment and encoder that the run was trained with."
            )
        variable.assign(arrays[name])
