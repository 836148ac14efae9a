"""Checks what a caller passes to `Bandit`."""

import dataclasses
from typing import Any

import numpy as np

from tf_agents_lite.bandits.rule import MAX_ARMS, MAX_MAGNITUDE
from tf_agents_lite.config.fields import parsed, setting
from tf_agents_lite.config.settings import MAX_SEED
from tf_agents_lite.errors import InputError

_MOST_AT_ONCE = 10**8  # pulls


@dataclasses.dataclass(frozen=True)
class Limits:
    """The limits of `Bandit`'s numeric keywords."""

    arms: int = setting(2, "", low=2, high=MAX_ARMS)
    count: int = setting(0, "", low=0, high=_MOST_AT_ONCE)
    features: int = setting(0, "", low=0)
    horizon: int = setting(1, "", low=1)
    exploration: float = setting(0, "", low=0, high=1000)
    epsilon: float = setting(0, "", low=0, high=1)
    min_probability: float = setting(0, "", low=0)
    seed: int | None = setting(None, "", low=0, high=MAX_SEED)


def checked_number(name: str, value: Any) -> Any:
    if name == "count" and isinstance(value, int) and 1 < value <= _MOST_AT_ONCE:
        return value  # it is checked at every choice, and parsing takes longer than one
    return getattr(parsed(Limits, {name: value}), name)


def finite_numbers(name: str, values: Any) -> np.ndarray:
    try:
        numbers = np.asarray(values, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be numbers ({error}).") from error
    if not (is_fine := abs(numbers) <= MAX_MAGNITUDE).all():
        raise InputError(
            f"{name} must be finite numbers, at most {MAX_MAGNITUDE:g} in size, and not "
            f"{numbers[~is_fine][0]}."
        )
    return numbers


def checked_counts(counts: Any, totals: np.ndarray) -> np.ndarray:
    """`[N]`: how many pulls each of the `totals` `[N]` is the sum of."""
    counts = np.array(finite_numbers("counts", counts), ndmin=1)
    if counts.shape != totals.shape:
        raise InputError(f"There are {len(totals):,} rewards for {counts.size:,} counts.")
    if (is_wrong := counts != np.abs(np.rint(counts))).any():
        raise InputError(f"counts must be whole numbers of pulls, not {counts[is_wrong][0]:g}.")
    if totals[counts == 0].any():
        raise InputError("A count of 0 has a reward. If that is for an earlier pull, use credit.")
    return np.asarray(counts)
