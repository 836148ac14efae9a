"""Which of a DQN's actions no small change of the observation can alter (Oikarinen et al. 2021)."""

import numpy as np
import tensorflow as tf

from tf_agents_lite.analysis.scoring import EvaluationSuite, figures_of
from tf_agents_lite.config.commands import PlaySettings
from tf_agents_lite.config.fields import Values
from tf_agents_lite.data import PolicyInput, Tensors, Trajectory
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.networks.bounds import q_bounds
from tf_agents_lite.networks.heads import FORBIDDEN_Q
from tf_agents_lite.policies.actor import Actor
from tf_agents_lite.policies.collect_policy import ActorPolicy


class Certifier(ActorPolicy):
    """Takes the best action, or the worst that the bounds leave possible."""

    def __init__(self, actor: Actor, epsilon: float, takes_worst: bool) -> None:
        super().__init__(actor, stochastic=False)
        self._epsilon, self._takes_worst = epsilon, takes_worst

    def act(
        self, state: Tensors, policy_input: PolicyInput, noise: tf.Tensor
    ) -> tuple[Tensors, Tensors, Tensors]:
        network, policy_step = self.actor.networks[0], self.step(state, policy_input, noise)
        q = policy_step.parameters["action"]
        possible = possible_actions(q, *q_bounds(network, policy_step.inputs, self._epsilon))
        policy_info = {"certified": tf.reduce_sum(tf.cast(possible, tf.int32), 1) == 1}
        worst = tf.argmax(tf.where(possible, -q, FORBIDDEN_Q), 1, tf.int32)
        action = network.heads.to_env({"action": worst})
        return policy_step.state, action if self._takes_worst else policy_step.action, policy_info


def possible_actions(q: tf.Tensor, lower: tf.Tensor, upper: tf.Tensor) -> tf.Tensor:
    """The allowed actions whose upper bound reaches every lower bound; all are `[B, actions]`."""
    is_allowed = q > FORBIDDEN_Q
    floor = tf.reduce_max(tf.where(is_allowed, lower, FORBIDDEN_Q), 1, keepdims=True)
    return is_allowed & (upper >= floor)


def certify_policy(
    actor: Actor, env_def: EnvDefinition, wanted: PlaySettings, epsilon: float
) -> Values:
    flags: list[np.ndarray] = []

    def watch(_: object, steps: Trajectory, counts: np.ndarray) -> None:
        flags.append(steps.policy_info["certified"][counts])

    suite = EvaluationSuite(actor, env_def, wanted)
    best = figures_of(suite.play(Certifier(actor, epsilon, False), [watch]))
    worst = figures_of(suite.play(Certifier(actor, epsilon, True)))
    return {
        "env_backend": suite.settings.env_backend,
        "epsilon": epsilon,
        "states": sum(map(len, flags)),
        "certified_share": float(np.concatenate(flags).mean()),
        **{name: best[name] for name in ("episodes", "mean_return", "return_ci95")},
        "mean_worst_return": worst["mean_return"],
        "worst_return_ci95": worst["return_ci95"],
    }
