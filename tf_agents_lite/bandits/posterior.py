"""A posterior network of `preprocessing_version` 1 or 2 as a rule."""

from typing import Any

import numpy as np
from scipy.special import softmax

from tf_agents_lite.bandits import learned
from tf_agents_lite.bandits.classical import FiniteHorizon, Tally
from tf_agents_lite.config.priors import BanditProblem
from tf_agents_lite.ops.posterior import index_logits, posterior_of
from tf_agents_lite.runs.checkpoints import Checkpoint
from tf_agents_lite.spaces import Arrays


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
        keeps_prior: bool = False,
    ) -> None:
        super().__init__(arms, prior, horizon, keeps_prior)
        self.options |= {"activation": activation, "logit_scale": logit_scale, "noise": noise}
        self.batch = self.options["batch"] = batch
        self._problem = BanditProblem.of(prior, horizon, noise=noise)
        self.layers: learned.Layers = []

    def state(self) -> Arrays:
        return super().state() | learned.layers_state(self.layers)

    def restore(self, state: Arrays) -> None:
        super().restore(state)
        self.layers = learned.layers_in(state)

    @classmethod
    def from_checkpoint(cls, saved: Checkpoint, arms: int) -> "PosteriorRule":
        network, problem = saved.network, saved.header.architecture.problem
        assert problem is not None
        prior = saved.settings["env_kwargs"].get("prior")
        options = (problem.pulls, network.activation, network.logit_scale, prior)
        rule = cls(arms, *options, problem.noise, problem.batch)
        rule.layers = learned.trained_layers(saved)
        return rule

    def _planned(self, tally: Tally, arms: np.ndarray) -> np.ndarray:
        posterior = posterior_of(self._problem, tally.pulls, tally.rewards, tally.spent, np)
        outputs = learned.outputs_of(self.layers, self.options["activation"], posterior.features)
        return np.asarray(
            softmax(self.options["logit_scale"] * index_logits(posterior, outputs, np))
        )
