"""Which encoder reads which leaf. Loads no TensorFlow, so that planning can ask too."""

from tf_agents_lite.config.settings import NetworkSettings
from tf_agents_lite.errors import InputError, refuse_obstacles
from tf_agents_lite.spaces import EnvSpec, Leaf

_SMALLEST_SIDE = {"nature": 36, "small": 32}


def convolves(spec: EnvSpec, setting: str) -> bool:
    return any(encoder_for(leaf, setting) != "flat" for leaf in spec.observation.leaves)


def encoder_for(leaf: Leaf, setting: str) -> str:
    """Resolve the setting `encoder` for one leaf."""
    if leaf.image_axes is None or setting == "flat":
        return "flat"
    side = min(leaf.shape[axis] for axis in leaf.image_axes)
    if setting == "auto":
        return "small" if side >= _SMALLEST_SIDE["small"] else "grid"
    if side < _SMALLEST_SIDE.get(setting, 0):
        raise InputError(
            f"encoder={setting} needs images of {_SMALLEST_SIDE[setting]} pixels a side, but "
            f"{leaf.label} has the shape {leaf.shape}. Use --encoder=grid."
        )
    return "custom" if ":" in setting else setting


def check_can_bound(spec: EnvSpec, settings: NetworkSettings, what: str) -> None:
    """Refuse a network that interval bounds cannot pass through."""
    boxes = [leaf for leaf in spec.observation.leaves if leaf.is_box]
    obstacles = {
        "Box observations, since no others can change by a small amount": not boxes,
        "a network without layer_norm": settings.layer_norm,
        "a built-in encoder": settings.has_own_encoder,
        "observations without a Graph": spec.graph_size,
        "--encoder=flat, since a small grid of integers is read as symbols": any(
            encoder_for(leaf, settings.encoder) == "grid" and leaf.space.dtype.kind != "f"
            for leaf in boxes
        ),
    }
    refuse_obstacles(what, obstacles)
