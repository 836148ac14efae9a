"""Agents written outside the package."""

import keras
import pytest
import tensorflow as tf

import tf_agents_lite as tal
from tests.support import Counter
from tf_agents_lite.runs.folder import RunFolder


class Aiming(tal.Agent):
    def __init__(self, *parts):
        super().__init__(*parts)
        self.trained, self.forgotten = keras.Variable(1.0), keras.Variable(1.0)
        self.updater.include(self.trained)

    def prepare(self, rollout):
        return self.batch_of(rollout, rollout.reward)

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
