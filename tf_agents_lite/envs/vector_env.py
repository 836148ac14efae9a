"""The contract between the collector and any kind of environment, and its checks."""

import abc
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tf_agents_lite.backend.strategy import Shard
from tf_agents_lite.data import Nest, Tensors, TimeStep
from tf_agents_lite.envs.assignments import Assigned
from tf_agents_lite.envs.requests import Request, T, unreachable
from tf_agents_lite.errors import RunError, notice
from tf_agents_lite.spaces import MASK, Arrays, EnvSpec

COST_FIELD = "info/cost"
_LARGEST = np.finfo(np.float32).max


class VectorEnv(abc.ABC):
    """N environments that step together, each reset within the step that ends its episode."""

    in_graph: bool  # works on tensors and can be compiled; otherwise on NumPy arrays
    noise_size = 0  # uniform numbers that one environment consumes in a step
    seconds = 0.0  # spent stepping, where that happens outside the graph
    changes = 0  # how many batches of requests have changed the environments
    assigned: Assigned = {}  # noqa: RUF012  # what those have set; replaced, never changed

    def __init__(self, spec: EnvSpec, size: int, shard: Shard) -> None:
        self.spec = spec
        self.size = size
        self.shard = shard  # its part of the run's environments, which decides their random numbers

    @abc.abstractmethod
    def reset(self, index: tf.Tensor) -> tuple[Nest, Tensors]:
        """Start new episodes, which depend on `index`. Returns the state and observations."""

    @abc.abstractmethod
    def step(
        self, state: Nest, action: Tensors, noise: tf.Tensor, clock: tf.Tensor
    ) -> tuple[Nest, TimeStep]:
        """Take actions `[N, ...]`; `clock` counts the steps that each environment has taken."""

    def count_fatal(self, info: Tensors) -> tf.Tensor | int:
        """Count the fatal faults in `info`, where a compiled `step` reports them."""
        return 0

    def report_faults(self, info: Arrays, steps_before: int) -> None:
        """Remove the fault codes from collected `info` `[..., N]`, and raise or warn of them."""
        return None

    def request(self, requests: Sequence[Request]) -> list[object]:
        """Have each environment answer its own request."""
        raise unreachable("a compiled graph")

    def on_first_copy(self, function: Callable[..., T], *args: object) -> T:
        """Return `function(env, *args)`, which must leave the environment as it is."""
        raise unreachable("a compiled graph")

    def snapshot(self) -> Callable[[], Arrays]:
        """Capture any state held outside tensors. Calling the result converts it to arrays."""
        return dict

    def restore(self, arrays: Arrays) -> str | None:
        """Return to a snapshot, or say why that is not possible."""
        return None

    def close(self) -> None:
        return None


class Check(NamedTuple):
    """Every element of `field` must lie in `[low, high]`, which NaN does not.

    Both NumPy and TensorFlow can test it.
    """

    field: str
    low: np.ndarray
    high: np.ndarray
    problem: str
    fatal: bool = True

    def passed(self, values: np.ndarray) -> np.ndarray:
        return (values >= self.low) & (values <= self.high)

    def report(self, when: str, environment: int) -> None:
        text = f"{when}, environment {environment} gave {self.problem}."
        if self.fatal:
            raise RunError(text)
        notice(f"{text} It is used as it is; correct the space's bounds if they are wrong.")


def checks_for(spec: EnvSpec, has_cost: bool = False) -> list[Check]:
    """Fatal checks come first. The field `MASK` holds how many choices each component has left."""
    finite = np.asarray(-_LARGEST), np.asarray(_LARGEST)
    checks = [Check("reward", *finite, "a reward that is NaN or infinite")]
    for leaf in spec.observation.leaves:
        low, high = leaf.bounds
        if leaf.dtype is np.float32:
            checks.append(Check(leaf.name, *finite, f"NaN or infinity in {leaf.label}"))
            low, high = np.clip(low, *finite), np.clip(high, *finite)
        widest = (0, 255) if leaf.dtype is np.uint8 else finite
        if (low > widest[0]).any() or (high < widest[1]).any():
            problem = f"{leaf.label} outside its declared space"
            bounds = np.asarray(low, leaf.dtype), np.asarray(high, leaf.dtype)
            checks.append(Check(leaf.name, *bounds, problem, fatal=leaf.is_categorical))
    if spec.masked:
        problem = f"an {MASK} that allows nothing, in an episode that has not ended"
        checks.append(Check(MASK, np.asarray(1, np.float32), finite[1], problem))
    if has_cost:
        infinite, zero = np.asarray(np.inf, np.float32), np.asarray(0, np.float32)
        missing = "no info['cost'], or NaN there; a step that has no cost must give 0"
        checks += [
            Check(COST_FIELD, -infinite, infinite, missing),
            Check(COST_FIELD, *finite, "an info['cost'] that is infinite"),
            Check(COST_FIELD, zero, finite[1], "a negative info['cost']; a gain is a reward"),
        ]
    return sorted(checks, key=lambda check: not check.fatal)
