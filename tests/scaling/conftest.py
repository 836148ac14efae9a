import contextlib
import json
import os
import socket

import pytest

from tests.support import flags, start_cli


@pytest.fixture
def launch():
    """Starts a worker of one cluster on loopback for each mapping of settings."""
    started = []

    def start(*settings, workers=None):
        with contextlib.ExitStack() as stack:
            sockets = [
                stack.enter_context(socket.socket()) for _ in range(workers or len(settings))
            ]
            for each in sockets:
                each.bind(("127.0.0.1", 0))
            cluster = {"worker": [f"127.0.0.1:{each.getsockname()[1]}" for each in sockets]}
        for index, own in enumerate(settings):
            config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
            started.append(start_cli(*flags(**own), env={**os.environ, "TF_CONFIG": config}))
        return started[-len(settings) :]

    yield start
    for process in started:
        process.kill()
        process.communicate()
