"""Where the runner's time goes. Inside one compiled call there is no clock to read, so there the
collector is timed apart, with the policy and without it."""

import time
from typing import Any

import numpy as np
import tensorflow as tf

from tf_agents_lite.data import CollectPolicy, PolicyInput, Tensors
from tf_agents_lite.envs.vector_env import VectorEnv
from tf_agents_lite.networks.heads import ActionHeads
from tf_agents_lite.ops.loops import scan
from tf_agents_lite.training.collector import Collector
from tf_agents_lite.training.drivers import Driver

_STEPS_PER_CALL = 2048  # of each environment, so that the cost of a call does not count
_CALLS = 5


class RandomPolicy:
    """Acts without a network, so that what remains is the environment's cost."""

    def __init__(self, heads: ActionHeads) -> None:
        self.weights: list[Any] = []
        self.noise_size = heads.noise_size
        self._heads = heads

    def initial_state(self, size: int) -> Tensors:
        return {}

    def act(
        self, state: Any, policy_input: PolicyInput, noise: tf.Tensor
    ) -> tuple[Any, Tensors, Any]:
        parameters = self._heads.parameters(tf.zeros([noise.shape[0], self._heads.size]), None)
        return state, self._heads.to_env(self._heads.choose(parameters, noise)), {}


def rollout_seconds(env: VectorEnv, policy: CollectPolicy, num_steps: int, driver: Driver) -> float:
    """The median time of one rollout of an in-graph environment."""
    collector = Collector(env, policy, num_steps, 0, driver)
    rollouts = max(1, min(_STEPS_PER_CALL, 2**17 // env.size) // num_steps)

    def collect(state: Any, index: tf.Tensor) -> Any:
        return collector.collect(state, tf.cast(index, tf.int64))

    run = driver.whole(lambda state: scan(collect, state, rollouts))
    state, moments = collector.reset(0), []
    for _ in range(1 + _CALLS):  # the first one compiles
        state, _ = run(state)
        moments.append(time.perf_counter())
    return float(np.median(np.diff(moments))) / rollouts
