"""The part of an algorithm that runs in TensorFlow, as the runner sees it."""

import abc
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf_agents_lite.backend.compute import Function
from tf_agents_lite.backend.strategy import Strategy
from tf_agents_lite.config.learning import NeuralSettings
from tf_agents_lite.data import SHAPING, CollectPolicy, Tensors, Trajectory, Variables
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.envs.factory import training_env
from tf_agents_lite.envs.simulators.atari import LIFE_LOST
from tf_agents_lite.envs.vector_env import VectorEnv
from tf_agents_lite.policies.actor import Actor
from tf_agents_lite.replay.sampling import UniformReplay

GRADIENT_STEPS = "optimizer/steps_per_update"  # a metric; where it is 0, there are no losses


class Learner(abc.ABC):
    """Learns from the collector's trajectories. It steps no environment and writes no file."""

    collect_policy: CollectPolicy
    # A method from a state and a `PolicyInput` to values, for episodes that are truncated.
    bootstrap_value: Any = None
    bootstrap_shape: tuple[int, ...] = ()  # of those values, for one environment
    needs_final_observations = False
    replay: UniformReplay | None = None
    saves_replay = False  # with each checkpoint
    observation_steps = 0  # to `observe` before the first update, beside the budget
    learns_while_collecting = False  # a rollout may act with the weights before the last update
    steps_per_call = 2**15  # the most that one compiled call may take

    def __init__(
        self, actor: Actor, settings: NeuralSettings, strategy: Strategy, env_def: EnvDefinition
    ) -> None:
        self.actor = actor
        self.settings = settings
        self.strategy = strategy
        self.env_def = env_def

    @abc.abstractmethod
    def learn(self, trajectory: Trajectory, update: tf.Tensor, total: tf.Tensor) -> Tensors:
        """Make update number `update` of `total`, both int64, and return scalars to log.

        This is traced into a graph.
        """

    @abc.abstractmethod
    def variables(self) -> Variables:
        """Return what a checkpoint holds, by name."""

    def make_env(self) -> VectorEnv:
        """Return the environments that the collector steps."""
        return training_env(self.env_def, self.settings, self.strategy.shard)

    def python_step(
        self, compiled: Callable[[Function], Function]
    ) -> Callable[[Trajectory, tf.Tensor, tf.Tensor], Trajectory]:
        """Return a function with the arguments of `learn`, whose result `learn` is given instead.

        Where Python steps the environments it runs on arrays, and so can call the user's code.
        `compiled` prepares any tensor function that it needs.
        """
        return lambda trajectory, update, total: trajectory

    def fill_replay(self) -> None:
        """Called when training begins, or resumes, with an empty replay."""
        return None

    def observe(self, trajectory: Trajectory) -> None:
        """Take statistics of a trajectory, without learning from it."""
        return None

    def weights_loaded(self) -> None:
        """Called once the actor has been given another run's weights."""
        return None

    def transform_rewards(self, trajectory: Trajectory) -> Trajectory:
        """Return the rewards and endings to learn from. Logs and the policy keep the true ones."""
        reward, done, terminated = trajectory.reward, trajectory.done, trajectory.terminated
        if SHAPING in self.env_def.learner_info:
            reward += trajectory.info[SHAPING]
        if self.settings.clip_rewards:
            reward = tf.clip_by_value(reward, -1.0, 1.0)
        if self.settings.end_on_life_loss:
            lost = trajectory.info[LIFE_LOST] > 0
            done, terminated = done | lost, terminated | lost
        return trajectory._replace(reward=reward, done=done, terminated=terminated)
