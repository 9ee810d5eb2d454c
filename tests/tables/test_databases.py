"""The same tests on a real PostgreSQL and a real local Spark."""

import json
import threading
import traceback

import numpy as np
import pandas as pd
import pytest

from dpparty.errors import InputError
from dpparty.study.cut import Cut
from dpparty.tables import databases
from dpparty.tables.check import check_table
from dpparty.tables.installed import FILE_NAME, install_table, open_snapshot, probe_table
from tests.tables import clinic, spellings
from tests.tables.clinic import (
    DAYS,
    HEADER,
    assert_counts,
    assert_reads_as,
    codes,
    make_rows,
    write,
)
from tests.tables.conftest import PASSWORD

TYPES = ["text", "int", "float4", "date", "text", "text", "text", "text"]
TEXT = ["text"] * 8


class Postgres:
    def __init__(self, url):
        import psycopg

        self.url = url
        self.connection = psycopg.connect(url, autocommit=True)

    def create(self, rows, types, header=HEADER, name="visits"):
        from psycopg import sql

        columns = [
            sql.SQL(f"{{}} {t}").format(sql.Identifier(n))
            for n, t in zip(header, types, strict=True)
        ]
        table = sql.Identifier(name)
        self.connection.execute(sql.SQL("DROP TABLE IF EXISTS {}").format(table))
        self.connection.execute(
            sql.SQL("CREATE TABLE {} ({})").format(table, sql.SQL(",").join(columns))
        )
        with self.connection.cursor().copy(sql.SQL("COPY {} FROM STDIN").format(table)) as copy:
            for row in rows:
                copy.write_row(row)
        return f"table = '''public.{name}'''"


class Spark:
    url = "local[1]"

    def __init__(self, folder):
        self.path = folder / "visits.parquet"

    def create(self, rows, types, header=HEADER, name=None):
        typed = {"text": "string", "int": "Int32", "float4": "float32", "date": "date32[pyarrow]"}
        frame = pd.DataFrame(rows, columns=header)
        frame.astype(dict(zip(header, map(typed.get, types), strict=True))).to_parquet(self.path)
        return f'path = "{self.path}"'


@pytest.fixture
def postgres(postgres_url, monkeypatch):
    monkeypatch.setenv("CLINIC_URL", postgres_url)
    database = Postgres(postgres_url)
    yield database
    database.connection.close()


@pytest.fixture(params=["postgres", pytest.param("spark", marks=pytest.mark.slow)])
def database(request, tmp_path, monkeypatch):
    database = request.getfixturevalue(request.param)
    database = Spark(tmp_path) if request.param == "spark" else database
    monkeypatch.setenv("CLINIC_URL", database.url)
    return database


def source(folder, settings):
    return write(folder, f'url_env = "CLINIC_URL"\n{settings}', "source.toml")


def test_the_counts_of_the_clean_file_while_the_table_changes(study, database, tmp_path):
    rows = make_rows()
    table = source(tmp_path, database.create(rows[:5], TYPES))
    assert install_table(study, table, tmp_path).rows == len(codes(rows[:5]))
    database.create(rows, TYPES)
    probe_table(study, tmp_path)
    with open_snapshot(study, tmp_path) as snapshot:
        database.create(rows[:9], TYPES)
        assert_counts(study, snapshot, codes(rows), 4)


def test_every_spelling_reads_as_in_a_file_and_a_bad_row_goes_alone(study, database, tmp_path):
    table = source(tmp_path, database.create([], TEXT))
    install_table(study, table, tmp_path)
    rows, coded = spellings.rows_and_codes()
    database.create(rows, TEXT)
    with open_snapshot(study, tmp_path) as snapshot:
        finest = Cut(tuple(tuple(1 << code for code in range(c.size)) for c in study.columns))
        expected = clinic.cell_counts(np.array(coded), finest).reshape(-1, 3)
        assert np.array_equal(snapshot.count(finest), expected)
    in_file = check_table(study, pd.DataFrame(rows, columns=HEADER))
    report = check_table(study, table)
    assert (report.counts, report.warnings) == (in_file.counts, in_file.warnings)
    found, wanted = (sorted((p.cause, p.rows) for p in r.problems.all()) for r in (report, in_file))
    assert found == wanted


def test_people_and_names_that_look_like_sql(database, tmp_path):
    study = clinic.study_from(tmp_path, clinic.PEOPLE)
    odd = "a\"b`c'; DROP TABLE x; -- %s ${x} \\ {0}"
    header = [odd, *HEADER[1:]]
    rows = [[f" P{n % 9}", n, "0,7", "4/3/2020", odd, "250", "home", ""] for n in range(40)]
    settings = (
        database.create(clinic.as_text(rows), TEXT, header, name=odd)
        + f"""
        decimal = ","
        date_format = "%d/%m/%Y"
        columns.patient.from = '''{odd}'''
        columns.ward.map = {{ {json.dumps(odd)} = "007" }}
    """
    )
    report = check_table(study, source(tmp_path, settings))
    assert (report.problems.all(), report.rows, report.people) == ([], 18, 9)
    assert report.counts["ward"]["007"] == report.counts["cost"]["[0.7,100)"] == 18
    assert report.counts["seen"]["[2020-03-04,2020-04-03)"] == 18


def test_live_ids_that_may_be_one_person_or_two_are_all_dropped(database, tmp_path):
    study = clinic.study_from(tmp_path, clinic.PEOPLE)
    install_table(study, source(tmp_path, database.create([], TEXT)), tmp_path)
    ids = {"ab": "home", "AB": "home", "7": "stay", "7.0": "stay", "cd": "moved", "": "moved"}
    database.create([[i, *[""] * 5, outcome, ""] for i, outcome in ids.items()] * 3, TEXT)
    with open_snapshot(study, tmp_path) as snapshot:
        assert snapshot.count(Cut.root(study)).tolist() == [[0, 2, 2]]


@pytest.mark.slow
def test_spark_infers_no_type_from_folder_names(study, spark, tmp_path, monkeypatch):
    monkeypatch.setenv("CLINIC_URL", Spark.url)
    rows = [["p", 1, 1, DAYS[0], ward, "250", "home", ""] for ward in ("007", "7", "007")]
    pd.DataFrame(rows, columns=HEADER).to_parquet(tmp_path / "parts", partition_cols=["ward"])
    spark.read.parquet(str(tmp_path / "parts")).createOrReplaceGlobalTempView("visits")
    assert check_table(study, source(tmp_path, 'table = "global_temp.visits"')).rows == 3
    assert_reads_as(study, source(tmp_path, f'path = "{tmp_path}/parts"'), rows)


def test_a_column_with_its_own_collation(study, postgres, tmp_path):
    postgres.connection.execute(
        "CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level2', deterministic = false)"
    )
    table = source(tmp_path, postgres.create(make_rows(), ["text COLLATE loose"] * 8))
    assert_reads_as(study, table, make_rows())


def test_a_reload_under_way_is_waited_for(study, postgres, tmp_path, monkeypatch):
    rows = make_rows()
    install_table(study, source(tmp_path, postgres.create(rows, TYPES)), tmp_path)
    freeze, commit = databases.PostgreSQL.freeze, threading.Timer(0.3, postgres.connection.commit)

    def freeze_during_reload(self, columns):
        postgres.connection.execute(
            "BEGIN; CREATE TEMP TABLE old AS TABLE visits; TRUNCATE visits;"
            "INSERT INTO visits TABLE old"
        )
        commit.start()
        return freeze(self, columns)

    monkeypatch.setattr(databases.PostgreSQL, "freeze", freeze_during_reload)
    with open_snapshot(study, tmp_path) as snapshot:
        assert_counts(study, snapshot, codes(rows), 0)
    commit.join()


def test_columns_joined_in_stages(study, database, tmp_path, monkeypatch):
    monkeypatch.setattr("dpparty.tables.live._JOINS_A_STAGE", 2)
    assert_reads_as(study, source(tmp_path, database.create(make_rows(), TYPES)), make_rows())


def test_a_write_in_the_middle_of_the_snapshot_is_not_seen(study, postgres, tmp_path, monkeypatch):
    rows = make_rows()
    table = source(tmp_path, postgres.create(rows, TYPES))
    store = databases.PostgreSQL._store

    def store_then_write(self, name, sql):
        store(self, name, sql)
        postgres.connection.execute("UPDATE visits SET age = age + 7, cost = cost * 2")

    monkeypatch.setattr(databases.PostgreSQL, "_store", store_then_write)
    assert_reads_as(study, table, rows)


def test_bytes_that_are_no_text_cost_their_row_alone(study, postgres, tmp_path, monkeypatch):
    postgres.connection.execute(
        "CREATE DATABASE bytes ENCODING SQL_ASCII LOCALE 'C' TEMPLATE template0"
    )
    url = postgres.url.removesuffix("postgres") + "bytes"
    monkeypatch.setenv("CLINIC_URL", url)
    legacy, rows = Postgres(url + "?client_encoding=utf8"), make_rows()
    install_table(study, source(tmp_path, legacy.create(rows, TEXT)), tmp_path)
    with legacy.connection:
        legacy.connection.execute(r"INSERT INTO visits (age, outcome) VALUES (E'\xe25', 'home')")
    with open_snapshot(study, tmp_path) as snapshot:
        assert_counts(study, snapshot, codes(rows), 1)


def test_only_counts_leave_the_database(study, postgres, tmp_path, monkeypatch):
    install_table(study, source(tmp_path, postgres.create(make_rows(), TYPES)), tmp_path)
    results, execute = [], databases.PostgreSQL._execute

    def noting(self, *arguments):
        cursor = execute(self, *arguments)
        results.extend(
            [[column.name for column in cursor.description]] if cursor.description else []
        )
        return cursor

    monkeypatch.setattr(databases.PostgreSQL, "_execute", noting)
    probe_table(study, tmp_path)
    assert results == []
    with open_snapshot(study, tmp_path) as snapshot:
        assert_counts(study, snapshot, codes(make_rows()), 3)
    assert results == [["relkind"], *[["key", "n"]] * 4]


def test_probe_notices_a_lost_column_or_table(study, postgres, tmp_path):
    install_table(study, source(tmp_path, postgres.create([], TYPES)), tmp_path)
    assert PASSWORD.encode() not in (tmp_path / FILE_NAME).read_bytes()
    postgres.connection.execute("ALTER TABLE visits RENAME age TO ages")
    with pytest.raises(InputError, match=r"no column 'age'. Did you mean 'ages'"):
        probe_table(study, tmp_path)
    postgres.connection.execute("DROP TABLE visits")
    with pytest.raises(InputError, match="does not exist"):
        probe_table(study, tmp_path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda url: url.replace(PASSWORD, PASSWORD + "x"), "password authentication failed"),
        (lambda url: url.replace(PASSWORD, PASSWORD + "%zz"), "Check the URL"),
        (lambda url: url.replace("postgresql", "mysql"), "must hold a postgresql://"),
        (lambda url: "", "set the environment variable CLINIC_URL"),
    ],
)
def test_no_error_shows_the_password(study, postgres, tmp_path, monkeypatch, change, message):
    monkeypatch.setenv("CLINIC_URL", change(postgres.url))
    with pytest.raises(InputError, match=message) as refusal:
        check_table(study, source(tmp_path, 'table = "visits"'))
    assert PASSWORD not in "".join(traceback.format_exception(refusal.value))
