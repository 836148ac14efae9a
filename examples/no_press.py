"""No-press Diplomacy. It needs the AGPL engine `diplomacy`, which you install yourself.

A power sees the board as a graph whose first nodes hold its own units. For each of those it
chooses a node: its own to hold, or a neighbour to move to. A unit that chooses the same node as
an earlier one supports that one. There are no convoys, and a fixed rule retreats and builds.
"""

import functools
from typing import Any

import gymnasium as gym
import numpy as np
from diplomacy import Game, Map
from gymnasium import spaces
from pettingzoo import ParallelEnv

MAP = Map()
POWERS = sorted(MAP.powers)
PROVINCES = sorted({name[:3].upper() for name in MAP.locs} - {"SWI"})
NUMBER = {name: number for number, name in enumerate(PROVINCES)}
BORDERS = {(NUMBER[a], NUMBER.get(b[:3].upper(), -1)) for a in PROVINCES for b in MAP.abut_list(a)}
LINKS = np.array(sorted((a, b) for a, b in BORDERS if a < b))
MOST_UNITS = 17  # one more centre wins
SEA, COAST, CENTRE, OUR_CENTRE, THEIR_CENTRE, OUR_ARMY, OUR_FLEET, THEIR_UNIT, FALL, TIME = range(
    10
)

OBSERVATIONS = spaces.Graph(spaces.Box(0, 1, (10,)), spaces.Discrete(1))
ACTIONS = spaces.MultiDiscrete([len(PROVINCES)] * MOST_UNITS)


def province(place: str) -> int:
    """The number of a place such as `STP/SC`, or of that of a unit such as `F STP/SC`."""
    return NUMBER[place.split()[-1][:3]]


@functools.cache
def moves_of(unit: str) -> dict[int, str]:
    """The places that a unit can move to, with their coasts, by province."""
    kind, place = unit.split()
    near = [name.upper() for name in MAP.locs if name != "SWI"]
    return {province(name): name for name in near if MAP.abuts(kind, place, "-", name)}


class NoPress(ParallelEnv):
    """A step is a spring or a fall. A power's return is the centres that it holds at the end."""

    possible_agents = POWERS

    def __init__(self, years: int = 5) -> None:
        self.turns = 2 * years
        self.terrain = np.zeros((len(PROVINCES), 10), np.float32)
        for column, kind in ((SEA, "WATER"), (COAST, "COAST")):
            self.terrain[:, column] = [MAP.area_type(name) == kind for name in PROVINCES]
        self.terrain[[NUMBER[name] for name in MAP.scs], CENTRE] = 1

    def observation_space(self, agent: str) -> spaces.Space:
        return OBSERVATIONS

    def action_space(self, agent: str) -> spaces.Space:
        return ACTIONS

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        self.game, self.turn, self.agents = Game(), 0, list(POWERS)
        self.paid = dict.fromkeys(POWERS, 0)
        self.nodes: dict[str, np.ndarray] = {}  # each power's provinces, in the order that it sees
        return self._observe()

    def step(self, actions: dict[str, np.ndarray]) -> tuple[dict, ...]:
        for power, action in actions.items():
            self.game.set_orders(power, self._orders(power, action))
        self.game.process()
        while self.game.phase_type in ("R", "A") and not self.game.is_game_done:
            self._retreat_or_build()
        self.turn += 1
        held = {power: len(self.game.get_centers(power)) for power in POWERS}
        rewards, self.paid = {power: held[power] - self.paid[power] for power in POWERS}, held
        is_over = self.turn == self.turns or self.game.is_game_done
        self.agents = [] if is_over else self.agents
        seen, infos = self._observe()
        return seen, rewards, dict.fromkeys(POWERS, is_over), dict.fromkeys(POWERS, False), infos

    def _units(self, power: str) -> list[str]:
        return sorted(self.game.get_units(power))[:MOST_UNITS]

    def _orders(self, power: str, action: np.ndarray) -> list[str]:
        units = self._units(power)
        targets = dict(zip(units, self.nodes[power][action], strict=False))
        # What each province's first claimant does, in the words of an order that supports it.
        claims = {province(unit): unit for unit in units if targets[unit] == province(unit)}
        orders = [f"{unit} H" for unit in claims.values()]
        for unit, target in targets.items():
            if target == province(unit):
                continue
            if target in claims:
                orders.append(f"{unit} S {claims[target]}")
            else:
                orders.append(f"{unit} - {moves_of(unit)[target]}")
                claims[target] = f"{unit} - {PROVINCES[target]}"
        return orders

    def _retreat_or_build(self) -> None:
        """Units that must go are left to the engine, which disbands those furthest from home."""
        for name, power in self.game.powers.items():
            if self.game.phase_type == "R":
                orders = [f"{unit} R {min(to)}" for unit, to in power.retreats.items() if to]
            else:
                due, kind = len(power.centers) - len(power.units), "F" if name == "ENGLAND" else "A"
                homes = self.game.get_orderable_locations(name)[: max(due, 0)]
                orders = [f"{kind} {home} B" for home in homes]
            self.game.set_orders(name, orders)
        self.game.process()

    def _observe(self) -> tuple[dict, dict]:
        board = self.terrain.copy()
        board[:, FALL], board[:, TIME] = self.turn % 2, self.turn / self.turns
        for power in self.game.powers.values():
            board[[province(name) for name in power.centers], THEIR_CENTRE] = 1
            board[[province(unit) for unit in power.units], THEIR_UNIT] = 1
        views = {power: self._view(power, board.copy()) for power in POWERS}
        seen = {power: graph for power, (graph, _) in views.items()}
        return seen, {power: {"action_mask": mask} for power, (_, mask) in views.items()}

    def _view(self, power: str, board: np.ndarray) -> tuple[spaces.GraphInstance, np.ndarray]:
        units = self._units(power)
        for name in self.game.get_centers(power):
            board[province(name), [OUR_CENTRE, THEIR_CENTRE]] = 1, 0
        for unit in units:
            board[province(unit), [OUR_ARMY if unit[0] == "A" else OUR_FLEET, THEIR_UNIT]] = 1, 0
        first = [province(unit) for unit in units]
        nodes = self.nodes[power] = np.array([*first, *sorted({*NUMBER.values()} - {*first})])
        node_of = np.argsort(nodes)
        mask = np.eye(MOST_UNITS, len(PROVINCES), dtype=np.int8)  # holding is always allowed
        for row, unit in enumerate(units):
            mask[row, node_of[list(moves_of(unit))]] = 1
        return spaces.GraphInstance(board[nodes], np.zeros(len(LINKS), int), node_of[LINKS]), mask


class OnePower(gym.Env[Any, Any]):
    """One power, drawn for each game, among six that play at random. It is for cloning."""

    observation_space, action_space = OBSERVATIONS, ACTIONS

    def __init__(self, years: int = 5) -> None:
        self.world = NoPress(years)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.power = POWERS[self.np_random.integers(len(POWERS))]
        seen, self.infos = self.world.reset()
        return seen[self.power], self.infos[self.power]

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        masks, power = {k: info["action_mask"] for k, info in self.infos.items()}, self.power
        actions = {k: (x * self.np_random.random(x.shape)).argmax(1) for k, x in masks.items()}
        seen, rewards, is_over, _, self.infos = self.world.step(actions | {power: action})
        return seen[power], rewards[power], is_over[power], False, self.infos[power]


def nearest_centre(observation: spaces.GraphInstance, action_mask: np.ndarray) -> np.ndarray:
    """A scripted player: each unit heads for the nearest centre that is not ours yet."""
    nodes, links = observation.nodes, observation.edge_links
    distance = np.where(nodes[:, CENTRE] > nodes[:, OUR_CENTRE], 0.0, 9.0)
    for _ in range(4):
        np.minimum.at(distance, links.ravel(), distance[links[:, ::-1].ravel()] + 1)
    cost = distance + 0.5 * nodes[:, THEIR_UNIT] + 0.2 * nodes[:, THEIR_CENTRE]
    allowed = np.reshape(action_mask, (MOST_UNITS, -1))
    # A unit that stands on a new centre stays to take it.
    costs = cost - 0.9 * np.eye(*allowed.shape) * (distance == 0)
    return np.where(allowed, costs, np.inf).argmin(1)


gym.register("OnePower-v0", OnePower)
