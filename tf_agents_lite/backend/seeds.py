"""Independent random streams, named by what they are for."""

import zlib

import numpy as np


def derive_seed(seed: int, *purpose: str | int) -> int:
    """Return a 31-bit seed (all that ale-py takes) that depends on `seed` and `purpose` alone."""
    key = [zlib.crc32(part.encode()) if isinstance(part, str) else part for part in purpose]
    return int(np.random.SeedSequence(seed, spawn_key=key).generate_state(1)[0] >> 1)
