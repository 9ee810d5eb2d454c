"""A first study from a public or made-up sample, so that nobody types forty columns."""

import json
import math
import re
import textwrap
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path

import pandas as pd

from dpparty.errors import InputError
from dpparty.study import limits
from dpparty.study.files import suggest
from dpparty.study.model import COUNT_COLUMNS
from dpparty.tables.formats import date_pattern
from dpparty.tables.frames import read_table
from dpparty.tables.source import Origin

WARNING = (
    "A study is public. The ranges and values in this draft come from the sample's rows: if those "
    "are private, they leak, and no ε covers that. Replace them with public knowledge, check "
    "[person], then set reviewed = true. Until then a node refuses the study."
)
_MISSING = {"?", "-", ".", "na", "n/a", "#n/a", "nan", "null"}
_FEW_NUMBERS = 2
_VALUES_LISTED = 200
_NUMBERS_READ = 20_000


@dataclass
class _Guess:
    keys: list[str] = field(default_factory=list)
    classes: int = 0
    """How many it would have as the target."""
    left_out: str = ""


def draft_study(table: Path, target: str | None, person: str | None) -> str:
    frame = read_table(table, [name for name in (target, person) if name])
    names = list(frame.columns)
    for name in filter(None, (target, person)):
        if name not in names:
            raise InputError(f"{table}: there is no column {name!r}.{suggest(name, names)}")
    if len(names) > limits.MAX_COLUMNS + 2:
        raise InputError(f"{table}: a study has at most {limits.MAX_COLUMNS} predictors.")
    cells = {name: _thinned(frame[name].dropna()) for name in names if name != person}
    as_classes = {name: _categories(column) for name, column in cells.items()}
    usable = [n for n, g in as_classes.items() if 2 <= g.classes <= limits.MAX_CLASSES]
    target = target or (usable[-1] if usable else None)
    if target is None or target not in usable:
        raise InputError(
            f"{table}: the target needs 2 to {limits.MAX_CLASSES} classes in the sample. "
            "Name such a column with --target."
        )
    lines = [
        *textwrap.wrap(WARNING, 100, initial_indent="# ", subsequent_indent="# "),
        "reviewed = false",
        f"name = {_string(re.sub(r'[^a-zA-Z0-9]+', '-', table.stem).strip('-')[:60] or 'study')}",
        f"target = {_string(target)}",
        "",
        "[person]",
    ]
    if person:
        lines += [f"id = {_string(person)}", "max_rows = 3  # the noise grows with it"]
    else:
        lines += ['one_row_each = true  # or: id = "COLUMN" with max_rows = 3']
    lines += ["at_both_owners = true  # false only if nobody can be in both tables"]
    source = Origin.of(table).source
    for name, column in cells.items():
        guess = as_classes[name]
        if name != target:
            guess = _guess(name, column, guess, source.date_format_of(name))
        section = f"[columns.{name if re.fullmatch(r'[A-Za-z0-9_-]+', name) else _string(name)}]"
        left_out = [f"# {section} is left out: {guess.left_out}."]
        lines += ["", *(left_out if guess.left_out else [section, *guess.keys])]
    return "\n".join(lines) + "\n"


def _thinned(cells: pd.Series) -> pd.Series:
    """Numbers too many to list need only their extremes, and a sample to tell them from IDs."""
    if len(cells) > _NUMBERS_READ and cells.dtype.kind in "if" and cells.nunique() > _VALUES_LISTED:
        sample = cells.iloc[:: len(cells) // _NUMBERS_READ]
        return pd.concat([sample, cells.agg(["min", "max"])], ignore_index=True)
    return cells


def _guess(name: str, cells: pd.Series, categories: _Guess, date_format: str | None) -> _Guess:
    if name.casefold() in COUNT_COLUMNS or not name.isprintable():
        return _Guess(left_out="rename it in a source file")
    text, missing = _without_missing(cells)
    repeats = text.nunique() < 0.9 * len(text) or len(text) < 20
    if not repeats and re.search(r"(?:^|[^a-z])(?:id|nbr|no|number)$", name.lower()):
        return _Guess(left_out="it looks like an ID")
    if categories.classes > _FEW_NUMBERS and not text.str.match("0[0-9]").any():
        numbers = pd.to_numeric(text, errors="coerce")
        if (numbers.abs() < 1e90).all() and numbers.min() < numbers.max():
            return _Guess([f"range = [{_round_out(numbers.min(), numbers.max())}]", *missing])
    for form in filter(None, ("%Y-%m-%d", date_format)):
        if years := _years(text, form):
            return _Guess([f"range = [{min(years):04}-01-01, {max(years):04}-12-31]", *missing])
    if len(text) and text.str.match(r"\d\d?[-/.]\d\d?[-/.]\d\d").all():
        return _Guess(left_out="give these dates a range here, and a date_format in a source file")
    return categories if repeats else _Guess(left_out="nearly every row has its own value")


def _years(text: pd.Series, date_format: str) -> set[int]:
    """The years of these dates, or none unless every cell is written in that format."""
    form = date_pattern(date_format)
    year = "Y" if "Y" in form.fields else "y"
    digits = text.drop_duplicates().str.lower().str.extract(form.pattern)[form.fields.index(year)]
    days = pd.to_datetime(digits, format=f"%{year}", errors="coerce")
    return set(days.dt.year) if days.notna().all() else set()


def _categories(cells: pd.Series) -> _Guess:
    text, missing = _without_missing(cells)
    if not len(text) or text.str.len().max() > limits.MAX_FIELD_LENGTH:
        return _Guess(left_out="it is empty, or its values are too long")
    # Each value goes by its commonest spelling.
    spellings = text.value_counts().index.to_series()
    values = spellings[~spellings.str.lower().duplicated()].tolist()
    listed = sorted(values[:_VALUES_LISTED], key=_natural_order)
    other = ['other = "Other"'] * (len(values) > _VALUES_LISTED)
    return _Guess([f"values = {_array(listed)}", *other, *missing], classes=len(values))


def _without_missing(cells: pd.Series) -> tuple[pd.Series, list[str]]:
    """The cells as text, and the key that lists the spellings of missing among them."""
    text = cells.astype(str)
    if pd.api.types.is_float_dtype(cells):
        text = text.str.removesuffix(".0")
    missing = text.str.lower().isin(_MISSING)
    spellings = sorted(text[missing].unique())
    return text[~missing], [f"missing = {_array(spellings)}"] * bool(spellings)


def _round_out(low: float, high: float) -> str:
    """Round bounds around the sample's, which are two rows' exact values."""
    unit = Decimal(10) ** math.floor(math.log10(high - low) - 0.3)
    ends = math.floor(Decimal(str(low)) / unit), math.ceil(Decimal(str(high)) / unit)
    return ", ".join(f"{end * unit:f}" for end in ends)


def _natural_order(value: str) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", value)]


def _array(values: list[str]) -> str:
    lines = [""]
    for item in map(_string, values):
        if len(lines[-1]) + len(item) > 88 and lines[-1]:
            lines.append("")
        lines[-1] += f"{item}, "
    if len(lines) == 1:
        return f"[{lines[0].removesuffix(', ')}]"
    return "[\n" + "".join(f"    {line.rstrip()}\n" for line in lines) + "]"


def _string(text: str) -> str:
    """As TOML writes it, with no character that a terminal acts on."""
    written = json.dumps(text, ensure_ascii=False)
    return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in written)
