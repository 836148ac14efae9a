"""What the commands print."""

import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tf_agents_lite import planning, resuming
from tf_agents_lite.config import presets
from tf_agents_lite.config.algorithms import ALGORITHMS
from tf_agents_lite.envs import registry
from tf_agents_lite.errors import counted
from tf_agents_lite.runs.folder import RunFolder
from tf_agents_lite.train_run import Run

_COLUMNS = {
    "return": "reward",
    "share_of_best": "share of best",
    "regret": "expected regret",
    "suboptimal_pulls": "suboptimal pulls",
}


def program() -> str:
    """How the user started us, for commands that they can paste."""
    name = Path(sys.argv[0]).name
    if name == "__main__.py":
        return "python -m tf_agents_lite"
    return f"python {shlex.quote(sys.argv[0])}" if name.endswith(".py") else "tf-agents-lite"


def training_report(run: Run) -> str:
    summary, folder = run.summary, shlex.quote(str(run.directory))
    score = (
        "no episode finished"
        if summary["mean_return"] is None
        else f"{summary['mean_return']:,.2f}"
    )
    saved = resuming.saved_settings(RunFolder(run.directory))
    named = {name: planning.peek(saved, name) for name in ("env_name", "encoder")}
    again = resuming.module_flags(named)
    once_compiled = " once compiled" * (summary["updates"] > 1)
    lines = [
        f"Trained for {summary['timesteps']:,} steps in {summary['train_seconds']:,.1f} s "
        f"({summary['steps_per_second']:,.0f} steps/s{once_compiled}), "
        f"stopped by {summary['stopped_by']}.",
        f"Network: {summary['description']}",
        f"Mean return of the last 100 training episodes: {score}",
    ]
    if "profile" in summary:
        whole = sum(summary["profile"].values())
        lines += ["", "Where the time went (compile includes the first update):"]
        lines += [f"  {k:<12}{v:>10,.3f} s{v / whole:>7.1%}" for k, v in summary["profile"].items()]
    if "test" in summary:
        lines += ["", evaluation_report(summary["test"])]
    return "\n".join(
        [
            *lines,
            "",
            f"The run is in {run.directory}. Next:",
            f"  {program()} eval {folder}{again}",
            f"  tensorboard --logdir {folder}",
        ]
    )


def evaluation_report(result: Mapping[str, Any]) -> str:
    lines = _who_played(result, f"{result['action_mode']} actions, ")
    if result["baselines"] is None and result["mean_regret"] is None:
        meaning = " (95% interval)" * (result["return_ci95"] is not None)
        lines.append(
            f"Return: {_with_interval(result, 'return')}{meaning}, standard deviation "
            f"{result['std_return']:,.2f}; mean length {result['mean_length']:,.1f}"
        )
    else:
        players = {"agent": result, **(result["baselines"] or {})}
        columns = [name for name in _COLUMNS if result[f"mean_{name}"] is not None]
        rows = [["", *(_COLUMNS[name] for name in columns)]]
        rows += [[who, *(_with_interval(row, c) for c in columns)] for who, row in players.items()]
        lines += ["", *(row[0].ljust(15) + "".join(c.rjust(18) for c in row[1:]) for row in rows)]
        lines.append("Means per task, +/- their 95% intervals. Every row played the same tasks.")
    return "\n".join(lines + [f"Saved {path}" for path in result["files"].values()])


def certification_report(result: Mapping[str, Any]) -> str:
    lines = [
        f"Certified against changes up to {result['epsilon']:g}: the actions in "
        f"{result['certified_share']:.1%} of {counted(result['states'], 'visited state')}",
        f"Return: {_with_interval(result, 'return')}",
        f"Return with the worst action within the bounds: {_with_interval(result, 'worst_return')}",
    ]
    return "\n".join([*_who_played(result), *lines])


def export_report(result: Mapping[str, Any]) -> str:
    lines = [
        f"Wrote the policy of step {result['step']:,} to {result['output']} ({result['format']})"
    ]
    for side in ("inputs", "outputs"):
        lines.append(f"{side.title()} of the signature serving_default:")
        for name, spec in result[side].items():
            shape = ", ".join(map(str, ["batch", *spec["shape"][1:]]))
            lines.append(f"  {name}: {spec['dtype']} [{shape}]")
    wrappers = ", ".join(result["wrappers"]) or "none"
    return "\n".join([*lines, f"Wrappers that stay outside, for you to apply: {wrappers}"])


def catalogue() -> str:
    lines = ["Algorithms, and their presets with the ids or kinds of environment that they suit:"]
    for algo in ALGORITHMS:
        lines.append(f"  {algo}")
        envs: dict[str, list[str]] = {}
        for preset in presets.presets(algo):
            envs.setdefault(preset.name + " (on request)" * (not preset.automatic), []).extend(
                preset.envs
            )
        lines += [f"    {name:<24}{', '.join(dict.fromkeys(ids))}" for name, ids in envs.items()]
    meta = registry.BANDITS | registry.META_MDPS
    lines += ["", "Environments that compile with the learner:"]
    lines += [f"  {id}" for id in registry.GRAPH_ENVS if id not in meta]
    lines += ["", "Bandits and other meta-learning tasks, also compiled:"]
    lines += [f"  {id}" for id in meta]
    return "\n".join([*lines, "", "Any other Gymnasium id trains too, Atari's included."])


def _who_played(result: Mapping[str, Any], how: str = "") -> list[str]:
    arguments = f" {result['env_kwargs']}" if result["env_kwargs"] else ""
    return [
        f"Policy: {result['checkpoint']} (step {result['step']:,}) of {result['run']}",
        f"Network: {result['description']}",
        f"Played: {counted(result['episodes'], 'episode')} of {result['env_name']}{arguments} "
        f"({result['env_backend']}), {how}seed {result['seed']}",
    ]


def _with_interval(row: Mapping[str, Any], name: str) -> str:
    mean, interval = row[f"mean_{name}"], row[f"{name}_ci95"]
    digits = 3 if name == "share_of_best" else 2
    return f"{mean:,.{digits}f}" + ("" if interval is None else f" +/- {interval:,.{digits}f}")
