"""What each format of export holds, tried on actors that were never trained."""

import keras
import numpy as np
import onnxruntime
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from gymnasium import spaces

import tf_agents_lite as tal
from tests.support import Counter
from tf_agents_lite.backend import litert
from tf_agents_lite.config.network import NetworkSettings
from tf_agents_lite.networks.architecture import ActorCritic, Architecture, QValues, TwinCritics
from tf_agents_lite.networks.custom import CustomEncoders
from tf_agents_lite.policies.export_files import write_export
from tf_agents_lite.policies.factory import make_actor
from tf_agents_lite.policies.policy import Policy
from tf_agents_lite.spaces import EnvSpec

FORMATS = ["saved_model", "litert", "keras", "onnx"]
NUMBERS = spaces.Box(-np.inf, np.inf, (2,))


def new_actor(actions, heads=ActorCritic(), layers=None):
    encoder = layers and (lambda shape: keras.Sequential([keras.Input(shape), *layers()]))
    own = {"encoder": "custom"} if layers else {}
    settings = NetworkSettings(hidden_sizes=(), normalize_observations=False, **own)
    architecture = Architecture(EnvSpec(NUMBERS, actions), settings, heads)
    return make_actor(architecture, CustomEncoders(encoder, architecture.encoders))


def opened(path):
    """A function from observations to outputs."""
    if path.suffix == ".keras":
        model = keras.saving.load_model(path)
        if keras.version() >= "3.16":  # before, predict turned all noise off
            return lambda x: model.predict(x, len(x), verbose=0)
        return lambda x: keras.tree.map_structure(np.array, model(x))
    if path.suffix == ".onnx":
        session = onnxruntime.InferenceSession(path)
        names = [output.name for output in session.get_outputs()]
        return lambda x: dict(zip(names, session.run(names, {"observation": x}), strict=True))
    if path.suffix == ".litert":
        act = Interpreter(model_path=str(path)).get_signature_runner()
    else:
        act = tf.saved_model.load(str(path)).signatures["serving_default"]
    return lambda x: {name: np.array(part) for name, part in act(observation=x).items()}


def exported(actor, format, folder):
    write_export(actor, format, folder / f"p.{format}")
    return folder / f"p.{format}"


@pytest.mark.parametrize("format", FORMATS)
def test_a_policy_that_samples_draws_anew_each_time_it_is_loaded(format, tmp_path):
    actions = spaces.Dict(
        gear=spaces.Discrete(2), lamp=spaces.MultiBinary(1), push=spaces.Box(-np.inf, np.inf, (1,))
    )
    actor = new_actor(actions, layers=lambda: [keras.layers.Dropout(0.5)])
    actor.stochastic = True
    actor.network.policy.set_weights([np.zeros((2, 4)), np.float32([0, np.log(4), -np.log(3), 5])])
    path, ones = exported(actor, format, tmp_path), np.ones((4000, 2), np.float32)
    act = opened(path)
    first, again, other = act(ones), act(ones), opened(path)(ones)
    found = [first[f"action_{key}"].mean() for key in ("gear", "lamp", "push")]
    assert found == pytest.approx([0.8, 0.25, 5], abs=0.04, rel=0.02)  # at least 5 standard errors
    assert first["action_push"].std() == pytest.approx(1, abs=0.06)
    # The sessions of ONNX Runtime in one process share a seed.
    for draws in (again,) if format == "onnx" else (again, other):
        assert abs(np.corrcoef(first["action_push"].T, draws["action_push"].T)[0, 1]) < 0.1
    assert np.ptp(first["value"]) < 1e-5  # the Dropout is off


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    ("actions", "heads"),
    [
        (spaces.Discrete(3), QValues()),
        (spaces.Box(-1, 1, (1,)), TwinCritics()),
    ],
)
def test_an_output_tells_which_rows_were_not_finite(format, actions, heads, tmp_path):
    act = opened(exported(new_actor(actions, heads), format, tmp_path))
    rows = np.float32([[0, 1], [np.nan, 1], [3e38, -3e38], [0, -np.inf]])
    assert act(rows)["input_is_finite"].tolist() == [True, False, True, False]


def test_softplus_of_large_numbers_is_exact_in_litert(tmp_path):
    actor = new_actor(spaces.Discrete(2), layers=lambda: [keras.layers.Activation("softplus")])
    actor.network.value.set_weights([np.float32([[1], [10]]), np.zeros(1)])
    seen, expected = np.float32([[300, 0]]), 300 + 10 * np.log(2)
    assert Policy(actor).value(seen[0]) == pytest.approx(expected)
    assert opened(exported(actor, "litert", tmp_path))(seen)["value"] == pytest.approx(expected)


def test_a_conversion_that_changes_the_policy_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(litert, "without_overflow", lambda function: function)
    actor = new_actor(
        spaces.Discrete(2),
        layers=lambda: [keras.layers.Rescaling(100.0), keras.layers.Activation("softplus")],
    )
    with pytest.raises(tal.RunError, match=r"gives another .* than the policy"):
        exported(actor, "litert", tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_name_that_stands_for_another_format_is_refused(train, tmp_path):
    run = train(env=Counter)
    for name in ("p.h5", "p.PB", "p.weights.h5"):
        with pytest.raises(tal.InputError, match=r"no export to .* files"):
            tal.export(run, output=tmp_path / name)
    with pytest.raises(tal.InputError, match="file needs format="):
        tal.export(run, output=tmp_path / "p.tflite", format="saved_model")
    assert tal.export(run, output=tmp_path / "rate_0.5")["format"] == "saved_model"
