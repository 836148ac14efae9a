"""`compare`: learning curves and scores of runs, grouped by their settings."""

import contextlib
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from tf_agents_lite.algorithms.on_policy import OnPolicyAlgorithm
from tf_agents_lite.algorithms.registry import ALGORITHMS
from tf_agents_lite.analysis.curves import Curve, band
from tf_agents_lite.analysis.differences import differences
from tf_agents_lite.analysis.statistics import bootstrapped
from tf_agents_lite.api.keywords import keyword_errors
from tf_agents_lite.backend import runtime
from tf_agents_lite.config import yaml_files
from tf_agents_lite.config.commands import CompareSettings
from tf_agents_lite.config.fields import Given, Values, fields_of, parsed
from tf_agents_lite.data import COST
from tf_agents_lite.envs.registry import bare_id
from tf_agents_lite.errors import InputError, counted, listed, notice, suggest
from tf_agents_lite.experiment.resuming import saved_settings
from tf_agents_lite.runs.episode_reader import read_episodes
from tf_agents_lite.runs.folder import RunFolder
from tf_agents_lite.runs.outputs import check_new_file, check_plot_name
from tf_agents_lite.training.stopping import LIMITS

MAX_GROUPS = 30
_MOST_NAMED = 6
_NAMED_FIRST = ("algo", "env_name", "intrinsic", "progressive_from", "init_from")


class _Run(NamedTuple):
    path: Path
    settings: Values  # those that shape what is learned
    seed: str
    curve: Curve
    cost: Curve | None  # if its episodes have one
    summary: Values | None  # None if it is unfinished
    is_of_episodes: bool  # the metric is a sum over each, and not a mean of logged values

    @property
    def is_finished(self) -> bool:
        return self.summary is not None

    @property
    def keeps_limit(self) -> object:
        """Whether its final policy does. None without a limit, or until it has finished."""
        return (self.summary or {}).get("keeps_limit")


@keyword_errors()
def compare(*directories: str | os.PathLike[str], **settings: object) -> dict[str, Any]:
    """Group runs by their settings, and return what `compare --json` prints.

    Args:
        *directories: runs, or folders that hold runs at any depth.
        **settings: the flags of the `compare` command, such as `output` and `metric`.
    """
    wanted = parsed(CompareSettings, settings)
    output = Path(wanted.output).expanduser() if wanted.output else None
    if output is not None:
        check_plot_name(output, "output")
        check_new_file(output)
    if not all(isinstance(path, str | os.PathLike) for path in directories):
        raise InputError("compare takes each folder as an argument, as in compare(*runs).")
    folders = {run.path.resolve(): run for path in directories for run in _runs_in(Path(path))}
    runs = [run for folder in folders.values() if (run := _read(folder, wanted))]
    groups: dict[str, list[_Run]] = {}
    for run in runs:
        groups.setdefault(repr(run.settings), []).append(run)
    if not groups:
        raise InputError("None of these runs has finished an episode yet.")
    if len({run.is_of_episodes for run in runs}) > 1:
        path = next(run.path for run in runs if not run.is_of_episodes)
        raise InputError(
            f"metric: {path} has {wanted.metric!r} only as a mean over steps, and other runs as a "
            "sum over each episode. Compare them apart."
        )
    if len(groups) > MAX_GROUPS:
        raise InputError(f"These are {len(groups)} groups of settings; name at most {MAX_GROUPS}.")
    for group in groups.values():
        _mention_repeated_seeds(group)
    members = sorted(groups.values(), key=lambda group: _order(group[0].settings))
    envs = list(dict.fromkeys(str(group[0].settings["env_name"] or "") for group in members))
    threshold = wanted.threshold
    if threshold is None and wanted.metric == "return" and len(envs) == 1:
        threshold = getattr(gym.registry.get(envs[0]), "reward_threshold", None)
    end = float(min((not run.is_finished, run.curve.x[-1]) for run in runs)[1])
    labelled = dict(zip(_labels([group[0].settings for group in members]), members, strict=True))
    paths = [run.path for run in runs]
    result: Values = {
        "x_axis": wanted.x_axis,
        "metric": wanted.metric,
        "threshold": threshold,
        "area_up_to": end,  # of the shortest finished run
        "unfinished": [str(x.path) for x in folders.values() if x.summary() is None],
        "without_episodes": [str(x.path) for x in folders.values() if x.path not in paths],
        "files": {},
        "groups": [{"label": k, **_figures(x, threshold, end)} for k, x in labelled.items()],
        "differences": [row for env in envs for row in _differences_on(env, labelled)],
    }
    if output is not None:
        from tf_agents_lite.analysis.plots import draw_comparison

        named = {f"{label} ({counted(len(x), 'run')})": x for label, x in labelled.items()}
        bands = {name: band([run.curve for run in group]) for name, group in named.items()}
        costs = {name: band(found) for name, x in named.items() if (found := _costs(x))}
        limits = {x for run in runs if isinstance(x := run.settings.get("cost_limit"), float)}
        title = listed(envs) if len(envs) < 3 and all(envs) else ""
        axes = (wanted.x_axis, wanted.metric)
        table = draw_comparison(bands, output, title, *axes, costs, sorted(limits))
        result["files"] = {"plot": str(output), "plot_numbers": str(table)}
    return result


def _runs_in(path: Path) -> list[RunFolder]:
    found, visited = [], set()
    for place, inside, _ in os.walk(path.expanduser(), followlinks=True):
        is_new, is_run = os.path.realpath(place) not in visited, RunFolder(place).holds_run
        visited.add(os.path.realpath(place))  # links may form a circle
        inside[:] = sorted(inside) if is_new and not is_run else []
        if is_new and is_run:
            found.append(RunFolder(place))
    if not found:
        raise InputError(f"{path} holds no run.")
    return found


def _read(folder: RunFolder, wanted: CompareSettings) -> _Run | None:
    """None if no episode has ended."""
    is_begun = folder.episodes.is_file() and folder.episodes.stat().st_size
    if not (is_begun and len((columns := read_episodes(folder.episodes))["step"])):
        return None
    steps, scores, weights = columns["step"], columns.get(wanted.metric), columns["episodes"]
    seconds = clock = np.maximum.accumulate(columns["seconds"])
    if scores is None:
        steps, scores = _logged_scalar(folder, wanted.metric, columns)
        seconds = np.asarray(np.interp(steps, columns["step"], seconds))
        weights = np.ones(len(steps))
    x, is_known = steps if wanted.x_axis == "steps" else seconds, np.isfinite(scores)
    if not is_known.any():
        raise InputError(f"metric: {folder.path} has no number for {wanted.metric!r}.")
    curve = Curve(np.maximum(x, 1e-9)[is_known], scores[is_known], weights[is_known])
    saved = saved_settings(folder)
    seed, summary = str(saved.get("seed", Given(0)).value), folder.summary()
    settings = _learning_settings(saved)
    if changed := (summary or {}).get("changed_settings"):
        settings["changed_settings"] = yaml_files.one_line(changed)
    cost = None
    if COST in columns and wanted.metric != COST:
        ends = columns["step"] if wanted.x_axis == "steps" else clock
        cost = Curve(np.maximum(ends, 1e-9), columns[COST], columns["episodes"])
    return _Run(folder.path, settings, seed, curve, cost, summary, wanted.metric in columns)


def _logged_scalar(folder: RunFolder, name: str, columns: Iterable[str]) -> np.ndarray:
    """The steps and values `[2, points]` of a `log_info` key, or of any TensorBoard tag."""
    runtime.load_tensorflow()
    from tf_agents_lite.runs.summary_writer import read_scalars

    scalars = read_scalars(folder.board)
    scalars |= {tag.removeprefix("info/"): points for tag, points in scalars.items()}
    if name not in scalars:
        hint = suggest(name, [*columns, *scalars])
        raise InputError(f"metric: {folder.path} has no column or logged value {name!r}.{hint}")
    return np.array(sorted(scalars[name])).T


def _mention_repeated_seeds(group: Sequence[_Run]) -> None:
    first: dict[str, Path] = {}
    for run in group:
        if (other := first.setdefault(run.seed, run.path)) != run.path:
            notice(f"{run.path} repeats the seed of {other}, so intervals are too narrow.")


def _learning_settings(saved: Mapping[str, Given]) -> Values:
    """Nothing is imported, so all of a custom agent's own settings count."""
    algo = str(saved["algo"].value) if "algo" in saved else ""
    algorithm = ALGORITHMS.get(algo, OnPolicyAlgorithm)
    fields = fields_of(algorithm)
    counts = (*LIMITS, "num_workers") if algorithm.support.asynchronous else LIMITS
    values = {
        name: field.parse(saved[name]) if name in saved else field.default
        for name, field in fields.items()
        if (field.info.learning or name in counts) and name not in ("seed", "preset")
    }
    values["env_name"] = bare_id(values["env_name"]) or None
    values["env_kwargs"] = dict(sorted(values["env_kwargs"].items()))
    for name in ("init_from", "progressive_from"):  # seeds may each start from their own
        if values.get(name):
            values[name] = re.sub(r"seed\d+/?$", "seed*", values[name])
    if algo not in ALGORITHMS:  # it may lack any of those
        values = {name: x for name, x in values.items() if name in saved or name in _NAMED_FIRST}
    return values | {
        name: _typed(name, saved[name]) for name in sorted(saved.keys() - fields.keys())
    }


def _typed(name: str, saved: Given) -> object:
    """Read a custom agent's setting as a built-in one's of that name, so that they compare."""
    for kind in ALGORITHMS.values():
        with contextlib.suppress(KeyError, InputError):
            return fields_of(kind)[name].parse(saved)
    return saved.value


def _order(settings: Values) -> list[tuple[int, float, str]]:
    values = [*(settings.get(name) for name in _NAMED_FIRST), *settings.values()]
    return [(0, v, "") if isinstance(v, int | float) else (1, 0, str(v or "")) for v in values]


def _labels(groups: Sequence[Values]) -> list[str]:
    """Name each group by the settings in which it differs from the others.

    Nearly all settings differ between algorithms or environments, so other settings are named
    only to tell apart groups that share both. But the user's own algorithm is usually a variant of
    the one beside it, and a setting in which they differ may be all that explains their scores.
    """

    def differing(peers: Sequence[Values], names: Iterable[str]) -> list[str]:
        return [name for name in names if len({repr(peer.get(name)) for peer in peers}) > 1]

    labels = []
    for group in groups:
        kinds = differing(groups, _NAMED_FIRST[:2])
        peers = [other for other in groups if all(other[name] == group[name] for name in kinds)]
        names = differing(peers, dict.fromkeys([*_NAMED_FIRST, *group]))
        for other in groups:
            is_variant = not ALGORITHMS.keys() >= {str(group["algo"]), str(other["algo"])}
            if is_variant and other["env_name"] == group["env_name"]:
                shared = [name for name in group if name in other and name not in kinds + names]
                names += differing([group, other], shared)
        if len(names) > _MOST_NAMED:  # first those that single this group out
            rivals, telling = peers, []
            for name in names:
                alike = [rival for rival in rivals if rival.get(name) == group.get(name)]
                if len(alike) < len(rivals):
                    rivals = alike
                    telling.append(name)
            spare = [x for x in names if x not in telling][: max(0, _MOST_NAMED - len(telling))]
            names = [name for name in names if name in telling + spare]
        shown = [name for name in kinds + names if group.get(name) is not None]
        words = [f"{x}={_shown(group[x], [peer.get(x) for peer in peers])}" for x in shown]
        unset = f"{names[0]}=none" if names else f"algo={group['algo']}"
        labels.append(", ".join(words) or unset)
    # A label leaves out what is unset, which may have been all that differed.
    return [x if labels.count(x) == 1 else f"{x} [{i + 1}]" for i, x in enumerate(labels)]


def _shown(value: object, others: Sequence[object]) -> str:
    if isinstance(value, float):  # with three digits, or as many as tell it from the others
        rivals = [other for other in others if isinstance(other, float) and other != value]
        digits = (n for n in range(3, 18) if all(f"{x:.{n}g}" != f"{value:.{n}g}" for x in rivals))
        return str(float(f"{value:.{next(digits, 17)}g}"))
    if isinstance(value, tuple):
        return ",".join(map(str, value)) or "()"
    return str(value).lower() if isinstance(value, bool) else str(value)[:200]


def _finals(group: Sequence[_Run]) -> np.ndarray:
    """An unfinished run has no final score, unless the group has nothing better."""
    return np.array([x.curve.final() for x in [x for x in group if x.is_finished] or group])


def _differences_on(env: str, groups: Mapping[str, Sequence[_Run]]) -> list[Values]:
    own = {k: x for k, x in groups.items() if str(x[0].settings["env_name"] or "") == env}
    over_limit = [k for k, group in own.items() if any(x.keeps_limit is False for x in group)]
    return differences({label: _finals(group) for label, group in own.items()}, over_limit)


def _costs(group: Sequence[_Run]) -> list[Curve]:
    return [run.cost for run in group if run.cost is not None]


def _cost_figures(group: Sequence[_Run]) -> Values:
    if not (costs := _costs(group)):
        return {}
    limit = group[0].settings.get("cost_limit")
    kept = sum(bool(run.keeps_limit) for run in group)
    final = bootstrapped(np.array([curve.final() for curve in costs]))[0]
    return {"cost": final, "cost_limit": limit, "keeps_limit": None if limit is None else kept}


def _figures(group: Sequence[_Run], threshold: float | None, end: float) -> Values:
    curves = [run.curve for run in group]
    final, *interval = bootstrapped(finals := _finals(group))
    areas = np.array([curve.area(end) for curve in curves if curve.x[-1] >= end])
    times = np.array([] if threshold is None else [curve.reaches(threshold) for curve in curves])
    median = np.median(times) if len(times) else np.inf
    return {
        "runs": [str(run.path) for run in group],
        "finished": sum(run.is_finished for run in group),
        "final": final,
        "final_ci95": interval if len(finals) > 1 else None,
        "final_by_run": [curve.final() for curve in curves],
        "reached": None if threshold is None else int(np.isfinite(times).sum()),
        "to_threshold": float(median) if np.isfinite(median) else None,
        "area": bootstrapped(areas)[0] if len(areas) else None,
        **_cost_figures(group),
    }
