"""What a user asks of each copy of an environment, as through `trainer.envs`."""

from typing import Any, Literal, NamedTuple

import gymnasium as gym

from tf_agents_lite.errors import InputError, suggest


class Request(NamedTuple):
    verb: Literal["call", "get_attr", "set_attr"]
    name: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


def unreachable(where: str) -> InputError:
    return InputError(
        f"These environments run in {where}, out of Python's reach. Add --env_backend=gymnasium."
    )


def answer(env: Any, request: Request) -> Any:
    """Carry out `request` on the outermost wrapper that has the attribute, or the environment."""
    verb, name, args, kwargs = request
    while not hasattr(env, name):
        # PettingZoo's environment is the `game` of its adapter.
        inner = env.env if isinstance(env, gym.Wrapper) else getattr(env, "game", None)
        if inner is None:
            raise InputError(f"{type(env).__name__} has no {name!r}.{suggest(name, dir(env))}")
        env = inner
    if verb == "set_attr":
        return setattr(env, name, *args)
    found = getattr(env, name)
    return found(*args, **kwargs) if verb == "call" and callable(found) else found
