"""What `set_attr` has set, in a form that a checkpoint can hold and that runs no code on load."""

import ast
from collections.abc import Sequence
from typing import Any

import numpy as np

from tf_agents_lite.config.env_arguments import holds_path_or_command
from tf_agents_lite.envs.adapters.requests import Request, answer

Literal = tuple[str, str]  # a value as Python writes it, and its NumPy type if it has one


def written(values: Sequence[Any]) -> list[Literal]:
    return [
        (repr(x.tolist()), x.dtype.str) if isinstance(x, np.ndarray | np.generic) else (repr(x), "")
        for x in values
    ]


def held(env: Any, name: str) -> list[Literal]:
    """Return the present value of one environment's attribute."""
    return written([answer(env, Request("get_attr", name, (), {}))])


def read(name: str, literals: Sequence[Literal]) -> list[Request]:
    """Raises a `ValueError` unless the values are numbers, plain words or collections of them.

    The run may be a stranger's, so no path or command in it is given to the environment.
    """
    if name.startswith("__"):
        raise ValueError(name)
    try:
        return [Request("set_attr", name, (_value(*literal),), {}) for literal in literals]
    except (SyntaxError, TypeError) as error:
        raise ValueError(name) from error


def _value(text: str, dtype: str) -> Any:
    tree = ast.parse(text, mode="eval")
    constants = [node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)]
    if any(isinstance(x, bytes) for x in constants) or holds_path_or_command({"": constants}):
        raise ValueError(text)
    value = ast.literal_eval(tree)
    return np.array(value, dtype)[()] if dtype else value
