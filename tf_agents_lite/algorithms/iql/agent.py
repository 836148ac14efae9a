"""IQL's update. Tensors are `[B, ...]`, or `[B, S]` with a number for the reward and any cost."""

import math

import keras
import numpy as np
import tensorflow as tf

from tf_agents_lite.algorithms.iql import IQL
from tf_agents_lite.algorithms.iql.batches import Batches, LoggedBatch
from tf_agents_lite.algorithms.off_policy.target import TargetNetwork
from tf_agents_lite.algorithms.offline import episodes_of
from tf_agents_lite.backend.strategy import Strategy
from tf_agents_lite.data import COST, Tensors, Variables
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.logs import fqe
from tf_agents_lite.networks.actor_critic import ActorCriticNetwork
from tf_agents_lite.networks.blocks import Block, dense, named_weights
from tf_agents_lite.networks.normalizers import ReturnScale
from tf_agents_lite.ops.losses import expectile_loss, weighted_mean
from tf_agents_lite.ops.shapes import concatenate
from tf_agents_lite.policies.actor import SingleAgentActor
from tf_agents_lite.policies.on_log import ActionsOnLog
from tf_agents_lite.spaces import MASK
from tf_agents_lite.training.multiplier import Multiplier
from tf_agents_lite.training.offline import LogLearner
from tf_agents_lite.training.updater import Updater

_WIDTHS = (128, 64)  # of the layers that read the action
_HIGHEST_WEIGHT = 100.0  # of a row in the policy's loss, as in the paper
# In the policy's deviations, which widen as it leaves the log's actions. From 1 on, they would do
# so without end.
_FURTHEST = 0.7
_CENTRED_GAIN = 4  # rewards about their mean mostly cancel, and small values drown in the noise
_REVIEWS, _REVIEWED_ROWS = 50, 12_000  # for `cost_limit`
_GAIN = 0.25  # this policy follows a price at once, so the full error would make that swing
_COST_MARGIN = 0.05  # of the limit, since the policy is fitted to the rows that show its cost


class Critics(Block):
    """The values of states and of actions, on the torso that the network has for its critic."""

    def __init__(self, network: ActorCriticNetwork, streams: int) -> None:
        super().__init__()
        self._network = network
        self.cost_value = dense(1, gain=0.1) if streams > 1 else None
        self.hidden = [dense(width, activation="relu") for width in _WIDTHS]
        self.q = dense(streams, gain=0.1)

    @property
    def value_layers(self) -> list[keras.Layer]:
        layers = (self._network.torsos["critic"], self._network.value, self.cost_value)
        return [layer for layer in layers if layer is not None]

    def call(
        self, inputs: Tensors, length: int, training: bool = False
    ) -> tuple[Tensors, tf.Tensor, tf.Tensor]:
        """Return the policy's parameters, the critic's features and V, from an empty memory."""
        network = self._network
        carry = network.initial_carry(next(iter(inputs.values())).shape[0] // length)
        (column,), _ = network.columns(inputs, carry, training, length)
        policy, features = network.policy(column["actor"]["top"]), column["critic"]["top"]
        values = concatenate([head(features) for head in self.value_layers[1:]])
        return network.heads.parameters(policy, inputs.get(MASK)), features, values

    def action_values(self, features: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        hidden = self.hidden[0](concatenate([features, 2 * action]))
        return self.q(concatenate([features, self.hidden[1](hidden)]))


class IQLLearner(LogLearner):
    settings: IQL

    def __init__(
        self, actor: SingleAgentActor, settings: IQL, strategy: Strategy, env_def: EnvDefinition
    ) -> None:
        log = episodes_of(env_def)
        super().__init__(actor, settings, strategy, env_def, log, settings.held_out(log))
        assert isinstance(actor.network, ActorCriticNetwork)
        self._network, self._trained = actor.network, log.take(~self.is_held_out)
        streams = ["reward"] if settings.cost_limit is None else ["reward", COST]
        signals = self._standardized(streams)
        self._batches = Batches(self._trained, signals, actor.network, settings)
        self._critics = critics = Critics(actor.network, len(streams))
        _, features, _ = critics(actor.network.example_inputs(), length=1)
        critics.action_values(features, tf.zeros([1, actor.network.heads.feature_size]))
        self._target = TargetNetwork(critics, critics.value_layers)
        self._updater = Updater(settings, [critics], strategy)
        self._multiplier = None
        if settings.cost_limit is not None:
            self._multiplier, self._act = Multiplier(), ActionsOnLog(actor)
            self._reviewed = self._trained.take(self._trained.sample(_REVIEWED_ROWS))
            self.review_interval = math.ceil(settings.total_updates / _REVIEWS)

    def variables(self) -> Variables:
        parts = {"critics": self._critics, "target": self._target, "optimizer": self._updater}
        return self.actor.weights | named_weights(parts | {"multiplier": self._multiplier})

    def weights_loaded(self) -> None:
        self._target.update(tau=1.0)
        self._updater.restart()

    def start(self) -> None:
        for inputs in self._batches.all_inputs():
            self._network.update_statistics(inputs, self.strategy)
        self._network.value_scale.assign(self._scale)
        self._network.set_value_offset(self._offset / max(1 - float(self.settings.gamma), 1e-3))

    def update(
        self, state: Tensors, update: tf.Tensor, total: tf.Tensor
    ) -> tuple[Tensors, Tensors]:
        batch = self._batches.sample(update)
        _, _, next_values = self._target(batch.next_inputs, length=batch.length)
        target = batch.signals + self.settings.gamma * batch.goes_on[:, None] * next_values
        progress = tf.cast(update / total, tf.float32)
        metrics = self._updater.minimize(lambda: self.loss(batch, target), progress)
        self._target.update(self.settings.tau)
        return state, metrics

    def loss(self, batch: LoggedBatch, target: tf.Tensor) -> tuple[tf.Tensor, Tensors]:
        """Q follows `target`, V an expectile of Q, and the policy the actions with Q above V."""
        heads, weight = self._network.heads, batch.weight
        parameters, features, values = self._critics(
            batch.inputs, length=batch.length, training=True
        )
        q = self._critics.action_values(features, heads.features(batch.action))
        q_loss = weighted_mean(tf.reduce_sum(tf.square(q - target), 1), weight)
        errors = tf.stop_gradient(q) - values
        advantage = tf.stop_gradient(self._priced(errors))
        value_loss = expectile_loss(errors, advantage, weight, self.settings.expectile)

        # Advantages count by their spread, so that one weight suits rewards of any size.
        spread = tf.sqrt(weighted_mean(tf.square(advantage), weight)) + 1e-8
        exponent = self.settings.advantage_weight * advantage / spread
        preference = weight * tf.exp(tf.minimum(exponent, math.log(_HIGHEST_WEIGHT)))
        preference *= tf.math.divide_no_nan(tf.reduce_sum(weight), tf.reduce_sum(preference))
        action_loss = -weighted_mean(heads.log_prob(parameters, batch.action), preference)
        ascent = self._ascent(parameters, tf.stop_gradient(features), spread, weight)
        return q_loss + value_loss + action_loss - ascent, {
            "losses/q_loss": q_loss,
            "losses/value_loss": value_loss,
            "losses/action_loss": action_loss,
            "diagnostics/q_value": self._network.in_reward_units(weighted_mean(q[:, 0], weight)),
        }

    def review(self, share: float) -> Tensors:
        """Steer the price of costs by fitted Q evaluation: the critics' values are discounted, and
        are those of the best logged actions, not the policy's."""
        assert self._multiplier is not None and self.settings.cost_limit is not None
        log = self._reviewed
        estimate = fqe.evaluate(log, self._act(log), np.ones(log.count, bool), is_quick=True)
        cost = np.float32(np.clip(np.nan_to_num(estimate.value[1]), 0, 1e30))
        aim = (1 - _COST_MARGIN) * float(self.settings.cost_limit)
        return self._multiplier.steer(aim + _GAIN * (cost - aim), aim, share) | {
            "cost/estimate": cost
        }

    def _ascent(
        self, parameters: Tensors, features: tf.Tensor, spread: tf.Tensor, weight: tf.Tensor
    ) -> tf.Tensor:
        """Return a scalar whose gradient moves the means of Box actions up the slope of Q.

        The likelihood of the logged actions holds them back (Fujimoto and Gu 2021). Against it, a
        slope of 1 over the policy's deviation moves a mean by one deviation.
        """
        heads = self._network.heads
        own = heads.choose(parameters, None)
        boxes = {x.name: own[x.name] for x in self.actor.spec.action.leaves if x.is_box}
        total = tf.constant(0.0)
        if not boxes:
            return total
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(fixed := tf.nest.map_structure(tf.stop_gradient, boxes))
            q = self._priced(self._critics.action_values(features, heads.features(own | fixed)))
        slopes = tape.gradient(q, fixed, unconnected_gradients="zero")
        for name, mean in boxes.items():
            slope = self.settings.q_weight * slopes[name] / spread
            moves = slope * tf.exp(heads.leaves[name].log_std)
            slope /= tf.maximum(1.0, tf.abs(moves) / _FURTHEST)
            total += weighted_mean(tf.reduce_sum(tf.stop_gradient(slope) * mean, 1), weight)
        return total

    def _priced(self, values: tf.Tensor) -> tf.Tensor:
        """`[B]`: the reward's value, less any cost's at its price."""
        if self._multiplier is None:
            return values[:, 0]
        return self._multiplier.combined(values[:, 0], values[:, 1])

    def _standardized(self, streams: list[str]) -> np.ndarray:
        """`[N, S]`: the rewards and costs in the critics' units."""
        settings, arrays, columns = self.settings, self._trained.arrays, []
        is_step, terminated = self._trained.has_outcome, arrays["terminated"]
        for name in streams:
            values, scale, offset = arrays[name], 1.0, 0.0
            if name == "reward" and settings.clip_rewards:
                values = values.clip(-1, 1)
            if settings.normalize_rewards or name == COST:
                # A constant changes no choice, unless an action can end an episode.
                offset = 0.0 if terminated.any() else float(values[is_step].mean(dtype=float))
                steps = map(tf.constant, (values - offset, terminated, is_step))
                scale = float(ReturnScale(float(settings.gamma)).update(*steps))
                scale /= 1 if terminated.any() else _CENTRED_GAIN
            if name == "reward":
                self._scale, self._offset = scale, offset
            columns.append((values - offset) / scale)
        return np.column_stack(columns).astype(np.float32)
