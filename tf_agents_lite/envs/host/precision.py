"""Tells the user of observations and rewards whose variation float32 cannot hold."""

import weakref
from collections.abc import Hashable

import numpy as np

from tf_agents_lite.errors import notice

_WATCHED = 200  # values; going on would slow every step
_FEWEST_LEVELS = 8
_ROUNDING = 1e-13  # a smaller relative change is only float64's own error
_mentioned: weakref.WeakSet[Hashable] = weakref.WeakSet()


class PrecisionCheck:
    """Follows the first values of one array, as the environment gave them."""

    def __init__(self, label: str, shape: tuple[int, ...], owner: Hashable) -> None:
        """It is mentioned once for each `owner`, which evaluation's copies share."""
        self._label, self._owner = label, owner
        self._low, self._high = np.full(shape, np.inf), np.full(shape, -np.inf)
        self._left = _WATCHED

    def add(self, value: np.ndarray) -> bool:
        """Return whether it wants another."""
        value = value.astype(np.float64)
        self._low, self._high = np.fmin(self._low, value), np.fmax(self._high, value)
        self._left -= 1
        if not self._left and self._owner not in _mentioned:
            self._mention_loss()
        return self._left > 0

    def _mention_loss(self) -> None:
        variation, size = self._high - self._low, np.abs(self._high)
        resolution = size * np.finfo(np.float32).eps
        is_lost = (variation > _ROUNDING * size) & (variation < _FEWEST_LEVELS * resolution)
        if not is_lost.any():
            return
        _mentioned.add(self._owner)
        index = tuple(map(int, np.unravel_index(is_lost.argmax(), is_lost.shape)))
        notice(
            f"{self._label}{list(index) or ''} varies by {variation[index]:.2g} around "
            f"{self._high[index]:.3g}, and networks compute in float32, which loses most of that. "
            "Subtract a typical value in the environment, before any cast to float32."
        )
