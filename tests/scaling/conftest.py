import json
import os
import subprocess
import sys

import pytest

from tests.support import flags, start_cli

RAISE_LOOPBACK = """
import fcntl, socket, struct
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sh22x", b"lo", 1))  # SIOCSIFFLAGS: up
print("up", flush=True)
input()
"""


@pytest.fixture
def launch():
    """Starts a worker of one cluster for each mapping of settings. TensorFlow listens on every
    interface, so they get a network of their own that has only loopback."""
    command = ["sh", "-c", 'exec unshare -rn "$0" -c "$1"', sys.executable, RAISE_LOOPBACK]
    started = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)]
    inside = ["nsenter", "--preserve-credentials", "-U", "-n", "-t", str(started[0].pid)]

    def start(*settings, workers=None):
        ports = range(20_000 + 10 * len(started), 30_000)[: workers or len(settings)]
        cluster = {"worker": [f"127.0.0.1:{port}" for port in ports]}
        for index, own in enumerate(settings):
            config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
            environment = {**os.environ, "TF_CONFIG": config}
            started.append(start_cli(*flags(**own), before=inside, env=environment))
        return started[-len(settings) :]

    try:
        if started[0].stdout.readline() != "up\n":
            pytest.skip("needs a network namespace (unshare -rn)")
        yield start
    finally:
        for process in started:
            process.kill()
            process.communicate()
