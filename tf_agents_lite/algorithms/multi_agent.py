"""Several agents, each network with an `OnPolicy` of its own that sees only its agents' steps."""

import dataclasses
from typing import Any

import tensorflow as tf

from tf_agents_lite.algorithms.agent import Agent
from tf_agents_lite.algorithms.explorer import Explorer
from tf_agents_lite.algorithms.method import Method
from tf_agents_lite.algorithms.minibatches import joined
from tf_agents_lite.algorithms.on_policy import OnPolicy
from tf_agents_lite.backend.strategy import Strategy
from tf_agents_lite.config.algorithms import Settings
from tf_agents_lite.data import ACTIVE, Batch, Collected, PolicyInput, Rollout, Tensors, Trajectory
from tf_agents_lite.envs.adapters.multi_agent import Status
from tf_agents_lite.policies.multi_agent import MultiAgentActor, by_agent

_LEFT_EARLY = "left_early"  # truncated while others play on
_MAX_RESCALING = 10.0


class Explorers:
    """A `CollectPolicy` whose notes are a list of each agent's."""

    def __init__(self, crew: MultiAgentActor) -> None:
        self._crew = crew
        self._each = [Explorer(member) for member in crew.members]
        self.weights = list(crew.weights.values())
        self.noise_size = crew.noise_size

    def initial_state(self, size: int) -> Tensors:
        return self._crew.initial_state(size)

    def act(
        self, state: Tensors, policy_input: PolicyInput, noise: tf.Tensor
    ) -> tuple[Any, Tensors, Any]:
        shares = zip(self._each, self._crew.shares(state, policy_input, noise), strict=True)
        states, actions, policy_info = zip(*(each.act(*own) for each, own in shares), strict=True)
        return (
            self._crew.joined_state(states),
            self._crew.joined_actions(actions),
            list(policy_info),
        )


class MultiAgent(Method):
    actor: MultiAgentActor

    def __init__(
        self, crew: MultiAgentActor, settings: Settings, strategy: Strategy, agent: type[Agent]
    ) -> None:
        super().__init__(crew, settings, strategy)
        self.policy = Explorers(crew)
        self.appraise = lambda state, policy_input: crew.step(state, policy_input, None).value
        self._methods: dict[int, OnPolicy] = {}
        for owner, actor in crew.actors.items():
            # Agents that share a network count as further environments of it.
            rows = settings.num_processes * crew.owners.count(owner)
            own = dataclasses.replace(settings, num_processes=rows)
            self._methods[owner] = OnPolicy(actor, own, strategy, agent)
            self._methods[owner].agent.expect_peers(len(self._peers_of(owner)))

    def variables(self) -> dict[str, Any]:
        return by_agent({owner: method.variables() for owner, method in self._methods.items()})

    def learn(self, collected: Collected, update: tf.Tensor, total: tf.Tensor) -> Tensors:
        """The metrics are means over the networks."""
        rollouts = {owner: self._rollout(owner, collected, update) for owner in self._methods}
        batches = {owner: x.agent.prepare(rollouts[owner]) for owner, x in self._methods.items()}
        found: dict[str, list[tf.Tensor]] = {}
        for owner, method in self._methods.items():
            peers = [self._in_units_of(owner, k, batches[k]) for k in self._peers_of(owner)]
            batch = method.agent.with_peers(batches[owner], peers)
            for name, value in method.update_on(batch, rollouts[owner], update, total).items():
                found.setdefault(name, []).append(tf.cast(value, tf.float32))
        return {name: tf.add_n(values) / len(values) for name, values in found.items()}

    def _peers_of(self, owner: int) -> list[int]:
        kinds = self.actor.spec.kinds
        return [k for k in self.actor.actors if k != owner and kinds[k] == kinds[owner]]

    def _in_units_of(self, owner: int, peer: int, batch: Batch) -> Batch:
        """Each network normalises its rewards by itself. One that has never been paid has a scale
        near 0, hence the limit."""
        ours, theirs = (self.actor.actors[k].value_scale for k in (owner, peer))
        return batch._replace(target=batch.target * tf.minimum(theirs / ours, _MAX_RESCALING))

    def _rollout(self, owner: int, collected: Collected, update: tf.Tensor) -> Rollout:
        views = [self._view(i, collected) for i, x in enumerate(self.actor.owners) if x == owner]
        steps = joined([view.steps for view in views], axis=1)
        first, last, policy_input = joined(
            [(x.first_state, x.last_state, x.policy_input) for x in views], 0
        )
        whole = Collected(first, steps, last, policy_input)
        rollout, _ = self._methods[owner].rollout_of(whole, update)
        # An agent that leaves early is shown its final observation at the next step.
        next_value = tf.concat([rollout.value[1:], rollout.last_value[None]], 0)
        final_value = tf.where(steps.info[_LEFT_EARLY], next_value, rollout.final_value)
        return rollout._replace(final_value=final_value, extras={ACTIVE: steps.info[ACTIVE]})

    def _view(self, number: int, collected: Collected) -> Collected:
        """The steps as one agent lived them."""
        crew, steps = self.actor, collected.steps
        status = steps.info[crew.spec.status_keys[number]]
        is_active = tf.not_equal(status, float(Status.ABSENT))
        own = Trajectory(
            policy_info=steps.policy_info[number],
            reward=steps.info[crew.spec.return_keys[number]],
            done=steps.done | (status > float(Status.PLAYING)),
            terminated=tf.equal(status, float(Status.TERMINATED)),
            bootstrap_value=steps.bootstrap_value[..., number],
            final_observation={},
            totals={},
            info={
                ACTIVE: tf.cast(is_active, tf.float32),
                _LEFT_EARLY: tf.equal(status, float(Status.TRUNCATED)) & ~steps.done,
            },
        )
        first, last = (
            crew.own_state(number, x) for x in (collected.first_state, collected.last_state)
        )
        return Collected(first, own, last, crew.own_input(number, collected.policy_input))
