"""The settings and checks that SAC and TD3 share."""

import math
from collections.abc import Container
from dataclasses import dataclass

import numpy as np

from tf_agents_lite.algorithms.base import Support
from tf_agents_lite.algorithms.off_policy import ReplayAlgorithm
from tf_agents_lite.config.fields import Values, setting
from tf_agents_lite.config.learning import OWN_RATE
from tf_agents_lite.config.network import ActorSettings, TwinCriticSettings
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.errors import InputError
from tf_agents_lite.spaces import EnvSpec

# Environments also write "no bound" as a huge number, or as the limit of an integer type.
_WIDEST_FLOATS, _WIDEST_INTEGERS = 1e12, 2**30
_DEFAULT_REPLAY_BYTES = 2**30
_SHORT_BUDGET, _HIGHEST_RATIO = 30_000, 4
_FEW_NUMBERS, _MANY_NUMBERS = 64, 256  # in an observation


@dataclass(frozen=True)
class TwinCriticAlgorithm(TwinCriticSettings, ActorSettings, ReplayAlgorithm):
    """SAC and TD3"""

    support = Support(agents="one")
    search_space = ReplayAlgorithm.search_space | {
        "replay_ratio": [0.5, 1.0, 2.0],
        "tau": {"low": 0.005, "high": 0.1, "log": True},
    }

    # fmt: off
    tau: float = setting(
        0.03, "How far the target networks move to the trained ones at each of the policy's steps.",
        above=0, high=1, variable=True)
    policy_delay: int = setting(
        3, "The critics' gradient steps for each of the policy's.", low=1, high=1000)
    critic_learning_rate: float | None = setting(
        None, "The critics' rate. Default: learning_rate.", low=0, high=1000, needs=[OWN_RATE],
        variable=True)
    # fmt: on

    @property
    def learns_while_collecting(self) -> bool:
        # Hindsight asks an environment for rewards, which it cannot do while that is stepping.
        return self.overlap_updates and not self.her

    @property
    def favors_recent_steps(self) -> bool:
        return self.critic_version > 1

    @property
    def adam_epsilon(self) -> float:
        # An action changes a scaled value so little that the policy's gradients are about 1e-5.
        return 1e-8 if self.critic_version > 1 else super().adam_epsilon

    def budget_defaults(self, spec: EnvSpec, given: Container[str]) -> Values:
        """With few steps, each is learned from more often, and its reward reaches further back."""
        if self.max_timesteps > _SHORT_BUDGET:
            return {}
        ratio = round(math.sqrt(_SHORT_BUDGET / self.max_timesteps))
        return {"replay_ratio": min(ratio, _HIGHEST_RATIO), "n_step": 3}

    def derived_defaults(self, env_def: EnvDefinition, given: Container[str]) -> Values:
        """The warm-up is a twentieth of the budget, and the replay holds it all, within limits."""
        arrays = env_def.spec.observed.values()
        row_bytes = sum(np.prod(shape) * np.dtype(kind).itemsize for shape, kind in arrays)
        rows = min(max(self.max_timesteps, 100_000), 10**6, _DEFAULT_REPLAY_BYTES // row_bytes)
        values = {
            "replay_size": int(rows),
            "warmup_steps": min(self.max_timesteps // 20, 3000, int(rows), self.replay_size),
        }
        # Larger batches learn more from each step, but these make each row cost more.
        numbers = sum(np.prod(shape) for shape, _ in arrays)
        if numbers > _MANY_NUMBERS or self.memory != "none":
            values["batch_size"] = 64
        elif numbers > _FEW_NUMBERS:
            values["batch_size"] = 96
        return super().derived_defaults(env_def, given) | values

    def check_settings(self, env_def: EnvDefinition) -> None:
        for leaf in (leaf for leaf in env_def.spec.action.leaves if leaf.is_box):
            low, high = np.clip(leaf.bounds, -1e38, 1e38)
            widest = _WIDEST_FLOATS if leaf.space.dtype.kind == "f" else _WIDEST_INTEGERS
            if (high - low >= widest).any():
                raise InputError(
                    f"{self.algo} needs bounded actions, but {leaf.label} is {leaf.space}. Give "
                    "that Box a finite low and high, or use --algo=ppo."
                )
        if not self.hidden_sizes:
            raise InputError(f"{self.algo} needs hidden_sizes: its critics cannot be linear.")
        if self.batch_size == 1 and self.critic_version > 1:
            raise InputError(
                f"{self.algo} needs a batch_size of at least 2: its critics normalise each batch."
            )
        if self.pick_node:
            raise InputError(f"pick_node cannot apply to {self.algo}. Use --algo=ppo.")
        super().check_settings(env_def)
