"""What an environment's output must satisfy, for both NumPy and TensorFlow to test."""

from typing import Any, NamedTuple

import numpy as np

from tf_agents_lite.errors import RunError, notice
from tf_agents_lite.spaces import MASK, EnvSpec

_LARGEST = np.finfo(np.float32).max


class Check(NamedTuple):
    """Every element of `field` must lie in `[low, high]`, which NaN does not."""

    field: str
    low: np.ndarray
    high: np.ndarray
    problem: str
    fatal: bool = True

    def passed(self, values: Any) -> Any:
        return (values >= self.low) & (values <= self.high)

    def report(self, when: str, environment: int) -> None:
        text = f"{when}, environment {environment} gave {self.problem}."
        if self.fatal:
            raise RunError(text)
        notice(f"{text} It is used as it is; correct the space's bounds if they are wrong.")


def checks_for(spec: EnvSpec) -> list[Check]:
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
    return sorted(checks, key=lambda check: not check.fatal)
