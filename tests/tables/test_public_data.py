"""The public tables read as they are published."""

import runpy
from pathlib import Path

import pytest

from dpparty.study.load import load_study
from dpparty.tables.check import check_table
from dpparty.tables.draft import draft_study
from tests.tables.clinic import source, study_from

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize(
    ("file", "settings", "rich", "rows"),
    [
        ("adult.data", "", 7841, 32561),
        (
            "adult.test",
            'skip = 1\ncolumns.income.map = { "<=50K." = "<=50K", ">50K." = ">50K" }',
            3846,
            16281,
        ),
    ],
)
def test_adult(shared_data, tmp_path, file, settings, rich, rows):
    study = load_study(EXAMPLES / "adult" / "study.toml")
    header = [*(column.name for column in study.columns), "income"]
    table = source(tmp_path, f"header = {header}\n{settings}", shared_data / "adult" / file)
    report = check_table(study, table)
    assert (report.problems.all(), report.rows, report.counts["income"][">50K"]) == ([], rows, rich)


@pytest.mark.parametrize(
    ("file", "target", "rows"),
    [
        ("bank/bank-full.csv", "y", 45211),
        ("arx/adult.csv", "salary-class", 30162),
        ("arx/test2.csv", "Disease", 9),
        ("watch/features.csv", "exercise", None),
        pytest.param(
            "diabetes130/diabetic_data.csv.gz", "readmitted", 101766, marks=pytest.mark.slow
        ),
    ],
)
def test_a_table_fits_its_own_draft(shared_data, tmp_path, file, target, rows):
    path = shared_data / file
    report = check_table(study_from(tmp_path, draft_study(path, target, None)), path)
    assert (report.problems.all(), report.warnings) == ([], [])
    assert report.rows == (rows or len(path.read_text().splitlines()) - 1)


@pytest.mark.slow
def test_the_diabetes_owners_add_up_to_the_published_table(shared_data, tmp_path):
    file = shared_data / "diabetes130" / "diabetic_data.csv.gz"
    runpy.run_path(str(EXAMPLES / "diabetes" / "deal.py"))["deal"](file, tmp_path)
    study = load_study(EXAMPLES / "diabetes" / "study.toml")
    uncapped = study.model_copy(update={"person": study.person.model_copy(update={"max_rows": 99})})
    whole = check_table(uncapped, file)
    parts = [check_table(uncapped, tmp_path / name) for name in ("a.csv", "b.toml", "test.csv")]
    assert (whole.rows, whole.people, sum(part.people for part in parts)) == (101766, 71518, 71518)
    for name, counts in whole.counts.items():
        assert counts == {v: sum(part.counts[name][v] for part in parts) for v in counts}
