"""The part of the update that SAC and TD3 share."""

import abc

import tensorflow as tf

from tf_agents_lite.algorithms.off_policy.agent import TD_ERRORS, OffPolicyAgent
from tf_agents_lite.algorithms.off_policy.continuous import TwinCriticAlgorithm
from tf_agents_lite.algorithms.off_policy.novelty import with_novelty
from tf_agents_lite.algorithms.off_policy.objectives import Lagrangian, Objective
from tf_agents_lite.data import Tensors, Trajectory, Transitions, Variables
from tf_agents_lite.networks.blocks import named_weights
from tf_agents_lite.networks.normalizers import ReturnScale, RewardScale
from tf_agents_lite.networks.twin_critic import MEMORY, TwinCriticNetwork
from tf_agents_lite.ops.losses import weighted_mean

_NOVELTY = 3.0  # what it is worth: about a typical value, in the critics' units


class TwinCriticAgent(OffPolicyAgent):
    """Regresses both critics on one target. Every `policy_delay` steps, it also improves the
    policy and moves the target networks."""

    settings: TwinCriticAlgorithm
    network: TwinCriticNetwork
    policy_metrics: tuple[str, ...] = ("losses/action_loss",)  # logged from `improve_policy`

    def build(self) -> None:
        network, rate = self.network, self.settings.critic_learning_rate
        trained = [network.critic, network.memory] if network.memory else [network.critic]
        has_limit = self.settings.max_cost is not None
        self._objective = Lagrangian(self.settings, self.strategy) if has_limit else Objective()
        self.critic_updater = self.new_updater(*trained, learning_rate=rate)
        self.policy_updater = self.new_updater(*network.policy_layers())
        self.target_critic = self.new_target(network.critic)
        # Logged again at the steps between two of the policy's.
        self.last_policy_metrics = {name: tf.Variable(0.0) for name in self.policy_metrics}
        critic = {id(x) for layer in filter(None, network.critic_layers()) for x in layer.weights}
        self.collect_policy.weights = [
            x for x in self.actor.weights.values() if id(x) not in critic
        ]

    @abc.abstractmethod
    def next_action(self, batch: Transitions, noise: tf.Tensor) -> tuple[Tensors, tf.Tensor]:
        """Return the action that a target values, and a bonus `[B]` to add to its value.

        `noise` is uniform, and as much as the policy samples with.
        """

    @abc.abstractmethod
    def improve_policy(self, batch: Transitions, noise: tf.Tensor, progress: tf.Tensor) -> Tensors:
        """Take the policy's gradient step, and return scalars to log."""

    def variables(self) -> Variables:
        return super().variables() | named_weights(self._objective.state, "rewards/cost")

    def learn(self, trajectory: Trajectory, update: tf.Tensor, total: tf.Tensor) -> Tensors:
        metrics = self._objective.observe(trajectory, update, total, self.is_warm())
        return metrics | super().learn(trajectory, update, total)

    def update(self, batch: Transitions, progress: tf.Tensor, step: tf.Tensor) -> Tensors:
        noise = self.random.uniform(step, [2, self.settings.batch_size, self.actor.noise_size])
        if self.settings.critic_version > 1:
            batch = with_novelty(batch, self.network, self._reward_offset, _NOVELTY)
        batch = self._with_memory(batch)
        next_action, bonus = self.next_action(batch, noise[0])
        target = self.td_target(batch, next_action, bonus)
        # In an encoder, a batch's own statistics would shift its values more than an action does.
        with self.network.on_moving_statistics():
            metrics = self.critic_updater.minimize(
                lambda: self.critic_loss(batch, target), progress
            )
        self.network.normalize_weights()

        def delayed() -> None:
            self.target_critic.update(self.settings.tau)
            with self.network.on_moving_statistics():
                logged = self.improve_policy(batch, noise[1], progress)
            for name, variable in self.last_policy_metrics.items():
                variable.assign(logged[name])

        tf.cond(step % self.settings.policy_delay == 0, delayed, lambda: None)
        metrics |= self.extra_loss(batch)[1]
        return metrics | {name: x.read_value() for name, x in self.last_policy_metrics.items()}

    def td_target(self, batch: Transitions, next_action: Tensors, bonus: tf.Tensor) -> tf.Tensor:
        """`r + discount * (min Q'(s', a') + bonus)`, in the shape of a critic's values."""
        prepared = self.network.prepare(batch.next_inputs)
        first, second = self.target_critic(prepared, next_action, replayed=self._replayed(batch))
        return self._objective.target(batch, first, second, bonus)

    def critic_loss(self, batch: Transitions, target: tf.Tensor) -> tuple[tf.Tensor, Tensors]:
        batch = self._with_memory(batch, training=True)  # again, for its gradient
        first, second = self.network.critic(*self._replayed(batch), training=True)
        objective, errors = self._objective, (first - target, second - target)
        squared = objective.squared(errors[0]) + objective.squared(errors[1])
        q_value = weighted_mean(objective.of_reward(first), batch.weight)
        loss = weighted_mean(batch.importance * squared / 2, batch.weight)
        return loss, {
            TD_ERRORS: sum(tf.abs(objective(error)) for error in errors) / 2,
            "losses/value_loss": loss,
            "diagnostics/q_value": self.network.in_reward_units(q_value),
        }

    def q_values(self, inputs: Tensors, action: Tensors) -> list[tf.Tensor]:
        """Return both critics' values, each `[B]`. With `cost_limit`, costs count against them."""
        return list(map(self._objective, self.network.critic(self.network.prepare(inputs), action)))

    def _replayed(self, batch: Transitions) -> tuple[Tensors, Tensors]:
        """The critic's arguments for the transitions' own steps."""
        return self.network.prepare(batch.inputs), self.network.heads.for_critic(batch.action)

    def _with_memory(self, batch: Transitions, training: bool = False) -> Transitions:
        """Add the memory's outputs to the inputs, so that all else can treat steps singly."""
        if (history := batch.history) is None:
            return batch
        outputs, _ = self.network.remember(history.inputs, history.carry, history.length, training)
        return batch._replace(
            inputs=batch.inputs | {MEMORY: tf.gather(outputs, history.places)},
            next_inputs=batch.next_inputs | {MEMORY: tf.gather(outputs, history.next_places)},
        )

    def _new_reward_scale(self) -> RewardScale | ReturnScale:
        is_normalized = self.settings.critic_version > 1
        return ReturnScale(self.settings.gamma) if is_normalized else RewardScale()
