"""Exploration bonuses: what they share, and the one that only counts visits."""

import abc

import tensorflow as tf

from tf_agents_lite.backend.strategy import Strategy
from tf_agents_lite.data import Rollout, Tensors
from tf_agents_lite.intrinsic.base import IntrinsicReward
from tf_agents_lite.intrinsic.visits import FIRST_VISIT, EpisodicMemory, count_rarity, new_counts
from tf_agents_lite.networks.blocks import Block
from tf_agents_lite.networks.normalizers import RunningMoments
from tf_agents_lite.ops.schedules import scheduled

_RECENT_STEPS = 2048  # how much the past weighs in the statistics
_SPREAD = 0.1  # of a scaled bonus, so that its discounted sums have a spread near 1
_CLIP = 10.0  # in standard deviations


class BonusScaler(Block):
    """Standardises a bonus by its recent mean and spread.

    A bonus that is always positive pays for never finishing. And a prediction error falls many
    times over as its model learns, so statistics of the whole run would soon silence it.
    """

    def __init__(self, strategy: Strategy) -> None:
        super().__init__()
        self._strategy = strategy
        self.moments = RunningMoments((), constant_spread=1.0)

    def call(self, bonus: tf.Tensor, is_real: tf.Tensor) -> tf.Tensor:
        """Add `bonus` `[T, N]` to the statistics and scale it. Steps that are not real get 0."""
        moments = self.moments
        moments.count.assign(tf.minimum(moments.count, _RECENT_STEPS))
        moments.update(bonus, self._strategy, is_real)
        standard = tf.clip_by_value((bonus - moments.center) / moments.spread, -_CLIP, _CLIP)
        return tf.where(is_real, _SPREAD * standard, 0.0)


class ExplorationBonus(IntrinsicReward, abc.ABC):
    """Pays for novel steps, beside the task's reward. A subclass defines `novelty`."""

    def create(self) -> None:
        super().create()
        settings, strategy = self._settings, self._strategy
        self.scaler = BonusScaler(strategy)
        self.memory = None
        if settings.episodic_novelty or settings.intrinsic == "episodic":
            num_envs = settings.num_processes // strategy.shard.workers
            time_limit = self._network().architecture.spec.time_limit
            self.memory = EpisodicMemory(self.preprocessor, num_envs, time_limit)

    @abc.abstractmethod
    def novelty(self, rollout: Rollout, update: tf.Tensor) -> tuple[tf.Tensor, Tensors]:
        """Return how novel each step was `[T, N]`, in any units, and the `extras` for `loss`."""

    def transform(self, rollout: Rollout, update: tf.Tensor) -> tuple[Rollout, Tensors]:
        metrics: Tensors = {}
        if self.memory is not None:
            rollout = rollout._replace(extras=rollout.extras | self.memory.visit(rollout))
            metrics["intrinsic/first_visits"] = tf.reduce_mean(rollout.extras[FIRST_VISIT])
        novelty, extras = self.novelty(rollout, update)
        novelty *= rollout.extras.get(FIRST_VISIT, 1.0)
        # What follows an episode's last step is a reset, which was not the agent's doing.
        bonus, settings = self.scaler(novelty, ~rollout.episode_done), self._settings
        progress = tf.cast(update / settings.total_updates, tf.float32)
        bonus *= scheduled(1.0, settings.intrinsic_schedule, progress)
        rollout = self.with_bonus(rollout._replace(extras=rollout.extras | extras), bonus)
        return rollout, metrics | {
            "intrinsic/reward": tf.reduce_mean(novelty),
            "intrinsic/bonus_mean": settings.intrinsic_coef * tf.reduce_mean(bonus),
            "intrinsic/bonus_std": settings.intrinsic_coef * tf.math.reduce_std(bonus),
        }

    def with_bonus(self, rollout: Rollout, bonus: tf.Tensor) -> Rollout:
        """Return the rollout to learn from, given the scaled `bonus` `[T, N]`."""
        settings = self._settings
        extrinsic = (settings.extrinsic_coef or 0.0) * rollout.reward
        return rollout._replace(reward=extrinsic + settings.intrinsic_coef * bonus)


class EpisodicBonus(ExplorationBonus):
    """An episode's first sight of an observation pays `1 / sqrt(n)`, where n episodes saw it."""

    def create(self) -> None:
        super().create()
        self.counts = new_counts()

    def novelty(self, rollout: Rollout, update: tf.Tensor) -> tuple[tf.Tensor, Tensors]:
        return count_rarity(self.counts, rollout, self._strategy), {}
