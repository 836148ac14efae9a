"""What the learner takes for reward. Logs and the policy's own inputs keep the true one."""

import abc
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf_agents_lite.config.settings import Settings
from tf_agents_lite.envs.atari import LIFE_LOST
from tf_agents_lite.networks.blocks import Block
from tf_agents_lite.ops.moments import RunningMoments
from tf_agents_lite.rollout import Rollout


class Relabeler(Block, abc.ABC):
    """Its weights are saved in checkpoints."""

    @abc.abstractmethod
    def relabel(self, rollout: Rollout) -> Rollout: ...


class ExpectedRegret(Relabeler):
    """The same best policy as the sampled reward, without the luck of the draw or of the task."""

    def relabel(self, rollout: Rollout) -> Rollout:
        return rollout._replace(reward=-rollout.info["regret"])


class ClipRewards(Relabeler):
    def relabel(self, rollout: Rollout) -> Rollout:
        return rollout._replace(reward=tf.clip_by_value(rollout.reward, -1.0, 1.0))


class EndOnLifeLoss(Relabeler):
    def relabel(self, rollout: Rollout) -> Rollout:
        lost = rollout.info[LIFE_LOST] > 0
        final_value = tf.where(lost, 0.0, rollout.final_value)
        return rollout._replace(done=rollout.done | lost, final_value=final_value)


class NormalizeRewards(Relabeler):
    """Divides by the running standard deviation of the discounted sum of past rewards."""

    _CLIP = 10.0

    def __init__(self, gamma: float, num_envs: int, on_scale: Callable[[tf.Tensor], Any]) -> None:
        super().__init__()
        self._gamma = gamma
        self._on_scale = on_scale
        self.moments = RunningMoments()
        self.discounted = self.add_weight((num_envs,), "zeros", trainable=False, name="discounted")

    def relabel(self, rollout: Rollout) -> Rollout:
        def accumulate(before: Any, now: Any) -> Any:
            total = self._gamma * before[1] + now[0]
            return total, tf.where(now[1], 0.0, total)

        start = tf.convert_to_tensor(self.discounted)
        sums, carried = tf.scan(accumulate, (rollout.reward, rollout.done), (start, start))
        self.discounted.assign(carried[-1])
        self.moments.update(sums)
        # Where every return is the same, their spread is 0 and their size is the only scale.
        spread = tf.maximum(self.moments.spread, 0.1 * tf.abs(self.moments.center))
        self._on_scale(spread)
        return rollout._replace(
            reward=tf.clip_by_value(rollout.reward / spread, -self._CLIP, self._CLIP)
        )


def relabelers_for(
    settings: Settings, on_scale: Callable[[tf.Tensor], Any]
) -> dict[str, Relabeler]:
    """In the order in which they apply. `on_scale` is told what rewards are divided by."""
    parts: dict[str, Relabeler] = {}
    if settings.learning_signal == "regret":
        parts["regret"] = ExpectedRegret()
    if settings.clip_rewards:
        parts["clip"] = ClipRewards()
    if settings.end_on_life_loss:
        parts["lives"] = EndOnLifeLoss()
    if settings.normalize_rewards:
        parts["normalize"] = NormalizeRewards(settings.gamma, settings.num_processes, on_scale)
    return parts
