import numpy as np
import pandas as pd
import pytest

from dpparty.errors import InputError
from dpparty.tables.frames import data_path, read_table
from tests.tables.clinic import source, write

CLEAN = "n,x,code,word,id\n1,0.5,007,None,12345678901234567890\n2,,7,NA,12345678901234567891\n"
EXPECTED = pd.DataFrame(
    {
        "n": [1, 2],
        "x": [0.5, np.nan],
        "code": ["007", "7"],
        "word": ["None", "NA"],
        "id": ["12345678901234567890", "12345678901234567891"],
    }
)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", " ; "),
        "Export, 2024\n\n" + CLEAN,
        "Export;;;;\n;;;;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("\n", ",\r\n"),
    ],
)
def test_only_numbers_become_numbers(tmp_path, text):
    pd.testing.assert_frame_equal(read_table(write(tmp_path, text)), EXPECTED)


def test_an_unnamed_index_column(tmp_path):
    EXPECTED[["n"]].to_csv(tmp_path / "t.csv")
    pd.testing.assert_frame_equal(read_table(tmp_path / "t.csv"), EXPECTED[["n"]])


def test_parquet(tmp_path):
    EXPECTED.to_parquet(tmp_path / "t.parquet")
    pd.testing.assert_frame_equal(read_table(tmp_path / "t.parquet"), EXPECTED)


def test_a_column_that_stays_text_still_follows_the_decimal_setting(tmp_path):
    write(tmp_path, "a;b\n9.500;x\n07;y\n0,5;z\n")
    assert read_table(source(tmp_path, 'decimal = ","'))["a"].tolist() == ["9500", "07", "0.5"]


def test_a_source_file_applies(tmp_path):
    path = write(tmp_path, "a;b\n1,5;M\n1.234,5;?\n")
    with pytest.raises(InputError, match="decimal ="):
        read_table(path)
    table = source(tmp_path, 'decimal = ","\n[columns.sex]\nfrom = "b"\nmap = { m = 1, "?" = "" }')
    expected = pd.DataFrame({"a": [1.5, 1234.5], "sex": [1, np.nan]})
    pd.testing.assert_frame_equal(read_table(table), expected)
    assert data_path(table) == path
