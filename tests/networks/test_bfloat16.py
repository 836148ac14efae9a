"""Convolutions in bfloat16. A processor without it computes the same, only slowly."""

import keras
import numpy as np
import pytest
from gymnasium import spaces

import tf_agents_lite as tal
from tests.support import Counter, Quiz, assert_same_run, rewrite_checkpoint, scalars, stopped
from tf_agents_lite.backend import private_api
from tf_agents_lite.backend.compute import Compute
from tf_agents_lite.runs.folder import RunFolder

PICTURES = np.random.default_rng(0).integers(256, size=(2, 32, 32, 1), dtype=np.uint8)


def pictures():
    return Quiz(spaces.Box(0, 255, (32, 32, 1), np.uint8), PICTURES.__getitem__)


TASK = {"env": pictures, "algo": "ppo", "encoder": "small", "log_interval": 1}
TASK |= {"num_epochs": 1, "num_minibatches": 1}


@pytest.fixture
def processor(monkeypatch):
    def pretend(has_it):
        monkeypatch.setattr(private_api, "has_fast_bfloat16", lambda: has_it)

    pretend(True)
    return pretend


def test_it_is_chosen_only_where_it_is_faster(processor):
    usual = {"device": "cpu", "xla": None, "eager": False, "convolves": True, "bfloat16": True}
    assert Compute.choose(**usual).bfloat16
    for change in ({"xla": True}, {"eager": True}, {"convolves": False}, {"bfloat16": False}):
        assert not Compute.choose(**usual | change).bfloat16
    processor(False)
    assert not Compute.choose(**usual).bfloat16


def test_gradients_are_rounded_but_weights_and_exports_are_not(train, processor):
    rounded, exact = train(**TASK), train(**TASK, bfloat16=False)
    assert rounded.summary["bfloat16"] and not exact.summary["bfloat16"]
    norms = [scalars(run.directory)["optimizer/gradient_norm"][0][1] for run in (rounded, exact)]
    assert norms[0] != norms[1] and norms[0] == pytest.approx(norms[1], rel=0.03)
    assert scalars(rounded.directory)["diagnostics/approx_kl"][0][1] < 1e-6  # acting rounds alike
    arrays = RunFolder(rounded.directory).latest_checkpoint().arrays
    assert {x.dtype.name for k, x in arrays.items() if "kernel" in k} == {"float32"}
    model = keras.saving.load_model(tal.export(rounded, format="keras")["output"])
    assert {layer.compute_dtype for layer in model.layers if layer.weights} == {"float32"}
    exported = model(PICTURES)["value"].numpy()
    assert tal.load(rounded).value(PICTURES) == pytest.approx(exported, abs=1e-5)


def test_a_run_resumes_exactly_with_it_and_goes_on_without_it(train, processor, tmp_path, capfd):
    settings = TASK | {"max_timesteps": 24}
    folder = stopped(train, tmp_path / "run", at=1, **settings)
    tal.train(env=pictures, save_dir=folder, resume=True)
    assert_same_run(train(**settings).directory, folder)
    assert "convolutions" not in capfd.readouterr().err
    processor(False)
    run = tal.train(env=pictures, save_dir=folder, resume=True, max_timesteps=32)
    assert run.summary["timesteps"] == 32 and not run.summary["bfloat16"]
    assert "convolutions bfloat16 to float32" in capfd.readouterr().err


def test_a_run_from_before_the_setting_stays_in_float32(train, processor, capfd):
    def without_it(config):
        return "".join(x for x in config.splitlines(True) if not x.startswith("bfloat16"))

    def as_before(header):
        header["config"] = without_it(header["config"])
        del header["machine"]["convolutions"]

    folder = train(**TASK, bfloat16=False).directory
    (folder / "config.yaml").write_text(without_it((folder / "config.yaml").read_text()))
    rewrite_checkpoint(RunFolder(folder).latest_checkpoint().path, as_before)
    run = tal.train(env=pictures, save_dir=folder, resume=True, max_timesteps=24)
    assert not run.summary["bfloat16"] and "Changed" not in capfd.readouterr().err


def test_batch_norm_and_a_frozen_column_work_between_rounded_layers(train, processor):
    first = train(**TASK, batch_norm=True)
    second = train(**TASK, progressive_from=first)
    assert second.summary["bfloat16"]
    assert tal.load(second, column=0).value(PICTURES[0]) == tal.load(first).value(PICTURES[0])


def test_it_is_refused_and_not_reported_where_no_built_in_encoder_convolves(train, processor):
    own = TASK | {"encoder": keras.Sequential([keras.layers.Conv2D(2, 8, 8)])}
    assert not train(**own).summary["bfloat16"]
    with pytest.raises(tal.InputError, match=r"bfloat16.* built-in encoder"):
        train(**own, bfloat16=False)
    with pytest.raises(tal.InputError, match=r"bfloat16.* images"):
        train(env=Counter, bfloat16=False)
