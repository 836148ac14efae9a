import json
import math
import time

import keras
import numpy as np
import pytest
from gymnasium import spaces

import tf_agents_lite as tal
from tests.api.stand_ins import Crashing, Formula, compute_eagerly, train_in_this_process
from tests.support import SMALL, Counter, Faulty, Quiz, flags, start_cli, wait_until
from tf_agents_lite.algorithms.registry import ALGORITHMS
from tf_agents_lite.cli import main
from tf_agents_lite.cli.reports import tuning_report
from tf_agents_lite.config import yaml_files
from tf_agents_lite.config.fields import Given
from tf_agents_lite.experiment import planning
from tf_agents_lite.tuning import search_space


def with_cost(env):
    return Faulty(lambda *step: (*step[:4], {"cost": 0.0}), after=0, env=env)


RATES = {"learning_rate": {"low": 1e-5, "high": 1, "log": True}}


@pytest.fixture
def local(monkeypatch):
    train_in_this_process(monkeypatch)


@pytest.fixture
def tune(tmp_path, monkeypatch):
    """`tal.tune` on a formula."""
    monkeypatch.setattr("tf_agents_lite.api.tune.PooledTrainer", Formula)
    fixed = {"env": Counter, "save_dir": tmp_path / "study", "parallel_trials": 1, "quiet": True}
    return lambda **settings: tal.tune(**fixed | settings)


def best_yaml(folder):
    return yaml_files.parse((folder / "best.yaml").read_text())


def test_it_finds_the_best_prunes_and_confirms_on_fresh_seeds(local, tune, tmp_path):
    result = tune(search=RATES, trials=25, seed=10, gamma=0.5)
    rate = result["best_settings"]["learning_rate"]
    assert 0.002 < rate < 0.0045
    assert best_yaml(tmp_path / "study") == {"gamma": 0.5, "learning_rate": rate}
    assert (tmp_path / "study/best.yaml").read_text().startswith("gamma: 0.5\n")
    pruned = [trial for trial in result["trials"] if trial["state"] == "pruned"]
    assert len(result["trials"]) == 25 and pruned and pruned[0]["score"] is None
    check = result["confirmation"]
    assert check["seeds"] == [11, 12, 13, 14, 15]
    assert check["defaults"] == pytest.approx([seed - 1 for seed in check["seeds"]])
    assert check["mean_tuned"] == pytest.approx(13 - abs(math.log10(rate / 0.003)))
    assert result["beat_defaults"] and "beat the defaults, with" in tuning_report(result)
    # Only a trial that is ahead of the best so far gets more seeds.
    best = 9
    for trial in (trial for trial in result["trials"] if trial["scores"]):
        assert len(trial["scores"]) == (3 if trial["score"] > best else 1)
        best = max(best, trial["score"])
    # Nothing trains again, or the formula would find its folder taken.
    assert tune(search=RATES, trials=25, seed=10, gamma=0.5) == result
    assert tune(resume=True) == result
    longer = tune(search=RATES, trials=30, seed=10, gamma=0.5, prune=False)
    assert [trial["state"] for trial in longer["trials"][25:]] == ["complete"] * 5
    with pytest.raises(tal.InputError, match=r"was begun with gamma=0\.5"):
        tune(search=RATES, trials=31, seed=10, gamma=0.6)


@pytest.mark.parametrize(
    ("racing", "fresh", "has_won"),
    [(-1, [9] * 5, False), (1, [1, -1, 2, -1, 0], False), (1, [1, 1, 2, -1, 1], True)],
)
def test_best_yaml_holds_only_what_beat_the_defaults_on_fresh_seeds(
    local, tune, tmp_path, monkeypatch, racing, fresh, has_won
):
    def score(trainer, *_):
        gains = dict(enumerate(fresh, 1)).get(trainer.values["seed"], racing)
        return gains if trainer.values["learning_rate"] == 1 else 0, None

    monkeypatch.setattr(Formula, "score", score)
    result = tune(search={"learning_rate": [1]}, trials=1, gamma=0.5)
    assert best_yaml(tmp_path / "study") == {"gamma": 0.5} | (
        {"learning_rate": 1} if has_won else {}
    )
    assert result["beat_defaults"] == has_won != ("keeps the defaults" in tuning_report(result))


def test_one_failed_run_of_the_defaults_does_not_make_a_worse_trial_win(local, tune, monkeypatch):
    def score(trainer, *_):
        is_trial, seed = trainer.values["learning_rate"] == 1, trainer.values["seed"]
        if seed == 3 and not is_trial:
            raise tal.RunError("Killed.")
        return 10 if is_trial else 500 * (1 <= seed <= 5), None

    monkeypatch.setattr(Formula, "score", score)
    result = tune(search={"learning_rate": [1]}, trials=1)
    assert result["confirmation"]["defaults"][2] is None and not result["beat_defaults"]


def test_a_trial_that_keeps_the_limit_beats_one_with_a_higher_return(local, tune, monkeypatch):
    def score(trainer, *_):
        rate = trainer.values["learning_rate"]
        return rate, {0.1: 1.5, 0.2: 1.9, 0.4: 2.1}.get(rate, 3)

    monkeypatch.setattr(Formula, "score", score)
    search = {"learning_rate": [0.1, 0.2, 0.4]}
    result = tune(search=search, trials=12, cost_limit=2, env=lambda: with_cost(Counter()))
    assert result["best_settings"]["learning_rate"] == 0.2 and "mean cost" in tuning_report(result)


def test_trials_start_from_the_defaults_of_a_small_budget(local, tune, tmp_path, monkeypatch):
    def score(trainer, *_):
        given = {name: Given(value) for name, value in trainer.values.items()}
        plans.append(vars(planning.make_plan(given, Counter).settings))
        return 0, None

    plans = []
    monkeypatch.setattr(Formula, "finish", lambda _: None)
    monkeypatch.setattr(Formula, "score", score)
    tune(max_timesteps=30_000, trials=4, prune=False)
    defaults = vars(planning.make_plan({"max_timesteps": Given(30_000)}, Counter).settings)
    assert defaults["num_steps"] != vars(planning.make_plan({}, Counter).settings)["num_steps"]
    for plan in plans[3:]:
        changed = {name for name in defaults if plan[name] != defaults[name]}
        changed -= {"save_dir", "resume", "quiet", "num_workers"}
        assert len(changed) == 3 and changed <= ALGORITHMS["ppo"].search_space.keys()


def test_trials_run_side_by_side_and_failed_ones_are_passed_over(tune, monkeypatch):
    monkeypatch.setattr("tf_agents_lite.api.tune.PooledTrainer", Crashing)
    result = tune(search={"activation": ["tanh", "relu"]}, trials=3, parallel_trials=2)
    first, *others = result["trials"]
    assert first["state"] == "failed" and "exited with status 7" in first["error"]
    assert [trial["state"] for trial in others] == ["complete"] * 2 and result["best_trial"] == 1


def test_trials_that_met_a_full_disk_run_once_there_is_room(local, tune, monkeypatch):
    def fill_disk(trainer, objects, given):
        rates.extend([given["learning_rate"].value] if "learning_rate" in given else [])
        raise tal.RunError("OSError: No space left on device")

    rates = []
    with monkeypatch.context() as patch, pytest.raises(tal.RunError, match="No space"):
        patch.setattr(Formula, "__init__", fill_disk)
        tune(search=RATES, trials=3)
    trials = tune(search=RATES, trials=3)["trials"]
    assert [(x["state"], x["settings"]["learning_rate"]) for x in trials] == [
        ("complete", rate) for rate in rates
    ]


def test_a_trial_that_falls_behind_is_pruned_however_well_it_began(local, tune, monkeypatch):
    returns = iter([100, 100] * 3 + [250, 10])
    monkeypatch.setattr(Formula, "learn_until", lambda *_: (False, next(returns)))
    monkeypatch.setattr(Formula, "score", lambda *_: (100, None))
    trials = tune(search=RATES, trials=4)["trials"]
    assert [trial["state"] for trial in trials] == ["complete"] * 3 + ["pruned"]


def test_a_warm_up_longer_than_the_budget_is_named(local, tune, tmp_path):
    short = {"algo": "dqn", "max_timesteps": 500, "trials": 1}
    with pytest.raises(tal.InputError, match="500 steps ends within the warm-up of 9,000"):
        tune(**short, warmup_steps=9000)
    assert not (tmp_path / "study").exists()
    with pytest.raises(tal.RunError, match="ends within the warm-up of 8,000"):
        tune(**short, search={"warmup_steps": [8000]})


@pytest.mark.parametrize("name", ["study.jsonl", "study.lock", "trials.log", "trials"])
def test_a_study_writes_through_no_link(tune, tmp_path, name):
    (tmp_path / "study").mkdir()
    (tmp_path / "notes").write_text("mine")
    (tmp_path / "study" / name).symlink_to(tmp_path / ("notes" if "jsonl" in name else "absent"))
    (tmp_path / "study/study.jsonl").touch()
    with pytest.raises(tal.InputError, match=f"{name} is a link"):
        tune(search=RATES)


def test_a_setting_is_kept_only_where_another_lets_it_apply(local, tune, tmp_path, monkeypatch):
    (config := tmp_path / "mine.yaml").write_text("memory: lstm")
    search = {"memory": ["lstm", "none"], "memory_size": {"low": 2, "high": 9}}
    monkeypatch.setattr(Formula, "score", lambda x, *_: (x.values["memory"] == "none", None))
    result = tune(search=search, trials=1, config=config)
    assert result["trials"][0]["settings"]["memory"] == "none"
    assert result["best_settings"] == {"memory": "none"} and result["beat_defaults"]


def test_a_killed_study_goes_on_and_its_best_yaml_trains(local, tmp_path, capfd):
    folder, search = tmp_path / "study", tmp_path / "search.yaml"
    search.write_text("gamma: {low: 0.5, high: 0.9}\nhidden_sizes: [[4], [4, 4]]\n")
    settings = {name: value for name, value in SMALL.items() if name != "hidden_sizes"}
    settings["debug"] = True
    sizes = {"trials": 2, "parallel_trials": 1, "confirmation_seeds": 1, "num_episodes": 2}
    command = flags(**settings, **sizes, env_name="FrozenLake-v1", search=search, save_dir=folder)
    with start_cli("tune", *command) as process:
        try:
            wait_until((folder / "trials/1/config.yaml").exists, process)
        finally:
            process.kill()
    finished = (folder / "trials/0/summary.json").read_bytes()
    with (folder / "study.jsonl").open("a") as journal:
        journal.write('{"op_code": 8, "wor')
    assert main.run(["tune", "--resume", f"--save_dir={folder}", "--json"]) == 0
    result = json.loads(capfd.readouterr().out)
    assert [(x["number"], x["state"]) for x in result["trials"]] == [
        (0, "complete"),
        (2, "complete"),
    ]
    assert (folder / "trials/0/summary.json").read_bytes() == finished
    interrupted = yaml_files.parse((folder / "trials/1/config.yaml").read_text())
    assert result["trials"][1]["settings"]["gamma"] == interrupted["gamma"]
    again = tal.train(config=folder / "best.yaml", save_dir=tmp_path / "again")
    kept = f"trials/{result['best_trial']}" if result["beat_defaults"] else "defaults/seed0"
    assert (
        again.summary["weights"]
        == json.loads((folder / kept / "summary.json").read_text())["weights"]
    )


@pytest.mark.parametrize("algo", ["a2c", "sac"])
def test_it_takes_an_environment_and_an_encoder_as_objects(local, tmp_path, algo, monkeypatch):
    def env():
        box = spaces.Box(0, 1, (1,))
        return Quiz(box, lambda secret: [secret], box, mark=lambda *_: 3)

    compute_eagerly(monkeypatch)
    encoder = keras.Sequential([keras.Input((1,)), keras.layers.Dense(5)])
    sizes = {"trials": 1, "confirmation_seeds": 0, "num_episodes": 2}
    given = (
        SMALL
        | {"algo": algo, "max_timesteps": 8}
        | ({"warmup_steps": 0, "batch_size": 4, "num_steps": 2} if algo == "sac" else {})
    )
    result = tal.tune(env=env, encoder=encoder, **given, **sizes, save_dir=tmp_path / "study")
    assert result["trials"][0]["score"] == 3
    searched = result["trials"][0]["settings"].keys()
    assert searched == ALGORITHMS[algo].search_space.keys() - given.keys()
    assert best_yaml(tmp_path / "study")["encoder"] == "custom"


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_every_declared_space_holds_valid_values_of_the_algorithm_s_settings(algo):
    kind = ALGORITHMS[algo]
    name = "Pendulum-v1" if "initial_log_std" in kind.search_space else "FrozenLake-v1"
    env_def = planning.make_plan({"env_name": Given(name)}).env_def
    space = search_space.declared_space(planning.Plan(kind(algo=algo), env_def, None, {}), {})
    assert space.keys() == kind.search_space.keys()


@pytest.mark.parametrize(("start", "reached"), [(7.8, {4, 16}), (6, {4, 8, 16}), (1, {4, 8, 16})])
def test_a_move_passes_over_only_a_value_that_the_start_all_but_equals(start, reached):
    random = np.random.default_rng(0)
    assert {search_space.neighbour([4, 8, 16], start, random) for _ in range(99)} == reached


@pytest.mark.parametrize("origin", ["init_from", "progressive_from"])
def test_a_trained_network_is_not_searched(train, origin):
    run = train(env=Counter, max_timesteps=8, debug=True)
    given = {origin: Given(str(run.directory))}
    space = search_space.declared_space(planning.make_plan(given, Counter), given)
    assert "gamma" in space and not {"activation", "layer_norm"} & space.keys()


@pytest.mark.parametrize("given", [{"hidden_sizes": Given([])}, {"batch_norm": Given(True)}])
def test_layer_norm_is_searched_only_where_it_can_apply(given):
    space = search_space.declared_space(planning.make_plan(given, Counter), given)
    assert "layer_norm" not in space and "gamma" in space


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "names no setting"),
        ("gama: [0.9]", "line 1: ppo has no setting 'gama'. Did you mean gamma"),
        ("gamma: 0.9", "needs a list"),
        ("gamma: []", "needs a list"),
        ("gamma: [0.9, 2]", "at most 1"),
        ("gamma: [0,1, 0,1]", "rather than 0,5"),
        ("gamma: {low: 0.9, high: 0.5}", "less than high"),
        ("gamma: {min: 0.5, max: 0.9}", "has low, high and optionally log"),
        ("gamma: {low: 0, high: 0.9, log: true}", "above 0"),
        ("num_steps: {low: 1.5, high: 9}", "whole number"),
        ("activation: {low: 1, high: 2}", "needs a list"),
        ("max_timesteps: [10, 20]", "the same in all trials"),
        ("memory_size: [8, 16]", "cannot apply: it needs memory"),
        ("num_epochs: [1, 2]", "also given as a flag"),
        pytest.param(f"num_steps: {list(range(1, 102))}", "at most 100 values", id="long"),
        pytest.param("gamma: [0.9]\n" * 10**5, "larger than", id="large"),
    ],
)
def test_a_bad_search_file_is_refused_at_once(tune, tmp_path, text, message):
    (tmp_path / "search.yaml").write_text(text)
    started = time.process_time()
    with pytest.raises(tal.InputError, match=message):
        tune(search=tmp_path / "search.yaml", num_epochs=3)
    assert time.process_time() - started < 2 and not (tmp_path / "study").exists()


@pytest.mark.parametrize("line", ["algo: trap:Agent", "search: {optimizer: ['trap:Optimizer']}"])
def test_resuming_imports_nothing_that_the_folder_names(tune, tmp_path, line):
    (tmp_path / "study").mkdir()
    (tmp_path / "study/study.yaml").write_text(line)
    with pytest.raises(tal.InputError, match="code from outside"):
        tune(resume=True)


def test_other_refusals(local, tune, tmp_path, monkeypatch):
    with pytest.raises(tal.InputError, match="confirmation_seeds"):
        tune(seeds=[0, 1])
    (tmp_path / "notes.txt").touch()
    with pytest.raises(tal.InputError, match="not empty"):
        tune(save_dir=tmp_path)
    with pytest.raises(tal.RunError, match=r"Every trial failed.*NaN"):
        tune(search={"activation": ["elu"]}, trials=2)
    monkeypatch.setattr("importlib.util.find_spec", lambda _: None)
    with pytest.raises(tal.InputError, match="needs the 'tune' extra"):
        tune()
