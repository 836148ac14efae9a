"""Which episodes of a log a run has learned from, itself or through the runs that it began from."""

import numpy as np

from tf_agents_lite.errors import InputError, notice
from tf_agents_lite.logs.episodes import TRAINED_ON
from tf_agents_lite.runs.folder import RunFolder


def trained_on(folder: RunFolder) -> np.ndarray:
    """Return their `Episodes.hashes`."""
    found, visited = [np.zeros(0, np.uint64)], set()
    while folder.path.resolve() not in visited:
        visited.add(folder.path.resolve())
        try:
            saved = folder.read_policy("final")
        except InputError:
            notice(
                f"{folder.path} is gone. Episodes that it learned from may flatter the estimate."
            )
            break
        found.append(saved.arrays.get(TRAINED_ON, found[0]))
        if origin := saved.settings.get("init_from") or saved.settings.get("progressive_from"):
            folder = RunFolder(origin).seed_runs().get(saved.settings["seed"], RunFolder(origin))
    return np.concatenate(found)
