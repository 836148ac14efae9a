"""How each part of an observation is read. This loads no TensorFlow, so planning can ask too."""

from collections.abc import Mapping

import numpy as np

from tf_agents_lite.config.network import NetworkSettings
from tf_agents_lite.errors import InputError, listed, suggest
from tf_agents_lite.spaces import EnvSpec, GraphPart, Leaf, MultiAgentSpec

MAX_ONE_HOT = 1024  # larger categorical leaves are embedded
_SMALLEST_SIDE = {"nature": 36, "small": 32}
_LARGEST_PIXEL = 255
_MOST_DESCRIBED = 12


def convolves(spec: EnvSpec, settings: NetworkSettings) -> bool:
    """Whether any part of the observation is read as an image."""
    return any(encoder_for(leaf, settings) != "flat" for leaf in _own_leaves(spec))


def encoder_for(leaf: Leaf, settings: NetworkSettings, encoder: str | None = None) -> str:
    """Return what reads one leaf: "flat", or an image encoder.

    Args:
        leaf: a part of one agent's observation.
        settings: the network's.
        encoder: stands in for the setting of that name.
    """
    encoder, wanted = encoder or settings.encoder, settings.read_as.get(_key(leaf))
    axes = image_axes(leaf) if wanted == "image" else leaf.image_axes
    if axes is None or wanted == "vector" or (encoder == "flat" and not wanted):
        return "flat"
    side = min(leaf.shape[axis] for axis in axes)
    if encoder in ("auto", "flat"):
        if side >= _SMALLEST_SIDE["small"]:
            return "small"
        # A small array is as often a table, whose cells each need a scale of their own.
        has_pixel_bounds = np.abs(leaf.bounds).max() <= _LARGEST_PIXEL
        is_grid = wanted or has_pixel_bounds or settings.preprocessing_version == 1
        return "grid" if is_grid else "flat"
    if side < _SMALLEST_SIDE.get(encoder, 0):
        raise InputError(
            f"encoder={encoder} needs images of {_SMALLEST_SIDE[encoder]} pixels a side, but "
            f"{leaf.label} has the shape {leaf.shape}. Use --encoder=grid."
        )
    return "custom" if ":" in encoder else encoder


def image_axes(leaf: Leaf) -> tuple[int, int] | None:
    """The height and width axes of a Box, if it can be read as an image on request."""
    return (0, 1) if len(leaf.shape) == 2 else leaf.image_axes


def check_read_as(spec: EnvSpec, settings: NetworkSettings) -> None:
    """Refuse a `read_as` that does not fit the observation."""
    boxes = [x for x in _own_leaves(spec) if x.is_box and not isinstance(x, GraphPart)]
    keys = list(dict.fromkeys(map(_key, boxes)))
    for key, wanted in settings.read_as.items():
        if key not in keys:
            raise InputError(
                f"read_as: the observation has no Box called {key!r}.{suggest(key, keys)} "
                f"It has {listed(keys or ['none'])}."
            )
        if wanted not in ("vector", "image"):
            raise InputError(f"read_as: {key} must be vector or image, not {wanted!r}.")
    for leaf in boxes:
        if settings.read_as.get(_key(leaf)) == "image" and image_axes(leaf) is None:
            raise InputError(
                f"read_as: {_key(leaf)} has the shape {leaf.shape}, but an image needs two axes, "
                "or three or four with a height and a width of at least 3."
            )


def describe_reading(spec: EnvSpec, settings: NetworkSettings, shaped: Mapping[str, str]) -> str:
    """Say how each part is read. The user's encoder takes those named in `shaped` as they are."""
    parts: dict[str, None] = {}  # an ordered set, since like agents repeat theirs
    for leaf in _own_leaves(spec):
        if isinstance(leaf, GraphPart):
            parts[f"{_key(leaf)} as a graph"] = None
        else:
            shape = f" {leaf.shape}" if leaf.shape else ""
            parts[f"{_key(leaf)}{shape} {_how_read(leaf, settings, shaped)}"] = None
    hidden = len(parts) - _MOST_DESCRIBED
    more = [f"and {hidden:,} more"] if hidden > 0 else []
    return "; ".join([*list(parts)[:_MOST_DESCRIBED], *more])


def _how_read(leaf: Leaf, settings: NetworkSettings, shaped: Mapping[str, str]) -> str:
    if leaf.name in shaped:
        return "in its own shape, by your encoder"
    if leaf.is_categorical:
        return "as an embedding" if leaf.counts.max() > MAX_ONE_HOT else "as one-hot"
    if not leaf.is_box:
        return "as bits"
    encoder = encoder_for(leaf, settings, "auto" if shaped else None)
    if encoder == "flat":
        return "as a standardised vector" if settings.normalize_observations else "as a vector"
    return f"as an image, by {'your' if encoder == 'custom' else f'the {encoder}'} encoder"


def _key(leaf: Leaf) -> str:
    """What `read_as` calls it."""
    return "/".join(map(str, leaf.path)) or "observation"


def _own_leaves(spec: EnvSpec) -> list[Leaf]:
    """The observation's leaves, as each agent's network sees them."""
    members = spec.members if isinstance(spec, MultiAgentSpec) else [spec]
    return [leaf for member in members for leaf in member.observation.leaves]
