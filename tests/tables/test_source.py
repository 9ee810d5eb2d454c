import pytest

from dpparty.errors import InputError
from dpparty.tables.check import check_table
from dpparty.tables.source import Origin
from tests.tables.clinic import STUDY, csv_text, source, write


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "either path"),
        ('url_env = "PG"', "either path"),
        ('table = "t"', "either path"),
        ('path = "t.csv"\ndelimeter = ";"', "delimeter: unknown key. Did you mean 'delimiter'"),
        ('path = "t.csv"\n[columns.a]\nform = "b"', "columns.a.form: .*Did you mean 'from'"),
        ('path = "t.csv"\n[columns.a]\nskip = 1', "belongs above"),
        ('path = "t.csv"\ncolumns.a = "b"', r"expected a section, \[columns.a\]"),
        ('path = "t.csv"\nencoding = "rot13"', "encoding: 'rot13' is unknown"),
        ('path = "t.csv"\ndelimiter = ";;"', "one punctuation mark"),
        ('path = "t.csv"\ndecimal = ";"', "decimal: "),
        ('path = "t.csv"\nskip = -1', "skip: "),
        ('path = "t.csv"\ndate_format = "dd/mm/yyyy"', "%d/%m/%Y"),
        ('path = "t.csv"\ndate_format = "%Y-%j"', "%j is not known"),
        ('url_env = "PG"\ntable = "t"\nskip = 1', "`skip` is a setting for files"),
        (STUDY, "this is a study"),
    ],
)
def test_a_bad_source_file(tmp_path, text, message):
    with pytest.raises(InputError, match=f"source.toml: .*{message}"):
        Origin.of(write(tmp_path, text, "source.toml"))


@pytest.mark.parametrize("key", ["url", "url_env"])
def test_a_url_in_the_file_is_refused_and_not_repeated(tmp_path, key):
    text = f'{key} = "postgresql://me:secret@localhost/db"\ntable = "t"'
    with pytest.raises(InputError) as refusal:
        Origin.of(write(tmp_path, text, "source.toml"))
    assert "secret" not in str(refusal.value)


def test_a_source_as_windows_saves_it(tmp_path):
    path = write(tmp_path, "\ufeffpath = 'data\\t.csv'\r\nencoding = 'Windows-1252'\r\n", "S.TOML")
    origin = Origin.of(path)
    assert (origin.data, origin.source.encoding) == (tmp_path / "data" / "t.csv", "cp1252")


def test_a_section_that_the_study_does_not_name(study, tmp_path):
    write(tmp_path, csv_text([]))
    report = check_table(study, source(tmp_path, "[columns.wart]\nmap = {}\n[columns.note]"))
    assert ["Did you mean 'ward'" in problem.cause for problem in report.problems.all()] == [True]
    assert ["[columns.note]" in warning for warning in report.warnings] == [True]
