"""Turns each trajectory into a rollout, and has an `Agent` learn from it."""

import functools

import keras
import numpy as np
import tensorflow as tf

from tf_agents_lite.algorithms.on_policy import OnPolicyAlgorithm
from tf_agents_lite.algorithms.on_policy.agent import Agent
from tf_agents_lite.algorithms.on_policy.costs import CostStream
from tf_agents_lite.backend.strategy import Strategy
from tf_agents_lite.data import (
    ACTIVE,
    ACTIVE_INFO,
    Batch,
    Nest,
    PolicyInput,
    PolicyStep,
    Rollout,
    StreamValues,
    Tensors,
    Trajectory,
    Variables,
    named_parts,
)
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.errors import RunError, listed, notice
from tf_agents_lite.intrinsic.bonus import ExplorationBonus
from tf_agents_lite.intrinsic.registry import auxiliary_losses
from tf_agents_lite.intrinsic.task_weight import TaskWeight
from tf_agents_lite.networks.blocks import named_weights
from tf_agents_lite.networks.network import NetworkOutput
from tf_agents_lite.networks.normalizers import RewardNormalizer
from tf_agents_lite.networks.reward_units import RewardOffset
from tf_agents_lite.ops.losses import explained_variance
from tf_agents_lite.ops.rolling import rolled
from tf_agents_lite.policies.actor import SingleAgentActor
from tf_agents_lite.policies.collect_policy import ActorPolicy
from tf_agents_lite.training.learner import GRADIENT_STEPS, Learner
from tf_agents_lite.training.updater import Updater


class OnPolicyLearner(Learner):
    actor: SingleAgentActor
    settings: OnPolicyAlgorithm

    def __init__(
        self,
        actor: SingleAgentActor,
        settings: OnPolicyAlgorithm,
        strategy: Strategy,
        env_def: EnvDefinition,
        agent_class: type[Agent],
    ) -> None:
        super().__init__(actor, settings, strategy, env_def)
        network = self.network = actor.network
        intrinsic = settings.intrinsic_settings
        self._auxiliary = auxiliary_losses(network, intrinsic, strategy) if intrinsic else {}
        kind = next((part.policy_class for part in self._auxiliary.values()), ActorPolicy)
        self.collect_policy = kind(actor, record=record_step)
        self.normalizer = self.offset = None
        if settings.normalize_rewards and settings.learns_from_reward:
            self.normalizer = RewardNormalizer(
                settings.gamma, settings.num_processes, strategy, settings.preprocessing_version
            )
            if settings.removes_reward_offset and settings.learning_signal == "reward":
                self.offset = RewardOffset(strategy)
        self._task_weight = None
        if self.offset is not None and any(
            isinstance(x, ExplorationBonus) for x in self._auxiliary.values()
        ):
            self._task_weight = TaskWeight(self.offset, strategy)
        self._costs = None if settings.max_cost is None else CostStream(network, settings, strategy)
        outputs = settings.outputs
        self.bootstrap_shape = (1 + outputs.intrinsic_value + outputs.cost_value,)
        self.observation_steps = max((x.warmup_steps for x in self._auxiliary.values()), default=0)
        trained = [part for part in self._auxiliary.values() if part.trainable_weights]
        self.updater = Updater(settings, [network, *trained], strategy)
        self.updater.set_critic(network.critic_weights(), settings.critic_learning_rate)
        self.agent = agent_class(network, self.updater, settings)
        parts = filter(None, [*self._auxiliary.values(), self._costs])
        self.agent.auxiliary_losses = tuple(part.loss for part in parts)
        self._mention_untrained()

    def variables(self) -> Variables:
        rewards = {"normalize": self.normalizer, "cost": self._costs, **self._auxiliary}
        parts = {"optimizer": self.updater, "rewards": rewards, "reward_offset": self.offset}
        parts["cost_weight"] = self._task_weight
        return self.actor.weights | named_weights(parts) | self._agent_variables()

    def weights_loaded(self) -> None:
        self.updater.restart()

    def bootstrap_value(self, state: Tensors, policy_input: PolicyInput) -> tf.Tensor:
        return _values(self.actor.step(state, policy_input))

    def observe(self, trajectory: Trajectory) -> None:
        for part in self._auxiliary.values():
            part.observe(trajectory.policy_info["inputs"])

    def learn(self, trajectory: Trajectory, update: tf.Tensor, total: tf.Tensor) -> Tensors:
        rollout = self.rollout_of(trajectory)
        metrics: Tensors = {}
        self.observe(trajectory)
        if self._task_weight is not None:
            progress = tf.cast(update / total, tf.float32)
            weight = self._task_weight(trajectory.reward, update, progress)
            rollout = rollout._replace(reward=weight * rollout.reward)
            metrics["intrinsic/task_weight"] = weight
        for part in self._auxiliary.values():
            rollout, more = part.transform(rollout, update)
            metrics |= more
        if self._costs is not None:
            metrics |= self._costs.observe(trajectory, update, total)
            rollout = self._costs.transform(rollout, tf.cast(update / total, tf.float32))
        return metrics | self.update_on(self.agent.prepare(rollout), rollout, update, total)

    def rollout_of(self, trajectory: Trajectory) -> Rollout:
        info, carry = trajectory.policy_info, self.actor.carry(trajectory.first_state)
        ahead = self.actor.step(trajectory.last_state, trajectory.next_input)
        learned = self.transform_rewards(trajectory)
        values = info.get("values")
        if values is None:
            values = _values(self.network.unroll(info["inputs"], carry))
        is_cut = (learned.done & ~learned.terminated)[..., None]
        parts = (values, tf.where(is_cut, trajectory.bootstrap_value, 0.0), _values(ahead))
        own, *others = map(StreamValues, *(tf.unstack(part, axis=-1) for part in parts))
        rollout = Rollout(
            inputs=info["inputs"],
            carry=carry,
            action=info["action"],
            log_prob=self.network.heads.log_prob(info["parameters"], info["action"]),
            reward=learned.reward,
            done=learned.done,
            info=trajectory.info,
            streams=dict(zip(sorted(ahead.stream_values), others, strict=True)),
            **own._asdict(),
        )
        if ACTIVE_INFO in trajectory.info:
            rollout = rollout._replace(extras={ACTIVE: trajectory.info[ACTIVE_INFO]})
        if not self._auxiliary:
            return rollout
        inputs = {
            k: tf.concat([v[1:], ahead.inputs[k][None]], 0) for k, v in info["inputs"].items()
        }
        return rollout._replace(next_inputs=inputs, episode_done=trajectory.done)

    def transform_rewards(self, trajectory: Trajectory) -> Trajectory:
        settings, network, is_real = self.settings, self.network, trajectory.is_real
        jump = 0.0
        if self.offset is not None:
            reward = self.offset.without_jump(trajectory.reward, is_real)
            trajectory, jump = trajectory._replace(reward=reward), self.offset.jump
        if network.reward_input is not None:
            network.reward_input.update(trajectory.reward, is_real, self.strategy, jump)
        if settings.learning_signal == "regret":
            # The same best policy as the sampled reward's, without the luck of the draw or task.
            trajectory = trajectory._replace(reward=-trajectory.info["regret"])
        ends_trial = trajectory.done & trajectory.policy_info.get("ends_trial", True)
        trajectory = super().transform_rewards(trajectory._replace(done=ends_trial))
        if self.normalizer is None:
            return trajectory
        reward = trajectory.reward
        if self.offset is not None:
            steps = (reward, trajectory.totals["length"], trajectory.terminated, is_real)
            self.normalizer.forget_if(self.offset.update(*steps))
            reward -= tf.where(is_real, self.offset.value, 0.0)
            left_out = self.offset.discounted_sum(settings.gamma, settings.episodes_per_trial)
            network.set_value_offset(left_out)
        reward, scale = self.normalizer(reward, trajectory.done, trajectory.info.get(ACTIVE_INFO))
        network.value_scale.assign(scale)
        return trajectory._replace(reward=reward)

    def update_on(
        self, batch: Batch, rollout: Rollout, update: tf.Tensor, total: tf.Tensor
    ) -> Tensors:
        """Have the agent learn from `batch`, which is what it made of `rollout`."""
        progress = tf.cast(update / total, tf.float32)
        metrics = rolled(self.agent.learn)(batch, progress, update)
        if not isinstance(metrics, dict):
            raise RunError("learn must return a dict of scalars to log, as gradient_step does.")
        # Statistics move only now, so that the update saw the observations as the rollout did.
        is_real = rollout.extras.get(ACTIVE)
        measure = functools.partial(
            self.network.update_statistics, rollout.inputs, self.strategy, is_real
        )
        if self._costs is None:
            measure()
        else:
            tf.cond(self._costs.holds_statistics(progress), lambda: None, measure)
            self._costs.average_weights(update, total)
        if self.agent.uses_probability_ratio:
            steps = metrics.get(GRADIENT_STEPS, 1.0)
            self.network.update_layer_state(rollout.inputs, rollout.carry, steps, self.strategy)
        if self.settings.outputs.has_critic:
            fit = explained_variance(batch.value, batch.target, batch.weight)
            metrics["diagnostics/explained_variance"] = fit
        for name, part in named_parts(batch, "batch").items() if self.settings.debug else ():
            if part.dtype.is_floating and not np.isfinite(part).all():
                raise RunError(f"{name} holds NaN or infinity.")
        return metrics

    def _agent_variables(self) -> Variables:
        given = (id(self.network), id(self.updater))
        return named_weights(
            {k: v for k, v in vars(self.agent).items() if id(v) not in given}, "agent"
        )

    def _mention_untrained(self) -> None:
        if any(isinstance(x, keras.optimizers.Optimizer) for x in vars(self.agent).values()):
            return
        own = self._agent_variables().items()
        if idle := [name for name, x in own if x.trainable and not self.updater.trains(x)]:
            notice(
                f"gradient_step will not train {listed(idle)}. Pass them to self.updater.include, "
                "or make them with trainable=False."
            )


def record_step(actor: SingleAgentActor, _: PolicyInput, step: PolicyStep) -> dict[str, Nest]:
    """Return the `policy_info` that on-policy learning needs of one step."""
    info = {"inputs": step.inputs, "action": step.sample, "parameters": step.parameters}
    # A separate critic without memory need not run at each step: once a rollout is cheaper.
    if actor.settings.shared_network or actor.network.carry_spec:
        info["values"] = _values(step)
    if actor.settings.episodes_per_trial > 1:
        info["ends_trial"] = actor.in_last_episode(step.state)
    return info


def _values(output: PolicyStep | NetworkOutput) -> tf.Tensor:
    """`[..., streams]`: the value of the reward, then those of any further streams, by name."""
    others = output.stream_values
    return tf.stack([output.value, *(others[name] for name in sorted(others))], -1)
