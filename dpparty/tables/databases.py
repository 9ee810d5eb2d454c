"""PostgreSQL and Spark as engines. A URL comes from the environment, and enters no message."""

import os
import re
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import ibis
import pyarrow as pa

from dpparty.errors import DppartyError, InputError
from dpparty.tables.engines import Engine, Expression, own_name
from dpparty.tables.source import Origin

_FROZEN = own_name("frozen")
# A driver's own message can quote the URL or a row, so only these phrases of it are passed on.
_CAUSES = re.compile(
    r"password authentication failed|no password supplied|no pg_hba.conf entry|connection refused"
    r"|permission denied|does not exist|cannot be found|timeout|could not translate host name"
    r"|failed to resolve host|read-only transaction|during recovery|no space left|java gateway"
    r"|OutOfMemory",
    re.IGNORECASE,
)


class Database(Engine):
    """An engine that holds the owner's own table."""

    def __init__(self, origin: Origin) -> None:
        self._origin = origin
        self._parts = str(origin.source.table).split(".")

    @abstractmethod
    def describe(self) -> list[tuple[str, bool]]:
        """Each column's name, and whether its type is a number. It reads no row."""

    @abstractmethod
    def freeze(self, columns: dict[str, str]) -> Expression:
        """The named columns as text, each under its key: the same rows however often read."""

    def stage(self, name: str, rows: Expression) -> Expression:
        """The same rows, planned apart: hundreds of joins planned together take minutes."""
        return self.store(name, rows)

    @abstractmethod
    def thaw(self) -> None:
        """Let go of the owner's table."""

    @contextmanager
    def _quietly(self, kind: type[DppartyError] = DppartyError) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            known = _CAUSES.search(str(error))
            cause = known[0].lower() if known else type(error).__name__
            raise kind(
                f"{self._origin.name}: {type(self).__name__} reports: {cause}. Check the URL, the "
                "table's name, and the right to read it and to make temporary tables."
            ) from None


def connect(origin: Origin) -> Database:
    variable = str(origin.source.url_env)
    url = os.environ.get(variable, "").strip()
    if not url:
        raise InputError(f"{origin.name}: set the environment variable {variable} to its URL.")
    try:
        if re.match(r"postgres(ql)?(\+\w+)?://", url) and origin.source.table:
            return PostgreSQL(origin, re.sub(r"^(\w+)\+\w+", r"\1", url))
        if spark := re.fullmatch(
            r"(?:(?:py)?spark://(?=local))?(local.*|yarn|(?:sc|spark|k8s)://.+)", url
        ):
            return Spark(origin, spark[1])
    except ImportError as error:
        extra = "postgres" if url.startswith("postgres") else "spark"
        raise InputError(
            f"{origin.name}: {error.name or 'a driver'} is not installed. "
            f"Install dpparty with its [{extra}] extra."
        ) from None
    raise InputError(
        f"{origin.name}: {variable} must hold a postgresql:// URL (with `table` in the source "
        "file), or a Spark master such as spark://HOST:7077 or local[*]."
    )


class PostgreSQL(Database):
    dialect = "postgres"
    _NUMBER_TYPES = (20, 21, 23, 700, 701, 1700)
    _SETTINGS = (
        "SET DateStyle = 'ISO'; SET TimeZone = 'UTC'; SET extra_float_digits = 1;"
        "SET standard_conforming_strings = on; SET jit = off; SET work_mem = '64MB';"
        "SET lock_timeout = '20s'"
    )

    def __init__(self, origin: Origin, url: str) -> None:
        import psycopg

        super().__init__(origin)
        with self._quietly(InputError):
            self._connection: Any = psycopg.connect(
                url,
                autocommit=True,
                client_encoding="utf8",
                connect_timeout=10,
                keepalives_idle=30,
                keepalives_interval=10,
                keepalives_count=3,
            )
            self._connection.execute(self._SETTINGS)
        encoding = self._connection.info.parameter_status("server_encoding")
        if encoding not in ("UTF8", "SQL_ASCII"):
            self.close()
            raise InputError(
                f"{origin.name}: the database's encoding is {encoding}, and only UTF8 can be read "
                "live. Export the table to a file."
            )

    def describe(self) -> list[tuple[str, bool]]:
        from psycopg import sql

        query = sql.SQL("SELECT * FROM {} LIMIT 0").format(sql.Identifier(*self._parts))
        with self._quietly(InputError):
            columns = self._connection.execute(query).description
        return [(column.name, column.type_code in self._NUMBER_TYPES) for column in columns]

    def freeze(self, columns: dict[str, str]) -> Expression:
        from psycopg import sql

        table = sql.Identifier(*self._parts).as_string()
        kind = self._execute("SELECT relkind FROM pg_class WHERE oid = %s::regclass", [table])
        self._execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SET LOCAL lock_timeout = '5min'")
        # Wait for a reload first: to an older snapshot, a truncated table looks empty.
        if kind.fetchone()[0] in "rpv":
            self._execute(f"LOCK {table} IN ACCESS SHARE MODE")
        # A column's own collation could merge spellings, or raise in a pattern.
        texts = ", ".join(
            f'{sql.Identifier(name).as_string()}::text COLLATE "default" AS {key}'
            for key, name in columns.items()
        )
        self._execute(f"CREATE TEMP VIEW {_FROZEN} AS SELECT {texts} FROM {table}")
        return ibis.table(dict.fromkeys(columns, "string"), _FROZEN)

    def stage(self, name: str, rows: Expression) -> Expression:
        # A view, since one row of long texts might not fit a table. OFFSET stops the planner.
        self._execute(f"CREATE TEMP VIEW {own_name(name)} AS {self._sql(rows)} OFFSET 0")
        return ibis.table(rows.schema(), own_name(name))

    def thaw(self) -> None:
        self._execute(f"DROP VIEW {_FROZEN} CASCADE; COMMIT")

    def close(self) -> None:
        self._connection.close()

    def _fetch(self, sql: str, schema: ibis.Schema) -> pa.Table:
        rows = self._execute(sql).fetchall()
        columns = [[row[at] for row in rows] for at in range(len(schema))]
        return pa.table(list(map(pa.array, columns)), schema.names).cast(schema.to_pyarrow())

    def _store(self, name: str, sql: str) -> None:
        self._create(name, f"AS {sql}")
        self._execute(f"ANALYZE pg_temp.{name}")

    def _upload(self, name: str, table: pa.Table) -> None:
        types = {"string": "text", "int32": "int4", "int64": "int8", "double": "float8"}
        columns = ", ".join(f'"{field.name}" {types[str(field.type)]}' for field in table.schema)
        self._create(name, f"({columns})")
        with self._quietly(), self._connection.cursor().copy(f"COPY {name} FROM STDIN") as copy:
            for row in zip(*table.to_pydict().values(), strict=True):
                copy.write_row(row)
        self._execute(f"ANALYZE pg_temp.{name}")

    def _create(self, name: str, definition: str) -> None:
        self._execute(f"DROP TABLE IF EXISTS pg_temp.{name}")
        self._execute(f"CREATE TEMP TABLE {name} {definition}")

    def _execute(self, sql: str, values: list[str] | None = None) -> Any:
        with self._quietly():
            return self._connection.execute(sql, values, prepare=False)


class Spark(Database):
    dialect = "pyspark"
    _SETTINGS = (
        ("spark.sql.ansi.enabled", "false"),
        ("spark.sql.caseSensitive", "true"),
        ("spark.sql.sources.partitionColumnTypeInference.enabled", "false"),  # it looks at rows
        ("spark.sql.session.timeZone", "UTC"),
        ("spark.sql.variable.substitute", "false"),  # or ${...} in a column's name would expand
    )

    def __init__(self, origin: Origin, url: str) -> None:
        from pyspark.sql import SparkSession

        _ = ibis.pyspark  # loading the backend sets options that its compiler reads
        super().__init__(origin)
        builder = SparkSession.builder.appName("dpparty")
        with self._quietly(InputError):
            if url.startswith("sc://"):
                self._session = builder.remote(url).create()
            else:
                # Spark's web page would show queries to anyone who can reach this machine.
                builder.config("spark.ui.enabled", "false").config("spark.log.level", "OFF")
                builder.config("spark.ui.showConsoleProgress", "false")
                if url.startswith("local"):
                    builder.config("spark.driver.host", "127.0.0.1")
                self._session = builder.master(url).getOrCreate().newSession()
            for key, value in self._SETTINGS:
                self._session.conf.set(key, value)
        self._views: set[str] = set()

    def describe(self) -> list[tuple[str, bool]]:
        from pyspark.sql.types import NumericType

        with self._quietly(InputError):
            path, name = self._origin.source.path, ".".join(map(_backquoted, self._parts))
            self._table = self._session.read.parquet(path) if path else self._session.table(name)
            fields = self._table.schema
        return [(field.name, isinstance(field.dataType, NumericType)) for field in fields]

    def freeze(self, columns: dict[str, str]) -> Expression:
        texts = [f"CAST({_backquoted(name)} AS STRING) AS {key}" for key, name in columns.items()]
        with self._quietly():
            self._checkpoint(_FROZEN, self._table.selectExpr(*texts))
        return ibis.table(dict.fromkeys(columns, "string"), _FROZEN)

    def thaw(self) -> None:
        """Nothing holds the table once it is copied."""

    def close(self) -> None:
        with self._quietly():
            for name in self._views:
                self._session.catalog.dropTempView(name)

    def _fetch(self, sql: str, schema: ibis.Schema) -> pa.Table:
        with self._quietly():
            return self._session.sql(sql).toArrow()

    def _store(self, name: str, sql: str) -> None:
        with self._quietly():
            self._checkpoint(name, self._session.sql(sql))

    def _upload(self, name: str, table: pa.Table) -> None:
        with self._quietly():
            self._name(name, self._session.createDataFrame(table))

    def _checkpoint(self, name: str, frame: Any) -> None:
        """Unlike a cache, a lost checkpoint fails, and is never computed from newer rows."""
        from pyspark import StorageLevel

        # Held in memory, a large table leaves none for the queries.
        self._name(name, frame.localCheckpoint(storageLevel=StorageLevel.DISK_ONLY))

    def _name(self, name: str, frame: Any) -> None:
        frame.createOrReplaceTempView(name)
        self._views.add(name)


def _backquoted(name: str) -> str:
    return f"`{name.replace('`', '``')}`"
