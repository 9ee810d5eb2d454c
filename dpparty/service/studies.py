"""The studies that an owner serves, each in a folder with its private copy of the table."""

import hashlib
import json
import shutil
from contextlib import AbstractContextManager
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from dpparty.disk import locked, write_file
from dpparty.errors import InputError
from dpparty.service import wire_pb2 as wire
from dpparty.service.text import printable

if TYPE_CHECKING:
    from dpparty.study.model import Study
    from dpparty.tables.check import CheckReport
    from dpparty.tables.snapshot import TableInput

STUDY_FILE = "study.json"
_TABLE = "table"


class Studies:
    def __init__(self, path: Path) -> None:
        self._path = path
        path.mkdir(mode=0o700, exist_ok=True)

    def unchanged(self) -> AbstractContextManager[None]:
        """While this is held, `add` and `remove` wait: a release sees one study and one table."""
        return locked(self._path, shared=True)

    def all(self) -> list["Study"]:
        with self.unchanged():
            files = self._path.glob(f"[!.]*/{STUDY_FILE}")
            return sorted((decode_study(f.read_bytes()) for f in files), key=lambda s: s.name)

    def served(self) -> list["Study"]:
        """A study that came from a backup has no table until it is added again."""
        return [study for study in self.all() if self.table_folder(study.name).is_dir()]

    def get(self, name: str) -> "Study | None":
        with self.unchanged():
            if not self.table_folder(name).is_dir():
                return None
            return decode_study((self._folder(name) / STUDY_FILE).read_bytes())

    def table_folder(self, name: str) -> Path:
        return self._folder(name) / _TABLE

    def add(self, study: "Study", table: "TableInput") -> "CheckReport":
        from dpparty.tables.installed import install_table

        new, old = self._path / ".new", self._path / ".old"
        with locked(self._path / ".adding"):
            _delete(new, old)  # what a crash left
            try:
                new.mkdir(mode=0o700)
                report = install_table(study, table, new / _TABLE)
                write_file(new / STUDY_FILE, encode_study(study))
                with locked(self._path):
                    if self._folder(study.name).exists():
                        self._folder(study.name).rename(old)
                    new.rename(self._folder(study.name))
            finally:
                _delete(new, old)
        return report

    def keep_without_table(self, study: "Study") -> None:
        self._folder(study.name).mkdir(mode=0o700, exist_ok=True)
        write_file(self._folder(study.name) / STUDY_FILE, encode_study(study))

    def remove(self, name: str) -> None:
        with locked(self._path):
            if not self._folder(name).exists():
                raise InputError(f"There is no study {name!r} here. See `dpparty study list`.")
            _delete(self.table_folder(name), self._folder(name))

    def _folder(self, name: str) -> Path:
        return self._path / hashlib.sha256(name.encode()).hexdigest()[:32]


def _delete(*folders: Path) -> None:
    for folder in folders:
        if folder.exists():
            shutil.rmtree(folder)


def encode_study(study: "Study") -> bytes:
    return json.dumps(study.to_json()).encode()


@lru_cache(maxsize=32)
def decode_study(encoded: bytes) -> "Study":
    from dpparty.study.model import Study

    try:
        data = json.loads(encoded)
    except (ValueError, RecursionError):
        data = None
    return Study.from_json(data)


def digests(study: "Study") -> wire.StudyDigests:
    parts = {f"column {column.name!r}": column.model_dump_json() for column in study.columns}
    parts["the target"] = study.target.model_dump_json()
    parts["[person]"] = study.person.model_dump_json()
    return wire.StudyDigests(
        whole=study.digest,
        parts={
            name: hashlib.sha256(part.encode()).hexdigest()[:16] for name, part in parts.items()
        },
    )


def difference(one: wire.StudyDigests, other: wire.StudyDigests) -> str | None:
    """What differs between two owners' studies of one name."""
    if one.whole == other.whole:
        return None
    names = sorted({*one.parts, *other.parts})
    differing = [name for name in names if one.parts.get(name) != other.parts.get(name)]
    return printable(", ".join(differing)) or "the order of the columns"


def choose_study(names: list[str], wanted: str | None, owner: str) -> str:
    if wanted in names or (wanted is None and len(names) == 1):
        return wanted or names[0]
    raise InputError(no_such_study(names, wanted, owner))


def no_such_study(names: list[str], wanted: str | None, owner: str) -> str:
    if not names:
        return f"{owner} serves no study. Its steward must run `dpparty study add`."
    lack = "" if wanted is None else f"no study {wanted!r}, only "
    listed = printable(", ".join(map(repr, sorted(names))))
    return f"{owner} serves {lack}{listed}. Choose one with --study."
