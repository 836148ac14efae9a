"""Behaviour cloning: an on-policy update, on rollouts that are read from recorded episodes."""

import numpy as np
import tensorflow as tf

from tf_agents_lite.algorithms.bc import BC
from tf_agents_lite.algorithms.offline import episodes_of
from tf_agents_lite.algorithms.on_policy.agent import Agent
from tf_agents_lite.algorithms.on_policy.learner import OnPolicyLearner, record_step
from tf_agents_lite.backend.strategy import Strategy
from tf_agents_lite.data import Batch, Nest, PolicyInput, Rollout, Tensors, Trajectory, Variables
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.ops import losses
from tf_agents_lite.ops.loops import scan
from tf_agents_lite.policies.actor import SingleAgentActor
from tf_agents_lite.training.offline import LogLearner, Rows

HELD_OUT = "held_out"  # in info


class CloningLearner(LogLearner):
    """Each of N sequences goes round the training steps or the held-out ones. They start evenly
    spread, and the state is the actor's, so that memory runs on from one update to the next."""

    settings: BC

    def __init__(
        self, actor: SingleAgentActor, settings: BC, strategy: Strategy, env_def: EnvDefinition
    ) -> None:
        log = episodes_of(env_def)
        super().__init__(actor, settings, strategy, env_def, log, settings.held_out(log))
        self._learner = OnPolicyLearner(actor, settings, strategy, env_def, CloningAgent)
        is_step, is_held = log.arrays["is_step"], self.is_held_out[log.episode]
        trained, held = (np.flatnonzero(is_step & flags) for flags in (~is_held, is_held))
        size, readers = settings.num_processes, 0
        if len(held):
            readers = int(np.clip(round(settings.validation_share * size), 1, size - 1))
        assert isinstance(self._learner.agent, CloningAgent)
        self._learner.agent.validates = readers > 0
        parts = [(len(trained), size - readers), (len(held), readers)]
        shifts = [np.linspace(0, span, count, endpoint=False, dtype=int) for span, count in parts]
        self._rows = Rows(
            log.arrays
            | {
                "order": np.concatenate([trained, held]),
                # Each sequence's place in `order`, and the part of that which it goes round.
                "shift": np.concatenate(shifts),
                "offset": np.repeat([0, len(trained)], [size - readers, readers]),
                "span": np.repeat([len(trained), len(held)], [size - readers, readers]),
                # Without a final observation, an episode's last one stands in.
                "reached": np.arange(len(is_step)) + log.goes_on,
                "done": ~(log.goes_on & np.roll(is_step, -1)),
                "length": log.step + 1.0,
                HELD_OUT: is_held.astype(np.float32),
            }
        )

    def variables(self) -> Variables:
        return self._learner.variables()

    def weights_loaded(self) -> None:
        self._learner.weights_loaded()

    def initial_state(self) -> Tensors:
        return self.actor.initial_state(self.settings.num_processes)

    def start(self) -> None:
        self.actor.initialize_statistics(self._input(tf.constant(0, tf.int64)), self.strategy)

    def update(
        self, state: Tensors, update: tf.Tensor, total: tf.Tensor
    ) -> tuple[Tensors, Tensors]:
        length = self.settings.num_steps
        first = update * length
        after, trajectory = scan(
            lambda state, t: self._step(state, first + tf.cast(t, tf.int64)), state, length
        )
        ends = {
            "first_state": state,
            "last_state": after,
            "next_input": self._input(first + length),
        }
        return after, self._learner.learn(trajectory._replace(**ends), update, total)

    def _step(self, state: Tensors, clock: tf.Tensor) -> tuple[Tensors, Nest]:
        """Take the recorded actions, so that memory and meta inputs follow the episodes."""
        read, rows, heads = self._rows, self._rows_at(clock), self.actor.network.heads
        policy_input = self._input(clock)
        shown = heads.from_env({name: read(name, rows) for name in heads.leaves})
        step = self.actor.step(state, policy_input, sample=shown)
        reward, done, terminated = (read(x, rows) for x in ("reward", "done", "terminated"))
        final = PolicyInput(self._observation(read("reached", rows)), reward, done & False)
        bootstrap = tf.cond(
            tf.reduce_any(done & ~terminated),
            lambda: self._learner.bootstrap_value(step.state, final),
            lambda: tf.zeros([*rows.shape, *self._learner.bootstrap_shape]),
        )
        totals, info = ({name: read(name, rows)} for name in ("length", HELD_OUT))
        recorded = record_step(self.actor, policy_input, step)
        return step.state, Trajectory(
            recorded, reward, done, terminated, bootstrap, {}, totals, info
        )

    def _input(self, clock: tf.Tensor) -> PolicyInput:
        before = self._rows_at(clock - 1)
        seen = self._observation(self._rows_at(clock))
        return PolicyInput(seen, self._rows("reward", before), self._rows("done", before))

    def _observation(self, rows: tf.Tensor) -> Tensors:
        return {name: self._rows(name, rows) for name in self.actor.spec.observed}

    def _rows_at(self, clock: tf.Tensor) -> tf.Tensor:
        """`[N]`: where the sequences stand after so many steps."""
        each = tf.range(self.settings.num_processes)
        shift, offset, span = (self._rows(name, each) for name in ("shift", "offset", "span"))
        return self._rows("order", offset + (shift + clock) % span)


class CloningAgent(Agent):
    settings: BC
    validates = False  # some of the sequences are held out

    def prepare(self, rollout: Rollout) -> Batch:
        return self.make_batch(rollout, self.advantages(rollout, 1.0), 1 - rollout.info[HELD_OUT])

    def loss(self, batch: Batch, progress: tf.Tensor) -> tuple[tf.Tensor, Tensors]:
        outputs, log_prob = self.evaluate_actions(batch)
        action_loss = -losses.weighted_mean(log_prob, batch.weight)
        value_loss = losses.value_loss(outputs.value, batch.target, batch.weight)
        return self.total_loss(action_loss, value_loss, outputs, batch, progress)

    def learn(self, batch: Batch, progress: tf.Tensor, update: tf.Tensor) -> Tensors:
        minibatches = self.minibatches(batch, 1, self.settings.num_minibatches, update)
        _, rows = scan(
            lambda _, i: ((), self.gradient_step(minibatches[i], progress)), (), len(minibatches)
        )
        metrics = {name: tf.reduce_mean(column) for name, column in rows.items()}
        if self.validates:
            held_out = 1 - batch.weight
            metrics["validation/action_loss"] = -losses.weighted_mean(batch.log_prob, held_out)
            metrics["validation/value_loss"] = losses.value_loss(
                batch.value, batch.target, held_out
            )
        return metrics
