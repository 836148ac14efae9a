"""Stand-ins for the costly parts of `tune`: starting TensorFlow in a worker, and training."""

import functools
import math
import os
import pickle
import time
from pathlib import Path

from tf_agents_lite.errors import RunError


class LocalWorker:
    """A `Worker` whose object lives in this process."""

    def __init__(self, name):
        self.served, self.request = None, lambda: None

    def start(self, steps):
        self.served = pickle.loads(steps[-1])()

    def send(self, method, *arguments):
        self.request = functools.partial(getattr(self.served, method), *arguments)

    def receive(self):
        return self.request()

    def dismiss(self):
        self.served.close()

    interrupt = reap = dismiss


class Formula:
    """A `TrainerService` that scores best at a learning rate of 0.003, and by the seed."""

    def __init__(self, objects):
        self.values = {}

    def open(self, given):
        self.values = {"learning_rate": 1e-4} | {k: x.value for k, x in given.items()}
        Path(self.values["save_dir"]).mkdir(parents=True)

    def learn_until(self, steps, evaluation=None):
        if self.values.get("activation") == "elu":
            raise RunError("The loss became NaN.")
        return self.values["seed"] - abs(math.log10(self.values["learning_rate"] / 0.003))

    def finish(self, evaluation):
        return self.learn_until(0)

    def close(self):
        pass


class Crashing(Formula):
    """Trial 0 waits until trial 1 has begun beside it, and then its process dies."""

    def learn_until(self, steps, evaluation=None):
        folder, deadline = Path(self.values["save_dir"]), time.monotonic() + 60
        while folder.name == "0" and time.monotonic() < deadline:
            if folder.with_name("1").exists():
                os._exit(7)
            time.sleep(0.01)
        return super().learn_until(steps)
