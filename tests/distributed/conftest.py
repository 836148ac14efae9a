import json

import pytest

from tests.backend.forked import Command
from tests.support import flags


@pytest.fixture
def launch(loopback_only):
    """Starts a worker of one cluster for each mapping of settings."""
    started = []

    def start(*settings, workers=None):
        ports = range(20_000 + 10 * len(started), 30_000)[: workers or len(settings)]
        cluster = {"worker": [f"127.0.0.1:{port}" for port in ports]}
        for index, own in enumerate(settings):
            config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
            place = {"environment": {"TF_CONFIG": config}, "network_of": loopback_only[-1]}
            started.append(Command(*flags(**own), **place))
        return started[-len(settings) :]

    yield start
    for process in started:
        process.kill()
