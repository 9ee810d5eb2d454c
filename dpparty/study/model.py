"""The study as the program uses it: self-contained, with every grid and hierarchy written out."""

import hashlib
import json
from functools import cached_property
from typing import Any

from pydantic import Field, ValidationError

from dpparty.errors import InputError
from dpparty.study.columns import Column, NumericColumn, Public


class Person(Public):
    """The unit of privacy."""

    id: str | None = None
    """The column that tells people apart, or None where each row is another person."""
    max_rows: int = Field(default=1, ge=1)
    """How many of a person's rows one owner keeps."""
    at_both_owners: bool = True
    missing: tuple[str, ...] = ()
    """The spellings of a missing ID, besides the empty cell."""

    @property
    def rows(self) -> int:
        """The most rows that one person adds to the joint table. It divides the working ε."""
        return self.max_rows * (2 if self.at_both_owners else 1)


class Study(Public):
    name: str
    columns: tuple[Column, ...]
    """The predictors, in the file's order."""
    target: Column
    """Its codes are the classes. It has no code for missing."""
    person: Person
    reviewed: bool = True
    """False in a draft that no person has read yet. A node must refuse such a study."""

    @cached_property
    def classes(self) -> tuple[str, ...]:
        """The classes' plain names, such as `>50K`. `class_labels` has them as in a release."""
        return self.class_labels if isinstance(self.target, NumericColumn) else self.target.names

    @cached_property
    def class_labels(self) -> tuple[str, ...]:
        return tuple(self.target.label(1 << code) for code in range(self.target.size))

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
