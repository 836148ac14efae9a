"""Which environments of several agents have in-graph rules. This loads no TensorFlow."""

from typing import Any

import gymnasium as gym
import numpy as np

from tf_agents_lite.envs.definition import Twin

_LINE_GAME = "tf_agents_lite.envs.builtin.board_games:LineGame"
GAMES = {
    "classic/tictactoe-v3": Twin(_LINE_GAME, (("player_1", "player_2"), 3, 3, 3, False)),
    "classic/connect_four-v3": Twin(_LINE_GAME, (("player_0", "player_1"), 6, 7, 4, True)),
}
_FORAGING = "tf_agents_lite.envs.builtin.foraging:Foraging"
# Of Foraging's arguments, those that the twin takes or its time limit stands for, and the rest.
_FREE = ("field_size", "players", "max_num_food", "sight", "force_coop", "max_episode_steps")
_FIXED: dict[str, Any] = {
    "min_player_level": 1,
    "max_player_level": 2,
    "min_food_level": 1,
    "max_food_level": None,
    "grid_observation": False,
    "penalty": 0,
}


def twin_of(id: str) -> Twin | None:
    """Return the rules of the environment that `id` makes without arguments, if we have them."""
    if (spec := gym.registry.get(id)) is None:
        return GAMES.get(id)
    if spec.entry_point != "lbforaging.foraging:ForagingEnv" or spec.additional_wrappers:
        return None
    rest = {name: value for name, value in spec.kwargs.items() if name not in _FREE}
    if rest.keys() != _FIXED.keys() or not all(np.array_equal(rest[k], _FIXED[k]) for k in rest):
        return None
    (rows, columns), *others, _ = (spec.kwargs[name] for name in _FREE)
    return Twin(_FORAGING, (rows, *others)) if rows == columns else None
