"""A meta-trained armwise policy as a rule. A test holds it equal to `networks/armwise.py`."""

from typing import Any

import numpy as np
from scipy.special import expit, softmax

from tf_agents_lite.bandits.classical import FiniteHorizon, Tally
from tf_agents_lite.envs.builtin.families import BANDITS
from tf_agents_lite.envs.registry import bare_id
from tf_agents_lite.errors import InputError, refuse_obstacles
from tf_agents_lite.logs.columns import Rows
from tf_agents_lite.runs.checkpoints import Checkpoint
from tf_agents_lite.spaces import Arrays

_TASKS = BANDITS.rules.keys() - {"InformativeBandit-v0", "BanditTenArmedGaussian-v0"}
_ONE_AT_A_TIME = (
    "{} cannot apply: an armwise policy reads each pull with its reward, in order. Give those to "
    "update, or use Bandit(arms=...)."
)


class Armwise(FiniteHorizon):
    """Steps one recurrent cell for each arm through the rewards, in the order of their arrival."""

    def __init__(
        self, arms: int, horizon: int, memory: str, prior: Any = None, keeps_prior: bool = False
    ) -> None:
        super().__init__(arms, prior, horizon, keeps_prior)
        self.options["memory"] = memory
        # The `kernel`, the `readout`, and the `cells` [2, arms + 1, units], which are the outputs
        # and the LSTM's state. Their last row is an arm that was never pulled.
        self.network: Arrays = {}

    def update(
        self, context: Rows, arms: np.ndarray, rewards: np.ndarray, counts: np.ndarray | None = None
    ) -> None:
        if counts is not None:
            raise InputError(_ONE_AT_A_TIME.format("counts"))
        before = int(self.history.pulls.sum())
        super().update(context, arms, rewards)
        for step, arm, reward in zip(range(before + 1, self.horizon), arms, rewards, strict=False):
            record = np.zeros((self.network["cells"].shape[1], 4))
            record[arm, :3], record[:, 3] = (1, reward, 1 - reward), step / self.horizon
            self.network["cells"] = self._stepped(record)

    def credit(self, context: Rows, arms: np.ndarray, rewards: np.ndarray) -> None:
        raise InputError(_ONE_AT_A_TIME.format("credit"))

    def add_arm(self) -> None:
        super().add_arm()
        cells = self.network["cells"]
        self.network["cells"] = np.concatenate([cells, cells[:, -1:]], 1)

    def state(self) -> Arrays:
        return super().state() | self.network

    def restore(self, state: Arrays) -> None:
        super().restore(state)
        self.network = {name: state[name] for name in ("kernel", "readout", "cells")}

    def _planned(self, tally: Tally, arms: np.ndarray) -> np.ndarray:
        return np.asarray(softmax(self.network["cells"][0, arms] @ self.network["readout"])[None])

    def _stepped(self, record: np.ndarray) -> np.ndarray:
        """The cells after one step, in which each arm is told its `record` `[arms + 1, 4]`."""
        kernel, (output, cell) = self.network["kernel"], self.network["cells"]
        from_inputs, from_memory = record @ kernel[:4] + kernel[-1], output @ kernel[4:-1]
        if self.options["memory"] == "lstm":
            input_gate, forget, new, output_gate = np.split(from_inputs + from_memory, 4, 1)
            cell = expit(forget) * cell + expit(input_gate) * np.tanh(new)
            return np.stack([expit(output_gate) * np.tanh(cell), cell])
        update, reset, _ = np.split(expit(from_inputs + from_memory), 3, 1)
        new = np.tanh(np.split(from_inputs, 3, 1)[2] + reset * np.split(from_memory, 3, 1)[2])
        return np.stack([new + update * (output - new), cell])

    @classmethod
    def from_checkpoint(cls, saved: Checkpoint, arms: int) -> "Armwise":
        network, settings, spec = saved.network, saved.settings, saved.spec
        problem = saved.header.architecture.problem
        obstacles = {
            "a built-in bandit task whose rewards lie in [0, 1]": (
                bare_id(settings["env_name"]) not in _TASKS or bool(problem and problem.noise)
            ),
            "network=posterior to serve batches": problem and problem.batch > 1,
            "one episode a trial": network.episodes_per_trial > 1,
            "a policy without allowed_actions": network.allowed_actions,
        }
        refuse_obstacles(f"Bandit on the run {saved.path.parent.parent}", obstacles)
        prior = settings["env_kwargs"].get("prior")
        rule = cls(arms, spec.time_limit or 1, network.memory, prior)
        rule.network = {
            "kernel": saved.arrays["network/cell/kernel"],
            "readout": saved.arrays["network/readout"][0] * network.logit_scale,
            "cells": np.zeros((2, arms + 1, network.memory_size)),
        }
        rule.network["cells"] = rule._stepped(np.zeros((arms + 1, 4)))  # before any pull
        return rule
