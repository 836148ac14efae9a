"""The limits that Linux control groups put on this process: Docker's, Slurm's or systemd's."""

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path

_MOUNT = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")


def memory_limits() -> list[int]:
    """In bytes."""
    found = [*_read("", "memory.max"), *_read("memory", "memory.limit_in_bytes")]
    return [limit for limit, *_ in found]


def core_limits() -> list[int]:
    """CPU quotas, rounded up to whole cores."""
    found = [*_read("", "cpu.max"), *_read("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return [math.ceil(quota / period) for quota, period in found]


def _read(controller: str, *files: str) -> Iterator[list[int]]:
    """The numbers in `files` of our group and of each group above it, where they set a limit.

    `controller` is empty for cgroup v2, which has one hierarchy for all.
    """
    own = Path(".")
    with contextlib.suppress(OSError):
        for line in _MEMBERSHIP.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controller in controllers.split(","):
                own = Path(path.lstrip("/"))
    for group in (own, *own.parents):
        with contextlib.suppress(OSError, ValueError):  # no such group here, or "max"
            text = " ".join((_MOUNT / controller / group / name).read_text() for name in files)
            numbers = [int(word) for word in text.split()]
            if numbers and min(numbers) > 0:
                yield numbers
