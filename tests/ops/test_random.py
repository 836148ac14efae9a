import numpy as np
import pytest

from tf_agents_lite.ops.random import Stream


@pytest.mark.parametrize("shape", [(2, 3), (20, 30)])
def test_a_draw_depends_on_its_index_and_not_on_what_was_drawn_before(shape):
    stream = Stream(0, "test")
    stream.uniform_array(4, (1,))
    for index in (5, 6, 6, 200, 3, 4):
        expected = np.random.default_rng((stream.key, index)).random(shape, np.float32)
        np.testing.assert_array_equal(stream.uniform_array(index, shape), expected)


def test_permutations_are_the_stable_argsort_of_the_draw():
    stream = Stream(0, "test")
    noise = stream.uniform(7, [2, 20_000]).numpy()
    assert len(np.unique(noise[0])) < 20_000  # so there are ties
    expected = np.argsort(noise, kind="stable")
    np.testing.assert_array_equal(stream.permutations(7, 2, 20_000), expected)
