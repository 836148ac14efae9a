import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

import tf_agents_lite as tal
from tests.support import Counter, Quiz, rewrite_checkpoint
from tf_agents_lite.config.network import NetworkSettings
from tf_agents_lite.networks.preprocessor import Preprocessor
from tf_agents_lite.spaces import Layout


def preprocessor(space):
    return Preprocessor(Layout(space, "x").leaves, NetworkSettings())


def seen(part, value):
    return part({"x": tf.constant(value)[None]})["x"].numpy()[0]


def test_categories_count_from_their_start():
    assert seen(preprocessor(spaces.Discrete(3, start=-1)), -1).tolist() == [1, 0, 0]
    ragged = preprocessor(spaces.MultiDiscrete([2, 3], start=[1, 0]))
    assert seen(ragged, [2, 2]).tolist() == [0, 1, 0, 0, 1]


def test_vectors_are_standardised():
    part = preprocessor(spaces.Box(0, 200, (1,)))
    part.update({"x": tf.constant([[[98.0]], [[102.0]]])})
    assert seen(part, [102.0]).tolist() == [1]


def test_both_image_layouts_give_the_same_input():
    image = np.random.default_rng(0).integers(0, 256, (40, 36, 3), np.uint8)
    last, first = (
        seen(preprocessor(spaces.Box(0, 255, x.shape, np.uint8)), x)
        for x in (image, image.transpose(2, 0, 1))
    )
    assert last.shape == image.shape
    np.testing.assert_array_equal(first, last)


def test_a_hundred_thousand_choices_train(train):
    many = spaces.Discrete(100_000)
    run = train(env=lambda: Quiz(many, lambda secret: 99_998 + secret, many), debug=True)
    assert many.contains(tal.load(run.directory).act(99_999)[0])


class Doubler(keras.layers.Layer):
    def call(self, inputs):
        return 2 * inputs


def own_encoder(shape):
    return keras.Sequential([keras.Input(shape), keras.layers.Dense(3), Doubler()])


def test_the_user_s_encoder_learns_and_loads_only_with_its_classes(train):
    model = own_encoder((1,))
    first = model.get_weights()[0].copy()
    run = train(env=Counter, encoder=lambda _: own_encoder((1,)), debug=True)
    with pytest.raises(tal.InputError, match=r"Doubler.*custom_objects"):
        tal.load(run.directory)
    assert np.isfinite(tal.load(run.directory, custom_objects={"Doubler": Doubler}).value([1.0]))
    run = train(env=Counter, encoder=model, debug=True)
    weights = tal.load(run.directory, custom_objects={"Doubler": Doubler}).get_weights()
    assert any(w.shape == (1, 3) and 0 < np.abs(w - first).max() < 0.1 for w in weights)
    np.testing.assert_array_equal(model.get_weights()[0], first)


def test_loading_imports_nothing_that_an_encoder_s_description_names(train):
    run = train(env=Counter, encoder=keras.Sequential([keras.layers.Dense(3)]), debug=True)

    def edit(header):
        layer = header["architecture"]["encoders"]["joined"]["config"]["layers"][-1]
        layer.update(module="this", class_name="Anything")

    rewrite_checkpoint(next((run.directory / "checkpoints").iterdir()), edit)
    with pytest.raises(tal.InputError, match="imports nothing"):
        tal.load(run.directory)
    assert "this" not in sys.modules


def test_a_lambda_layer_is_refused_before_training(train, tmp_path):
    with pytest.raises(tal.InputError, match="cannot be saved as data"):
        train(env=Counter, encoder=lambda _: keras.Sequential([keras.layers.Lambda(lambda x: x)]))
    assert not list(tmp_path.iterdir())
