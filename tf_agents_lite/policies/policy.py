"""A trained policy, for use in the caller's own loop."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np

from tf_agents_lite.errors import InputError, notice, refuse_obstacles
from tf_agents_lite.ops.random import open_uniform
from tf_agents_lite.policies.actor import Actor
from tf_agents_lite.policies.columns import NamedValues
from tf_agents_lite.policies.export import functional_model, input_specs
from tf_agents_lite.policies.inputs import PolicyInputs, per_row, steps_of
from tf_agents_lite.policies.step_function import StepFunction
from tf_agents_lite.spaces import MASK, Arrays


class Policy:
    """A trained policy, as `load` and `Trainer.policy` give it.

    Its methods share these arguments. Each is one value, or one for each row of a batch:
        observation: as the environment gives it. A batch of Dicts is one dict of stacked arrays.
            Where agents take turns, it is `{agent: observation}` of the one that is to move.
            A policy that learned from a table takes a dict of its columns, or a DataFrame, and
            gives its action as a dict of the log's own columns and names.
        state: what `act` or `observe` last returned; None for empty memory.
        reward: for the previous action; a meta policy needs it after its first step.
        **context: any of the next three.
        action_mask: the allowed actions, unless the observation holds them.
        episode_start: this observation begins an episode. Memory is cleared once a trial's
            episodes have been played.
        trial_start: clear the memory now.

    Attributes:
        observation_space, action_space: those that it was trained on.
        agents: the agents' names, if there are several.
        categories: if it learned from a table, the values of each column that is no amount, in
            the order of `action_probabilities`.
    """

    def __init__(
        self,
        actor: Actor,
        seed: int | None = None,
        wait_for_update: Callable[[], None] | None = None,
    ) -> None:
        """In training, an environment may call it while an update runs; hence `wait_for_update`."""
        self._actor = actor
        self._wait_for_update = wait_for_update or (lambda: None)
        self._spec = actor.spec
        self.observation_space = actor.spec.observation.space
        self.action_space = actor.spec.action.space
        self.agents = actor.spec.agents
        self.categories = actor.spec.columns.categories if actor.spec.columns else {}
        self._random = np.random.default_rng(seed)
        self._inputs = PolicyInputs(actor)
        columns = actor.spec.columns
        self._named = NamedValues(actor.spec, columns) if columns else None
        self._mentioned: set[str] = set()
        self._specs = input_specs(actor)
        self._step = StepFunction(actor, has_fixed_weights=wait_for_update is None)

    @property
    def model(self) -> keras.Model:
        """One step of the policy as a Keras model, from a batch of raw observations to a dict.

        Its inputs and outputs are named as an export's are. While a `Trainer` trains on, take it
        again for each look: it holds the normalisers' statistics as they are now.
        """
        self._wait_for_update()
        self._step.may_use_litert = False  # the weights can be changed through the model
        return functional_model(self._actor)

    def act(
        self,
        observation: Any,
        state: Arrays | None = None,
        reward: Any = None,
        deterministic: bool | None = None,
        **context: Any,
    ) -> tuple[Any, Arrays]:
        """Return an action that the action space contains, and the state to pass next time.

        Args:
            deterministic: take the most likely action, or if False sample one. By default,
                whichever the run found to play better.
        """
        if deterministic is None:
            deterministic = not self._actor.stochastic
        outputs, is_batch = self._run(observation, state, reward, deterministic, **context)
        if self._spec.masked and not outputs["is_masked"]:
            self._mention(
                f"This policy was trained with an {MASK}. Without one, any action may come."
            )
        exact, state = self._spec.exact_actions(outputs), self._next_state(outputs)
        if self._named:
            return self._named.action(exact, is_batch), state
        if is_batch:
            return self._spec.action.nest(exact), state
        action = self._spec.single_action(exact, 0)
        if self.agents and isinstance(action, dict):
            action = {agent: own for agent, own in action.items() if agent in observation}
        return action, state

    def observe(
        self,
        observation: Any,
        action: Any,
        state: Arrays | None = None,
        reward: Any = None,
        **context: Any,
    ) -> Arrays:
        """Like `act`, but record an action that was chosen elsewhere. Return the next state.

        Args:
            action: the one that was taken on `observation`, or a batch of them.
        """
        refuse_obstacles("observe", {"a policy of one agent": self.agents})
        _, batch = self._observation(observation, None)
        recorded = self._action(action, batch)
        if not self._actor.architecture.reads_last_action:
            recorded = {}
        return self._next_state(self._run(observation, state, reward, True, recorded, **context)[0])

    def log_likelihood(
        self,
        observations: Sequence[Any],
        actions: Sequence[Any],
        rewards: Sequence[float] | None = None,
        episode_starts: Sequence[bool] | None = None,
        action_masks: Sequence[Any] | None = None,
    ) -> np.ndarray:
        """Run over one recorded sequence, from empty memory. Return each action's log-probability.

        A Box action has the log-density of the policy's Gaussian, in the action's own units.

        Args:
            observations: one for each step.
            actions: the one that was taken on each observation.
            rewards: what each action earned. Only a meta policy needs them.
            episode_starts: whether each observation begins an episode, if there are several.
            action_masks: the allowed actions at each step. Any other has -inf.
        """
        heads = self._actor.networks[0].heads.leaves.values()
        obstacles = {
            "a policy of one agent": self.agents,
            "the policy of bc or an on-policy algorithm, with box_policy=gaussian": not all(
                head.has_likelihood for head in heads
            ),
            "rewards, for a meta policy": self._actor.settings.meta and rewards is None,
        }
        refuse_obstacles("log_likelihood", obstacles)
        steps = steps_of(
            observations=observations,
            actions=actions,
            rewards=rewards,
            episode_starts=episode_starts,
            action_masks=action_masks,
        )
        found, state, last_reward = [], None, None
        for observation, action, reward, is_start, mask in steps:
            recorded = self._action(action, ())
            given = (observation, state, last_reward, True, recorded, mask, bool(is_start))
            outputs, _ = self._run(*given)
            found.append(outputs["log_likelihood"][0])
            state, last_reward = self._next_state(outputs), reward
        return np.array(found, float)

    def value(
        self, observation: Any, state: Arrays | None = None, reward: Any = None, **context: Any
    ) -> Any:
        """Return V(s), or the best Q-value, in the reward's units; with `agents`, one each."""
        if reason := self._actor.architecture.outputs.why_no_values:
            raise InputError(f"This policy has no values: {reason}.")
        outputs, is_batch = self._run(observation, state, reward, True, **context)
        return outputs["value"] if is_batch else outputs["value"][0]

    def action_probabilities(
        self, observation: Any, state: Arrays | None = None, reward: Any = None, **context: Any
    ) -> Any:
        """Return each action's probability, nested like the action.

        Those of a MultiDiscrete's components lie end to end, and a Box has None.
        """
        leaves = self._spec.action.leaves
        if all(leaf.is_box for leaf in leaves):
            raise InputError("Box actions have a density, not probabilities. Use act.")
        outputs, is_batch = self._run(observation, state, reward, True, **context)
        rows = {
            name: part if is_batch else part[0]
            for name, part in outputs.items()
            if name != "is_masked"
        }
        return self._spec.action.nest({x.name: rows.get(f"{x.name}_probabilities") for x in leaves})

    def q_values(self, observation: Any, state: Arrays | None = None, **context: Any) -> Any:
        """Return a DQN's value of each action; -inf for those that are not allowed."""
        if not self._actor.architecture.outputs.has_q_values:
            raise InputError("Only a policy of dqn has Q-values. Use value.")
        outputs, is_batch = self._run(observation, state, None, True, **context)
        return outputs["q_values"] if is_batch else outputs["q_values"][0]

    def get_weights(self) -> list[np.ndarray]:
        """Return the network's weights and the normalisers' statistics."""
        self._wait_for_update()
        return [weight.numpy() for _, weight in sorted(self._actor.weights.items())]

    def _run(
        self,
        observation: Any,
        state: Arrays | None,
        reward: Any,
        deterministic: bool,
        recorded: Arrays | None = None,
        action_mask: Any = None,
        episode_start: Any = False,
        trial_start: Any = False,
    ) -> tuple[Any, bool]:
        arrays, batch = self._observation(observation, action_mask)
        size = batch[0] if batch else 1
        state = self._inputs.state(state, size)
        new_episode = per_row(episode_start, "episode_start", bool, size)
        if state:  # step 0 is the mark of empty memory
            new_trial = per_row(trial_start, "trial_start", bool, size)
            state["step"] = np.where(new_trial, 0, state["step"])
        rewards = self._inputs.reward(reward, state, new_episode)
        noise_size = 0 if deterministic else self._actor.noise_size
        noise = open_uniform(self._random, (size, noise_size))
        context = {"reward": rewards, "episode_start": new_episode}
        inputs = arrays | {name: part for name, part in context.items() if name in self._specs}
        inputs |= {f"state_{name}": part for name, part in state.items()}
        if recorded and any(len(part) != size for part in recorded.values()):
            raise InputError(f"Each action needs one observation, not a batch of {size}.")
        self._wait_for_update()
        outputs = self._step(inputs | (recorded or {}), noise)
        self._mention_horizon(self._next_state(outputs))
        return outputs | {"is_masked": MASK in arrays}, bool(batch)

    def _observation(self, observation: Any, mask: Any) -> tuple[Arrays, tuple[int, ...]]:
        observation = self._named.observation(observation) if self._named else observation
        return self._inputs.observation(observation, mask)

    def _action(self, action: Any, batch: tuple[int, ...]) -> Arrays:
        return self._inputs.action(self._named.recorded(action) if self._named else action, batch)

    def _next_state(self, outputs: Arrays) -> Arrays:
        return {name: outputs[f"next_state_{name}"] for name in self._inputs.blank_state}

    def _mention_horizon(self, state: Arrays) -> None:
        horizon = self._spec.time_limit
        if self._actor.settings.meta and horizon and (state["step"] > horizon).any():
            is_planning = self._actor.settings.network == "posterior"
            if is_planning and self._actor.settings.preprocessing_version > 2:
                return  # it goes on as it does with no horizon
            self._mention(
                f"This policy was trained on episodes of {horizon} steps, and from here on acts "
                "as on their last. Pass episode_start=True when an episode begins."
            )

    def _mention(self, text: str) -> None:
        if text not in self._mentioned:
            self._mentioned.add(text)
            notice(text)
