"""Config files as people save them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tf_agents_lite as tal
from tf_agents_lite.config import yaml_files
from tf_agents_lite.experiment import planning

CLEAN = (
    "# café\nalgo: a2c\nlearning_rate: 0.0001\nmax_timesteps: 1000000\nenv_kwargs:\n  arms: 10\n"
)
VALUES = {"algo": "a2c", "learning_rate": 1e-4, "max_timesteps": 10**6, "env_kwargs": {"arms": 10}}


@pytest.fixture
def read(tmp_path):
    def run(content):
        path = tmp_path / "my.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return planning.typed_values("a2c", planning.gather({"config": path}))

    return run


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_encodings_and_line_endings(read, encoding, newline):
    assert read(CLEAN.replace("\n", newline).encode(encoding)) == VALUES


@given(st.text("ab/éß€°привет日本שלום🎲", min_size=1), st.sampled_from(["utf-8", "utf-16-le"]))
def test_a_short_unicode_name_is_never_taken_for_another_encoding(tmp_path, name, encoding):
    path = tmp_path / "my.yaml"
    path.write_bytes(f"algo: a2c\nsave_dir: {name}\n".encode(encoding))
    assert yaml_files.read_settings(path)["save_dir"].value == name


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        ("0.0001", "1e-4"),
        ("0.0001", '"1E-4"'),
        ("1000000", "1e6"),
        ("1000000", "1.0e6"),
        ("1000000", "1_000_000"),
        ("1000000", "'1000000'"),
        ("  arms: 10", "\tarms:\t010"),
        ("algo: a2c", "Algo: A2C  "),
    ],
)
def test_spellings(read, clean, typed):
    assert read(CLEAN.replace(clean, typed)) == VALUES


def test_a_flag_s_mapping_needs_no_space_before_a_list_and_may_hold_empty_text():
    assert yaml_files.parse('{sizes:[1, 2], 5: ""}') == {"sizes": [1, 2], 5: ""}


@pytest.mark.parametrize("text", ["", "\n# nothing\n", "---\n"])
def test_an_empty_file_sets_nothing(read, text):
    assert read(text) == {}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("gamma: 0,99", "comma"),
        ("env_kwargs: {g: 9,81}", "rather than 0,5"),
        ("seed: 1", "seed is given twice"),
        ("gama: 0.9", "Did you mean gamma"),
        ("num_steps: 2.5", "whole number"),
        ("gamma: .nan", "must be a number"),
        ("gamma: [0.9", "not valid YAML"),
        ("gamma: !!python/name:os.getcwd ''", "tags"),
        ("env_kwargs: " + "[" * 5000, "nested more than 16"),
        ("env_kwargs: &a {b: *a}", "aliases expanded"),
    ],
    ids=lambda text: text[:20],
)
def test_what_is_ambiguous_is_refused_with_file_line_and_cause(read, line, message):
    with pytest.raises(tal.InputError, match=rf"my\.yaml, line 2: .*{message}"):
        read(f"seed: 0\n{line}\n")


def test_mixed_indentation_is_refused_at_its_own_line(read):
    with pytest.raises(tal.InputError, match=r"line 4: .*indentation"):
        read("seed: 0\nenv_kwargs:\n\tarms: 4\n  pulls: 5\n")


def test_limits_on_size_and_aliases(read):
    with pytest.raises(tal.InputError, match="256 KiB"):
        read("#" * 300_000)
    levels = [f"  l{n + 1}: &l{n + 1} [{', '.join([f'*l{n}'] * 9)}]" for n in range(12)]
    with pytest.raises(tal.InputError, match="20,000 values"):
        read("\n".join(["env_kwargs:", "  l0: &l0 1", *levels]))


TEXT = st.text(min_size=1) | st.sampled_from(["010", "1e3", "no", "null", "1,5", "a: b", "~"])
SCALARS = TEXT | st.integers(-(10**18), 10**18) | st.floats(allow_nan=False) | st.booleans()


@given(st.dictionaries(TEXT, SCALARS | st.none() | st.lists(SCALARS, max_size=3), max_size=3))
def test_what_we_write_reads_back(values):
    assert yaml_files.parse(yaml_files.dump({"env_kwargs": values})) == {"env_kwargs": values}


def test_odd_keys_nan_and_large_arrays_read_back_from_a_run_s_file(tmp_path):
    kwargs = {"walls": {(1, (2, 3)): 4, True: 5, None: 6, np.int64(7): 8, "on": 9}}
    kwargs |= {"gap": float("nan"), "prices": np.linspace(0, 1, 21_000)}
    path = tmp_path / "config.yaml"
    path.write_text(yaml_files.dump({"env_kwargs": kwargs}))
    found = yaml_files.read_settings(path, is_saved=True)["env_kwargs"].value
    assert found["walls"] == kwargs["walls"] and np.isnan(found["gap"])
    assert found["prices"] == kwargs["prices"].tolist()
    assert found == yaml_files.plain_data(kwargs)  # as a resume compares them
