"""A home's backup, a ZIP file without the copies of its tables, and the way back from one."""

import io
import tempfile
import zipfile
import zlib
from fractions import Fraction
from pathlib import Path

from dpparty.crypto import signing
from dpparty.disk import write_file
from dpparty.errors import DppartyError, InputError
from dpparty.privacy.budget import format_epsilon
from dpparty.service import policy
from dpparty.service.config import read_config
from dpparty.service.home import CONFIG, LEDGER, ROOT, ROOT_KEY, STUDIES, TLS, TRUST, Home
from dpparty.service.ledger import ENDED, Entry, Ledger, State, Transaction
from dpparty.service.studies import decode_study, encode_study
from dpparty.study.files import read_text

_FILES = (ROOT_KEY, ROOT, TLS, TRUST, CONFIG)  # a folder is a home once the last is there


def backup(home: Home, file: Path) -> None:
    """It holds the home's private key. It replaces only an earlier backup of the same home."""
    if not file.parent.is_dir():
        raise InputError(f"{file.parent} is not a folder. Choose another place for the backup.")
    if file.exists():
        try:
            is_earlier_backup = signing.fingerprint(_read(file)[ROOT].decode()) == home.fingerprint
        except ValueError:
            is_earlier_backup = False
        if not is_earlier_backup:
            raise InputError(f"{file} exists, and is no backup of this home. Choose another name.")
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in _FILES:
            archive.writestr(name, (home.path / name).read_bytes())
        if home.is_owner:
            archive.writestr(LEDGER, home.ledger.copy())
            for number, study in enumerate(home.studies.all()):
                archive.writestr(f"{STUDIES}/{number}.json", encode_study(study))
    write_file(file, content.getvalue())


def restore(path: Path, file: Path) -> Home:
    """Put back what the home lacks, and merge the ledgers.

    A file that is there stays, so a key that was untrusted since does not come back. If the ledger,
    the policy or the trusted keys had to come from the backup, spending waits for `confirm`.
    """
    files = _read(file)
    with tempfile.TemporaryDirectory() as scratch:
        for name in files.keys() & {*_FILES, LEDGER}:
            write_file(Path(scratch, name), files[name])
        try:
            saved = Home(scratch)
            if saved.is_owner:
                saved.ledger.check()
        except DppartyError as error:
            raise InputError(str(error).replace(scratch, str(file))) from None
        if (path / ROOT).exists() and signing.fingerprint(
            read_text(path / ROOT)
        ) != saved.fingerprint:
            raise InputError(f"{file} is the backup of another home, {saved.name}'s.")
        missing = [name for name in _FILES if not (path / name).exists()]
        if CONFIG not in missing:
            read_config(path / CONFIG)  # a newer home is left alone
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        if saved.is_owner:
            with saved.ledger.read() as old:
                _restore_ledger(path / LEDGER, old, hold=bool({TRUST, CONFIG} & set(missing)))
    for name in missing:
        write_file(path / name, files[name], public=name == ROOT)
    home = Home(path)
    if CONFIG in missing:
        present = {study.name for study in home.studies.all()} if home.is_owner else set()
        for study in (decode_study(files[name]) for name in files if name.startswith(STUDIES)):
            if study.name not in present:
                home.studies.keep_without_table(study)
    return home


def _restore_ledger(path: Path, old: Transaction, *, hold: bool) -> None:
    with (Ledger(path) if path.exists() else Ledger.create(path, on_hold=True)).write() as ledger:
        if hold or old.on_hold():
            ledger.hold()
        for entry in old.entries():
            known = ledger.get(entry.request.id)
            if known is None or (
                known.request.encoded == entry.request.encoded and _rank(known) < _rank(entry)
            ):
                entry.settled = False
                ledger.save(entry)
                ledger.keep_files(entry, old.files(entry))
                ledger.note(entry.request.id, "restored from a backup")
        ledger.add_charges_and_trail(old)
        for entry in ledger.unsettled():
            if entry.state is State.APPROVED:
                ledger.move(entry, State.WAITING, "a restore cleared its approval")


def _rank(entry: Entry) -> tuple[bool, bool, bool]:
    return entry.state is State.DONE, entry.charged, entry.state in ENDED and not entry.charged


def confirm(home: Home, spent: Fraction, trusted: list[str]) -> None:
    """The steward's word, after a restore, on all that was ever spent and on whom to trust."""
    named = {home.trust.named(name) for name in trusted}
    if others := [party.name for party in home.trust.parties() if party not in named]:
        raise InputError(
            f"This home also trusts {', '.join(others)}. Name each with --trusted if it is still "
            "trusted, and run `dpparty untrust` on it if not."
        )
    with home.ledger.write() as ledger:
        if not ledger.on_hold():
            raise InputError("There is nothing to confirm: no restore has put this home on hold.")
        if spent < ledger.spent():
            raise InputError(
                f"The ledger already shows ε = {format_epsilon(ledger.spent())} spent, "
                f"so the total cannot be {format_epsilon(spent)}."
            )
        ledger.confirm(spent)
        ledger.note(
            "(home)", f"ε = {format_epsilon(spent)} confirmed as spent by {policy.steward()}"
        )


def _read(file: Path) -> dict[str, bytes]:
    try:
        with zipfile.ZipFile(file) as archive:
            files = {name: archive.read(name) for name in archive.namelist()}
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}. Check the path.") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
        files = {}
    if not files.keys() >= set(_FILES):
        raise InputError(f"{file} is not a dpparty backup, or it is damaged.")
    return files
