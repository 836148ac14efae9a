"""The user's own model computes in a policy what it computes by itself, and again once loaded."""

import contextlib
import json
import shutil
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces
from keras import layers

import tf_agents_lite as tal
from tests.support import Quiz
from tf_agents_lite.config.network import NetworkSettings
from tf_agents_lite.networks.architecture import ActorCritic, Architecture
from tf_agents_lite.networks.custom import CustomEncoders
from tf_agents_lite.policies.export_files import write_export
from tf_agents_lite.policies.factory import load_actor, make_actor
from tf_agents_lite.policies.policy import Policy
from tf_agents_lite.runs.checkpoints import Checkpoint, Header
from tf_agents_lite.spaces import EnvSpec

pytestmark = pytest.mark.filterwarnings("ignore:When providing `inputs` as a dict")

NUMBERS, PICTURE = spaces.Box(0, 100, (2,)), spaces.Box(0, 255, (32, 32, 3), np.uint8)
SHOWN = np.random.default_rng(0).integers(256, size=(2, 32, 32, 3), dtype=np.uint8)


def actors(encoder, space=NUMBERS):
    """A new actor whose value is the sum of its encoder's outputs, and the same once loaded."""
    settings = NetworkSettings(hidden_sizes=(), encoder="custom", shared_network=True)
    architecture = Architecture(EnvSpec(space, spaces.Discrete(2)), settings, ActorCritic())
    actor = make_actor(architecture, CustomEncoders(encoder, architecture.encoders))
    actor.network.value.kernel.assign(np.ones(actor.network.value.kernel.shape))
    for moments in actor.network.preprocessor.moments.values():  # far from leaving inputs raw
        moments.merge(tf.fill(moments.mean.shape, 50.0), tf.fill(moments.mean.shape, 100.0), 1e6)
    stored = Architecture.from_json(json.loads(json.dumps(architecture.to_json())))
    arrays = {name: weight.numpy() for name, weight in actor.weights.items()}
    return actor, load_actor(Checkpoint(Path(), Header("", stored), arrays), None)


def values(encoder, batch, space=NUMBERS):
    return [Policy(actor).value(batch)[0] for actor in actors(encoder, space)]


@contextlib.contextmanager
def host_settings():
    try:
        keras.config.set_dtype_policy("mixed_float16")
        keras.config.set_image_data_format("channels_first")
        yield
    finally:
        keras.config.set_dtype_policy("float32")
        keras.config.set_image_data_format("channels_last")


@pytest.mark.parametrize("is_instance", [True, False])
def test_an_adapted_discretization_bins_the_raw_observation(is_instance):
    def model(shape=None):
        bins = layers.Discretization(num_bins=4)
        bins.adapt(np.arange(100.0))
        return keras.Sequential([bins, layers.Embedding(4, 1, weights=[np.c_[[0, 1, 10, 100]]])])

    assert values(model() if is_instance else model, [[30, 90]] * 2) == pytest.approx([101] * 2)


def test_only_the_inputs_that_a_model_scales_itself_arrive_raw():
    inputs = {"own": keras.Input((2,)), "other": keras.Input((2,))}
    scaled = layers.Normalization(mean=10.0, variance=4.0)(inputs["own"])
    model = keras.Model(inputs, layers.Concatenate()([scaled, inputs["other"]]))
    batch = {"own": [[12, 14]] * 2, "other": [[60, 90]] * 2}
    found = values(model, batch, spaces.Dict(own=NUMBERS, other=NUMBERS))
    assert found == pytest.approx([(1 + 2) + (1 + 4)] * 2, 1e-4)


def test_a_rescaling_after_a_layer_that_learns_leaves_the_input_standardised():
    model = keras.Sequential([layers.Dense(1, kernel_initializer="ones"), layers.Rescaling(2.0)])
    assert values(model, [[60, 90]] * 2) == pytest.approx([10] * 2, 1e-4)


@pytest.mark.parametrize("first", [[], [keras.Input(PICTURE.shape)]])
def test_a_model_made_under_other_keras_settings_reads_channels_last_in_float32(first):
    with host_settings():
        convolution = layers.Conv2D(1, 1, kernel_initializer="ones")
        parts = [layers.Rescaling(1.001), convolution, layers.GlobalMaxPooling2D()]
        model = keras.Sequential(first + parts)
    brightest = 1.001 * SHOWN[0].sum(-1).max()
    assert values(model, SHOWN, PICTURE) == pytest.approx([brightest] * 2, 1e-6)
    assert convolution.data_format == "channels_first"


def test_a_model_that_puts_its_channels_first_itself_is_left_so():
    pool = layers.GlobalMaxPooling2D("channels_first")
    model = keras.Sequential([layers.Rescaling(1.0), layers.Permute((3, 1, 2)), pool])
    assert values(model, SHOWN, PICTURE) == [SHOWN[0].max((0, 1)).sum()] * 2


def nested_functional(shared, x):
    inner = keras.Input((2,))
    return keras.Model(inner, shared(inner))(shared(x))


def two_towers(shared, x):
    return layers.Add()([keras.Sequential([shared, layers.Dense(2)])(x) for _ in range(2)])


@pytest.mark.parametrize("join", [nested_functional, two_towers])
def test_a_layer_shared_with_a_nested_model_stays_shared(join, tmp_path):
    inputs = keras.Input((2,))
    model = keras.Model(inputs, join(layers.Dense(2, "tanh"), inputs))
    expected = model(np.float32([[1, 4]])).numpy().sum()
    for actor in actors(model):
        assert Policy(actor).value([[60, 90]] * 2)[0] == pytest.approx(expected, abs=1e-4)
        assert len(actor.network.torsos["actor"].encoder.weights) == len(model.weights)
    write_export(actor, "keras", tmp_path / "p.keras")


@pytest.mark.parametrize("activation", [keras.ops.silu, keras.ops.sin, tf.nn.silu, tf.tanh])
def test_a_stock_function_as_activation_loads_without_being_named(activation):
    model = keras.Sequential([layers.Dense(1, activation, kernel_initializer="ones")])
    assert values(model, [[60, 60]] * 2) == pytest.approx([float(activation(2.0))] * 2, 1e-4)


def pictures():
    return Quiz(PICTURE, SHOWN.__getitem__)


def old_encoder():
    with host_settings():
        parts = [layers.Rescaling(0.5), layers.Conv2D(1, 1), layers.GlobalAveragePooling2D()]
        return keras.Sequential(parts)


@pytest.mark.skipif(keras.version() < "3.16", reason="it holds a config of Keras 3.16")
def test_a_run_of_format_3_keeps_reading_its_images_as_it_did(tmp_path):
    """It standardised them before a Rescaling, and took rows for channels, in float16."""
    run = shutil.copytree(Path(__file__).parent / "format_3_encoder", tmp_path / "run")
    assert tal.load(run).value(SHOWN) == pytest.approx([0.0026217, 0.066757], 1e-2)
    tal.train(env=pictures, encoder=old_encoder(), save_dir=run, resume=True, max_timesteps=24)
    assert tal.load(run).value(SHOWN) == pytest.approx([0.0031369, 0.075317], 1e-2)
