"""`dpparty check`: the steward's private view of a table."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dpparty.cli.output import JsonOption, print_json, warn

if TYPE_CHECKING:
    from dpparty.tables.check import CheckReport

commands = typer.Typer()

_VALUES_SHOWN = 60
_REASONS = {
    "no_target": "with no target",
    "no_person_id": "with no person ID",
    "over_max_rows": "past max_rows",
    "problems": "with problems",
}


@commands.command()
def check(
    study: Annotated[Path, typer.Argument(metavar="STUDY", help="The study file.")],
    table: Annotated[
        Path, typer.Argument(metavar="TABLE", help="A data file, or a source file (.toml).")
    ],
    as_json: JsonOption = False,
) -> None:
    """Check a table against a study. The counts are exact, so keep them private.

    \b
    A source file says how to read a table, and is given in its place:
        path = "visits.csv"
        encoding = "cp1252"
        decimal = ","
        date_format = "%d.%m.%Y"
        columns.ward.from = "Station"

    Example: dpparty check study.toml visits.csv
    """
    from dpparty.study.columns import NumericColumn
    from dpparty.study.load import load_study
    from dpparty.tables.check import check_table

    loaded = load_study(study)
    report = check_table(loaded, table)
    if as_json:
        print_json(report.to_json())
    elif report.counts:
        if report.rows and not report.problems:
            ranges = {each.name for each in loaded.columns if isinstance(each, NumericColumn)}
            print(_counts(report, ranges))
        print(_summary(report))
    for warning in report.warnings:
        warn(warning)
    report.raise_problems()


def _summary(report: CheckReport) -> str:
    people = f" (people: {report.people:,})" if report.people != report.rows else ""
    reasons = [f"{n:,} {_REASONS[reason]}" for reason, n in report.left_out.items() if n]
    return f"Rows kept: {report.rows:,}{people}. Left out: {', '.join(reasons) or 'none'}."


def _counts(report: CheckReport, ranges: set[str]) -> str:
    lines, width = [], len(f"{report.rows:,}") + 2
    for column, counts in report.counts.items():
        shown = list(counts.items())
        if column in ranges:  # in their own order, which shows the distribution
            shown = [(interval, n) for interval, n in shown if n]
        elif len(shown) > _VALUES_SHOWN:
            shown.sort(key=lambda item: -item[1])
            shown, rest = shown[: _VALUES_SHOWN - 1], shown[_VALUES_SHOWN - 1 :]
            shown.append((f"({len(rest):,} more values; see --json)", sum(n for _, n in rest)))
        lines.append(column)
        for value, n in shown:
            lines.append(f"{n:>{width},}  {value if value.isprintable() else repr(value)}")
        lines.append("")
    return "\n".join(lines)
