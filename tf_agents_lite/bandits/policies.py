"""A `Bandit` or a user's function, as a policy to judge by a log."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tf_agents_lite.bandits.bandit import Bandit
from tf_agents_lite.bandits.evaluation import Policy
from tf_agents_lite.bandits.logs import Log
from tf_agents_lite.errors import InputError, listed
from tf_agents_lite.logs.guessing import in_order
from tf_agents_lite.logs.labels import Labels, Name, column_key
from tf_agents_lite.logs.numerals import pd
from tf_agents_lite.logs.table import Table


def bandit_policy(bandit: Bandit) -> Policy:
    def policy(log: Log, rows: np.ndarray) -> np.ndarray:
        takes_context = bandit.rule.options.get("features")
        context = log.context[rows] if takes_context else np.zeros((len(rows), 0))
        allowed = None if log.available is None else log.available[rows, : len(bandit.arms)]
        if allowed is not None and not allowed.any(1).all():
            raise InputError(
                "In some rows of the log, none of the policy's arms is available. Give it the "
                "others, through arm_features or add_arm, or leave those rows out."
            )
        return bandit.split(context, allowed)

    return policy


def function_policy(function: Callable[..., Any], log: Log, table: Table) -> tuple[Log, Policy]:
    """Ask the function about every row. The log gains any arms that only the function pulls."""
    entries = np.unique(log.rows, return_index=True)[1]  # one for each row
    contexts = _contexts(log, table, entries)
    allowed = np.ones((len(entries), len(log.arms)), bool)
    if log.available is not None:
        allowed = log.available[entries]
    answers = _answers(function, contexts, allowed, log.arms)

    log = log.with_arms([x.item() if isinstance(x, np.generic) else x for x in answers.columns])
    chances = np.zeros((len(entries), len(log.arms)))
    for index, (_, own) in zip(map(Labels(log.arms).find, answers), answers.items(), strict=True):
        chances[:, index] += own.to_numpy(float, na_value=0)
    if (chances < 0).any() or not np.allclose(chances.sum(1), 1, atol=1e-3):
        raise InputError("The function's probabilities must be at least 0, and add up to 1.")
    if log.available is not None:
        chances *= log.available[entries]
    if not (is_possible := chances.any(1)).all():
        raise InputError(
            f"In row {table.rows[log.rows[entries][is_possible.argmin()]]} of {table.name}, the "
            "function chose an arm that was not available. Give it a parameter `available`."
        )
    chances /= chances.sum(1, keepdims=True)
    order = log.rows[entries]
    return log, lambda log, rows: chances[order.searchsorted(log.rows[rows])]


def _contexts(log: Log, table: Table, entries: np.ndarray) -> pd.DataFrame:
    """What was known before each action. Text that stands for numbers is read as in training."""
    numbers = {
        column_key(column.name): values[entries]
        for column, values in zip(log.context.columns, log.context.values, strict=True)
        if column.categories is None
    }
    rows, cells = log.rows[entries], {}
    for name in log.known_before:
        if column_key(name) in numbers and table[name].dtype.kind == "O":
            cells[name] = numbers[column_key(name)]
        elif table.delimiter is None:
            cells[name] = table[name][rows]
        else:
            codes, values = table.categories(name)
            cells[name] = pd.array(values).take(codes[rows])
    return pd.DataFrame(cells, pd.RangeIndex(len(rows)))


def _answers(
    function: Callable[..., Any], contexts: pd.DataFrame, allowed: np.ndarray, arms: list[Name]
) -> pd.DataFrame:
    """A row of probabilities for each context, in columns that are named after arms."""
    takes_available = "available" in inspect.signature(function).parameters
    if not takes_available and (at_once := _at_once(function, contexts, arms)) is not None:
        return at_once
    names, answers = np.array(arms, object), []
    for (_, row), flags in zip(contexts.astype(object).iterrows(), allowed, strict=True):
        answer = function(row, **({"available": names[flags].tolist()} if takes_available else {}))
        if isinstance(answer, Mapping | pd.Series):
            answers.append(dict(answer.items()))
        elif np.size(answer) == 1 and answer is not None:
            answers.append({np.asarray(answer).item(): 1.0})
        elif np.size(answer) == len(arms) and np.asarray(answer).dtype.kind in "biuf":
            answers.append(dict(zip(in_order(arms), np.ravel(answer), strict=True)))
        else:
            raise InputError(
                f"For a row of context, the function returned {answer!r:.80}. It must return one "
                f"of the arms, such as {listed(map(repr, arms[:3]))}, or a dict of their "
                "probabilities."
            )
    return pd.DataFrame(answers)


def _at_once(
    function: Callable[..., Any], contexts: pd.DataFrame, arms: list[Name]
) -> pd.DataFrame | None:
    """As `_answers`, from one call. None if the function is not one of whole DataFrames."""
    try:
        answer = function(contexts.copy())
        shape = np.shape(answer)
    except Exception:  # if it is no function of a row either, that call reports the error
        return None
    if isinstance(answer, pd.Series | pd.DataFrame) and len(answer) == len(contexts):
        labels = answer.index.get_level_values(-1)  # `groupby` puts its keys before them
        if labels.is_unique and labels.isin(contexts.index).all():
            answer = answer.iloc[labels.argsort()]
    if shape == (len(contexts),) and not pd.isna(np.asarray(answer)).any():
        return pd.get_dummies(np.asarray(answer))
    if shape == (len(contexts), len(arms)) and not isinstance(answer, pd.DataFrame):
        answer = pd.DataFrame(answer, columns=in_order(arms))
    is_table = isinstance(answer, pd.DataFrame) and len(answer) == len(contexts)
    return answer if is_table and np.allclose(answer.sum(axis=1), 1, atol=1e-3) else None
