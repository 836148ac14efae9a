"""What a user asks of each copy of an environment, as through `trainer.envs`."""

import inspect
from typing import Any, Literal, NamedTuple, TypeVar

from tf_agents_lite.errors import InputError, suggest

# Where a wrapper or an adapter keeps what it wraps: Gymnasium's and PettingZoo's, then ours.
INNER = ("env", "aec_env", "game")
_ABSENT = object()
T = TypeVar("T")  # what a function of a copy returns


class Request(NamedTuple):
    verb: Literal["call", "get_attr", "set_attr"]
    name: str
    args: tuple[Any, ...] = ()
    kwargs: dict[str, object] = {}  # noqa: RUF012


def unreachable(where: str) -> InputError:
    return InputError(
        f"These environments run in {where}, out of Python's reach. Add --env_backend=gymnasium."
    )


def all_layers(env: object) -> list[object]:
    """`env` and all that it wraps, outermost first, through wrappers of any library."""
    layers = [env]
    for layer in layers:  # which grows
        held = (vars(layer).get(name) for name in INNER)
        inner = [x for x in held if hasattr(x, "step") and hasattr(x, "__dict__")]
        layers += [x for x in inner[:1] if not any(x is outer for outer in layers)]
    return layers


def holder(env: object, name: str) -> object:
    """The outermost layer that has the attribute, or None.

    PettingZoo's wrappers forward reads but not writes, so a layer's own attribute comes first.
    """
    layers = all_layers(env)
    for layer in layers:
        if inspect.getattr_static(layer, name, _ABSENT) is not _ABSENT:
            return layer
    return next((layer for layer in reversed(layers) if hasattr(layer, name)), None)


def answer(env: object, request: Request) -> object:
    """Carry out `request` on the layer of `env` that has the attribute."""
    verb, name, args, kwargs = request
    if (layer := holder(env, name)) is None:
        core = all_layers(env)[-1]
        raise InputError(f"{type(core).__name__} has no {name!r}.{suggest(name, dir(core))}")
    if verb == "set_attr":
        setattr(layer, name, *args)
        return None
    found = getattr(layer, name)
    return found(*args, **kwargs) if verb == "call" and callable(found) else found
