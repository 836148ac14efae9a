"""What the user sees of a run as it goes: on the terminal, and in callbacks."""

import dataclasses
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

from tqdm import tqdm

from tf_agents_lite.errors import decimals, say

_SECONDS_BETWEEN_LINES = 5.0


@dataclasses.dataclass
class Progress:
    """Given to each callback at every logging point.

    Attributes:
        timesteps: the steps so far, over all environments.
        updates: the rollouts learned from so far.
        episodes: the training episodes that have ended.
        seconds: the training time so far.
        mean_return: of the last 100 training episodes; None before the first has ended.
        metrics: the scalars just written to TensorBoard, by tag.
        budget: the run's steps, unless another limit ends it first.
        rating: under self-play, where the seats' returns may always add up to 0, the policy's Elo
            rating against its past selves; otherwise None.
        trainer: the `Trainer` of the run.
    """

    timesteps: int
    updates: int
    episodes: int
    seconds: float
    mean_return: float | None
    metrics: dict[str, float]
    stop_requested: bool = False
    budget: int = 0
    trainer: Any = None
    rating: float | None = dataclasses.field(default=None, kw_only=True)
    write: Callable[[dict[str, float]], None] = dataclasses.field(
        default=lambda _: None, repr=False
    )

    def log(self, tag: str, value: float) -> None:
        """Write a scalar of your own to TensorBoard, at this step.

        Args:
            tag: its name there, such as `inventory/stock`.
            value: the number.
        """
        self.write({str(tag): float(value)})

    def stop(self) -> None:
        """End the run here, as finished."""
        self.stop_requested = True


class Display:
    """A bar on a terminal, and a plain line now and then in a file or pipe."""

    def __init__(self, done: int, total: int, quiet: bool, is_compiled: bool = False) -> None:
        self._total = total
        self._quiet = quiet
        self._last_line = time.monotonic()
        self._bar = tqdm(
            total=total,
            initial=done,
            file=sys.stderr,
            disable=quiet or not (sys.stderr.isatty() or "ipykernel" in sys.modules),
            unit_scale=True,
            dynamic_ncols=True,
            postfix="" if is_compiled else "compiling",
            bar_format="{l_bar}{bar}| {n_fmt}/{total_fmt} [{elapsed}<{remaining}{postfix}]",
        )

    def show(
        self,
        steps: int,
        mean_return: float | None,
        speed: float | None,
        more: Sequence[str] = (),
        rating: float | None = None,
    ) -> None:
        figures = [] if mean_return is None else [f"return {decimals(mean_return)}"]
        if rating is not None:
            figures = [f"rating {rating:,.0f}"]
        if speed is not None:
            figures.append(f"{speed:,.0f} steps/s")
        figures += more
        if not self._bar.disable:
            self._bar.set_postfix_str(", ".join(figures), refresh=False)
            self._bar.update(steps - self._bar.n)
        elif not self._quiet and time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            say(", ".join([f"{steps:,} of {self._total:,} steps", *figures]))

    def close(self) -> None:
        self._bar.close()
