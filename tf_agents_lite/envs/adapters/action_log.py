"""Keeps the actions of unfinished trials (usually one episode), for a resumed run to repeat.

Pickling is no alternative: it would run code on load, and Box2D, MuJoCo and Atari environments
pickle without complaint into fresh ones.
"""

import json
from collections import deque
from collections.abc import Callable, Sequence

import numpy as np

from tf_agents_lite.envs.adapters.group import RngState, Trial, to_json_array
from tf_agents_lite.spaces import Arrays, under


class ActionLog:
    """The last `limit` steps of all environments, and how each one's trial began."""

    def __init__(self, limit: int, episodes_per_trial: int) -> None:
        self._per_trial = episodes_per_trial
        self._ended: list[int] = []  # episodes, within each environment's trial
        self._steps: deque[tuple[Arrays, np.ndarray]] = deque(maxlen=limit)
        self._clock = 0
        self._seeds: Sequence[int] = ()
        self._rng_states: list[RngState | None] = []
        self._starts: list[int] = []

    def begin(self, seeds: Sequence[int]) -> None:
        self._seeds, self._rng_states = seeds, [None] * len(seeds)
        self._starts, self._ended = [self._clock] * len(seeds), [0] * len(seeds)

    def add(self, actions: Arrays, rewards: np.ndarray, rng_states: list[RngState | None]) -> None:
        self._steps.append((actions, rewards))
        self._clock += 1
        for row, rng_state in enumerate(rng_states):
            if rng_state is not None:
                self._ended[row] = (self._ended[row] + 1) % self._per_trial
                if self._ended[row] == 0:
                    self._rng_states[row], self._starts[row] = rng_state, self._clock

    def snapshot(self, own_states: Sequence[Arrays | None]) -> Callable[[], Arrays]:
        lengths = [self._clock - start for start in self._starts]
        while len(self._steps) > max(lengths):
            self._steps.popleft()
        steps = list(self._steps)
        is_complete = bool(self._steps.maxlen) and len(steps) == max(lengths)
        header = {"seeds": self._seeds, "origins": list(self._rng_states), "lengths": lengths}
        header["ended"] = list(self._ended)

        def arrays() -> Arrays:
            saved = {"header": to_json_array(header)}
            for row, state in enumerate(own_states):
                saved |= {f"state/{row}/{name}": array for name, array in (state or {}).items()}
            if is_complete:
                saved["rewards"] = np.reshape([reward for _, reward in steps], (-1, len(lengths)))
                for name in steps[0][0] if steps else ():
                    saved[f"actions/{name}"] = np.stack([action[name] for action, _ in steps])
            return saved

        return arrays

    def restore(self, saved: Arrays, blank_actions: Arrays) -> list[Trial] | None:
        """Load a snapshot and return its trials, or None if it lacks some of their actions."""
        header = json.loads(str(saved["header"]))
        seeds, lengths = header["seeds"], header["lengths"]
        states = [under(f"state/{row}", saved) or None for row in range(len(seeds))]
        limit = self._steps.maxlen or -1
        if not all(states) and ("rewards" not in saved or max(lengths) > limit):
            return None
        rewards = saved.get("rewards", np.zeros((0, len(seeds)), np.float32))
        actions = under("actions", saved) or blank_actions
        self._steps.clear()
        for step, reward in enumerate(rewards):
            self._steps.append(({name: array[step] for name, array in actions.items()}, reward))
        self._seeds, self._rng_states, self._ended = seeds, header["origins"], header["ended"]
        self._starts = [self._clock - length for length in lengths]
        trials = []
        for row, length in enumerate(lengths):
            own = np.s_[len(rewards) - length :, row]
            taken = {name: array[own] for name, array in actions.items()}
            start = (seeds[row], self._rng_states[row], self._per_trial)
            trials.append(Trial(*start, taken, rewards[own], self._ended[row], states[row]))
        return trials
