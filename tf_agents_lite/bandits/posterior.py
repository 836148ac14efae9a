"""A meta-trained posterior network as a rule."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from tf_agents_lite.bandits.classical import FiniteHorizon
from tf_agents_lite.config.priors import BanditProblem
from tf_agents_lite.errors import refuse_obstacles
from tf_agents_lite.ops.posterior import index_logits, posterior_of
from tf_agents_lite.runs.checkpoints import Checkpoint
from tf_agents_lite.spaces import Arrays, under

_ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "tanh": np.tanh,
    "relu": lambda x: x.clip(0),
    "elu": lambda x: x.clip(0) + np.expm1(x.clip(max=0)),
    "silu": lambda x: x * expit(x),
}


class PosteriorRule(FiniteHorizon):
    """It knows only each arm's totals, so the order and the timing of the rewards do not matter."""

    def __init__(
        self,
        arms: int,
        horizon: int,
        activation: str,
        logit_scale: float,
        prior: Any = None,
        noise: float | None = None,
        batch: int | None = None,
    ) -> None:
        super().__init__(arms, prior, horizon)
        self.options |= {"activation": activation, "logit_scale": logit_scale, "noise": noise}
        self.batch = self.options["batch"] = batch
        self._problem = BanditProblem.of(prior, horizon, noise=noise)
        self.layers: list[np.ndarray] = []  # each a kernel, with the bias as its last row

    def state(self) -> Arrays:
        return super().state() | {f"layers/{i}": layer for i, layer in enumerate(self.layers)}

    def restore(self, state: Arrays) -> None:
        super().restore(state)
        self.layers = [state[f"layers/{index}"] for index in range(len(under("layers", state)))]

    def _within_horizon(self, arms: np.ndarray, left: int) -> np.ndarray:
        pulls, rewards = self.arrays["pulls"][None, arms], self.arrays["rewards"][None, arms]
        spent = np.array([[self.horizon - left]])
        posterior = posterior_of(self._problem, pulls, rewards, spent, np)
        hidden, (*dense, last) = posterior.features, self.layers
        for layer in dense:
            hidden = _ACTIVATIONS[self.options["activation"]](hidden @ layer[:-1] + layer[-1])
        logits = index_logits(posterior, hidden @ last[:-1] + last[-1], np)
        return np.asarray(softmax(self.options["logit_scale"] * logits))

    @classmethod
    def from_checkpoint(cls, saved: Checkpoint) -> "PosteriorRule":
        network, problem = saved.network, saved.header.architecture.problem
        assert problem is not None
        obstacles = {
            "a network without layer_norm or batch_norm": network.layer_norm or network.batch_norm,
            "a policy without allowed_actions": network.allowed_actions,
        }
        refuse_obstacles(f"Bandit on the run {saved.path.parent.parent}", obstacles)
        options = (problem.pulls, network.activation, network.logit_scale)
        prior = saved.settings["env_kwargs"].get("prior")
        rule = cls(saved.spec.mask_size, *options, prior, problem.noise, problem.batch)
        for place in [*(f"mlp/dense/{i}" for i in range(len(network.hidden_sizes))), "policy"]:
            weights = under(f"network/{place}", saved.arrays)
            rule.layers.append(np.vstack([weights["0_kernel"], weights["1_bias"]]))
        return rule
