"""Hands each rollout to an `Agent`, once, and then forgets it."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_agents_lite.agents.base import Agent
from tf_agents_lite.agents.explorer import Explorer
from tf_agents_lite.agents.method import NetworkMethod
from tf_agents_lite.agents.updater import Updater
from tf_agents_lite.config.algorithms import Settings
from tf_agents_lite.errors import RunError, listed, notice
from tf_agents_lite.networks.actor import Actor, Decision
from tf_agents_lite.networks.blocks import named_weights
from tf_agents_lite.ops.losses import explained_variance
from tf_agents_lite.ops.team import Team
from tf_agents_lite.rewards.choice import motives_for
from tf_agents_lite.rollout import (
    ACTIVE,
    Batch,
    Collected,
    Moves,
    Outcomes,
    Rollout,
    Steps,
    Tensors,
    named_parts,
)


class OnPolicy(NetworkMethod):
    player: Explorer

    def __init__(
        self,
        actor: Actor,
        settings: Settings,
        team: Team,
        agent: type[Agent],
        player: type[Explorer] = Explorer,
    ) -> None:
        super().__init__(actor, settings, team)
        self.player = player(actor)
        self.appraise = self.player.appraise
        self._motives = motives_for(actor, settings, team)
        self.warmup_steps = max(
            (motive.warmup_steps for motive in self._motives.values()), default=0
        )
        self.updater = Updater(actor.network, settings, team, self._motives.values())
        self.agent = agent(actor.network, self.updater, settings)
        self.agent.side_losses = tuple(motive.loss for motive in self._motives.values())
        self._mention_untrained()

    def variables(self) -> dict[str, Any]:
        return (
            super().variables()
            | named_weights(self._motives, "rewards")
            | self._agent_s_variables()
        )

    def observe(self, steps: Steps) -> None:
        for motive in self._motives.values():
            motive.observe(steps.notes["inputs"])

    def learn(self, collected: Collected, update: tf.Tensor, total: tf.Tensor) -> Tensors:
        rollout, metrics = self.rollout_of(collected, update)
        return metrics | self.update_on(self.agent.prepare(rollout), rollout, update, total)

    def rollout_of(self, collected: Collected, update: tf.Tensor) -> tuple[Rollout, Tensors]:
        """With the motives' rewards. Also returns their scalars to log."""
        ahead = self.actor.decide(collected.last_state, collected.percept, None)
        rollout = self._rollout(collected, ahead)
        metrics: Tensors = {}
        self.observe(collected.steps)
        for motive in self._motives.values():
            rollout, more = motive.rewrite(rollout, _moves(collected.steps, ahead), update)
            metrics |= more
        return rollout, metrics

    def update_on(
        self, batch: Batch, rollout: Rollout, update: tf.Tensor, total: tf.Tensor
    ) -> Tensors:
        """`batch` is what the agent made of `rollout`."""
        metrics = self.agent.learn(batch, tf.cast(update / total, tf.float32), update)
        if not isinstance(metrics, dict):
            raise RunError("learn must return a dict of scalars to log, as descend does.")
        # Only now, so that the update saw the observations as the rollout did.
        is_real = rollout.extras.get(ACTIVE)
        self.actor.network.preprocessor.update(rollout.inputs, self.team, is_real=is_real)
        if self.actor.has_critic:
            fit = explained_variance(batch.value, batch.target, batch.weight)
            metrics["diagnostics/explained_variance"] = fit
        if self.settings.debug:
            _check_numerics(batch)
        return metrics

    def _agent_s_variables(self) -> dict[str, Any]:
        own = {k: v for k, v in vars(self.agent).items() if v is not self.actor.network}
        return named_weights(own, "agent")

    def _mention_untrained(self) -> None:
        if any(isinstance(x, keras.optimizers.Optimizer) for x in vars(self.agent).values()):
            return
        own = self._agent_s_variables().items()
        if idle := [name for name, x in own if x.trainable and not self.updater.trains(x)]:
            notice(
                f"descend will not train {listed(idle)}. Pass them to self.updater.include, or "
                "make them with trainable=False."
            )

    def _rollout(self, collected: Collected, ahead: Decision) -> Rollout:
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
            last_value=ahead.value,
            info=steps.info,
        )


def _moves(steps: Steps, ahead: Decision) -> Moves:
    """`ahead` is the decision on what follows the last step."""
    inputs, values = steps.notes["inputs"], steps.notes.get("side_value")
    next_inputs = {k: tf.concat([v[1:], ahead.inputs[k][None]], 0) for k, v in inputs.items()}
    values = None if values is None else tf.concat([values, [ahead.side_value]], 0)
    return Moves(next_inputs, steps.episode_done, values)


def _check_numerics(batch: Batch) -> None:
    for name, part in named_parts(batch, "batch").items():
        if part.dtype.is_floating and not np.isfinite(part).all():
            raise RunError(f"{name} holds NaN or infinity.")
