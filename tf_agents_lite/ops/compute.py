"""How tensor functions are run: on which device, and compiled how far."""

import contextlib
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tf_agents_lite.errors import InputError

Function = Callable[..., Any]


@dataclass(frozen=True)
class Compute:
    device: str = "/CPU:0"
    xla: bool = True
    eager: bool = False

    @classmethod
    def choose(cls, device: str, xla: bool | None, eager: bool, convolves: bool) -> "Compute":
        gpus = len(tf.config.list_physical_devices("GPU"))
        name = ("gpu" if gpus else "cpu") if device.lower() == "auto" else device.lower()
        match = re.fullmatch(r"/?(cpu|gpu)(?::(\d+))?", name)
        if not match or int(match[2] or 0) >= (gpus if match[1] == "gpu" else 1):
            known = ", ".join(["auto", "cpu", *(f"gpu:{index}" for index in range(gpus))])
            raise InputError(f"device: there is no {device!r} here. Use one of: {known}.")
        if xla is None:
            xla = not (convolves and match[1] == "cpu")  # XLA halves a CPU's convolution speed
        return cls(f"/{match[1].upper()}:{match[2] or 0}", xla and not eager, eager)

    def kernel(self, function: Function, in_graph: bool) -> Function:
        """Compile a piece of a `program` by itself, when the whole cannot be."""
        if in_graph or not self.xla:
            return function
        return tf.function(function, jit_compile=True, autograph=False)

    def program(self, function: Function, in_graph: bool) -> Function:
        """Compile a top-level function. `in_graph` says that it never calls back into Python."""
        if not self.eager:
            function = tf.function(function, jit_compile=self.xla and in_graph, autograph=False)

        def run(*args: Any) -> Any:
            with contextlib.ExitStack() as contexts:
                contexts.enter_context(tf.device(self.device))
                if "CPU" in self.device and not (self.eager or (self.xla and in_graph)):
                    # Spares a thread hand-over per small op; large ops still use every core.
                    contexts.enter_context(
                        tf.experimental.function_executor_type("SINGLE_THREADED_EXECUTOR")
                    )
                return function(*args)

        return run
