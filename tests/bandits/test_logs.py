import re

import numpy as np
import pandas as pd
import pytest

import tf_agents_lite as tal
from tf_agents_lite.bandits.columns import encode
from tf_agents_lite.bandits.logs import Names, read_log
from tf_agents_lite.bandits.tables import as_table

CLEAN = """\
spend,city,is_member,action,reward,propensity
1234.5,Zürich,true,café,1,0.25
,NA,false,007,0,0.5
2.25,,true,=1+1,0,0.125
-3,Zürich,false,café,1,1
"""
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
SAVED = {
    "clean": CLEAN.encode(),
    "BOM and CRLF": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "UTF-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "decimal commas": GERMAN.encode(),
    "points between thousands": GERMAN.replace("1234", "1.234").encode(),
    "commas between thousands": CLEAN.replace("1234.5", '"$1,234.50"').encode(),
    "percentages": CLEAN.replace("0.25", "25%").encode(),
    "header": CLEAN.replace("is_member,action,reward", " Is Member , ACTION,Reward ").encode(),
    "blank rows": CLEAN.replace("\n", "\n\n,,,,,\n").encode(),
    "title": ('"Sends, May"\nsep=;\n\n' + GERMAN).encode(),
    "TRUE": CLEAN.replace("true", "TRUE").replace("café,1", "café,TRUE").encode(),
    "NULL": CLEAN.replace("\n,NA", "\nNULL,NA").encode(),
    "combining accents": CLEAN.replace("ü", "u\u0308", 1).encode(),
    "trailing delimiters": CLEAN.replace("\n", ",\n").encode(),
}


def check_is_the_clean_log(log):
    assert log.arms == ["007", "=1+1", "café"] and log.actions.tolist() == [2, 0, 1, 2]
    assert log.rewards.tolist() == [1, 0, 0, 1]
    assert log.propensities.tolist() == [0.25, 0.5, 0.125, 1]
    assert log.context.tolist() == [
        [1234.5, 0, 0, 0, 1, 1],
        [411.25, 1, 0, 1, 0, 0],
        [2.25, 0, 1, 0, 0, 1],
        [-3, 0, 0, 0, 1, 0],
    ]


@pytest.mark.parametrize("form", SAVED)
def test_a_log_reads_the_same_however_it_was_saved(form, tmp_path):
    (tmp_path / "log.csv").write_bytes(SAVED[form])
    check_is_the_clean_log(read_log(tmp_path / "log.csv", Names()))


def test_a_later_table_that_shows_no_decimal_mark_is_read_as_the_first_was(tmp_path):
    (tmp_path / "log.csv").write_text(GERMAN, "utf-8")
    spend = read_log(tmp_path / "log.csv", Names()).columns[:1]
    for cell, number in {"1.250": 1250, "1,250": 1.25, "1.25": 1.25}.items():
        assert encode(spend, as_table({"spend": [cell]}, "context"))[0][0, 0] == number


def test_parquet_and_data_frames_read_the_same(tmp_path):
    frame = pd.DataFrame(
        {
            "spend": pd.array([1234.5, None, 2.25, -3], "Float64"),
            "city": pd.Categorical(["Zürich", "NA", None, "Zürich"]),
            "is_member": [True, False, True, False],
            "action": ["café", "007", "=1+1", "café"],
            "reward": [1, 0, 0, 1],
            "propensity": [0.25, 0.5, 0.125, 1],
        },
        index=[9, 9, 3, 1],
    )
    frame.to_parquet(tmp_path / "log.parquet")
    for source in (frame, tmp_path / "log.parquet"):
        check_is_the_clean_log(read_log(source, Names()))


@pytest.mark.parametrize(
    "text, message",
    [
        ("Title\n" + CLEAN.replace("0.5", "0").replace("\n", "\n\n"), "row 6: propensity is '0'"),
        (CLEAN.replace("0.125", "12.5"), "row 4: propensity is '12.5'"),
        (CLEAN.replace("007,0", "007,"), "row 3: reward is empty"),
        (CLEAN.replace("007,0", "007,soon"), "row 3: reward is 'soon'"),
        (CLEAN + "1233.75,,,,2,\n", "row 6: action is empty"),
        (CLEAN.replace("2.25", "2,25"), "Expected 6 fields in line 4, saw 7"),
        (CLEAN.replace("reward", "click"), "no header with the columns 'action' and 'reward'"),
        (CLEAN.replace("city", "Spend"), "2 columns named 'spend'"),
        ("x;action;reward\n1,234;a;0\n5;b;1\n", "row 2: x is '1,234'. Its comma may mark"),
        ("x,action,reward\n" + "".join(f"{n}.5,a,0\n" for n in range(20)) + "1O,b,1", "row 22: x"),
        ("spend;action;reward\n292 €;a;1\n2.197 €;b;0\n", "row 3: spend is '2.197 €'. Its point"),
        (CLEAN.splitlines()[0], "at least 2 rows"),
    ],
)
def test_a_fault_is_reported_with_its_place(text, message, tmp_path):
    (tmp_path / "log.csv").write_text(text, "utf-8")
    with pytest.raises(tal.InputError, match=re.escape(message)):
        read_log(tmp_path / "log.csv", Names())


@pytest.mark.parametrize("form", ["2026-03-{:02}", "3/{}/26", "{}.03.2026 14:00"])
def test_dates_are_left_out(form):
    days = [form.format(day) for day in (1, 2, 1, 2)]
    frame = pd.DataFrame({"day": days, "x": [1, 2, 4, 3], "action": list("abba"), "reward": 1})
    log = read_log(frame, Names())
    assert [column.name for column in log.columns] == ["x"] and "day looks like" in log.warnings[0]


def test_ids_and_columns_that_give_the_reward_away_are_named():
    random = np.random.default_rng(0)
    reward = random.random(1000) < 0.03
    frame = pd.DataFrame(
        {
            "action": random.integers(3, size=1000),
            "reward": reward,
            "income": random.integers(10**6, size=1000),
            "paid": random.random(1000) + reward,
            "row": np.arange(1000),
            "email": [f"{n}@example.com" for n in range(1000)],
            "customerId": random.integers(300, size=1000),
            "revenue": reward * random.gamma(2, 20, 1000),
            "days_to_click": np.where(reward, random.random(1000), np.nan),
            "outcome": np.where(reward, "bought", "left"),
        }
    )
    log = read_log(frame, Names())
    found = [" ".join(warning.split()[:2]) for warning in log.warnings]
    assert found == [f"{name} looks" for name in frame.columns[4:7]] + [
        f"{name} gives" for name in frame.columns[7:]
    ]
    assert log.readings["email"] == "left out" and log.readings["income"] == "numbers"
    assert read_log(frame, Names(features=["row"])).context.shape == (1000, 1)


@pytest.mark.parametrize("column", ["action", "page"])
def test_too_many_arms_or_categories_are_refused_with_the_limit(column):
    frame = pd.DataFrame({"action": "a", "page": "b", "reward": np.arange(6000) % 2})
    frame[column] = [f"n{row % 2000}" for row in range(6000)]
    with pytest.raises(tal.InputError, match=f"{column} has 2,000 .* the limit is 1,000"):
        read_log(frame, Names())
