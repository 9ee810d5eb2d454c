"""The rows of a file or a DataFrame as codes, row for row."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dpparty.study.model import Study
from dpparty.tables.batches import Rows
from dpparty.tables.encoder import ColumnEncoder
from dpparty.tables.engines import DuckDB
from dpparty.tables.fields import PERSON, TARGET, Field, fields_of, predictor
from dpparty.tables.header import locate, names_in
from dpparty.tables.problems import Problems
from dpparty.tables.readers import open_rows, problems_of
from dpparty.tables.snapshot import TableInput
from dpparty.tables.source import Origin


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
    """Read all predictors, or only `columns`. `need_target=None` reads a target that is there."""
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
    batches, from_pandas = [], not isinstance(origin.data, Path)
    with DuckDB() as engine:
        encoders = [ColumnEncoder(engine, field, problems) for field in fields]
        for batch in rows.read(list(places.values())):
            coded = pa.record_batch({"line": batch.lines})  # it keeps the length with no fields
            for encoder, values in zip(encoders, batch.columns, strict=True):
                column = encoder.encode(values, batch.lines, from_pandas)
                coded = coded.append_column(encoder.field.key, column)
            batches.append(coded.select(schema.names))
    return pa.Table.from_batches(batches, schema)
