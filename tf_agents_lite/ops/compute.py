"""How tensor functions are run: on which device, and compiled how far."""

import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tf_agents_lite.errors import InputError

Function = Callable[..., Any]

_is_fusing = ContextVar("is_fusing", default=False)


def fused(function: Function) -> Function:
    """Mark element-wise work on large tensors, which XLA does in one pass over memory. It is
    compiled by itself where the convolutions around it are kept from XLA."""
    return (
        tf.function(function, jit_compile=True, autograph=False) if _is_fusing.get() else function
    )


@dataclass(frozen=True)
class Compute:
    device: str = "/CPU:0"
    xla: bool = True
    eager: bool = False
    litert: bool = False  # act through LiteRT where Python steps the environments
    fuses: bool = False  # without `xla`, still use it for what is marked `fused`

    @classmethod
    def choose(cls, device: str, xla: bool | None, eager: bool, convolves: bool) -> "Compute":
        gpus = len(tf.config.list_physical_devices("GPU"))
        name = ("gpu" if gpus else "cpu") if device.lower() == "auto" else device.lower()
        match = re.fullmatch(r"/?(cpu|gpu)(?::(\d+))?", name)
        if not match or int(match[2] or 0) >= (gpus if match[1] == "gpu" else 1):
            known = ", ".join(["auto", "cpu", *(f"gpu:{index}" for index in range(gpus))])
            raise InputError(f"device: there is no {device!r} here. Use one of: {known}.")
        is_cpu = match[1] == "cpu"
        may_compile = xla is not False and not eager
        fuses = may_compile and xla is None and convolves and is_cpu  # XLA halves their speed there
        litert = may_compile and is_cpu and not convolves
        place = f"/{match[1].upper()}:{match[2] or 0}"
        return cls(place, may_compile and not fuses, eager, litert, fuses)

    def compiled(self, function: Function) -> Function:
        if not self.eager:
            function = tf.function(function, jit_compile=self.xla, autograph=False)

        def run(*args: Any) -> Any:
            token = _is_fusing.set(self.fuses)
            try:
                with tf.device(self.device):
                    return function(*tf.nest.map_structure(tf.convert_to_tensor, args))
            finally:
                _is_fusing.reset(token)

        return run

    def interruptible(self, function: Function) -> Function:
        """Like `compiled`, for long calls. Python handles no signal while its thread is inside
        TensorFlow, so they run on another, which an interrupt abandons."""
        run = self.compiled(function)
        if self.eager:
            return run
        helper = ThreadPoolExecutor(1, "tf_agents_lite")
        return lambda *args: helper.submit(run, *args).result()
