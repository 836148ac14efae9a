"""`train`: one run from start to end, or one for each of several seeds."""

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tf_agents_lite.algorithms.registry import find_algorithm
from tf_agents_lite.api import train_seeds
from tf_agents_lite.api.keywords import keyword_errors
from tf_agents_lite.api.trainer import Callbacks, OneShotTrainer, read_keywords
from tf_agents_lite.config import cluster
from tf_agents_lite.config.fields import Given
from tf_agents_lite.config.layers import peek
from tf_agents_lite.envs.definition import GivenEnv
from tf_agents_lite.errors import InputError, refuse_obstacles, say
from tf_agents_lite.experiment import planning, resources, resuming
from tf_agents_lite.runs.folder import RunFolder
from tf_agents_lite.runs.results import Run
from tf_agents_lite.training.signals import Signals


@keyword_errors()
def train(*, env: GivenEnv | None = None, callbacks: Callbacks = (), **settings: object) -> Run:
    """Train one run. On SIGINT or SIGTERM, it saves and raises `KeyboardInterrupt`.

    Args:
        env: in place of `env_name`: an environment of Gymnasium or PettingZoo, a `VectorEnv`, or a
            function that makes one. Only a function gives copies to train and evaluate in.
        callbacks: each is called with a `Progress` at every logging point.
        **settings: the command line's flags, and `config`, a YAML file. Some also take objects:
            `algo` a class, `encoder` a Keras model or a function from an input shape to one,
            `optimizer` a Keras optimizer, `learning_rate` a `LearningRateSchedule`, and
            `logged_data` a DataFrame.
    """
    given, encoder = read_keywords(settings, callbacks)
    has_log = "logged_data" in given and given["logged_data"].value is not None
    if has_log and not _learns_offline(given):
        from tf_agents_lite.api.logged import train_from_log

        refuse_obstacles("logged_data", {"no env and no callbacks": env or callbacks})
        return train_from_log(given, encoder)
    if train_seeds.is_asked(given):
        if callbacks:
            raise InputError("callbacks cannot apply: each of the seeds has a process of its own.")
        return train_seeds.train_all(given, env, encoder)
    if (place := cluster.current()) and place.worker:
        return _follow(given, env, encoder, place.worker)
    # An environment may leave the working directory.
    with contextlib.chdir("."), OneShotTrainer(given, callbacks, env, encoder) as trainer:
        trainer.learn()
    assert trainer.run is not None
    return trainer.run


def _learns_offline(given: Mapping[str, Given]) -> bool:
    """A resumed run need not be told its algorithm again."""
    if "algo" not in given and peek(given, "resume") and (path := peek(given, "save_dir")):
        folder = RunFolder(path)
        given = resuming.saved_settings(folder) if folder.holds_run else given
    return find_algorithm(peek(given, "algo")).is_offline


def _follow(given: Mapping[str, Given], env: GivenEnv | None, encoder: object, worker: int) -> Run:
    """Train as a cluster's worker other than the chief. It touches no file."""
    with Signals() as signals:
        with signals.allowed():
            plan = planning.make_plan(given, env)
            resources.start_tensorflow(plan.settings, plan.env_def)
            from tf_agents_lite.experiment.building import build_runner

            runner: Any = build_runner(plan, encoder, signals)
        with runner:
            if not plan.settings.quiet:
                say(f"Worker {worker} has joined. The chief shows the progress.")
            steps = runner.follow()
    summary = {"worker": worker, "timesteps": steps, "weights": runner.actor.checksum()}
    return Run(Path(plan.settings.save_dir or ""), summary)
