"""Which policy keeps its limit, and what `eval` reports of costs."""

from types import SimpleNamespace

import numpy as np
import pytest

import tf_agents_lite as tal
from tests.support import Counter, Faulty
from tf_agents_lite.analysis import plots
from tf_agents_lite.analysis.limits import _agree
from tf_agents_lite.cli.costs import evaluation_lines
from tf_agents_lite.ops.means import Mean
from tf_agents_lite.runs.verdict import Verdict, broken_limit, mention_limit, rank, should_sample
from tf_agents_lite.training.evaluation import Scores
from tf_agents_lite.training.periodic_evaluation import EvaluationState, PeriodicEvaluator


def totals(score, cost, spread=0.0):
    """Ten episodes, whose mean cost has a standard error of a third of `spread`."""
    return {"return": np.full(10, float(score)), "cost": cost + spread * np.tile([-1.0, 1], 5)}


def test_what_keeps_the_limit_ranks_first_and_the_rest_by_cost():
    ordered = [(9, 8), (1, 6), (-5, 0), (2, 5)]
    assert sorted(sorted(ordered), key=lambda x: rank(*x, 5)) == ordered
    assert rank(2, 8, None) > rank(1, 0, None)


@pytest.mark.parametrize(
    ("greedy", "sampled", "samples"),
    [
        ((9, 10), (3, 5), True),  # the likeliest actions break the limit
        ((0, 0), (3, 5), True),  # they waste it
        ((3, 1), (3, 5), False),
        ((3, 4), (3, 4, 3), True),  # they may only seem to keep it
        ((1, 4), (3, 6), False),  # only they keep it
        ((9, 8), (3, 6), True),  # neither does
        ((9, 6), (3, 8), False),  # and they are the cheaper
        ((3, 4.9, 3), (3, 5.5, 3), True),  # they may only seem to
    ],
)
def test_the_likeliest_actions_are_taken_only_if_they_are_as_safe(greedy, sampled, samples):
    assert should_sample(totals(*greedy), totals(*sampled), limit=5) == samples


def test_the_likeliest_actions_must_earn_as_much_even_if_few_episodes_show_it():
    noise, cost = np.array([-9.0, 9] * 5), np.zeros(10)
    less, more = ({"return": mean + noise, "cost": cost} for mean in (1.0, 1.3))
    assert should_sample(less, more, limit=5) and not should_sample(more, less, limit=5)


def test_a_few_episodes_do_not_rule_out_a_cost_that_training_met():
    assert not Verdict.of(totals(1, 0), limit=0.05, spread=0.4).clearly_keeps_limit
    assert should_sample(totals(1, 0), totals(1, 0), limit=0.05, spread=0.4)


def test_training_episodes_do_not_outvote_a_final_policy_that_breaks_the_limit():
    training = np.tile([5.0, 20, 35], 5)
    assert not _agree(np.array([30.0, 34, 38]), training, 25)
    assert _agree(np.array([10.0, 30, 38]), training, 25)


def test_best_is_no_lucky_policy_and_no_final_one_that_breaks_the_limit():
    saved, evaluator = [], object.__new__(PeriodicEvaluator)
    evaluator.state, evaluator.best_verdict = EvaluationState(), None
    evaluator._settings, evaluator._runner = SimpleNamespace(max_cost=5), SimpleNamespace(steps=1)

    def keep(score, stochastic, header, verdict):
        saved.append(score)
        evaluator.best_verdict = verdict

    evaluator._keep, evaluator._cost_spread = keep, 0
    for played in [(9, 9), (8, 7), (7, 8), (1, 2), (6, 4.5, 3), (2, 2, 3), (99, 6), (98, 0)]:
        evaluator._played = {False: Scores(totals(*played), None, played[0] == 98, 0)}
        evaluator.keep_if_best(played[0], None)
    for played in [(50, 5.1), (1.5, 0), (5, 4.9, 3)]:
        evaluator.keep_final_if_best(Verdict.of(totals(*played), 5), True, None)
    assert saved == [9, 8, 1, 2, 5]
    assert "--checkpoint=best" in broken_limit(Mean(6, 0), 5, best=Mean(5, 0))
    assert "6 +/- 2 on average, and cost_limit is 5, which is too" in broken_limit(
        Mean(6, 1), 5, None
    )
    for unproven in (Mean(5.5, 0), Mean(1, 2)):
        assert "No policy" in broken_limit(Mean(6, 0), 5, unproven)


@pytest.mark.parametrize(
    ("step", "error", "is_unsure"), [(4, 2, True), (4, 1, False), (9, 2, False)]
)
def test_a_policy_from_the_middle_of_a_run_must_keep_the_limit_clearly(
    step, error, is_unsure, capfd
):
    header = SimpleNamespace(step=step, cost=(1, error), stochastic=True)
    folder = SimpleNamespace(best_header=lambda: header, summary=lambda: {"timesteps": 9})
    mention_limit(SimpleNamespace(settings={"cost_limit": 5}, header=header), folder, None)
    assert ("Too few episodes" in capfd.readouterr().err) == is_unsure


def test_a_rule_s_costs_are_totalled_over_its_episodes_and_a_gap_is_not_taken_as_zero(capfd):
    def env(after):
        return Faulty(lambda *step: (*step[:4], {"cost": step[4]["count"]}), after, Counter())

    result = tal.evaluate(lambda _: 0, env=lambda: env(0), log_info=["cost"], num_episodes=13)
    assert (result["mean_cost"], result["cost_interval"]) == (1 + 2 + 3, [6, 6])
    limit = {"cost_limit": 5, "keeps_limit": False}
    assert evaluation_lines(result | limit) == ["Cost: 6.00 +/- 0.00. The limit of 5 is NOT kept."]
    assert (
        "over the limit of 5, but too near"
        in evaluation_lines(result | limit | {"cost_interval": [4, 8]})[0]
    )
    seeds = {"seeds": {3: {"keeps_limit": True}, 4: {"keeps_limit": False}}}
    assert evaluation_lines(result | limit | seeds)[0].endswith("These seeds are over it: 4.")
    result = tal.evaluate(lambda _: 0, env=lambda: env(2), log_info=["cost", "x"], num_episodes=1)
    assert "mean_cost" not in result and result["info"].keys() == {"cost"}
    said = capfd.readouterr().err
    assert "no finite info['cost']" in said and "never had 'x'" in said


@pytest.mark.draws_curves
def test_the_curves_draw_the_limit(tmp_path, monkeypatch):
    drawn = []
    monkeypatch.setattr(plots, "save_figure", lambda figure, *_: drawn.append(figure.axes[1]))
    rows = "".join(f"{step},1,1,0.5,1,{step}\n" for step in range(1, 11))
    (tmp_path / "e.csv").write_text(f"step,return,length,seconds,episodes,cost\n{rows}")
    plots.draw_learning_curves(tmp_path / "e.csv", tmp_path / "c.png", "", 3)
    bands = {"a": dict.fromkeys(plots.BAND_COLUMNS, np.ones(2))}
    plots.draw_comparison(bands, tmp_path / "c.png", "", "steps", "return", bands, [3])
    assert [(x.get_ylabel()[:12], x.lines[-1].get_ydata()[0]) for x in drawn] == [
        ("episode cost", 3)
    ] * 2
