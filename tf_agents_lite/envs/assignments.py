"""What `set_attr` has set, in a form that a checkpoint can hold and that runs no code on load."""

import ast
import contextlib
import zlib
from collections.abc import Collection, Sequence

import numpy as np

from tf_agents_lite.config.trust import holds_path_or_command
from tf_agents_lite.envs.requests import Request, answer
from tf_agents_lite.errors import notice

Literal = tuple[str, str]  # a value as Python writes it, and its NumPy type if it has one
Assigned = dict[str, list[Literal]]  # each copy's value, by attribute
_MOST_ELEMENTS = 10_000


def written(values: Sequence[object]) -> list[Literal]:
    return [_literal(value) for value in values]


def _literal(value: object) -> Literal:
    if not isinstance(value, np.ndarray | np.generic):
        return repr(value), ""
    if value.size > _MOST_ELEMENTS:  # this tells it from another, and cannot be read back
        return f"<{zlib.crc32(value.tobytes())}>", ""
    return repr(value.tolist()), value.dtype.str


def held(env: object, name: str) -> list[Literal]:
    """Return the present value of one environment's attribute."""
    return written([answer(env, Request("get_attr", name))])


def as_requests(assigned: Assigned) -> tuple[list[Request], ...]:
    """Return a batch for each attribute whose values are numbers, plain words or collections of
    them. The run may be a stranger's, so no path or command in it reaches the environment."""
    batches = []
    for name, literals in assigned.items():
        with contextlib.suppress(SyntaxError, TypeError, ValueError):
            batches.append([Request("set_attr", name, (_value(*x),)) for x in literals])
    return tuple(batch for batch in batches if batch and not batch[0].name.startswith("__"))


def mention_lost(names: Collection[str]) -> None:
    if names:
        notice(
            "The run may now differ from one that was never stopped: the environment's "
            f"{', '.join(sorted(names)[:5])} could not be restored. Set again what set_attr had "
            "set, and keep other state with save_state() and load_state(state)."
        )


def _value(text: str, dtype: str) -> object:
    tree = ast.parse(text, mode="eval")
    constants = [node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)]
    if any(isinstance(x, bytes) for x in constants) or holds_path_or_command({"": constants}):
        raise ValueError(text)
    value = ast.literal_eval(tree)
    return np.array(value, dtype)[()] if dtype else value
