"""The program of a worker process: an object that takes its calls from a pipe."""

import contextlib
import gc
import os
import pickle
import signal
import sys
import threading
import time
import traceback
from queue import SimpleQueue
from typing import BinaryIO

from tf_agents_lite.backend import import_guard
from tf_agents_lite.errors import InputError, RunError, keeps_flags

_Calls = SimpleQueue[tuple[str, tuple] | None]  # a method and its arguments; None: no more
_outgoing: BinaryIO


def serve() -> None:
    global _outgoing
    keeps_flags.set(True)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)  # SIG_IGN would pass on to a simulator's process
    incoming, _outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # an environment that prints must not write into the pipe
    requests: _Calls = SimpleQueue()
    threading.Thread(target=_listen, args=(incoming, requests), daemon=True).start()
    served: object = None
    while (request := requests.get()) is not None:
        method, arguments = request
        try:
            if method == "start":
                served = _start(*arguments)
            _send("result", None if method == "start" else getattr(served, method)(*arguments))
        except InputError as error:
            _send("refusal", str(error))
        except (RunError, KeyboardInterrupt) as error:
            _send("failure", str(error))
        except Exception as error:
            _send("failure", f"{type(error).__name__}: {error}\n{traceback.format_exc()}")
    if hasattr(served, "close"):
        served.close()
    gc.freeze()  # spares the interpreter a second of tidying up after TensorFlow


def report_progress(content: object) -> None:
    """Tell the parent something in the middle of a call."""
    _send("progress", content)


def _send(kind: str, content: object) -> None:
    message = pickle.dumps((kind, content))
    with contextlib.suppress(OSError):
        _outgoing.write(message)
        _outgoing.flush()


def _start(search_path: list[str], steps: list[bytes]) -> object:
    sys.path[:] = search_path
    import_guard.guard_working_directory()
    return [pickle.loads(step)() for step in steps][-1]


def _listen(incoming: BinaryIO, requests: _Calls) -> None:
    with contextlib.suppress(EOFError, OSError, pickle.UnpicklingError):
        while True:
            if (request := pickle.load(incoming))[0] == "interrupt":
                signal.raise_signal(signal.SIGTERM)
            else:
                requests.put(request)
    # The parent is done or dead. Leave even if an environment hangs, so that none is orphaned.
    requests.put(None)
    time.sleep(3)
    os._exit(0)
