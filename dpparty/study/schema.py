"""The keys of a study file, and what each may hold."""

import re
import unicodedata
from datetime import date, datetime
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator, ValidationError

from dpparty.errors import InputError
from dpparty.study.files import read_toml, suggest
from dpparty.study.limits import MAX_FIELD_LENGTH, MAX_ROWS_A_PERSON

_LARGEST_DECADE = 100


def as_text(value: object) -> str:
    """A listed value as a table would spell it. People leave numbers and `true` unquoted."""
    if isinstance(value, dict | list):
        raise ValueError("expected a single value")
    text = str(value).lower() if isinstance(value, bool) else str(value).strip()
    text = unicodedata.normalize("NFC", text)  # an accent may be stored in its letter or after it
    if len(text) > MAX_FIELD_LENGTH:
        raise ValueError(f"a name or value may have at most {MAX_FIELD_LENGTH:,} characters")
    return text


def _as_point(value: object) -> Fraction | date:
    if isinstance(value, datetime):
        return value.date()
    text = as_text(value)
    if re.fullmatch(r"\d{4}-\d\d-\d\d", text):
        return date.fromisoformat(text)
    try:
        number = Decimal(text)
    except ArithmeticError:
        raise ValueError(f"expected a number or a date such as 2020-12-31, not {text!r}") from None
    if not number.is_finite() or (number and abs(number.adjusted()) > _LARGEST_DECADE):
        raise ValueError(f"expected a finite number of a usual size, not {text}")
    return Fraction(number)


def _as_spellings(value: object) -> list[str] | bool:
    if isinstance(value, bool):
        return value
    return [as_text(item) for item in (value if isinstance(value, list) else [value])]


Text = Annotated[str, BeforeValidator(as_text)]
Point = Annotated[Fraction | date, PlainValidator(_as_point)]
Spellings = Annotated[list[str] | bool, PlainValidator(_as_spellings)]


class _Keys(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class ColumnKeys(_Keys):
    range: list[Point] | None = None
    splits: list[Point] | None = None
    values: list[Text] | None = None
    ordered: bool = False
    hierarchy: str | None = None
    groups: dict[str, Any] | None = None
    other: Text | None = None
    missing: Spellings = True


class PersonKeys(_Keys):
    one_row_each: bool = False
    id: Text | None = None
    max_rows: int | None = Field(default=None, ge=1, le=MAX_ROWS_A_PERSON)
    at_both_owners: bool = True


class StudyKeys(_Keys):
    name: Text
    target: Text
    missing: Spellings = True
    reviewed: bool = True
    person: PersonKeys
    columns: dict[str, ColumnKeys]


_NEEDED = {
    "name": 'Add name = "..." at the top, above the first [section].',
    "target": 'Add target = "..." with the class column at the top, above the first [section].',
    "person": "Add a [person] section with one_row_each = true, or with id and max_rows.",
    "columns": "Add a [columns.NAME] section for each column.",
}


_TABLE_ENDINGS = (".csv", ".tsv", ".gz", ".parquet", ".pq", ".xlsx", ".xls", ".ods")
_ORDER = "Check the order of the arguments; `dpparty study draft` writes a first study."


def read_keys(path: Path) -> StudyKeys:
    if path.suffix.lower() in _TABLE_ENDINGS:
        raise InputError(f"{path}: this is a table, where a study is expected. {_ORDER}")
    written = read_toml(path)
    if "target" not in written and written.keys() & {"path", "url_env"}:
        raise InputError(f"{path}: this is a source file, where a study is expected. {_ORDER}")
    try:
        return StudyKeys.model_validate(written)
    except ValidationError as error:
        # A misspelt key is also a missing one, and the misspelling says more.
        problem = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    keys = [key for key in problem["loc"] if isinstance(key, str)]
    if problem["type"] == "extra_forbidden":
        cause = _unknown_key(keys)
    elif problem["type"] == "missing":
        cause = f"this is required. {_NEEDED[keys[-1]]}"
    elif problem["type"] in ("model_type", "dict_type"):
        cause = f"expected a section, [{'.'.join(keys)}], with its own keys."
    elif problem["type"] == "bool_type":
        cause = "expected true or false, without quotes."
    else:
        cause = problem["msg"].removeprefix("Value error, ").replace("Input", "it") + "."
    raise InputError(f"{path}: {'.'.join(keys)}: {cause}")


def _unknown_key(keys: list[str]) -> str:
    known = (StudyKeys, PersonKeys, ColumnKeys)[len(keys) - 1].model_fields
    if keys[-1] in StudyKeys.model_fields:
        return "this key belongs at the top, above the first [section]."
    hint = suggest(keys[-1], known) or f" The keys here are {', '.join(known)}."
    if len(keys) == 3 and not suggest(keys[-1], known):
        hint += ' A column name with a dot needs quotes: [columns."a.b"].'
    return f"unknown key.{hint}"
