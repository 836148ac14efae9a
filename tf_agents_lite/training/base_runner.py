"""What the training loop drives: anything that makes updates, and can be saved and restored."""

import abc
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
import tensorflow as tf

from tf_agents_lite.backend.compute import Compute
from tf_agents_lite.config.settings import BaseSettings
from tf_agents_lite.data import Tensors, Variables
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.envs.requests import Request
from tf_agents_lite.errors import InputError, RunError
from tf_agents_lite.networks.blocks import finalize, seed_states
from tf_agents_lite.policies.actor import Actor
from tf_agents_lite.replay.sampling import UniformReplay
from tf_agents_lite.runs import migrations
from tf_agents_lite.runs.checkpoints import assign
from tf_agents_lite.spaces import Arrays
from tf_agents_lite.training.hyperparameters import Hyperparameters

NO_LIMIT = 2**62  # for a count of steps or episodes


class Results(NamedTuple):
    """What U updates did."""

    metrics: Arrays  # scalars by name, each [U], less the updates that took no gradient step
    done: np.ndarray  # [U, T, N]
    totals: Arrays  # by name, each [U, T, N]
    info: Arrays  # likewise


class BaseRunner(abc.ABC):
    is_interruptible = True  # a call of `advance` may be abandoned
    capacity = 256  # the most updates in one call
    uses_litert = False
    replay: UniformReplay | None = None
    saves_replay = True
    hyperparameters: Hyperparameters | None = None  # None if other processes or devices learn too
    changes = 0  # how many requests have changed the environments
    restored_requests: tuple[list[Request], ...] = ()  # that a checkpoint said had been made

    def __init__(
        self,
        actor: Actor,
        settings: BaseSettings,
        env_def: EnvDefinition,
        compute: Compute,
        variables: Variables,
    ) -> None:
        """`variables` are what a checkpoint holds of the actor and of what trains it."""
        self.actor, self.settings, self.env_def, self.compute = actor, settings, env_def, compute
        self.updates = 0
        self.rollout_size = settings.rollout_size
        self._variables = variables | seed_states(actor.networks)
        self._values: Tensors = {}  # of the variables, as the last call left them

    @abc.abstractmethod
    def start(self) -> None:
        """Begin new episodes."""

    @abc.abstractmethod
    def advance(self, count: int, total_updates: int, episodes_left: int) -> Results:
        """Run up to `count` updates; fewer if `episodes_left` finish first."""

    @abc.abstractmethod
    def snapshot(self) -> Callable[[], Arrays]:
        """Hold on to the present state, cheaply; the result gives it as arrays later."""

    @abc.abstractmethod
    def restore(self, arrays: Arrays, updates: int) -> str | None:
        """Take up a snapshot. If the episodes cannot be rebuilt, restart them and say why."""

    @abc.abstractmethod
    def profile(self) -> dict[str, float]:
        """The seconds of one update's parts, as this process ran them once compiled."""

    @abc.abstractmethod
    def close(self, error: BaseException | None = None) -> None:
        """`error` is what ended the run, if anything did."""

    def request(self, requests: Sequence[Request]) -> list[object]:
        """Have each training environment answer its own request."""
        raise InputError(f"envs cannot reach {self.settings.algo}'s environments. Use a2c.")

    def change_settings(self, values: Mapping[str, float]) -> None:
        if self.hyperparameters is None:
            raise InputError("set cannot apply: this run learns in several processes or devices.")
        if self.hyperparameters.assign(values):
            self.compute.trace_again()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.close(error)

    @property
    def steps(self) -> int:
        return self.updates * self.rollout_size

    @property
    def replay_rows(self) -> range:
        """Those that the replay held after the last call."""
        return range(*(int(self._values.get(f"replay/{end}", 0)) for end in ("oldest", "head")))

    def forget_replay(self) -> None:
        """Go on with an empty replay, if there is one."""
        return None

    def _assign(self, arrays: Arrays, updates: int) -> None:
        assign(self._variables, migrations.completed(arrays, self._variables))
        finalize(self.actor.networks)
        self.updates = updates

    def _read_variables(self) -> Tensors:
        return {name: tf.identity(variable) for name, variable in self._variables.items()}


def check_finite(metrics: Arrays, steps_before: int, rollout_size: int) -> None:
    for name, values in sorted(metrics.items(), key=lambda item: ("loss" not in item[0], item[0])):
        if not np.isfinite(values).all():
            raise RunError(
                f"At step {steps_before + len(values) * rollout_size:,}, {name} became NaN or "
                "infinite. Try a lower --learning_rate, or --debug to find where it arises."
            )
