"""Learning from one rollout while the next is collected."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from tf_agents_lite.backend.compute import Compute, Function
from tf_agents_lite.data import Nest
from tf_agents_lite.spaces import Arrays
from tf_agents_lite.training.drivers import HostDriver

_ACTING_WEIGHTS = "collector/acting_weights"


@dataclass
class _Update:
    """An update that may still be running. `np.asarray` waits for it, and gives its metrics."""

    result: tf.Tensor
    weights: tf.Tensor | None  # as it leaves them; None once they are read
    wait: Callable[[], None]
    _array: np.ndarray | None = None

    def __array__(self, dtype: object = None, copy: object = None) -> np.ndarray:
        if self._array is None:
            self.wait()
            self._array = self.result.numpy()
        return self._array


class OverlappedDriver(HostDriver):
    """An update returns at once, and the next rollout acts with the weights from before it.

    That takes LiteRT, which acts with its own copy of them. The copy is part of a snapshot, so no
    result depends on where calls are cut. A policy that acts in TensorFlow waits for each update.
    """

    def __init__(self, compute: Compute, is_waited_for: bool = False) -> None:
        """With `is_waited_for`, `latest` waits for the newest update, so its counts are exact."""
        super().__init__(compute)
        self._is_waited_for = is_waited_for
        self._acting: np.ndarray | None = None  # None stands for the network's own
        self._before: _Update | None = None
        self._running: _Update | None = None

    def update(self, function: Function) -> Function:
        """`function` returns a dict of one tensor, in whose place an `_Update` is given."""
        in_turn = super().update(function)
        queued, wait = self._compute.queued(self._giving_weights(function))

        def run(*args: Nest) -> Nest:
            if self._lite is None:
                self._acting = None
                return in_turn(*args)
            packed = self._pack(args)
            self._before = self._running
            self._acting = self._weights_after(self._before)
            results, (weights,) = queued(*packed)
            self._lite.refresh(self._acting)
            ((name, result),) = results.items()
            self._running = _Update(result, weights, wait)
            return {name: self._running}

        return run

    def latest(self, result: Nest) -> np.ndarray:
        before = None if self._is_waited_for else self._before
        return np.asarray(before or result)

    def refresh(self) -> None:
        self._before = self._running = None
        if self._lite is not None:
            self._lite.refresh(self._acting)

    def state(self) -> Arrays:
        return {} if self._acting is None else {_ACTING_WEIGHTS: self._acting}

    def restore(self, arrays: Arrays) -> None:
        self._acting = arrays.get(_ACTING_WEIGHTS)

    def _weights_after(self, update: _Update | None) -> np.ndarray:
        assert self._lite is not None
        if update is None:
            return self._lite.read_weights()
        assert update.weights is not None
        np.asarray(update)
        weights, update.weights = update.weights, None  # freed, since a call keeps every update
        return weights.numpy()
