"""Several agents. Each network has an `OnPolicyLearner` that sees only its own agents' steps."""

import dataclasses
from typing import Any

import tensorflow as tf

from tf_agents_lite.algorithms.on_policy import OnPolicyAlgorithm
from tf_agents_lite.algorithms.on_policy.learner import OnPolicyLearner, record_step
from tf_agents_lite.backend.strategy import Strategy
from tf_agents_lite.data import (
    ACTIVE_INFO,
    Batch,
    PolicyInput,
    PolicyStep,
    Rollout,
    Tensors,
    Trajectory,
    Variables,
)
from tf_agents_lite.envs.adapters.multi_agent import Status
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.errors import notice
from tf_agents_lite.ops.minibatches import joined
from tf_agents_lite.policies.collect_policy import ActorPolicy
from tf_agents_lite.policies.multi_agent import MultiAgentActor, by_agent, own_state
from tf_agents_lite.training.learner import Learner

_LEFT_EARLY = "left_early"  # truncated while others play on
_MAX_RESCALING = 10.0


class MultiAgentLearner(Learner):
    actor: MultiAgentActor

    def __init__(
        self,
        actor: MultiAgentActor,
        settings: OnPolicyAlgorithm,
        strategy: Strategy,
        env_def: EnvDefinition,
    ) -> None:
        super().__init__(actor, settings, strategy, env_def)
        self.collect_policy = ActorPolicy(actor, record=_record_steps)
        self._learners: dict[int, OnPolicyLearner] = {}
        for owner, member in actor.actors.items():
            # Agents that share a network count as further environments of it.
            rows = settings.num_processes * actor.owners.count(owner)
            own = dataclasses.replace(settings, num_processes=rows)
            self._learners[owner] = OnPolicyLearner(member, own, strategy, env_def)
            self._learners[owner].agent.expect_peers(len(self._peers_of(owner)))

    def variables(self) -> Variables:
        return by_agent({owner: learner.variables() for owner, learner in self._learners.items()})

    def bootstrap_value(self, state: Tensors, policy_input: PolicyInput) -> tf.Tensor:
        return self.actor.step(state, policy_input).value

    def learn(self, trajectory: Trajectory, update: tf.Tensor, total: tf.Tensor) -> Tensors:
        """The metrics are means over the networks."""
        rollouts = {owner: self._rollout(owner, trajectory) for owner in self._learners}
        batches = {owner: x.agent.prepare(rollouts[owner]) for owner, x in self._learners.items()}
        found: dict[str, list[tf.Tensor]] = {}
        for owner, learner in self._learners.items():
            peers = [self._in_units_of(owner, k, batches[k]) for k in self._peers_of(owner)]
            batch = learner.agent.with_peers(batches[owner], peers)
            for name, value in learner.update_on(batch, rollouts[owner], update, total).items():
                found.setdefault(name, []).append(tf.cast(value, tf.float32))
        return {name: tf.add_n(values) / len(values) for name, values in found.items()}

    def _peers_of(self, owner: int) -> list[int]:
        kinds = self.actor.spec.kinds
        return [k for k in self.actor.actors if k != owner and kinds[k] == kinds[owner]]

    def _in_units_of(self, owner: int, peer: int, batch: Batch) -> Batch:
        """Each network normalises its rewards by itself. One that has never been paid has a scale
        near 0, hence the limit."""
        ours, theirs = (self.actor.actors[k].network.value_scale for k in (owner, peer))
        return batch._replace(target=batch.target * tf.minimum(theirs / ours, _MAX_RESCALING))

    def _rollout(self, owner: int, trajectory: Trajectory) -> Rollout:
        numbers = [number for number, x in enumerate(self.actor.owners) if x == owner]
        steps = joined([self._own_steps(number, trajectory) for number in numbers], axis=1)
        first, last = (
            joined([own_state(number, state) for number in numbers], axis=0)
            for state in (trajectory.first_state, trajectory.last_state)
        )
        ahead = joined([self.actor.own_input(k, trajectory.next_input) for k in numbers], axis=0)
        whole = steps._replace(first_state=first, last_state=last, next_input=ahead)
        rollout = self._learners[owner].rollout_of(whole)
        # An agent that leaves early is shown its final observation at the next step.
        next_value = tf.concat([rollout.value[1:], rollout.last_value[None]], 0)
        final_value = tf.where(steps.info[_LEFT_EARLY], next_value, rollout.final_value)
        return rollout._replace(final_value=final_value)

    def _own_steps(self, number: int, steps: Trajectory) -> Trajectory:
        """Return the steps as one agent lived them."""
        status = steps.info[self.actor.spec.status_keys[number]]
        return Trajectory(
            policy_info=steps.policy_info[number],
            reward=steps.info[self.actor.spec.return_keys[number]],
            done=steps.done | (status > float(Status.PLAYING)),
            terminated=tf.equal(status, float(Status.TERMINATED)),
            bootstrap_value=steps.bootstrap_value[..., number],
            final_observation={},
            totals={},
            info={
                ACTIVE_INFO: tf.cast(tf.not_equal(status, float(Status.ABSENT)), tf.float32),
                _LEFT_EARLY: tf.equal(status, float(Status.TRUNCATED)) & ~steps.done,
            },
        )


def on_policy_learner(
    actor: Any, settings: OnPolicyAlgorithm, strategy: Strategy, env_def: EnvDefinition
) -> Learner:
    """Return the learner for one agent, or for several."""
    random_layers = actor.networks[0].random_layers()
    if random_layers and settings.load_agent_class().uses_probability_ratio:
        notice(
            f"{type(random_layers[0]).__name__} stays off: {settings.algo} compares the "
            "probabilities of actions before and after learning, which noise would spoil. "
            "a2c, bc and the off-policy algorithms train with it."
        )
    kind = MultiAgentLearner if actor.spec.agents else OnPolicyLearner
    return kind(actor, settings, strategy, env_def)


def _record_steps(actor: MultiAgentActor, policy_input: PolicyInput, step: PolicyStep) -> list[Any]:
    pairs = zip(actor.members, step.agents, strict=True)
    return [record_step(member, policy_input, own) for member, own in pairs]
