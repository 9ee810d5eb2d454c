"""One column of a file as codes. Only its distinct values go through the dictionary query."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dpparty.study.columns import NumericColumn
from dpparty.tables.batches import is_typed_number, one_array
from dpparty.tables.dictionary import BAD, WHOLE
from dpparty.tables.engines import DuckDB
from dpparty.tables.fields import PERSON, TARGET, Field, upload_values
from dpparty.tables.problems import LINES_SHOWN, VALUES_SHOWN, Problems

_REMEMBERED_VALUES = 50_000
_PANDAS_MISSING = {"None", "NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "NaN", "nan"}


class ColumnEncoder:
    def __init__(self, engine: DuckDB, field: Field, problems: Problems) -> None:
        self.field = field
        self._engine = engine
        self._problems = problems
        self._known: pa.Table | None = None  # what the query gave for earlier batches
        self._causes: dict[str, str] = {}  # of the first few bad values

    def encode(self, column: pa.Array, lines: NDArray[np.int64], from_pandas: bool) -> pa.Array:
        """The rows' codes. For the person's ID, its text, or NULL."""
        field, typed = self.field, is_typed_number(column)
        if not len(column):
            return pa.array([], pa.string() if field.key == PERSON else pa.int16())
        values, indices = self._distinct(self._undo_pandas(column) if from_pandas else column)
        numbers = self._plain_numbers(values, typed)
        codes = np.full(len(values), BAD, np.int16)
        if isinstance(field.column, NumericColumn):
            codes[:] = np.searchsorted(field.column.points, numbers, side="right")
        if len(rest := np.flatnonzero(np.isnan(numbers))):
            read = self._look_up(_as_raw(values.take(rest)), typed)
            codes[rest], numbers[rest] = read["code"].to_numpy(), read["number"].to_numpy()
        if isinstance(field.column, NumericColumn):
            low, high = field.range
            field.outside += int(np.count_nonzero(((numbers < low) | (numbers > high))[indices]))
        codes = codes[indices]
        if len(bad := np.flatnonzero(codes < field.lowest_good_code)):
            self._report(_as_raw(values).take(indices[bad]), codes[bad], lines[bad])
        if field.key == PERSON:
            return one_array(read["text"]).take(pa.array(indices, mask=codes < 0))
        return pa.array(codes)

    def _distinct(self, column: pa.Array) -> tuple[pa.Array, NDArray[np.intp]]:
        """Values, mostly without repeats, and each row's place among them."""
        kind = self.field.column.kind
        if kind == "date" and pa.types.is_timestamp(column.type):
            column = column.cast(pa.date32())
        if kind == "number" and pa.types.is_signed_integer(column.type) and not column.null_count:
            whole = column.to_numpy().astype(np.intp, copy=False)
            low, high = int(whole.min()), int(whole.max())
            if high - low < len(whole):
                return pa.array(low + np.arange(high - low + 1)), whole - low
        if not pa.types.is_dictionary(column.type):
            if kind == "number" and is_typed_number(column):
                return column, np.arange(len(column))
            column = column if is_typed_number(column) else column.cast(pa.string())
            column = column.dictionary_encode()
        values = pa.concat_arrays([column.dictionary, pa.nulls(1, column.dictionary.type)])
        return values, column.indices.cast(pa.int64()).fill_null(len(values) - 1).to_numpy()

    def _plain_numbers(self, values: pa.Array, typed: bool) -> NDArray[np.float64]:
        """A short cut past the query for what is plainly a number; NaN for all else."""
        field = self.field
        if field.column.kind != "number":
            return np.full(len(values), np.nan)
        if not (pa.types.is_integer(values.type) or pa.types.is_float64(values.type)):
            comma = not typed and field.source.decimal_of(field.name) == ","
            plain = "^-?[0-9]{1,20}$" if comma else "^-?[0-9]{1,20}([.][0-9]{1,20})?$"
            text = values.cast(pa.string())
            values = pc.if_else(pc.match_substring_regex(text, plain), text, None)
        numbers: NDArray[np.float64] = values.cast(pa.float64(), safe=False).to_numpy(False, True)
        spelled = []  # such as -1 or 999 for missing
        for text in (*field.column.missing, *field.mapped):
            with suppress(ValueError):
                spelled.append(float(text.replace(",", ".")))
        numbers[np.isin(numbers, spelled) | (np.abs(numbers) > 1e40)] = np.nan
        return numbers

    def _look_up(self, raw: pa.Array, typed: bool) -> pa.Table:
        """The dictionary's row for each value."""
        known = [self._known] if self._known and len(self._known) < _REMEMBERED_VALUES else []
        new = raw.filter(pc.invert(pc.is_in(raw, known[0]["raw"]))) if known else raw
        if len(new):
            upload_values(self._engine, new.unique())
            known.append(self._engine.fetch(self.field.dictionary(self._engine, typed)))
        self._known = pa.concat_tables(known).combine_chunks()
        return self._known.take(pc.index_in(raw, self._known["raw"]))

    def _report(self, raw: pa.Array, codes: NDArray[np.int16], lines: NDArray[np.int64]) -> None:
        name, unexplained = self.field.name, len(raw)
        for value in raw.unique()[:VALUES_SHOWN].to_pylist():
            if value not in self._causes and len(self._causes) < VALUES_SHOWN:
                self._causes[value] = self.field.explain(value, codes[raw.index(value).as_py()])
        for value, cause in self._causes.items():
            if len(rows := np.flatnonzero(pc.equal(raw, value))):
                self._problems.add(
                    cause, name, value, len(rows), lines[rows[:LINES_SHOWN]].tolist()
                )
                unexplained -= len(rows)
        if unexplained:
            self._problems.add_more(name, unexplained)

    def _undo_pandas(self, column: pa.Array) -> pa.Array:
        """By default `pandas.read_csv` turns values such as `None` and `NA` into missing ones."""
        field = self.field
        lost = sorted(_PANDAS_MISSING.intersection(field.listed))
        if not lost or not column.null_count:
            return column
        text = column.cast(pa.string())
        if pc.any(pc.is_in(text, pa.array(lost))).as_py():
            return column
        if len(lost) == 1 and not field.column.has_missing and field.key != TARGET:
            return text.fill_null(lost[0])
        self._problems.add(
            f"NaN may be missing, or the listed value {lost[0]!r}, which pandas reads as NaN. "
            'Read the file with keep_default_na=False, or use fillna("") if these are missing.',
            field.name,
            rows=column.null_count,
        )
        return column


def _as_raw(values: pa.Array) -> pa.Array:
    text = values.cast(pa.string()).fill_null("")
    text.validate(full=True)  # Parquet's text need not be UTF-8
    return pc.utf8_slice_codeunits(text, 0, WHOLE)
