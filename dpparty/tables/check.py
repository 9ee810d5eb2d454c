"""The steward's private view of a table: what is kept, what is left out, and what is wrong."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any

import ibis
import pyarrow as pa

from dpparty.study.columns import MISSING_LABEL, CategoricalColumn, Column, NumericColumn
from dpparty.study.cut import Cut
from dpparty.study.files import suggest
from dpparty.study.model import Study
from dpparty.tables.counting import EngineSnapshot
from dpparty.tables.databases import connect
from dpparty.tables.dictionary import MISSING
from dpparty.tables.engines import DuckDB, Engine, Expression
from dpparty.tables.fields import PERSON, TARGET, Field, fields_of
from dpparty.tables.header import names_in
from dpparty.tables.live import LiveTable
from dpparty.tables.people import kept_rows, look_alikes, usable
from dpparty.tables.problems import Problems, counted, quoted
from dpparty.tables.readers import open_rows, problems_of
from dpparty.tables.rows import encode
from dpparty.tables.snapshot import TableInput
from dpparty.tables.source import Origin

MANY_OUTSIDE = 0.01
"""The share of a column's numbers outside their range that earns a warning."""


@dataclass
class CheckReport:
    problems: Problems
    rows: int = 0
    """The rows that a release would count."""
    people: int = 0
    left_out: dict[str, int] = field(default_factory=dict)
    """By reason: no_target, no_person_id, over_max_rows and problems."""
    counts: dict[str, dict[str, int]] = field(default_factory=dict)
    """The kept rows by column and value. With `max_rows`, they are of one random sample."""
    warnings: list[str] = field(default_factory=list)

    def raise_problems(self) -> None:
        self.problems.raise_any()

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"problems": [asdict(problem) for problem in self.problems.all()]}


@dataclass(frozen=True)
class Examined:
    report: CheckReport
    engine: Engine
    coded: Expression | None
    """All rows as codes; None where a column is absent."""
    file_codes: pa.Table | None
    """The same rows, where they come from a file."""


def check_table(study: Study, table: TableInput) -> CheckReport:
    with examine(study, Origin.of(table)) as examined:
        report, engine = examined.report, examined.engine
        if examined.coded is not None:
            rows = engine.store("kept", kept_rows(study, examined.coded))
            snapshot, root = EngineSnapshot(study, engine, rows), Cut.root(study)
            counts = [*snapshot.count_codes(root), snapshot.count(root)[0]]
            for column, of_codes in zip((*study.columns, study.target), counts, strict=True):
                report.counts[column.name] = dict(
                    zip(_names(column), of_codes.tolist(), strict=True)
                )
    return report


@contextmanager
def examine(study: Study, origin: Origin) -> Iterator[Examined]:
    """Read the whole table once. The report has all but the counts by value."""
    report = CheckReport(problems := problems_of(origin))
    fields = fields_of(study, origin.source, problems)
    coded = file_codes = None
    database = connect(origin) if origin.data is None else None
    with database or DuckDB() as engine:
        if database:
            live = LiveTable(database, fields, problems)
            header = live.header
            if live.columns:
                coded = database.store("coded", live.encode())
                database.thaw()
                live.report(problems)
        else:
            with open_rows(origin, [field.name for field in fields], problems) as rows:
                header, file_codes = rows.header, encode(origin, rows, fields, problems)
            if file_codes.num_columns:
                coded = engine.upload("coded", file_codes)
        _check_source(origin, header, fields, report)
        if coded is not None and len(coded.columns) == len(fields):
            if study.person.id and origin.source.exact_ids is None:
                _check_ids(study.person.id, engine, coded, problems)
            _tally(study, engine, coded, fields, report)
        else:
            coded = None
        yield Examined(report, engine, coded, file_codes)


def _check_source(
    origin: Origin, header: Sequence[str], fields: Sequence[Field], report: CheckReport
) -> None:
    names = [field.name for field in fields]
    for name in origin.source.columns:
        if name not in names:
            cause = f"the source file has [columns.{name}], which the study does not name."
            cause += suggest(name, names)
            # One source may serve several studies, so a column that the table has is no mistake.
            in_table = names_in(header, [origin.source.name_in_table(name)])
            if in_table and not names_in(names, [name]):
                report.warnings.append(cause)
            else:
                report.problems.add(cause)


def _check_ids(name: str, engine: Engine, coded: Expression, problems: Problems) -> None:
    alike = look_alikes(coded)
    found = engine.fetch(alike.order_by("alike").limit(1)).to_pylist()
    for ids in found:
        problems.add(
            f"IDs such as {quoted(ids['first'])} and {quoted(ids['last'])} may be one person or "
            "two. Say which in a source file: exact_ids = true for two, false for one.",
            name,
            ids["first"],
        )


def _tally(
    study: Study, engine: Engine, coded: Expression, fields: Sequence[Field], report: CheckReport
) -> None:
    no_target = coded[TARGET] == MISSING
    no_id = ~no_target & coded[PERSON].isnull() if study.person.id else ibis.literal(False)
    read, good, without_target, without_id = engine.totals(
        coded,
        read=coded.count(),
        good=coded.count(where=usable(coded)),
        no_target=coded.count(where=no_target),
        no_id=coded.count(where=no_id),
    )
    report.rows = report.people = good
    if study.person.id:
        rows = coded.filter(usable(coded))
        people = rows.group_by(PERSON).aggregate(n=rows.count())
        kept = ibis.least(people.n, study.person.max_rows).sum()
        report.rows, report.people = engine.totals(people, kept=kept, people=people.count())
    report.left_out = {
        "no_target": without_target,
        "no_person_id": without_id,
        "over_max_rows": good - report.rows,
        "problems": read - good - without_target - without_id,
    }
    if not good and not report.problems:
        unusable = "every row is left out, for want of a target or an ID."
        report.warnings.append(unusable if read else "the table has no rows.")
    for each in fields:
        if isinstance(column := each.column, NumericColumn) and each.outside > MANY_OUTSIDE * read:
            report.warnings.append(
                f"column {each.name!r}: {counted(each.outside, 'row')} ({each.outside / read:.0%}) "
                f"outside the range {column.format(column.low)} to {column.format(column.high)} "
                "will count in the first or last interval. Check the unit and the missing codes."
            )


def _names(column: Column) -> list[str]:
    if isinstance(column, CategoricalColumn):
        return [*column.names, *[MISSING_LABEL] * column.has_missing]
    return [column.label(1 << code) for code in range(column.size)]
