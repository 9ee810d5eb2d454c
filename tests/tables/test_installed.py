import collections
import json
import secrets

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from dpparty.errors import InputError
from dpparty.study.cut import Cut, Split
from dpparty.tables.check import check_table
from dpparty.tables.installed import FILE_NAME, install_table, open_snapshot, probe_table
from tests.tables import clinic
from tests.tables.clinic import HEADER, as_text, assert_counts, codes, csv_text, make_rows, write


def frame(rows):
    return pd.DataFrame(as_text(rows), columns=HEADER)


def visit(patient, age=0, outcome="home"):
    return [patient, age, 0, None, "3", "250", outcome, ""]


def age_counts(study, folder):
    with open_snapshot(study, folder) as snapshot:
        ages = Split(0, study.columns[0].root, (1, 2, 4, 8, 16))
        return snapshot.count_splits(Cut.root(study), [ages])[0][0]


@pytest.fixture(scope="module")
def people(tmp_path_factory):
    return clinic.study_from(tmp_path_factory.mktemp("people"), clinic.PEOPLE)


@settings(max_examples=6)
@given(st.sampled_from([0, 1, 60]), st.integers(0, 1000))
def test_counts_match_plain_python(study, tmp_path_factory, size, seed):
    rows, folder = make_rows(size, seed), tmp_path_factory.mktemp("counts")
    install_table(study, frame(rows), folder)
    with open_snapshot(study, folder) as snapshot:
        assert_counts(study, snapshot, codes(rows), 8, seed)
        assert_counts(study, snapshot, codes(rows), 2, seed + 1)  # back from a distant cut


def test_a_snapshot_outlives_the_file_and_a_new_copy(study, tmp_path):
    rows, folder = make_rows(), tmp_path / "copy"
    install_table(study, write(tmp_path, csv_text(as_text(rows))), folder)
    (tmp_path / "table.csv").unlink()
    with open_snapshot(study, folder) as snapshot:
        install_table(study, frame([visit("p")]), folder)
        assert_counts(study, snapshot, codes(rows), 2)
    assert age_counts(study, folder).sum() == 1


def test_the_copy_is_private_and_holds_only_the_named_columns(study, tmp_path):
    install_table(study, frame([[*visit("marker")[:-1], "marker"]]), folder := tmp_path / "copy")
    assert [path.name for path in folder.iterdir()] == [FILE_NAME]
    assert not (folder.stat().st_mode | (folder / FILE_NAME).stat().st_mode) & 0o077
    assert b"marker" not in (folder / FILE_NAME).read_bytes()


def test_a_refusal_keeps_the_earlier_copy(study, tmp_path):
    install_table(study, frame([visit("p")]), tmp_path)
    with pytest.raises(InputError, match="'old' is not a number"):
        install_table(study, frame([visit("p"), visit("q"), visit("r", "old")]), tmp_path)
    with pytest.raises(InputError, match="reviewed = true"):
        install_table(study.model_copy(update={"reviewed": False}), frame([]), tmp_path)
    assert age_counts(study, tmp_path).sum() == 1


def test_probe_refuses_an_absent_damaged_stale_or_newer_copy(study, people, tmp_path):
    with pytest.raises(InputError, match="absent or damaged"):
        probe_table(study, tmp_path)
    install_table(study, frame([visit("p")]), tmp_path)
    probe_table(study, tmp_path)
    with pytest.raises(InputError, match="another version of the study"):
        probe_table(people, tmp_path)
    path = tmp_path / FILE_NAME
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match="absent or damaged"):
        probe_table(study, tmp_path)
    pa.ipc.new_file(path, pa.schema([], {"dpparty": json.dumps({"format": 2})})).close()
    with pytest.raises(InputError, match="newer dpparty"):
        probe_table(study, tmp_path)


def test_each_person_keeps_at_most_max_rows(people, tmp_path):
    ids = ["a", " a ", "a", "3", "3.0", "3", "007", "7", "7", "", "?"]
    table = frame([*map(visit, ids), visit("007", outcome=None), visit("007", outcome=None)])
    report = check_table(people, table)
    assert (report.rows, report.people) == (2 + 2 + 1 + 2, 4)
    assert report.left_out == {"no_target": 2, "no_person_id": 2, "over_max_rows": 2, "problems": 0}
    install_table(people, table, tmp_path)
    assert age_counts(people, tmp_path).sum() == report.rows


@pytest.mark.parametrize("ids", [("ab1", "AB1"), ("12.1", "12.10")])
def test_ids_that_may_be_one_person_or_two_need_a_setting(people, tmp_path, ids):
    path = write(tmp_path, csv_text(as_text(map(visit, ids * 3))))
    with pytest.raises(InputError, match=r"one person or two.*exact_ids"):
        install_table(people, path, tmp_path)
    for setting, rows in (("true", 4), ("false", 2)):
        install_table(people, clinic.source(tmp_path, f"exact_ids = {setting}"), tmp_path)
        assert age_counts(people, tmp_path).sum() == rows


def test_the_sample_is_uniform_fresh_and_fixed_within_a_release(people, tmp_path):
    rows = [visit(f"p{n}", age) for n in range(3000) for age in (0, 18, 40, 65)]
    install_table(people, frame(rows), tmp_path)
    first, second = (age_counts(people, tmp_path)[:4, 0] for _ in range(2))
    assert first.sum() == 6000
    assert stats.chisquare(first).pvalue > 1e-6
    assert (
        first.tolist() != second.tolist()
        or first.tolist() != age_counts(people, tmp_path)[:4, 0].tolist()
    )
    with open_snapshot(people, tmp_path) as snapshot:
        root, split = Cut.root(people), Split(0, 31, (3, 28))
        by_split = snapshot.count_splits(root, [split])[0][0]
        assert np.array_equal(by_split, snapshot.count(root.apply(split)))


def test_one_more_person_changes_nobody_elses_sample(people, tmp_path, monkeypatch):
    monkeypatch.setattr(secrets, "token_hex", lambda _: "one key")
    rows = [visit(f"p{n}", age) for n in range(200) for age in (0, 18, 40, 65)]
    install_table(people, frame(rows), tmp_path)
    before = age_counts(people, tmp_path)
    install_table(people, frame([*[visit("new", 0, "stay")] * 9, *rows[::-1]]), tmp_path)
    change = age_counts(people, tmp_path) - before
    assert (change[0, 1], np.count_nonzero(change)) == (2, 1)


def test_more_columns_than_numpy_has_axes(tmp_path):
    sections = "".join(f"[columns.x{j}]\nrange = [0, 1]\nsplits = [1]\n" for j in range(70))
    study = clinic.study_from(
        tmp_path,
        clinic.STUDY.partition("[columns")[0] + sections + "[columns.outcome]\nvalues = [0, 1]",
    )
    table = pd.DataFrame(np.random.default_rng(0).integers(0, 2, (50, 71)))
    table.columns = [*(f"x{j}" for j in range(70)), "outcome"]
    install_table(study, table, tmp_path)
    with open_snapshot(study, tmp_path) as snapshot:
        cut = Cut.root(study).apply(Split(69, 7, (1, 6)))
        found = snapshot.count_splits(cut, [Split(3, 7, (1, 6))])[0]
    expected = collections.Counter(zip(table.x69, table.x3, table.outcome, strict=True))
    assert dict(np.ndenumerate(found)) == expected
