"""The user's own layers behave as they do under `model.fit`."""

import keras
import numpy as np
import pytest
from gymnasium import spaces
from keras import layers

import tf_agents_lite as tal
from tests.support import Counter, Quiz, assert_same_run, learner_state, scalars, whole_and_stopped
from tf_agents_lite.runs.folder import RunFolder

ENCODER = "network/torsos/actor/encoder/joined/"
ALGORITHMS = {
    "a2c": {},
    "ppo": {"num_epochs": 1, "num_minibatches": 2},
    "dqn": {"warmup_steps": 0, "batch_size": 8, "replay_ratio": 0.25},
}


pytestmark = pytest.mark.filterwarnings("ignore:When providing `inputs` as a dict")


def stack(*parts):
    return lambda shape: keras.Sequential([keras.Input(shape), *(part() for part in parts)])


def weights_of(run):
    arrays = RunFolder(run).latest_checkpoint().arrays
    return {k.removeprefix(ENCODER): v for k, v in arrays.items() if k.startswith(ENCODER)}


@pytest.fixture
def fit(train):
    def run(encoder, algo="a2c", **more):
        values = {"env": Counter, "debug": True, "normalize_observations": False}
        return train(algo=algo, encoder=encoder, **values | ALGORITHMS[algo] | more)

    return run


@pytest.mark.parametrize("is_instance", [True, False])
def test_an_adapted_normalization_survives_cloning_loading_and_transfer(fit, is_instance):
    def model(shape=None):
        norm = layers.Normalization()
        norm.adapt(np.float32([[98], [102]]))
        return keras.Sequential([norm])

    run = fit(model() if is_instance else model, hidden_sizes=[])
    unadapted = keras.Sequential([layers.Normalization()])
    for source in (run, fit(unadapted, hidden_sizes=[], init_from=run, learning_rate=0)):
        arrays = RunFolder(source).latest_checkpoint().arrays
        value = 3 * arrays["network/value/0_kernel"].item() + arrays["network/value/1_bias"].item()
        assert tal.load(source).value([106.0]) == pytest.approx(value * arrays["value_scale"], 1e-4)
    assert (
        scalars(run)["losses/value_loss"][0]
        == scalars(fit(model, hidden_sizes=[]))["losses/value_loss"][0]
    )


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_penalties_are_in_the_loss_and_constraints_and_freezing_hold(fit, algo):
    ones = {"kernel_initializer": "ones", "use_bias": False}
    encoder = stack(
        lambda: layers.Dense(1, trainable=False, **ones),
        lambda: layers.Dense(2, kernel_regularizer=keras.regularizers.L2(100), **ones),
        lambda: layers.Dense(8, kernel_constraint="non_neg", use_bias=False),
    )
    run = fit(
        encoder,
        algo,
        shared_network=None if algo == "dqn" else True,
        learning_rate=0.01,
        log_interval=1,
    )
    frozen, penalised, constrained = weights_of(run).values()
    assert frozen == 1 and (penalised < 0.99).all() and constrained.min() == 0 < constrained.max()
    assert scalars(run)["losses/regularization"][0][1] == pytest.approx(200, rel=0.03)


def test_an_activity_penalty_is_a_mean_over_the_batch(fit):
    encoder = stack(lambda: layers.ActivityRegularization(l1=2))
    run = fit(encoder, shared_network=True, max_timesteps=8, debug=False)
    assert scalars(run)["losses/regularization"][0][1] == 2 * np.mean([0, 1, 2, 0])


@pytest.mark.parametrize(("algo", "steps"), [("a2c", 2), ("ppo", 4)])
def test_batch_statistics_move_once_a_gradient_step(fit, algo, steps):
    noise = [lambda: layers.Dropout(0.5)] if algo == "ppo" else []  # which stays off
    encoder = stack(*noise, lambda: layers.BatchNormalization(momentum=0.5))
    run = fit(encoder, algo, env=lambda: Counter(4), learning_rate=0, debug=False)
    assert weights_of(run)["2_moving_mean"] == pytest.approx(1.5 * (1 - 0.5**steps))
    assert algo != "ppo" or {kl for _, kl in scalars(run)["diagnostics/approx_kl"]} == {0}


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_dropout_is_on_unless_a_ratio_forbids_it(fit, algo, capfd):
    light, heavy = (
        weights_of(
            fit(
                stack(lambda: layers.Dense(8), lambda rate=rate: layers.Dropout(rate)),
                algo,
                max_timesteps=8,
            )
        )
        for rate in (0.01, 0.9)
    )
    assert np.array_equal(light["0_kernel"], heavy["0_kernel"]) == (algo == "ppo")
    assert capfd.readouterr().err.count("Dropout stays off") == (2 if algo == "ppo" else 0)


def test_layers_an_optimizer_and_a_schedule_resume_exactly(train, tmp_path):
    encoder = stack(lambda: layers.Dense(4), layers.BatchNormalization, lambda: layers.Dropout(0.5))
    schedule = keras.optimizers.schedules.ExponentialDecay(0.1, 1, 0.5)
    optimizer = keras.optimizers.SGD(schedule, momentum=0.9)
    values = {
        "env": Counter,
        "encoder": encoder,
        "max_timesteps": 32,
        "log_interval": 1,
        "xla": None,
    }
    values |= {"optimizer": optimizer, "weight_decay": 0.1}
    whole, folder = whole_and_stopped(train, tmp_path / "run", **values)
    tal.train(env=Counter, encoder=encoder, save_dir=folder, resume=True)
    assert_same_run(whole, folder)
    rates = [rate for _, rate in scalars(folder)["schedules/learning_rate"]]
    assert rates == pytest.approx([0.1, 0.05, 0.025, 0.0125]) and not optimizer.built


def test_resuming_with_an_encoder_that_computes_something_else_is_refused(train, tmp_path):
    values = {"env": Counter, "debug": True, "save_dir": tmp_path / "run", "resume": True}
    train(**values, encoder=stack(lambda: layers.Dense(4, "relu")))
    with pytest.raises(tal.InputError, match="not the one that this run was trained with"):
        train(**values, encoder=stack(lambda: layers.Dense(4, "sigmoid")), max_timesteps=24)


@pytest.mark.parametrize("is_faulty", [True, False])
def test_a_spent_schedule_is_mentioned_once(train, capfd, is_faulty):
    train(
        env=Counter,
        learning_rate=keras.optimizers.schedules.PolynomialDecay(0.1, 1 if is_faulty else 5, 0.0),
        max_timesteps=40,
        debug=True,
    )
    said = capfd.readouterr().err
    assert said.count("schedule is at 0") == is_faulty


def test_a_schedule_without_a_config_counts_gradient_steps(train):
    class Rising(keras.optimizers.schedules.LearningRateSchedule):
        def __call__(self, step):
            return 1e-3 * keras.ops.cast(step, "float32")

    run = train(
        algo="ppo",
        env=Counter,
        learning_rate=Rising(),
        debug=True,
        log_interval=1,
        **ALGORITHMS["ppo"],
    )
    assert [x for _, x in scalars(run)["schedules/learning_rate"]] == pytest.approx([5e-4, 2.5e-3])


class Bare(layers.Layer):
    def __init__(self, factor):
        super().__init__()
        self.factor = factor

    def call(self, inputs):
        return self.factor * inputs

    def get_config(self):
        return super().get_config() | {"factor": self.factor}


class Forgetful(Bare):
    def __init__(self, factor=1, **kwargs):
        super().__init__(factor)

    def get_config(self):
        return {}


def test_what_trains_can_be_loaded(fit):
    def encoder(shape):
        inputs, ops = keras.Input(shape), keras.ops
        x = ops.stop_gradient(ops.cast(Bare(3)(inputs), "float32"))
        return keras.Model(inputs, x * ops.rsqrt(1 + ops.norm(x, axis=1, keepdims=True)))

    assert np.isfinite(
        tal.load(fit(encoder, max_timesteps=8), custom_objects={"Bare": Bare}).value([1.0])
    )


def built_optimizer():
    optimizer = keras.optimizers.Adam()
    optimizer.build([keras.Variable(0.0)])
    return optimizer


def keyed(name, shape):
    inputs = {name: keras.Input(shape)}
    return keras.Model(inputs, layers.Dense(2)(inputs[name]))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (lambda: {"encoder": stack(lambda: Forgetful(3))}, "not loaded again.*In Forgetful"),
        (lambda: {"encoder": keras.Sequential([keras.Input((7,)), layers.Dense(1)])}, "shape"),
        (
            lambda: {"encoder": keyed("price", (6, 2)), "env": market},
            "'price' matches no key.*'prices'",
        ),
        (lambda: {"encoder": keyed("prices", (5, 3)), "env": market}, r"shape.*\(6, 2\)"),
        (lambda: {"optimizer": built_optimizer()}, "already built"),
        (lambda: {"optimizer": "keras.optimizers:LossScaleOptimizer"}, "optimizer within it"),
        (lambda: {"optimizer": "sgd", "optimizer_kwargs": {"momentom": 1}}, "momentom"),
        (lambda: {"optimizer": keras.optimizers.SGD(0.5), "learning_rate": 0.1}, "already given"),
        (lambda: {"learning_rate_schedule": "CosineDecay", "learning_rate": 0.1}, "cannot apply"),
        (lambda: {"batch_norm": True, "layer_norm": True}, "batch_norm=False"),
    ],
)
def test_bad_input_is_named_before_any_work(train, tmp_path, values, message):
    with pytest.raises(tal.InputError, match=message):
        train(**{"env": Counter, **values()})
    assert not list(tmp_path.iterdir())


MARKET = spaces.Dict(
    prices=spaces.Box(-9, 9, (6, 2)),
    position=spaces.Discrete(3, start=-1),
    day=spaces.Discrete(5),
    cash=spaces.Box(0, 1, (1,)),
)


def market():
    def show(secret):
        return {"prices": np.full((6, 2), secret), "position": -1, "day": 4, "cash": [1]}

    return Quiz(MARKET, show)


def test_each_part_of_a_dict_arrives_in_its_own_shape(train):
    seen = {}

    class Spy(layers.Layer):
        def call(self, parts):
            if hasattr(parts["day"], "numpy"):
                seen.update({name: part.numpy()[0] for name, part in parts.items()})
            return keras.ops.mean(parts["prices"], 1)

    inputs = {"prices": keras.Input((6, 2)), "position": keras.Input((), dtype="int32")}
    inputs["day"] = keras.Input((5,))
    run = train(env=market, encoder=keras.Model(inputs, Spy()(inputs)), debug=True)
    policy = tal.load(run, custom_objects={"Spy": Spy})
    moments = RunFolder(run).latest_checkpoint().arrays
    mean, variance = (
        moments[f"network/preprocessor/moments/observation_prices/{x}"]
        for x in ("0_mean", "1_variance")
    )
    batch = {"prices": np.ones((1, 6, 2)), "position": [1], "day": [4], "cash": [[1.0]]}
    policy.model({f"observation_{name}": np.array(part) for name, part in batch.items()})
    np.testing.assert_allclose(seen["prices"], (1 - mean) / variance**0.5, rtol=1e-4)
    assert seen["position"] == 2 and seen["day"].tolist() == [0, 0, 0, 0, 1]
    assert moments["network/torsos/actor/mlp/dense/0/0_kernel"].shape == (3, 8)  # with the cash


def test_a_window_keeps_its_shape_for_a_convolution_and_is_flat_for_others(fit):
    def env():
        return Quiz(MARKET["prices"], lambda secret: np.full((6, 2), secret))

    for part, kernel in (
        (lambda: layers.Conv1D(3, 2), (2, 2, 3)),
        (lambda: layers.Dense(3), (12, 3)),
    ):
        policy = tal.load(fit(stack(part), env=env, max_timesteps=8))
        assert kernel in [weight.shape for weight in policy.get_weights()]
        assert policy.act(np.ones((6, 2)))[0] in (0, 1)


def test_a_frozen_application_reads_raw_pixels_and_stays_as_it_was(fit):
    backbone = keras.applications.MobileNet((32, 32, 3), 0.25, include_top=False, weights=None)
    backbone = keras.Model(backbone.input, backbone.layers[6].output)
    backbone.trainable = False
    inputs = {"camera": keras.Input((32, 32, 3))}
    encoder = keras.Model(inputs, layers.GlobalMaxPooling2D()(backbone(inputs["camera"])))
    space = spaces.Dict(camera=spaces.Box(0, 255, (32, 32, 3), np.uint8))
    run = fit(
        encoder,
        env=lambda: Quiz(space, lambda x: {"camera": np.full((32, 32, 3), 9 * x, np.uint8)}),
    )
    (ours,) = (x for x in tal.load(run).model.layers if x.name.startswith("encoder"))
    assert all(map(np.array_equal, ours.get_weights(), encoder.get_weights()))


def pictures():
    shown = np.random.default_rng(0).integers(256, size=(2, 32, 32), dtype=np.uint8)
    return Quiz(spaces.Box(0, 255, (32, 32), np.uint8), shown.__getitem__)


def test_batch_norm_reaches_the_built_in_encoders(train):
    arrays = (
        RunFolder(train(env=pictures, batch_norm=True, max_timesteps=8, debug=True))
        .latest_checkpoint()
        .arrays
    )
    means = [array for name, array in arrays.items() if name.endswith("moving_mean")]
    assert len(means) == 4 and all(mean.any() for mean in means)


@pytest.mark.traces_anew
def test_the_host_s_keras_settings_neither_change_a_run_nor_are_changed(train):
    values = {"env": pictures, "memory": "gru", "memory_size": 2, "meta": True, "max_timesteps": 8}
    clean = train(**values)
    try:
        keras.config.set_dtype_policy("mixed_bfloat16")
        keras.config.set_floatx("float64")
        keras.config.set_image_data_format("channels_first")
        run = train(**values)
        value = tal.load(run).value(np.ones((32, 32)))
        assert keras.config.dtype_policy().name == "mixed_bfloat16"
        assert (keras.config.floatx(), keras.config.image_data_format()) == (
            "float64",
            "channels_first",
        )
    finally:
        keras.config.set_dtype_policy("float32")
        keras.config.set_floatx("float32")
        keras.config.set_image_data_format("channels_last")
    assert learner_state(run) == learner_state(clean)
    assert value == tal.load(clean).value(np.ones((32, 32)))
