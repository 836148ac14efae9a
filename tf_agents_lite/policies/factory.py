"""Makes the actor that suits an architecture, with new weights or saved ones."""

import dataclasses
from collections.abc import Mapping

import tensorflow as tf

from tf_agents_lite.backend.compute import device_for
from tf_agents_lite.networks.architecture import SKILL, Architecture
from tf_agents_lite.networks.blocks import finalize
from tf_agents_lite.networks.custom import CustomEncoders
from tf_agents_lite.networks.reading import convolves
from tf_agents_lite.policies.actor import Actor, SingleAgentActor
from tf_agents_lite.policies.multi_agent import MultiAgentActor
from tf_agents_lite.policies.posterior_actor import PosteriorActor
from tf_agents_lite.policies.skills import SkillActor
from tf_agents_lite.runs.checkpoints import Checkpoint, assign
from tf_agents_lite.spaces import EnvSpec


def make_actor(architecture: Architecture, custom: CustomEncoders, seed: int = 0) -> Actor:
    """Return an actor with new weights, for one agent or several."""
    if architecture.settings.network == "posterior":
        return PosteriorActor(architecture, custom, seed)
    if architecture.input_size(SKILL):
        return SkillActor(architecture, custom, seed)
    kind = MultiAgentActor if architecture.spec.agents else SingleAgentActor
    return kind(architecture, custom, seed)


def load_actor(
    saved: Checkpoint, objects: Mapping | None, spec: EnvSpec | None = None, device: str = "cpu"
) -> Actor:
    """Return a saved policy's actor.

    Args:
        objects: the user's own Keras classes, by name.
        spec: to fit it to, in place of its own.
        device: the setting that says where its weights go.
    """
    architecture = saved.header.architecture
    architecture = dataclasses.replace(architecture, spec=spec or architecture.spec)
    suits_gpu = convolves(architecture.spec, architecture.settings)
    with tf.device(device_for(device, suits_gpu)):
        actor = make_actor(architecture, CustomEncoders(None, architecture.encoders, objects))
        assign(actor.weights, saved.arrays)
        finalize(actor.networks)
    actor.stochastic = saved.header.stochastic
    return actor
