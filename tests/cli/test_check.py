import json
import sys

import pytest

from dpparty.cli.main import main
from dpparty.study.load import load_study

STUDY = """
name = "s"
target = "outcome"
person.one_row_each = true
columns.age = { range = [0, 100], splits = [40] }
columns.ward.values = ["East", "West"]
columns.outcome.values = ["home", "stay"]
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "study.toml").write_text(STUDY)

    def run(command, table):
        (tmp_path / "t.csv").write_text(table)
        monkeypatch.setattr(sys, "argv", ["dpparty", *command.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


def test_counts_rows_left_out_and_a_warning(run):
    table = "age,ward,outcome\n30,east,home\n400,East,stay\n50,,stay\n20,West,\n"
    status, out, error = run("check study.toml t.csv", table)
    assert status == 0
    assert "ward\n  2  East\n  0  West\n  1  (missing)\n" in out
    assert out.endswith("Rows kept: 3. Left out: 1 with no target.\n")
    assert error.startswith("warning: column 'age': 1 row (25%) outside the range 0 to 100")
    report = json.loads(run("check study.toml t.csv --json", table)[1])
    assert report["rows"] == 3
    assert report["counts"]["age"] == {"(-inf,40)": 1, "[40,inf)": 2, "(missing)": 0}
    assert report["counts"]["outcome"] == {"home": 1, "stay": 2}


def test_all_problems_at_once(run):
    table = "Title\nage,ward,result\n" + "1,Eastt,home\n" * 7 + "\nold,West,home\n1,West\n"
    assert run("check study.toml t.csv", table) == (
        2,
        "",
        "error: t.csv has 4 problems:\n"
        "  there is no column 'outcome'. If it has another name, give that in a source file as "
        'from = "NAME".\n'
        "  line 12: the row has 2 of the header's 3 fields. Check its quotes and separators "
        "(','; a source file can set `delimiter`).\n"
        "  column 'age', line 11: 'old' is not a number. If it means missing, add it to the "
        "study's `missing` list.\n"
        "  column 'ward', lines 3, 4, 5, 6, 7 and 2 more: 'Eastt' is not listed in the study. "
        "Did you mean 'East'?\n",
    )


def test_a_flood_of_problems_stays_short_and_adds_up(run):
    table = "age,ward,outcome\n" + "".join(f"1,w{n},home\n" for n in range(500))
    status, out, error = run("check study.toml t.csv --json", table)
    report = json.loads(out)
    assert (status, len(error.splitlines())) == (2, 22)
    assert sum(problem["rows"] for problem in report["problems"]) == 500
    assert report["left_out"]["problems"] == 500


def test_a_draft_warns_and_overwrites_nothing(run, tmp_path):
    table = "age,outcome\n30,home\n44,stay\n51,home\n"
    status, _, error = run("study draft t.csv --out draft.toml", table)
    assert (status, "they leak" in error) == (0, True)
    assert not load_study(tmp_path / "draft.toml").reviewed
    assert run("check draft.toml t.csv", table)[0] == 0
    assert run("study draft t.csv --out study.toml", table)[0] == 2
    assert (tmp_path / "study.toml").read_text() == STUDY


@pytest.mark.parametrize(("first", "kind"), [("t.csv", "table"), ("source.toml", "source file")])
def test_swapped_arguments_are_named(run, tmp_path, first, kind):
    (tmp_path / "source.toml").write_text('path = "t.csv"')
    status, _, error = run(f"check {first} study.toml", "age,ward,outcome\n")
    assert status == 2
    assert f"{first}: this is a {kind}, where a study is expected. Check the order" in error


def test_a_table_with_no_rows_gets_a_warning(run):
    assert run("check study.toml t.csv", "age,ward,outcome\n") == (
        0,
        "Rows kept: 0. Left out: none.\n",
        "warning: the table has no rows.\n",
    )


def test_intervals_keep_their_order_and_empty_ones_are_not_shown(run, tmp_path):
    (tmp_path / "study.toml").write_text(STUDY.replace("[0, 100], splits = [40]", "[0, 30000]"))
    table = "age,ward,outcome\n3,East,home\n" + "450,East,home\n" * 2
    assert run("check study.toml t.csv", table)[1].startswith("age\n  1  [3,4)\n  2  [400,500)\n\n")


@pytest.mark.parametrize("form", ["%d.%m.%Y", "%-d/%-m/%Y"])
def test_a_draft_reads_dates_in_the_sources_format(run, tmp_path, form):
    (tmp_path / "source.toml").write_text(f'path = "t.csv"\ndate_format = "{form}"')
    table = "seen;ward;outcome\n31.01.2022;East;home\n02.03.2024;West;stay\n"
    out = run("study draft source.toml", table)[1]
    assert "[columns.seen]\nrange = [2022-01-01, 2024-12-31]\n" in out
    assert '[columns.ward]\nvalues = ["East", "West"]\n' in out


def test_no_summary_in_the_list_of_commands_is_cut_short(run):
    assert "...\n" not in run("--help", "")[1].partition("Commands:")[2]


def test_json_is_plain_ascii_so_that_any_terminal_keeps_it_valid(run, tmp_path):
    (tmp_path / "study.toml").write_text(STUDY.replace("East", "Été"))
    status, out, _ = run("check study.toml t.csv --json", "age,ward,outcome\n5,Été,home\n")
    assert status == 0 and out.isascii()
    assert "Été" in str(json.loads(out)["counts"])


def test_a_folder_that_is_not_parquet_gets_a_short_message(run):
    status, _, err = run("check study.toml .", "age,ward,outcome\n")
    assert status == 2
    assert "a folder must hold Parquet files alone" in err


def test_a_draft_of_a_long_table_covers_its_rarest_extreme(run, tmp_path):
    rows = "".join(f"{90_000 if n == 7 else n % 500},{n % 2}\n" for n in range(60_000))
    assert run("study draft t.csv --out draft.toml", "pay,outcome\n" + rows)[0] == 0
    assert "range = [0, 90000]" in (tmp_path / "draft.toml").read_text()
