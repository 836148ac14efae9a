"""Several agents. Each network has an `OnPolicyLearner` that sees only its own agents' steps."""

import dataclasses

import keras
import tensorflow as tf

from tf_agents_lite.algorithms.on_policy import OnPolicyAlgorithm
from tf_agents_lite.algorithms.on_policy.agent import Agent
from tf_agents_lite.algorithms.on_policy.learner import OnPolicyLearner, record_step
from tf_agents_lite.backend.strategy import Strategy
from tf_agents_lite.data import (
    ACTIVE_INFO,
    Batch,
    Nest,
    PolicyInput,
    PolicyStep,
    Rollout,
    Tensors,
    Trajectory,
    Variables,
)
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.envs.multi_agent.env import Status
from tf_agents_lite.networks.blocks import seed_states
from tf_agents_lite.ops import stacks
from tf_agents_lite.ops.minibatches import joined
from tf_agents_lite.ops.shapes import merge_time
from tf_agents_lite.policies.collect_policy import ActorPolicy
from tf_agents_lite.policies.multi_agent import MultiAgentActor, own_state
from tf_agents_lite.spaces import TURN
from tf_agents_lite.spaces.multi_agent import by_agent
from tf_agents_lite.training.learner import Learner

IS_LEARNER = "is_learner"  # in an agent's `policy_info`, if another policy may have its seat
_MAX_RESCALING = 10.0
# In `info`: the step is done, and bootstraps from the value of the step after it.
CUT_SHORT = "cut_short"


class MultiAgentLearner(Learner):
    actor: MultiAgentActor

    def __init__(
        self,
        actor: MultiAgentActor,
        settings: OnPolicyAlgorithm,
        strategy: Strategy,
        env_def: EnvDefinition,
        agent_class: type[Agent],
    ) -> None:
        super().__init__(actor, settings, strategy, env_def)
        self.collect_policy = self.own_policy = ActorPolicy(actor, record=_record_steps)
        self._learners: dict[int, OnPolicyLearner] = {}
        self._kinds = [sorted({actor.owners[k] for k in like}) for like in actor.spec.like_agents]
        for owner, member in actor.actors.items():
            # Agents that share a network count as further environments of it.
            rows = settings.num_processes * actor.owners.count(owner)
            own = dataclasses.replace(settings, num_processes=rows)
            self._learners[owner] = OnPolicyLearner(member, own, strategy, env_def, agent_class)
            if actor.spec.takes_turns and rows > settings.num_processes:  # one moves at each step
                self._learners[owner].agent.most_steps = settings.rollout_size
        for owners in self._kinds:
            for owner in owners:
                self._learners[owner].agent.expect_peers(len(owners) - 1)

    def variables(self) -> Variables:
        return by_agent({owner: learner.variables() for owner, learner in self._learners.items()})

    def weights_loaded(self) -> None:
        for learner in self._learners.values():
            learner.weights_loaded()

    def bootstrap_value(self, state: Tensors, policy_input: PolicyInput) -> tf.Tensor:
        return self.actor.step(state, policy_input).value

    def learn(self, trajectory: Trajectory, update: tf.Tensor, total: tf.Tensor) -> Tensors:
        """The metrics are means over the networks."""
        found: dict[str, list[tf.Tensor]] = {}
        for owners in self._kinds:
            for name, values in self._learn_in_turns(owners, trajectory, update, total).items():
                found.setdefault(name, []).append(tf.cast(values, tf.float32))
        return {name: tf.reduce_mean(tf.concat(values, 0)) for name, values in found.items()}

    def _learn_in_turns(
        self, owners: list[int], trajectory: Trajectory, update: tf.Tensor, total: tf.Tensor
    ) -> Tensors:
        """Update K networks of like agents, and return their metrics `[K]`.

        The first learner does the work of each in turn, so the update is compiled only once.
        """
        learner, count, xla = self._learners[owners[0]], len(owners), not self.actor.convolves
        variables = stacks.StackedVariables([self._state_of(owner) for owner in owners])

        def prepare(steps: Trajectory) -> tuple[Rollout, Batch, tf.Tensor]:
            rollout = _rollout_of(learner, steps, self.actor.spec.takes_turns)
            return rollout, learner.agent.prepare(rollout), learner.network.value_scale + 0

        steps = stacks.stack([self._steps_of(owner, trajectory) for owner in owners])
        rollouts, batches, scales = variables.map_rows(prepare, steps, xla)

        def learn(own: tuple[tf.Tensor, Rollout, Batch]) -> Tensors:
            index, rollout, batch = own
            if count > 1:
                batch = learner.agent.with_peers(batch, peers_of(index, batches, scales))
            return learner.update_on(batch, rollout, update, total)

        metrics: Tensors = variables.map_rows(learn, (tf.range(count), rollouts, batches), xla)
        variables.assign()
        return metrics

    def _state_of(self, owner: int) -> list[keras.Variable]:
        learner = self._learners[owner]
        return list((learner.variables() | seed_states([learner.network])).values())

    def _steps_of(self, owner: int, trajectory: Trajectory) -> Trajectory:
        """Return the steps of the agents that use one network, as further environments."""
        numbers = [number for number, x in enumerate(self.actor.owners) if x == owner]
        steps = joined([self._own_steps(number, trajectory) for number in numbers], axis=1)
        first, last = (
            joined([own_state(number, state) for number in numbers], axis=0)
            for state in (trajectory.first_state, trajectory.last_state)
        )
        ahead = joined([self.actor.own_input(k, trajectory.next_input) for k in numbers], axis=0)
        return steps._replace(first_state=first, last_state=last, next_input=ahead)

    def _own_steps(self, number: int, steps: Trajectory) -> Trajectory:
        """Return the steps as one agent lived them."""
        status = steps.info[self.actor.spec.status_keys[number]]
        policy_info = steps.policy_info[number]
        is_active = tf.not_equal(status, float(Status.ABSENT)) & policy_info.get(IS_LEARNER, True)
        own = Trajectory(
            policy_info=policy_info,
            reward=steps.info[self.actor.spec.return_keys[number]],
            done=steps.done | (status > float(Status.PLAYING)),
            terminated=tf.equal(status, float(Status.TERMINATED)),
            bootstrap_value=steps.bootstrap_value[..., number, None],
            final_observation={},
            totals={"length": steps.totals["length"]},
            info={
                ACTIVE_INFO: tf.cast(is_active, tf.float32),
                # An agent that leaves early is shown its final observation at the next step.
                CUT_SHORT: tf.equal(status, float(Status.TRUNCATED)) & ~steps.done,
            },
        )
        return own_moves(own, policy_info[TURN]) if self.actor.spec.takes_turns else own


def peers_of(index: tf.Tensor, batches: Batch, scales: tf.Tensor) -> Batch:
    """Join all but one of `batches` `[K, T, N, ...]`, as `[T, (K - 1) * N, ...]` with no memory.

    Each network divides rewards by its own of the `scales` `[K]`, so the targets are put in that
    one's units. A network that has never been paid has a scale near 0, hence the limit.
    """
    others = tf.range(scales.shape[0] - 1)
    others += tf.cast(others >= index, tf.int32)
    factors = tf.minimum(scales / tf.gather(scales, index), _MAX_RESCALING)
    batches = batches._replace(carry={}, target=batches.target * factors[:, None, None])

    def side_by_side(part: tf.Tensor) -> tf.Tensor:
        peers, steps, envs, *rest = part.shape
        return tf.reshape(keras.ops.swapaxes(part, 0, 1), [steps, peers * envs, *rest])

    return tf.nest.map_structure(side_by_side, stacks.gather(batches, others))


def _rollout_of(learner: OnPolicyLearner, steps: Trajectory, takes_turns: bool) -> Rollout:
    rollout = learner.rollout_of(steps)
    if takes_turns:  # a game that is truncated shows no final observation, so the last stands in
        rollout = rollout._replace(final_value=tf.where(steps.terminated, 0.0, rollout.value))
    next_value = tf.concat([rollout.value[1:], rollout.last_value[None]], 0)
    final_value = tf.where(steps.info[CUT_SHORT], next_value, rollout.final_value)
    return rollout._replace(final_value=final_value)


def _record_steps(
    actor: MultiAgentActor, policy_input: PolicyInput, step: PolicyStep
) -> list[Nest]:
    pairs = zip(actor.members, step.agents, strict=True)
    infos = [record_step(member, policy_input, own) for member, own in pairs]
    if (turn := policy_input.observation.get(TURN)) is None:
        return infos
    return [info | {TURN: turn[:, number]} for number, info in enumerate(infos)]


def own_moves(steps: Trajectory, moved: tf.Tensor) -> Trajectory:
    """Keep the `steps` `[T, N, ...]` at which the agent `moved` `[T, N]`, and pad them to T again.

    A move gets the rewards and the ending of all steps until the agent's next. What follows its
    last move is not known yet, so that one does not count: it only gives a value to bootstrap from.
    """

    def fold(later: tuple[tf.Tensor, ...], now: tuple[tf.Tensor, ...]) -> tuple[tf.Tensor, ...]:
        reward, done, terminated, moves_next = now
        goes_on = ~done & ~moves_next
        reward += tf.where(goes_on, later[0], 0.0)
        return reward, done | (goes_on & later[1]), terminated | (goes_on & later[2])

    moves_next = tf.concat([moved[1:], tf.ones_like(moved[:1])], 0)
    parts = (steps.reward, steps.done, steps.terminated)
    first = tuple(tf.zeros_like(part[0]) for part in parts)
    reward, done, terminated = tf.scan(fold, (*parts, moves_next), first, reverse=True)

    length, size = moved.shape
    times = tf.transpose(tf.argsort(tf.transpose(tf.cast(~moved, tf.int32)), stable=True))
    steps = tf.nest.map_structure(
        lambda part: tf.gather(merge_time(part), times * size + tf.range(size)),
        steps._replace(reward=reward, done=done, terminated=terminated),
    )
    known = tf.reduce_sum(tf.cast(moved, tf.int32), 0) - 1
    index = tf.range(length)[:, None]
    info = {
        ACTIVE_INFO: tf.where(index < known, steps.info[ACTIVE_INFO], 0.0),
        CUT_SHORT: (index == known - 1) & ~steps.done,
    }
    reward = tf.where(index < known, steps.reward, 0.0)
    return steps._replace(reward=reward, done=steps.done | (index >= known - 1), info=info)
