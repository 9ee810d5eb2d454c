"""One of the study's columns as one owner's table spells it, and why a value does not fit."""

import re
from dataclasses import dataclass, field
from functools import cached_property

import pyarrow as pa

from dpparty.study.columns import CategoricalColumn, Column, NumericColumn
from dpparty.study.files import suggest
from dpparty.study.limits import MAX_FIELD_LENGTH
from dpparty.study.model import Study
from dpparty.tables import dictionary, formats
from dpparty.tables.dictionary import BAD, MISSING, Notation
from dpparty.tables.engines import DuckDB, Engine, Expression
from dpparty.tables.problems import Problems, quoted
from dpparty.tables.source import Source

TARGET = "target"
PERSON = "person"


def predictor(index: int) -> str:
    return f"c{index}"


@dataclass
class Field:
    key: str
    """Its name in a table of codes. The study's own names never enter a query."""
    column: Column
    source: Source
    mapped: dict[str, int] = field(default_factory=dict)
    """The source's `map`, as codes."""
    outside: int = 0
    """How many numbers that were read so far fall outside the range."""

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def lowest_good_code(self) -> int:
        """A row with no target or no ID is left out, and that is no problem."""
        return MISSING if self.key in (TARGET, PERSON) else 0

    @property
    def range(self) -> tuple[float, float]:
        assert isinstance(self.column, NumericColumn)
        low, high = self.column.low, self.column.high
        return dictionary.as_number(self.column, low), dictionary.as_number(self.column, high)

    def dictionary(self, engine: Engine, typed_number: bool) -> Expression:
        """The query that gives a code to each of the engine's `values`."""
        decimal = "." if typed_number else self.source.decimal_of(self.name)
        dated = self.column.kind == "date"
        date_format = self.source.date_format_of(self.name) if dated else None
        read = self._query(engine, typed_number, Notation(self.column.kind, decimal, date_format))
        if self.key != PERSON:
            return read
        # 7.0 is always person 7. Other look-alikes are one person only where the source says so.
        folded = dictionary.fold(read.text, decimal)
        if self.source.exact_ids is not False:
            folded = read.text.re_search("^[0-9]+[.,]0{1,2}$").ifelse(folded, read.text)
        return read.mutate(text=folded)

    def resolve_map(self, engine: DuckDB, problems: Problems) -> None:
        """Read what the source's `map` gives, which is in the study's own spelling."""
        written = self.source.map_of(self.name)
        if not written:
            return
        upload_values(engine, pa.array(sorted(set(written.values()))))
        read = engine.fetch(self._query(engine, False, Notation(self.column.kind, None, None)))
        codes = dict(zip(read["raw"].to_pylist(), read["code"].to_pylist(), strict=True))
        self.mapped = {raw: codes[value] for raw, value in written.items()}
        for value, code in codes.items():
            if self.key == PERSON and code != MISSING:
                problems.add('the source file can map an ID only to "" (missing).', self.name)
            elif code == BAD:
                hint = suggest(value, self.listed)
                cause = f"the source file maps to {value!r}, which the study does not allow.{hint}"
                problems.add(cause, self.name, value)

    def explain(self, raw: str, code: int) -> str:
        text = raw.strip(formats.PADDING)
        if len(raw) > MAX_FIELD_LENGTH:
            return f"a value passes the limit of {MAX_FIELD_LENGTH:,} characters."
        if code == MISSING:
            return f"the value is missing ({quoted(text)}), and the study says missing = false."
        if self.column.kind == "category":
            hint = suggest(text[:100], self.listed) or (
                " List it there, give the column an `other`, or `map` it in a source file."
            )
            return f"{quoted(text)} is not listed in the study.{hint}"
        digits = re.search("[0-9]", text)
        hint = "If it means missing, add it to the study's `missing` list."
        if self.column.kind == "date":
            given = self.source.date_format_of(self.name)
            if digits and not given:
                hint = 'Say how it is written in a source file, such as date_format = "%d/%m/%Y".'
            elif digits:
                hint = f"The source file says date_format = {given!r}."
            return f"{quoted(text)} is not a date that can be read for certain. {hint}"
        if any(re.search(formats.number_pattern(mark), text) for mark in (".", ",")):
            return f"{quoted(text)} depends on the decimal mark. {formats.DECIMAL_HINT}"
        if digits:
            hint = "Write it without a unit or sign of its own, or `map` it in a source file."
        return f"{quoted(text)} is not a number. {hint}"

    @cached_property
    def listed(self) -> list[str]:
        exact = self.column.exact if isinstance(self.column, CategoricalColumn) else ()
        return [text for text, _ in exact]

    def _query(self, engine: Engine, typed_number: bool, notation: Notation) -> Expression:
        engine.upload("spellings", dictionary.spellings_of(self.column, self.mapped, typed_number))
        if isinstance(self.column, NumericColumn):
            engine.upload("bins", dictionary.bins_of(self.column))
        return dictionary.dictionary_query(notation)


def fields_of(study: Study, source: Source, problems: Problems) -> list[Field]:
    """The predictors, the target and, where the study has one, the person's ID."""
    fields = [Field(predictor(j), column, source) for j, column in enumerate(study.columns)]
    fields.append(Field(TARGET, study.target, source))
    if study.person.id is not None:
        anyone = CategoricalColumn(
            name=study.person.id,
            names=("anyone",),
            exact=(),
            other_code=0,
            missing=study.person.missing,
            has_missing=False,
        )
        fields.append(Field(PERSON, anyone, source))
    if source.columns:
        with DuckDB() as engine:
            for each in fields:
                each.resolve_map(engine, problems)
    return fields


def upload_values(engine: Engine, distinct: pa.Array) -> None:
    engine.upload("values", pa.table([distinct, pa.repeat(1, len(distinct))], dictionary.VALUES))
