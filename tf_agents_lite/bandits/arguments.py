"""Checks what a caller passes to `Bandit`."""

import dataclasses
from typing import Any

import numpy as np

from tf_agents_lite.bandits.rule import MAX_ARMS, MAX_MAGNITUDE
from tf_agents_lite.config.fields import parsed, setting
from tf_agents_lite.config.settings import MAX_SEED
from tf_agents_lite.errors import InputError


@dataclasses.dataclass(frozen=True)
class Limits:
    """The limits of `Bandit`'s numeric keywords."""

    arms: int = setting(2, "", low=2, high=MAX_ARMS)
    count: int = setting(0, "", low=0, high=10**8)
    features: int = setting(0, "", low=0)
    horizon: int = setting(1, "", low=1)
    exploration: float = setting(0, "", low=0, high=1000)
    epsilon: float = setting(0, "", low=0, high=1)
    min_probability: float = setting(0, "", low=0)
    seed: int | None = setting(None, "", low=0, high=MAX_SEED)


def checked_number(name: str, value: Any) -> Any:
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
