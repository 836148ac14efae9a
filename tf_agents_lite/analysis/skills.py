"""Plays each of a DIAYN run's skills, and asks its discriminator which one it sees."""

import dataclasses
from pathlib import Path

import numpy as np
import tensorflow as tf

from tf_agents_lite.analysis.scoring import EvaluationSuite
from tf_agents_lite.backend.keras_state import seeded
from tf_agents_lite.backend.strategy import SINGLE
from tf_agents_lite.config.commands import PlaySettings
from tf_agents_lite.config.fields import Values, fields_of
from tf_agents_lite.data import PolicyInput, PolicyStep, Tensors, Trajectory
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.intrinsic.diayn import DIAYN
from tf_agents_lite.intrinsic.settings import IntrinsicSettings
from tf_agents_lite.networks.architecture import SKILL
from tf_agents_lite.networks.blocks import named_weights
from tf_agents_lite.policies.actor import Actor
from tf_agents_lite.policies.collect_policy import ActorPolicy
from tf_agents_lite.runs.checkpoints import Checkpoint, assign
from tf_agents_lite.spaces import EnvSpec

_DRAWN_EPISODES = 3  # of each skill


def score_skills(
    actor: Actor,
    saved: Checkpoint,
    env_def: EnvDefinition,
    wanted: PlaySettings,
    files: dict[str, Path],
) -> Values:
    """Like `score`, with each skill's return and how often the discriminator tells it."""
    diayn, leaves = _discriminator(actor, saved), actor.spec.observation.leaves

    def keep(_: Actor, policy_input: PolicyInput, policy_step: PolicyStep) -> Tensors:
        policy_info = {leaf.name: policy_input.observation[leaf.name] for leaf in leaves}
        if diayn is not None:
            inputs = {leaf.name: policy_step.inputs[leaf.name][None] for leaf in leaves}
            policy_info["guess"] = tf.argmax(diayn.skill_log_probs(inputs)[0], -1, tf.int32)
        return policy_info

    policy, observer = ActorPolicy(actor, actor.stochastic, keep), _SkillObserver(actor)
    policy.weights += [] if diayn is None else diayn.weights
    result = _played(policy, env_def, wanted, observer)
    accuracies = observer.right / observer.steps if diayn else [None] * len(observer.steps)
    result["skills"] = [
        {"skill": skill, "mean_return": score, "accuracy": accuracies[skill]}
        for skill, score in enumerate(observer.returns())
    ]
    result["best_skill"] = int(np.argmax(observer.returns()))
    if "plot" in files:
        from tf_agents_lite.analysis.plots import draw_skills

        paths, title = _in_a_plane(observer.paths, actor.spec), f"Skills on {env_def.name}"
        files["plot_numbers"] = draw_skills(*paths, files["plot"], title)
    return result


def returns_by_skill(actor: Actor, env_def: EnvDefinition, seed: int, episodes: int) -> list[float]:
    """Return each skill's mean over `episodes`, with sampled actions."""
    observer, total = _SkillObserver(actor), episodes * actor.architecture.input_size(SKILL)
    _played(ActorPolicy(actor), env_def, PlaySettings(seed=seed, num_episodes=total), observer)
    return observer.returns()


def _played(
    policy: ActorPolicy, env_def: EnvDefinition, wanted: PlaySettings, observer: "_SkillObserver"
) -> Values:
    """A copy of the environment for each skill, and as many trials for each."""
    actor, count = policy.actor, len(observer.paths)
    env_def = dataclasses.replace(env_def, most_copies=None)
    suite = EvaluationSuite(actor, env_def, wanted, count * actor.settings.episodes_per_trial)
    suite.settings = dataclasses.replace(suite.settings, num_processes=count)
    return suite.report(suite.play(policy, [observer]))


def _discriminator(actor: Actor, saved: Checkpoint) -> DIAYN | None:
    """A checkpoint has it, and best.npz does not."""
    reading = {k: v for k, v in vars(actor.settings).items() if k in fields_of(IntrinsicSettings)}
    settings = IntrinsicSettings(**reading, num_skills=actor.architecture.input_size(SKILL))
    with seeded(0):
        diayn = DIAYN(actor.networks[0], settings, SINGLE)
    parts = {"preprocessor": diayn.preprocessor, "discriminator": diayn.discriminator}
    weights = named_weights(parts, "rewards/diayn")
    if not weights.keys() <= saved.arrays.keys():
        return None
    assign(weights, saved.arrays)
    return diayn


class _SkillObserver:
    def __init__(self, actor: Actor) -> None:
        count = actor.architecture.input_size(SKILL)
        self._names = [leaf.name for leaf in actor.spec.observation.leaves]
        self.right, self.steps, self._rewards, self._episodes = np.zeros((4, count))
        self.paths: list[list[list[np.ndarray]]] = [[[]] for _ in range(count)]  # by episode, step

    def __call__(self, state: object, steps: Trajectory, counts: np.ndarray) -> None:
        self.steps += counts.sum(0)
        self._rewards += (steps.reward * counts).sum(0)
        self._episodes += (steps.done & counts).sum(0)
        info = steps.policy_info
        if "guess" in info:
            self.right += ((info["guess"] == np.arange(counts.shape[1])) & counts).sum(0)
        for t, skill in np.argwhere(counts) if info else ():
            if len(paths := self.paths[skill]) <= _DRAWN_EPISODES:
                if len(paths[-1]) < 1000:
                    paths[-1].append(np.hstack([info[x][t, skill].ravel() for x in self._names]))
                if steps.done[t, skill]:
                    paths.append([])

    def returns(self) -> list[float]:
        return list((self._rewards / np.maximum(self._episodes, 1)).tolist())


def _in_a_plane(paths: list, spec: EnvSpec) -> tuple[list[list[np.ndarray]], tuple[str, str]]:
    """Each path as `[steps, 2]`, and the names of those axes."""
    paths = [[np.array(path, np.float32) for path in episodes if path] for episodes in paths]
    leaves = spec.observation.leaves
    if sum(leaf.size for leaf in leaves) == 1:
        paths = [[np.column_stack([np.arange(len(x)), x]) for x in each] for each in paths]
        return paths, ("step", "observation")
    if not any(leaf.image_axes for leaf in leaves):
        return [[x[:, :2] for x in each] for each in paths], ("observation[0]", "observation[1]")
    points = np.concatenate([x for each in paths for x in each])
    center, sample = points.mean(0), points[:: -(-len(points) // 300)]
    axes = np.linalg.svd(sample - center, full_matrices=False)[2][:2].T
    paths = [[(x - center) @ axes for x in each] for each in paths]
    return paths, ("first principal component", "second")
