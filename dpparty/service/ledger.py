"""An owner's ledger: what was asked, who approved it, what it cost and what came of it.

One SQLite file, shared by the node and the steward's commands. A charge is never changed or
deleted. Each transaction opens the file anew, so a ledger that is gone stops all spending.
"""

import logging
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from enum import StrEnum
from fractions import Fraction
from pathlib import Path

from dpparty.disk import write_file
from dpparty.errors import DppartyError, InputError, Refused
from dpparty.service import wire_pb2 as wire
from dpparty.service.requests import SignedRequest

LEDGER_FORMAT = 1
_LOCK_SECONDS = 5
_SCHEMA = f"""
PRAGMA user_version = {LEDGER_FORMAT};
CREATE TABLE releases (
    id TEXT PRIMARY KEY, request BLOB NOT NULL, signature BLOB NOT NULL, requester TEXT NOT NULL,
    peer TEXT NOT NULL, asked REAL NOT NULL, state TEXT NOT NULL, reason TEXT NOT NULL,
    peer_state TEXT, settled INTEGER NOT NULL
);
CREATE INDEX unsettled ON releases (settled, asked);
CREATE TABLE charges (
    request BLOB PRIMARY KEY, peer TEXT NOT NULL, epsilon TEXT NOT NULL, time REAL NOT NULL,
    proof BLOB NOT NULL
);
CREATE TABLE files (id TEXT, name TEXT, content BLOB NOT NULL, PRIMARY KEY (id, name));
CREATE TABLE events (id TEXT, time REAL, event TEXT, PRIMARY KEY (id, time, event));
-- After a restore: a hold on spending, then the steward's word on the total spent until then.
CREATE TABLE holds (time REAL);
CREATE TABLE confirmations (time REAL PRIMARY KEY, spent TEXT NOT NULL);
"""

log = logging.getLogger(__name__)


class LedgerError(DppartyError):
    """The ledger cannot be read or written."""


class State(StrEnum):
    WAITING = "waiting"
    APPROVED = "approved"
    RUNNING = "running"
    STORED = "stored"
    SIGNED = "signed"
    DONE = "done"
    DENIED = "denied"
    REFUSED = "refused"
    FAILED = "failed"


QUEUED = (State.WAITING, State.APPROVED)
ABANDONED = (State.DENIED, State.REFUSED, State.FAILED)
ENDED = (State.DONE, *ABANDONED)


@dataclass
class Entry:
    """One release, as this owner knows it."""

    request: SignedRequest
    peer: str
    asked: float
    state: State = State.WAITING
    reason: str = ""
    peer_state: State | None = None
    settled: bool = False
    """It has ended, and the peer is known to agree."""
    charged: bool = False


class Transaction:
    def __init__(self, database: sqlite3.Connection) -> None:
        self.sql = database.execute
        self.events: list[tuple[str, str]] = []

    def get(self, release_id: str) -> Entry | None:
        return next(iter(self._entries("id = ?", release_id)), None)

    def find(self, request: SignedRequest) -> Entry | None:
        """The entry for this very request. Its ID on another request is refused."""
        entry = self.get(request.id)
        if entry and entry.request.encoded != request.encoded:
            raise Refused(
                f"The ID {request.id} belongs to a request with another requester, owners or "
                "parameters. Use a new ID or --out folder."
            )
        return entry

    def entry(self, request: SignedRequest) -> Entry:
        if entry := self.find(request):
            return entry
        raise Refused(f"Release {request.id} is not in the ledger.")

    def entries(self, requester: str | None = None) -> list[Entry]:
        return self._entries("requester = coalesce(?, requester)", requester)

    def unsettled(self, peer: str | None = None) -> list[Entry]:
        return self._entries("settled = 0 AND peer = coalesce(?, peer)", peer)

    def count_by_state(self) -> dict[str, int]:
        return dict(self.sql("SELECT state, count(*) FROM releases GROUP BY state"))

    def _entries(self, condition: str, value: str | None) -> list[Entry]:
        rows = self.sql(
            "SELECT request, signature, peer, asked, state, reason, peer_state, settled,"
            " EXISTS (SELECT 1 FROM charges WHERE charges.request = releases.request)"
            f" FROM releases WHERE {condition} ORDER BY asked",
            [value],
        )
        return [
            Entry(
                SignedRequest.from_wire(wire.SignedRequest(request=request, signature=signature)),
                *(peer, asked, State(state), reason, peer_state and State(peer_state)),
                *(bool(settled), bool(charged)),
            )
            for request, signature, peer, asked, state, reason, peer_state, settled, charged in rows
        ]

    def save(self, entry: Entry) -> None:
        request = entry.request
        self.sql(
            "INSERT OR REPLACE INTO releases VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            [
                *(request.id, request.encoded, request.signature, request.requester, entry.peer),
                *(entry.asked, entry.state, entry.reason, entry.peer_state, entry.settled),
            ],
        )

    def move(self, entry: Entry, state: State, reason: str = "") -> None:
        entry.state, entry.reason, entry.settled = state, reason, False
        self.save(entry)
        self.note(entry.request.id, f"{state}: {reason}" if reason else state)
        if state in ABANDONED:
            self.keep_files(entry, {})

    def note(self, release_id: str, event: str) -> None:
        """Add to the audit trail."""
        self.sql("INSERT OR IGNORE INTO events VALUES (?, ?, ?)", [release_id, time.time(), event])
        self.events.append((release_id, event))

    def trail(self, release_id: str) -> list[tuple[float, str]]:
        query = "SELECT time, event FROM events WHERE id = ? ORDER BY time, rowid"
        return self.sql(query, [release_id]).fetchall()

    def files(self, entry: Entry) -> dict[str, bytes]:
        return dict(self.sql("SELECT name, content FROM files WHERE id = ?", [entry.request.id]))

    def keep_files(self, entry: Entry, files: Mapping[str, bytes]) -> None:
        self.sql("DELETE FROM files WHERE id = ?", [entry.request.id])
        for name, content in files.items():
            self.sql("INSERT INTO files VALUES (?, ?, ?)", [entry.request.id, name, content])

    def charge(self, entry: Entry, proof: wire.Charge, *, adopted: bool = False) -> None:
        """Spend the request's ε, once. An adopted charge dates from when the leader made it."""
        (confirmed,) = self.sql("SELECT coalesce(max(time), 0) FROM confirmations").fetchone()
        when = proof.time / 1000 if adopted else max(time.time(), confirmed + 0.001)
        epsilon = str(entry.request.parameters.epsilon)
        self.sql(
            "INSERT OR IGNORE INTO charges VALUES (?, ?, ?, ?, ?)",
            [entry.request.encoded, entry.peer, epsilon, when, proof.SerializeToString()],
        )
        entry.charged = True

    def proof(self, request: SignedRequest) -> wire.Charge | None:
        row = self.sql("SELECT proof FROM charges WHERE request = ?", [request.encoded]).fetchone()
        return wire.Charge.FromString(row[0]) if row else None

    def proofs(self, peer: str) -> list[wire.Charge]:
        rows = self.sql("SELECT proof FROM charges WHERE peer = ? ORDER BY request", [peer])
        return [wire.Charge.FromString(proof) for (proof,) in rows]

    def spent(self) -> Fraction:
        """All the charges or, if it is more, a confirmed total and the charges since."""
        totals = [(float("-inf"), "0"), *self.sql("SELECT time, spent FROM confirmations")]
        since = "SELECT epsilon, count(*) FROM charges WHERE time > ? GROUP BY epsilon"
        return max(
            sum((Fraction(epsilon) * n for epsilon, n in self.sql(since, [when])), Fraction(total))
            for when, total in totals
        )

    def add_charges_and_trail(self, other: "Transaction") -> None:
        for table in ("charges", "confirmations", "events"):
            for row in other.sql(f"SELECT * FROM {table}"):
                self.sql(f"INSERT OR IGNORE INTO {table} VALUES ({','.join('?' * len(row))})", row)

    def on_hold(self) -> bool:
        return self.sql("SELECT 1 FROM holds").fetchone() is not None

    def hold(self) -> None:
        self.sql("INSERT INTO holds VALUES (?)", [time.time()])

    def confirm(self, spent: Fraction) -> None:
        self.sql("INSERT INTO confirmations VALUES (?, ?)", [time.time(), str(spent)])
        self.sql("DELETE FROM holds")


class Ledger:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.on_change: Callable[[], None] = lambda: None
        self._lock = threading.Lock()  # SQLite's own waiting would sleep between tries

    @classmethod
    def create(cls, path: Path, *, on_hold: bool) -> "Ledger":
        with closing(sqlite3.connect(":memory:", isolation_level=None)) as database:
            database.executescript(_SCHEMA)
            if on_hold:
                Transaction(database).hold()
            # SQLite would roll the journal of a ledger that was moved away into the new one.
            with suppress(FileNotFoundError):
                Path(f"{path}-journal").rename(f"{path}-journal.orphaned")
            write_file(path, database.serialize())
        return cls(path)

    @contextmanager
    def read(self) -> Iterator[Transaction]:
        with self._open("BEGIN") as database:
            yield Transaction(database)

    @contextmanager
    def write(self) -> Iterator[Transaction]:
        """Once the block has ended, all its changes are on disk. After an error, none is."""
        with self._open("BEGIN IMMEDIATE") as database:
            transaction = Transaction(database)
            yield transaction
            database.execute("COMMIT")
            changed = database.total_changes
        for release_id, event in transaction.events:
            log.info("release %s %s", release_id, event)
        if changed:
            self.on_change()

    def check(self) -> None:
        """Raise if the ledger is missing, locked or of a newer format."""
        with self.write():
            pass

    def copy(self) -> bytes:
        """The whole file, at one moment."""
        with self._open("BEGIN") as database:
            return database.serialize()

    @contextmanager
    def _open(self, begin: str) -> Iterator[sqlite3.Connection]:
        address = f"{self.path.absolute().as_uri()}?mode=rw"
        if not self._lock.acquire(timeout=4 * _LOCK_SECONDS):
            raise LedgerError(f"{self.path}: the ledger is busy. Try again.")
        try:
            with closing(
                sqlite3.connect(address, _LOCK_SECONDS, isolation_level=None, uri=True)
            ) as database:
                database.execute("PRAGMA synchronous = EXTRA")
                database.execute("PRAGMA fullfsync = ON")
                database.execute(begin)
                (found,) = database.execute("PRAGMA user_version").fetchone()
                if found > LEDGER_FORMAT:
                    raise InputError(
                        f"{self.path} has format {found}, and this dpparty reads format "
                        f"{LEDGER_FORMAT}. Upgrade dpparty."
                    )
                yield database
        except sqlite3.Error as error:
            raise LedgerError(
                f"{self.path}: the ledger cannot be used: {error}. Check the disk. If the file is "
                "lost or damaged, move it away and run `dpparty restore`."
            ) from None
        finally:
            self._lock.release()
