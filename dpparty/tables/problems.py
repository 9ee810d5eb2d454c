"""What is wrong with a table, grouped. Only the table's own steward ever sees this."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from dpparty.errors import InputError

LINES_SHOWN = 5
VALUES_SHOWN = 20
"""For one column; the rows with yet other bad values make one more group."""


@dataclass
class Problem:
    cause: str
    column: str | None = None
    value: str | None = None
    rows: int = 0
    lines: list[int] = field(default_factory=list)
    """The first few."""


class Problems:
    def __init__(self, table: str, unit: str) -> None:
        self.table = table
        self.unit = unit
        """What `lines` count: the lines of a text file, or rows."""
        self._groups: dict[str | None, dict[str, Problem]] = {}

    def add(
        self,
        cause: str,
        column: str | None = None,
        value: str | None = None,
        rows: int = 0,
        lines: Sequence[int] = (),
    ) -> None:
        groups = self._groups.setdefault(column, {})
        if rows and cause not in groups and len(groups) >= VALUES_SHOWN:
            self.add_more(column, rows)
            return
        problem = groups.setdefault(cause, Problem(cause, column, value))
        problem.rows += rows
        problem.lines += lines[: LINES_SHOWN - len(problem.lines)]

    def add_more(self, column: str | None, rows: int) -> None:
        cause = "there are more problems of this kind."
        groups = self._groups.setdefault(column, {})
        groups.setdefault(cause, Problem(cause, column)).rows += rows

    def all(self) -> list[Problem]:
        return [problem for groups in self._groups.values() for problem in groups.values()]

    def __bool__(self) -> bool:
        return bool(self._groups)

    def raise_any(self) -> None:
        lines = [self._describe(problem) for problem in self.all()]
        if len(lines) == 1:
            raise InputError(f"{self.table}: {lines[0]}")
        if lines:
            raise InputError("\n  ".join([f"{self.table} has {len(lines)} problems:", *lines]))

    def _describe(self, problem: Problem) -> str:
        places = [f"column {problem.column!r}"] if problem.column else []
        if problem.lines:
            more = problem.rows - len(problem.lines)
            places.append(
                f"{self.unit}{'s' * (len(problem.lines) > 1)} {', '.join(map(str, problem.lines))}"
                + (f" and {more:,} more" if more > 0 else "")
            )
        elif problem.rows:
            places.append(counted(problem.rows, "row"))
        return f"{', '.join(places)}: {problem.cause}" if places else problem.cause


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def quoted(text: str) -> str:
    """A cell as a message shows it: short, and with no character that a terminal acts on."""
    return repr(text if len(text) <= 60 else text[:57] + "...")
