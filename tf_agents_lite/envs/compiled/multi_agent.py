"""In-graph environments of several agents, who all play until the episode ends."""

import abc

import tensorflow as tf
from gymnasium import spaces

from tf_agents_lite.data import Nest, Tensors
from tf_agents_lite.envs.compiled.env import GraphEnv, GraphVectorEnv, Transition
from tf_agents_lite.envs.multi_agent.env import Status
from tf_agents_lite.ops.loops import select
from tf_agents_lite.ops.shapes import flatten
from tf_agents_lite.spaces import MASK, STATE, TURN, MultiAgentSpec


class TurnTakingEnv(GraphEnv):
    """Rules under which one agent moves at each step. `observe` shows every agent its view."""

    @abc.abstractmethod
    def to_move(self, state: Nest) -> tf.Tensor:
        """Return flags `[N, agents]`, of which none is set once the game is over."""


class MultiAgentVectorEnv(GraphVectorEnv):
    """Gives what a `MultiAgentEnv` would, from rules whose reward is `[N, agents]`."""

    spec: MultiAgentSpec

    def _transition(self, task: Nest, action: Tensors, noise: tf.Tensor) -> Transition:
        result = super()._transition(task, action, noise)
        status = tf.where(result.terminated, float(Status.TERMINATED), float(Status.PLAYING))
        info = dict(zip(self.spec.return_keys, tf.unstack(result.reward, axis=1), strict=True))
        info |= dict.fromkeys(self.spec.status_keys, status)
        return result._replace(reward=tf.reduce_sum(result.reward, 1), info=info)

    def _flat_observation(self, task: Nest) -> Tensors:
        spec, views = self.spec, self.env.observe(task)
        flat = {leaf.name: leaf.pick(views) for leaf in spec.observation.leaves}
        if spec.state_size:
            flat[STATE] = _joined(views, spec.observation_space)
        if isinstance(self.env, TurnTakingEnv):
            flat[TURN], masks = self.env.to_move(task), []
            for number, agent in enumerate(spec.agents):
                moves = flat[TURN][:, number]
                for name in spec.names(number, "observation").values():
                    flat[name] = select(moves, flat[name], tf.zeros_like(flat[name]))
                masks.append(views[agent][MASK] | ~moves[:, None])
            flat[MASK] = tf.concat(masks, 1)
        return flat


def _joined(views: Nest, space: spaces.Space) -> tf.Tensor:
    """Gymnasium's `flatten` for a nest of Boxes `[N, ...]`."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        return tf.concat([_joined(views[key], part) for key, part in parts], 1)
    return tf.cast(flatten(views), tf.float32)
