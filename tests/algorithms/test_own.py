"""Agents written outside the package."""

from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

import tf_agents_lite as tal
from tests.algorithms import ddpg
from tests.experiment.test_transfer import arrays_of
from tests.replay.rewinding import KEEP_ALL, rewound
from tests.support import Counter, Quiz, assert_same_run
from tf_agents_lite.runs.folder import RunFolder


class Aiming(tal.Agent):
    def __init__(self, *parts):
        super().__init__(*parts)
        self.trained, self.forgotten = keras.Variable(1.0), keras.Variable(1.0)
        self.updater.include(self.trained)

    def prepare(self, rollout):
        return self.make_batch(rollout, rollout.reward)

    def loss(self, batch, progress):
        return tf.square(self.trained + self.forgotten), {}


class Unfinished(tal.Agent):
    def prepare(self, rollout): ...


class ShortLearn(Aiming):
    def learn(self, batch, progress): ...


class Undecorated(Aiming):
    class settings_class(tal.Settings):
        mine: int = tal.setting(1, "Mine.")


class Terse(Aiming):
    def loss(self, batch, progress):
        return tf.square(self.trained)


def test_its_own_variables_are_trained_if_included_and_named_if_not(train, capfd):
    run = train(
        algo=f"{__name__}:Aiming", env=Counter, max_timesteps=8, learning_rate=0.1, debug=True
    )
    saved = RunFolder(run.directory).latest_checkpoint().arrays
    assert [saved["agent/trained"], saved["agent/forgotten"]] == pytest.approx([0.9, 1], abs=1e-3)
    assert "will not train agent/forgotten." in capfd.readouterr().err


class Doubling(Aiming):
    def gradient_step(self, batch, progress):
        super().gradient_step(batch, progress)
        return self.updater.minimize(lambda: self.loss(batch, progress), progress)


def test_an_agent_can_override_its_gradient_step(train):
    run = train(algo=Doubling, env=Counter, max_timesteps=8, learning_rate=0.1, debug=True)
    saved = RunFolder(run).latest_checkpoint().arrays
    assert saved["agent/trained"] == pytest.approx(0.8, abs=1e-2)


def test_an_off_policy_algorithm_with_two_optimizers_trains_resumes_and_exports(train, tmp_path):
    assert len(Path(ddpg.__file__).read_text().splitlines()) < 100

    def env():  # the best action is -1 for the secret 0, and 3 for 1
        def mark(secret, action):
            return -abs(action[0] - (4 * secret - 1))

        return Quiz(spaces.Discrete(2), lambda secret: secret, spaces.Box(-4, 4, (1,)), mark)

    values = {"algo": ddpg.DDPG, "env": env, "num_processes": 16, "max_timesteps": 64 * 30}
    values |= {"warmup_steps": 64, "replay_ratio": 0.5, "learning_rate": 0.01, "log_interval": 1}
    whole = train(**values | KEEP_ALL | {"save_interval": 15}).directory
    folder = rewound(whole, tmp_path / "run", 64 * 15)
    tal.train(algo=ddpg.DDPG, env=env, save_dir=folder, resume=True)
    assert_same_run(whole, folder)
    model = keras.saving.load_model(tal.export(folder, format="keras")["output"])
    assert model(np.array([0, 1]))["action"].numpy().ravel() == pytest.approx([-1, 3], abs=0.4)
    with pytest.raises(tal.InputError, match="needs Box actions"):
        train(algo=ddpg.DDPG, env=Counter)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("Unfinished", "must define loss"),
        ("ShortLearn", "batch, progress and update"),
        ("Undecorated", "need @dataclasses"),
        ("Terse", "the loss and a dict"),
    ],
)
def test_mistakes_are_named(train, name, message):
    with pytest.raises((tal.InputError, tal.RunError), match=message):
        train(algo=f"{__name__}:{name}", env=Counter, debug=True)


class Copying(Aiming):
    """Like some of Keras's optimizers, it copies the weights as it is built."""

    def __init__(self, *parts):
        super().__init__(*parts)
        kernel = next(x for x in self.network.trainable_weights if x.name == "kernel")
        self.first = keras.Variable(kernel.numpy(), trainable=False)


def test_an_agent_is_built_on_the_weights_of_init_from(train):
    values = {"algo": f"{__name__}:Copying", "env": Counter, "max_timesteps": 8, "debug": True}
    source = train(**values).directory
    copied = arrays_of(train(**values, init_from=source, seed=1))["agent/first"]
    assert any(np.array_equal(copied, x) for x in arrays_of(source).values())


class Looping(tal.A2CAgent):
    traces = 0

    def loss(self, batch, progress):
        Looping.traces += 1
        return super().loss(batch, progress)

    def learn(self, batch, progress, update):
        for minibatch in self.minibatches(batch, 3, 2, update):
            metrics = self.gradient_step(minibatch, progress)
        return metrics


class Counting(Looping):
    def learn(self, batch, progress, update):
        numbers, total = iter(range(10)), 0
        for minibatch in self.minibatches(batch, 3, 2, update):
            metrics = self.gradient_step(minibatch, progress)
            total += next(numbers)
        assert total == 15
        return metrics


def test_a_loop_over_minibatches_is_not_unrolled_unless_it_must_be(train):
    runs = []
    for algo, allowed in ((Looping, range(1, 3)), (Counting, [6])):
        Looping.traces = 0
        runs.append(arrays_of(train(algo=algo, env=Counter, max_timesteps=8)))
        assert Looping.traces in allowed
    for name in (name for name, array in runs[0].items() if array.dtype == np.float32):
        np.testing.assert_allclose(runs[0][name], runs[1][name], atol=1e-6, err_msg=name)


@pytest.mark.parametrize("parent", [tal.PPOAgent, tal.DQNAgent])
@pytest.mark.parametrize("result", [lambda: tf.ones(()), lambda: (tf.ones(3), {})])
def test_an_extra_loss_of_the_wrong_form_is_named(train, parent, result):
    kind = type("Wrong", (parent,), {"extra_loss": lambda *_: result()})
    own = {} if parent is tal.PPOAgent else {"warmup_steps": 0}
    with pytest.raises(tal.InputError, match="extra_loss must return one number and a dict"):
        train(algo=kind, env=Counter, **own)


@pytest.mark.parametrize("parent", [tal.PPOAgent, tal.DQNAgent, tal.SACAgent])
def test_an_extra_loss_trains_the_network_and_is_logged(train, parent):
    def extra_loss(self, batch, *outputs):
        total = tf.reduce_sum(self.network.trainable_weights[0])
        return 1e6 * total, {"extra": total}

    seen, kind = [], type("Pulled", (parent,), {"extra_loss": extra_loss})
    steps = (
        {"num_epochs": 1, "num_minibatches": 1}
        if parent is tal.PPOAgent
        else {"warmup_steps": 0, "batch_size": 4, "replay_ratio": 0.25}
    )
    fixed = {"learning_rate": 0.01, "max_timesteps": 32, "log_interval": 1, "debug": True}
    train(algo=kind, env=Counter, callbacks=[seen.append], **steps, **fixed)
    totals = [x.metrics["extra"] for x in seen if "extra" in x.metrics]
    assert len(totals) > 1 and (np.diff(totals) < 0).all()
