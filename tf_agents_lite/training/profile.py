"""Where the runner's time goes. Inside one compiled call there is no clock to read, so there the
collector is timed apart, with the policy and without it."""

import time

import numpy as np
import tensorflow as tf

from tf_agents_lite.data import CollectPolicy, Trajectory
from tf_agents_lite.envs.vector_env import VectorEnv
from tf_agents_lite.ops.loops import scan
from tf_agents_lite.training.collector import Collector, CollectorState
from tf_agents_lite.training.drivers import Driver

_STEPS_PER_CALL = 2048  # of each environment, so that the cost of a call does not count
_CALLS = 5


def rollout_seconds(env: VectorEnv, policy: CollectPolicy, num_steps: int, driver: Driver) -> float:
    """The median time of one rollout of an in-graph environment."""
    collector = Collector(env, policy, num_steps, 0, driver)
    rollouts = max(1, min(_STEPS_PER_CALL, 2**17 // env.size) // num_steps)

    def collect(state: CollectorState, index: tf.Tensor) -> tuple[CollectorState, Trajectory]:
        return collector.collect(state, tf.cast(index, tf.int64))

    run = driver.whole(lambda state: scan(collect, state, rollouts))
    state, moments = collector.reset(0), []
    for _ in range(1 + _CALLS):  # the first one compiles
        state, _ = run(state)
        moments.append(time.perf_counter())
    return float(np.median(np.diff(moments))) / rollouts
