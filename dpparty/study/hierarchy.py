"""ARX hierarchy files: a line for each value, then its ever wider groups, ending in one root."""

import csv
import io
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from dpparty.errors import InputError
from dpparty.study.files import read_text
from dpparty.study.limits import MAX_DEPTH, MAX_VALUES

_SEPARATORS = ";,\t|"

_Line = tuple[int, list[str]]


@dataclass
class Group:
    name: str
    members: list["Group | str"] = field(default_factory=list)


def read_hierarchy(path: Path) -> Group:
    """The root of the file's tree. Members keep the order in which the file first names them."""
    lines = _read_lines(path)
    root_name, levels = _usual_ending(lines)
    if levels == 1:
        raise InputError(
            f"{path}: each line needs a value and then its groups, such as Lawyer;White-collar;*"
        )
    if levels > MAX_DEPTH:
        raise InputError(f"{path}: the hierarchy has {levels} levels; the limit is {MAX_DEPTH}.")
    lines = _without_title(lines, root_name)
    root = Group(root_name)
    seen: dict[tuple[int, str], tuple[Group, Group, int]] = {}
    for number, cells in lines:
        _check_line(path, number, cells, root_name, levels, first=number == lines[0][0])
        parent = root
        for level, name in reversed(list(enumerate(cells[:-1]))):
            key = (level, " ".join(name.casefold().split()) if level else name)
            if key not in seen:
                seen[key] = (Group(name), parent, number)
                parent.members.append(seen[key][0] if level else name)
            group, earlier_parent, earlier_number = seen[key]
            if earlier_parent is not parent:
                raise InputError(
                    f"{path}, line {number}: {name!r} is under {parent.name!r} here, but under "
                    f"{earlier_parent.name!r} on line {earlier_number}. Give it one parent."
                )
            parent = group
    return root


def _check_line(
    path: Path, number: int, cells: list[str], root: str, levels: int, first: bool
) -> None:
    if len(cells) != levels:
        problem = f"most lines have {levels} levels, and this one has {len(cells)}."
        fix = "Repeat a name to fill a level."
    elif cells[-1].casefold() != root.casefold():
        problem = f"this line ends in {cells[-1]!r} and others in {root!r}."
        fix = "End every line in the same root, such as *."
    elif not all(cells):
        problem = f"level {cells.index('') + 1} is empty."
        fix = "Name every level; missing values need no line."
    else:
        return
    header = " If it is a title or a header, delete it: the format has none." if first else ""
    raise InputError(f"{path}, line {number}: {problem} {fix}{header}")


def _read_lines(path: Path) -> list[_Line]:
    """The filled lines, under the separator that makes most of them end in a common root."""
    text = read_text(path)
    readings: list[list[_Line]] = []
    for separator in _SEPARATORS:
        if separator in text or not readings:
            readings.append(_parse(path, text, separator))
    lines = max(readings, key=_agreement)
    if not lines:
        raise InputError(f"{path}: the hierarchy is empty. List a value on each line.")
    filled = {at for _, cells in lines for at, cell in enumerate(cells) if cell}
    return [(number, [c for at, c in enumerate(cells) if at in filled]) for number, cells in lines]


def _without_title(lines: list[_Line], root: str) -> list[_Line]:
    """Drop what stands above the first line of the tree, if a blank line sets it apart."""
    first = next(at for at, (_, cells) in enumerate(lines) if cells[-1] == root)
    return lines[first:] if first and lines[first][0] > lines[first - 1][0] + 1 else lines


def _parse(path: Path, text: str, separator: str) -> list[_Line]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    lines: list[_Line] = []
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells and (lines or not row[0].startswith("sep=")):  # Excel's separator hint
                lines.append((reader.line_num, cells))
            if len(lines) > MAX_VALUES:
                raise InputError(f"{path}: a column may list at most {MAX_VALUES:,} values.")
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}. Check its quotes.") from None
    return lines


def _agreement(lines: list[_Line]) -> tuple[int, int]:
    """How many lines have several levels and end alike; then, how short that ending is."""
    endings = Counter((cells[-1], len(cells)) for _, cells in lines if len(cells) > 1)
    return max(((count, -len(root)) for (root, _), count in endings.items()), default=(0, 0))


def _usual_ending(lines: list[_Line]) -> tuple[str, int]:
    """The root and number of levels of most lines, so that an error blames the odd one."""
    return Counter((cells[-1], len(cells)) for _, cells in lines).most_common(1)[0][0]
