"""An object that lives in another process.

Workers are fresh interpreters: forking after TensorFlow has run can hang, and multiprocessing's
spawn would run the user's script again. They talk to us over their standard pipes alone.
"""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

import cloudpickle

from tf_agents_lite.errors import InputError, RunError

_PROGRAM = "from tf_agents_lite.backend.processes.main import serve; serve()"
_Reply = tuple[str, object]  # its kind and its content


class Worker:
    def __init__(self, name: str, ready: SimpleQueue["Worker"] | None = None) -> None:
        """It puts itself into `ready` whenever `receive` has something to give."""
        self.name = name
        self.progress: Any = None  # the latest that it sent with `main.report_progress`
        package_home = str(Path(__file__).parents[3])
        search_path = os.pathsep.join(filter(None, [package_home, os.getenv("PYTHONPATH")]))
        self._process: Any = subprocess.Popen(
            [sys.executable, "-P", "-c", _PROGRAM],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={"OMP_NUM_THREADS": "1", **os.environ, "PYTHONPATH": search_path},
            start_new_session=True,  # Ctrl-C reaches only the parent, which saves first
        )
        self._replies: SimpleQueue[_Reply | None] = SimpleQueue()
        self._ready = ready
        self._unanswered = 0
        threading.Thread(target=self._listen, daemon=True).start()

    def start(self, steps: Sequence[bytes]) -> None:
        """Have it call each `pickled` function in turn. The last one makes its object."""
        self.send("start", sys.path, steps)

    @property
    def has_reply(self) -> bool:
        return not self._replies.empty()

    def send(self, method: str, *arguments: object) -> None:
        message = pickle.dumps((method, arguments))
        self._unanswered += 1
        self._write(message)

    def receive(self, timeout: float | None = None) -> Any:
        """Return the result of the last call, or raise its error.

        Earlier calls that an interrupt or an error left unanswered are waited out first.
        """
        kind, content = self._next_reply(timeout)
        while self._unanswered > 0:
            kind, content = self._next_reply(timeout)
        if kind == "refusal":
            raise InputError(content)
        if kind == "failure":
            raise RunError(f"{self.name} failed: {content}")
        return content

    def discard_replies(self, timeout: float) -> None:
        while self._unanswered > 0:
            self._next_reply(timeout)

    def interrupt(self) -> None:
        """Act as SIGTERM does. Sending a real one would kill it on Windows, before it saves."""
        self._write(pickle.dumps(("interrupt", ())))

    def dismiss(self) -> None:
        """Ask it to exit, by closing its input."""
        with contextlib.suppress(OSError):
            self._process.stdin.close()

    def reap(self) -> None:
        """Wait briefly for it to exit, then kill it."""
        if self._process.returncode is not None:
            return
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(3.5)
        self._process.kill()
        self._process.wait()
        if hasattr(os, "killpg"):  # whatever its environments started and left
            with contextlib.suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def _write(self, message: bytes) -> None:
        with contextlib.suppress(OSError):  # `receive` reports a death
            self._process.stdin.write(message)
            self._process.stdin.flush()

    def _next_reply(self, timeout: float | None) -> _Reply:
        try:
            reply = self._replies.get(timeout=timeout)
        except Empty:
            raise RunError(
                f"{self.name} gave no answer for {timeout:g} seconds. If it is only slow, "
                "raise --env_timeout."
            ) from None
        self._unanswered -= 1
        if reply is None:
            self.reap()
            code = self._process.returncode
            cause = f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"
            raise RunError(f"{self.name} {cause}.")
        return reply

    def _listen(self) -> None:
        with contextlib.suppress(EOFError, OSError, pickle.UnpicklingError), self._process.stdout:
            while True:
                kind, content = pickle.load(self._process.stdout)
                if kind == "progress":
                    self.progress = content
                else:
                    self._queue((kind, content))
        self._queue(None)

    def _queue(self, reply: _Reply | None) -> None:
        self._replies.put(reply)
        if self._ready is not None:
            self._ready.put(self)


def close_all(workers: Sequence[Worker]) -> None:
    for worker in workers:
        worker.dismiss()
    for worker in workers:
        worker.reap()


def pickled(function: Callable[[], object]) -> bytes:
    try:
        return bytes(cloudpickle.dumps(function))
    except Exception as error:
        raise InputError(
            f"The environment cannot be sent to worker processes ({error}). Create that object "
            "inside the factory, or keep to one process, as with num_workers=1."
        ) from error
