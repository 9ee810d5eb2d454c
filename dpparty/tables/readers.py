"""Opening a file or a DataFrame as rows. The file's ending says what it is."""

from __future__ import annotations

import datetime
import itertools
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from dpparty.errors import InputError
from dpparty.study.files import suggest
from dpparty.tables.batches import Batch, Rows, one_array, text_batch
from dpparty.tables.delimited import open_delimited
from dpparty.tables.formats import DecimalMark
from dpparty.tables.header import SEARCHED_LINES, find_header, names_in
from dpparty.tables.problems import Problems
from dpparty.tables.source import Origin, Source

if TYPE_CHECKING:
    import pandas as pd

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_PARQUET = (".parquet", ".parq", ".pq")
_BATCH_CELLS = 1 << 22


def problems_of(origin: Origin) -> Problems:
    data = origin.data
    is_text = isinstance(data, Path) and not _is_parquet(data) and not _is_workbook(data)
    return Problems(origin.name, "line" if is_text else "row")


@contextmanager
def open_rows(origin: Origin, names: Sequence[str], problems: Problems) -> Iterator[Rows]:
    """`names` are the study's, and show which line is the header."""
    data, source = origin.data, origin.source
    if data is None:
        raise InputError(f"{origin.name}: rows never leave a database, so this needs a file.")
    names = [source.name_in_table(name) for name in names]
    try:
        if not isinstance(data, Path):
            yield _frame_rows(data)
        elif _is_parquet(data):
            yield _parquet_rows(data)
        elif _is_workbook(data):
            yield _workbook_rows(data, source, names)
        else:
            with open_delimited(data, source, names, problems) as rows:
                yield rows
    except (OSError, EOFError, zlib.error, pa.ArrowException) as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0].rstrip(".")
        if isinstance(data, Path) and data.is_dir() and isinstance(error, pa.ArrowInvalid):
            cause = "a folder must hold Parquet files alone, all with the same columns"
        raise InputError(f"{origin.name}: cannot read it: {cause}.") from None


def _is_parquet(path: Path) -> bool:
    return path.suffix.lower() in _PARQUET or path.is_dir()


def _is_workbook(path: Path) -> bool:
    return path.suffix.lower() in _WORKBOOKS


def _frame_rows(frame: pd.DataFrame) -> Rows:
    def as_array(column: pd.Series) -> pa.Array:
        try:
            return one_array(pa.chunked_array(pa.array(column, from_pandas=True)))
        except (pa.ArrowException, OverflowError):  # objects of several types
            return pa.array(map(_cell_text, column), pa.string(), mask=column.isna().to_numpy())

    def read(places: Sequence[int]) -> Iterator[Batch]:
        yield Batch([as_array(frame.iloc[:, at]) for at in places], np.arange(len(frame)) + 1)

    return Rows([str(name) for name in frame.columns], read)


def _parquet_rows(path: Path) -> Rows:
    """One file, or a folder of them as Spark writes it."""
    import pyarrow.dataset as ds

    path.stat()  # Arrow's own error for an absent file gives no cause
    schema = ds.dataset(path.resolve(), partitioning="hive").schema
    if not schema.names:
        raise InputError(f"{path}: the folder holds no Parquet file. Give the table's own path.")
    # A column named by folders is text: an inferred type would let one row change the others.
    in_files = ds.dataset(path.resolve()).schema.names
    in_folders = pa.schema({name: pa.string() for name in schema.names if name not in in_files})
    # Text stays in Parquet's dictionaries, so that each spelling is read once.
    files = ds.ParquetFileFormat(dictionary_columns=schema.names, pre_buffer=False)
    dataset = ds.dataset(
        path.resolve(), format=files, partitioning=ds.partitioning(in_folders, flavor="hive")
    )

    def read(places: Sequence[int]) -> Iterator[Batch]:
        names = [schema.names[at] for at in places]
        size = _BATCH_CELLS // max(len(names), 16)
        pieces = dataset.to_batches(
            list(dict.fromkeys(names)),
            batch_size=size,
            batch_readahead=0,
            fragment_readahead=0,
            use_threads=False,
        )
        first, held = 1, []
        for piece in itertools.chain(pieces, [None]):
            held += [] if piece is None else [piece]
            if held and (piece is None or sum(map(len, held)) >= size // 8):
                table = pa.Table.from_batches(held)
                columns = [one_array(table[name]) for name in names]
                yield Batch(columns, first + np.arange(len(table)))
                first, held = first + len(table), []

    return Rows(schema.names, read)


def _workbook_rows(path: Path, source: Source, names: Sequence[str]) -> Rows:
    sheets = _read_sheets(path, source)
    tops = {
        title: [list(map(_cell_text, row)) for row in rows[:SEARCHED_LINES]]
        for title, rows in sheets.items()
    }
    # The table is on the sheet with the most of the names or, with none, on the widest.
    fit = {
        title: (
            max(names_in(row, names) for row in top),
            0 if names and not source.header else len(top[0]),
        )
        for title, top in tops.items()
    }
    rivals = [title for title in tops if fit[title] == max(fit.values())]
    title = rivals[0]
    if len(rivals) > 1 and any(fit[title]):
        raise InputError(
            f"{path}: the table could be on sheet {rivals[0]!r} or {rivals[1]!r}. "
            'Name one in a source file, as sheet = "NAME".'
        )
    header, start = source.header, 0
    if header is None:
        at = find_header({title: tops[title]}, names)[1]
        header, start = tops[title][at], at + 1
    renamed = {source.name_in_table(name): name for name in source.columns}
    decimals = [source.decimal_of(renamed.get(name, name)) for name in header]

    def read(places: Sequence[int]) -> Iterator[Batch]:
        rows, lines = [], []
        for line, row in enumerate(sheets[title][start:], source.skip + start + 1):
            cells = list(map(_cell_text, row + [""] * (len(header) - len(row)), decimals))
            if "".join(cells).strip():
                rows.append(cells)
                lines.append(line)
        yield text_batch(rows, lines, places)

    return Rows(header, read)


def _read_sheets(path: Path, source: Source) -> dict[str, list[list[object]]]:
    """The sheets that have rows, or the one that the source names."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        if source.sheet is not None and source.sheet not in book.sheet_names:
            hint = suggest(source.sheet, book.sheet_names) or f" It has {book.sheet_names}."
            raise InputError(f"{path}: there is no sheet {source.sheet!r}.{hint}")
        sheets: dict[str, list[list[object]]] = {}
        for title in book.sheet_names if source.sheet is None else [source.sheet]:
            merges = path.suffix.lower() != ".ods"
            sheet = book.get_sheet_by_name(title, load_merged_cells=merges)
            rows: list[list[object]] = [list(row) for row in sheet.to_python(skip_empty_area=False)]
            for (top, left), (bottom, _) in sheet.merged_cell_ranges if merges else ():
                for row in rows[top + 1 : bottom + 1]:  # a merged cell shows in each of its rows
                    row[left : left + 1] = rows[top][left : left + 1]
            if rows[source.skip :]:
                sheets[title] = rows[source.skip :]
    except CalamineError as error:
        raise InputError(f"{path}: cannot read it as a workbook: {error}.") from None
    if not sheets:
        raise InputError(f"{path}: the workbook is empty. It needs a header.")
    return sheets


def _cell_text(value: object, decimal: DecimalMark = None) -> str:
    """A typed cell as the text around it would spell it."""
    if isinstance(value, float):
        return str(value).removesuffix(".0").replace(".", decimal or ".")
    return str(value).removesuffix(" 00:00:00") if isinstance(value, datetime.date) else str(value)
