"""Many small arrays as one. Making a tensor of each would cost more than a small update does."""

import numpy as np
import optree
import tensorflow as tf

from tf_agents_lite.data import Nest

_SMALL_BYTES = 4096


class ArrayPacker:
    """For nests of arrays like the first that it packs."""

    def __init__(self) -> None:
        self._structure: optree.PyTreeSpec
        self._specs: list[tuple[tuple[int, ...], np.dtype, int] | None] = []  # None if it is large

    def pack(self, nest: Nest) -> list[np.ndarray]:
        """The bytes of the small arrays, then the large ones as they are."""
        if not self._specs:
            arrays, self._structure = optree.tree_flatten(nest)
            self._specs = [
                (x.shape, x.dtype, x.nbytes) if x.nbytes <= _SMALL_BYTES else None for x in arrays
            ]
        pairs: list[tuple[Nest, object]] = list(
            zip(self._structure.flatten_up_to(nest), self._specs, strict=True)
        )
        small = b"".join([array.tobytes() for array, spec in pairs if spec])
        return [np.frombuffer(small, np.uint8), *(array for array, spec in pairs if not spec)]

    def unpack(self, packed: list[tf.Tensor]) -> Nest:
        small = iter(tf.split(packed[0], [spec[2] for spec in self._specs if spec]))
        large = iter(packed[1:])
        return self._structure.unflatten(
            [_from_bytes(next(small), *spec[:2]) if spec else next(large) for spec in self._specs]
        )


def _from_bytes(values: tf.Tensor, shape: tuple[int, ...], dtype: np.dtype) -> tf.Tensor:
    if dtype.itemsize == 1:
        return tf.reshape(tf.cast(values, dtype), shape)
    return tf.bitcast(tf.reshape(values, [*shape, dtype.itemsize]), dtype)
