"""Owners resend their records of a release until they agree. A repeat changes nothing.

This carries all but the run itself: the request, the answers to it, a failure with its charge,
the noisy counts, the signatures and, after a restore, the finished files.
"""

import time

from dpparty.crypto import signing
from dpparty.errors import NotFinished, ProtocolError, Refused
from dpparty.release.names import MANIFEST
from dpparty.service import charges, policy, result
from dpparty.service import wire_pb2 as wire
from dpparty.service.calls import Failed, Unreachable
from dpparty.service.home import Home
from dpparty.service.ledger import ABANDONED, ENDED, QUEUED, Entry, State, Transaction
from dpparty.service.node import MAX_MESSAGE_BYTES, TALK_SECONDS, Link, Node
from dpparty.service.requests import SignedRequest
from dpparty.service.studies import difference, digests
from dpparty.service.text import printable
from dpparty.service.trust import Party
from dpparty.study.model import Study

RESEND_SECONDS = 5
_LONGEST_RESEND_SECONDS = 60  # for a request that only waits
# Only in a reply, so a peer has one such message under way at most.
_MAX_FILES_BYTES = 1 << 29
_HAS_BOTH_COUNTS = (State.SIGNED, State.DONE)


def sync(node: Node, peer: Party) -> None:
    """Send the peer each record that it has not heard, or not lately."""
    with node.home.ledger.read() as ledger:
        due = [entry for entry in ledger.unsettled(peer.fingerprint) if _is_due(node, entry)]
    errors = []
    for entry in due:
        try:
            _sync_one(node, peer, entry.request)
        except Refused as refusal:
            if not accept_refusal(node.home, entry.request, str(refusal)):
                errors.append(str(refusal))
        except Unreachable:
            raise
        except (Failed, NotFinished, ProtocolError) as error:  # it must not hold up the rest
            errors.append(str(error))
    if errors:
        raise Failed(errors[0])


def _is_due(node: Node, entry: Entry) -> bool:
    heard, when, pause = node.told.get(entry.request.id, (None, 0, 0))
    is_stale = heard != _news(entry) or time.monotonic() - when > pause
    return is_stale and entry.state is not State.RUNNING


def _news(entry: Entry) -> object:
    """All that decides what `record_of` holds."""
    return entry.state, entry.peer_state in _HAS_BOTH_COUNTS


def _sync_one(node: Node, peer: Party, request: SignedRequest) -> None:
    with node.home.ledger.read() as ledger:
        entry = ledger.entry(request)
        mine = record_of(node.home, ledger, entry)
    with node.call(peer, "Sync") as link, link.stream.deadline(TALK_SECONDS):
        link.send(mine)
        theirs = link.receive(wire.Record, _MAX_FILES_BYTES if entry.charged else MAX_MESSAGE_BYTES)
    with node.home.ledger.write() as ledger:
        _remember(node, merge(node, ledger, peer, theirs), _news(entry))


def answer_sync(node: Node, link: Link) -> None:
    with link.stream.deadline(TALK_SECONDS):
        theirs = link.receive(wire.Record)
        with node.home.ledger.write() as ledger:
            entry = merge(node, ledger, link.peer, theirs)
            mine = record_of(node.home, ledger, entry)
            has_lost_it = theirs.HasField("charge") and theirs.state not in _HAS_BOTH_COUNTS
            if has_lost_it and entry.state is State.DONE:
                mine.files.update(ledger.files(entry))
            if entry.settled or theirs.state != State.DONE:  # or else, ask at once for the files
                _remember(node, entry, _news(entry))
        link.send(mine)


def _remember(node: Node, entry: Entry, news: object) -> None:
    heard, _, pause = node.told.get(entry.request.id, (None, 0, 0))
    is_repeat = heard == news and entry.state in QUEUED
    pause = min(2 * pause, _LONGEST_RESEND_SECONDS) if is_repeat else RESEND_SECONDS
    node.told[entry.request.id] = (news, time.monotonic(), pause)


def accept_refusal(home: Home, request: SignedRequest, reason: str) -> bool:
    """End a release that the peer will not talk about, unless it has been paid for."""
    with home.ledger.write() as ledger:
        entry = ledger.entry(request)
        if entry.state in QUEUED:
            ledger.move(entry, State.REFUSED, reason)
        if not entry.charged:
            entry.settled = True
            ledger.save(entry)
    return entry.settled


def record_of(home: Home, ledger: Transaction, entry: Entry) -> wire.Record:
    record = wire.Record(request=entry.request.to_wire(), state=entry.state)
    if entry.state in ABANDONED:
        record.reason = entry.reason
    if entry.state in QUEUED and (study := home.studies.get(entry.request.study)):
        record.study.CopyFrom(digests(study))
    if entry.state is not State.RUNNING and (proof := ledger.proof(entry.request)):
        record.charge.CopyFrom(proof)
    files = ledger.files(entry)
    if entry.state in _HAS_BOTH_COUNTS:
        record.signature = signing.sign(home.key, files[MANIFEST])
    if entry.state in (State.STORED, State.SIGNED) and entry.peer_state not in _HAS_BOTH_COUNTS:
        record.counts = files[result.OWN_COUNTS]
    return record


def merge(node: Node, ledger: Transaction, peer: Party, theirs: wire.Record) -> Entry:
    """Take what the peer's record adds to ours."""
    home, request = node.home, SignedRequest.from_wire(theirs.request)
    if not request.is_between(home.fingerprint, peer.fingerprint) or theirs.state not in set(State):
        raise ProtocolError(f"{peer.name} sent a record that is malformed or not its own.")
    state, reason = State(theirs.state), printable(theirs.reason)
    if theirs.HasField("charge"):
        charges.adopt(home, ledger, peer, theirs.charge, reason)
    entry = ledger.find(request) or _admit(home, ledger, peer, request, theirs)

    if state in ABANDONED and entry.state not in ENDED:
        ledger.move(entry, State.FAILED if entry.charged else state, reason)
    if theirs.counts and entry.state is State.STORED:
        result.sign(node, ledger, entry, peer, theirs.counts)
    if theirs.signature and entry.state is State.SIGNED:
        result.finish(node, ledger, entry, peer, theirs.signature)
    if theirs.files and entry.charged and entry.state is not State.DONE:
        result.take_copy(ledger, entry, peer, dict(theirs.files))

    settled = (
        entry.state in ENDED
        and state in ENDED
        and (entry.state is State.DONE) == (state is State.DONE)
        and entry.charged == theirs.HasField("charge")
    )
    if (entry.peer_state, entry.settled) != (state, settled):
        entry.peer_state, entry.settled = state, settled
        ledger.save(entry)
    return entry


def _admit(
    home: Home, ledger: Transaction, peer: Party, request: SignedRequest, theirs: wire.Record
) -> Entry:
    policy.require_trust(home, request)
    requester = home.find(request.requester)
    if not (requester and request.is_signed_by(requester.certificate)):
        raise Refused(f"{peer.name} sent a request that its requester did not sign.")
    if theirs.state in ABANDONED:
        return policy.record(home, ledger, request)
    entry = policy.admit(home, ledger, request)
    if entry.state in QUEUED and theirs.HasField("study"):
        check_study(home, ledger, entry, theirs.study)  # spares the stewards an empty approval
    return entry


def check_study(
    home: Home, ledger: Transaction, entry: Entry, theirs: wire.StudyDigests | None
) -> Study | None:
    """The request's study. If this owner lacks it or the peer's differs, the request is refused."""
    name = entry.request.study
    study = home.studies.get(name)
    if study is None:
        reason = f"{home.name} serves no study {name!r}. Its steward must run `dpparty study add`."
    elif theirs is not None and (parts := difference(digests(study), theirs)):
        reason = (
            f"The study {name!r} differs between {home.name} and {home.name_of(entry.peer)} in "
            f"{parts}. Both must run `dpparty study add` with the same study file."
        )
    else:
        return study
    ledger.move(entry, State.REFUSED, reason)
    return None
