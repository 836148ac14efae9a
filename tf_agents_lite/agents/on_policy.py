"""Hands each rollout to an `Agent`, once, and then forgets it."""

from typing import Any

import numpy as np
import tensorflow as tf

from tf_agents_lite.agents.base import Agent
from tf_agents_lite.agents.explorer import Explorer
from tf_agents_lite.agents.method import Method
from tf_agents_lite.agents.updater import Updater
from tf_agents_lite.config.algorithms import Settings
from tf_agents_lite.errors import RunError
from tf_agents_lite.networks.actor import Actor
from tf_agents_lite.networks.blocks import named_weights
from tf_agents_lite.ops.losses import explained_variance
from tf_agents_lite.ops.team import Team
from tf_agents_lite.rollout import Batch, Collected, Outcomes, Rollout, Tensors, named_parts


class OnPolicy(Method):
    player: Explorer

    def __init__(self, actor: Actor, settings: Settings, team: Team, agent: type[Agent]) -> None:
        super().__init__(actor, settings, team)
        self.player = Explorer(actor)
        self.appraise = self.player.appraise
        self.updater = Updater(actor.network, settings, team)
        self._agent = agent(actor.network, self.updater, settings)

    def variables(self) -> dict[str, Any]:
        own = {k: v for k, v in vars(self._agent).items() if v is not self.actor.network}
        return super().variables() | named_weights(own, "agent")

    def learn(self, collected: Collected, update: tf.Tensor, total: tf.Tensor) -> Tensors:
        rollout = self._rollout(collected)
        batch = self._agent.prepare(rollout)
        metrics = self._agent.learn(batch, tf.cast(update / total, tf.float32), update)
        # Only now, so that the update saw the observations as the rollout did.
        self.actor.network.preprocessor.update(rollout.inputs, self.team)
        if self.actor.has_critic:
            fit = explained_variance(batch.value, batch.target, batch.weight)
            metrics["diagnostics/explained_variance"] = fit
        if self.settings.debug:
            _check_numerics(batch)
        return metrics

    def _rollout(self, collected: Collected) -> Rollout:
        steps, network = collected.steps, self.actor.network
        notes, carry = steps.notes, self.actor.carry(collected.first_state)
        done = steps.episode_done & notes.get("ends_trial", True)
        outcomes = self.relabeled(Outcomes(steps.reward, done, steps.terminated, steps.info))
        is_later = self.player.values_later
        return Rollout(
            inputs=notes["inputs"],
            carry=carry,
            action=notes["action"],
            log_prob=network.heads.log_prob(notes["parameters"], notes["action"]),
            value=network.unroll(notes["inputs"], carry).value if is_later else notes["value"],
            reward=outcomes.reward,
            done=outcomes.done,
            final_value=tf.where(outcomes.done & ~outcomes.terminated, steps.appraisal, 0.0),
            last_value=self.player.appraise(collected.last_state, collected.percept),
            info=steps.info,
        )


def _check_numerics(batch: Batch) -> None:
    for name, part in named_parts(batch, "batch").items():
        if part.dtype.is_floating and not np.isfinite(part).all():
            raise RunError(f"{name} holds NaN or infinity.")
