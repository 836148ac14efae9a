"""The settings of learning from a log, or of judging by one."""

from dataclasses import dataclass

from tf_agents_lite.config.fields import setting
from tf_agents_lite.config.needs import flag

FRAME = "DataFrame"  # what the settings say in place of one
_LOG = [flag("logged_data")]


class Frame(str):
    """Stands for a DataFrame among the settings, which are plain values, and holds it."""

    data: object

    @classmethod
    def of(cls, data: object) -> "Frame":
        frame = cls(FRAME)
        frame.data = data
        return frame


def source_of(value: object) -> object:
    """The path or the DataFrame that was given for a setting."""
    return value.data if isinstance(value, Frame) else value


# fmt: off


@dataclass(frozen=True)
class TableSettings:
    """A log"""

    logged_data: str | None = setting(
        None, "A CSV, Parquet, JSON Lines or Excel file of past pulls or steps, in place of an "
        "environment.", movable=True, main=True)
    action_column: str | None = setting(
        None, "Its column of actions; for episodes, also several, as in mode,level. Default: "
        "action, or in eval the run's own.", needs=_LOG, main=True)
    reward_column: str | None = setting(
        None, "Its column of rewards. Default: reward, or in eval the run's own.",
        needs=_LOG, main=True)
    feature_columns: tuple[str, ...] = setting(
        (), "Its columns that are the context or the observation. Default: all the others.",
        needs=_LOG)
    column_types: dict[str, str] = setting(
        {}, 'Types for its columns, as in "{store: category}": number, category, ignore, or '
        "decimal_point or decimal_comma for numbers with that mark. Default: what the file "
        "declares, or else what the cells show.", needs=_LOG)


@dataclass(frozen=True)
class LogSettings(TableSettings):
    """A bandit's log"""

    propensity_column: str | None = setting(
        None, "Its column of the chances with which the actions were chosen. Default: propensity, "
        "or in eval the run's own. Without one, eval estimates them.", needs=_LOG)
    count_column: str | None = setting(
        None, "In a log of totals, its column of how many pulls each reward is the sum of.",
        needs=_LOG)
    available_column: str | None = setting(
        None, "Its column that lists the arms that could be chosen, as in a|b|c.", needs=_LOG)
    arm_features: str | None = setting(
        None, "A file with a row for each arm: its name and its features. In eval, it adds the "
        "arms that are new.", needs=_LOG)


@dataclass(frozen=True)
class EpisodeSettings(TableSettings):
    """A log of episodes"""

    episode_column: str | None = setting(
        None, "Its column that says which episode a row belongs to. Default: episode, or in eval "
        "the run's own, as for the next three.", needs=_LOG, main=True)
    step_column: str | None = setting(
        None, "Its column of step numbers or times, which puts rows in order and shows gaps. "
        "Default: one named step, t, timestamp or the like, if there is one.", needs=_LOG)
    terminated_column: str | None = setting(
        None, "Its column that flags the last row of an episode that came to an end, and was not "
        "just cut short. Default: terminated, terminal or done, if there is one.", needs=_LOG)
    cost_column: str | None = setting(
        None, "Its column of costs, for cost_limit. Default: cost, if there is one.", needs=_LOG)
