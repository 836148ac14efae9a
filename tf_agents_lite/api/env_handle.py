"""`trainer.envs` and `trainer.eval_envs`."""

from collections.abc import Callable, Sequence
from typing import Any

from tf_agents_lite.api.keywords import keyword_errors
from tf_agents_lite.envs.requests import Request


class EnvHandle:
    """What `Trainer.envs` and `eval_envs` are: reaches every copy, in worker processes too.

    Attributes:
        num_envs: how many copies there are.
    """

    def __init__(self, num_envs: int, send: Callable[[Sequence[Request]], list[object]]) -> None:
        self.num_envs = num_envs
        self._send = send

    @keyword_errors()
    def call(self, name: str, *args: object, **kwargs: object) -> tuple[Any, ...]:
        """Call each copy's method `name` with `args` and `kwargs`, and return the results."""
        return tuple(self._send([Request("call", name, args, kwargs)] * self.num_envs))

    @keyword_errors()
    def get_attr(self, name: str) -> tuple[Any, ...]:
        """Return each copy's attribute `name`."""
        return tuple(self._send([Request("get_attr", name)] * self.num_envs))

    @keyword_errors()
    def set_attr(self, name: str, value: object) -> None:
        """Set each copy's attribute `name` to `value`.

        As in Gymnasium, a list or tuple with an item for each copy gives each its own.
        """
        if not (isinstance(value, list | tuple) and len(value) == self.num_envs):
            value = [value] * self.num_envs
        self._send([Request("set_attr", name, (each,)) for each in value])
