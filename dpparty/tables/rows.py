"""The rows of a file or a DataFrame as codes, row for row."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dpparty.study.columns import NumericColumn
from dpparty.study.model import Study
from dpparty.tables.batches import Rows, is_typed_number
from dpparty.tables.dictionary import BAD, WHOLE
from dpparty.tables.engines import DuckDB
from dpparty.tables.fields import PERSON, TARGET, Field, fields_of, predictor, upload_values
from dpparty.tables.header import locate, names_in
from dpparty.tables.problems import LINES_SHOWN, VALUES_SHOWN, Problems
from dpparty.tables.readers import open_rows, problems_of
from dpparty.tables.snapshot import TableInput
from dpparty.tables.source import Origin

_PANDAS_MISSING = {"None", "NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "NaN", "nan"}


@dataclass(frozen=True)
class EncodedRows:
    codes: NDArray[np.int32]
    """[rows, predictors]; 0 in a column that was not asked for."""
    target: NDArray[np.int32] | None
    """-1 where a row has none."""


def encode_rows(
    study: Study,
    table: TableInput,
    need_target: bool | None,
    columns: Collection[str] | None = None,
) -> EncodedRows:
    """Read all predictors, or only `columns`. `need_target=None` reads the target if it is there."""
    origin = Origin.of(table)
    problems = problems_of(origin)
    fields = fields_of(study, origin.source, problems)
    with open_rows(origin, [field.name for field in fields], problems) as rows:
        if need_target is None:
            need_target = bool(
                names_in(rows.header, [origin.source.name_in_table(study.target.name)])
            )
        keys = [
            predictor(j)
            for j, c in enumerate(study.columns)
            if columns is None or c.name in columns
        ]
        keys += [TARGET] * need_target
        coded = encode(origin, rows, [field for field in fields if field.key in keys], problems)
    problems.raise_any()
    codes = np.zeros((len(study.columns), len(coded)), np.int32)
    for j in range(len(study.columns)):
        if predictor(j) in keys:
            codes[j] = coded[predictor(j)].to_numpy()
    return EncodedRows(codes.T, coded[TARGET].to_numpy().astype(np.int32) if need_target else None)


def encode(origin: Origin, rows: Rows, fields: Sequence[Field], problems: Problems) -> pa.Table:
    """A column of codes for each field that the header has. An ID stays text, or NULL."""
    places = locate(rows.header, origin.source, [field.name for field in fields], problems)
    if problems and not places:
        return pa.table({})
    fields = [field for field in fields if field.name in places]
    schema = pa.schema({f.key: pa.string() if f.key == PERSON else pa.int16() for f in fields})
    batches = []
    with DuckDB() as engine:
        for batch in rows.read(list(places.values())):
            coded = pa.record_batch({"line": batch.lines})  # it keeps the length with no fields
            for field, values in zip(fields, batch.columns, strict=True):
                typed = is_typed_number(values)
                if hasattr(origin.data, "iloc"):
                    values = _undo_pandas_missing(field, values, problems)
                column = _encode_column(engine, field, values, typed, batch.lines, problems)
                coded = coded.append_column(field.key, column)
            batches.append(coded.select(schema.names))
    return pa.Table.from_batches(batches, schema)


def _encode_column(
    engine: DuckDB,
    field: Field,
    values: pa.Array,
    typed: bool,
    lines: NDArray[np.int64],
    problems: Problems,
) -> pa.Array:
    if field.column.kind == "date" and pa.types.is_timestamp(values.type):
        values = values.cast(pa.date32())
    if pa.types.is_dictionary(values.type):
        indices = values.indices.cast(pa.int32()).fill_null(len(values.dictionary)).to_numpy()
        values = pa.concat_arrays([values.dictionary, pa.nulls(1, values.dictionary.type)])
    elif typed and field.column.kind == "number":
        indices = np.arange(len(values))
    else:
        values = (values if typed else values.cast(pa.string())).dictionary_encode("encode")
        indices, values = values.indices.to_numpy(), values.dictionary

    numbers = _plain_numbers(field, values, typed)
    codes = np.full(len(values), BAD, np.int16)
    if isinstance(field.column, NumericColumn):
        codes[:] = np.searchsorted(field.column.points, numbers, side="right")
    if len(rest := np.flatnonzero(np.isnan(numbers))):
        raw = _as_raw(values.take(rest))
        upload_values(engine, raw.unique())
        read = engine.fetch(field.dictionary(engine, typed))
        read = read.take(pc.index_in(raw, read["raw"].combine_chunks()))
        codes[rest], numbers[rest] = read["code"].to_numpy(), read["number"].to_numpy()

    if isinstance(field.column, NumericColumn):
        low, high = field.range
        field.outside += int(np.count_nonzero(((numbers < low) | (numbers > high))[indices]))
    codes = codes[indices]
    if len(bad := np.flatnonzero(codes < field.lowest_good_code)):
        _report(field, _as_raw(values).take(indices[bad]), codes[bad], lines[bad], problems)
    if field.key == PERSON and len(codes):
        return read["folded"].combine_chunks().take(pa.array(indices, mask=codes < 0))
    return pa.array(codes, pa.int16()) if field.key != PERSON else pa.array([], pa.string())


def _plain_numbers(field: Field, values: pa.Array, typed: bool) -> NDArray[np.float64]:
    """A short cut past the query for what is plainly a number; NaN for all else."""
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
        try:
            spelled.append(float(text.replace(",", ".")))
        except ValueError:
            continue
    numbers[np.isin(numbers, spelled) | (np.abs(numbers) > 1e40)] = np.nan
    return numbers


def _as_raw(values: pa.Array) -> pa.Array:
    text = values.cast(pa.string()).fill_null("")
    text.validate(full=True)  # Parquet's text need not be UTF-8
    return pc.utf8_slice_codeunits(text, 0, WHOLE)


def _report(
    field: Field,
    raw: pa.Array,
    codes: NDArray[np.int16],
    lines: NDArray[np.int64],
    problems: Problems,
) -> None:
    grouped = raw.dictionary_encode()
    groups = grouped.indices.to_numpy()
    for group, value in enumerate(grouped.dictionary[:VALUES_SHOWN].to_pylist()):
        rows = np.flatnonzero(groups == group)
        cause = field.explain(value, codes[rows[0]])
        problems.add(cause, field.name, value, len(rows), lines[rows[:LINES_SHOWN]].tolist())
    if more := int(np.count_nonzero(groups >= VALUES_SHOWN)):
        problems.add_more(field.name, more)


def _undo_pandas_missing(field: Field, values: pa.Array, problems: Problems) -> pa.Array:
    """By default `pandas.read_csv` turns values such as `None` and `NA` into missing ones."""
    mapped = (text for text, code in field.mapped.items() if 0 <= code < field.column.bins)
    lost = sorted(_PANDAS_MISSING.intersection([*field.listed, *mapped]))
    if not lost or not values.null_count:
        return values
    text = values.cast(pa.string())
    if pc.any(pc.is_in(text, pa.array(lost))).as_py():
        return values
    if len(lost) == 1 and not field.column.has_missing and field.key != TARGET:
        return text.fill_null(lost[0])
    problems.add(
        f"NaN may stand for missing or for the listed value {lost[0]!r}, which pandas reads as NaN. "
        'Read the file with keep_default_na=False, or use fillna("") if these are missing.',
        field.name,
        rows=values.null_count,
    )
    return values
