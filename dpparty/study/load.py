"""From a study file to a `Study`. Every refusal names the file, the key and the cause."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from fractions import Fraction
from pathlib import Path

from pydantic import ValidationError

from dpparty.errors import InputError
from dpparty.study import limits
from dpparty.study.categories import categorical_column, inline_groups
from dpparty.study.columns import EPOCH, Column, NumericColumn
from dpparty.study.files import suggest
from dpparty.study.grid import date_points, number_points
from dpparty.study.hierarchy import Group, read_hierarchy
from dpparty.study.model import Person, Study, check_size
from dpparty.study.schema import ColumnKeys, PersonKeys, as_text, read_keys


def load_study(path: str | Path) -> Study:
    path = Path(path)
    keys = read_keys(path)
    with _place(path, "name"):
        if not re.fullmatch(r"\w[^/\\]{0,99}", keys.name) or not keys.name.isprintable():
            raise ValueError("use up to 100 characters, a letter or digit first, and no slash")
    with _place(path, "missing"):
        if keys.missing is False:
            raise ValueError("`missing = false` goes in a column's own section")
        missing = _spellings(keys.missing, ())
    with _place(path, "columns"):
        names = [_column_name(written) for written in keys.columns]
    with _place(path, "target"):
        if keys.target not in names:
            hint = suggest(keys.target, names) or " Add one that lists the classes."
            raise ValueError(f"there is no section [columns.{keys.target}].{hint}")
    with _place(path, "person"):
        person = _person(keys.person, names, missing)
    columns = []
    for name, column_keys in zip(names, keys.columns.values(), strict=True):
        with _place(path, f"columns.{name}"):
            columns.append(_column(name, column_keys, path.parent, missing, name == keys.target))
            check_size(columns)  # as they come, so that a huge study is refused quickly
    target = columns.pop(names.index(keys.target))
    with _place(path, "columns"):
        return Study(
            name=keys.name,
            columns=tuple(columns),
            target=target,
            person=person,
            reviewed=keys.reviewed,
        )


@contextmanager
def _place(path: Path, key: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        cause = error.errors()[0]["msg"] if isinstance(error, ValidationError) else str(error)
        cause = cause.removeprefix("Value error, ")
        raise InputError(f"{path}: {key}: {cause}{'' if cause[-1] in '.?*' else '.'}") from None


def _column_name(written: str) -> str:
    name = as_text(written)
    if not name or not re.sub("[\u200c\u200d]", "", name).isprintable():  # scripts need joiners
        raise ValueError(f"{written!r} cannot be a column's name")
    return name


def _person(keys: PersonKeys, names: list[str], missing: tuple[str, ...]) -> Person:
    if keys.one_row_each and (keys.id is not None or keys.max_rows is not None):
        raise ValueError("give either one_row_each = true, or id with max_rows, not both")
    if keys.one_row_each:
        return Person(at_both_owners=keys.at_both_owners)
    if not keys.id or keys.max_rows is None:
        raise ValueError(
            'say whom a row is about: one_row_each = true, or id = "COLUMN" with max_rows = N'
        )
    if keys.id.casefold() in (name.casefold() for name in names):
        raise ValueError(f"the ID {keys.id!r} is never published, so remove it from [columns]")
    return Person(
        id=keys.id, max_rows=keys.max_rows, at_both_owners=keys.at_both_owners, missing=missing
    )


def _spellings(given: list[str] | bool, default: tuple[str, ...]) -> tuple[str, ...]:
    return default if isinstance(given, bool) else tuple(sorted(set(given) - {""}))


def _column(
    name: str, keys: ColumnKeys, folder: Path, study_missing: tuple[str, ...], is_target: bool
) -> Column:
    given = keys.model_fields_set
    kinds = [kind for kind in ("range", "values", "hierarchy", "groups") if kind in given]
    if len(kinds) != 1:
        found = f", not {' and '.join(kinds)}" if kinds else ""
        raise ValueError(f"give one of range, values, hierarchy or groups{found}")
    for key, fitting in _GOES_WITH.items():
        if getattr(keys, key) not in (None, False) and kinds[0] not in fitting:
            raise ValueError(f"`{key}` goes with {' or '.join(fitting)}, not with {kinds[0]}")
    missing = _spellings(keys.missing, study_missing)
    column: Column
    if keys.range is not None:
        if is_target and keys.splits is None:
            raise ValueError("a target with a range needs `splits`, which set its classes")
        column = _numeric_column(name, keys.range, keys.splits)
    else:
        column = categorical_column(name, _tree(keys, folder), keys, is_target)
        listed = {value for value, _ in column.exact}
        if keys.missing is not False and (both := listed.intersection(missing)):
            raise ValueError(
                f"{min(both)!r} is both listed and a spelling of missing. Unlist it, or give "
                "this column its own `missing` list without it"
            )
        missing = tuple(spelling for spelling in missing if spelling not in listed)
    has_missing = keys.missing is not False and not is_target
    return column.model_copy(update={"missing": missing, "has_missing": has_missing})


_GOES_WITH = {
    "splits": ("range",),
    "ordered": ("values", "range"),
    "other": ("values", "hierarchy", "groups"),
}


def _tree(keys: ColumnKeys, folder: Path) -> Group:
    if keys.hierarchy is not None:
        return read_hierarchy(folder / keys.hierarchy.strip().replace("\\", "/"))
    if keys.groups is not None:
        return inline_groups(keys.groups)
    return Group("*", list(keys.values or ()))


def _numeric_column(
    name: str, ends: list[Fraction | date], splits: list[Fraction | date] | None
) -> NumericColumn:
    if len(ends) != 2:
        raise ValueError("range needs two ends, such as [17, 90], with no comma inside a number")
    dates = isinstance(ends[0], date)
    if any(isinstance(point, date) != dates for point in ends + (splits or [])):
        raise ValueError("range and splits must be all numbers or all dates")
    low, high, *points = map(_as_number, ends + (splits or []))
    if low >= high:
        raise ValueError("range must go from the lower end to the higher")
    if splits is None:
        match ends:
            case [date() as first, date() as last]:
                points = [_as_number(day) for day in date_points(first, last)]
            case _:
                points = number_points(low, high)
    elif not 0 < len(points) <= limits.MAX_SPLIT_POINTS:
        raise ValueError(f"splits needs 1 to {limits.MAX_SPLIT_POINTS:,} points")
    elif not all(low <= point <= high for point in points):
        raise ValueError("every point of splits must lie inside the range")
    return NumericColumn(
        name=name,
        kind="date" if dates else "number",
        low=float(low),
        high=float(high),
        points=tuple(sorted({float(point) for point in points})),
    )


def _as_number(point: Fraction | date) -> Fraction:
    return Fraction((point - EPOCH).days) if isinstance(point, date) else point
