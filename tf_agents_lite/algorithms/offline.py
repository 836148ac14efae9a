"""The base of algorithms that learn from recorded episodes, with or without an environment."""

import dataclasses
import math
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import numpy as np

from tf_agents_lite.algorithms.base import NeuralAlgorithm
from tf_agents_lite.config.fields import Values, fields_of, setting
from tf_agents_lite.config.logs import FRAME, EpisodeSettings, source_of
from tf_agents_lite.envs.definition import EnvDefinition, EnvFamily
from tf_agents_lite.envs.matched import for_columns
from tf_agents_lite.errors import InputError
from tf_agents_lite.logs import demonstrations
from tf_agents_lite.logs.episodes import CHECKSUM, Episodes
from tf_agents_lite.spaces import Arrays

_EVALUATIONS = 5  # at most
_EVALUATION_SHARE = 0.06  # of the budget, if episodes are as long as the recorded ones
_NEED_AN_ENVIRONMENT = (
    "env_kwargs", "max_episode_steps", "test_env", "max_episodes", "target_return", "eval_episodes",
    "eval_clips", "eval_interval",
)  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class LoggedTask(EnvDefinition):
    """The episodes to learn from, and the environment to be evaluated in, if there is one."""

    episodes: Episodes


@dataclass(frozen=True)
class OfflineAlgorithm(EpisodeSettings, NeuralAlgorithm):
    """Learning from recorded episodes"""

    is_offline = True

    # fmt: off
    demonstrations: str | None = setting(
        None, "In place of logged_data: an .npz file to learn from, or minari:ID for a local "
        "Minari data set.", movable=True, main=True)
    validation_share: float = setting(
        0.1, "The share of the episodes that are held out, to judge the policy by.",
        low=0, high=0.9)
    # fmt: on

    def task(
        self, find_env: Callable[[], EnvDefinition], has_env: bool, logged_data: object
    ) -> LoggedTask:
        if (self.logged_data is None) == (self.demonstrations is None):
            raise InputError(
                f"{self.algo} needs either --logged_data=FILE.csv, or --demonstrations=FILE.npz, "
                "which the command record writes."
            )
        env_def = find_env() if has_env else None
        if env_def and env_def.spec.agents:
            raise InputError(f"{env_def.name} has several agents, which {self.algo} cannot train.")
        path = self.demonstrations or str(self.logged_data)
        if self.demonstrations or demonstrations.are_demonstrations(path):
            spec = env_def.spec if env_def else demonstrations.spec_of(path)
            arrays = demonstrations.read_for_training(path, spec, self.allowed_actions)
            episodes = Episodes.of_demonstrations(path, spec, arrays)
        else:
            episodes = self._read_table(logged_data)
            env_def = env_def and for_columns(env_def, episodes.spec)
        env_def = env_def or EnvDefinition(
            Path(path).name, _no_environment, episodes.spec, EnvFamily(), can_be_made=False
        )
        known = {x.name: getattr(env_def, x.name) for x in dataclasses.fields(EnvDefinition)}
        return LoggedTask(**known, episodes=episodes)

    def held_out(self, episodes: Episodes) -> np.ndarray:
        """`[E]`: flags of the episodes that are not learned from."""
        return episodes.held_out(self.validation_share)

    def derived_defaults(self, env_def: EnvDefinition, given: Container[str]) -> Values:
        values = super().derived_defaults(env_def, given)
        if not env_def.can_be_made:
            return values | {"eval_interval": 0}
        if self.eval_interval is None:
            values |= self._evaluations(episodes_of(env_def), given)
        return values

    def check_settings(self, env_def: EnvDefinition) -> None:
        if self.end_on_life_loss:
            raise InputError("end_on_life_loss cannot apply: recorded steps hold only the rewards.")
        if self.allowed_actions and env_def.spec.columns:
            raise InputError("allowed_actions cannot apply: a log's policy has the log's actions.")
        fields = fields_of(type(self))
        for name in () if env_def.can_be_made else _NEED_AN_ENVIRONMENT:
            if (value := vars(self)[name]) and value != fields[name].default:
                raise InputError(f"{name} cannot apply: it needs an environment, as --env_name.")
        if not self.eval_interval and (self.max_episodes or self.target_return is not None):
            raise InputError(
                f"{self.algo}'s only episodes are those of evaluations, so give --eval_interval."
            )
        super().check_settings(env_def)

    def startup_notices(self, env_def: EnvDefinition) -> list[str]:
        log = episodes_of(env_def)
        notices = [*super().startup_notices(env_def), *log.warnings]
        if not log.flags_ends and np.mean(log.lengths == log.lengths.max()) < 0.5:
            notices.append(
                "The episodes differ in length, and all count as cut short. If some came to an "
                "end, flag their last rows in a column named terminated."
            )
        return notices

    def describe_task(self, env_def: EnvDefinition) -> list[str]:
        return episodes_of(env_def).describe(self.held_out(episodes_of(env_def)))

    def check_resume(self, saved: Mapping, arrays: Arrays, env_def: EnvDefinition) -> None:
        name = "demonstrations" if self.demonstrations else "logged_data"
        now, before = vars(self)[name], saved["demonstrations"] or saved["logged_data"]
        is_same = np.array_equal(episodes_of(env_def).checksum, arrays[CHECKSUM])
        # Changed demonstrations have the same spaces, but a table's follow from what it holds.
        if not is_same and (now != before or env_def.spec.columns):
            raise InputError(
                f"{name}: {now} does not hold what {before} did. Name that file, wherever it is "
                "now, or start a new run."
            )

    def _read_table(self, table: object) -> Episodes:
        from tf_agents_lite.logs import episode_tables  # which needs pandas

        if isinstance(table := source_of(table), str) and table == FRAME:
            raise InputError("This run learned from a DataFrame. Pass it as logged_data again.")
        opened = episode_tables.open_table(table, self)
        return episode_tables.read_episodes(opened, self)

    def _evaluations(self, episodes: Episodes, given: Container[str]) -> dict[str, int]:
        """They make its learning curve, so there are as many as its share of steps allows."""
        count, played = _EVALUATIONS, self.eval_episodes
        if self.max_episodes is None and self.target_return is None:  # which ask for evaluations
            # Each is played twice: with the most likely actions, and with sampled ones.
            fitting = int(_EVALUATION_SHARE * self.max_timesteps / episodes.lengths.mean() / 2)
            played = played if "eval_episodes" in given else min(played, fitting)
            if not played:
                return {"eval_interval": 0}
            count = min(count, max(1, fitting // played))
        return {"eval_interval": math.ceil(self.total_updates / count), "eval_episodes": played}


def episodes_of(env_def: EnvDefinition) -> Episodes:
    assert isinstance(env_def, LoggedTask)
    return env_def.episodes


def _no_environment(**_: object) -> NoReturn:
    raise InputError("This run learns from a log, and has no environment. Name one as --env_name.")
