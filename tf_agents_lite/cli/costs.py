"""What the commands print of costs, their limit, and other numbers from `info`."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from tf_agents_lite.errors import decimals, listed
from tf_agents_lite.runs.verdict import rank


def training_lines(summary: Mapping[str, Any]) -> list[str]:
    if (cost := summary.get("final_cost")) is None:
        return []
    interval = summary.get("final_cost_interval")
    verdict = _verdict(cost, interval, summary["cost_limit"])
    return [f"Cost of an episode of the final policy: {_shown(cost, interval)}. {verdict}"]


def evaluation_lines(result: Mapping[str, Any]) -> list[str]:
    lines, infos = [], dict(result.get("info", {}))
    if (cost := result.get("mean_cost")) is not None:
        del infos["cost"]
        lines.append(f"Cost: {_shown(cost, result['cost_interval'])}.")
        if (limit := result.get("cost_limit")) is not None and "seeds" in result:
            over = [seed for seed, own in result["seeds"].items() if not own["keeps_limit"]]
            which = (
                f"These seeds are over it: {listed(over)}" if over else "Every seed is within it"
            )
            lines[0] += f" The limit is {limit:g}. {which}."
        elif limit is not None:
            lines[0] += f" {_verdict(cost, result['cost_interval'], limit)}"
    for key, row in infos.items():
        total = (decimals(row[name]) for name in ("total", "total_ci95") if row[name] is not None)
        lines.append(
            f"info[{key!r}]: {decimals(row['mean'])} a step, {' +/- '.join(total)} an episode"
        )
    return lines


def ranked(summaries: Mapping[str, Any]) -> dict[str, Any]:
    """Return the summaries of several seeds, with those that keep their limit first."""

    def key(seed: str) -> tuple[bool, float]:
        own = summaries[seed]
        cost = math.inf if own["final_cost"] is None else own["final_cost"]
        return rank(own["mean_return"] or 0.0, cost, own["cost_limit"])

    return {seed: summaries[seed] for seed in sorted(summaries, key=key, reverse=True)}


def _shown(cost: float, interval: Sequence[float] | None) -> str:
    return decimals(cost) + (f" +/- {decimals(interval[1] - cost)}" if interval else "")


def _verdict(cost: float, interval: Sequence[float] | None, limit: float) -> str:
    if interval and interval[0] <= limit < interval[1]:
        side = "within" if cost <= limit else "over"
        return f"That is {side} the limit of {limit:g}, but too near it for these episodes to tell."
    return f"The limit of {limit:g} is {'kept' if cost <= limit else 'NOT kept'}."
