import numpy as np
import pytest
from gymnasium import spaces

from tests.support import Quiz
from tf_agents_lite.envs.host.group import GymnasiumGroup
from tf_agents_lite.spaces import EnvSpec


@pytest.mark.parametrize(
    ("level", "change", "is_lost"),
    [(1e9, 0.01, True), (1e4, 1.0, False), (1e-9, 1e-9, False), (1e9, 0, False), (1, 3e-16, False)],
)
def test_variation_that_float32_loses_is_mentioned_once(capsys, level, change, is_lost):
    space = spaces.Box(-np.inf, np.inf, (2,), np.float64)
    spec = EnvSpec(space, spaces.Discrete(2), False, None, None)
    for _ in ("training", "evaluation"):
        group = GymnasiumGroup(
            lambda: Quiz(space, lambda x: np.array([x, level + x * change])), spec, range(1), ()
        )
        group.reset([0])
        for _ in range(100):
            group.step({"action": np.zeros(1, np.int32)})
    said = capsys.readouterr().err
    assert said.count("float32, which loses") == is_lost
    assert ("observation[1] varies by 0.01 around 1e+09" in said) == is_lost
