"""Plays each of a DIAYN run's skills, and asks its discriminator which one it sees."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tf_agents_lite.analysis.scoring import EvaluationSuite
from tf_agents_lite.backend.strategy import SINGLE
from tf_agents_lite.config.algorithms import A2CSettings
from tf_agents_lite.config.commands import EvalSettings, PlaySettings
from tf_agents_lite.data import Tensors, Trajectory
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.intrinsic.diayn import DIAYN
from tf_agents_lite.networks.blocks import named_weights
from tf_agents_lite.policies.actor import Actor
from tf_agents_lite.runs.checkpoints import Checkpoint, assign
from tf_agents_lite.spaces import EnvSpec
from tf_agents_lite.training.evaluation import Performer

_DRAWN_EPISODES = 3  # of each skill


def score_skills(
    actor: Actor,
    saved: Checkpoint,
    env_def: EnvDefinition,
    wanted: EvalSettings,
    episodes: int,
    files: Mapping[str, Path],
) -> dict[str, Any]:
    judge, leaves = _discriminator(actor, saved), actor.spec.observation.leaves

    def keep(_: Actor, policy_input: Any, policy_step: Any) -> Tensors:
        policy_info = {leaf.name: policy_input.observation[leaf.name] for leaf in leaves}
        if judge is not None:
            inputs = {leaf.name: policy_step.inputs[leaf.name][None] for leaf in leaves}
            policy_info["guess"] = tf.argmax(judge.log_chances(inputs)[0], -1, tf.int32)
        return policy_info

    policy, watcher = Performer(actor, wanted.stochastic, keep), _Watcher(actor)
    policy.weights += [] if judge is None else judge.weights
    result = _played(actor, env_def, wanted, episodes, policy, watcher)
    result["skills"] = [
        {"skill": skill, "mean_return": score, "accuracy": None if judge is None else right / steps}
        for skill, (score, right, steps) in enumerate(
            zip(watcher.returns(), watcher.right, watcher.steps, strict=True)
        )
    ]
    result["best_skill"] = int(np.argmax(watcher.returns()))
    if "plot" in files:
        from tf_agents_lite.analysis.plots import draw_skills

        table = draw_skills(
            *_in_a_plane(watcher.paths, actor.spec), files["plot"], f"Skills on {env_def.name}"
        )
        files = {**files, "plot_numbers": table}
    return result | {"files": {name: str(path) for name, path in files.items()}}


def returns_by_skill(actor: Actor, env_def: EnvDefinition, seed: int, episodes: int) -> list[float]:
    """Of the sampling policy, with `episodes` for each."""
    watcher = _Watcher(actor)
    _played(
        actor,
        env_def,
        PlaySettings(seed=seed),
        episodes * actor.head_spec.skills,
        Performer(actor, True),
        watcher,
    )
    return watcher.returns()


def _played(
    actor: Actor,
    env_def: EnvDefinition,
    wanted: PlaySettings,
    episodes: int,
    policy: Performer,
    watcher: Any,
) -> dict[str, Any]:
    """An environment for each skill, and as many trials for each."""
    unit = actor.head_spec.skills * actor.settings.episodes_per_trial
    match = EvaluationSuite(actor, env_def, wanted, -(-episodes // unit) * unit, False)
    match.settings = dataclasses.replace(match.settings, num_processes=actor.head_spec.skills)
    return match.play("agent", policy, [watcher]) | {
        "env_backend": match.settings.env_backend,
        "baselines": None,
    }


def _discriminator(actor: Actor, saved: Checkpoint) -> DIAYN | None:
    """A checkpoint has it, and best.npz does not."""
    settings = A2CSettings(**dataclasses.asdict(actor.settings), num_skills=actor.head_spec.skills)
    judge = DIAYN(actor, settings, SINGLE)
    weights = named_weights(
        {"preprocessor": judge.preprocessor, "discriminator": judge.discriminator}, "rewards/diayn"
    )
    if not weights.keys() <= saved.arrays.keys():
        return None
    assign(weights, saved.arrays)
    return judge


class _Watcher:
    def __init__(self, actor: Actor) -> None:
        count = actor.head_spec.skills
        self._names = [leaf.name for leaf in actor.spec.observation.leaves]
        self.right, self.steps, self._rewards, self._episodes = np.zeros((4, count))
        self.paths: list[list[list[np.ndarray]]] = [
            [[]] for _ in range(count)
        ]  # skill, episode, step

    def __call__(self, position: Any, steps: Trajectory, counts: np.ndarray) -> None:
        self.steps += counts.sum(0)
        self._rewards += (steps.reward * counts).sum(0)
        self._episodes += (steps.done & counts).sum(0)
        if "guess" in steps.policy_info:
            self.right += ((steps.policy_info["guess"] == np.arange(counts.shape[1])) & counts).sum(
                0
            )
        for t, skill in np.argwhere(counts) if steps.policy_info else ():
            paths = self.paths[skill]
            if len(paths) <= _DRAWN_EPISODES:
                if len(paths[-1]) < 1000:
                    paths[-1].append(
                        np.concatenate(
                            [steps.policy_info[x][t, skill].ravel() for x in self._names]
                        )
                    )
                paths += [[]] * bool(steps.done[t, skill])

    def returns(self) -> list[float]:
        return list((self._rewards / np.maximum(self._episodes, 1)).tolist())


def _in_a_plane(paths: list[Any], spec: EnvSpec) -> tuple[list[list[np.ndarray]], tuple[str, str]]:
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
    return [[(x - center) @ axes for x in each] for each in paths], (
        "first principal component",
        "second",
    )
