"""Behaviour cloning: the likelihood of demonstrated actions, and a critic of their returns."""

import math
from collections.abc import Container, Mapping
from dataclasses import dataclass

import numpy as np

from tf_agents_lite.algorithms.base import Support
from tf_agents_lite.algorithms.on_policy import MinibatchAlgorithm
from tf_agents_lite.config.fields import Values, setting
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.errors import InputError
from tf_agents_lite.logs import demonstrations
from tf_agents_lite.spaces import Arrays

_EVALUATIONS = 5  # at most
_EVALUATION_SHARE = 0.06  # of the budget, if episodes are as long as the demonstrated ones


@dataclass(frozen=True)
class BC(MinibatchAlgorithm):
    """Behaviour cloning"""

    support = Support(agents="one")
    is_offline = True
    search_space = {  # noqa: RUF012
        "learning_rate": {"low": 1e-4, "high": 1e-2, "log": True},
        "weight_decay": {"low": 1e-4, "high": 0.1, "log": True},
        "hidden_sizes": [[64, 64], [128, 128], [256, 256]],
    }

    # fmt: off
    demonstrations: str | None = setting(
        None, "The .npz file to learn from, or minari:ID for a local Minari data set. Required.",
        movable=True, main=True)
    validation_share: float = setting(
        0.1, "The share of its episodes held out to measure the losses on.", low=0, high=0.9)
    # fmt: on

    def derived_defaults(self, env_def: EnvDefinition, given: Container[str]) -> Values:
        values = super().derived_defaults(env_def, given)
        if self.eval_interval is None and self.demonstrations is not None:
            values |= self._evaluations(env_def, given)
        return values

    def _evaluations(self, env_def: EnvDefinition, given: Container[str]) -> dict[str, int]:
        """They make its learning curve, so there are as many as its share of steps allows."""
        count, episodes = _EVALUATIONS, self.eval_episodes
        if self.max_episodes is None and self.target_return is None:  # which ask for evaluations
            arrays = demonstrations.read_demonstrations(str(self.demonstrations), env_def.spec)
            ends = arrays["terminated"] | arrays["truncated"]
            # Each is played twice: with the most likely actions, and with sampled ones.
            fitting = int(_EVALUATION_SHARE * self.max_timesteps * ends.mean() / 2)
            episodes = episodes if "eval_episodes" in given else min(episodes, fitting)
            if not episodes:
                return {"eval_interval": 0}
            count = min(count, max(1, fitting // episodes))
        return {"eval_interval": math.ceil(self.total_updates / count), "eval_episodes": episodes}

    def check_settings(self, env_def: EnvDefinition) -> None:
        if self.demonstrations is None:
            raise InputError("bc needs --demonstrations=FILE.npz, which the command record writes.")
        if self.end_on_life_loss or self.learning_signal != "reward":
            name = "end_on_life_loss" if self.end_on_life_loss else "learning_signal"
            raise InputError(f"{name} cannot apply: demonstrations hold only the rewards.")
        if not self.eval_interval and (self.max_episodes or self.target_return is not None):
            raise InputError(
                "bc's only episodes are those of evaluations, so give --eval_interval."
            )
        if self.validation_share and self.num_processes < 2:
            raise InputError(
                "num_processes must be at least 2, for one to read the held-out episodes."
            )
        arrays = demonstrations.read_for_training(
            self.demonstrations, env_def.spec, self.allowed_actions
        )
        demonstrations.held_out_from(arrays, self.validation_share)
        super().check_settings(env_def)

    def check_resume(self, saved: Mapping, arrays: Arrays, env_def: EnvDefinition) -> None:
        if self.demonstrations != saved["demonstrations"]:
            found = demonstrations.read_demonstrations(self.demonstrations or "", env_def.spec)
            if not np.array_equal(demonstrations.checksum(found), arrays["env/checksum"]):
                raise InputError(
                    f"demonstrations: {self.demonstrations} does not hold what "
                    f"{saved['demonstrations']} did. Name that file, wherever it is now."
                )
