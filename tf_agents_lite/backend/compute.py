"""How tensor functions are run: on which device, and compiled how far."""

import contextlib
import functools
import math
import re
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import tensorflow as tf

from tf_agents_lite.backend import private_api, runtime, traces
from tf_agents_lite.backend.keras_state import keras_defaults
from tf_agents_lite.backend.traces import TraceKey, traced
from tf_agents_lite.data import Nest
from tf_agents_lite.errors import InputError

Function = Callable[..., Any]

_BRIEF_SECONDS = 0.01  # after a call as short as this, the next is not worth another thread
_tracing: ContextVar["Compute | None"] = ContextVar("tracing", default=None)


def fused(function: Function) -> Function:
    """Mark work that XLA compiles by itself where what surrounds it is kept from XLA: element-wise
    work between convolutions, or the loop over many agents."""
    if (compute := _tracing.get()) is None or not compute.fuses:
        return function
    return tf.function(function, jit_compile=True, autograph=False)


def convolves_in_bfloat16() -> bool:
    """Whether the graph that is being traced should. Outside training, none does."""
    return (compute := _tracing.get()) is not None and compute.bfloat16


@functools.cache
def start_xla() -> None:
    with tf.device("/CPU:0"), runtime.starting_xla():
        example = (tf.ones(2),)
        traced(tf.nn.relu, example, "/CPU:0", xla=True)(example)


def device_for(setting: str, suits_gpu: bool = True) -> str:
    """Return TensorFlow's name of the device that `setting` asks for, and prepare a GPU.

    Args:
        setting: auto, cpu, gpu or gpu:N.
        suits_gpu: whether auto takes a GPU. Each call into one costs more than a small network's.
    """
    gpus, name = len(tf.config.list_physical_devices("GPU")), setting.lower()
    if name == "auto":
        name = "gpu" if gpus and suits_gpu else "cpu"
    match = re.fullmatch(r"/?(cpu|gpu)(?::(\d+))?", name)
    if not match or int(match[2] or 0) >= (gpus if match[1] == "gpu" else 1):
        known = ", ".join(["auto", "cpu", *(f"gpu:{index}" for index in range(gpus))])
        raise InputError(f"device: there is no {setting!r} here. Use one of: {known}.")
    if match[1] == "gpu":
        runtime.make_gpu_exact()
    return f"/{match[1].upper()}:{match[2] or 0}"


@dataclass(frozen=True)
class Compute:
    device: str = "/CPU:0"
    xla: bool = True
    eager: bool = False
    litert: bool = False  # act through LiteRT where Python steps the environments
    fuses: bool = False  # without `xla`, still use it for what is marked `fused`
    bfloat16: bool = False  # for the products of the built-in image encoders
    key: TraceKey = field(default_factory=TraceKey, repr=False, compare=False)  # of the run

    @classmethod
    def choose(
        cls,
        device: str,
        xla: bool | None,
        eager: bool,
        convolves: bool,
        many_agents: bool = False,
        bfloat16: bool = False,
    ) -> "Compute":
        place = device_for(device)
        is_cpu = "CPU" in place
        may_compile = xla is not False and not eager
        if may_compile:
            start_xla()
        # XLA halves the speed of convolutions on a CPU. It is slow to compile many weights.
        fuses = may_compile and xla is None and ((convolves and is_cpu) or many_agents)
        litert = may_compile and is_cpu and not convolves
        # It is oneDNN that is faster in bfloat16, and XLA does not call that.
        uses_onednn = convolves and is_cpu and not xla and not eager
        bfloat16 = bfloat16 and uses_onednn and private_api.has_fast_bfloat16()
        return cls(place, may_compile and not fuses, eager, litert, fuses, bfloat16)

    @contextlib.contextmanager
    def building(self, key: TraceKey) -> Iterator[None]:
        """For making the variables that graphs will read, and preparing those graphs."""
        with tf.device(self.device), key.building():
            yield

    def trace_again(self) -> None:
        """Have each function that was compiled so far see the present values of Python's."""
        for graphs in self._graphs:
            graphs.clear()

    def compiled(self, function: Function, on_traced: Function = lambda: None) -> Function:
        """For nests of arrays or tensors, whose shapes and types stay those of the first call.

        `on_traced` is called between the tracing and the first run of the graph.
        """
        graphs: list[Function] = []
        self._graphs.append(graphs)
        key = traces.next_function()

        def run(*args: Nest) -> Nest:
            if graphs:
                return graphs[0](args)
            token = _tracing.set(self)
            try:
                with tf.device(self.device), keras_defaults():
                    tensors = tf.nest.map_structure(tf.convert_to_tensor, args)
                    if self.eager:
                        return function(*tensors)
                    graphs.append(traced(function, tensors, self.device, self.xla, key))
            finally:
                _tracing.reset(token)
            on_traced()
            return graphs[0](args)

        return run

    def interruptible(self, function: Function) -> Function:
        """Like `compiled`, for calls that may be long. Python handles no signal while its thread is
        inside TensorFlow, so they run on another, which an interrupt abandons."""
        run, run_on_thread = self._compiled_for_both_threads(function)
        return run if self.eager else _on_thread_unless_brief(run, run_on_thread)

    def queued(self, function: Function) -> tuple[Function, Callable[[], None]]:
        """Like `interruptible`, but after the first, a call returns before its graph has run.

        The second function waits for that. Call it before reading a result or a variable.
        """
        run, run_on_thread = self._compiled_for_both_threads(function)
        graphs, queue = self._graphs[-1], self._queue
        if queue is None:
            return _on_thread_unless_brief(run, run_on_thread), lambda: None

        def call(*args: Nest) -> Nest:
            return queue.submit(graphs[0], args) if graphs else run_on_thread(*args)

        wait = _on_thread_unless_brief(queue.wait, lambda: self._thread.submit(queue.wait).result())
        return call, wait

    def wait(self) -> None:
        """Return once any call that an interrupt abandoned has ended."""
        self._thread.submit(int).result()
        self.wait_for_queued()

    def wait_for_queued(self) -> None:
        if (queue := vars(self).get("_queue")) is not None:
            with contextlib.suppress(tf.errors.OpError):  # reading the call's result raises it too
                queue.wait()

    def _compiled_for_both_threads(self, function: Function) -> tuple[Function, Function]:
        """Compile `function`, and return one callable for this thread and one for the other."""
        is_traced = threading.Event()
        run = self.compiled(function, is_traced.set)

        def run_on_thread(*args: Nest) -> Nest:
            future = self._thread.submit(run, *args)
            future.add_done_callback(lambda _: is_traced.set())  # tracing may fail
            is_traced.wait()
            while self.while_compiling and not (future.done() and future.exception()):
                self.while_compiling.pop()()
            return future.result()

        return run, run_on_thread

    @functools.cached_property
    def while_compiling(self) -> list[Function]:
        """Optional work for the caller's thread, while XLA compiles and runs without the GIL.

        Each function runs at most once, the last added first.
        """
        return []

    @functools.cached_property
    def _graphs(self) -> list[list[Function]]:
        return []

    @functools.cached_property
    def _thread(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(1, "tf_agents_lite")

    @functools.cached_property
    def _queue(self) -> private_api.Queue | None:
        return private_api.new_queue()


def _on_thread_unless_brief(run: Function, run_on_thread: Function) -> Function:
    seconds = math.inf

    def call(*args: Nest) -> Nest:
        nonlocal seconds
        started = time.perf_counter()
        result = run(*args) if seconds < _BRIEF_SECONDS else run_on_thread(*args)
        seconds = time.perf_counter() - started
        return result

    return call
