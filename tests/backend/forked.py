"""Commands in processes of their own, less the seconds that each would spend on imports."""

import ctypes
import multiprocessing
import os
import signal
import sys
import tempfile
from pathlib import Path

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["tests.backend.preloaded"])


class Command:
    """Has what the tests use of `subprocess.Popen`. It leads a process group of its own."""

    def __init__(self, *arguments, environment=(), network_of=None):
        """`network_of` is the id of a process whose network namespace it joins."""
        self._folder = tempfile.TemporaryDirectory()
        self._outputs = [Path(self._folder.name, name) for name in ("out", "err")]
        given = (list(map(str, arguments)), dict(environment), network_of, self._outputs)
        self._process = _FORKS.Process(target=_run, args=given)
        self._process.start()
        self.pid = self._process.pid

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def communicate(self, timeout=200):
        self._process.join(timeout)
        assert self.returncode is not None, f"still running after {timeout} seconds"
        return [path.read_text() for path in self._outputs]

    def send_signal(self, number):
        if self.returncode is None:
            os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)
        self._process.join()


def _run(arguments, environment, network_of, outputs):
    from tf_agents_lite.cli.main import main

    os.setsid()
    for descriptor, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), descriptor)
    for kind in ("user", "net") if network_of else ():
        namespace = os.open(f"/proc/{network_of}/ns/{kind}", os.O_RDONLY)
        if ctypes.CDLL(None, use_errno=True).setns(namespace, 0):
            raise OSError(ctypes.get_errno(), f"could not join the {kind} namespace")
    os.environ.update(environment)
    sys.argv = ["main.py", *arguments]
    main()
