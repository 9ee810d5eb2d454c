import datetime
import decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from dpparty.errors import InputError
from dpparty.tables.check import check_table
from dpparty.tables.rows import encode_rows
from tests.tables import clinic, spellings


def encode(study, name, values):
    j = [column.name for column in study.columns].index(name)
    return encode_rows(study, pd.DataFrame({name: values}), False, [name]).codes[:, j].tolist()


def encode_file(study, folder, name, values, settings):
    clinic.write(folder, clinic.csv_text([[value] for value in values], [name]))
    j = [column.name for column in study.columns].index(name)
    return encode_rows(study, clinic.source(folder, settings), False, [name]).codes[:, j].tolist()


def test_each_spelling_gets_its_code_or_is_refused(study):
    for j, column in enumerate(study.columns):
        cases = {text: code for at, text, code in spellings.CASES if at == j and code is not None}
        assert encode(study, column.name, list(cases)) == list(cases.values())
    rows, coded = spellings.rows_and_codes()
    report = check_table(study, pd.DataFrame(rows, columns=clinic.HEADER))
    refused = {(problem.column, problem.value) for problem in report.problems.all()}
    assert refused == {
        (study.columns[j].name, text) for j, text, code in spellings.CASES if code is None
    }
    assert report.rows == len(coded)


@settings(max_examples=10)
@given(st.lists(st.floats(-1e60, 1e60) | st.sampled_from([0.7, 100.0, 1234.5]), min_size=1))
@example([np.nextafter(0.7, 0), 0.7, np.nextafter(1234.5, 0)])
def test_the_short_cut_for_plain_numbers_agrees_with_the_query(study, numbers):
    numbers = [float(x) if abs(x) > 1e-200 else 0.0 for x in numbers]
    expected = [sum(x >= point for point in (0.7, 100, 1234.5)) for x in numbers]
    assert encode(study, "cost", numbers) == expected
    assert encode(study, "cost", [repr(x) for x in numbers]) == expected
    assert encode(study, "cost", [f" {x!r} " for x in numbers]) == expected


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("cost", np.array([0.7, np.nan], np.float32), [1, 4]),
        ("cost", [decimal.Decimal("1234.50"), None], [3, 4]),
        ("age", pd.array([18, None], "Int64"), [1, 4]),
        ("age", [18, "40", 65.0, "?", None, 10**30], [1, 2, 3, 4, 4, 3]),
        ("age", [None, None], [4, 4]),
        ("diagnosis", [250.83, 428.0, np.nan], [0, 2, 5]),
        ("diagnosis", pd.Categorical(["428", None], ["x" * 2000, "428"]), [2, 5]),
        ("seen", pd.to_datetime(["2020-04-02 23:59", None]), [1, 4]),
        ("seen", pd.to_datetime(["2020-04-03 00:30+02:00"]), [2]),
        ("seen", [datetime.date(2021, 1, 1), "2020-03-04"], [3, 1]),
        ("seen", [20200304], [1]),
    ],
)
def test_typed_columns(study, name, values, expected):
    assert encode(study, name, values) == expected


@pytest.mark.parametrize(
    ("name", "setting", "cases"),
    [
        ("cost", 'decimal = ","', {"0,7": 1, "1.234": 2, "1.234,5": 3, "1,234": 1}),
        ("cost", 'decimal = "."', {"1,234": 2, "1.234": 1}),
        ("ward", 'decimal = ","', {"3,0": 4}),
        ("seen", 'date_format = "%d/%m/%Y"', {"03/04/2020": 2, "4.3.2020": 1, "2021-01-01": 3}),
        ("seen", 'date_format = "%m/%d/%y %I:%M %p"', {"3/4/20 1:05 PM": 1, "3/4/99 1:05 AM": 0}),
        ("seen", 'date_format = "%B %Y"', {"April 2020": 1, "May 2020": 2}),
        (
            "seen",
            'date_format = "%d/%m/%Y"\n[columns.seen]\ndate_format = "%m%d%Y"',
            {"03042020": 1},
        ),
        ("age", '[columns.age]\nmap = { 999 = "", "[40-50)" = 45 }', {"999.0": 4, "[40-50)": 2}),
        ("ward", '[columns.ward]\nmap = { 7 = "007", nil = "None" }', {"7": 2, "NIL": 0, "3": 4}),
    ],
)
def test_source_settings(study, tmp_path, name, setting, cases):
    assert encode_file(study, tmp_path, name, cases, setting) == list(cases.values())


@pytest.mark.parametrize(
    ("name", "value", "setting", "message"),
    [
        ("cost", "1,234", "", "line 2: '1,234' depends on the decimal mark.*decimal ="),
        ("cost", "0.7", 'decimal = ","', "decimal mark"),
        ("seen", "03/04/2020", "", "date_format ="),
        ("seen", "12/25/2020", 'date_format = "%d/%m/%Y"', "says date_format = '%d/%m/%Y'"),
        ("age", "NA", "", "not a number.*`missing`"),
        ("ward", "Nome", "", "not listed.*Did you mean 'None'"),
        ("ward", "x", '[columns.ward]\nmap = { x = "Nome" }', "maps to 'Nome'.*Did you mean"),
        ("ward", "\x1b[2J", "", r"'\\x1b\[2J'"),
    ],
)
def test_a_refusal_names_the_cause(study, tmp_path, name, value, setting, message):
    with pytest.raises(InputError, match=message):
        encode_file(study, tmp_path, name, [value], setting)


def test_exact_spellings_win_and_an_ambiguous_one_is_refused(tmp_path):
    study = clinic.study_from(tmp_path, clinic.STUDY.replace('"None", "NA"', '"ab", "AB"'))
    assert encode(study, "ward", ["AB", "ab"]) == [1, 0]
    with pytest.raises(InputError, match="'Ab'"):
        encode(study, "ward", ["Ab"])


def test_the_longest_pattern_wins(tmp_path):
    study = clinic.study_from(tmp_path, clinic.STUDY.replace('"410*"', '"250.1*"'))
    assert encode(study, "diagnosis", ["250.13", "250.2"]) == [1, 0]


def test_a_number_can_mean_missing(tmp_path):
    study = clinic.study_from(tmp_path, clinic.STUDY.replace('["?"]', '["-1"]'))
    for values in ([-1, -2], [-1.0, -2.0], ["-1.0", "-2"]):
        assert encode(study, "age", values) == [4, 0]


def test_values_that_pandas_lost_are_restored_or_refused(study, tmp_path):
    with pytest.raises(InputError, match="keep_default_na=False"):
        encode(study, "ward", ["3", None])
    assert encode(study, "ward", ["NA", None]) == [1, 6]
    text = clinic.STUDY.replace(
        'values = ["None", "NA", "007", "7"', 'missing = false\nvalues = ["None", "007"'
    )
    assert encode(clinic.study_from(tmp_path, text), "ward", [7.0, 3.0, np.nan]) == [1, 2, 0]


def test_missing_is_refused_where_the_study_says_so(tmp_path):
    study = clinic.study_from(
        tmp_path, clinic.STUDY.replace("[0, 100]", "[0, 100]\nmissing = false")
    )
    with pytest.raises(InputError, match=r"row 2: .*missing = false"):
        encode(study, "age", [1, None])


def test_rows_stay_in_place_and_the_target_is_optional(study):
    rows = clinic.make_rows()
    frame = pd.DataFrame(rows, columns=clinic.HEADER)
    encoded = encode_rows(study, frame, None)
    kept = encoded.target >= 0
    assert kept.tolist() == [row[6] is not None for row in rows]
    assert np.array_equal(np.c_[encoded.codes, encoded.target][kept], clinic.codes(rows))
    assert encode_rows(study, frame.drop(columns="outcome"), None).target is None
    assert encode_rows(study, frame[[]], False, []).codes.shape == (len(rows), 5)
    with pytest.raises(InputError, match="no column 'outcome'"):
        encode_rows(study, frame.drop(columns="outcome"), True)
