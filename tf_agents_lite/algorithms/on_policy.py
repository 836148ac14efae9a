"""Hands each rollout to an `Agent`, once, and then forgets it."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_agents_lite.algorithms.agent import Agent
from tf_agents_lite.algorithms.explorer import Explorer
from tf_agents_lite.algorithms.method import NetworkMethod
from tf_agents_lite.algorithms.updater import Updater
from tf_agents_lite.backend.strategy import Strategy
from tf_agents_lite.config.algorithms import Settings
from tf_agents_lite.data import (
    ACTIVE,
    Batch,
    Collected,
    Moves,
    Outcomes,
    Rollout,
    Tensors,
    Trajectory,
    named_parts,
)
from tf_agents_lite.errors import RunError, listed, notice
from tf_agents_lite.intrinsic.choice import motives_for
from tf_agents_lite.networks.blocks import named_weights
from tf_agents_lite.ops.losses import explained_variance
from tf_agents_lite.policies.actor import Actor, PolicyStep


class OnPolicy(NetworkMethod):
    policy: Explorer

    def __init__(
        self,
        actor: Actor,
        settings: Settings,
        strategy: Strategy,
        agent: type[Agent],
        policy: type[Explorer] = Explorer,
    ) -> None:
        super().__init__(actor, settings, strategy)
        self.policy = policy(actor)
        self.appraise = self.policy.appraise
        self._motives = motives_for(actor, settings, strategy)
        self.warmup_steps = max(
            (motive.warmup_steps for motive in self._motives.values()), default=0
        )
        self.updater = Updater(actor.network, settings, strategy, self._motives.values())
        self.agent = agent(actor.network, self.updater, settings)
        self.agent.side_losses = tuple(motive.loss for motive in self._motives.values())
        self._mention_untrained()

    def variables(self) -> dict[str, Any]:
        return (
            super().variables()
            | named_weights(self._motives, "rewards")
            | self._agent_s_variables()
        )

    def observe(self, steps: Trajectory) -> None:
        for motive in self._motives.values():
            motive.observe(steps.policy_info["inputs"])

    def learn(self, collected: Collected, update: tf.Tensor, total: tf.Tensor) -> Tensors:
        rollout, metrics = self.rollout_of(collected, update)
        return metrics | self.update_on(self.agent.prepare(rollout), rollout, update, total)

    def rollout_of(self, collected: Collected, update: tf.Tensor) -> tuple[Rollout, Tensors]:
        """With the motives' rewards. Also returns their scalars to log."""
        ahead = self.actor.step(collected.last_state, collected.policy_input, None)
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
        self.actor.network.preprocessor.update(rollout.inputs, self.strategy, is_real=is_real)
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

    def _rollout(self, collected: Collected, ahead: PolicyStep) -> Rollout:
        steps, network = collected.steps, self.actor.network
        policy_info, carry = steps.policy_info, self.actor.carry(collected.first_state)
        done = steps.done & policy_info.get("ends_trial", True)
        outcomes = self.relabeled(Outcomes(steps.reward, done, steps.terminated, steps.info))
        is_later = self.policy.values_later
        return Rollout(
            inputs=policy_info["inputs"],
            carry=carry,
            action=policy_info["action"],
            log_prob=network.heads.log_prob(policy_info["parameters"], policy_info["action"]),
            value=network.unroll(policy_info["inputs"], carry).value
            if is_later
            else policy_info["value"],
            reward=outcomes.reward,
            done=outcomes.done,
            final_value=tf.where(outcomes.done & ~outcomes.terminated, steps.bootstrap_value, 0.0),
            last_value=ahead.value,
            info=steps.info,
        )


def _moves(steps: Trajectory, ahead: PolicyStep) -> Moves:
    """`ahead` is the decision on what follows the last step."""
    inputs, values = steps.policy_info["inputs"], steps.policy_info.get("side_value")
    next_inputs = {k: tf.concat([v[1:], ahead.inputs[k][None]], 0) for k, v in inputs.items()}
    values = None if values is None else tf.concat([values, [ahead.intrinsic_value]], 0)
    return Moves(next_inputs, steps.done, values)


def _check_numerics(batch: Batch) -> None:
    for name, part in named_parts(batch, "batch").items():
        if part.dtype.is_floating and not np.isfinite(part).all():
            raise RunError(f"{name} holds NaN or infinity.")
