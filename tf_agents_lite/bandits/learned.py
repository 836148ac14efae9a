"""The meta-learned rules: the shipped policy, or one that a run has trained."""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np
from scipy.special import expit, softmax

from tf_agents_lite.bandits.classical import FiniteHorizon, PriorRule, Random, Tally
from tf_agents_lite.bandits.rule import Evidence, Pulls, chance_of_best_gaussian
from tf_agents_lite.config.priors import BanditProblem
from tf_agents_lite.envs.families import BANDITS
from tf_agents_lite.envs.registry import bare_id
from tf_agents_lite.errors import InputError, refuse_obstacles
from tf_agents_lite.ops import allocation, cells
from tf_agents_lite.ops.allocation import NUMPY, Beliefs, Outlook
from tf_agents_lite.ops.posterior import index_logits, posterior_of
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
# The rule's options under which a policy plays as it did in training.
_AS_TRAINED = {"planned_scale": 1, "planned_bonus": 0, "spread_power": 0}
_ARMWISE_TASKS = BANDITS.rules.keys() - {"InformativeBandit-v0", "BanditTenArmedGaussian-v0"}
_ONE_AT_A_TIME = (
    "{} cannot apply: an armwise policy reads each pull with its reward, in order. Give those to "
    "update, or use Bandit(arms=...)."
)


@dataclasses.dataclass(eq=False)
class _WithLayers(Random):
    """Dense layers that all arms share. They are saved too, so a campaign keeps its policy."""

    noise: float | None = None
    activation: str = "tanh"
    logit_scale: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self.layers = allocation.shipped_layers()  # each a kernel, with the bias as its last row

    def state(self) -> Arrays:
        return super().state() | {f"layers/{n}": layer for n, layer in enumerate(self.layers)}

    def restore(self, state: Arrays) -> None:
        super().restore(state)
        self.layers = [state[f"layers/{n}"] for n in range(len(under("layers", state)))]

    def _outputs(self, features: np.ndarray) -> np.ndarray:
        *hidden, last = self.layers
        for layer in hidden:
            features = _ACTIVATIONS[self.activation](features @ layer[:-1] + layer[-1])
        return features @ last[:-1] + last[-1]


@dataclasses.dataclass(eq=False)
class Learned(_WithLayers, PriorRule):
    """A network reads what is believed of each arm now, and how many pulls are left.

    It needs no prior. One that a run was trained for is used while the data agree with it.
    """

    horizon: int | None = None
    # Within a stated horizon, a factor on the logits and an addition to the index's bonus. The
    # three defaults were tuned for the shipped weights, whose mean regret they lower by about 5%.
    planned_scale: float = 1.5
    planned_bonus: float = 0.06
    spread_power: float = 1.0  # as in `beliefs_without_prior`

    def __post_init__(self) -> None:
        super().__post_init__()
        is_told = self.prior is not None or self.noise is not None
        self._problem = BanditProblem.of(self.prior, 1, noise=self.noise) if is_told else None
        self.known_noise = self._problem.noise if self._problem else None

    def probabilities(
        self, context: np.ndarray, allowed: np.ndarray, count: int | None
    ) -> np.ndarray:
        spent = self.history.pulls.sum(keepdims=True)[None]
        batch = np.array([[max(count or 1, self.history.batch, self.tracker.wait())]])
        outlook = Outlook(spent, np.array([[self.horizon or 0]]), batch)
        beliefs = self._beliefs(outlook)
        if len(allowed) > 1:
            beliefs = Beliefs(*(part.repeat(len(allowed), 0) for part in beliefs))
        standing = allocation.standing_of(beliefs, outlook, allowed * 1.0, NUMPY)
        outputs, scale = self._outputs(standing.features), self.logit_scale
        if spent < outlook.horizon:
            outputs[..., 0] += self.planned_bonus * standing.to_come
            scale *= self.planned_scale
        logits = np.where(allowed, scale * allocation.logits_of(standing, outputs, NUMPY), -np.inf)
        odds = np.exp(logits - logits.max(1, keepdims=True))
        chances = odds / odds.sum(1, keepdims=True)
        if 0 < (trusted := _LARGEST_GROWTH * spent.item() / batch.item()) < 1:
            std = np.sqrt(beliefs.variance)
            out_of_reach = (beliefs.mean - 20 * std.max()).min()
            sampled = chance_of_best_gaussian(np.where(allowed, beliefs.mean, out_of_reach), std)
            chances = allowed * (trusted * chances + (1 - trusted) * sampled)
        return chances / chances.sum(1, keepdims=True)

    def _beliefs(self, outlook: Outlook) -> Beliefs:
        track = self.tracker.now()
        pulls, means = (part[None] for part in track.estimates())
        if self._problem and not track.has_changed and (self.gaussian or self.history.is_binary):
            tally = Tally(track.pulls[:1], track.pulls[:1] * track.means[:1], outlook.spent)
            if not self.contradicts_prior(tally):
                return allocation.beliefs_with_prior(self._problem, *tally[:2], NUMPY)
        noise = allocation.Noise(track.noise.pooled[None], track.noise.ratios[None])
        return allocation.beliefs_without_prior(
            pulls, means, noise, outlook, NUMPY, self.spread_power
        )


@dataclasses.dataclass(eq=False)
class Posterior(_WithLayers, FiniteHorizon):
    """The posterior network of `preprocessing_version` 1 or 2. It knows only each arm's totals."""

    batch: int = 1  # that it was trained for

    @functools.cached_property
    def _problem(self) -> BanditProblem:
        return BanditProblem.of(self.prior, self.horizon, noise=self.noise)

    def _planned(self, tally: Tally) -> np.ndarray:
        posterior = posterior_of(self._problem, tally.pulls, tally.rewards, tally.spent, np)
        logits = index_logits(posterior, self._outputs(posterior.features), np)
        return softmax(self.logit_scale * logits)


@dataclasses.dataclass(eq=False)
class Armwise(FiniteHorizon):
    """Steps one recurrent cell for each arm through the rewards, in the order of their arrival."""

    memory: str = "lstm"

    def __post_init__(self) -> None:
        super().__post_init__()
        # The `kernel`, the `readout`, and the `cells` [2, arms + 1, units], which are the outputs
        # and the LSTM's state. Their last row is an arm that was never pulled.
        self.network: Arrays = {}

    def update(self, pulls: Pulls) -> None:
        if pulls.counts is not None:
            raise InputError(_ONE_AT_A_TIME.format("counts"))
        steps = range(int(self.history.pulls.sum()) + 1, self.horizon)
        super().update(pulls)
        for step, arm, reward in zip(steps, pulls.arms, pulls.rewards, strict=False):
            record = np.zeros((self.arms + 1, 4))
            record[arm, :3], record[:, 3] = (1, reward, 1 - reward), step / self.horizon
            self._step(record)

    def credit(self, late: Evidence) -> None:
        raise InputError(_ONE_AT_A_TIME.format("credit"))

    def add_arm(self) -> None:
        super().add_arm()
        self.network["cells"] = np.pad(self.network["cells"], [(0, 0), (0, 1), (0, 0)], "edge")

    def state(self) -> Arrays:
        return super().state() | self.network

    def restore(self, state: Arrays) -> None:
        super().restore(state)
        self.network = {
            name: state[name] for name in ("kernel", "readout", "cells") if name in state
        }
        if "cells" not in state:  # as a run has it, before any pull
            self.network["cells"] = np.zeros((2, self.arms + 1, len(state["readout"])))
            self._step(np.zeros((self.arms + 1, 4)))

    def _step(self, record: np.ndarray) -> None:
        """Tell each arm its `record` `[arms + 1, 4]`, as `ArmwiseNetwork` does."""
        kernel, (output, cell) = self.network["kernel"], self.network["cells"]
        inputs = np.column_stack([record, output, np.ones(len(record))])
        if self.memory == "lstm":
            output, cell = cells.lstm_update(inputs @ kernel, [output, cell], 1, NUMPY)
        else:
            gates = inputs @ cells.gru_matrix(kernel, output.shape[1], NUMPY)
            (output,) = cells.gru_update(gates, [output], 1, NUMPY)
        self.network["cells"] = np.stack([output, cell])

    def _planned(self, tally: Tally) -> np.ndarray:
        return softmax(self.network["cells"][0, tally.arms] @ self.network["readout"])[None]


def trained_rule(saved: Checkpoint) -> tuple[str, dict[str, object], Arrays]:
    """The name, the options and the weights of the rule that serves a meta-trained policy."""
    network, problem = saved.network, saved.header.architecture.problem
    run, settings = saved.path.parent.parent, saved.settings
    if network.network not in ("armwise", "posterior"):
        raise InputError(
            f"Bandit cannot serve {run}: it needs a contextual bandit, or a policy with "
            "network=armwise or posterior. Step this one yourself, through tal.load."
        )
    refuse = functools.partial(refuse_obstacles, f"Bandit on the run {run}")
    refuse({"a policy without allowed_actions": network.allowed_actions})
    options: dict[str, object] = {"prior": settings["env_kwargs"].get("prior")}
    if network.network == "armwise":
        has_rates = bare_id(settings["env_name"]) in _ARMWISE_TASKS
        has_rates &= not (problem and problem.noise)
        refuse({"a built-in bandit task whose rewards lie in [0, 1]": not has_rates})
        refuse({"network=posterior to serve batches": problem and problem.batch > 1})
        refuse({"one episode a trial": network.episodes_per_trial > 1})
        options |= {"horizon": saved.spec.time_limit or 1, "memory": network.memory}
        readout = saved.arrays["network/readout"][0] * network.logit_scale
        return (
            "armwise",
            options,
            {"kernel": saved.arrays["network/cell/kernel"], "readout": readout},
        )

    assert problem is not None
    refuse({"a network without layer_norm or batch_norm": network.layer_norm or network.batch_norm})
    places = [*(f"mlp/dense/{index}" for index in range(len(network.hidden_sizes))), "policy"]
    layers = (under(f"network/{place}", saved.arrays) for place in places)
    weights = {f"layers/{n}": np.vstack([x["0_kernel"], x["1_bias"]]) for n, x in enumerate(layers)}
    options |= {"horizon": problem.pulls, "noise": problem.noise}
    options |= {"activation": network.activation, "logit_scale": network.logit_scale}
    if network.preprocessing_version < 3:
        return "posterior", options | {"batch": problem.batch}, weights
    options |= {"prior": problem.prior} if problem.has_prior else {"prior": None, "horizon": None}
    return "learned", options | _AS_TRAINED, weights | {"batch": np.array(problem.batch)}
