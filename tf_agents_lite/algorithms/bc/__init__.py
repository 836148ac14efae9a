"""Behaviour cloning: the likelihood of recorded actions, and a critic of their returns."""

from dataclasses import dataclass

import numpy as np

from tf_agents_lite.algorithms.base import Support
from tf_agents_lite.algorithms.offline import OfflineAlgorithm
from tf_agents_lite.algorithms.on_policy import MinibatchAlgorithm
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.errors import InputError
from tf_agents_lite.logs.episodes import Episodes


@dataclass(frozen=True)
class BC(OfflineAlgorithm, MinibatchAlgorithm):
    """Behaviour cloning"""

    support = Support(agents="one")
    search_space = {  # noqa: RUF012
        "learning_rate": {"low": 1e-4, "high": 1e-2, "log": True},
        "weight_decay": {"low": 1e-4, "high": 0.1, "log": True},
        "hidden_sizes": [[64, 64], [128, 128], [256, 256]],
    }

    def held_out(self, episodes: Episodes) -> np.ndarray:
        return episodes.held_out(self.validation_share, are_last=self.demonstrations is not None)

    def check_settings(self, env_def: EnvDefinition) -> None:
        if self.learning_signal != "reward":
            raise InputError("learning_signal cannot apply: recorded steps hold only the rewards.")
        if self.validation_share and self.num_processes < 2:
            raise InputError(
                "num_processes must be at least 2, for one to read the held-out episodes."
            )
        super().check_settings(env_def)
