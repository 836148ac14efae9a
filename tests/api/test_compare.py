import csv
import errno
import re

import numpy as np
import pytest

import tf_agents_lite as tal
from tests.support import Counter
from tf_agents_lite.analysis.curves import Curve, band
from tf_agents_lite.analysis.differences import differences
from tf_agents_lite.analysis.statistics import bootstrapped, interquartile_mean
from tf_agents_lite.cli import main
from tf_agents_lite.config import yaml_files
from tf_agents_lite.runs.folder import RunFolder


def write_run(path, scores, finished=True, **settings):
    """An episode ends every 10 steps, and takes 2 seconds."""
    path.mkdir(parents=True)
    folder = RunFolder(path)
    folder.begin(yaml_files.dump({"algo": "ppo", "env_name": "CartPole-v1", **settings}), 0)
    rows = [f"{10 * i},{score},10,{2 * i},1\n" for i, score in enumerate(scores, 1)]
    folder.episodes.write_text("".join(["step,return,length,seconds,episodes\n", *rows, "99,1"]))
    if finished:
        folder.save_summary({"timesteps": 10 * len(scores)})


def test_the_interquartile_mean_and_its_interval():
    assert interquartile_mean(np.array([100, 1, 2, 3, -50.0])) == 2
    assert bootstrapped(np.array([7.0])) == (7, 7, 7)
    assert bootstrapped(np.array([0.0, 10])) == (5, 0, 10)


def test_a_curve_weighs_averaged_rows_and_stops_with_its_data():
    curve = Curve(np.array([15, 18, 45.0]), np.array([1, 5, 9.0]), np.array([3, 1, 1]))
    np.testing.assert_array_equal(curve.between(np.arange(0, 60, 10)), [np.nan, 2, 2, 2, np.nan])
    long, short = (Curve(np.arange(1.0, n + 1), np.full(n, n), np.ones(n)) for n in (20, 10))
    found = band([long, short])
    assert found["x"].max() <= 20
    assert (found["iqm"].tolist(), found["runs"].tolist()) == ([15, 15, 20, 20], [2, 2, 1, 1])


@pytest.fixture
def runs(tmp_path):
    for seed in range(3):
        write_run(
            tmp_path / f"a/seed{seed}", [0] * 50 + [500 - 10 * seed] * 50, seed=seed, quiet=seed > 0
        )
    write_run(tmp_path / "a/late", [0] * 20, finished=False, seed=9)
    write_run(tmp_path / "b/fast", [100] * 100, learning_rate=0.01)
    write_run(tmp_path / "b/other", [1] * 100, algo="planted:Thing", mood="=$x$")
    write_run(tmp_path / "b/empty", [], finished=False)
    return tmp_path


def test_groups_labels_and_figures(runs):
    result = tal.compare(runs / "a", runs / "b", runs / "a/seed0")
    other, slow, fast = result["groups"]
    assert [group["label"] for group in result["groups"]] == [
        "algo=planted:Thing",
        "algo=ppo, learning_rate=0.0003",
        "algo=ppo, learning_rate=0.01",
    ]
    assert (len(slow["runs"]), slow["finished"], slow["final"]) == (4, 3, 490)
    assert (result["threshold"], slow["reached"], slow["to_threshold"]) == (475, 3, 550)
    assert (slow["area"], fast["area"], fast["to_threshold"], other["final_ci95"]) == (
        245,
        100,
        None,
        None,
    )
    assert result["unfinished"] == [str(runs / "a/late"), str(runs / "b/empty")]
    assert tal.compare(runs / "a", x_axis="seconds")["groups"][0]["to_threshold"] == 110


@pytest.mark.parametrize(("suffix", "magic"), [("png", b"PNG"), ("pdf", b"PDF"), ("svg", b"xml")])
def test_the_command_draws_and_gives_its_numbers(runs, suffix, magic, capfd):
    output = runs / f"plot.{suffix}"
    assert main.run(["compare", str(runs), f"--output={output}"]) == 0
    assert f"Unfinished: {runs / 'a/late'}" in capfd.readouterr().out
    assert magic in output.read_bytes()[:5]
    with (runs / "plot.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if "(4 runs)" in row["group"]]
    assert [rows[-1][name] for name in ("steps", "iqm", "runs")] == ["1000", "490", "3"]


def test_each_limit_makes_a_group_and_a_repeated_seed_is_named(tmp_path, capfd):
    for name, settings in {"a": {}, "b": {}, "c": {"max_episodes": 5}}.items():
        write_run(tmp_path / name, [1] * 5, **settings)
    assert sorted(len(group["runs"]) for group in tal.compare(tmp_path)["groups"]) == [1, 2]
    assert capfd.readouterr().err.count("repeats the seed") == 1


def test_refusals(runs):
    with pytest.raises(tal.InputError, match="each folder as an argument"):
        tal.compare([runs])
    for values, message in [
        ({"output": runs / "a.jpg"}, "must end in"),
        ({"metric": "retrun"}, "Did you mean return"),
    ]:
        with pytest.raises(tal.InputError, match=message):
            tal.compare(runs, **values)
    with pytest.raises(tal.InputError, match="holds no run"):
        tal.compare(runs / "nowhere")
    (runs / "b/fast/episodes.csv").write_text("step,return\n1,x\n")
    with pytest.raises(tal.InputError, match="is damaged"):
        tal.compare(runs)


@pytest.mark.draws_curves
def test_a_run_s_own_curve_takes_any_format(train):
    folder = train(env=Counter, curves_format="svg", debug=True).directory
    assert (folder / "curves.svg").exists()
    assert (folder / "curves.csv").read_text().splitlines()[:2] == ["step,return,length", "9,3,3"]


def reversed_rows(text):
    header, *rows = text.splitlines(keepends=True)
    return header + "".join(reversed(rows))


RESAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: "\ufeff" + text,
    "semicolons": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "quotes": lambda text: re.sub(r"[^,\n]+", r'"\g<0>"', text),
    "blank lines": lambda text: text + "\n,,,,\n",
    "unended": str.rstrip,
    "title": lambda text: "My run\n\n" + text.title(),
    "sorted": reversed_rows,
}


@pytest.mark.parametrize("change", RESAVED)
def test_a_log_saved_again_gives_the_same_result(tmp_path, change):
    write_run(tmp_path / "run", [step + 0.5 for step in range(20)])
    log = tmp_path / "run/episodes.csv"
    log.write_bytes(RESAVED[change](log.read_text().removesuffix("99,1")).encode())
    (group,) = tal.compare(tmp_path, threshold=10)["groups"]
    assert (group["final"], group["to_threshold"]) == (19, 150)


def test_a_number_that_could_be_misread_is_refused_with_its_line(tmp_path):
    write_run(tmp_path / "run", [])
    (tmp_path / "run/episodes.csv").write_text(
        "step;return;length;seconds;episodes\n1,024;1;1;1;1\n"
    )
    with pytest.raises(tal.InputError, match="line 2: step cannot be '1,024'"):
        tal.compare(tmp_path)


def test_linked_runs_count_once_each(tmp_path):
    for seed, name in enumerate(["all/a", "b", "c"]):
        write_run(tmp_path / name, [1] * 5, seed=seed)
    for link, target in {"b": "b", "c": "c", "again": "b", "circle": "all"}.items():
        (tmp_path / "all" / link).symlink_to(tmp_path / target)
    assert len(tal.compare(tmp_path / "all")["groups"][0]["runs"]) == 3


def test_labels_give_all_that_differs_with_few_digits(tmp_path):
    names = ["gamma", "learning_rate", "gae_lambda", "clip_range", "max_grad_norm"]
    for name, values in {"a": [0.991234567, 1 / 3000], "b": [0.991345678, 1 / 700]}.items():
        write_run(
            tmp_path / name, [1] * 5, **dict(zip(names, values + values[1:] * 3, strict=True))
        )
    words = tal.compare(tmp_path)["groups"][0]["label"].split(", ")
    assert sorted(words) == sorted(["gamma=0.9912", *(f"{name}=0.000333" for name in names[1:])])


def test_the_metric_may_be_a_key_of_log_info(train):
    run = train(env=lambda: Counter(length=4), log_info=["count"], debug=True)
    for axis in ("steps", "seconds"):
        assert tal.compare(run.directory, metric="count", x_axis=axis)["groups"][0]["final"] == 2.5


def test_a_full_disk_leaves_no_half_written_plot(runs, monkeypatch):
    def fill_disk(_, file, **options):
        file.write(b"PNG")
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"No space.*plot\.png"):
        patch.setattr("matplotlib.figure.Figure.savefig", fill_disk)
        tal.compare(runs, output=runs / "plot.png")
    assert list(runs.glob("plot*")) == []


def test_the_difference_has_an_interval_and_a_verdict(tmp_path, capfd):
    for gamma, finals in {0.9: [10, 12, 14], 0.8: [1, 3, 5], 0.7: [8, 10, 12]}.items():
        for seed, final in enumerate(finals):
            write_run(tmp_path / f"{gamma}/{seed}", [final] * 20, gamma=gamma, seed=seed)
    write_run(tmp_path / "elsewhere", [99] * 20, env_name="Acrobot-v1")
    (pair,) = tal.compare(tmp_path / "0.9", tmp_path / "0.8")["differences"]
    # Both spreads are 2, so the error is sqrt(8 / 3), and Student's t for 4 degrees is 2.7764.
    reach = 2.7764 * (8 / 3) ** 0.5
    assert (pair["group"], pair["against"], pair["verdict"]) == ("gamma=0.9", "gamma=0.8", "higher")
    assert [pair["difference"], *pair["difference_ci95"]] == pytest.approx(
        [9, 9 - reach, 9 + reach], 1e-4
    )
    near, far = tal.compare(tmp_path)["differences"]
    assert (near["verdict"], far["verdict"]) == ("no clear difference", "higher")
    assert far["difference_ci95"][0] < 9 - reach  # it allows for three pairs
    assert main.run(["compare", str(tmp_path / "0.9"), str(tmp_path / "0.8/0")]) == 0
    assert "too few runs" in capfd.readouterr().out


def test_the_user_s_own_algorithm_is_labelled_with_the_settings_that_differ_too(tmp_path):
    write_run(tmp_path / "a", [1] * 20, gamma=0.95, gae_lambda=0.9)
    write_run(tmp_path / "b", [1] * 20, gamma=0.99, gae_lambda=0.9, algo="mine:Agent")
    labels = [group["label"] for group in tal.compare(tmp_path)["groups"]]
    assert labels == ["algo=mine:Agent, gamma=0.99", "algo=ppo, gamma=0.95"]


@pytest.mark.parametrize(
    ("upper", "lower", "verdict"),
    [
        ([1, 1, 1, 0], [0, 0, 0, 1], "no clear difference"),
        ([1] * 3, [0] * 3, "too few runs"),  # 2 of the 20 ways to deal them out are as uneven
        ([1] * 4, [0] * 4, "higher"),
        ([1] * 3, [1] * 3, "no clear difference"),
    ],
)
def test_ties_are_no_proof(upper, lower, verdict):
    (row,) = differences({"a": np.array(upper, float), "b": np.array(lower, float)})
    assert row["verdict"] == verdict


def test_a_group_that_breaks_its_limit_ranks_below_one_that_keeps_it(tmp_path):
    for limit, score in {1: 10, 2: 20}.items():
        write_run(tmp_path / str(limit), [score] * 20, cost_limit=limit)
        RunFolder(tmp_path / str(limit)).save_summary({"keeps_limit": limit == 1})
    (row,) = tal.compare(tmp_path)["differences"]
    assert (row["group"], row["difference"]) == ("cost_limit=1.0", -10)
    assert row["verdict"] == "only the second breaks the cost limit"


def test_a_sum_over_episodes_is_not_compared_with_a_mean_over_steps(tmp_path, monkeypatch):
    write_run(tmp_path / "logged", [1] * 20)
    write_run(tmp_path / "summed", [1] * 20, cost_limit=1)
    labels = [group["label"] for group in tal.compare(tmp_path)["groups"]]
    assert labels == ["cost_limit=1.0", "cost_limit=none"]
    episodes = RunFolder(tmp_path / "summed").episodes
    episodes.write_text("step,return,length,seconds,episodes,cost\n10,1,10,2,1,5\n")
    monkeypatch.setattr("tf_agents_lite.api.compare._logged_scalar", lambda *_: np.ones((2, 3)))
    with pytest.raises(tal.InputError, match="logged has 'cost' only as a mean over steps"):
        tal.compare(tmp_path, metric="cost")
