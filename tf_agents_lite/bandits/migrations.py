"""Brings what an earlier release saved of a `Bandit` up to date. Nothing else knows old formats."""

import sys
from typing import Any

import numpy as np

from tf_agents_lite.spaces import Arrays

FORMAT = 3  # raise it when a rule's options or arrays change, and migrate here

State = tuple[dict[str, Any], Arrays]  # what is JSON, and the arrays


def upgraded(state: State) -> State:
    header, arrays = state
    header = {"spec": None, "arm_columns": [], "available_column": None} | header
    if "squares" in arrays:  # a rule without a context kept only each arm's totals, and its prior
        header["options"] |= {"keeps_prior": True} if "prior" in header["options"] else {}
        pulls, rewards, squares = (arrays.pop(name) for name in ("pulls", "rewards", "squares"))
        scatter = (squares - rewards**2 / np.maximum(pulls, 1)).clip(0)
        arrays["periods"] = np.array([[pulls, rewards, scatter, pulls, *np.zeros((3, len(pulls)))]])
        arrays |= {"is_binary": np.array(np.array_equal(rewards, squares)), "batch": np.array(1.0)}
    if "periods" in arrays:  # the scatter and the credits' squares bound the largest reward
        arrays.setdefault("largest", np.sqrt(arrays["periods"][:, [2, 6]].max()))
    if "moments" in arrays:  # a contextual rule took no totals, and features of any size
        arrays.setdefault("averaged", np.zeros(len(arrays["moments"])))
        arrays.setdefault("bounds", np.outer([-np.inf, np.inf], np.ones(len(arrays["origin"]) - 1)))
    if "encoder" in header["options"]:  # its pulls weighed alike, and its inputs were clipped
        arrays.setdefault("weights", np.tile([1.0, 0.0], (len(arrays["pulls"]), 1)))
        arrays.setdefault("limit", np.array(10.0))
    if header["rule"] == "posterior":  # it split a batch of any size as one
        header["options"].setdefault("batch", sys.maxsize)
    if header["format"] < 3 and header["rule"] == "learned":
        as_it_played = {"planned_scale": 1.1, "planned_bonus": 0, "spread_power": 0}
        header["options"] = as_it_played | header["options"]
    if header["format"] < 3 and "arm_features" in header["options"]:
        header["options"] |= {"is_plain": True}
    return header, arrays
