"""`format_4` holds runs as they were first written in that format. Never write them again."""

import json
import shutil
from pathlib import Path

import pytest

import tf_agents_lite as tal
from tests.support import Counter

SAVED = Path(__file__).parent / "format_4"


class FarOff(Counter):
    def step(self, action):
        self.reward = 100.0 + action + self.count[0]
        return super().step(action)


def second_value(folder):
    policy = tal.load(folder)
    reward = 101.0 if folder.name == "meta" else None
    return float(policy.value([1.0], policy.act([0.0])[1], reward=reward))


@pytest.mark.parametrize("name", ["meta", "dqn"])
def test_a_run_with_a_reward_offset_gives_the_same_answers_and_trains_on(name, tmp_path):
    folder = shutil.copytree(SAVED / name, tmp_path / name)
    before = second_value(folder)
    tal.train(env=FarOff, save_dir=folder, resume=True, max_timesteps=32, debug=True)
    expected = json.loads((SAVED / "values.json").read_text())[name]
    assert [before, second_value(folder)] == pytest.approx(expected, abs=1e-3)
