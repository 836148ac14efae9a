"""`Trainer.set` changes plain numbers in the middle of a run."""

import dataclasses

import pytest
import tensorflow as tf

import tf_agents_lite as tal
from tests.support import SMALL
from tf_agents_lite.errors import InputError

TASK = SMALL | {"env_name": "CartPole-v1", "max_timesteps": 24}


@dataclasses.dataclass(frozen=True)
class CalmSettings(tal.A2CAgent.settings_class):
    calm: float = tal.setting(0.5, "A weight.", low=0)


class Calm(tal.A2CAgent):
    settings_class = CalmSettings

    def loss(self, batch, progress):
        loss, metrics = super().loss(batch, progress)
        calm = self.settings.calm if self.settings.entropy_coef < 1 else 0.0  # Python's numbers
        return loss, metrics | {"calm": tf.constant(calm)}


def test_setting_first_equals_starting_with_those_values_and_a_resume_remembers(tmp_path, capsys):
    values = {"learning_rate": 0.03, "entropy_coef": 0.5, "gamma": 0.5}
    given = tal.train(**TASK | values, save_dir=tmp_path / "given")
    with tal.Trainer(**TASK, save_dir=tmp_path / "set") as trainer:
        trainer.set(**values)
        trainer.learn(8)
        trainer.set(value_loss_coef=0.5)
    resumed = tal.train(**TASK, save_dir=tmp_path / "set", resume=True)
    assert resumed.summary["weights"] == given.summary["weights"]
    assert resumed.summary["changed_settings"] == values | {
        "value_loss_coef": 0.5,
        "critic_learning_rate": 0.03,
    }
    assert "learning_rate=0.03" in capsys.readouterr().err


def test_it_reaches_an_agent_of_the_user_s_own_and_its_settings(tmp_path):
    seen = []
    own = {"algo": Calm, "log_interval": 1, "learning_rate_schedule": "constant"}
    with tal.Trainer(**TASK | own, save_dir=tmp_path, callbacks=[seen.append]) as trainer:
        trainer.learn(8)
        trainer.set(calm=2, learning_rate=0.25, entropy_coef=0.125)
        trainer.learn(8)
        with pytest.raises(InputError, match="cannot change gamma"):
            trainer.set(gamma=0.5)
    names = ("calm", "schedules/learning_rate", "schedules/entropy_coef")
    assert seen[1].metrics["schedules/critic_learning_rate"] == 0.25
    assert seen[0].metrics["calm"] == 0.5
    assert [seen[1].metrics[name] for name in names] == [2, 0.25, 0.125]


def test_what_cannot_change_is_refused_and_changes_nothing(tmp_path, capsys):
    with tal.Trainer(**TASK, save_dir=tmp_path) as trainer:
        for wanted, message in (
            ({"learning_rate": 0.5, "num_steps": 8}, "cannot change num_steps.*entropy_coef"),
            ({"learning_rat": 0.5}, "learning_rate"),
            ({"gamma": 2}, "at most 1"),
            ({"max_grad_norm": None}, "needs a value"),
            ({"entropy_coef": float("nan")}, "must be a number"),
        ):
            with pytest.raises(InputError, match=message):
                trainer.set(**wanted)
        trainer.learn()
        assert "changed_settings" not in trainer.run.summary
        trainer.set(gamma=0.5)
        assert "Nothing is changed" in capsys.readouterr().err
