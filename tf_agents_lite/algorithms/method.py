"""All that an algorithm adds to the collector and the loop."""

import abc
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf_agents_lite.algorithms.updater import Updater
from tf_agents_lite.backend.strategy import Strategy
from tf_agents_lite.data import Collected, CollectPolicy, Outcomes, PolicyInput, Tensors, Trajectory
from tf_agents_lite.intrinsic.signal import relabelers_for
from tf_agents_lite.networks.blocks import named_weights
from tf_agents_lite.networks.normalizers import RunningMoments
from tf_agents_lite.policies.actor import Actor
from tf_agents_lite.replay.sampling import UniformReplay

GRADIENT_STEPS = "optimizer/steps_per_update"  # a metric; where it is 0, there are no losses


class Method(abc.ABC):
    """It owns no environment, loop or file, and `learn` runs inside a compiled graph."""

    policy: CollectPolicy
    appraise: Callable[[Any, PolicyInput], tf.Tensor] | None = None  # see `Collector`
    keeps_final_observations = False
    replay: UniformReplay | None = None
    warmup_steps = 0  # to `observe` before the first update, beside the budget
    steps_per_call = 2**15  # the most that one compiled call may take

    def __init__(self, actor: Actor, settings: Any, strategy: Strategy) -> None:
        self.actor = actor
        self.settings = settings
        self.strategy = strategy

    @abc.abstractmethod
    def learn(self, collected: Collected, update: tf.Tensor, total: tf.Tensor) -> Tensors:
        """Make update number `update` of `total`, both int64, and return scalars to log."""

    def observe(self, steps: Trajectory) -> None:
        """Take statistics of steps, without learning from them."""
        return None

    def take_up_weights(self) -> None:
        """Take notice that the actor was given another run's weights."""
        return None

    @abc.abstractmethod
    def variables(self) -> dict[str, Any]:
        """What a checkpoint holds, by name."""


class NetworkMethod(Method, abc.ABC):
    """One that trains a single network."""

    updater: Updater

    def __init__(self, actor: Actor, settings: Any, strategy: Strategy) -> None:
        super().__init__(actor, settings, strategy)
        self._relabelers = relabelers_for(settings, actor.value_scale.assign, strategy)

    def variables(self) -> dict[str, Any]:
        rewards = named_weights(self._relabelers, "rewards")
        return self.actor.weights | self.updater.variables | rewards

    def moments(self) -> list[RunningMoments]:
        """All its normalisers."""
        parts = [getattr(part, "moments", None) for part in self._relabelers.values()]
        return [*self.actor.network.preprocessor.moments.values(), *filter(None, parts)]

    def relabeled(self, outcomes: Outcomes) -> Outcomes:
        for part in self._relabelers.values():
            outcomes = part.relabel(outcomes)
        return outcomes
