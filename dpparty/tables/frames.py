"""A table as a DataFrame, for the local tools that have no study."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dpparty.tables import formats
from dpparty.tables.batches import is_typed_number
from dpparty.tables.header import locate
from dpparty.tables.problems import Problems, quoted
from dpparty.tables.readers import open_rows, problems_of
from dpparty.tables.snapshot import TableInput
from dpparty.tables.source import Origin


def read_table(table: TableInput, names: Sequence[str] = ()) -> pd.DataFrame:
    """Every named column, with a source file's `from` and `map` applied.

    A column whose every cell is a number holds numbers, an empty cell is NaN, and all else stays
    text: `None`, `NA` and `007` too. `names` are columns to expect, which help to find the header.
    """
    origin = Origin.of(table)
    if isinstance(origin.data, pd.DataFrame):
        return origin.data
    source, problems = origin.source, problems_of(origin)
    with open_rows(origin, [*names, *source.columns], problems) as rows:
        header = [name.strip(formats.PADDING) for name in rows.header]
        for name, at in locate(rows.header, source, source.columns, problems).items():
            header[at] = name
        places = [at for at, name in enumerate(header) if name]
        for name in {header[at] for at in places if header.index(header[at]) != at}:
            problems.add(f"the header has {name!r} twice. Rename one, or give header = [...].")
        problems.raise_any()
        batches = [batch.columns for batch in rows.read(places)]
    columns = {}
    for index, name in enumerate(header[at] for at in places):
        pieces = [batch[index] for batch in batches] or [pa.array([], pa.string())]
        values = pa.chunked_array(pieces).combine_chunks()
        columns[name] = _tidy(values, origin, name, problems)
    problems.raise_any()
    frame: pd.DataFrame = pa.table(columns).to_pandas()
    return frame


def data_path(table: TableInput) -> Path | None:
    """The data file itself, also where `table` is a source file."""
    data = Origin.of(table).data
    return data if isinstance(data, Path) else None


def _tidy(values: pa.Array, origin: Origin, name: str, problems: Problems) -> pa.Array:
    mapping, typed = origin.source.map_of(name), is_typed_number(values)
    if pa.types.is_nested(values.type) or pa.types.is_binary(values.type):
        return values
    if not mapping and (pa.types.is_integer(values.type) or pa.types.is_floating(values.type)):
        return values
    grouped = values.cast(pa.string()).dictionary_encode()
    text = pc.utf8_trim(grouped.dictionary, formats.PADDING)
    if mapping:
        folded = {key.lower(): value for key, value in mapping.items()}
        text = pa.array(
            [mapping.get(cell, folded.get(cell.lower(), cell)) for cell in text.to_pylist()],
            "string",
        )
    text = pc.if_else(pc.equal(text, ""), None, text)

    def all_numbers(decimal: formats.DecimalMark) -> bool:
        numbers = pc.match_substring_regex(text, formats.number_pattern(decimal))
        return bool(pc.all(numbers).as_py() and not pc.any(leading_zero).as_py())

    leading_zero = pc.match_substring_regex(text, "^0[0-9]")
    decimal = "." if typed else origin.source.decimal_of(name)
    if all_numbers(decimal):
        text = _as_numbers(text, decimal)
    elif decimal is None and (all_numbers(",") or all_numbers(".")):
        certain = pc.match_substring_regex(text, formats.number_pattern(None))
        example = text.filter(pc.invert(certain))[0].as_py()
        problems.add(f"{quoted(example)} depends on the decimal mark. {formats.DECIMAL_HINT}", name)
    elif decimal is not None:  # a caller may still parse it, so spell its numbers the usual way
        numbers = pc.match_substring_regex(text, formats.number_pattern(decimal))
        text = pc.if_else(numbers, _plainly(text, decimal), text)
    return text.take(grouped.indices)


def _as_numbers(text: pa.Array, decimal: formats.DecimalMark) -> pa.Array:
    if decimal == "," or pc.any(pc.match_substring_regex(text, "[^-0-9.eE]")).as_py():
        text = _plainly(text, decimal)
    if not pc.all(pc.match_substring_regex(text, "^-?[0-9]+$")).as_py():
        return text.cast(pa.float64())
    # Longer whole numbers are IDs, which a float would merge.
    longest = 15 if text.null_count else 18
    return text.cast(pa.int64()) if pc.max(pc.utf8_length(text)).as_py() <= longest else text


def _plainly(numbers: pa.Array, decimal: formats.DecimalMark) -> pa.Array:
    for pattern, replacement in [*formats.number_rewrites(decimal), ("^[+]", "")]:
        numbers = pc.replace_substring_regex(numbers, pattern, replacement)
    return numbers
