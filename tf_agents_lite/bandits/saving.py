"""Where a `Bandit`'s state is kept: in a file of its own, or among a checkpoint's arrays."""

import json
import os
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tf_agents_lite.errors import InputError
from tf_agents_lite.runs import checkpoints
from tf_agents_lite.runs.checkpoints import Checkpoint
from tf_agents_lite.spaces import Arrays, under

FORMAT = 1  # raise it when a rule's options or arrays change, and migrate in `state_in`
PREFIX = "bandit"

State = tuple[dict[str, Any], Arrays]


def in_checkpoint(header: Mapping[str, Any], arrays: Arrays) -> Arrays:
    text = json.dumps({**header, "format": FORMAT}).encode()
    arrays = arrays | {"header": np.frombuffer(text, np.uint8)}
    return {f"{PREFIX}/{name}": array for name, array in arrays.items()}


def write(path: Path, header: Mapping[str, Any], arrays: Arrays) -> None:
    own = path.with_name(f".{uuid.uuid4().hex}")  # several processes may be saving at once
    try:
        checkpoints.write_arrays(own, {}, in_checkpoint(header, arrays))
        os.replace(own, path)
    except OSError as error:
        own.unlink(missing_ok=True)
        raise OSError(error.errno, error.strerror, str(path)) from error


def read(path: Path) -> State:
    if path.is_dir():
        raise InputError(f"{path} is a folder. For the bandit of a run, call Bandit(run).")
    return state_in(path, checkpoints.read_arrays(path)[1])


def holds_bandit(checkpoint: Checkpoint) -> bool:
    return f"{PREFIX}/header" in checkpoint.arrays


def state_in(path: Path, arrays: Arrays) -> State:
    arrays = under(PREFIX, arrays)
    if "header" not in arrays:
        raise InputError(f"{path} holds no bandit.")
    header = json.loads(arrays.pop("header").tobytes())
    if header["format"] > FORMAT:
        raise InputError(
            f"{path} has a bandit of format {header['format']}, but this release reads up to "
            f"{FORMAT}. Upgrade tf_agents_lite."
        )
    return header, arrays
