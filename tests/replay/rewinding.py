"""A killed run with a replay, made of a whole one. Beside `stopped`, this spares a run."""

import shutil

KEEP_ALL = {"save_interval": 1, "log_interval": 1, "keep_checkpoints": 99}


def rewound(whole, folder, step):
    """Copy a run that had `KEEP_ALL` to `folder`, as a kill after `step` would have left it."""
    shutil.copytree(whole, folder)
    (folder / "summary.json").unlink()
    for path in (folder / "checkpoints").glob("step_*.npz"):
        if int(path.stem.removeprefix("step_")) > step:
            path.unlink()
    return folder
