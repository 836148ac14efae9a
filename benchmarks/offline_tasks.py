"""Five small tasks, each with logs and policies whose true returns can be simulated.

States, observations and actions are dicts of arrays with a row for each episode. A policy also
takes a single row. The seed draws the policies' settings and every log.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

Row = dict[str, Any]
Policy = Callable[[Row], Row]
Random = np.random.Generator


class Task:
    steps: int
    hidden: tuple[str, ...] = ()

    def __init__(self, random: Random) -> None:
        self.random = random

    def start(self, count: int) -> Row:
        raise NotImplementedError

    def step(self, state: Row, action: Row, t: int) -> tuple[Row, np.ndarray, Any]:
        """Return the next state, the reward, and whether the episode has terminated."""
        raise NotImplementedError

    def rule(self, knob: float, row: Row) -> Row:
        """A family of policies. Logs are made with knobs near 0, and others lie within -1 and 1."""
        raise NotImplementedError

    def explore(self, action: Row, amount: float) -> Row:
        raise NotImplementedError

    def play(self, policy: Policy, count: int) -> tuple[np.ndarray, list[Row]]:
        """Return each episode's return, and the columns of each step."""
        state, is_playing, returns, steps = self.start(count), np.ones(count, bool), 0.0, []
        for t in range(self.steps):
            seen = {name: x for name, x in state.items() if name not in self.hidden}
            state, reward, ends = self.step(state, action := policy(seen), t)
            row = {"episode": np.arange(count), **seen, **action, "reward": reward}
            row["terminated"] = ends & is_playing
            steps.append({name: x[is_playing] for name, x in row.items()})
            returns += reward * is_playing
            is_playing = is_playing & ~row["terminated"]
        return returns, steps

    def noise(self, like: Any, size: float) -> np.ndarray:
        return self.random.normal(0, size, np.shape(like))

    def sometimes(self, action: np.ndarray, choices: Any, chance: float) -> np.ndarray:
        is_random = self.random.random(np.shape(action)) < chance
        return np.where(is_random, self.random.choice(choices, np.shape(action)), action)


class Building(Task):
    """A name and a number as its action, a hidden temperature, and prices that follow the clock."""

    steps, hidden = 96, ("walls", "weather")

    def start(self, count: int) -> Row:
        air, walls = self.random.normal(19.5, 0.7, (2, count))
        state = {"air": air, "walls": walls, "stored": 0 * air}
        return self._at(state | {"weather": self.random.normal(4, 1.5, count)}, 0)

    def _at(self, state: Row, t: int) -> Row:
        turn, weather = 2 * np.pi * t / self.steps, state["weather"]
        price = 0.25 - 0.1 * np.cos(2 * turn) + self.noise(weather, 0.03)
        return state | {"outside": weather - 3 * np.cos(turn), "price": price}

    def step(self, state: Row, action: Row, t: int) -> tuple[Row, np.ndarray, Any]:
        air, walls, stored = state["air"], state["walls"], state["stored"]
        wanted = 0.5 * (action["mode"] == "charge") - 0.5 * (action["mode"] == "discharge")
        flow = np.clip(wanted, -stored, 4 - stored)
        air = air + action["level"] - 0.025 * (air - state["outside"]) - 0.15 * (air - walls)
        air += self.noise(air, 0.05)
        bill = state["price"] * (action["level"] + flow) + 0.01 * abs(flow)
        after = {"air": air, "walls": walls + 0.03 * (air - walls), "stored": stored + flow}
        return self._at(state | after, t + 1), -bill - 0.05 * (air - 20.5) ** 2, False

    def rule(self, knob: float, row: Row) -> Row:
        band, price = 0.11 - 0.04 * knob, row["price"]
        mode = np.where(
            price < 0.25 - band, "charge", np.where(price > 0.25 + band, "discharge", "hold")
        )
        return {"mode": mode, "level": np.clip(0.4 + 0.3 * (19.5 + 0.6 * knob - row["air"]), 0, 1)}

    def explore(self, action: Row, amount: float) -> Row:
        mode = self.sometimes(action["mode"], ["charge", "discharge", "hold"], 0.4 * amount)
        level = np.clip(action["level"] + self.noise(mode, 0.22 * amount), 0, 1)
        return {"mode": mode, "level": level}


class Inventory(Task):
    """Orders of whole units, with lost sales and a demand that rises at the weekend."""

    steps = 28

    def start(self, count: int) -> Row:
        return {"stock": self.random.integers(0, 8, count), "weekday": np.zeros(count, int)}

    def step(self, state: Row, action: Row, t: int) -> tuple[Row, np.ndarray, Any]:
        stock = np.minimum(state["stock"] + action["order"], 20)
        sold = np.minimum(stock, self.random.poisson(3 + 2 * (state["weekday"] > 4)))
        reward = 2 * sold - action["order"] - 0.15 * (stock - sold) - (action["order"] > 0)
        return {"stock": stock - sold, "weekday": (state["weekday"] + 1) % 7}, reward, False

    def rule(self, knob: float, row: Row) -> Row:
        return {"order": np.clip(round(5 + 3 * knob) - row["stock"], 0, 8)}

    def explore(self, action: Row, amount: float) -> Row:
        return {"order": self.sometimes(action["order"], 9, 0.5 * amount)}


class Machine(Task):
    """Wear is read by a noisy sensor, and a breakdown ends the episode."""

    steps, hidden = 60, ("wear",)

    def start(self, count: int) -> Row:
        return self._read(self.random.uniform(0, 0.3, count))

    def _read(self, wear: np.ndarray) -> Row:
        load = self.random.uniform(0.5, 1.5, len(wear))
        return {"wear": wear, "vibration": wear + self.noise(wear, 0.05), "load": load}

    def step(self, state: Row, action: Row, t: int) -> tuple[Row, np.ndarray, Any]:
        speed = 1.0 * (action["do"] == "fast") + 0.6 * (action["do"] == "slow")
        wear = (state["wear"] + 0.08 * state["load"] * speed**2) * (speed > 0)
        breaks = self.random.random(len(wear)) < 0.15 * wear**3
        return self._read(wear), speed * state["load"] - 0.5 * (speed == 0) - 3 * breaks, breaks

    def rule(self, knob: float, row: Row) -> Row:
        running = np.where(row["load"] > 1 - 0.4 * knob, "fast", "slow")
        return {"do": np.where(row["vibration"] > 0.6 - 0.2 * knob, "repair", running)}

    def explore(self, action: Row, amount: float) -> Row:
        return {"do": self.sometimes(action["do"], ["fast", "slow", "repair"], 0.35 * amount)}


class Cart(Task):
    """Two thrusts steer it home. Its wheels slip beyond a thrust that timid logs never reach."""

    steps = 40

    def start(self, count: int) -> Row:
        x, y = self.random.uniform(-1, 1, (2, count))
        return {"x": x, "y": y, "vx": 0 * x, "vy": 0 * x}

    def step(self, state: Row, action: Row, t: int) -> tuple[Row, np.ndarray, Any]:
        after, slips = {}, np.hypot(action["push_x"], action["push_y"]) > 1.0
        for axis in "xy":
            speed = 0.85 * state[f"v{axis}"] + 0.15 * action[f"push_{axis}"] * ~slips
            speed += self.noise(speed, 0.03)
            after |= {axis: state[axis] + 0.25 * speed, f"v{axis}": speed}
        return after, -np.hypot(after["x"], after["y"]) - 0.5 * slips, False

    def rule(self, knob: float, row: Row) -> Row:
        gain = 0.35 * 1.8**knob
        return {f"push_{x}": np.clip(-gain * (row[x] + row[f"v{x}"]), -1, 1) for x in "xy"}

    def explore(self, action: Row, amount: float) -> Row:
        return {name: np.clip(x + self.noise(x, 0.3 * amount), -1, 1) for name, x in action.items()}


class Clinic(Task):
    """Forty unordered states and four treatments. Only a recovery pays."""

    steps = 60

    def __init__(self, random: Random) -> None:
        super().__init__(random)
        self.moves = random.dirichlet(np.full(40, 0.15), (40, 4)).cumsum(-1)
        self.recovery = random.beta(2, 2, (40, 4))
        self.habit, self.turn = random.integers(4, size=40), random.random(40)

    def start(self, count: int) -> Row:
        return {"state": self.random.integers(40, size=count)}

    def step(self, state: Row, action: Row, t: int) -> tuple[Row, np.ndarray, Any]:
        pair, draws = (
            (state["state"], action["treatment"]),
            self.random.random((3, len(state["state"]))),
        )
        after, ends = (self.moves[pair] > draws[0, :, None]).argmax(1), draws[1] < 0.12
        return {"state": after}, 1.0 * (ends & (draws[2] < self.recovery[pair])), ends

    def rule(self, knob: float, row: Row) -> Row:
        state = row["state"]
        other = (np.sign(knob) * self.recovery[state]).argmax(-1)
        return {"treatment": np.where(self.turn[state] < 0.6 * abs(knob), other, self.habit[state])}

    def explore(self, action: Row, amount: float) -> Row:
        return {"treatment": self.sometimes(action["treatment"], 4, 0.6 * amount)}


class Pair(NamedTuple):
    name: str
    log: pd.DataFrame
    policy: Policy
    is_covered: bool
    truth: float
    logged_truth: float  # the true mean return of the policy that made the log


def pairs(seed: int) -> Iterator[Pair]:
    """For each task, two logs that explore and one that hardly does, each with four policies."""
    for number, kind in enumerate((Building, Inventory, Machine, Cart, Clinic)):
        task = kind(random := np.random.default_rng((seed, number)))
        for amount, rows in ((1.0, 30_000), (1.3, 10_000), (random.choice([0, 0.03]), 20_000)):

            def logger(row: Row, task: Task = task, amount: float = amount) -> Row:
                return task.explore(task.rule(0, row), amount)

            returns, steps = task.play(logger, 10_000)
            length = sum(len(step["episode"]) for step in steps) / 10_000
            log = pd.concat(pd.DataFrame(x) for x in task.play(logger, int(rows / length))[1])
            log = log.sort_values("episode", kind="stable", ignore_index=True)
            is_covered = bool(amount >= 1)
            least, most = (0.1, 1) if is_covered else (0.7, 2)
            for knob in random.uniform(least, most, 4) * [1, -1, 1, -1]:
                policy = functools.partial(task.rule, knob)
                truth = task.play(policy, 10_000)[0].mean()
                name = f"{kind.__name__} {amount:g} {knob:+.2f}"
                yield Pair(name, log, policy, is_covered, truth, returns.mean())
