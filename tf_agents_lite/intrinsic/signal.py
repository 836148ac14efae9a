"""What the learner takes for reward. Logs and the policy's own inputs keep the true one."""

import abc
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf_agents_lite.backend.strategy import SINGLE, Strategy
from tf_agents_lite.config.algorithms import Settings
from tf_agents_lite.config.settings import BaseSettings
from tf_agents_lite.data import ACTIVE, Outcomes
from tf_agents_lite.envs.adapters.atari import LIFE_LOST
from tf_agents_lite.networks.blocks import Block
from tf_agents_lite.networks.normalizers import RunningMoments

OnScale = Callable[[tf.Tensor], Any] | None  # is told what rewards are divided by


class Relabeler(Block, abc.ABC):
    """Its weights are saved in checkpoints."""

    @abc.abstractmethod
    def relabel(self, outcomes: Outcomes) -> Outcomes: ...


class ExpectedRegret(Relabeler):
    """The same best policy as the sampled reward, without the luck of the draw or of the task."""

    def relabel(self, outcomes: Outcomes) -> Outcomes:
        return outcomes._replace(reward=-outcomes.info["regret"])


class ClipRewards(Relabeler):
    def relabel(self, outcomes: Outcomes) -> Outcomes:
        return outcomes._replace(reward=tf.clip_by_value(outcomes.reward, -1.0, 1.0))


class EndOnLifeLoss(Relabeler):
    def relabel(self, outcomes: Outcomes) -> Outcomes:
        lost = outcomes.info[LIFE_LOST] > 0
        return outcomes._replace(done=outcomes.done | lost, terminated=outcomes.terminated | lost)


class NormalizeRewards(Relabeler):
    """Divides by the running standard deviation of the discounted sum of past rewards."""

    _CLIP = 10.0

    def __init__(
        self, gamma: float, num_envs: int, on_scale: OnScale, strategy: Strategy = SINGLE
    ) -> None:
        super().__init__()
        self._gamma = gamma
        self._strategy = strategy
        self._on_scale = on_scale
        self.moments = RunningMoments()
        self.discounted = self.add_weight((num_envs,), "zeros", trainable=False, name="discounted")

    def relabel(self, outcomes: Outcomes) -> Outcomes:
        def accumulate(before: Any, now: Any) -> Any:
            total = self._gamma * before[1] + now[0]
            return total, tf.where(now[1], 0.0, total)

        start = tf.convert_to_tensor(self.discounted)
        sums, carried = tf.scan(accumulate, (outcomes.reward, outcomes.done), (start, start))
        self.discounted.assign(carried[-1])
        self.moments.update(sums, self._strategy, outcomes.info.get(ACTIVE))
        # Where every return is the same, their spread is 0 and their size is the only scale.
        spread = tf.maximum(self.moments.spread, 0.1 * tf.abs(self.moments.center))
        if self._on_scale:
            self._on_scale(spread)
        return outcomes._replace(
            reward=tf.clip_by_value(outcomes.reward / spread, -self._CLIP, self._CLIP)
        )


def relabelers_for(
    settings: BaseSettings, on_scale: OnScale, strategy: Strategy
) -> dict[str, Relabeler]:
    """In the order in which they apply."""
    parts: dict[str, Relabeler] = {}
    if isinstance(settings, Settings) and settings.learning_signal == "regret":
        parts["regret"] = ExpectedRegret()
    if settings.clip_rewards:
        parts["clip"] = ClipRewards()
    if settings.end_on_life_loss:
        parts["lives"] = EndOnLifeLoss()
    if (
        isinstance(settings, Settings)
        and settings.normalize_rewards
        and not settings.head_spec.skills
    ):
        size = settings.num_processes // strategy.shard.workers
        parts["normalize"] = NormalizeRewards(settings.gamma, size, on_scale, strategy)
    return parts
