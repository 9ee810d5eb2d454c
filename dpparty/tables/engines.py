"""Where queries run. Ibis writes them; an engine only holds tables and returns small results."""

from abc import ABC, abstractmethod
from functools import lru_cache
from pathlib import Path
from typing import Any, Self, TypeAlias

import duckdb
import ibis
import ibis.backends.sql.compilers  # now, and not in the middle of a first release
import pyarrow as pa

Expression: TypeAlias = Any
"""An Ibis table or column."""


class Engine(ABC):
    """A private workspace: its tables go when it is closed."""

    dialect: str

    def fetch(self, query: Expression) -> pa.Table:
        return self._fetch(self._sql(query), query.schema())

    def totals(self, rows: Expression, **sums: Expression) -> list[int]:
        return [int(n or 0) for n in self.fetch(rows.aggregate(**sums)).to_pylist()[0].values()]

    def store(self, name: str, query: Expression) -> Expression:
        """Run the query once, and keep its rows in the engine."""
        self._store(own_name(name), self._sql(query))
        return ibis.table(query.schema(), own_name(name))

    def upload(self, name: str, table: pa.Table) -> Expression:
        """Values enter as data, so that none is ever part of a query's text."""
        self._upload(own_name(name), table)
        return ibis.table(ibis.Schema.from_pyarrow(table.schema), own_name(name))

    def _sql(self, query: Expression) -> str:
        return _compile(query.op(), self.dialect)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _fetch(self, sql: str, schema: ibis.Schema) -> pa.Table: ...

    @abstractmethod
    def _store(self, name: str, sql: str) -> None: ...

    @abstractmethod
    def _upload(self, name: str, table: pa.Table) -> None: ...


def own_name(name: str) -> str:
    return f"dpparty_{name}"


@lru_cache(maxsize=64)
def _compile(operation: Any, dialect: str) -> str:
    return str(ibis.to_sql(operation.to_expr(), dialect=dialect, pretty=False))


class DuckDB(Engine):
    """Embedded, for files. It may open no file and download nothing."""

    dialect = "duckdb"

    def __init__(self, spill_folder: Path | None = None) -> None:
        self._connection = duckdb.connect(
            config={
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "perfect_ht_threshold": 20,  # count in plain arrays, up to 2^20 groups
                "preserve_insertion_order": False,
                "temp_directory": str(spill_folder or ""),
            }
        )
        self._connection.execute("SET enable_external_access = false")
        self._connection.execute("SET enable_progress_bar = false")

    def close(self) -> None:
        self._connection.close()

    def _fetch(self, sql: str, schema: ibis.Schema) -> pa.Table:
        return self._connection.sql(sql).to_arrow_table()

    def _store(self, name: str, sql: str) -> None:
        self._connection.execute(f"CREATE OR REPLACE TEMP TABLE {name} AS {sql}")

    def _upload(self, name: str, table: pa.Table) -> None:
        self._connection.register(name, table)
