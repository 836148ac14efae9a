"""Every use of a private or deprecated part of TensorFlow.

Most only make things faster or tidier: where such a part is missing, these functions return None or
do nothing, and the caller takes the public way.
"""

import contextlib
import itertools
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, ParamSpec, TypeVar

import tensorflow as tf

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_registering = threading.Lock()


def call_by_name(
    name: str, functions: Mapping[str, bytes], captured: list[tf.Tensor], outputs: int, device: str
) -> Callable[[Sequence[tf.Tensor]], Sequence[tf.Tensor]] | None:
    """Register serialised `FunctionDef`s, and return what runs one on a flat list of arrays.

    It skips matching the arguments to a trace, which takes longer than a small network's update.
    """
    try:
        from tensorflow.core.framework.function_pb2 import FunctionDef
        from tensorflow.python import pywrap_tfe
        from tensorflow.python.eager import core
        from tensorflow.python.eager.context import context

        tensor, execute = tf.__internal__.EagerTensor, pywrap_tfe.TFE_Py_Execute
        failure, as_error = core._NotOkStatusException, core._status_to_exception
        with tf.device(device):
            handle, place = context()._handle, context().device_name
        options = tuple(itertools.chain(*context().function_call_options.as_attrs().items()))
        with _registering:
            for key in (key for key in functions if not context().has_function(key)):
                context().add_function_def(FunctionDef.FromString(functions[key]))
        attributes = context().get_function_def(name).attr
    except (AttributeError, ImportError):
        return None
    if "_XlaMustCompile" in attributes and attributes["_XlaMustCompile"].b:
        options = ()  # they are for TensorFlow's own executor, and are parsed at each call

    def run(arrays: Sequence[tf.Tensor]) -> Sequence[tf.Tensor]:
        # With no device named, an array stays on the host, and no operation runs to place it.
        tensors = [x if isinstance(x, tensor) else tensor(x, None, None) for x in arrays]
        try:
            return execute(handle, place, name, tensors + captured, options, outputs) or ()
        except failure as status:
            raise as_error(status) from None

    return run


class Queue(NamedTuple):
    """A thread of TensorFlow's own. Unlike one of Python's, it never waits for the GIL."""

    submit: Callable[..., Any]  # calls a function, whose operations return before they have run
    wait: Callable[[], None]  # until all have, and raises the error of any


def new_queue() -> Queue | None:
    try:
        from tensorflow.python import pywrap_tfe
        from tensorflow.python.eager.context import context
        from tensorflow.python.eager.executor import new_executor

        context().ensure_initialized()
        handle, executor = context()._handle, new_executor(enable_async=True)
        use = pywrap_tfe.TFE_ContextSetExecutorForThread
        in_use, release = pywrap_tfe.TFE_ContextGetExecutorForThread, pywrap_tfe.TFE_DeleteExecutor
    except (AttributeError, ImportError):
        return None

    def submit(function: Callable[..., Result], *args: object) -> Result:
        usual = in_use(handle)
        try:
            use(handle, executor.handle())
            return function(*args)
        finally:
            use(handle, usual)
            release(usual)

    def wait() -> None:
        try:
            executor.wait()
        except tf.errors.OpError:
            executor.clear_error()  # or it would refuse all further work
            raise

    return Queue(submit, wait)


def has_fast_bfloat16() -> bool:
    """Whether TensorFlow uses oneDNN, on a processor with instructions for bfloat16 products."""
    try:
        from numpy._core._multiarray_umath import __cpu_features__ as features
        from tensorflow.python.util._pywrap_util_port import IsMklEnabled
    except ImportError:
        return False
    return IsMklEnabled() and any(features.get(name) for name in ("AVX512BF16", "AVX512_SPR"))


def may_be_stateful(operation: str) -> bool:
    with contextlib.suppress(AttributeError, ImportError):
        from tensorflow.python.framework import op_def_registry

        return bool(op_def_registry.get(operation).is_stateful)
    return True


def loop_by_index(kind: type) -> None:
    """Have AutoGraph run `for item in sequence` as a loop of the graph, for a `kind` of sequence
    that takes a tensor as an index."""
    with contextlib.suppress(AttributeError, ImportError):
        from tensorflow.python.autograph.operators import control_flow

        def loop(items: Sequence, test: object, body: Callable, *state: object) -> None:
            control_flow.for_stmt(tf.range(len(items)), test, lambda i: body(items[i]), *state)

        control_flow.for_loop_registry.register(kind, loop)


def litert_interpreter(model: bytes, in_place: bool) -> Any:
    """Return an interpreter of `model` that uses one thread and no delegate, or None."""
    with contextlib.suppress(AttributeError), warnings.catch_warnings(action="ignore"):
        plain = tf.lite.experimental.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        return tf.lite.Interpreter(
            model_content=model,
            num_threads=1,
            experimental_op_resolver_type=plain,
            experimental_preserve_all_tensors=not in_place,
        )
    return None


def with_substitutes(
    function: Callable[Arguments, Result],
    substitutes: Mapping[str, Callable[[tf.Operation], tf.Tensor]],
) -> Callable[Arguments, Result]:
    """Return `function`, to be traced with other operations in place of some.

    `substitutes` maps an operation's type to a function that computes its output in another way.
    """
    from tensorflow.python.eager.context import context

    def substitute(
        kind: str,
        _: object,
        __: object,
        outputs: list[tf.Tensor],
        op_name: str,
        graph: tf.Graph | None,
    ) -> list[tf.Tensor] | None:
        is_replaced = graph is not None and kind in substitutes
        return [substitutes[kind](outputs[0].op)] if is_replaced else None

    def traced(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        context().add_op_callback(substitute)  # for this thread alone
        try:
            return function(*args, **kwargs)
        finally:
            context().remove_op_callback(substitute)

    return traced


def limit_cluster_wait(leader: str, seconds: float) -> None:
    """Limit how long workers wait for each other when they join. TensorFlow's limit is an hour."""
    with contextlib.suppress(ImportError, AttributeError):
        from tensorflow.python.eager.context import context

        wait = int(1000 * seconds)
        context().configure_coordination_service("standalone", leader, True, wait, wait)
