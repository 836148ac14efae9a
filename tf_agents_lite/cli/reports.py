"""What the commands print. The scores of a policy are in `scores.py`."""

import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tf_agents_lite.algorithms.base import Algorithm
from tf_agents_lite.algorithms.registry import ALGORITHMS, support_table
from tf_agents_lite.cli import costs, verdicts
from tf_agents_lite.cli.formatting import number, table, with_interval
from tf_agents_lite.cli.scores import evaluation_report
from tf_agents_lite.config import presets, trust
from tf_agents_lite.config.layers import peek
from tf_agents_lite.envs import registry
from tf_agents_lite.envs.families import FAMILIES
from tf_agents_lite.envs.multi_agent import twins
from tf_agents_lite.errors import counted, decimals
from tf_agents_lite.experiment import resuming
from tf_agents_lite.runs.folder import RunFolder
from tf_agents_lite.runs.results import Run
from tf_agents_lite.tuning.search_space import shown

_MANY_EPISODES = 10


def program() -> str:
    """How the program was started, for commands that they can paste."""
    name = Path(sys.argv[0]).name
    if name == "__main__.py":
        return "python -m tf_agents_lite"
    return f"python {shlex.quote(sys.argv[0])}" if name.endswith(".py") else "tf-agents-lite"


def training_report(run: Run) -> str:
    summary, folder = run.summary, shlex.quote(str(run.directory))
    if "worker" in summary:
        worker, weights = summary["worker"], summary["weights"]
        return f"Worker {worker} is done, with weights {weights}. The chief has the run."
    if "seeds" in summary:
        return _seeds_report(run)
    if "logged_data" in summary:
        return (
            f"Learned from {summary['rows']:,} rows in {summary['train_seconds']:,.1f} s.\n\n"
            f"The run is in {run.directory}. Next:\n"
            f"  {program()} eval {folder} --logged_data=ANOTHER_LOG\n"
            f"  bandit = tf_agents_lite.Bandit({str(run.directory)!r})"
        )
    score, flags = _score(summary), _module_flags(run.directory)
    averaged = min(summary["episodes"], 100) or 100
    once_compiled = " once compiled" if summary["updates"] > 1 else ""
    lines = [
        f"Trained for {summary['timesteps']:,} steps in {summary['train_seconds']:,.1f} s "
        f"({summary['steps_per_second']:,.0f} steps/s{once_compiled}), "
        f"stopped by {summary['stopped_by']}.",
        f"Network: {summary['description']}",
        f"Mean return of the last {counted(averaged, 'training episode')}: {score}",
    ]
    if ALGORITHMS.get(summary["algo"], Algorithm).is_offline:
        lines[-1:] = verdicts.training_lines(summary, run.directory)
        flags += verdicts.eval_flags(run.directory)
    if (rating := _rating(summary)) is not None:
        lines[-1] = f"Elo rating against its past selves, from 0 at the start: {rating:,.0f}"
    elif summary.get("random_return") is not None:
        lines.append(f"Mean return of random actions: {number(summary['random_return'])}")
        if (count := summary.get("random_episodes", _MANY_EPISODES)) < _MANY_EPISODES:
            lines[-1] += f" (rough: from only {counted(count, 'episode')})"
    lines += costs.training_lines(summary)
    if summary.get("action_mode") == "stochastic" and "cost_limit" in summary:
        lines.append("The policy samples its actions. Its most likely ones may break the limit.")
    elif summary.get("action_mode") == "stochastic":
        lines.append("The policy samples its actions, since its most likely ones play worse.")
    if warnings := summary.get("warnings"):
        lines.append(f"The run has {counted(len(warnings), 'warning')}, kept in summary.json.")
    if "profile" in summary:
        whole = sum(summary["profile"].values())
        lines += ["", "Where the time went (compile includes the first update):"]
        lines += [f"  {k:<12}{v:>10,.3f} s{v / whole:>7.1%}" for k, v in summary["profile"].items()]
    if "test" in summary:
        lines += ["", evaluation_report(summary["test"])]
    lines += ["", f"The run is in {run.directory}. Next:", f"  {program()} eval {folder}{flags}"]
    return "\n".join([*lines, f"  tensorboard --logdir {folder}"])


def _seeds_report(run: Run) -> str:
    folder, summaries = shlex.quote(str(run.directory)), run.summary["seeds"]
    is_rated = all(_rating(x) is not None for x in summaries.values())
    figure = "Elo rating" if is_rated else "last 100 training episodes"
    is_judged = all("verdict" in x and x["mean_return"] is None for x in summaries.values())
    figure = "return, estimated by the log" if is_judged else figure
    has_limit = all("cost_limit" in x for x in summaries.values())
    header = [
        "seed",
        "steps",
        "seconds",
        figure,
        *["final cost", "keeps limit"] * has_limit,
        "test",
    ]
    rows = []
    for seed, x in (costs.ranked(summaries) if has_limit else summaries).items():
        test = [with_interval(x["test"], "return")] if "test" in x else []
        score = f"{_rating(x):,.0f}" if is_rated else _score(x)
        cost = [number(x["final_cost"]), "yes" if x["keeps_limit"] else "no"] if has_limit else []
        rows.append(
            [seed, f"{x['timesteps']:,}", f"{x['train_seconds']:,.1f}", score, *cost, *test]
        )
    flags = _module_flags(first := run.directory / f"seed{rows[0][0]}")
    hints = [f"eval {folder}{flags}", f"compare {folder} --output=curves.png"]
    is_offline = ALGORITHMS.get(summaries[rows[0][0]]["algo"], Algorithm).is_offline
    if is_offline and (of_log := verdicts.eval_flags(first)):
        hints = [f"eval {shlex.quote(str(first))}{flags}{of_log}"]
    lines = table([header[: len(rows[0])], *rows])
    lines += ["Those that keep the limit come first, by their return."] * has_limit
    lines += ["", f"The runs are in {run.directory}. Next:"]
    return "\n".join(lines + [f"  {program()} {hint}" for hint in hints])


def tuning_report(result: Mapping[str, Any]) -> str:
    states, check = [trial["state"] for trial in result["trials"]], result["confirmation"]
    lines = [
        f"{counted(len(states), 'trial')}: "
        + ", ".join(f"{states.count(x)} {x}" for x in ("complete", "pruned", "failed"))
    ]
    if check["seeds"]:
        columns = {"mean": "mean"} | ({} if result["cost_limit"] is None else {"cost": "mean cost"})
        rows = [
            ["return on fresh seeds", *(f"seed {x}" for x in check["seeds"]), *columns.values()]
        ]
        for side in ("tuned", "defaults"):
            figures = [*check[side], *(check[f"{name}_{side}"] for name in columns)]
            rows.append([side, *map(number, figures)])
        lines += ["", *table(rows)]
    best = f"Trial {result['best_trial']}"
    if result["beat_defaults"]:
        lines.append(f"{best} beat the defaults, with {shown(result['best_settings'])}")
    else:
        cause = f"{best} was not ahead on fresh seeds" if check["seeds"] else "No trial was ahead"
        lines.append(f"{cause}, so there is no gain, and best.yaml keeps the defaults.")
    chosen = "cost_tuned" if result["beat_defaults"] else "cost_defaults"
    if result["cost_limit"] is not None and (check.get(chosen) or 0) > result["cost_limit"]:
        lines.append(f"Warning: those settings do not keep the limit of {result['cost_limit']:g}.")
    config = shlex.quote(str(Path(result["directory"], "best.yaml")))
    lines += ["", f"The study is in {result['directory']}. To train with the best settings:"]
    return "\n".join([*lines, f"  {program()} --config={config}"])


def comparison_report(result: Mapping[str, Any]) -> str:
    threshold, axis = result["threshold"], result["x_axis"]
    rows: list[list[object]] = [["", "runs", f"final {result['metric']}", "95% interval", "area"]]
    rows[0] += [] if threshold is None else [f"reached {threshold:g}", f"median {axis} to it"]
    for group in result["groups"]:
        interval = " to ".join(map(number, group["final_ci95"] or [None]))
        runs = len(group["runs"])
        count = runs if group["finished"] == runs else f"{group['finished']} of {runs} finished"
        row = [group["label"], count, number(group["final"]), interval]
        row += [number(group["area"]), group["reached"], number(group["to_threshold"])]
        rows.append(row[: len(rows[0])])
    if any(group.get("cost") is not None for group in result["groups"]):
        rows[0] += ["final cost", "limit", "runs that keep it"]
        for row, group in zip(rows[1:], result["groups"], strict=True):
            row += [number(group.get(name)) for name in ("cost", "cost_limit", "keeps_limit")]
    lines = [
        *table(rows),
        "Interquartile means over runs (plain ones below 4). Final: the last tenth of a run. Area: "
        f"the mean of the curve over the first {number(result['area_up_to'])} {axis}.",
    ]
    for row in result["differences"]:
        ends = row["difference_ci95"]
        interval = f" (95% interval {' to '.join(map(number, ends))})" if ends else ""
        gap = f"{number(row['difference'])}{interval}"
        lines.append(
            f"{row['group']} against {row['against']}: {row['verdict']}. The difference is {gap}."
        )
    lines += [f"Unfinished: {path}" for path in result["unfinished"]]
    lines += [f"Left out, as no episode has ended: {path}" for path in result["without_episodes"]]
    return "\n".join(lines + [f"Saved {path}" for path in result["files"].values()])


def recording_report(result: Mapping[str, Any]) -> str:
    what = f"{counted(result['episodes'], 'episode')} of {result['env_name']} to {result['output']}"
    return (
        f"Wrote {what}: {result['steps']:,} steps, mean return {decimals(result['mean_return'])}."
    )


def export_report(result: Mapping[str, Any]) -> str:
    lines = ["Wrote the policy of step {step:,} to {output} ({format})".format(**result)]
    lines.append(f"Its actions are {result['action_mode']}.")
    has_signature = result["format"] in ("saved_model", "litert")
    signature = " of the signature serving_default" if has_signature else ""
    for side in ("inputs", "outputs"):
        lines.append(f"{side.title()}{signature}:")
        for name, spec in result[side].items():
            shape = ", ".join(map(str, ["batch", *spec["shape"][1:]]))
            names = f", an index into {spec['names']}" if "names" in spec else ""
            lines.append(f"  {name}: {spec['dtype']} [{shape}]{names}")
    wrappers = ", ".join(result["wrappers"]) or "none"
    return "\n".join([*lines, f"Wrappers that stay outside, for you to apply: {wrappers}"])


def catalogue() -> str:
    lines = [
        *table(support_table()),
        "",
        "Their presets, with the ids or kinds of environment that they suit:",
    ]
    for algo in ALGORITHMS:
        lines.append(f"  {algo}")
        envs: dict[str, list[str]] = {}
        for preset in presets.presets(algo):
            when = "" if preset.automatic else " (on request)"
            envs.setdefault(preset.name + when, []).extend(preset.envs)
        lines += [f"    {name:<24}{', '.join(dict.fromkeys(ids))}" for name, ids in envs.items()]
    meta = [id for family in FAMILIES if family.is_meta_task for id in family.rules]
    lines += ["", "Environments that compile with the learner:"]
    lines += [f"  {id}" for id in registry.GRAPH_ENVS if id not in meta]
    lines += [f"  {id}" for id in (*twins.GAMES, "Foraging-*")]
    lines += ["", "Bandits and other meta-learning tasks, also compiled:"]
    lines += [f"  {id}" for id in meta]
    return "\n".join(
        [*lines, "", "Any other Gymnasium or PettingZoo id trains too, Atari's included."]
    )


def _score(summary: Mapping[str, Any]) -> str:
    score = summary["mean_return"]
    if score is None and "verdict" in summary:
        return verdicts.in_short(summary)
    return "no episode finished" if score is None else decimals(score)


def _rating(summary: Mapping[str, Any]) -> float | None:
    """Under self-play, it stands in for the return, which only adds up the rivals' own."""
    return summary.get("last_metrics", {}).get("self_play/rating")


def _module_flags(directory: Path) -> str:
    saved = resuming.saved_settings(RunFolder(directory))
    values = {name: peek(saved, name) for name in ("env_name", "encoder", "env_kwargs")}
    return trust.module_flags(values) + trust.argument_flags(values)
