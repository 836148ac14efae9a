"""Tables and numbers, as the commands print them."""

from collections.abc import Mapping, Sequence
from typing import Any

from tf_agents_lite.errors import decimals


def table(rows: Sequence[Sequence[object]]) -> list[str]:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    lines = []
    for label, *cells in rows:
        padded = (f"{cell!s:>{width}}" for cell, width in zip(cells, widths[1:], strict=True))
        lines.append("   ".join([str(label).ljust(widths[0]), *padded]))
    return lines


def number(value: float | None) -> str:
    return "-" if value is None else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def with_interval(row: Mapping[str, Any], name: str) -> str:
    mean, interval = row[f"mean_{name}"], row[f"{name}_ci95"]
    digits = 3 if name == "share_of_best" else 2
    return " +/- ".join(decimals(x, digits) for x in (mean, interval) if x is not None)
