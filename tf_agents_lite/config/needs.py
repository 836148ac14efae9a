"""What a setting needs in order to apply. Given without it, the setting is refused."""

from collections.abc import Callable
from typing import Any, NamedTuple

from tf_agents_lite.spaces import EnvSpec


class Task(NamedTuple):
    """What a need may ask about the environment."""

    spec: EnvSpec
    has_images: bool
    has_arms: bool
    is_atari: bool
    stacks_frames: bool


class Need(NamedTuple):
    what: str  # completes "it needs ..."
    holds: Callable[[Any, Task], object]  # of the algorithm's settings, and the task


def flag(name: str) -> Need:
    """The need for the setting `name` to be on, or to have a value."""
    return Need(f"--{name}", lambda settings, _: getattr(settings, name))


def choice(name: str, *values: str) -> Need:
    """The need for the setting `name` to be one of `values`."""
    listing = " or ".join(filter(None, [", ".join(values[:-1]), values[-1]]))
    return Need(f"--{name}={listing}", lambda settings, _: getattr(settings, name) in values)


ATARI = Need("an Atari game", lambda _, task: task.is_atari)
BOX_ACTIONS = Need("Box actions", lambda _, task: task.spec.action.has_box)
GRAPH = Need("Graph observations", lambda _, task: task.spec.observation.graphs)
ONE_AGENT = Need("an environment with one agent", lambda _, task: not task.spec.agents)
IMAGES = Need("images", lambda _, task: task.has_images)
ONLINE = Need("an algorithm that plays as it learns", lambda settings, _: not settings.is_offline)
