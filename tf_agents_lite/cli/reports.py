"""What the commands print."""

import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tf_agents_lite.algorithms.base import Algorithm
from tf_agents_lite.algorithms.registry import ALGORITHMS, support_table
from tf_agents_lite.cli import costs, verdicts
from tf_agents_lite.config import presets, trust
from tf_agents_lite.config.layers import peek
from tf_agents_lite.envs import registry
from tf_agents_lite.envs.families import FAMILIES
from tf_agents_lite.errors import counted, decimals, listed
from tf_agents_lite.experiment import resuming
from tf_agents_lite.runs.folder import RunFolder
from tf_agents_lite.runs.results import Run
from tf_agents_lite.tuning.search_space import shown

_COLUMNS = {
    "return": "reward",
    "cost": "cost",
    "share_of_best": "share of best",
    "regret": "expected regret",
    "suboptimal_pulls": "suboptimal pulls",
}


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
        lines.append(f"Mean return of random actions: {_number(summary['random_return'])}")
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
        test = [_with_interval(x["test"], "return")] if "test" in x else []
        score = f"{_rating(x):,.0f}" if is_rated else _score(x)
        cost = [_number(x["final_cost"]), "yes" if x["keeps_limit"] else "no"] if has_limit else []
        rows.append(
            [seed, f"{x['timesteps']:,}", f"{x['train_seconds']:,.1f}", score, *cost, *test]
        )
    flags = _module_flags(first := run.directory / f"seed{rows[0][0]}")
    hints = [f"eval {folder}{flags}", f"compare {folder} --output=curves.png"]
    is_offline = ALGORITHMS.get(summaries[rows[0][0]]["algo"], Algorithm).is_offline
    if is_offline and (of_log := verdicts.eval_flags(first)):
        hints = [f"eval {shlex.quote(str(first))}{flags}{of_log}"]
    lines = _table([header[: len(rows[0])], *rows])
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
            rows.append([side, *map(_number, figures)])
        lines += ["", *_table(rows)]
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
        interval = " to ".join(map(_number, group["final_ci95"] or [None]))
        runs = len(group["runs"])
        count = runs if group["finished"] == runs else f"{group['finished']} of {runs} finished"
        row = [group["label"], count, _number(group["final"]), interval]
        row += [_number(group["area"]), group["reached"], _number(group["to_threshold"])]
        rows.append(row[: len(rows[0])])
    if any(group.get("cost") is not None for group in result["groups"]):
        rows[0] += ["final cost", "limit", "runs that keep it"]
        for row, group in zip(rows[1:], result["groups"], strict=True):
            row += [_number(group.get(name)) for name in ("cost", "cost_limit", "keeps_limit")]
    lines = [
        *_table(rows),
        "Interquartile means over runs (plain ones below 4). Final: the last tenth of a run. Area: "
        f"the mean of the curve over the first {_number(result['area_up_to'])} {axis}.",
    ]
    for row in result["differences"]:
        ends = row["difference_ci95"]
        interval = f" (95% interval {' to '.join(map(_number, ends))})" if ends else ""
        gap = f"{_number(row['difference'])}{interval}"
        lines.append(
            f"{row['group']} against {row['against']}: {row['verdict']}. The difference is {gap}."
        )
    lines += [f"Unfinished: {path}" for path in result["unfinished"]]
    lines += [f"Left out, as no episode has ended: {path}" for path in result["without_episodes"]]
    return "\n".join(lines + [f"Saved {path}" for path in result["files"].values()])


def evaluation_report(result: Mapping[str, Any]) -> str:
    if "fqe" in result:
        return verdicts.evaluation_report(result)
    if "logged_data" in result:
        return _estimates_report(result)
    against = f"against {result['opponent']}, " if "opponent" in result else ""
    lines = _play_header(result, f"{result['action_mode']} actions, {against}")
    if "seeds" in result:
        results = {f"seed {seed}": row for seed, row in result["seeds"].items()}
        lines += ["", *_scores(results | {"across seeds": result, **(result["baselines"] or {})})]
        lines.append(
            "Means +/- their 95% intervals: over the seeds in that row, else over episodes. Every "
            "row played the same episodes."
        )
    elif result["baselines"] is None and result["mean_regret"] is None:
        meaning = "" if result["return_ci95"] is None else " (95% interval)"
        lines.append(
            f"Return: {_with_interval(result, 'return')}{meaning}, standard deviation "
            f"{decimals(result['std_return'])}, worst 5% {decimals(result['mean_worst_return'])}; "
            f"mean length {result['mean_length']:,.1f}"
        )
    else:
        lines += ["", *_scores({"agent": result, **(result["baselines"] or {})})]
        # An environment's own random numbers may depend on the actions.
        same = "the same tasks" if result["env_backend"] == "graph" else "from the same seeds"
        lines.append(f"Means per episode, +/- their 95% intervals. Every row played {same}.")
    lines += costs.evaluation_lines(result)
    if "decisions" in result:
        lines.append(f"A task's pulls were split in {counted(result['decisions'], 'decision')}.")
    if "skills" in result:
        rows = [["skill", "return", "discriminator's accuracy"]]
        for skill in result["skills"]:
            rows.append([skill["skill"], _number(skill["mean_return"]), _number(skill["accuracy"])])
        lines += ["", *_table(rows)]
    if own := [name[5:] for name in result if name.startswith("mean_return_")]:
        rows = [[name.removeprefix("return_"), _with_interval(result, name)] for name in own]
        team = ["team", _with_interval(result, "return")]
        lines += ["", *_table([["agent", "return"], *rows, team])]
    if "seats" in result:
        outcomes = ("wins", "draws", "losses")
        rows = [["seat", "return", *outcomes]]
        for seat, row in (result["seats"] | {"all seats": result}).items():
            rows.append([seat, _with_interval(row, "return"), *(row[x] for x in outcomes)])
        theirs = _with_interval(result, "opponent_return")
        lines += ["", f"The opponent's return was {theirs}.", *_table(rows)]
    if "mean_cells" in result:
        lines.append(f"Cells of the map that an episode enters: {_with_interval(result, 'cells')}")
    return "\n".join(lines + [f"Saved {path}" for path in result["files"].values()])


def _estimates_report(result: Mapping[str, Any]) -> str:
    rows = [["", "mean reward", "95% interval"], ["the log", _number(result["logged_mean"]), ""]]
    for name in ("ips", "snips", "doubly_robust"):
        value, low, high = map(_number, result[name].values())
        rows.append([name, value, f"{low} to {high}"])
    lines = [
        f"Policy: {result['run']}",
        f"Log: {result['rows']:,} rows of {result['logged_data']}, with {result['propensities']} "
        f"propensities. The effective sample is {result['effective_sample_size']:,.0f} rows.",
        "",
        *_table(rows),
    ]
    return "\n".join(lines + [f"Saved {path}" for path in result["files"].values()])


def recording_report(result: Mapping[str, Any]) -> str:
    what = f"{counted(result['episodes'], 'episode')} of {result['env_name']} to {result['output']}"
    return (
        f"Wrote {what}: {result['steps']:,} steps, mean return {decimals(result['mean_return'])}."
    )


def certification_report(result: Mapping[str, Any]) -> str:
    lines = [
        f"Certified against changes up to {result['epsilon']:g}: the actions in "
        f"{result['certified_share']:.1%} of {counted(result['states'], 'visited state')}",
        f"Return: {_with_interval(result, 'return')}",
        f"Return with the worst action within the bounds: {_with_interval(result, 'worst_return')}",
    ]
    return "\n".join([*_play_header(result), *lines])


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
        *_table(support_table()),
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
    lines += ["", "Bandits and other meta-learning tasks, also compiled:"]
    lines += [f"  {id}" for id in meta]
    return "\n".join([*lines, "", "Any other Gymnasium id trains too, Atari's included."])


def _scores(results: Mapping[str, Mapping[str, Any]]) -> list[str]:
    first, rows = next(iter(results.values())), results.values()
    columns = [["", *results]]
    for name, title in _COLUMNS.items():
        if all(row.get(f"mean_{name}") is not None for row in rows):
            columns.append([title, *(_with_interval(row, name) for row in rows)])
            if f"mean_worst_{name}" in first:
                columns.append(["worst 5%", *(decimals(row[f"mean_worst_{name}"]) for row in rows)])
    return _table(list(zip(*columns, strict=True)))


def _table(rows: Sequence[Sequence[object]]) -> list[str]:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    lines = []
    for label, *cells in rows:
        padded = (f"{cell!s:>{width}}" for cell, width in zip(cells, widths[1:], strict=True))
        lines.append("   ".join([str(label).ljust(widths[0]), *padded]))
    return lines


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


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


def _play_header(result: Mapping[str, Any], how: str = "") -> list[str]:
    arguments = f" {result['env_kwargs']}" if result["env_kwargs"] else ""
    steps = sorted({row["step"] for row in result.get("seeds", {0: result}).values()})
    part = f", column {result['column']}" if result["columns"] > 1 else ""
    part += "" if result["skill"] is None else f", skill {result['skill']}"
    at = listed(f"{step:,}" for step in steps)
    return [
        f"Policy: {result['checkpoint']} (step {at}) of {result['run']}{part}",
        f"Network: {result['description']}",
        f"Played: {counted(result['episodes'], 'episode')} of {result['env_name']}{arguments} "
        f"({result['env_backend']}), {how}seed {result['seed']}",
    ]


def _with_interval(row: Mapping[str, Any], name: str) -> str:
    mean, interval = row[f"mean_{name}"], row[f"{name}_ci95"]
    digits = 3 if name == "share_of_best" else 2
    return " +/- ".join(decimals(x, digits) for x in (mean, interval) if x is not None)
