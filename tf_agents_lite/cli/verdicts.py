"""How the verdict on a log of episodes is printed."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tf_agents_lite.config.layers import peek
from tf_agents_lite.errors import counted, decimals
from tf_agents_lite.experiment import resuming
from tf_agents_lite.runs.folder import RunFolder

_SENTENCES = {
    "better": "The policy is better than the one that made the log.",
    "worse": "The policy is worse than the one that made the log.",
    "no clear difference": "The estimate is too uncertain to say which is better.",
}


def verdict_lines(result: Mapping[str, Any]) -> list[str]:
    """`result` is what `evaluate` returned, or a run's summary."""
    episodes = counted(result["logged_episodes"], "episode")
    lines = [f"Mean return of the log's {episodes}: {decimals(result['logged_return'])}"]
    if result["reason"] is None:
        judged = counted(result["judged_episodes"], "episode")
        lines.append(f"Estimated return of the policy: {_interval(result['fqe'])}, by {judged}")
        if "fqe_cost" in result:
            logged = decimals(result["logged_cost"])
            lines.append(f"Estimated cost: {_interval(result['fqe_cost'])}; in the log, {logged}")
    word = result["verdict"]
    return [*lines, f"Verdict: {word}. {result['reason'] or _SENTENCES[word]}"]


def in_short(result: Mapping[str, Any]) -> str:
    estimate = "" if result["reason"] else f"{_interval(result['fqe'])}: "
    return f"{estimate}{result['verdict']}"


def training_lines(summary: Mapping[str, Any], directory: Path) -> list[str]:
    last = summary["last_metrics"]
    lines = [f"Action loss: {last['losses/action_loss']:.4g}"]
    if "validation/action_loss" in last:
        lines[0] += f"; on held-out episodes: {last['validation/action_loss']:.4g}"
    if "verdict" in summary:
        lines += verdict_lines(summary)
        lines += [f"Saved {x}" for x in directory.glob("verdict.*") if x.suffix != ".csv"]
    return lines


def eval_flags(directory: Path) -> str:
    """What `eval` needs of a run that had no environment."""
    saved = resuming.saved_settings(RunFolder(directory))
    return "" if peek(saved, "env_name") else " --logged_data=ANOTHER_LOG"


def evaluation_report(result: Mapping[str, Any]) -> str:
    lines = [
        f"Policy: {result['run']}",
        f"Log: {result['rows']:,} steps of {result['logged_data']}",
    ]
    lines += verdict_lines(result)
    return "\n".join(lines + [f"Saved {path}" for path in result["files"].values()])


def _interval(estimate: Mapping[str, float]) -> str:
    value, low, high = (decimals(estimate[name], 3) for name in ("value", "low", "high"))
    return f"{value} (95% interval {low} to {high})"
