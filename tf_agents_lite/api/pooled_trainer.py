"""The run in a worker of `--seeds` or `tune`."""

import math
import pickle
from collections.abc import Mapping

import gymnasium as gym

from tf_agents_lite.api.trainer import OneShotTrainer
from tf_agents_lite.backend import runtime
from tf_agents_lite.backend.processes.main import report_progress
from tf_agents_lite.config.fields import Given, Values
from tf_agents_lite.envs.families import BUILT_IN_IDS
from tf_agents_lite.envs.registry import has_users_rules
from tf_agents_lite.training.progress import Progress

_REPORT_SECONDS = 0.2


class PooledTrainer(OneShotTrainer):
    """Lives in a worker of a `RunPool`. `objects` makes fresh copies of the env and the encoder."""

    _mean_return: float | None = None
    _reported_at = -math.inf

    def __init__(self, objects: bytes, given: Mapping[str, Given]) -> None:
        self._make_objects = pickle.loads(objects)
        super().__init__(given, [self._report], *self._make_objects())

    def learn_until(self, steps: int) -> tuple[bool, float | None]:
        """Return whether the run has ended, and the mean of its last training episodes."""
        if self.run is None and steps > self.timesteps:
            self.learn(steps - self.timesteps)
        return self.run is not None, self._mean_return

    def finish(self) -> Values | None:
        self.learn()
        return self.run.summary if self.run else None

    def score(self, seed: int, episodes: int | None) -> tuple[float, float | None]:
        """Return the mean return, and under a limit the mean cost."""
        env, _ = self._make_objects()
        with self._signals, self._signals.allowed():
            result = self.evaluate(env=env, seed=seed, num_episodes=episodes, baselines=False)
        return float(result["mean_return"]), result["mean_cost"] if "cost_limit" in result else None

    def runs_users_code(self) -> bool:
        """Whether the user's own module, class or object has a part in this run."""
        env_def = self._plan.env_def
        registered = gym.registry.get(env_def.name)
        is_imported = registered is None or isinstance(registered.entry_point, str)
        is_given = (
            self._env is not None or self._encoder is not None or has_users_rules(env_def.name)
        )
        is_installed = is_imported or env_def.name in BUILT_IN_IDS
        return is_given or not (is_installed and runtime.runs_only_installed_code())

    def _report(self, progress: Progress) -> None:
        self._mean_return = progress.mean_return
        # Each report wakes the parent, which takes a core from the runs.
        is_last = progress.timesteps >= progress.budget
        if is_last or progress.seconds >= self._reported_at + _REPORT_SECONDS:
            self._reported_at = progress.seconds
            figures = (progress.mean_return, progress.rating)
            report_progress((progress.timesteps, progress.budget, *figures))
