"""Reading a table of episodes. No network is built."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from gymnasium import spaces

import tf_agents_lite as tal
from tests.support import Counter
from tf_agents_lite.config.logs import EpisodeSettings
from tf_agents_lite.config.network import NetworkSettings
from tf_agents_lite.errors import InputError
from tf_agents_lite.logs import demonstrations
from tf_agents_lite.logs.episode_tables import open_table, read_episodes
from tf_agents_lite.networks.action_heads import ActionHeads
from tf_agents_lite.spaces import EnvSpec

RANDOM = np.random.default_rng(0)
LOG = pd.DataFrame(
    {
        "episode": np.repeat(np.arange(20), 20),
        "step": np.tile(np.arange(20), 20),
        "air": RANDOM.normal(size=(20, 20)).cumsum(1).ravel().round(2),
        "sky": RANDOM.choice(["sun", "rain"], 400),
        "mode": RANDOM.choice(["none", "charge", "hold"], 400),
        "level": RANDOM.uniform(0.2, 0.7, 400).round(2),
        "reward": RANDOM.normal(size=400).round(2),
    }
)
RETURNS = LOG.groupby("episode").reward.sum().to_numpy()


def read(source, spec=None, **names):
    names = EpisodeSettings(**{"action_column": "mode,level"} | names)
    return read_episodes(open_table(source, names), names, spec)


def changed(row, **cells):
    log = LOG.astype(object)
    log.loc[row, list(cells)] = list(cells.values())
    return log


def test_the_spaces_follow_from_the_columns_in_any_format(tmp_path):
    LOG.to_csv(tmp_path / "log.csv", sep=";", decimal=",", index=False)
    LOG.to_parquet(tmp_path / "log.parquet")
    log = read(LOG)
    level = spaces.Box(0.2, 0.7, ())
    assert log.spec.action_space == spaces.Dict(mode=spaces.Discrete(3), level=level)
    assert log.spec.columns.categories == {
        "sky": ["rain", "sun"],
        "mode": ["charge", "hold", "none"],
    }
    assert log.arrays["observation_numbers"] == pytest.approx(LOG[["step", "air"]].to_numpy())
    assert log.totals() == pytest.approx(RETURNS, abs=1e-5)
    assert log.has_outcome.sum() == 380  # the last of each was cut short
    for name in ("log.csv", "log.parquet"):
        assert np.array_equal(read(tmp_path / name).checksum, log.checksum)


@pytest.mark.parametrize(
    ("values", "space"),
    [
        ([10, 20, 50], spaces.Discrete(3)),
        ([0.0, 0.5], spaces.Discrete(2)),
        (range(100, 400), spaces.Box(100, 399, (), np.int64)),
        ([7], spaces.Discrete(1)),
    ],
)
def test_few_numbers_are_choices_and_many_whole_ones_stay_whole(values, space):
    assert read(LOG.assign(level=np.resize(values, 400))).spec.action_space["level"] == space


@pytest.mark.parametrize("clock", [None, "%Y-%m-%d %H:%M", "%d/%m/%Y", "%m/%d/%Y"])
def test_rows_in_any_order_are_put_right_by_a_step_or_a_date(clock):
    log = LOG
    if clock:
        days = pd.Series(pd.date_range("2026-01-01", periods=400)).dt.strftime(clock)
        log = LOG.drop(columns="step").assign(date=days)
    shuffled = read(log.sample(frac=1, random_state=0))
    assert shuffled.arrays["reward"] == pytest.approx(LOG.reward.to_numpy())
    assert shuffled.goes_on.sum() == 380 and not shuffled.warnings


def test_without_those_episodes_may_be_interleaved_but_not_shuffled():
    interleaved = LOG.sort_values(["step", "episode"]).drop(columns="step")
    assert read(interleaved).arrays["reward"] == pytest.approx(LOG.reward.to_numpy())
    with pytest.raises(InputError, match=r"seem shuffled.*Add a column named step"):
        read(interleaved.sample(frac=1, random_state=0))


def test_a_no_break_space_splits_no_episode():
    log = LOG.assign(episode=[f"day {number:02}" for number in LOG.episode])
    log.loc[5, "episode"] = "day\N{NO-BREAK SPACE}00"
    assert read(log).lengths.tolist() == [20] * 20


def test_rows_that_seem_shuffled_within_their_episodes_are_warned_of():
    log = LOG.drop(columns="step").sample(frac=1, random_state=0).sort_values("episode")
    assert "seem shuffled" in read(log).warnings[0]


def test_states_that_follow_each_other_without_being_alike_are_not_shuffled():
    states = (RANDOM.integers(1, 3, 400).cumsum() * 7 % 30).astype(str)
    log = LOG.drop(columns=["step", "air", "sky"]).assign(state=np.char.add("s", states))
    assert not read(log).warnings


HOURS = pd.Series(pd.date_range("2026-01-01", periods=400, freq="h")).astype(str)


def test_a_file_with_the_newest_row_first_is_not_learned_backwards():
    log = LOG.drop(columns="step")
    found = read(log.assign(created_at=HOURS)[::-1])
    assert found.arrays["reward"] == pytest.approx(LOG.reward.to_numpy())
    with pytest.raises(InputError, match=r'hour falls from row to row.*step_column="hour"'):
        read(log.assign(hour=LOG.step)[::-1])
    with pytest.raises(InputError, match="timestamp is empty"):
        read(log.assign(timestamp=HOURS.mask(HOURS.index == 5, ""))[::-1])


def test_many_gaps_are_still_gaps_and_uneven_times_are_named():
    log = LOG.drop(columns="step").assign(timestamp=HOURS, reward=1)
    assert set(read(log[LOG.step % 4 != 2]).totals()) == {20}
    uneven = read(log.assign(timestamp=1.7e9 + np.cumsum(RANDOM.integers(1, 9000, 400))))
    assert uneven.goes_on.sum() == 380 and "not evenly spaced" in uneven.warnings[0]


@pytest.mark.parametrize(
    "names", [("terminated", "done"), ("terminals", "timeouts"), ("done", "truncated")]
)
def test_ends_are_told_from_cuts_under_any_of_their_names(names):
    is_last = LOG.step == 19
    ends = is_last & (LOG.episode < 5)
    flags = dict.fromkeys(names, is_last & ~ends) | {names[0]: ends}
    log = read(LOG.assign(**flags | ({"done": is_last} if "done" in names else {})))
    assert log.arrays["terminated"].sum() == 5 and len(log.spec.columns.features) == 3


def test_text_that_says_nothing_is_not_observed():
    log = read(LOG.assign(quality="good", comment=np.where(LOG.index == 7, "leak!", "")))
    assert [column.name for column in log.spec.columns.features] == ["step", "air", "sky"]
    assert "quality never changes" in log.warnings[1] and "nearly always empty" in log.warnings[0]


def test_a_level_keeps_to_what_was_logged_with_each_mode():
    spec = read(LOG.assign(level=LOG.level.mask(LOG["mode"] == "none", 0))).spec
    heads = ActionHeads(spec, NetworkSettings())
    parameters = {"action_level": tf.constant([[-1.0], [0.5], [0.5]]), "action_mode": tf.eye(3)}
    action = heads.to_env(sample := heads.choose(parameters, None))
    assert action["action_level"].numpy() == pytest.approx([0.2, 0.525, 0], abs=0.011)
    assert float(heads.log_prob(parameters, sample)[2]) == pytest.approx(np.log(np.e / (np.e + 2)))


def test_a_temperature_named_t_orders_nothing():
    log = read(LOG.drop(columns="step").assign(T=RANDOM.integers(15, 25, 400)))
    assert log.arrays["reward"] == pytest.approx(LOG.reward.to_numpy())


def test_no_step_spans_a_gap_and_a_return_allows_for_it():
    log = read(LOG.assign(reward=2).drop([5, 6, 7]))
    assert log.goes_on[3:6].tolist() == [True, False, True] and log.starts[5]
    assert log.lengths[0] == 20 and log.totals()[0] == 40 and "1 gap" in log.warnings[0]


def test_a_last_row_without_an_action_is_where_the_episode_ended():
    cut = read(changed(19, mode=None, level=None, reward=None))
    assert cut.has_outcome[:20].tolist() == [True] * 19 + [False] and cut.lengths[0] == 19
    ended = changed(19, mode=None, level=None, reward=5).assign(done=LOG.index == 19)
    log = read(ended)
    assert log.arrays["terminated"][18] and log.episode[19] == 1
    assert log.arrays["reward"][18] == pytest.approx(LOG.reward[18] + 5)


def test_flags_stand_in_for_an_episode_column_and_later_values_are_not_observed():
    log = LOG.drop(columns=["episode", "step"]).assign(next_air=LOG.air.shift(-1), cost=1)
    log = read(log.assign(terminated=np.where(LOG.step == 19, "yes", "")))
    assert log.totals() == pytest.approx(RETURNS, abs=1e-5) and log.totals("cost")[0] == 20
    assert [column.name for column in log.spec.columns.features] == ["air", "sky"]


def test_numbered_states_are_categories_but_amounts_are_not():
    state, amount = RANDOM.integers(40, size=(2, 4000))
    reward = RANDOM.normal(size=40)[state] + amount / 10
    columns = {"episode": np.arange(4000) // 10, "state": state, "amount": amount, "reward": reward}
    log = read(pd.DataFrame(columns).assign(action=state % 2), action_column=None)
    assert list(log.spec.columns.categories) == ["state", "action"]


@pytest.mark.parametrize(
    ("log", "message"),
    [
        (changed(3, reward=None), "row 4: reward is empty. Each step needs a number"),
        (changed(3, mode=""), "row 4: mode is empty"),
        (changed(3, step=2), "another row for that step"),
        (changed(3, episode=None), "row 4: episode is empty"),
        (LOG.assign(terminated=LOG.index == 3), "row 4: terminated .* its episode goes on"),
        (LOG.assign(truncated=LOG.step == 9), "row 10: truncated .* its episode goes on"),
        (LOG.rename(columns={"episode": "day"}), "no column 'episode'.*episode_column"),
        (LOG.drop(columns=["step", "air", "sky"]), "no column left to observe"),
    ],
)
def test_what_is_ambiguous_is_refused_with_its_row(log, message):
    with pytest.raises(InputError, match=message):
        read(log)


@pytest.mark.parametrize(
    ("log", "message"),
    [
        (LOG.assign(mode="hold", level=0.5), "action is the same in every row"),
        (LOG.drop(columns="reward"), "no reward to learn from"),
        (LOG.assign(reward=LOG.step == 19), "flag those rows in a column named terminated"),
        (LOG.assign(episode=range(400)), "use --algo=lints|lints"),
    ],
)
def test_a_log_that_can_teach_nothing_is_refused_before_a_run_is_made(log, message, tmp_path):
    with pytest.raises(InputError, match=message):
        tal.train(
            algo="iql", logged_data=log, action_column="mode,level", save_dir=tmp_path / "run"
        )
    assert not (tmp_path / "run").exists()


def test_columns_fill_an_environment_s_spaces_by_name_or_else_in_order():
    log, names = LOG.assign(mode=LOG.step % 2 - 1), {"feature_columns": ("air", "step")}
    actions = spaces.Dict(level=spaces.Box(0, 1, (1,)), mode=spaces.Discrete(2, start=-1))
    found = read(log, EnvSpec(spaces.Box(-99, 99, (2,)), actions), **names).arrays
    assert found["observation"] == pytest.approx(LOG[["air", "step"]].to_numpy())
    assert found["action_mode"].tolist() == log["mode"].tolist()
    with pytest.raises(InputError, match=r"mode is .* The policy takes numbers there"):
        read(LOG, EnvSpec(spaces.Box(-99, 99, (2,)), actions), **names)
    with pytest.raises(InputError, match="does not match the columns air and step"):
        read(log, EnvSpec(spaces.Box(-99, 99, (3,)), actions), **names)


def test_demonstrations_bring_their_spaces_or_else_suggest_them(tmp_path):
    actions = spaces.Dict(Mode=spaces.Discrete(5), level=spaces.Box(0, 9, (1,)))
    file, bare = tmp_path / "own.npz", tmp_path / "bare.npz"
    teacher = lambda seen: {"Mode": int(seen[0]), "level": seen + 1}  # noqa: E731
    tal.record(teacher, env=lambda: Counter(action_space=actions), output=file, num_episodes=1)
    assert demonstrations.spec_of(str(file)).action_space == actions
    np.savez(bare, **np.load(file))
    suggested = spaces.Dict(mode=spaces.Discrete(3), level=spaces.Box(1, 3, (1,)))
    assert demonstrations.spec_of(str(bare)).action_space == suggested
