"""The settings of contextual bandits, and of learning from a log or judging by one."""

from dataclasses import dataclass

from tf_agents_lite.config.fields import setting
from tf_agents_lite.config.needs import flag

# fmt: off


@dataclass(frozen=True)
class LogSettings:
    """A bandit's log"""

    logged_data: str | None = setting(
        None, "A CSV, Parquet, JSON Lines or Excel file of past pulls, in place of an environment.",
        main=True)
    action_column: str | None = setting(
        None, "Its column of arms. Default: action, or in eval the run's own.",
        needs=[flag("logged_data")], main=True)
    reward_column: str | None = setting(
        None, "Its column of rewards. Default: reward, or in eval the run's own.",
        needs=[flag("logged_data")], main=True)
    propensity_column: str | None = setting(
        None, "Its column of the chances with which the actions were chosen. Default: propensity, "
        "or in eval the run's own. Without one, eval estimates them.", needs=[flag("logged_data")])
    feature_columns: tuple[str, ...] = setting(
        (), "Its columns that are the context. Default: all the others.",
        needs=[flag("logged_data")])
    count_column: str | None = setting(
        None, "In a log of totals, its column of how many pulls each reward is the sum of.",
        needs=[flag("logged_data")])
    available_column: str | None = setting(
        None, "Its column that lists the arms that could be chosen, as in a|b|c.",
        needs=[flag("logged_data")])
    arm_features: str | None = setting(
        None, "A file with a row for each arm: its name and its features. In eval, it adds the "
        "arms that are new.", needs=[flag("logged_data")])
    column_types: dict[str, str] = setting(
        {}, 'Types for its columns, as in "{store: category}": number, category, ignore, or '
        "decimal_point or decimal_comma for numbers with that mark. Default: what the file "
        "declares, or else what the cells show.", needs=[flag("logged_data")])
