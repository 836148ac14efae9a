"""What `eval` and `certify` print of a policy."""

from collections.abc import Mapping
from typing import Any

from tf_agents_lite.cli import costs, verdicts
from tf_agents_lite.cli.formatting import number, table, with_interval
from tf_agents_lite.errors import counted, decimals, listed

_COLUMNS = {
    "return": "reward",
    "cost": "cost",
    "share_of_best": "share of best",
    "regret": "expected regret",
    "suboptimal_pulls": "suboptimal pulls",
}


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
            f"Return: {with_interval(result, 'return')}{meaning}, standard deviation "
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
            rows.append([skill["skill"], number(skill["mean_return"]), number(skill["accuracy"])])
        lines += ["", *table(rows)]
    if own := [name[5:] for name in result if name.startswith("mean_return_")]:
        rows = [[name.removeprefix("return_"), with_interval(result, name)] for name in own]
        team = ["team", with_interval(result, "return")]
        lines += ["", *table([["agent", "return"], *rows, team])]
    if "seats" in result:
        outcomes = ("wins", "draws", "losses")
        rows = [["seat", "return", *outcomes]]
        for seat, row in (result["seats"] | {"all seats": result}).items():
            rows.append([seat, with_interval(row, "return"), *(row[x] for x in outcomes)])
        theirs = with_interval(result, "opponent_return")
        lines += ["", f"The opponent's return was {theirs}.", *table(rows)]
    if "mean_cells" in result:
        lines.append(f"Cells of the map that an episode enters: {with_interval(result, 'cells')}")
    return "\n".join(lines + [f"Saved {path}" for path in result["files"].values()])


def certification_report(result: Mapping[str, Any]) -> str:
    lines = [
        f"Certified against changes up to {result['epsilon']:g}: the actions in "
        f"{result['certified_share']:.1%} of {counted(result['states'], 'visited state')}",
        f"Return: {with_interval(result, 'return')}",
        f"Return with the worst action within the bounds: {with_interval(result, 'worst_return')}",
    ]
    return "\n".join([*_play_header(result), *lines])


def _estimates_report(result: Mapping[str, Any]) -> str:
    rows = [["", "mean reward", "95% interval"], ["the log", number(result["logged_mean"]), ""]]
    for name in ("ips", "snips", "doubly_robust"):
        value, low, high = map(number, result[name].values())
        rows.append([name, value, f"{low} to {high}"])
    lines = [
        f"Policy: {result['run']}",
        f"Log: {result['rows']:,} rows of {result['logged_data']}, with {result['propensities']} "
        f"propensities. The effective sample is {result['effective_sample_size']:,.0f} rows.",
        "",
        *table(rows),
    ]
    return "\n".join(lines + [f"Saved {path}" for path in result["files"].values()])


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


def _scores(results: Mapping[str, Mapping[str, Any]]) -> list[str]:
    first, rows = next(iter(results.values())), results.values()
    columns = [["", *results]]
    for name, title in _COLUMNS.items():
        if all(row.get(f"mean_{name}") is not None for row in rows):
            columns.append([title, *(with_interval(row, name) for row in rows)])
            if f"mean_worst_{name}" in first:
                columns.append(["worst 5%", *(decimals(row[f"mean_worst_{name}"]) for row in rows)])
    return table(list(zip(*columns, strict=True)))
