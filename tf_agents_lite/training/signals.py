"""SIGINT and SIGTERM: acted on at once where that is safe, and held back where it is not."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator


class Interrupted(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        super().__init__(signal.Signals(number).name)
        self.exit_status = 128 + number


@contextlib.contextmanager
def handled_by(handler: Callable[[int, object], None] | signal.Handlers) -> Iterator[None]:
    """Only the main thread can set a handler. On another, this does nothing."""
    is_main = threading.current_thread() is threading.main_thread()
    before = {n: signal.signal(n, handler) for n in (signal.SIGINT, signal.SIGTERM) if is_main}
    try:
        yield
    finally:
        for number, previous in before.items():
            signal.signal(number, signal.SIG_DFL if previous is None else previous)


class Signals:
    """Inside it, a signal raises `Interrupted` only within `allowed`, or on leaving."""

    def __init__(self) -> None:
        self.received: int | None = None
        self._is_allowed = False
        self._restoring = contextlib.ExitStack()

    def __enter__(self) -> "Signals":
        self.received = None
        self._restoring.enter_context(handled_by(self._handle))
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._restoring.close()
        if self.received is not None and not (kind and issubclass(kind, Interrupted)):
            raise Interrupted(self.received)

    @contextlib.contextmanager
    def allowed(self) -> Iterator[None]:
        try:
            self._is_allowed = True
            if self.received is not None:
                raise Interrupted(self.received)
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

    def hold(self, number: int | None) -> None:
        """Take up a signal that another process received."""
        self.received = self.received or number

    def check(self) -> None:
        with self.allowed():
            pass

    def _handle(self, number: int, _: object) -> None:
        self.received = self.received or number
        if self._is_allowed:
            self._is_allowed = False  # a second signal must not break the saving
            raise Interrupted(number)
