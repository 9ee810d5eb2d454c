"""The rows of a database as codes, inside the database."""

from collections.abc import Sequence

import ibis

from dpparty.study.columns import NumericColumn
from dpparty.tables.databases import Database
from dpparty.tables.dictionary import BAD, WHOLE
from dpparty.tables.engines import Expression
from dpparty.tables.fields import PERSON, Field
from dpparty.tables.header import locate
from dpparty.tables.problems import VALUES_SHOWN, Problems

_JOINS_A_STAGE = 20


class LiveTable:
    """A database table with the study's columns found in it. Making one reads no row."""

    def __init__(self, database: Database, fields: Sequence[Field], problems: Problems) -> None:
        self._database = database
        columns = database.describe()
        self.header = [name for name, _ in columns]
        places = locate(self.header, fields[0].source, [field.name for field in fields], problems)
        self.columns = [
            (field, *columns[places[field.name]]) for field in fields if field.name in places
        ]
        self._dictionaries: list[tuple[Field, Expression]] = []

    def encode(self) -> Expression:
        """The query for the codes of every row, at one moment until the database thaws."""
        database = self._database
        table = database.freeze({field.key: name for field, name, _ in self.columns})
        raw = {key: table[key].substr(0, WHOLE).fill_null("") for key in table.columns}
        coded = table.select(**raw)
        for field, _, typed_number in self.columns:
            values = table.select(raw=raw[field.key])
            database.store("values", values.group_by("raw").aggregate(n=values.count()))
            read = database.store(f"read_{field.key}", field.dictionary(database, typed_number))
            self._dictionaries.append((field, read))
        for start in range(0, len(self._dictionaries), _JOINS_A_STAGE):
            stage = self._dictionaries[start : start + _JOINS_A_STAGE]
            coded = _look_up(database.stage(f"stage_{start}", coded) if start else coded, stage)
        return coded

    def report(self, problems: Problems) -> None:
        """After `encode`, for the steward: the commonest bad values, and numbers out of range."""
        for field, read in self._dictionaries:
            is_bad, outside = read.code < field.lowest_good_code, ibis.literal(False)
            if isinstance(field.column, NumericColumn):
                outside = ~read.number.between(*field.range)
            total, field.outside = self._database.totals(
                read, bad=read.n.sum(where=is_bad), outside=read.n.sum(where=outside)
            )
            if not total:
                continue
            commonest = read.filter(is_bad).order_by(ibis.desc("n"), "raw").limit(VALUES_SHOWN)
            for row in self._database.fetch(commonest).to_pylist():
                problems.add(
                    field.explain(row["raw"], row["code"]), field.name, row["raw"], row["n"]
                )
                total -= row["n"]
            if total:
                problems.add_more(field.name, total)


def _look_up(rows: Expression, dictionaries: Sequence[tuple[Field, Expression]]) -> Expression:
    """The rows with codes in place of these fields' raw values."""
    joined, columns = rows, {key: rows[key] for key in rows.columns}
    for field, read in dictionaries:
        code = read.code
        if field.key == PERSON:
            code = (code >= 0).ifelse(read.text, ibis.null())
        read = read.select(**{f"{field.key}_raw": read.raw, f"{field.key}_code": code})
        joined = joined.left_join(read, [(rows[field.key], f"{field.key}_raw")])
        code = read[f"{field.key}_code"]
        columns[field.key] = code if field.key == PERSON else code.fill_null(BAD)
    return joined.select(**columns)
