import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

import tf_agents_lite as tal
from tests.networks.cues import BOARD, PIXELS, PRICES, board, pixels, prices
from tests.support import Quiz
from tf_agents_lite.config.network import NetworkSettings
from tf_agents_lite.networks.preprocessor import Preprocessor
from tf_agents_lite.networks.reading import check_read_as, describe_reading, encoder_for
from tf_agents_lite.spaces import EnvSpec


def spec_of(space):
    return EnvSpec(space, spaces.Discrete(2), False, None, None)


@pytest.mark.parametrize(
    ("space", "chosen", "expected"),
    [
        (PRICES, {}, "flat"),
        (PRICES, {"encoder": "grid"}, "grid"),
        (PRICES, {"encoder": "mine:encoder"}, "custom"),
        (PRICES, {"read_as": {"observation": "image"}}, "grid"),
        (PRICES, {"preprocessing_version": 1}, "grid"),
        (BOARD, {}, "flat"),
        (PIXELS, {}, "grid"),
        (PIXELS, {"read_as": {"observation": "vector"}}, "flat"),
        (spaces.Box(0, np.inf, (64, 64, 1)), {}, "small"),
        (spaces.Box(0, 1, (64, 64)), {}, "flat"),
        (spaces.Box(0, 1, (64, 64)), {"read_as": {"observation": "image"}}, "small"),
    ],
)
def test_what_is_taken_for_an_image(space, chosen, expected):
    assert encoder_for(spec_of(space).observation.leaves[0], NetworkSettings(**chosen)) == expected


@pytest.mark.parametrize(
    ("read_as", "cause"),
    [
        ({"price": "image"}, "no Box called 'price'. Did you mean prices"),
        ({"prices": "table"}, "must be vector or image"),
        ({"cash": "image"}, "an image needs two axes"),
    ],
)
def test_a_reading_that_cannot_apply_is_refused(read_as, cause):
    spec = spec_of(spaces.Dict(prices=PRICES, cash=spaces.Box(0, 1, (2,))))
    with pytest.raises(tal.InputError, match=cause):
        check_read_as(spec, NetworkSettings(read_as=read_as))


def test_each_part_is_described():
    space = spaces.Dict(a=spaces.Dict(prices=PRICES), b=spaces.Discrete(3), c=spaces.MultiBinary(2))
    assert describe_reading(spec_of(space), NetworkSettings(read_as={"a/prices": "image"}), {}) == (
        "a/prices (4, 8, 3) as an image, by the grid encoder; b as one-hot; c (2,) as bits"
    )


def prepared(space, values, **chosen):
    part = Preprocessor(spec_of(space).observation.leaves, NetworkSettings(**chosen))
    values = tf.constant(values, tf.float32)
    part.update({"observation": values[None]})
    return part({"observation": values})["observation"].numpy()


@settings(max_examples=15)
@given(st.floats(-9, 9), st.floats(-1e4, 1e4), st.sampled_from(["vector", "image"]))
def test_prepared_observations_do_not_depend_on_units(power, shift, reading):
    values, chosen = np.random.default_rng(0).normal(size=(20, 4, 8, 3)), {"observation": reading}
    plain = prepared(PRICES, values, read_as=chosen)
    scaled = prepared(PRICES, (values + shift) * 10**power, read_as=chosen)
    np.testing.assert_allclose(scaled, plain, atol=0.005 * np.abs(plain).max())


@pytest.mark.parametrize(("high", "width"), [(2, 2), (255, 4), (np.inf, 4), (0.01, 1)])
def test_an_images_bounds_count_only_as_far_as_the_pixels_bear_them_out(high, width):
    images = prepared(spaces.Box(0, high, PIXELS.shape), [pixels(0), pixels(1)], encoder="grid")
    assert images[:, 0, 0, 0] == pytest.approx([-0.5 / width, 0.5 / width])


@pytest.mark.parametrize(
    ("space", "show", "chosen", "banner"),
    [
        (BOARD, board, {}, "observation (5, 5) as a standardised vector"),
        (PRICES, prices, {"encoder": "grid"}, "as an image, by the grid encoder"),
        (PIXELS, pixels, {}, "as an image, by the grid encoder"),
    ],
)
def test_a_cue_in_odd_units_is_learned(train, capfd, space, show, chosen, banner):
    quick = {"num_processes": 16, "max_timesteps": 1280, "algo": "ppo", "quiet": False}
    run = train(env=lambda: Quiz(space, show), learning_rate=0.01, **quick, **chosen)
    assert run.summary["mean_return"] > 0.9
    assert banner in capfd.readouterr().err
