"""What is costly to make again: traced graphs, LiteRT models and XLA's executables.

They are kept in memory and, by a process of our own, in the user's cache folder. Each is named by
a hash of all that decides it, so none is ever outdated, and any may be deleted at any time.
"""

import collections
import contextlib
import functools
import hashlib
import json
import os
import pickle
import platform
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import platformdirs
import psutil

Made = TypeVar("Made")

MOST_BYTES = 2**29
_LEAST_FREE_BYTES = 2**30  # XLA fails if it cannot write, and a run needs the room more
_MOST_IN_MEMORY = 64
_XLA_FLAG = "--tf_xla_persistent_cache_directory"
_DIGEST_BYTES = 32

_in_memory: collections.OrderedDict[str, object] = collections.OrderedDict()
_folder: Path | None = None


def open_folder(*compiler: object) -> None:
    """Keep entries on disk, if there is a safe place. It must precede TensorFlow's import.

    `compiler` tells one installation of XLA, with its flags, from another.
    """
    global _folder
    root = platformdirs.user_cache_path("tf_agents_lite", appauthor=False)
    with contextlib.suppress(OSError):
        if root.is_absolute() and _is_usable(root):
            _prune(root)
            _folder = root / _machine(compiler)
            flags = os.getenv("TF_XLA_FLAGS", "")
            if _XLA_FLAG not in flags:
                quoted = json.dumps(str(_folder), ensure_ascii=False)
                os.environ["TF_XLA_FLAGS"] = f"{flags} {_XLA_FLAG}={quoted}"


def key_of(*parts: object) -> str:
    """Hash bytes, and the `repr` of anything else."""
    total = hashlib.sha256()
    for part in parts:
        data = part if isinstance(part, bytes) else repr(part).encode()
        total.update(hashlib.sha256(data).digest())
    return total.hexdigest()[:40]


def find(key: str) -> object | None:
    if key not in _in_memory and _folder is not None:
        with contextlib.suppress(Exception):  # whatever is wrong with it, it can be made again
            data = (_folder / key).read_bytes()
            if hashlib.sha256(data[_DIGEST_BYTES:]).digest() == data[:_DIGEST_BYTES]:
                _hold(key, pickle.loads(data[_DIGEST_BYTES:]))
    return _in_memory.get(key)


def keep(key: str, entry: object) -> None:
    _hold(key, entry)
    if _folder is not None:
        data = pickle.dumps(entry)
        with contextlib.suppress(OSError):
            _folder.parent.mkdir(0o700, exist_ok=True)  # it may have been deleted since
            _folder.mkdir(exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=_folder, delete=False) as file:
                file.write(hashlib.sha256(data).digest() + data)
            os.replace(file.name, _folder / key)


def recall(key: str, make: Callable[[], Made]) -> Made:
    """Return the entry, which is made and kept if there is none."""
    if (entry := find(key)) is None:
        keep(key, entry := make())
    return entry  # type: ignore[return-value]


def discard_executables() -> bool:
    """For when XLA fails, since it stops at a damaged file. Returns whether it keeps any."""
    for path in _folder.glob("xla_*") if _folder else ():
        path.unlink(missing_ok=True)
    return _folder is not None


@functools.cache
def processor_features() -> frozenset[str]:
    """The instruction sets, by Linux's names. Elsewhere, only the processor's name."""
    with contextlib.suppress(OSError), open("/proc/cpuinfo", encoding="utf-8") as lines:
        for line in lines:
            if line.startswith(("flags", "Features")):
                return frozenset(line.partition(":")[2].split())
    return frozenset([platform.processor()])


def _hold(key: str, entry: object) -> None:
    _in_memory[key] = entry
    while len(_in_memory) > _MOST_IN_MEMORY:
        _in_memory.popitem(last=False)


def _machine(compiler: object) -> str:
    """An executable suits one processor, and several machines may share a home folder."""
    flags = [os.getenv("XLA_FLAGS"), os.getenv("TF_XLA_FLAGS", "").partition(f" {_XLA_FLAG}")[0]]
    return key_of(sorted(processor_features()), platform.machine(), compiler, flags)[:12]


def _is_usable(root: Path) -> bool:
    """Its entries are code, so nobody else may be able to write them."""
    root.mkdir(0o700, parents=True, exist_ok=True)
    status = root.stat()
    if hasattr(os, "getuid") and (status.st_uid != os.getuid() or status.st_mode & 0o022):
        return False
    if hasattr(psutil, "RLIMIT_FSIZE") and psutil.Process().rlimit(psutil.RLIMIT_FSIZE)[0] >= 0:
        return False
    return os.access(root, os.W_OK) and shutil.disk_usage(root).free > _LEAST_FREE_BYTES


def _prune(root: Path) -> None:
    """Delete the least recently used files, until the rest fit."""
    files = []
    for path in root.glob("*/*"):
        with contextlib.suppress(FileNotFoundError):  # another process may be doing the same
            status = path.stat()
            files.append((max(status.st_atime, status.st_mtime), status.st_size, path))
    total = 0
    for _, size, path in sorted(files, reverse=True):
        if (total := total + size) > MOST_BYTES:
            path.unlink(missing_ok=True)
