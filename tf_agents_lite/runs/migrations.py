"""Brings files of earlier formats up to the present one, as they are read."""

import re
from typing import Any

from tf_agents_lite.spaces import Arrays

Json = dict[str, Any]

_RENAMED_IN_3 = {
    r"(^|/)collector/player(?=/|$)": r"\1collector/policy",
    r"(^|/)collector/percept/": r"\1collector/policy_input/",
    r"(network/(agent\d+/)?)towers/": r"\1torsos/",
    r"network/side_value/": "network/second_value/",
    r"^facts$": "metadata",
}


def migrated(header: Json, arrays: Arrays) -> tuple[Json, Arrays]:
    if header["format"] == 1:
        header["actor"]["readout"] = {"has_critic": header["actor"].pop("has_critic")}
    if header["format"] <= 2:
        for old, new in _RENAMED_IN_3.items():
            arrays = {re.sub(old, new, name): array for name, array in arrays.items()}
        names = {"logbook": "logger", "validation": "evaluation"}
        header = {names.get(name, name): value for name, value in header.items()}
        if "actor" in header:  # a replay's files have none
            header["architecture"] = _architecture(header.pop("actor"))
    return header, arrays


def _architecture(actor: Json) -> Json:
    heads = {name.replace("side_", "intrinsic_"): value for name, value in actor["readout"].items()}
    previous = actor.get("previous") and _architecture(actor["previous"])
    return actor | {"spec": actor["interface"], "head_spec": heads, "previous": previous}
