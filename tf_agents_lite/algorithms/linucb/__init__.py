"""Linear upper confidence bounds (Li et al. 2010)."""

from dataclasses import dataclass

from tf_agents_lite.algorithms.contextual import ContextualBandit


@dataclass(frozen=True)
class LinUCB(ContextualBandit):
    """LinUCB"""

    rule = "linucb"
