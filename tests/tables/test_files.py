import csv
import gzip

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dpparty.errors import InputError
from dpparty.tables import delimited, readers
from dpparty.tables.check import check_table
from dpparty.tables.problems import Problems
from dpparty.tables.source import Source
from tests.tables.clinic import HEADER, as_text, assert_reads_as, csv_text, make_rows, source, write

ROWS = make_rows()
TEXT = as_text(ROWS)
CLEAN = csv_text(TEXT)


def each_cell(change):
    return [list(map(change, row)) for row in [HEADER, *TEXT]]


def padded_quotes(cell):
    return ' "' + cell.replace('"', '""') + '" '


SAVED = {
    "clean": CLEAN,
    "semicolons": csv_text(TEXT, delimiter=";"),
    "tabs": csv_text(TEXT, delimiter="\t"),
    "pipes": csv_text(TEXT, delimiter="|"),
    "byte order mark and CRLF": "\ufeff" + csv_text(TEXT, lineterminator="\r\n"),
    "CR": csv_text(TEXT, lineterminator="\r"),
    "no last line end": CLEAN.rstrip(),
    "all quoted": csv_text(TEXT, quoting=csv.QUOTE_ALL),
    "padding": csv_text(each_cell(" {}  ".format), None),
    "padded quotes": "\n".join(map(",".join, each_cell(padded_quotes))),
    "capitals": csv_text(each_cell(str.upper), None),
    "blank rows": "\n" + CLEAN.replace("seen\n", "seen\n\n,,,,,,,\n"),
    "rows of spaces": CLEAN.replace("seen\n", "seen\n  \n, ,\n"),
    "title": 'sep=;\nVisits by age, "ward;;\n;;\n' + csv_text(TEXT, delimiter=";"),
    "trailing separators": CLEAN.replace("seen\n", "seen,,\n"),
    "index column": csv_text([[n, *row] for n, row in enumerate(TEXT)], ["", *HEADER]),
    "other order": csv_text([row[::-1] for row in TEXT], HEADER[::-1]),
    "notes of two lines": CLEAN.replace("seen\n", '"one,\ntwo"\n'),
    "a quote inside a note": CLEAN.replace("seen\n", "5' 3\" tall\n"),
    "3.0 for 3": csv_text([[f"{c}.0" if c in ("3", "18", "428") else c for c in r] for r in TEXT]),
}


@pytest.mark.parametrize("form", SAVED)
def test_csv_as_people_save_it(study, tmp_path, form):
    assert_reads_as(study, write(tmp_path, SAVED[form]), ROWS)


def test_gzip(study, tmp_path):
    (tmp_path / "t.tsv.gz").write_bytes(gzip.compress(SAVED["tabs"].encode()))
    assert_reads_as(study, tmp_path / "t.tsv.gz", ROWS)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_needs_its_setting(study, tmp_path, encoding):
    path = write(tmp_path, CLEAN, encoding=encoding)
    with pytest.raises(InputError, match='encoding = "cp1252"'):
        check_table(study, path)
    assert_reads_as(study, source(tmp_path, f'encoding = "{encoding}"'), ROWS)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-32"])
def test_a_wrong_encoding_setting(study, tmp_path, encoding):
    write(tmp_path, CLEAN)
    with pytest.raises(InputError, match=f"line 1: this is not {encoding} text"):
        check_table(study, source(tmp_path, f'encoding = "{encoding}"'))


def test_a_file_with_no_header(study, tmp_path):
    path = write(tmp_path, "junk\n" + csv_text(TEXT, None, delimiter=";"))
    with pytest.raises(InputError, match=r"header = \[...\]"):
        check_table(study, path).raise_problems()
    settings = f"header = {[*HEADER[:1], 'years', *HEADER[2:]]}\nskip = 1\n"
    renamed = '[columns.age]\nfrom = "years"'
    with pytest.raises(InputError, match="`delimiter`"):
        check_table(study, source(tmp_path, settings + renamed)).raise_problems()
    assert_reads_as(study, source(tmp_path, f'{settings}delimiter = ";"\n{renamed}'), ROWS)


def test_a_table_with_no_rows_is_valid(study, tmp_path):
    assert_reads_as(study, write(tmp_path, csv_text([])), [])
    pd.DataFrame(columns=HEADER).to_parquet(tmp_path / "t.parquet")
    assert_reads_as(study, tmp_path / "t.parquet", [])


@pytest.mark.parametrize(
    ("notes", "lines"),
    [
        ({3: '"open'}, [3]),
        ({3: '"open', 6: '"again'}, [3, 6]),
        ({3: '"open', 6: 'closed"'}, [3]),
        ({4: "one,more"}, [4]),
    ],
)
def test_a_broken_line_costs_no_other(study, tmp_path, notes, lines):
    text = [f"p,1,1,2020-01-01,3,250,home,{notes.get(line, '')}\n" for line in range(2, 12)]
    report = check_table(study, write(tmp_path, csv_text([]) + "".join(text)))
    assert [problem.lines for problem in report.problems.all()] == [lines]
    assert report.rows == 10 - len(lines)


CELLS = st.text('ab,;"\n é', max_size=4).map(lambda text: f"x{text}x")


@given(st.lists(st.lists(CELLS, min_size=4, max_size=4)), st.integers(1, 60))
def test_both_parsers_agree_across_block_edges(tmp_path_factory, rows, block):
    rows = [[cell.replace('" ', '"') for cell in row] for row in rows]
    path = write(tmp_path_factory.mktemp("blocks"), csv_text(rows, list("abcd")))
    problems = Problems("table", "line")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "_BLOCK_LENGTH", block)
        patch.setattr(delimited, "SEARCHED_LINES", 1)
        with delimited.open_delimited(path, Source(path=""), list("abcd"), problems) as table:
            batches = list(table.read(range(4)))
    read = [[c[i].as_py() for c in b.columns] for b in batches for i in range(len(b.lines))]
    assert (read, problems.all()) == (rows, [])
    starts = [2 + len(csv_text(rows[:n], None).splitlines()) for n in range(len(rows))]
    assert [line for batch in batches for line in batch.lines] == starts


def test_data_frame_and_parquet(study, tmp_path, monkeypatch):
    frame = pd.DataFrame(ROWS, columns=HEADER)
    assert_reads_as(study, frame, ROWS)
    monkeypatch.setattr(readers, "_BATCH_CELLS", 16 * 200)
    frame.to_parquet(tmp_path / "t.parquet", row_group_size=17)
    assert_reads_as(study, tmp_path / "t.parquet", ROWS)
    frame.fillna({"outcome": "?"}).to_parquet(tmp_path / "parts", partition_cols=["outcome"])
    assert_reads_as(study, tmp_path / "parts", ROWS)


def test_a_parquet_folder_name_is_text_whatever_the_others_are(study, tmp_path):
    rows = [["p", 1, 1, None, ward, "250", "home", ""] for ward in ("007", "7", "007")]
    pd.DataFrame(rows, columns=HEADER).to_parquet(tmp_path / "parts", partition_cols=["ward"])
    assert_reads_as(study, tmp_path / "parts", rows)


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_excel(study, tmp_path):
    table = [["Visits"], [], [None, *HEADER], [], *([None, *row] for row in ROWS)]
    path = workbook(tmp_path / "t.xlsx", about=[["age", "in years"]], visits=table)
    assert_reads_as(study, path, ROWS)
    settings = 'decimal = ","\ndate_format = "%d/%m/%Y"'  # typed cells mean what they are
    assert_reads_as(study, source(tmp_path, settings, "t.xlsx"), ROWS)


def test_a_merged_cell_counts_in_each_of_its_rows(study, tmp_path):
    rows = [["p", 40, 1, None, "3", "250", "home", ""] for _ in range(3)]
    book = openpyxl.load_workbook(workbook(tmp_path / "t.xlsx", visits=[HEADER, *rows]))
    book["visits"].merge_cells("B2:B4")
    book.save(tmp_path / "t.xlsx")
    assert_reads_as(study, tmp_path / "t.xlsx", rows)


def test_excel_with_two_fitting_sheets(study, tmp_path):
    bad = [HEADER, [], ["p", "old", 1, None, "3", "250", "home"]]
    path = workbook(tmp_path / "t.xlsx", old=bad, new=[HEADER, *ROWS])
    with pytest.raises(InputError, match=r"'old' or 'new'.*sheet ="):
        check_table(study, path)
    assert_reads_as(study, source(tmp_path, 'sheet = "new"', "t.xlsx"), ROWS)
    with pytest.raises(InputError, match="row 3: 'old' is not a number"):
        check_table(study, source(tmp_path, 'sheet = "old"', "t.xlsx")).raise_problems()
    with pytest.raises(InputError, match="Did you mean 'new'"):
        check_table(study, source(tmp_path, 'sheet = "neww"', "t.xlsx"))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", None, "No such file"),
        ("t.parquet", None, "No such file"),
        ("t.xlsx", None, "No such file"),
        ("t.csv", b"", "empty"),
        ("t.csv", b"a" * 2_000_000, "limit"),
        ("t.csv", CLEAN.replace("note", "Age").replace("age", "AGE").encode(), "'age' twice"),
        ("t.csv.gz", gzip.compress(CLEAN.encode())[:-40], "cannot read"),
        ("t.csv.gz", CLEAN.encode(), "cannot read"),
        ("t.parquet", CLEAN.encode(), "cannot read"),
        ("t.xlsx", CLEAN.encode(), "workbook"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read(study, tmp_path, name, content, message):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        check_table(study, tmp_path / name).raise_problems()
