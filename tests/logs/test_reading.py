import re
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import tf_agents_lite as tal
from tf_agents_lite.bandits.logs import Names, read_log
from tf_agents_lite.logs.columns import encode
from tf_agents_lite.logs.table import as_table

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
    assert log.context[:].tolist() == [  # the columns are in the order of their names
        [0, 0, 1, 1, 1234.5, 0],
        [0, 1, 0, 0, 411.25, 1],
        [1, 0, 0, 1, 2.25, 0],
        [0, 0, 1, 0, -3, 0],
    ]


def with_column(cells, tmp_path=None, delimiter=",", types=None, **others):
    """The log whose column x has these cells: of a DataFrame, or of a file in `tmp_path`."""
    source = pd.DataFrame({"x": cells, "action": "a", "reward": 0, **others})
    if tmp_path:
        source.to_csv(tmp_path / "log.csv", sep=delimiter, index=False)
        source = tmp_path / "log.csv"
    return read_log(source, Names(features=["x"] * bool(others), types=types or {}))


def served(log, cells):
    return encode(log.context.columns[-1:], as_table({"x": cells}, "context"))[0][:][:, 0].tolist()


@pytest.mark.parametrize("form", SAVED)
def test_a_log_reads_the_same_however_it_was_saved(form, tmp_path):
    (tmp_path / "log.csv").write_bytes(SAVED[form])
    check_is_the_clean_log(read_log(tmp_path / "log.csv", Names()))


def test_later_text_is_read_as_in_training_and_a_python_number_never_as_text(tmp_path):
    large, small = (with_column([x, "3,5"], tmp_path, ";") for x in ("1.234,5", "2,5"))
    assert [served(large, [x])[0] for x in ("1.250", "1,250", "1.25")] == [1250, 1.25, 1.25]
    for log in (large, small):
        assert served(log, [2.125, Decimal("2.125"), "2,125", np.float32(2.125)]) == [2.125] * 4
    assert served(small, [2.125, None]) == [2.125, 3]
    with pytest.raises(tal.InputError, match="no thousands"):
        served(small, ["2.125"])


@pytest.mark.parametrize(
    "cells, delimiter, beside, numbers",
    [
        (["1.234", "812"], "\t", "1", None),
        (["1.234", "812"], "\t", "0.5", None),
        (["1.234", "812"], ";", "0,5", [1234, 812]),
        (["2.686", "1.532"], ";", "0,5", None),
        (["2.686", "1.532"], ";", "0.5", [2.686, 1.532]),
        (["2.686", "0.532"], ";", "0,5", [2.686, 0.532]),
        (["2.686", "3"], ",", "1", [2.686, 3]),
        (["2,686", "1,532"], ";", "0,5", [2.686, 1.532]),
        (["2,686", "1,532"], ";", "0.5", None),
        (["45,000", "52,300"], ",", "0.5", [45000, 52300]),
        (["1,234", "1.234.567"], ";", "1", [1.234, 1234567]),
        (["12.50 EUR", "-3 EUR", "0"], ",", "1", [12.5, -3, 0]),
        (["R$ 12,50", "-R$ 1.200,00"], ";", "1", [12.5, -1200]),
        (["(12.50)", "($1,000.00)", "$ (2)", "3.5-"], ",", "1", [-12.5, -1000, -2, -3.5]),
        (["120 kr", "1 200 kr", "kr.12"], ",", "1", [120, 1200, 12]),
        ([f"RM {n}.50" for n in range(12)], ",", "1", [n + 0.5 for n in range(12)]),
        ([f"{n}°C" for n in range(-6, 6)], ",", "1", list(range(-6, 6))),
        (["850", "1.2k", "$3K"], ",", "1", [850, 1200, 3000]),
        (["120,-", "₱7"], ";", "1", [120, 7]),
        (["1,23,456.5", "1'000", ".5", "1E3"], ",", "1", [123456.5, 1000, 0.5, 1000]),
        ([f"{n} day" + "s" * (n != 1) for n in range(12)], ",", "1", list(range(12))),
    ],
)
def test_numbers_are_right_or_refused_as_ambiguous(cells, delimiter, beside, numbers, tmp_path):
    def read(**types):
        return with_column(cells, tmp_path, delimiter, types, y=beside).context[:][:, 0].tolist()

    if numbers is not None:
        assert read() == numbers
        return
    with pytest.raises(tal.InputError, match=r"row 2: x is .* decimals or thousands"):
        read()
    assert {read(x="decimal_point")[0] / read(x="decimal_comma")[0]} < {0.001, 1000}


def test_units_do_not_mix():
    amounts = [f"{n} kg" for n in range(1, 20)]
    for cells in (
        [*amounts, "500 g"],
        [*amounts, "500"],
        [*range(20), "2 million"],
        ["$5", "$6", "€7"],
        ["15%", "20", "35%", "5"],
        [*(f"{n}.5M" for n in range(20)), *map(str, range(850, 860))],
    ):
        with pytest.raises(tal.InputError, match="another unit"):
            with_column(cells)
    assert served(with_column(amounts), ["3 kg"]) == served(with_column(amounts), [3]) == [3]
    with pytest.raises(tal.InputError, match="unit in training was kg"):
        served(with_column(amounts), ["3 lb"])


@pytest.mark.parametrize(
    "cells",
    [
        *(["3G", "4G"], ["18-24", "10-12"], ["Dec", "May"], ["1.2.3", "2"]),
        [f"store {n}" for n in range(20)],
        [f"{n}{'AB'[n % 2]}" for n in range(20)],
    ],
)
def test_text_with_digits_or_months_stays_text(cells):
    assert with_column(cells).context.columns[0].categories == sorted(cells)


def test_codes_are_categories(tmp_path):
    codes = ["10115", "90210", "90210"]
    frame = pd.DataFrame({"x": codes, "action": "a", "reward": 0})
    frame.to_parquet(tmp_path / "log.parquet")
    for log in (
        with_column(["01067", *codes[1:]], tmp_path),
        with_column(codes),
        with_column(pd.Categorical(map(int, codes))),
        with_column(codes, tmp_path, types={"X": "category"}),
        read_log(tmp_path / "log.parquet", Names()),
        read_log(frame.astype({"x": int}).rename(columns={"x": "Post code"}), Names()),
    ):
        assert log.context[:].tolist() == [[1, 0], [0, 1], [0, 1]]
    assert served(with_column(["01067", "90210"], tmp_path), [1067, "01067", 90210]) == [1, 1, 0]
    assert with_column(codes, types={"x": "number"}).context[:1].tolist() == [[10115]]
    assert with_column(codes, types={"x": "ignore"}).context.shape == (3, 0)


def test_arms_that_are_prices_have_one_set_of_names(tmp_path):
    (path := tmp_path / "log.csv").write_text("action,reward\n9.90,1\n15.00,0\n4.99,0\n")
    (german := tmp_path / "de.csv").write_text("action;reward\n9,90;1\n15,00;0\n4,99;0\n")
    for source in (path, german, pd.read_csv(path), pd.read_csv(path).astype("float32")):
        for known in ((), [4.99, 9.9, 15]):
            log = read_log(source, Names(), known)
            assert log.arms == [4.99, 9.9, 15] and log.actions.tolist() == [1, 2, 0]
    path.write_text("action,reward\n1.10,1\n1.1,0\n")
    assert read_log(path, Names()).arms == ["1.1", "1.10"]


def test_other_formats_and_data_frames_read_the_same(tmp_path):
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
    frame.to_json(tmp_path / "log.jsonl", orient="records", lines=True)
    frame.to_json(tmp_path / "log.json.gz", orient="records")
    for suffix in ("gz", "bz2", "zip", "xz"):
        frame.to_csv(tmp_path / f"log.csv.{suffix}", index=False)
    with pd.ExcelWriter(tmp_path / "log.xlsx") as book:
        pd.DataFrame(["Notes"]).to_excel(book, sheet_name="Cover")
        frame.to_excel(book, sheet_name="Log", startrow=2, index=False)
        book.sheets["Log"]["D6"].data_type = "s"  # or "=1+1" would be a formula
    for source in (frame, *tmp_path.iterdir()):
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
        ("x;action;reward\n1,234;a;0\n5;b;1\n", "row 2: x is '1,234'. Its mark may"),
        ("x,action,reward\n" + "".join(f"{n}.5,a,0\n" for n in range(20)) + "1O,b,1", "row 22: x"),
        ("spend;action;reward\n292 €;a;1\n2.197 €;b;0\n", "row 3: spend is '2.197 €'. Its mark"),
        ("", "is empty"),
        (",x,arm,click\n0,1,a,0\n", "it begins with 'x', 'arm' and 'click'"),
        ('x,action,reward\na,a,0\n"b,a,1\nc,b,0\n"d,b,1\n', "row 3: x is 'b,a,1"),
        ("episode,x,action,reward\n0,1,a,0\n0,2,b,1\n1,1,a,0\n", "column episode, "),
        ("t,Episode_ID,action,reward\n0,0,a,0\n0,1,b,1\n1,0,a,0\n", "holds episodes"),
        ("done,action,reward\nfalse,a,0\ntrue,b,1\n", "holds episodes"),
        (CLEAN.splitlines()[0], "at least 2 rows"),
    ],
)
def test_a_fault_is_reported_with_its_place(text, message, tmp_path):
    (tmp_path / "log.csv").write_text(text, "utf-8")
    with pytest.raises(tal.InputError, match=re.escape(message)):
        read_log(tmp_path / "log.csv", Names())


def test_what_only_resembles_a_fault_is_read(tmp_path):
    text = 'episode,"price, net",size (kg),action,reward\n1,1,"a,\nb",a,0\n2,2,c,b,1\n1,3,c,a,0\n'
    (path := tmp_path / "log.csv").write_text(text)
    assert read_log(path, Names()).context.shape == (3, 4)
    log = read_log(path, Names(features=["price", "net", "size (kg"]))  # as a flag is split
    assert [column.name for column in log.context.columns] == ["price, net", "size (kg)"]
    assert with_column([1, 2], types={"episode": "ignore"}, episode=0).context.shape == (2, 1)


@pytest.mark.parametrize(
    "encoding, words",
    [
        *(("cp1252", x) for x in ("£5 off|£10 off", "é|à", "España|Málaga", "Forlì|Cefalù", "été")),
        *((x, "Москва|Казань") for x in ("cp1251", "koi8-r")),
        ("cp1250", "Łódź|Kraków|Poznań"),
        ("cp1253", "Αθήνα"),
        ("cp1254", "İstanbul|Muğla|Eskişehir"),
    ],
)
def test_windows_1252_is_read_and_other_code_pages_are_refused(encoding, words, tmp_path):
    rows = "".join(f"{word},1\n" for word in words.split("|")) * 300
    (path := tmp_path / "log.csv").write_text("action,reward\n" + rows, encoding)
    if encoding == "cp1252":
        assert read_log(path, Names()).arms == sorted(words.split("|"))
        return
    with pytest.raises(tal.InputError, match="Save it as UTF-8"):
        read_log(path, Names())


def test_a_column_of_lists_is_named():
    for cells in ([[1, 2], [3]], [np.ones(2), np.ones(2)]):
        with pytest.raises(tal.InputError, match=r"row 1: x is '\[1.*'. A cell must hold one"):
            with_column(cells)


def test_a_data_frame_of_nothing_but_text_declares_no_types():
    frame = pd.DataFrame({"x": [3, 40], "action": [1, 2], "reward": 0}).astype(str)
    assert read_log(frame, Names()).context[:].tolist() == [[3], [40]]


DAYS = pd.Series(pd.date_range("2026-12-01", periods=20, unit="ns"))[::-1]
FORMS = ["%F", "%m/%d/%y", "%d.%m.%Y %R", "%Y%m%d", "%d.%m.%y", "%d-%b-%Y", "%b %d, %Y", "%Y-%m"]
FORMS += ["%d%m%Y", "%y%m%d", "%d%b%Y", "%d déc. %Y", "%Y年%m月%d日"]


@pytest.mark.parametrize(
    "days",
    [
        *(DAYS.dt.strftime(form) for form in FORMS),
        DAYS.dt.strftime("%F").mask(DAYS.dt.day < 9, "NULL"),
        DAYS.astype(int) // 10**9,
        DAYS.astype(int) / 10**6 + 0.5,
        DAYS.dt.day + 46_356,
        DAYS,
        DAYS.dt.tz_localize("UTC"),
        DAYS.dt.date,
    ],
)
def test_dates_are_left_out(days, tmp_path):
    for log in (with_column(days), with_column(days, tmp_path)):
        assert not log.context.columns and "x looks like" in log.warnings[0]


def test_ids_and_columns_that_give_the_reward_away_are_named():
    random = np.random.default_rng(0)
    reward = random.random(1000) < 0.03
    frame = pd.DataFrame(
        {
            "action": random.integers(3, size=1000),
            "reward": reward,
            "income": np.sort(random.integers(10**6, size=1000)),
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
    assert found == [f"{name} looks" for name in sorted(frame.columns[4:7])] + [
        f"{name} gives" for name in sorted(frame.columns[7:])
    ]
    assert log.readings["email"] == "left out" and log.readings["income"] == "numbers"
    assert read_log(frame, Names(features=["row"])).context.shape == (1000, 1)


@pytest.mark.parametrize("column", ["action", "page"])
def test_too_many_arms_or_categories_are_refused_with_the_limit(column):
    frame = pd.DataFrame({"action": "a", "page": "b", "reward": np.arange(6000) % 2})
    frame[column] = [f"n{row % 2000}" for row in range(6000)]
    with pytest.raises(tal.InputError, match=f"{column} has 2,000 .* the limit is 1,000"):
        read_log(frame, Names())


def test_categories_are_not_all_one_hot_at_once():
    rows = np.arange(30_000)
    frame = pd.DataFrame({"x": pd.Categorical(rows % 300), "action": rows % 7 % 2, "reward": 0})
    tracemalloc.start()
    log, rule = read_log(frame, Names()), tal.Bandit("lints", 2, features=300).campaign.rule
    rule.learn(log.evidence())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert rule.arrays["moments"][:, 0, 0].sum() == 30_000 and peak < 30_000 * 300 * 8


@pytest.mark.parametrize("cells", [["1.1", "1.10", "1.2"], ["1E2", "2E1"], ["2K", "4K"]])
def test_versions_and_codes_in_a_file_are_categories(cells, tmp_path):
    assert with_column(cells, tmp_path).context.columns[0].categories == cells


@pytest.mark.parametrize("word", ["?", "Unknown"])
def test_a_word_among_many_numbers_is_an_empty_cell(word, tmp_path):
    log = with_column([*range(20, 41), *[word] * 9], tmp_path)
    assert log.context[:][[0, -1]].tolist() == [[20, 0], [30, 1]]
    assert served(log, [word.lower(), 25]) == [30, 25]
    with pytest.raises(tal.InputError, match="of numbers"):
        served(log, ["old"])


def test_small_numbers_are_no_times_whatever_their_name():
    frame = pd.DataFrame({"items_looked_at": [3, 0, 7], "days_since_signup_date": [90, 4, 200]})
    log = read_log(frame.assign(date=[1, 2, 3], action="a", reward=0), Names())
    assert log.context[:1].tolist() == [[90, 3]]


def test_an_extreme_cell_counts_as_the_largest_of_the_others():
    amounts = np.random.default_rng(0).uniform(200, 3200, 300)
    for extreme in ([999_999], [-1e9] * 30):
        features = with_column([*amounts, *extreme]).context[:][:, 0]
        assert (features[:300] == amounts).all() and np.ptp(features) == np.ptp(amounts)
    skewed = np.random.default_rng(0).lognormal(size=3000)
    assert (with_column(skewed).context[:][:, 0] == skewed).all()


def test_a_named_index_is_a_column(tmp_path):
    frame = pd.DataFrame({"region": ["N", "S"], "action": ["a", "b"], "reward": 0})
    frame.set_index(["region", "action"]).to_parquet(tmp_path / "log.parquet")
    for source in (frame.set_index("region"), tmp_path / "log.parquet"):
        assert read_log(source, Names()).context[:].tolist() == [[1, 0], [0, 1]]


def pulls(**columns):
    random = np.random.default_rng(0)
    drawn = {"action": random.choice(["a", "b"], 1000), "reward": random.integers(2, size=1000)}
    return pd.DataFrame(drawn | columns)


ROWS, WALK = np.arange(1000), np.random.default_rng(1).normal(size=1001).cumsum()


@pytest.mark.parametrize(
    "columns, named",
    [
        ({"session": ROWS // 20, "t": ROWS % 20}, "session"),
        ({"who": [f"p{n}" for n in ROWS % 8], "move": 1 + ROWS // 8}, "move"),
        ({"k": ROWS % 50, "over": ROWS % 50 == 49}, "k"),
        ({"here": WALK[:-1], "there": WALK[1:]}, "there"),
    ],
)
def test_episodes_are_known_by_their_structure(columns, named):
    with pytest.raises(tal.InputError, match=f"column {named}, .* holds episodes"):
        read_log(pulls(**columns), Names())
    read_log(pulls(**columns), Names(types={named: "ignore"}))
    read_log(pulls(store=ROWS % 50, sent=DAYS.repeat(50).to_numpy()), Names())
    read_log(pulls(request=ROWS // 5, position=ROWS % 5), Names())
    read_log(pulls(day=ROWS // 24, hour=ROWS % 24, start=ROWS, end=ROWS + 1), Names())


def test_a_spreadsheet_s_sums_are_no_pulls():
    log = pulls(propensity=0.5)
    rewards = [log["reward"].sum(), log["reward"].mean(), 1]
    below = pd.DataFrame({"action": ["Gesamt", "Mittel", "rare"], "reward": rewards})
    found = read_log(pd.concat([log, below.assign(propensity=1)]), Names())
    assert found.arms == ["a", "b", "rare"] and len(found.rewards) == 1001


@pytest.mark.parametrize("factor", [100, 0.01, np.nan])
def test_a_column_that_has_plainly_changed_is_named(factor):
    first = pulls(amount=np.random.default_rng(1).uniform(200, 3200, 1000))
    columns, later = read_log(first, Names()).context.columns, first[500:]
    assert not encode(columns, as_table(later.assign(amount=later.amount * 2), "context"))[1]
    later = later.assign(amount=later.amount * factor)
    assert "in training" in encode(columns, as_table(later, "context"))[1]["amount"]
    with pytest.raises(tal.InputError, match=r"amount is .* in training"):
        read_log(later, Names(), columns=columns)
    read_log(later, Names(types={"amount": "number"}), columns=columns)


def test_what_could_be_context_or_not_is_refused_until_it_has_a_type():
    random = np.random.default_rng(1)
    ratings = pulls(impressions=random.integers(5, 90, 1000), reward=random.integers(1, 6, 1000))
    steered = pulls().assign(segment=lambda x: (x["action"] == "a") ^ (ROWS < 3))
    for frame, name in ((ratings, "impressions"), (steered, "segment")):
        with pytest.raises(tal.InputError, match=f'column_types="{{{name}'):
            read_log(frame, Names())
        assert read_log(frame, Names(types={name: "number"})).context.shape == (1000, 1)
    clicks = ratings.assign(reward=random.binomial(ratings["impressions"], 0.05))
    assert read_log(clicks, Names()).counts.sum() == ratings["impressions"].sum()
