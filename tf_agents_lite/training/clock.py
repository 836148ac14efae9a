"""Where a run's time goes, totalled across resumes."""

import contextlib
import time
from collections.abc import Iterator, Mapping


class Clock:
    def __init__(self, saved: Mapping[str, float] | None = None) -> None:
        names = ("seconds", "compile", "learner", "evaluation", "checkpoint", "untimed_steps")
        self._parts = dict.fromkeys(names, 0.0) | dict(saved or {})
        self._started: float | None = None

    @property
    def seconds(self) -> float:
        running = 0.0 if self._started is None else time.perf_counter() - self._started
        return self._parts["seconds"] + running

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Time passes only within this, so a pause between calls of `learn` does not count."""
        self._started = time.perf_counter()
        try:
            yield
        finally:
            self._parts["seconds"], self._started = self.seconds, None

    @contextlib.contextmanager
    def timing(self, part: str, steps: int = 0) -> Iterator[None]:
        """Count time under `part`, and leave its `steps` out of the rate."""
        start = time.perf_counter()
        try:
            yield
            self._parts["untimed_steps"] += steps
        finally:
            self._parts[part] += time.perf_counter() - start

    def has_timed(self, steps: int) -> bool:
        return steps > self._parts["untimed_steps"]

    def steps_per_second(self, steps: int) -> float:
        """Less compiling and evaluation, unless the only update so far was the compiling one."""
        if not self.has_timed(steps):
            return steps / self.seconds
        timed = steps - self._parts["untimed_steps"]
        return timed / (self.seconds - self._parts["compile"] - self._parts["evaluation"])

    def state(self) -> dict[str, float]:
        return {**self._parts, "seconds": self.seconds}

    def breakdown(self, learner_parts: Mapping[str, float]) -> dict[str, float]:
        """Seconds by activity, given the proportions of the runner's parts."""
        scale = self._parts["learner"] / (sum(learner_parts.values()) or 1.0)
        seconds = {name: scale * part for name, part in learner_parts.items()}
        seconds |= {name: self._parts[name] for name in ("checkpoint", "evaluation", "compile")}
        return seconds | {"logging": self.seconds - sum(seconds.values())}
