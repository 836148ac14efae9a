import re

import pytest

from tests.support import ROOT
from tf_agents_lite.envs.finding import find_env


@pytest.mark.parametrize(
    ("id", "kwargs", "name", "has_arms", "episodes"),
    [
        ("FrozenLake-v1", {}, "", False, 100),
        ("ALE/Pong-v5", {}, "atari", False, 10),
        ("ALE/Pong-v5", {"obs_type": "ram"}, "", False, 100),
        ("EasyBandit-v0", {}, "bandit", True, 2000),
        ("TwoStep-v0", {}, "meta_mdp", False, 2000),
    ],
)
def test_an_id_finds_its_family(id, kwargs, name, has_arms, episodes):
    family = find_env(id, kwargs).family
    assert (family.name, family.has_arms, family.default_episodes) == (name, has_arms, episodes)


def test_no_code_compares_the_names_of_families():
    comparison = re.compile(r"family(\.name)? (==|!=|in|not in) [\"'(]")
    sources = (ROOT / "tf_agents_lite").rglob("*.py")
    assert [path for path in sources if comparison.search(path.read_text(encoding="utf-8"))] == []
