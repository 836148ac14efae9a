"""The meta-learned rule: the shipped policy, or one that a run has trained."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import expit

from tf_agents_lite.bandits.classical import PriorRule, Tally
from tf_agents_lite.bandits.rule import chance_of_best_gaussian
from tf_agents_lite.config.priors import BanditProblem
from tf_agents_lite.errors import refuse_obstacles
from tf_agents_lite.ops import allocation
from tf_agents_lite.ops.allocation import NUMPY, Beliefs, Outlook
from tf_agents_lite.runs.checkpoints import Checkpoint
from tf_agents_lite.spaces import Arrays, under

_ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "tanh": np.tanh,
    "relu": lambda x: x.clip(0),
    "elu": lambda x: x.clip(0) + np.expm1(x.clip(max=0)),
    "silu": lambda x: x * expit(x),
}
# Training has no batch over so many times the pulls before it. Thompson sampling splits the rest.
_LARGEST_GROWTH = 2
# Of its logits, within a stated horizon: about 2% less mean regret than 1, for a tail 4% longer.
_SHIPPED_SCALE = 1.1

Layers = list[np.ndarray]  # each a kernel, with the bias as its last row


class Learned(PriorRule):
    """A network reads what is believed of each arm now, and how many pulls are left.

    It needs no prior. One that a run was trained for is used while the data agree with it.
    """

    def __init__(
        self,
        arms: int,
        horizon: int | None = None,
        prior: Any = None,
        noise: float | None = None,
        activation: str = "tanh",
        logit_scale: float = 1.0,
        planned_scale: float = _SHIPPED_SCALE,
    ) -> None:
        super().__init__(arms, prior)
        self.options = {"horizon": horizon, "prior": prior, "noise": noise}
        self.options |= {"activation": activation, "logit_scale": logit_scale}
        self.options["planned_scale"] = planned_scale
        is_told = prior is not None or noise is not None
        self._problem = BanditProblem.of(prior, 1, noise=noise) if is_told else None
        self.noise = self._problem.noise if self._problem else None
        self.layers = allocation.shipped_layers()  # saved too, so a campaign keeps its policy

    def probabilities(self, context: np.ndarray, arms: np.ndarray) -> np.ndarray:
        allowed = np.isin(np.arange(len(self.history.pulls)), arms)
        return self.probabilities_among(context, allowed[None])[:, arms]

    def probabilities_among(
        self, context: np.ndarray, allowed: np.ndarray, count: int | None = None
    ) -> np.ndarray:
        spent = self.history.pulls.sum(keepdims=True)[None]
        batch = np.array([[max(count or 1, self.history.batch, self.tracker.wait())]])
        outlook = Outlook(spent, np.array([[self.options["horizon"] or 0]]), batch)
        beliefs = self._beliefs(outlook)
        if len(allowed) > 1:
            beliefs = Beliefs(*(part.repeat(len(allowed), 0) for part in beliefs))
        standing = allocation.standing_of(beliefs, outlook, allowed * 1.0, NUMPY)
        outputs = outputs_of(self.layers, self.options["activation"], standing.features)
        logits = self.options["logit_scale"] * allocation.logits_of(standing, outputs, NUMPY)
        logits *= self.options["planned_scale"] if spent < outlook.horizon else 1
        logits = np.where(allowed, logits, -np.inf)
        odds = np.exp(logits - logits.max(1, keepdims=True))
        chances = odds / odds.sum(1, keepdims=True)
        if 0 < (trusted := _LARGEST_GROWTH * spent.item() / batch.item()) < 1:
            std = np.sqrt(beliefs.variance)
            out_of_reach = (beliefs.mean - 20 * std.max()).min()
            sampled = chance_of_best_gaussian(np.where(allowed, beliefs.mean, out_of_reach), std)
            chances = allowed * (trusted * chances + (1 - trusted) * sampled)
        return np.asarray(chances / chances.sum(1, keepdims=True))

    def state(self) -> Arrays:
        return super().state() | layers_state(self.layers)

    def restore(self, state: Arrays) -> None:
        super().restore(state)
        self.layers = layers_in(state)

    @classmethod
    def from_checkpoint(cls, saved: Checkpoint, arms: int) -> "Learned":
        network, problem = saved.network, saved.header.architecture.problem
        assert problem is not None
        horizon, prior = (problem.pulls, problem.prior) if problem.has_prior else (None, None)
        rule = cls(arms, horizon, prior, problem.noise, network.activation, network.logit_scale, 1)
        rule.layers, rule.history.batch = trained_layers(saved), problem.batch
        return rule

    def _beliefs(self, outlook: Outlook) -> Beliefs:
        track = self.tracker.now()
        pulls, means = (part[None] for part in track.estimates())
        if self._problem and not track.has_changed and (self.gaussian or self.history.is_binary):
            tally = Tally(track.pulls[:1], track.pulls[:1] * track.means[:1], outlook.spent)
            if not self.contradicts_prior(tally):
                return allocation.beliefs_with_prior(self._problem, *tally[:2], NUMPY)
        noise = allocation.Noise(track.noise.pooled[None], track.noise.ratios[None])
        return allocation.beliefs_without_prior(pulls, means, noise, outlook, NUMPY)


def outputs_of(layers: Layers, activation: str, features: np.ndarray) -> np.ndarray:
    *hidden, last = layers
    for layer in hidden:
        features = _ACTIVATIONS[activation](features @ layer[:-1] + layer[-1])
    return np.asarray(features @ last[:-1] + last[-1])


def layers_state(layers: Layers) -> Arrays:
    return {f"layers/{index}": layer for index, layer in enumerate(layers)}


def layers_in(state: Arrays) -> Layers:
    return [state[f"layers/{index}"] for index in range(len(under("layers", state)))]


def trained_layers(saved: Checkpoint) -> Layers:
    network = saved.network
    obstacles = {
        "a network without layer_norm or batch_norm": network.layer_norm or network.batch_norm,
        "a policy without allowed_actions": network.allowed_actions,
    }
    refuse_obstacles(f"Bandit on the run {saved.path.parent.parent}", obstacles)
    places = [*(f"mlp/dense/{index}" for index in range(len(network.hidden_sizes))), "policy"]
    weights = [under(f"network/{place}", saved.arrays) for place in places]
    return [np.vstack([layer["0_kernel"], layer["1_bias"]]) for layer in weights]
