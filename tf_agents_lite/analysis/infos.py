"""What an evaluation reports of the environment's `info`: its costs, and the keys of `log_info`."""

from collections.abc import Sequence

import numpy as np

from tf_agents_lite.analysis.statistics import half_interval, interval_around
from tf_agents_lite.config.fields import Values
from tf_agents_lite.data import COST, Trajectory
from tf_agents_lite.errors import notice
from tf_agents_lite.training.collector import CollectorState


class InfoSums:
    """An observer that totals the numbers under `keys` over each episode."""

    def __init__(self, keys: Sequence[str], episodes_per_trial: int) -> None:
        self.keys = list(dict.fromkeys(keys))
        self._per_trial = episodes_per_trial
        self._ended: np.ndarray | int = 0  # episodes of each copy
        # For each step that counts: its copy, which of that copy's episodes, and its numbers.
        self._rows: list[np.ndarray] = []

    def __call__(self, _: CollectorState, steps: Trajectory, counts: np.ndarray) -> None:
        if self.keys:
            episode = self._ended + np.cumsum(steps.done, 0) - steps.done
            copy = np.broadcast_to(np.arange(counts.shape[1]), counts.shape)
            columns = [copy, episode, *(steps.info[key] for key in self.keys)]
            self._rows.append(np.stack(columns, -1)[counts & steps.is_real])
            self._ended = self._ended + steps.done.sum(0)

    def figures(self) -> Values:
        """Under `info`, each key's mean at a step and its total in an episode."""
        if not self.keys:
            return {}
        rows = np.concatenate(self._rows)
        episodes, places = np.unique(rows[:, :2], axis=0, return_inverse=True)
        trials = episodes[:, 0] + len(episodes) * (episodes[:, 1] // self._per_trial)
        found: Values = {}
        of_cost: Values = {}
        for key, values in zip(self.keys, rows[:, 2:].T, strict=True):
            is_given = np.isfinite(values)
            if not is_given.any():
                notice(f"The environment's info never had {key!r}, so it is not reported.")
                continue
            totals = np.bincount(places, np.where(is_given, values, 0))
            total, half = float(totals.mean()), half_interval(totals, trials)
            found[key] = {
                "mean": float(values[is_given].mean()),
                "total": total,
                "total_ci95": half,
            }
            if key == COST and is_given.all():
                of_cost = {"mean_cost": total, "cost_ci95": half}
                of_cost["cost_interval"] = interval_around(total, half)
            elif key == COST:
                notice("Some steps gave no finite info['cost'], so an episode's is not known.")
        return {"info": found} | of_cost
