"""SAC's update."""

import dataclasses
import math

import keras
import tensorflow as tf

from tf_agents_lite.algorithms.off_policy.actor_critic import TwinCriticAgent
from tf_agents_lite.algorithms.sac import SAC
from tf_agents_lite.algorithms.sac.skills import Skills
from tf_agents_lite.data import Tensors, Trajectory, Transitions, Variables
from tf_agents_lite.networks.heads import FORBIDDEN_LOGIT
from tf_agents_lite.ops.losses import weighted_mean
from tf_agents_lite.training.updater import Updater

_TEMPERATURE_RATE = 5e-3  # its logarithm has further to go than a weight has
# Each kind of action has its own temperature, since their entropies have different units.
_BOX, _DISCRETE = "box", "discrete"
_TEMPERATURE_TAGS = {_BOX: "diagnostics/temperature", _DISCRETE: "diagnostics/discrete_temperature"}


class SACAgent(TwinCriticAgent):
    """Soft actor-critic, for any nest of actions. A subclass keeps its settings and defaults.

    Box leaves are sampled. Over discrete ones, values and entropies are exact expectations.
    """

    settings_class = SAC
    settings: SAC

    def build(self) -> None:
        settings, leaves = self.settings, self.actor.spec.action.leaves
        self._kinds = {leaf.name: _BOX if leaf.is_box else _DISCRETE for leaf in leaves}
        first, kinds = math.log(settings.initial_temperature), sorted(set(self._kinds.values()))
        self.log_temperatures = {kind: keras.Variable(first) for kind in kinds}
        tags = [_TEMPERATURE_TAGS[kind] for kind in kinds]
        self.policy_metrics = ("losses/action_loss", "diagnostics/entropy", *tags)
        # The run's optimizer is meant for networks. Its weight decay would pull these towards 1.
        plain = dataclasses.replace(
            settings, optimizer="adam", optimizer_kwargs={}, weight_decay=None
        )
        self.temperature_updater = Updater(
            plain, self.log_temperatures.values(), self.strategy, _TEMPERATURE_RATE
        )
        self._skills = None if settings.learns_from_reward else Skills(self, settings)
        super().build()

    def variables(self) -> Variables:
        return super().variables() | (self._skills.variables() if self._skills else {})

    def learn(self, trajectory: Trajectory, update: tf.Tensor, total: tf.Tensor) -> Tensors:
        if self._skills:
            self._skills.observe(trajectory)
        return super().learn(trajectory, update, total)

    def update(self, batch: Transitions, progress: tf.Tensor, step: tf.Tensor) -> Tensors:
        batch, metrics = self._skills.rewarded(batch, progress) if self._skills else (batch, {})
        return metrics | super().update(batch, progress, step)

    def next_action(self, batch: Transitions, noise: tf.Tensor) -> tuple[Tensors, tf.Tensor]:
        """`a' ~ pi`, and `-temperature * log pi(a' | s')` of its Box leaves.

        A discrete entropy is never negative, so in a target it would pay for prolonging an episode.
        """
        parameters = self.network(batch.next_inputs).parameters
        action, entropies = self.network.heads.differentiable(parameters, noise)
        of_boxes = {name: x for name, x in entropies.items() if self._kinds[name] == _BOX}
        return action, self._bonus(of_boxes)

    def improve_policy(self, batch: Transitions, noise: tf.Tensor, progress: tf.Tensor) -> Tensors:
        metrics = self.policy_updater.minimize(
            lambda: self._with_extra_loss(batch, *self.policy_loss(batch, noise, progress)),
            progress,
        )
        if self.settings.learn_temperature:
            excess = {name: metrics[f"excess_entropy/{name}"] for name in self._kinds}

            def loss() -> tuple[tf.Tensor, Tensors]:
                return sum(self.log_temperatures[self._kinds[k]] * x for k, x in excess.items()), {}

            self.temperature_updater.minimize(loss, progress)
        return metrics

    def policy_loss(
        self, batch: Transitions, noise: tf.Tensor, progress: tf.Tensor
    ) -> tuple[tf.Tensor, Tensors]:
        """`E[temperature * log pi(a | s) - min Q(s, a)]`, with `a ~ pi`."""
        parameters = self.network(batch.inputs, training=True).parameters
        action, entropies = self.network.heads.differentiable(parameters, noise)
        q = tf.minimum(*self.q_values(batch.inputs, action))
        loss = weighted_mean(-self._bonus(entropies) - q, batch.weight)
        metrics = {_TEMPERATURE_TAGS[kind]: tf.exp(x) for kind, x in self.log_temperatures.items()}
        for name, target in self.target_entropies(parameters, progress).items():
            excess = weighted_mean(entropies[name] - target, batch.weight)
            metrics[f"excess_entropy/{name}"] = excess
        entropy = weighted_mean(sum(entropies.values()), batch.weight)
        return loss, metrics | {"losses/action_loss": loss, "diagnostics/entropy": entropy}

    def target_entropies(self, parameters: Tensors, progress: tf.Tensor) -> Tensors:
        """Return each leaf's, as a scalar or `[B]`.

        A Box component with an entropy of H covers `exp(H) / 2` of its range. Discrete leaves keep
        that share of the entropy that a uniform choice among the allowed ones has.
        """
        first, last = self.settings.initial_target_entropy, self.settings.target_entropy
        each, targets = last + tf.maximum(first - last, 0.0) * (1 - progress), {}
        for leaf in self.actor.spec.action.leaves:
            if leaf.is_box:
                targets[leaf.name] = each * leaf.size
            else:
                is_allowed = parameters[leaf.name] > FORBIDDEN_LOGIT / 2
                uniform = tf.where(is_allowed, 0.0, FORBIDDEN_LOGIT)
                highest = self.network.heads.leaves[leaf.name].entropy(uniform)
                targets[leaf.name] = tf.exp(each) / 2 * highest
        return targets

    def _bonus(self, entropies: Tensors) -> tf.Tensor:
        """The sum of the leaves' `entropies` `[B]`, each times its temperature."""
        return sum(tf.exp(self.log_temperatures[self._kinds[k]]) * x for k, x in entropies.items())

    def _other_choices(self) -> dict[str, tf.TensorSpec]:
        return {} if self.settings.learns_from_reward else Skills.CHOICE
