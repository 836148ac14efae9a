"""Keeps the user's thread in Python while a compiled function runs.

TensorFlow calls Python back on threads of its own, and holds up signal handlers until it returns.
So the compiled function runs on a helper thread, and the user's thread steps the environments:
simulators with thread-bound resources work, exceptions keep their tracebacks, Ctrl-C is prompt.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue
from typing import Any

_ABANDONED = object()


class Bridge:
    def __init__(self) -> None:
        self._helper = ThreadPoolExecutor(1, "tf_agents_lite")
        self._requests: SimpleQueue[Any] = SimpleQueue()
        self._replies: SimpleQueue[Any] = SimpleQueue()

    def run(self, program: Callable[..., Any], *args: Any) -> Any:
        """Return `program(*args)`, serving its `ask` calls meanwhile. An exception is final."""
        try:
            result = self._helper.submit(program, *args)
            result.add_done_callback(lambda _: self._requests.put(None))
            while (request := self._requests.get()) is not None:
                self._replies.put(request[0](*request[1]))
        except BaseException:
            self._replies.put(_ABANDONED)
            raise
        return result.result()

    def ask(self, function: Callable[..., Any], *args: Any) -> Any:
        """From inside a program: return `function(*args)`, computed on the user's thread."""
        self._requests.put((function, args))
        reply = self._replies.get()
        if reply is _ABANDONED:
            self._replies.put(_ABANDONED)
            raise RuntimeError("The caller has stopped waiting.")
        return reply

    def close(self) -> None:
        self._helper.shutdown(wait=False)
