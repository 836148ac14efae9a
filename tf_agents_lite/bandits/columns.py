from typing import Any

from tf_agents_lite.logs import columns
from tf_agents_lite.logs.columns import Column

__all__ = ["Column", "encode"]


def encode(*arguments: Any) -> tuple[Any, dict[str, str]]:
    features, notices = columns.encode(*arguments)
    return features[:], notices
