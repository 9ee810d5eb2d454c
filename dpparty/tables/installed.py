"""What a node serves: a checked copy of a file's codes, or the settings of a live database.

Both are one Arrow file, replaced whole, so an open snapshot never sees a later `study add`.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from dpparty.disk import replacing
from dpparty.errors import InputError
from dpparty.study.model import Study
from dpparty.tables.check import CheckReport, examine
from dpparty.tables.counting import EngineSnapshot
from dpparty.tables.databases import Database, connect
from dpparty.tables.dictionary import VALUES
from dpparty.tables.engines import DuckDB
from dpparty.tables.fields import fields_of
from dpparty.tables.live import LiveTable
from dpparty.tables.people import kept_rows, usable, without_look_alikes
from dpparty.tables.readers import problems_of
from dpparty.tables.snapshot import Snapshot, TableInput
from dpparty.tables.source import Origin, Source

FORMAT = 1
FILE_NAME = "table.arrow"
_AGAIN = "Run `dpparty study add` again."


def install_table(study: Study, table: TableInput, folder: Path) -> CheckReport:
    """Check the table and keep it in `folder`. A refusal leaves an earlier copy as it was."""
    if not study.reviewed:
        raise InputError(
            f"The study {study.name!r} is a draft. Check that it shows nothing from private rows, "
            "then set reviewed = true in it."
        )
    origin = Origin.of(table)
    with examine(study, origin) as examined:
        examined.report.raise_problems()
        codes, left_out = examined.file_codes, examined.report.left_out
        if codes is not None and (left_out["no_target"] or left_out["no_person_id"]):
            rows = examined.engine.upload("coded", codes)
            codes = examined.engine.fetch(rows.filter(usable(rows)))
    about = {"format": FORMAT, "study": study.digest, "source": None}
    if codes is None:
        codes = pa.table({})
        about["source"] = origin.source.model_dump_json(by_alias=True, exclude_unset=True)
    codes = codes.replace_schema_metadata({"dpparty": json.dumps(about)})
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with replacing(folder / FILE_NAME) as file, pa.ipc.new_file(file, codes.schema) as writer:
        writer.write_table(codes, max_chunksize=1 << 17)
    return examined.report


def probe_table(study: Study, folder: Path) -> None:
    """Raise unless the table opens and has the study's columns. It looks at no row."""
    stored = _load(study, folder)
    if isinstance(stored, Origin):
        with connect(stored) as database:
            _find_columns(study, stored, database)
            database.upload("values", VALUES.empty_table())  # may it make temporary tables?


@contextmanager
def open_snapshot(study: Study, folder: Path) -> Iterator[Snapshot]:
    """The table as it is now. A bad row is dropped alone, and in silence."""
    stored = _load(study, folder)
    if isinstance(stored, Origin):
        with connect(stored) as database:
            coded = _find_columns(study, stored, database).encode()
            if study.person.id and stored.source.exact_ids is None:
                coded = without_look_alikes(database.store("coded", coded))
            rows = database.store("kept", kept_rows(study, coded))
            database.thaw()
            yield EngineSnapshot(study, database, rows)
        return
    with DuckDB(spill_folder=folder / "spill") as engine:
        rows = engine.upload("coded", stored)
        if study.person.id is not None:
            rows = engine.store("kept", kept_rows(study, rows))
        yield EngineSnapshot(study, engine, rows)


def _find_columns(study: Study, origin: Origin, database: Database) -> LiveTable:
    problems = problems_of(origin)
    live = LiveTable(database, fields_of(study, origin.source, problems), problems)
    problems.raise_any()
    return live


def _load(study: Study, folder: Path) -> pa.Table | Origin:
    path = folder / FILE_NAME
    try:
        reader = pa.ipc.open_file(pa.memory_map(str(path)))
        about = json.loads(reader.schema.metadata[b"dpparty"])
        newer = about["format"] > FORMAT
        codes = None if newer else reader.read_all()
    except (OSError, ValueError, TypeError, KeyError):
        raise InputError(f"{path}: the table's copy is absent or damaged. {_AGAIN}") from None
    if newer:
        raise InputError(f"{path}: a newer dpparty wrote this copy. Upgrade dpparty.")
    if about["study"] != study.digest:
        raise InputError(f"{path}: this copy is for another version of the study. {_AGAIN}")
    if about["source"] is None:
        return codes
    return Origin.of_database(Source.model_validate_json(about["source"]))
