"""SIGINT and SIGTERM: acted on at once where that is safe, and held back where it is not."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any


class Interrupted(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        super().__init__(signal.Signals(number).name)
        self.exit_status = 128 + number


class Signals:
    """Inside it, a signal raises `Interrupted` only within `allowed`, or on leaving."""

    def __init__(self) -> None:
        self._received: int | None = None
        self._is_allowed = False
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> "Signals":
        self._received, self._previous = None, {}
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                self._previous[number] = signal.signal(number, self._handle)
        return self

    def __exit__(self, kind: Any, *_: Any) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
        if self._received is not None and not (kind and issubclass(kind, Interrupted)):
            raise Interrupted(self._received)

    @contextlib.contextmanager
    def allowed(self) -> Iterator[None]:
        try:
            self._is_allowed = True
            if self._received is not None:
                raise Interrupted(self._received)
            yield
        finally:
            self._is_allowed = False

    @contextlib.contextmanager
    def deferred(self) -> Iterator[None]:
        """Within `allowed`: hold a signal back until this ends."""
        was_allowed, self._is_allowed = self._is_allowed, False
        yield
        if was_allowed:
            self.check()
            self._is_allowed = True

    @property
    def received(self) -> int | None:
        return self._received

    def hold(self, number: int | None) -> None:
        """Take up a signal that another process received."""
        self._received = self._received or number

    def check(self) -> None:
        with self.allowed():
            pass

    def _handle(self, number: int, _: Any) -> None:
        self._received = self._received or number
        if self._is_allowed:
            self._is_allowed = False  # a second signal must not break the saving
            raise Interrupted(number)
