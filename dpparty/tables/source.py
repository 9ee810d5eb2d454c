"""The source: where one owner's table is, and how it maps to the study. It stays private."""

from __future__ import annotations

import codecs
import io
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from dpparty.errors import InputError
from dpparty.study.files import read_toml, suggest
from dpparty.study.schema import Text
from dpparty.tables.formats import DecimalMark, date_pattern
from dpparty.tables.snapshot import TableInput

if TYPE_CHECKING:
    import pandas as pd

_FILE_KEYS = ("encoding", "header", "skip", "delimiter", "sheet")


class _Notation(BaseModel):
    """How numbers and dates are written: for the whole table, or for one column."""

    model_config = ConfigDict(extra="forbid", strict=True, defer_build=True)

    decimal: Literal[".", ","] | None = None
    date_format: str | None = None

    @field_validator("date_format")
    @classmethod
    def _is_date_format(cls, value: str) -> str:
        date_pattern(value)
        return value


class SourceColumn(_Notation):
    from_: Text | None = Field(default=None, alias="from")
    map: dict[Text, Text] = Field(default_factory=dict)


class Source(_Notation):
    path: str | None = None
    url_env: str | None = None
    table: str | None = None
    encoding: str = "utf-8"
    header: list[Text] | None = None
    skip: int = Field(default=0, ge=0, le=10**9)
    delimiter: str | None = None
    sheet: Text | None = None
    exact_ids: bool | None = None
    """Whether IDs such as `ab1` and `AB1` are two people. Unset, such IDs are a problem."""
    columns: dict[Text, SourceColumn] = Field(default_factory=dict)

    def name_in_table(self, name: str) -> str:
        return self.columns[name].from_ or name if name in self.columns else name

    def map_of(self, name: str) -> dict[str, str]:
        return self.columns[name].map if name in self.columns else {}

    def decimal_of(self, name: str) -> DecimalMark:
        return self.columns.get(name, self).decimal or self.decimal

    def date_format_of(self, name: str) -> str | None:
        return self.columns.get(name, self).date_format or self.date_format

    @field_validator("url_env")
    @classmethod
    def _is_variable_name(cls, value: str) -> str:
        if not re.fullmatch(r"[A-Za-z_]\w*", value):  # never echo it: it may be the URL itself
            raise ValueError("give the name of an environment variable that holds the URL")
        return value

    @field_validator("encoding")
    @classmethod
    def _is_encoding(cls, value: str) -> str:
        try:
            io.TextIOWrapper(io.BytesIO(), value)
        except LookupError:
            raise ValueError(f"{value!r} is unknown. Usual ones are cp1252 and utf-16") from None
        return codecs.lookup(value).name

    @field_validator("delimiter")
    @classmethod
    def _is_delimiter(cls, value: str) -> str:
        value = "\t" if value.lower() in ("tab", "\\t") else value
        if not re.fullmatch(r"[\t !#-/:-@\[-`{-~]", value):
            raise ValueError('give one punctuation mark, such as ";", or "\\t" for a tab')
        return value

    @model_validator(mode="after")
    def _names_one_table(self) -> Self:
        if (self.path is None) == (self.table is None) or (self.table and not self.url_env):
            raise ValueError('give either path = "FILE", or url_env = "NAME" with table = "NAME"')
        if self.url_env and (keys := self.model_fields_set.intersection(_FILE_KEYS)):
            raise ValueError(f"`{min(keys)}` is a setting for files, and this is a database")
        return self


@dataclass(frozen=True)
class Origin:
    """A table as a user gave it."""

    name: str
    """What messages call it."""
    source: Source
    data: Path | pd.DataFrame | None
    """None for a database."""

    @classmethod
    def of(cls, table: TableInput) -> Origin:
        if not isinstance(table, str | Path):
            if not hasattr(table, "iloc"):
                raise InputError(f"A table is a path or a DataFrame, not a {type(table).__name__}.")
            return cls("the DataFrame", Source(path=""), table)
        path = Path(table)
        if path.suffix.lower() != ".toml":
            return cls(str(path), Source(path=str(path)), path)
        source = _load_source(path)
        if source.url_env:
            return cls.of_database(source)
        data = path.parent / str(source.path).strip().replace("\\", "/")
        return cls(str(data), source, data)

    @classmethod
    def of_database(cls, source: Source) -> Origin:
        return cls(f"{source.table or source.path} at ${source.url_env}", source, None)


def _load_source(path: Path) -> Source:
    written = read_toml(path)
    if "target" in written:
        raise InputError(f"{path}: this is a study, where a table or a source file is expected.")
    try:
        return Source.model_validate(written)
    except ValidationError as error:
        problem = error.errors()[0]
    keys = [key for key in problem["loc"] if isinstance(key, str)]
    cause = problem["msg"].removeprefix("Value error, ").replace("Input", "it") + "."
    if problem["type"] == "extra_forbidden":
        fields = (Source if len(keys) == 1 else SourceColumn).model_fields
        known = [name.rstrip("_") for name in fields]
        hint = suggest(keys[-1], known) or f" The keys here are {', '.join(known)}."
        misplaced = keys[-1] in Source.model_fields
        cause = (
            "this key belongs above the first [section]." if misplaced else f"unknown key.{hint}"
        )
    elif problem["type"] == "model_type":
        cause = f"expected a section, [{'.'.join(keys)}], with `from` or `map`."
    raise InputError(": ".join(filter(None, (str(path), ".".join(keys), cause))))
