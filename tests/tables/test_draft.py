import pytest

from dpparty.errors import InputError
from dpparty.tables.check import check_table
from dpparty.tables.draft import draft_study
from tests.tables.clinic import HEADER, as_text, csv_text, make_rows, study_from, write


def test_a_draft_loads_and_fits_its_sample(tmp_path):
    rows = [
        [
            *row[:1],
            row[1] or "NA",
            *row[2:],
            n,
            f"text {n}",
            'a"\\\x1b' * (n % 2),
            "3/4/2020",
            n % 2,
        ]
        for n, row in enumerate(as_text(make_rows()))
    ]
    header = [*HEADER, "visit_id", "remark", 'odd "name".x', "paid", "estimate"]
    sample = write(tmp_path, csv_text(rows, header), "My sample.csv")
    text = draft_study(sample, "outcome", "patient")
    study = study_from(tmp_path, text)
    assert (study.name, study.reviewed, study.person.id) == ("My-sample", False, "patient")
    assert {column.name: column.kind for column in study.columns} == {
        "age": "number",
        "cost": "number",
        "seen": "date",
        **dict.fromkeys(["ward", "diagnosis", "note", 'odd "name".x'], "category"),
    }
    assert study.columns[0].missing == ("NA",)
    assert {"None", "007", "7"} <= set(study.columns[3].names)
    assert (text.count("is left out"), "\x1b" in text) == (4, False)
    report = check_table(study, sample)
    assert (report.problems.all(), report.warnings) == ([], [])


@pytest.mark.parametrize(
    ("target", "message"), [("outcom", "Did you mean 'outcome'"), ("note", "2 to 100 classes")]
)
def test_a_bad_target(tmp_path, target, message):
    with pytest.raises(InputError, match=message):
        draft_study(write(tmp_path, csv_text(as_text(make_rows()))), target, None)
