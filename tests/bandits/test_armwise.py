import numpy as np
import pytest

import tf_agents_lite as tal
from tests.support import ROOT

ARMWISE = {"network": "armwise", "meta": True, "memory": "lstm", "memory_size": 3}
PRIOR = {"beta": [2, 8]}


@pytest.mark.parametrize("memory", ["lstm", "gru"])
def test_a_bandit_plays_as_the_run_s_policy_until_its_horizon(memory, train, tmp_path, capsys):
    task = {
        "env_name": "IndependentBandit-v0",
        "env_kwargs": {"arms": 3, "pulls": 6, "prior": PRIOR},
    }
    run = train(**ARMWISE | {"memory": memory}, **task, logit_scale=300, debug=True)
    bandit, thompson = tal.Bandit(run), tal.Bandit("thompson", arms=4, prior=PRIOR)
    policy, state, reward, spreads = tal.load(run, arms=4), None, None, []
    for step, (arm, paid) in enumerate([(0, 1), (2, 0), (0, 0), (3, 1), (1, 0.5), (3, 1)]):
        if step == 2:
            bandit.add_arm()
            bandit.save(tmp_path / "bandit.npz")
            bandit = tal.Bandit.load(tmp_path / "bandit.npz")
        mask = np.arange(4) < len(bandit.arms)
        expected = policy.action_probabilities(0, state, reward, action_mask=mask)[mask]
        np.testing.assert_allclose(bandit.probabilities(), expected, atol=1e-4)
        spreads.append(np.ptp(expected))
        _, state = policy.act(0, state, reward, action_mask=np.arange(4) == arm)
        reward = paid
        bandit.update(arm, paid)
        thompson.update(arm, paid)
    assert max(spreads) > 0.05
    assert "horizon" not in capsys.readouterr().err
    np.testing.assert_allclose(bandit.probabilities(), thompson.probabilities())
    assert "The horizon of 6 pulls is over" in capsys.readouterr().err


def test_a_run_that_it_cannot_serve_is_refused_with_the_reason(train):
    with pytest.raises(tal.InputError, match="network=armwise"):
        tal.Bandit(ROOT / "tests/runs/format_3/meta")
    with pytest.raises(tal.InputError, match=r"rewards lie in \[0, 1\]"):
        tal.Bandit(train(env_name="BanditTenArmedGaussian-v0", **ARMWISE, debug=True))
