"""Stand-ins for the costly parts of `tune` and `--seeds`: workers, and training."""

import functools
import math
import os
import pickle
import time
from pathlib import Path

from tf_agents_lite.errors import InputError, RunError


def compute_eagerly(monkeypatch):
    """For a few steps, tracing takes longer than it saves."""
    from tf_agents_lite.backend.compute import Compute

    monkeypatch.setattr(Compute, "choose", lambda *_: Compute(xla=False, eager=True))


def train_in_this_process(monkeypatch):
    monkeypatch.setattr("tf_agents_lite.experiment.run_pool.Worker", LocalWorker)
    monkeypatch.setattr("tf_agents_lite.api.pooled_trainer.report_progress", lambda _: None)


class LocalWorker:
    """A `Worker` whose object lives in this process."""

    served = progress = None

    def __init__(self, name):
        pass

    def start(self, steps):
        self.request = lambda: setattr(self, "served", pickle.loads(steps[-1])())

    def send(self, method, *arguments):
        self.request = functools.partial(getattr(self.served, method), *arguments)

    def receive(self):
        return self.request()

    def dismiss(self):
        if self.served:
            self.served.close()

    interrupt = reap = dismiss


class Formula:
    """A `PooledTrainer` that scores best at a learning rate of 0.003, and by the seed."""

    def __init__(self, objects, given):
        self.values = {"learning_rate": 3e-4} | {k: x.value for k, x in given.items()}
        self.folder = Path(self.values["save_dir"])
        self.folder.mkdir(parents=True)

    def learn_until(self, steps):
        return False, self.score()[0]

    def finish(self):
        return {"score": self.score()[0]}

    def runs_users_code(self):
        return True

    def score(self, seed=None, episodes=None):
        if self.values.get("activation") == "elu":
            raise RunError("The loss became NaN.")
        distance = abs(math.log10(self.values["learning_rate"] / 0.003))
        return self.values["seed"] % 1000 - distance, None

    def close(self):
        pass


class Crashing(Formula):
    """Run 0 waits until run 1 has begun beside it, and then its process dies."""

    def score(self, *_):
        name, deadline = self.folder.name, time.monotonic() + 60
        is_first = name in ("0", "seed0") and self.folder.parent.name != "defaults"
        while is_first and time.monotonic() < deadline:
            if self.folder.with_name(name.replace("0", "1")).exists():
                os._exit(7)
            time.sleep(0.01)
        return super().score()


class Hanging(Formula):
    """Seed 0 never ends, and seed 1 is refused once that has begun."""

    def finish(self):
        while self.folder.name == "seed0" or not self.folder.with_name("seed0").exists():
            time.sleep(0.01)
        raise InputError("Refused.")
