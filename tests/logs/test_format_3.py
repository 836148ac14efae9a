"""Runs that learned from a log under format 3, with what they gave then. Never write them again."""

import json
from pathlib import Path

import numpy as np
import pytest

import tf_agents_lite as tal

FOLDER = Path(__file__).parent / "format_3"
VALUES = json.loads((FOLDER / "values.json").read_text("utf-8"))


@pytest.mark.parametrize("run", ["lints_run", "linucb_run", "neural_linear_run"])
def test_they_act_learn_and_are_judged_as_they_were(run, tmp_path):
    then, context = VALUES[run], VALUES["context"]
    for bandit in (tal.Bandit(FOLDER / run), tal.Bandit.load(FOLDER / run / "bandit.npz")):
        assert bandit.arms == then["arms"]
        np.testing.assert_allclose(bandit.probabilities(context), then["probabilities"], atol=1e-5)
    bandit.update(["9.90", "4.99", "15.00"], [1, 0, 1], context=context)
    np.testing.assert_allclose(bandit.probabilities(context), then["updated"], atol=1e-5)
    result = tal.evaluate(FOLDER / run, logged_data=FOLDER / "later.csv", plot=tmp_path / "a.png")
    for name in ("ips", "snips", "doubly_robust"):
        assert result[name] == pytest.approx(then[name], abs=1e-5)
