"""This process's place in the cluster that the standard variable TF_CONFIG describes."""

import json
import os
from typing import NamedTuple

from tf_agents_lite.errors import InputError

_EXAMPLE = '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}'


class Cluster(NamedTuple):
    worker: int  # 0 is the chief
    workers: int
    addresses: list[str]


def current() -> Cluster | None:
    """None without TF_CONFIG, or if it names only one process."""
    try:
        config = json.loads(os.getenv("TF_CONFIG") or "{}")
        jobs = config.get("cluster") or {}
        places = [(job, i) for job in sorted(jobs) for i in range(len(jobs[job]))]
        addresses = [jobs[job][index] for job, index in places]
        if len(places) < 2:
            return None
        if jobs.keys() - {"chief", "worker"} or len(jobs.get("chief", ())) > 1:
            raise ValueError("its jobs may only be workers and one chief")
        if not all(address.rpartition(":")[2].isdecimal() for address in addresses):
            raise ValueError("each address must be host:port")
        if len(set(addresses)) < len(addresses):
            raise ValueError("each worker needs an address of its own")
        task = (config["task"]["type"], int(config["task"]["index"]))
        if task not in places:
            raise ValueError(f"the cluster has no {task[0]} {task[1]}")
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"TF_CONFIG cannot be used: {cause}. An example: {_EXAMPLE}") from None
    return Cluster(places.index(task), len(places), addresses)
