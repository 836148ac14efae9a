"""Every known family of environments."""

from tf_agents_lite.envs.builtin.families import BUILT_IN
from tf_agents_lite.envs.family import EnvFamily
from tf_agents_lite.envs.multi_agent.grid_worlds import FORAGING, WAREHOUSE
from tf_agents_lite.envs.simulators.atari import ATARI
from tf_agents_lite.envs.simulators.doom import DOOM
from tf_agents_lite.envs.simulators.football import FOOTBALL

# Packages that need only an extra, and a name for presets.
_PACKAGES = (
    EnvFamily("box2d", package="box2d", extra="box2d"),
    EnvFamily("mujoco", package="mujoco", extra="mujoco"),
    EnvFamily("minigrid", package="minigrid", extra="minigrid", id_prefixes=("minigrid", "babyai")),
    EnvFamily("mpe2", package="mpe2", extra="multiagent"),
    EnvFamily("pettingzoo", package="pettingzoo", extra="multiagent"),
)
FAMILIES = (*BUILT_IN, ATARI, DOOM, FOOTBALL, FORAGING, WAREHOUSE, *_PACKAGES)
BUILT_IN_IDS = frozenset(id for family in FAMILIES for id in family.rules)


def register_builtins() -> None:
    """Register the built-in ids with Gymnasium, without loading TensorFlow."""
    for family in FAMILIES:
        family.register()
