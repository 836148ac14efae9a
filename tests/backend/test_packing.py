import numpy as np
import tensorflow as tf

from tf_agents_lite.backend.compute import Compute
from tf_agents_lite.backend.packing import ArrayPacker


def test_arrays_of_each_kind_and_size_come_back_as_they_were():
    nest = {
        "flags": np.array([[True, False, True]]).T,
        "pair": (np.array([2**40, -1]), np.arange(6, dtype=np.float32).reshape(2, 3).T / 7),
        "bytes": np.uint8([0, 255]),
        "empty": np.zeros((0, 2), np.int32),
        "large": np.arange(2000, dtype=np.float32),
    }
    parcel = ArrayPacker()
    packed = parcel.pack(nest)
    assert len(packed) == 2
    for xla in (True, False):
        found = Compute(xla=xla).compiled(parcel.unpack)(packed)
        for mine, theirs in zip(tf.nest.flatten(nest), tf.nest.flatten(found), strict=True):
            np.testing.assert_array_equal(theirs.numpy(), mine, strict=True)
