"""What `train` returns."""

import dataclasses
import os
from pathlib import Path
from typing import Any


@dataclasses.dataclass(frozen=True)
class Run(os.PathLike[str]):
    """A finished run. It can be passed wherever a run's folder is named.

    Attributes:
        directory: its folder.
        summary: what its `summary.json` holds.
    """

    directory: Path
    summary: dict[str, Any]

    def __fspath__(self) -> str:
        return str(self.directory)
