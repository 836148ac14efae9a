"""The verdict with which a run on recorded episodes ends."""

from pathlib import Path
from typing import NamedTuple

from tf_agents_lite.config.fields import Values
from tf_agents_lite.ops.means import Mean
from tf_agents_lite.policies.on_log import ActionsOnLog
from tf_agents_lite.runs.folder import RunFolder
from tf_agents_lite.runs.lineage import trained_on
from tf_agents_lite.runs.verdict import broken_limit
from tf_agents_lite.training.loop import TrainingLoop
from tf_agents_lite.training.offline import OfflineRunner


class Findings(NamedTuple):
    summary: Values
    warnings: list[str]
    cost: Mean | None = None  # of an episode, if the run has a limit and no environment to show it


def judge_by_log(loop: TrainingLoop, folder: RunFolder, stochastic: bool) -> Findings:
    """Judge the final policy by the episodes that were held out, if the run learned offline."""
    if not isinstance(runner := loop.runner, OfflineRunner):
        return Findings({}, [])
    from tf_agents_lite.analysis import verdict  # SciPy is slow to load, and other runs need none

    log, settings, limit = runner.learner.episodes, loop.settings, loop.settings.max_cost
    runner.actor.stochastic = stochastic
    is_fresh = runner.learner.is_held_out
    if settings.origin is not None:  # which may have learned from those
        is_fresh = is_fresh & ~verdict.recognised(log, trained_on(folder))
    found = verdict.judge(log, ActionsOnLog(runner.actor), is_fresh)
    picture = folder.path / f"verdict.{settings.curves_format}"
    verdict.draw(found, picture, f"{settings.algo} on {Path(log.name).name}", is_replaced=True)
    if limit is None or loop.env_def.can_be_made:
        return Findings(found.summary, [])
    summary = found.summary | {"cost_limit": limit, "final_cost": None, "keeps_limit": None}
    unknown = Findings(summary, ["The log cannot tell whether the cost limit is kept."])
    if found.estimate is None or found.summary["reason"]:
        return unknown
    cost, margin = float(found.estimate.value[1]), float(found.estimate.margin[1])
    if cost - margin <= limit < cost + margin:
        return unknown
    summary |= {"final_cost": cost, "keeps_limit": cost <= limit}
    warnings = [] if cost <= limit else [broken_limit(Mean(cost, margin / 2), limit, None)]
    return Findings(summary, warnings, Mean(cost, margin / 2))
