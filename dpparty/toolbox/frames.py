"""Picking a table's columns, and writing a table that a spreadsheet opens safely."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dpparty.errors import InputError
from dpparty.tables.frames import data_path, read_table
from dpparty.tables.header import locate
from dpparty.tables.problems import Problems, quoted
from dpparty.tables.snapshot import TableInput
from dpparty.tables.source import Source
from dpparty.toolbox.files import write_whole

MAX_NUMERIC_COLUMNS = 2000
_MAX_MAGNITUDE = 1e100  # sums of squares stay finite
_FORMULA_START = r"^(?=\s*[=+\-@])(?![-+]?[\d.]+$)"


def read_rows(table: TableInput, names: Sequence[str] = ()) -> pd.DataFrame:
    """The table, with `names` spelled as the caller spelled them."""
    frame = read_table(table, names)
    if frame.empty:
        raise InputError("The table has no rows.")
    header = [str(name) for name in frame.columns]
    problems = Problems(str(table) if isinstance(table, str | Path) else "the DataFrame", "row")
    places = locate(header, Source(path=""), names, problems)
    problems.raise_any()
    if len(set(places.values())) < len(names):
        raise InputError("A column is named twice. Give each column one role.")
    for name, at in places.items():
        header[at] = name
    if len(set(header)) < len(header):
        raise InputError("Two of the table's columns have the same name. Rename one.")
    return frame.set_axis(header, axis="columns")


def table_files(*tables: TableInput | None) -> list[Path]:
    """The files that reading these tables opens."""
    paths = [Path(table) for table in tables if isinstance(table, str | Path)]
    return paths + [data for path in paths if (data := data_path(path))]


def numeric_columns(frame: pd.DataFrame) -> list[str]:
    """The columns that are mostly numbers, so that one stray word can't drop a column unseen."""
    return [
        name
        for name, column in frame.items()
        if isinstance(name, str) and 2 * _parse(column).count() > column.count()
    ]


def numbers(frame: pd.DataFrame, names: Sequence[str], *, gaps: bool) -> NDArray[np.float64]:
    """The columns as a matrix. With `gaps`, an empty cell is NaN and not an error."""
    if not names:
        raise InputError("The table has no columns of numbers.")
    if len(names) > MAX_NUMERIC_COLUMNS:
        raise InputError(f"The limit is {MAX_NUMERIC_COLUMNS:,} columns. Choose with --columns.")
    matrix = np.empty((len(frame), len(names)))
    for j, name in enumerate(names):
        matrix[:, j] = _parse(frame[name]).to_numpy(np.float64, na_value=np.nan)
        empty = frame[name].isna().to_numpy()
        bad = ~(np.abs(matrix[:, j]) < _MAX_MAGNITUDE) & ~(empty & gaps)
        if bad.any():
            row = int(bad.argmax())
            cell = "empty" if empty[row] else quoted(str(frame[name].iloc[row]))
            raise InputError(
                f"In data row {row + 1}, {name!r} is {cell}, which is not a usable number. "
                "Fix the cell, or do without this column."
            )
    return matrix


def write_csv(frame: pd.DataFrame, out: str | Path) -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    safe = frame.apply(
        lambda column: column if pd.api.types.is_numeric_dtype(column) else _defuse(column)
    )
    header = _defuse(pd.Series(frame.columns)).tolist()
    write_whole(out, safe.to_csv(index=False, header=header, lineterminator="\r\n").encode())


def _parse(column: pd.Series) -> pd.Series:
    if column.dtype.kind in "bmM":
        return pd.Series(np.nan, column.index)
    return pd.to_numeric(column, errors="coerce")


def _defuse(column: pd.Series) -> pd.Series:
    return column.astype("string[python]").str.replace(_FORMULA_START, "'", regex=True)
