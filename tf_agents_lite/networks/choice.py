"""Which encoder reads which leaf. Loads no TensorFlow, so that planning can ask too."""

from tf_agents_lite.errors import InputError
from tf_agents_lite.spaces import Interface, Leaf

_SMALLEST_SIDE = {"nature": 36, "small": 32}


def convolves(interface: Interface, setting: str) -> bool:
    return any(encoder_for(leaf, setting) != "flat" for leaf in interface.observation.leaves)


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
