import json
from pathlib import Path

import pandas as pd
import pytest

from dpparty.errors import InputError
from dpparty.study.load import load_study
from dpparty.toolbox import rows_at_risk, scan

ADULT_STUDY = Path(__file__).parents[2] / "examples" / "adult" / "study.toml"


def test_adult_gives_the_slides_results(shared_data, tmp_path):
    names = [column.name for column in load_study(ADULT_STUDY).columns]
    source = tmp_path / "adult.toml"
    source.write_text(
        f"path = '{shared_data}/adult/adult.data'\nheader = {json.dumps([*names, 'income'])}"
    )
    result = scan(source, 3, columns=names)
    unsafe = {found.columns: found for found in result.unsafe}
    assert (result.rows, result.complete) == (32_561, True)
    assert [len(columns) for columns in unsafe] == [1] * 6 + [2] * 21
    assert {("age",), ("hours-per-week",), ("native-country",)} < set(unsafe)
    assert unsafe["workclass", "sex"].rarest[0].values == ("Never-worked", "Female")
    assert unsafe["workclass", "sex"].rows_at_risk == 2
    assert ("Armed-Forces", "Black") in [
        rare.values for rare in unsafe["occupation", "race"].rarest
    ]
    assert [safe.columns for safe in result.safe if len(safe.columns) > 2] == [
        ("education", "education-num", "sex")
    ]


def test_an_empty_cell_is_a_value_and_the_rows_can_be_listed():
    table = pd.DataFrame({"age": [30, 30, None, 41, 41, 7], "sex": list("FFFMMM")})
    result = scan(table, 2)
    [found] = result.unsafe
    assert [rare.values for rare in found.rarest] == [(None,), ("7",)]
    assert (found.rows_at_risk, result.rows_at_risk, result.safe[0].columns) == (2, 2, ("sex",))
    assert rows_at_risk(table, 2, ["age"]).index.tolist() == [2, 5]


def test_a_study_shows_the_first_safe_level(tmp_path):
    (tmp_path / "job.csv").write_text(
        "nurse;Care;Health;*\nmidwife;Care;Health;*\nchemist;Lab;Health;*\n"
        "judge;Court;Law;*\nclerk;Court;Law;*\n"
    )
    (tmp_path / "study.toml").write_text(
        "name = 's'\ntarget = 'ill'\n[person]\none_row_each = true\n"
        "[columns.job]\nhierarchy = 'job.csv'\n"
        "[columns.age]\nrange = [0, 99]\nsplits = [20, 40, 60]\n"
        "[columns.code]\ngroups = { A = ['1*'], B = ['2*', '3'] }\n"
        "[columns.sex]\nvalues = ['F', 'M']\n[columns.ill]\nvalues = ['y', 'n']\n"
    )
    table = pd.DataFrame(
        {
            "name": list("abcdef"),
            "job": ["nurse", "midwife", "chemist", "judge", "clerk", "clerk"],
            "age": [5, 25, 26, 45, 65, 66],
            "code": ["1a", "1b", "1c", "2a", "2b", "2b"],
            "sex": ["F"] * 5 + [None],
            "ill": list("yyynnn"),
        }
    )
    result = scan(table, 2, study=tmp_path / "study.toml")
    assert "name" not in result.columns
    assert {
        found.column: ([level.rows_at_risk for level in found.levels], found.safe_groups)
        for found in result.levels
    } == {
        "job": ([4, 1, 0, 0], ["{Health}", "{Law}"]),
        "age": ([6, 2, 0, 0], ["(-inf,40)", "[40,inf)"]),
        "code": ([4, 0, 0, 0], ["{A}", "{2*}"]),
        "sex": ([1, 0], ["*"]),
    }
    assert [found.safe_level for found in result.levels] == [2, 2, 1, 1]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"k": 1}, "at least 2"),
        ({"k": 2, "columns": ["agee"]}, "no column 'agee'.*'age'"),
        ({"k": 2, "columns": ["age", "age"]}, "twice"),
        ({"k": 2, "columns": ["visits"]}, "holds lists"),
    ],
)
def test_bad_arguments_are_named(arguments, cause):
    with pytest.raises(InputError, match=cause):
        scan(pd.DataFrame({"age": [1, 2], "visits": [[1], [2]]}), **arguments)
