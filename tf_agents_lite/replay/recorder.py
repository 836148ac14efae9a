"""How an off-policy agent acts while it learns, and what of each step goes into the replay."""

from typing import Any

import tensorflow as tf

from tf_agents_lite.data import Outcomes, PolicyInput, Tensors, Trajectory
from tf_agents_lite.policies.actor import Actor
from tf_agents_lite.replay.buffer import Experience, Stacking
from tf_agents_lite.spaces import MASK


class Recorder:
    """A `CollectPolicy`. Of a stack, the library's or the environment's, it keeps the newest frame."""

    def __init__(self, actor: Actor, stacked_frames: int) -> None:
        self._actor = actor
        self._is_own = stacked_frames > 1
        self.weights = list(actor.weights.values())
        self.noise_size = actor.network.heads.noise_size
        self.stacking = Stacking(max(stacked_frames, actor.settings.frame_stack), self._is_own)
        self.frames = {
            name: (shape[self._is_own :], dtype)
            for name, (shape, dtype) in actor.spec.observed.items()
        }

    def initial_state(self, size: int) -> Tensors:
        return self._actor.initial_state(size)

    def act(
        self, state: Tensors, policy_input: PolicyInput, noise: tf.Tensor
    ) -> tuple[Any, Tensors, Any]:
        policy_step = self._actor.step(state, policy_input, noise)
        policy_info = {
            "inputs": {name: policy_step.inputs[name] for name in self.frames},
            "action": policy_step.sample["action"][:, 0],
            "episode_start": policy_input.episode_start,
        }
        return policy_step.state, policy_step.action, policy_info

    def experience(self, steps: Trajectory, outcomes: Outcomes) -> Experience:
        return Experience(
            frames=_newest(steps.policy_info["inputs"], self.stacking.depth > 1),
            final_frames=_newest(steps.final_observation, self._is_own),
            episode_start=steps.policy_info["episode_start"],
            action=steps.policy_info["action"],
            reward=outcomes.reward,
            terminated=outcomes.terminated,
            truncated=outcomes.done & ~outcomes.terminated,
        )


def _newest(parts: Tensors, is_stacked: bool) -> Tensors:
    """`[T, N, frames, ...]` to `[T, N, ...]`."""
    return {k: v[:, :, -1] if is_stacked and k != MASK else v for k, v in parts.items()}
