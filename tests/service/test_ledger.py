"""The ledger and the policy, without a node."""

import shutil
import sqlite3
from contextlib import closing
from fractions import Fraction
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dpparty.errors import NotFinished
from dpparty.privacy.budget import format_epsilon, parse_epsilon
from dpparty.protocol.request import Request
from dpparty.service import overview, policy, records
from dpparty.service import wire_pb2 as wire
from dpparty.service.backup import backup, restore
from dpparty.service.config import Config
from dpparty.service.home import Home
from dpparty.service.identity import make_root
from dpparty.service.ledger import State
from dpparty.service.requests import SignedRequest, new_id
from dpparty.service.trust import Role


@pytest.fixture
def home(tmp_path):
    settings = {"listen": "127.0.0.1:0", "budget": 100, "approval": "auto"}
    home = Home.create(tmp_path / "north", "north", Config.parse(settings))
    home.trust.add(make_root("south")[1], Role.OWNER, "127.0.0.1:0")
    return home


def spend(home, ledger, epsilon):
    owners = [owner.fingerprint for owner in home.owners()]
    request = SignedRequest.make(
        home.key, new_id(), home.fingerprint, owners, "s", Request(epsilon)
    )
    entry = policy.admit(home, ledger, request)
    if entry.state is State.APPROVED:
        ledger.charge(entry, wire.Charge())
        ledger.move(entry, State.FAILED)
    return entry


def test_an_error_undoes_the_whole_transaction(home):
    with pytest.raises(KeyError), home.ledger.write() as ledger:
        assert spend(home, ledger, Fraction(1)).charged
        raise KeyError
    with home.ledger.read() as ledger:
        assert (ledger.spent(), ledger.entries()) == (0, [])


def test_odd_fractions_cannot_make_the_total_too_long_to_print(home):
    with home.ledger.write() as ledger:
        entries = [spend(home, ledger, Fraction(10**37, 10**39 + 2 * n + 1)) for n in range(12)]
        assert "as a decimal" in entries[-1].reason
        assert spend(home, ledger, Fraction(1, 8)).charged
    assert overview.budget(home)["spent"] < 1


def test_a_restored_ledger_ignores_the_journal_of_the_damaged_one(home, tmp_path):
    with home.ledger.write() as ledger:
        spend(home, ledger, Fraction(1))
    backup(home, tmp_path / "backup.zip")
    with home.ledger.write() as ledger:
        spend(home, ledger, Fraction(50))
    journal = home.path / "ledger.db-journal"
    with closing(sqlite3.connect(home.ledger.path, isolation_level=None)) as writer:
        writer.executescript(
            "PRAGMA cache_size = 1; BEGIN; DELETE FROM charges;"
            "INSERT INTO files VALUES ('x', 'y', zeroblob(1000000));"
        )
        shutil.copy(journal, tmp_path / "hot")  # as a crash would leave it
    (tmp_path / "hot").rename(journal)
    home.ledger.path.unlink()

    with restore(home.path, tmp_path / "backup.zip").ledger.read() as ledger:
        assert ledger.sql("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert (ledger.spent(), ledger.on_hold()) == (1, True)


@given(st.fractions(Fraction(1, 10**6), 1000, max_denominator=10**9))
def test_an_epsilon_is_shown_exactly(epsilon):
    assert parse_epsilon(format_epsilon(epsilon)) == epsilon


def test_a_request_that_only_waits_is_repeated_ever_less_often(home):
    node = SimpleNamespace(told={})
    with home.ledger.write() as ledger:
        entry = spend(home, ledger, Fraction(1))

    def pauses(state):
        entry.state = state
        for _ in range(6):
            records._remember(node, entry, state)
            yield node.told[entry.request.id][2]

    assert list(pauses(State.WAITING)) == list(pauses(State.APPROVED)) == [5, 10, 20, 40, 60, 60]
    assert set(pauses(State.STORED)) == {5}


def test_refusals_that_the_peer_has_not_heard_fill_the_queue(home):
    with home.ledger.write() as ledger:
        for _ in range(policy.MAX_QUEUED):
            assert spend(home, ledger, Fraction(1000)).state is State.REFUSED
        with pytest.raises(NotFinished):
            spend(home, ledger, Fraction(1000))
