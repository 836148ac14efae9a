"""The program of a worker process: a `GymnasiumGroup` that takes its calls from a pipe."""

import contextlib
import os
import pickle
import signal
import sys
import threading
import time
import traceback
from queue import SimpleQueue
from typing import Any, BinaryIO

import gymnasium as gym

from tf_agents_lite.envs.group import GymnasiumGroup
from tf_agents_lite.errors import RunError
from tf_agents_lite.spaces import Interface


def serve() -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)  # SIG_IGN would pass on to a simulator's process
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # an environment that prints must not write into the pipe
    requests: SimpleQueue[Any] = SimpleQueue()
    threading.Thread(target=_listen, args=(incoming, requests), daemon=True).start()
    group = None
    reply: tuple[bool, Any]
    while (request := requests.get()) is not None:
        method, arguments = request
        try:
            if method == "start":
                group, reply = _start(*arguments), (True, None)
            else:
                reply = (True, getattr(group, method)(*arguments))
        except RunError as error:
            reply = (False, str(error))
        except Exception as error:
            reply = (False, f"{type(error).__name__}: {error}\n{traceback.format_exc()}")
        with contextlib.suppress(OSError):
            pickle.dump(reply, outgoing)
            outgoing.flush()
    if group is not None:
        group.close()


def _start(
    search_path: list[str], specs: dict[str, bytes], make: bytes, interface: Any, *rest: Any
) -> GymnasiumGroup:
    sys.path[:] = search_path
    for id in specs.keys() - gym.registry.keys():
        with contextlib.suppress(Exception):
            gym.registry[id] = pickle.loads(specs[id])
    return GymnasiumGroup(pickle.loads(make), Interface.from_json(interface), *rest)


def _listen(incoming: BinaryIO, requests: SimpleQueue[Any]) -> None:
    with contextlib.suppress(EOFError, OSError, pickle.UnpicklingError):
        while True:
            requests.put(pickle.load(incoming))
    # The parent is done or dead. Leave even if an environment hangs, so that none is orphaned.
    requests.put(None)
    time.sleep(3)
    os._exit(0)


if __name__ == "__main__":
    serve()
