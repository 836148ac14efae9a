"""Keeps the actions of unfinished trials, for a resumed run to repeat."""

import json
from collections import deque
from collections.abc import Callable, Sequence

import numpy as np

from tf_agents_lite.envs.host.trials import CopyState, Trial, to_json_array
from tf_agents_lite.spaces import Arrays, under

# The header's name for each field of `CopyState`.
_KEYS = {name: name for name in CopyState._fields if name != "own_state"}
_KEYS |= {"seed": "seeds", "rng_state": "origins", "steps": "lengths"}


class ActionLog:
    """The last `limit` steps of all environments."""

    def __init__(self, limit: int) -> None:
        self._steps: deque[tuple[Arrays, np.ndarray]] = deque(maxlen=limit)

    def add(self, actions: Arrays, rewards: np.ndarray) -> None:
        self._steps.append((actions, rewards))

    def snapshot(self, states: Sequence[CopyState]) -> Callable[[], Arrays]:
        longest = max((state.steps for state in states), default=0)
        while len(self._steps) > longest:
            self._steps.popleft()
        steps = list(self._steps)
        is_complete = bool(self._steps.maxlen) and len(steps) == longest

        def arrays() -> Arrays:
            header = {key: [getattr(x, name) for x in states] for name, key in _KEYS.items()}
            saved = {"header": to_json_array(header)}
            for row, state in enumerate(states):
                saved |= {f"state/{row}/{name}": x for name, x in (state.own_state or {}).items()}
            if is_complete:
                saved["rewards"] = np.reshape([reward for _, reward in steps], (-1, len(states)))
                for name in steps[0][0] if steps else ():
                    saved[f"actions/{name}"] = np.stack([action[name] for action, _ in steps])
            return saved

        return arrays

    def restore(self, saved: Arrays, blank_actions: Arrays) -> list[Trial]:
        """Load a snapshot, and return its trials."""
        header, rewards = json.loads(str(saved["header"])), saved.get("rewards")
        if rewards is not None and len(rewards) > (self._steps.maxlen or -1):
            rewards = None
        actions = under("actions", saved) or blank_actions
        self._steps.clear()
        for step, reward in enumerate(() if rewards is None else rewards):
            self.add({name: array[step] for name, array in actions.items()}, reward)
        trials = []
        for row in range(len(header["seeds"])):
            fields = {name: header[key][row] for name, key in _KEYS.items() if key in header}
            state = CopyState(**fields, own_state=under(f"state/{row}", saved) or None)
            if rewards is None:
                trials.append(Trial(state, {}, None))
                continue
            own = np.s_[len(rewards) - state.steps :, row]
            trials.append(Trial(state, {name: x[own] for name, x in actions.items()}, rewards[own]))
        return trials
