"""The process we run in: loading TensorFlow and users' modules, cores and memory."""

import contextlib
import functools
import gc
import importlib
import itertools
import os
import site
import sys
import sysconfig
import threading
from collections.abc import Callable, Iterable, Iterator
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

import psutil

from tf_agents_lite.backend import cache, cgroups, import_guard
from tf_agents_lite.errors import InputError, notice, suggest

PROCESS_BYTES = 2**30  # of one that runs TensorFlow

# A small network's kernels take less time than XLA spends between them. So it runs them in turn on
# the calling thread, and compiles a small loop as one kernel. None changes a result.
_XLA_FLAGS = (
    "--xla_cpu_enable_concurrency_optimized_scheduler=false "
    "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=100000 "
    "--xla_cpu_parallel_codegen_split_count=2"  # it would compile 32 parts, each with an overhead
)

# Optional packages that these would spend a second on importing, for features that we never use.
_UNUSED = {
    "tensorflow": ("scipy.signal", "sklearn", "matplotlib", "cv2"),
    "tf_keras": ("pandas", "scipy.ndimage"),
}

_RUNS_PER_COLLECTION = 4

_runs_begun = itertools.count(1)
_owns_process = False
_was_first_to_load = False
_redirecting = threading.RLock()
_given: dict[str, object] = {}  # passed from Python, by the `module:Name` that settings hold


def load_tensorflow() -> None:
    """Import TensorFlow quietly. A program that imported it first keeps its own settings."""
    global _was_first_to_load
    if "tensorflow" in sys.modules and not _owns_process:
        return
    _was_first_to_load = True
    _configure_tensorflow()
    with silenced(), import_guard.guarded():
        import tensorflow as tf

        tf.config.list_physical_devices()
    tf.get_logger().setLevel("ERROR")


def claim_process() -> None:
    """Say that no host program shares this process, so that we may tune it."""
    global _owns_process
    _owns_process = True
    _configure_tensorflow()  # a user's module may import it before we do
    import_guard.guard_working_directory()
    sys.meta_path.insert(0, _QuickImport)
    gc.set_threshold(200_000)  # importing and tracing make millions of objects that all stay


class _QuickImport(SourceFileLoader):
    """A hook for a process of our own, so that it applies whoever imports TensorFlow first."""

    @classmethod
    def find_spec(cls, name: str, *_: object) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name) if name in _UNUSED else None
        if spec and spec.origin:
            spec.loader = cls(name, spec.origin)
        return spec

    def exec_module(self, module: ModuleType) -> None:
        if self.name == "tensorflow":
            cache.open_folder(self.path, os.stat(self.path).st_ctime_ns, _XLA_FLAGS)
        # Imported before TensorFlow, TFP loads only the parts that are asked for.
        importlib.import_module("tensorflow_probability")
        hidden = [name for name in _UNUSED[self.name] if name not in sys.modules]
        sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]  # None: it is missing
        gc.disable()  # an import makes a million objects that all stay
        try:
            with _discarding_stderr():
                super().exec_module(module)
        finally:
            gc.freeze()
            gc.enable()
            for name in hidden:
                del sys.modules[name]


def free_earlier_runs() -> None:
    """Call before a run. Finished runs hold cycles that only a full collection frees, and beside
    TensorFlow's many objects Python seldom makes one. It takes up to half a second."""
    if next(_runs_begun) % _RUNS_PER_COLLECTION == 0:
        gc.collect()


def runs_only_installed_code() -> bool:
    """Whether the process is our own, and has loaded no module or object of the user's."""
    package, python = str(Path(__file__).parents[1]), sysconfig.get_path("stdlib")
    folders = (package, python, *site.getsitepackages(), site.getusersitepackages())
    places = tuple(os.path.join(folder, "") for folder in folders)
    # Left out: our own command, and what AutoGraph writes.
    modules = [x for name, x in list(sys.modules.items()) if not name.startswith("__")]
    files = [getattr(module, "__dict__", {}).get("__file__") for module in modules]
    return _owns_process and not _given and all(x.startswith(places) for x in files if x)


def use_threads(count: int, is_required: bool) -> int:
    """Size TensorFlow's pool, which is fixed by its first operation, and return its size."""
    load_tensorflow()
    import tensorflow as tf

    if is_required or _owns_process:
        with contextlib.suppress(RuntimeError):
            tf.config.threading.set_intra_op_parallelism_threads(count)
    actual = threads_in_use()
    if is_required and actual != count:
        notice(
            f"threads stays {actual}: TensorFlow fixed it at its first operation in this process."
        )
    return actual


@contextlib.contextmanager
def starting_xla() -> Iterator[None]:
    """XLA's first use reads its flags, and under a host program's log level writes to stderr."""
    with contextlib.ExitStack() as stack:
        has_flags = "XLA_FLAGS" in os.environ
        if not has_flags:  # else a mistake in them, which ends the process, must be seen
            stack.enter_context(silenced())
        if _was_first_to_load and not has_flags:
            # Only for the moment: JAX reads the same variable, and aborts at a flag that it lacks.
            os.environ["XLA_FLAGS"] = _XLA_FLAGS
            stack.callback(os.environ.pop, "XLA_FLAGS")
        yield


@functools.cache
def make_gpu_exact() -> None:
    """Exact resumes need deterministic operations, and `certify` needs full float32 products."""
    import tensorflow as tf

    if _owns_process:
        tf.config.experimental.enable_op_determinism()
        tf.config.experimental.enable_tensor_float_32_execution(False)
    elif tf.config.experimental.tensor_float_32_execution_enabled():
        notice(
            "On a GPU, exact resumes and certify need enable_op_determinism() and "
            "enable_tensor_float_32_execution(False) of tf.config.experimental. Call them first."
        )


def threads_in_use() -> int:
    import tensorflow as tf

    return int(tf.config.threading.get_intra_op_parallelism_threads()) or usable_cores()


def simulator_threads(num_envs: int) -> dict[str, int]:
    """Return the arguments for the threads of EnvPool or of ale-py's vector environment.

    With a thread for each of the machine's cores, each is pinned to its own. Otherwise the system
    often wakes two on one core, and a step is over before it moves either.
    """
    threads = min(num_envs, threads_in_use())
    is_pinned = threads == usable_cores() == os.cpu_count()
    return {"num_threads": threads, "thread_affinity_offset": 0 if is_pinned else -1}


@contextlib.contextmanager
def redirected(descriptor: int, target: int) -> Iterator[None]:
    """Point a file descriptor elsewhere for a while, so that native code follows too."""
    sys.stdout.flush()
    sys.stderr.flush()
    original = os.dup(descriptor)
    try:
        os.dup2(target, descriptor)
        yield
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        os.dup2(original, descriptor)
        os.close(original)


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """Discard stderr. Threads take turns, or one would restore the other's redirection."""
    with _redirecting, _discarding_stderr():
        yield


def import_module(name: str) -> ModuleType:
    """Import a module that the user named, searching the working directory too."""
    if name not in sys.modules and os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # and it stays, for what that module imports later
        import_guard.guard_working_directory()
    try:
        with import_guard.guarded():
            return importlib.import_module(name)
    except Exception as error:
        raise InputError(
            f"Could not import {name!r} ({type(error).__name__}: {error}). It must be "
            "installed or in the working directory, outside any run's folder, and named without "
            "'.py'."
        ) from error


def import_object(reference: str) -> Any:
    """Return what `module:Name` refers to."""
    if reference in _given:
        return _given[reference]
    module_name, _, name = reference.partition(":")
    module = import_module(module_name)
    if not hasattr(module, name):
        raise InputError(f"Module {module_name} has no {name!r}.{suggest(name, dir(module))}")
    return getattr(module, name)


def reference_to(thing: object) -> str:
    """Return a `module:Name` for a class or instance, which `import_object` will find."""
    kind = thing if isinstance(thing, type) else type(thing)
    reference = f"{kind.__module__}:{kind.__qualname__}"
    _given[reference] = thing
    return reference


def given_objects(references: Iterable[object]) -> Callable[[], None]:
    """Return a step for `Worker.start`, after which the worker finds those of `references` too."""
    return functools.partial(_remember, {k: _given[k] for k in map(str, references) if k in _given})


def _remember(objects: dict[str, object]) -> None:
    _given.update(objects)


def usable_cores() -> int:
    """The least of the cores this process may run on and its container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([cores or 1, *cgroups.core_limits()])


def usable_memory() -> int:
    """Bytes this process may use: the least of the machine's, its container's and its rlimit."""
    limits = [psutil.virtual_memory().total, *cgroups.memory_limits()]
    if hasattr(psutil, "RLIMIT_AS"):
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
    return int(min(limit for limit in limits if limit > 0))


def _configure_tensorflow() -> None:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    os.environ["KERAS_BACKEND"] = "tensorflow"


@contextlib.contextmanager
def _discarding_stderr() -> Iterator[None]:
    """Some start-up lines are written before TensorFlow reads its log level."""
    with open(os.devnull, "w") as nowhere, redirected(2, nowhere.fileno()):
        yield
