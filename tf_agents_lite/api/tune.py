"""`tune`: search for better settings, and confirm them on fresh seeds."""

import contextlib
import dataclasses
import functools
import importlib.util
from collections.abc import Mapping
from typing import Any

from tf_agents_lite.api.keywords import keyword_errors
from tf_agents_lite.api.pooled_trainer import PooledTrainer
from tf_agents_lite.api.trainer import read_keywords
from tf_agents_lite.backend.processes.worker import pickled
from tf_agents_lite.config import cluster, trust, yaml_files
from tf_agents_lite.config.commands import TuneSettings
from tf_agents_lite.config.fields import Given, Values, fields_of, parsed
from tf_agents_lite.config.layers import peek
from tf_agents_lite.envs.definition import GivenEnv
from tf_agents_lite.errors import InputError, missing_extra, refuse_obstacles
from tf_agents_lite.experiment import planning, resources
from tf_agents_lite.experiment.run_pool import RunPool
from tf_agents_lite.runs import outputs
from tf_agents_lite.runs.folder import RunFolder
from tf_agents_lite.tuning import search_space
from tf_agents_lite.tuning.start import starting_point

_JOURNAL, _COMMAND = "study.jsonl", "study.yaml"
_WRITTEN: tuple[str, ...] = ("study.*", "trials*", "trials/*", "defaults*", "defaults/*")
_WRITTEN += ("confirmation*", "confirmation/*", "confirmation/*/*")
_RUNS_PER_WORKER = 10  # a worker saves each run TensorFlow's start, but keeps some of its memory
_NOT_KEPT = ("save_dir", "logs_dir", "resume", "quiet", "seed")  # in best.yaml


@keyword_errors()
def tune(
    *,
    env: GivenEnv | None = None,
    search: Mapping[str, object] | str | None = None,
    **settings: object,
) -> dict[str, Any]:
    """Search for settings that beat the defaults, and return what `--json` prints.

    `best.yaml` gets them if they do so on fresh seeds too, and else the defaults.

    The same call again continues a study that was interrupted, and so does `resume=True`.

    Args:
        env: as for `train`. Each run gets a copy of it, and of an `encoder` object.
        search: a search file, or a mapping of the same form. By default, the algorithm's space.
        **settings: the flags of the `tune` command, such as `trials`, and the keywords of `train`.
    """
    own = {name: settings.pop(name) for name in fields_of(TuneSettings) if name in settings}
    given, encoder = read_keywords(settings, ())
    own, given = _with_saved(own if search is None else own | {"search": search}, given)
    mapping = named if isinstance(named := own.get("search"), Mapping) else None
    wanted = parsed(TuneSettings, own if mapping is None else own | {"search": None})
    search = wanted.search or mapping
    entries = None if search is None else search_space.read_search(search)
    if importlib.util.find_spec("optuna") is None:
        raise missing_extra("tune", "tune")
    obstacles = {
        "no --seeds, as it has --confirmation_seeds": peek(given, "seeds"),
        "one machine, but TF_CONFIG is set": cluster.current(),
    }
    refuse_obstacles("tune", obstacles)
    make_trainer = functools.partial(PooledTrainer, pickled(lambda: (env, encoder)))
    plan = planning.make_plan(given, env)
    refuse_obstacles("tune", {"an env_name to score trials in": not plan.env_def.can_be_made})
    if entries is None:
        space = search_space.declared_space(plan, given)
    else:
        space = search_space.users_space(entries, plan, given)
    if "warmup_steps" not in space:  # else each trial answers for its own
        plan.settings.check_learns_within_budget()
    from tf_agents_lite.tuning.study import Study
    from tf_agents_lite.tuning.tuner import Tuner

    folder, seed = _folder(plan), plan.settings.seed
    values = planning.typed_values(plan.settings.algo, given)
    kept = {name: value for name, value in values.items() if name not in _NOT_KEPT}
    command = kept | {"seed": seed, "num_episodes": wanted.num_episodes}
    at_once = wanted.parallel_trials or resources.runs_at_once(plan.settings, plan.env_def)
    log = (folder.path / "trials.log").absolute()
    pool = RunPool(at_once, make_trainer, given, _RUNS_PER_WORKER, log)
    with folder.locked(), contextlib.closing(pool):
        study = Study(folder.path / _JOURNAL, space, seed, command)
        start = starting_point(plan, space, given, env, is_declared=entries is None)
        tuner = Tuner(wanted, plan.settings, given, env, folder.path, study, pool, start)
        saved = dataclasses.asdict(wanted) | command
        saved["search"] = entries and {name: entry.value for name, entry in entries.items()}
        tuner.write(_COMMAND, yaml_files.dump(saved))
        try:
            return tuner.run(kept)
        except KeyboardInterrupt as interrupt:
            interrupt.add_note(f"To continue: tune {trust.resume_flags(folder.path, values)}")
            raise


def _with_saved(own: Values, given: dict[str, Given]) -> tuple[Values, dict[str, Given]]:
    """With `resume`, lay tune's `own` settings and train's over those that the study saved."""
    save_dir = peek(given, "save_dir")
    if not (save_dir and peek(given, "resume")):
        return own, given
    path = RunFolder(save_dir).path / _COMMAND
    saved = yaml_files.read_settings(path, is_saved=True) if path.exists() else {}
    saved_own = {name: saved.pop(name).value for name in fields_of(TuneSettings) if name in saved}
    trust.check_names_its_modules(saved, given)
    if "search" not in own and search_space.names_code(saved_own.get("search")):
        raise InputError("The study's search names code from outside. Give --search again.")
    return saved_own | own, saved | given


def _folder(plan: planning.Plan) -> RunFolder:
    settings = plan.settings
    if settings.save_dir is None:
        if settings.resume:
            raise InputError("--resume needs --save_dir, the folder of the study to continue.")
        return RunFolder.create(settings.logs_dir, f"tune_{settings.algo}", plan.env_def.name)
    folder = RunFolder(settings.save_dir)
    if folder.holds_run or folder.seed_runs():
        raise InputError(f"{folder.path} holds a run, not a study. Choose another --save_dir.")
    if not (folder.path / _JOURNAL).exists():
        folder.check_can_train(resume=False)
    outputs.refuse_links(path for pattern in _WRITTEN for path in folder.path.glob(pattern))
    return folder
