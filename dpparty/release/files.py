"""The release folder on disk. It holds a release exactly when `release.json` is there."""

import contextlib
import os
import secrets
from collections.abc import Mapping
from pathlib import Path

from dpparty.errors import InputError
from dpparty.release import signatures
from dpparty.release.contents import Contents
from dpparty.release.names import (
    COUNTS,
    LABELS,
    MANIFEST,
    REPORT,
    SAVED_ID,
    SIGNATURES,
    SIGNED_FILES,
)
from dpparty.release.report import render_report
from dpparty.release.signatures import Files

MAX_BYTES = {SIGNATURES: 1 << 16, MANIFEST: 256 << 20, LABELS: 1 << 30, COUNTS: 1 << 30}


class _Identified(signatures.Versioned):
    id: str


def add_signatures(files: Files, by_fingerprint: Mapping[str, bytes]) -> dict[str, bytes]:
    """The assembled files with both owners' signatures over `release.json`, which are checked."""
    signed = {**files, SIGNATURES: signatures.write_signatures(by_fingerprint)}
    signatures.verify(signed)
    return signed


def read_folder(folder: Path) -> dict[str, bytes]:
    """The signed files that are there, not yet verified."""
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{folder} is not a release folder: it has no {MANIFEST}.")
    return {name: _read(folder / name) for name in SIGNED_FILES if (folder / name).is_file()}


def _read(path: Path) -> bytes:
    if path.stat().st_size > MAX_BYTES[path.name]:
        raise InputError(f"{path} is over the limit of {MAX_BYTES[path.name]:,} bytes.")
    return path.read_bytes()


def check_destination(out: Path, release_id: str | None = None) -> None:
    """Refuse, before anything is spent, a folder that `write_folder` would refuse afterwards."""
    if (out / MANIFEST).is_file() and not _is_placeholder(out / MANIFEST):
        with contextlib.suppress(InputError):
            manifest = {MANIFEST: _read(out / MANIFEST)}
            if signatures.read_json(manifest, MANIFEST, _Identified).id == release_id:
                return
        raise _occupied(out / MANIFEST)
    if not (out / SAVED_ID).exists():  # else they may be left from an interrupted write
        for name in (*SIGNED_FILES, REPORT):
            if os.path.lexists(out / name):
                raise _occupied(out / name)
    nearest = next(path for path in (out, *out.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise InputError(f"{nearest} is not a folder. Choose another --out.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"You cannot write to {nearest}. Choose another --out.")


def write_folder(files: Files, out: Path) -> None:
    """Verify the files and put them in `out` with their report, `release.json` last.

    No file is ever replaced. Writing the same release again fills in what is missing.
    """
    contents = Contents.from_files(files)
    pending = dict(contents.files)
    for path in filter(_is_placeholder, (out / name for name in (*SIGNED_FILES, REPORT))):
        path.unlink()
    if not (out / REPORT).is_file():
        pending[REPORT] = render_report(contents).encode()
    for name in reversed(SIGNED_FILES):
        path = out / name
        if os.path.lexists(path) and not (path.is_file() and _read(path) == pending.pop(name)):
            raise _occupied(path)
    if REPORT not in pending and SIGNATURES in pending and MANIFEST in pending:
        raise _occupied(out / REPORT)
    with contextlib.ExitStack() as undo:
        if not out.is_dir():
            out.mkdir(parents=True)
            undo.callback(_remove_if_empty, out)
        # Staged inside `out`, which may be a mount point or the only place that we can write to.
        order = sorted(pending, key=lambda name: name == MANIFEST)
        staged = {name: _stage(out, pending[name], undo) for name in order}
        for name, temporary in staged.items():
            try:
                (out / name).touch(exist_ok=False)  # of two writers, only one gets past this
            except FileExistsError:
                raise _occupied(out / name) from None
            undo.callback((out / name).unlink)
            temporary.replace(out / name)
        undo.pop_all()


def write_report(contents: Contents, folder: Path) -> Path:
    """Make `report.html` again, in place of the one that is there."""
    with contextlib.ExitStack() as undo:
        return _stage(folder, render_report(contents).encode(), undo).replace(folder / REPORT)


def _is_placeholder(path: Path) -> bool:
    """Whether a coordinator claimed this name and was killed before it filled the file."""
    return path.with_name(SAVED_ID).exists() and path.is_file() and not path.stat().st_size


def _stage(folder: Path, data: bytes, undo: contextlib.ExitStack) -> Path:
    temporary = folder / f".{secrets.token_hex(8)}.partial"
    with temporary.open("xb") as file:
        undo.callback(temporary.unlink, missing_ok=True)
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    return temporary


def _remove_if_empty(folder: Path) -> None:
    with contextlib.suppress(OSError):
        folder.rmdir()


def _occupied(path: Path) -> InputError:
    found = "a release" if path.name == MANIFEST else f"another {path.name}"
    return InputError(
        f"{path.parent} already holds {found}, which is never overwritten. Choose another --out."
    )
