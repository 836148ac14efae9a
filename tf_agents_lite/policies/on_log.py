"""What a policy would have done in each row of a log."""

import numpy as np
import tensorflow as tf

from tf_agents_lite.backend.keras_state import keras_defaults
from tf_agents_lite.data import PolicyInput, Tensors
from tf_agents_lite.logs.episodes import Episodes
from tf_agents_lite.ops.random import open_uniform
from tf_agents_lite.policies.actor import Actor, SingleAgentActor
from tf_agents_lite.spaces import Arrays

_CHUNK_ROWS = 8192


class ActionsOnLog:
    """A policy's memory follows the log's actions and rewards, whatever it would have chosen."""

    def __init__(self, actor: Actor) -> None:
        assert isinstance(actor, SingleAgentActor)
        self._actor = actor
        self._has_state = bool(actor.initial_state(1))
        self._step = self._take_step
        if self._has_state:  # which takes a call for each step of an episode
            self._step = tf.function(self._take_step, autograph=False)

    @keras_defaults()
    def __call__(self, log: Episodes) -> Arrays:
        """Return each leaf of the action, `[N, ...]`. A policy that samples gets one draw."""
        actor, size = self._actor, len(log.episode)
        first = np.flatnonzero(log.starts) if self._has_state else np.arange(size)
        last = np.append(first[1:], size) - 1
        chosen = {x.name: np.zeros((size, *x.shape)) for x in actor.spec.action.leaves}
        random = np.random.default_rng(0)
        for chunk in np.array_split(np.argsort(last - first), 1 + len(first) // _CHUNK_ROWS):
            chunk = np.resize(chunk, min(len(first), _CHUNK_ROWS))  # one shape needs one trace
            state = actor.initial_state(len(chunk))
            for t in range((last - first)[chunk].max() + 1):
                rows = np.minimum(first[chunk] + t, last[chunk])
                seen = {name: log.arrays[name][rows] for name in actor.spec.observed}
                told = PolicyInput(seen, log.arrays["reward"][rows - 1], log.starts[rows])
                taken = {name: log.arrays[name][rows] for name in chosen}
                noise = open_uniform(random, (len(rows), actor.noise_size * actor.stochastic))
                tensors = tf.nest.map_structure(tf.convert_to_tensor, (told, taken, noise))
                state, action = self._step(state, *tensors)
                is_new = first[chunk] + t <= last[chunk]
                for name, part in action.items():
                    chosen[name][rows[is_new]] = part.numpy()[is_new]
        return chosen

    def _take_step(
        self, state: Tensors, told: PolicyInput, taken: Tensors, noise: tf.Tensor
    ) -> tuple[Tensors, Tensors]:
        heads = self._actor.network.heads
        step = self._actor.step(state, told, sample=heads.from_env(taken))
        own = heads.choose(step.parameters, noise if noise.shape[1] else None)
        return step.state, heads.to_env(own)
