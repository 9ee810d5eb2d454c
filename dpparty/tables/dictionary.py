"""Raw value to code, written once for every engine.

The query reads each distinct value alone, so no row changes how another is read. It cannot raise:
every cast is of text that a pattern has passed, or of NULL.
"""

import math
import re
import unicodedata
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache

import ibis
import pyarrow as pa

from dpparty.study.columns import EPOCH, CategoricalColumn, Column, NumericColumn
from dpparty.study.limits import MAX_FIELD_LENGTH
from dpparty.tables import formats
from dpparty.tables.engines import Expression, own_name

MISSING = -1
"""The code of a missing value in a column that has no code for it."""
BAD = -2
"""The code of a value that the study does not allow."""
WHOLE = MAX_FIELD_LENGTH + 1
"""Raw values are cut to this length, and one that has it is too long."""

VALUES = pa.schema({"raw": pa.string(), "n": pa.int64()})
SPELLINGS = pa.schema(
    {"text": pa.string(), "length": pa.int32(), "rank": pa.int64(), "code": pa.int64()}
)
BINS = pa.schema({"low": pa.float64(), "high": pa.float64(), "code": pa.int64()})
_CODES = 1 << 16


@dataclass(frozen=True)
class Notation:
    """All that shapes a column's query. The rest is data, so most columns share one query."""

    kind: str
    decimal: formats.DecimalMark
    date_format: str | None


def spellings_of(column: Column, mapped: dict[str, int], typed_number: bool) -> pa.Table:
    """What gives a value its code. The lowest rank wins; one that needs folding counts 2 more."""
    missing = column.bins if column.has_missing else MISSING
    rows = [(text, WHOLE, 0, code) for text, code in mapped.items()]
    rows += [(text, WHOLE, 1, missing) for text in ("", *column.missing, *["NaN"] * typed_number)]
    if isinstance(column, CategoricalColumn):
        rows += [(text, WHOLE, 1, code) for text, code in column.exact]
        rows += [(text, len(text), 4 * (WHOLE - len(text)), code) for text, code in column.prefixes]
        if column.other_code is not None:
            rows.append(("", 0, 8 * WHOLE, column.other_code))
    if typed_number:  # a column of numbers has no way to spell 007 but 7
        rows += [
            (re.sub("^0+(?=[0-9])", "", text), length, 4, code)
            for text, length, _, code in rows
            if length == WHOLE and re.match("0[0-9]", text)
        ]
    # An accent may be stored inside its letter or after it.
    for form in ("NFC", "NFD"):
        for text, length, rank, code in rows.copy():
            if (other := unicodedata.normalize(form, text)) != text:
                rows.append((other, length if length == WHOLE else len(other), rank + 1, code))
    return pa.table(list(map(list, zip(*rows, strict=True))), SPELLINGS)


def bins_of(column: NumericColumn) -> pa.Table:
    edges = [-1e308, *(as_number(column, point) for point in column.points), 1e308]
    return pa.table([edges[:-1], edges[1:], list(range(column.bins))], BINS)


def as_number(column: NumericColumn, point: float) -> float:
    """The query reads a date as the number YYYYMMDD, which needs no engine's date parser."""
    if column.kind == "number":
        return point
    day = EPOCH + timedelta(days=math.ceil(point))
    return day.year * 10_000 + day.month * 100 + day.day


@lru_cache(maxsize=32)
def dictionary_query(notation: Notation) -> Expression:
    """From `values`, `spellings` and `bins`: (raw, n, text, number, code).

    `text` has no padding. `number` is NULL unless the value took its code as a number or a date.
    """
    values, spellings, bins = (
        ibis.table(ibis.Schema.from_pyarrow(schema), own_name(name))
        for name, schema in (("values", VALUES), ("spellings", SPELLINGS), ("bins", BINS))
    )
    padding = formats.one_of(formats.PADDING) + "+"
    values = values.mutate(text=values.raw.re_replace(f"^{padding}|{padding}$", ""))
    parts = _PARTS[notation.kind](values.text, notation)
    values = values.mutate(folded=fold(values.text, notation.decimal), **parts)

    tries = values.cross_join(spellings.select("length").distinct())
    start = tries.text.substr(0, tries["length"])
    tries = tries.mutate(
        start=start, key=(tries["length"] == WHOLE).ifelse(tries.folded, start.lower())
    )
    whole = spellings["length"] == WHOLE
    spellings = spellings.select(
        listed="text",
        listed_length="length",
        listed_key=whole.ifelse(fold(spellings.text, notation.decimal), spellings.text.lower()),
        listed_rank="rank",
        listed_code="code",
    )
    matches = tries.left_join(spellings, [("length", "listed_length"), ("key", "listed_key")])
    rank = matches.listed_rank + (matches.start == matches.listed).ifelse(0, 2)
    # The lowest and the highest code of the best rank. They differ where folding is ambiguous.
    best = matches.group_by(["raw", "n", "text", *parts]).aggregate(
        lowest=(rank * _CODES + (matches.listed_code - BAD)).min(),
        highest=((matches.listed_code - BAD) - rank * _CODES).max(),
    )
    code = best.lowest % _CODES
    unique = best.lowest - code + best.highest == code
    code = ibis.cases(
        (best.raw.length() >= WHOLE, BAD), (unique, code + BAD), (best.lowest.notnull(), BAD)
    )
    if notation.kind == "category":
        number = ibis.null("float64")
        return best.select("raw", "n", "text", number=number, code=_short(code))
    number = best.number if notation.kind == "number" else _date_number(best)
    read = best.select(
        "raw", "n", "text", spelled=code, number=code.isnull().ifelse(number, ibis.null())
    )
    binned = read.left_join(bins, [read.number >= bins.low, read.number < bins.high])
    return binned.select(
        "raw", "n", "text", "number", code=_short(binned.spelled.coalesce(binned.code))
    )


def _short(code: Expression) -> Expression:
    return code.fill_null(BAD).cast("int16")


def fold(text: Expression, decimal: formats.DecimalMark) -> Expression:
    """Without letter case, and with `3` for `3.0`. Leading zeros stay."""
    fraction = text.re_search(f"^-?[0-9]+[.{decimal or ''}][0-9]*$")
    return fraction.ifelse(text.replace(",", ".").re_replace("[.]?0*$", ""), text.lower())


def _number_parts(text: Expression, notation: Notation) -> dict[str, Expression]:
    number = text.re_search(formats.number_pattern(notation.decimal)).ifelse(text, ibis.null())
    for pattern, replacement in formats.number_rewrites(notation.decimal):
        number = number.re_replace(pattern, replacement)
    return {"number": number.cast("float64")}


def _date_parts(text: Expression, notation: Notation) -> dict[str, Expression]:
    given = notation.date_format
    # A column of typed dates comes as ISO text, whatever `date_format` says of other columns.
    date_formats = (given, formats.ISO_DATE) if given else formats.UNAMBIGUOUS_DATES
    text = text.lower()
    choices: dict[str, list[tuple[Expression, Expression]]] = {"year": [], "month": [], "day": []}
    for written in map(formats.date_pattern, date_formats):
        found = {"day": ibis.literal(1, "int32")}
        for group, field in enumerate(written.fields, 1):
            part = text.re_extract(written.pattern, group).nullif("")
            if field == "b":
                names = [month[:3] for month in formats.MONTHS.split()]
                found["month"] = part.substr(0, 3).cases(*zip(names, range(1, 13), strict=True))
            elif field == "y":  # as strptime does
                found["year"] = (part.cast("int32") + 31) % 100 + 1969
            else:
                found[{"Y": "year", "m": "month", "d": "day"}[field]] = part.cast("int32")
        for name, part in found.items():
            choices[name].append((text.re_search(written.pattern), part))
    return {name: ibis.cases(*cases) for name, cases in choices.items()}


def _date_number(date: Expression) -> Expression:
    year, month, day = (date[part].cast("int64") for part in ("year", "month", "day"))
    leap = (year % 4 == 0) & ((year % 100 != 0) | (year % 400 == 0))
    days = ibis.cases((month == 2, leap.ifelse(29, 28)), (month.isin([4, 6, 9, 11]), 30), else_=31)
    real = (year > 0) & month.between(1, 12) & day.between(1, days)
    return real.ifelse(year * 10_000 + month * 100 + day, ibis.null()).cast("float64")


_PARTS = {"category": lambda *_: {}, "number": _number_parts, "date": _date_parts}
