"""How an off-policy agent acts while it learns, and what of each step goes into the replay."""

from typing import Any

import tensorflow as tf

from tf_agents_lite.networks.actor import Actor
from tf_agents_lite.replay.ring import Experience, Stacking
from tf_agents_lite.rollout import Outcomes, Percept, Steps, Tensors
from tf_agents_lite.spaces import MASK


class Recorder:
    """A `Player`. Of a stack, the library's or the environment's, it keeps the newest frame."""

    def __init__(self, actor: Actor, own_stack: int) -> None:
        self._actor = actor
        self._is_own = own_stack > 1
        self.weights = list(actor.weights.values())
        self.noise_size = actor.network.heads.noise_size
        self.stacking = Stacking(max(own_stack, actor.settings.frame_stack), self._is_own)
        self.frames = {
            name: (shape[self._is_own :], dtype)
            for name, (shape, dtype) in actor.interface.observed.items()
        }

    def initial_state(self, size: int) -> Tensors:
        return self._actor.initial_state(size)

    def act(self, state: Tensors, percept: Percept, noise: tf.Tensor) -> tuple[Any, Tensors, Any]:
        decision = self._actor.decide(state, percept, noise)
        notes = {
            "inputs": {name: decision.inputs[name] for name in self.frames},
            "action": decision.sample["action"][:, 0],
            "episode_start": percept.episode_start,
        }
        return decision.state, decision.action, notes

    def experience(self, steps: Steps, outcomes: Outcomes) -> Experience:
        return Experience(
            frames=_newest(steps.notes["inputs"], self.stacking.depth > 1),
            final_frames=_newest(steps.final_observation, self._is_own),
            episode_start=steps.notes["episode_start"],
            action=steps.notes["action"],
            reward=outcomes.reward,
            terminated=outcomes.terminated,
            truncated=outcomes.done & ~outcomes.terminated,
        )


def _newest(parts: Tensors, is_stacked: bool) -> Tensors:
    """`[T, N, frames, ...]` to `[T, N, ...]`."""
    return {k: v[:, :, -1] if is_stacked and k != MASK else v for k, v in parts.items()}
