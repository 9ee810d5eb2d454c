"""Finding the header, and the study's columns in it. The names decide, never the data rows."""

import re
import statistics
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from dpparty.study.files import suggest
from dpparty.tables.formats import PADDING
from dpparty.tables.problems import Problems, quoted
from dpparty.tables.source import Source

SEARCHED_LINES = 100

Reading = TypeVar("Reading")


def find_header(
    readings: Mapping[Reading, Sequence[Sequence[str]]], names: Sequence[str]
) -> tuple[Reading, int]:
    """The reading (a separator or a sheet) and the row in it that hold the most of `names`.

    With none of them in sight, take the first row as wide as most. Only the tools that have no
    study go on from there; with a study, that row just words the error.
    """
    found = {
        (reading, at): names_in(row, names)
        for reading, rows in readings.items()
        for at, row in enumerate(rows)
    }
    if any(found.values()):
        return max(found, key=lambda key: (found[key], -key[1]))
    guesses = {reading: _first_full_row(rows) for reading, rows in readings.items()}
    reading = min(guesses, key=lambda r: (guesses[r][1] < 2, guesses[r][0], -guesses[r][1]))
    return reading, guesses[reading][0]


def _first_full_row(rows: Sequence[Sequence[str]]) -> tuple[int, int]:
    """Where it is, and how many cells most rows fill. An index column may have no name."""
    filled = {at: n for at, row in enumerate(rows) if (n := sum(bool(c.strip()) for c in row))}
    if not filled:
        return 0, 0
    most = statistics.median_high(filled.values())
    width = statistics.median_high(len(rows[at]) for at in filled)
    for at, n in filled.items():
        unnamed_index = not rows[at][0] and n == width - 1
        if unnamed_index or (3 * n > 2 * most and len(rows[at]) >= width - 1):
            return at, most
    return min(filled), most


def names_in(row: Iterable[str], names: Iterable[str]) -> int:
    return len(set(map(_loose, names)).intersection(map(_loose, row)))


def locate(
    header: Sequence[str], source: Source, names: Iterable[str], problems: Problems
) -> dict[str, int]:
    """Where each of the study's names is in the header. Absent ones become problems."""
    stripped = [cell.strip(PADDING) for cell in header]
    loose = [_loose(cell) for cell in header]
    places, absent = {}, []
    for name in names:
        sought = source.name_in_table(name)
        cells, key = (stripped, sought) if sought in stripped else (loose, _loose(sought))
        if cells.count(key) > 1:
            problems.add(f"the header has {sought!r} twice. Rename or remove one.")
        elif key in cells:
            places[name] = cells.index(key)
        else:
            absent.append(sought)
    if len(absent) > max(1, 4 * len(places)):  # a name or two may be there by chance
        shown = ", ".join(map(quoted, stripped[:4])) or "nothing"
        problems.add(
            f"no header names the columns {absent[0]!r}, {absent[1]!r} and so on; the table starts "
            f"with {shown}. A source file can give header = [...] if it has none, `delimiter`, "
            "`skip`, or `from` for columns that have other names."
        )
        return {}
    unused = [cell for at, cell in enumerate(stripped) if at not in places.values()]
    for sought in absent:
        problems.add(
            f"there is no column {sought!r}.{suggest(sought, unused)} "
            'If it has another name, give that in a source file as from = "NAME".'
        )
    return places


def _loose(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", name.strip(PADDING)).casefold())
