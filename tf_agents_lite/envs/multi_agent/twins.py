"""Which environments of several agents have in-graph rules. This loads no TensorFlow."""

import re

from tf_agents_lite.envs.definition import Twin

_LINE_GAME = "tf_agents_lite.envs.builtin.board_games:LineGame"
_GAMES = {
    "classic/tictactoe-v3": Twin(_LINE_GAME, (("player_1", "player_2"), 3, 3, 3, False)),
    "classic/connect_four-v3": Twin(_LINE_GAME, (("player_0", "player_1"), 6, 7, 4, True)),
}
_FORAGING = re.compile(r"Foraging(-2s)?-(\d+)x\2-(\d)p-(\d)f(-coop)?-v3")


def twin_of(id: str | None) -> Twin | None:
    """Return the rules of the environment that `id` makes without arguments, if we have them."""
    if found := _FORAGING.fullmatch(id or ""):
        is_near_sighted, side, players, food, is_coop = found.groups()
        sight = 2 if is_near_sighted else int(side)
        arguments = (int(side), int(players), int(food), sight, bool(is_coop))
        return Twin("tf_agents_lite.envs.builtin.foraging:Foraging", arguments)
    return _GAMES.get(id or "")
