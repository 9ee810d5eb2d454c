"""The study as the program uses it: self-contained, with every grid and hierarchy written out."""

import hashlib
import json
from functools import cached_property
from typing import Any, Self

from pydantic import Field, ValidationError, model_validator

from dpparty.errors import InputError
from dpparty.study import limits
from dpparty.study.columns import Column, NumericColumn, Public

COUNT_COLUMNS = ("noisy_count", "estimate")
"""The columns that `release.csv` adds."""


class Person(Public):
    """The unit of privacy."""

    id: str | None = None
    """The column that tells people apart, or None where each row is another person."""
    max_rows: int = Field(default=1, ge=1, le=limits.MAX_ROWS_A_PERSON)
    """How many of a person's rows one owner keeps."""
    at_both_owners: bool = True
    missing: tuple[str, ...] = ()
    """The spellings of a missing ID, besides the empty cell."""

    @property
    def rows(self) -> int:
        """The most rows that one person adds to the joint table. It divides the working ε."""
        return self.max_rows * (2 if self.at_both_owners else 1)


def check_size(columns: list[Column]) -> None:
    if len(columns) > limits.MAX_COLUMNS + 1:
        raise ValueError(f"a study may have at most {limits.MAX_COLUMNS} columns and a target")
    if sum(column.size for column in columns) > limits.MAX_CODES:
        raise ValueError(f"a study may have at most {limits.MAX_CODES:,} values and intervals")


class Study(Public):
    name: str
    columns: tuple[Column, ...]
    """The predictors, in the file's order."""
    target: Column
    """Its codes are the classes. It has no code for missing."""
    person: Person
    reviewed: bool = True
    """False in a draft that no person has read yet. A node must refuse such a study."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        check_size([*self.columns, self.target])
        if not any(column.size > 1 for column in self.columns):
            raise ValueError("add a column besides the target, with at least two values")
        if self.target.has_missing or not 2 <= self.target.size <= limits.MAX_CLASSES:
            raise ValueError(
                f"the target needs 2 to {limits.MAX_CLASSES} classes, not {self.target.size}"
            )
        names: dict[str, str] = {}
        for name in (column.name for column in (*self.columns, self.target)):
            if name.casefold() in COUNT_COLUMNS:
                raise ValueError(
                    f"a release has its own column {name!r}. Call yours something else, and map "
                    "it with `from` in a source file"
                )
            if name.casefold() in names:
                raise ValueError(f"{names[name.casefold()]!r} and {name!r} are the same name")
            names[name.casefold()] = name
        return self

    @cached_property
    def classes(self) -> tuple[str, ...]:
        """The classes' plain names, such as `>50K`, or their intervals."""
        if isinstance(self.target, NumericColumn):
            return tuple(self.target.label(1 << code) for code in range(self.target.size))
        return self.target.names

    @cached_property
    def digest(self) -> str:
        """SHA-256 of the study's meaning, in hex. Comments, spacing and paths don't change it."""
        text = json.dumps(self.to_json(), sort_keys=True, separators=(",", ":"))
        return hashlib.sha256(b"dpparty study v1\0" + text.encode()).hexdigest()

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    @classmethod
    def from_json(cls, data: object) -> "Study":
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            problem = error.errors()[0]
            place = ".".join(map(str, problem["loc"]))
            raise InputError(f"The stored study is damaged: {place}: {problem['msg']}.") from None
