"""Linear Thompson sampling (Agrawal and Goyal 2013)."""

from dataclasses import dataclass

from tf_agents_lite.algorithms.contextual import ContextualBandit


@dataclass(frozen=True)
class LinTS(ContextualBandit):
    """LinTS"""

    rule = "lints"
