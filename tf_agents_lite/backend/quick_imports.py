"""Shortens the import of TensorFlow and TFP, in a process that is all ours."""

import contextlib
import gc
import importlib
import sys
from collections.abc import Callable, Iterator
from importlib.machinery import PathFinder
from typing import Any

# Optional packages that these would spend a second on, for features that we never use.
_UNUSED = {
    "tensorflow": ("scipy.signal", "sklearn", "matplotlib", "cv2"),
    "tf_keras": ("pandas", "scipy.ndimage"),
}


class QuickImports:
    """An import hook, so that it applies whoever asks for TensorFlow first."""

    def __init__(self, quietly: Callable[[], contextlib.AbstractContextManager[None]]) -> None:
        self._quietly = quietly

    def find_spec(self, name: str, *_: Any) -> Any:
        spec: Any = PathFinder.find_spec(name) if name in _UNUSED else None
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_quickly(module: Any) -> None:
            # Imported before TensorFlow, TFP loads only the parts that are asked for.
            importlib.import_module("tensorflow_probability")
            with self._quietly(), _hidden(_UNUSED[name]), _uncollected():
                execute(module)

        spec.loader.exec_module = execute_quickly
        return spec


@contextlib.contextmanager
def _hidden(names: tuple[str, ...]) -> Iterator[None]:
    """Make those of the modules that are not loaded yet seem missing for a while."""
    modules: dict[str, Any] = sys.modules
    absent = [name for name in names if name not in modules]
    modules.update(dict.fromkeys(absent))
    try:
        yield
    finally:
        for name in absent:
            del modules[name]


@contextlib.contextmanager
def _uncollected() -> Iterator[None]:
    """An import makes a million objects that all stay, so the collector need never visit them."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
