"""Owners resend their records of a release until they agree. A repeat changes nothing.

This carries all but the run itself: the request, the answers to it, a failure with its charge,
the noisy counts, the signatures and, after a restore, the finished files.
"""

import json
import time

import numpy as np
from numpy.typing import NDArray

from dpparty.crypto import signing
from dpparty.errors import DppartyError, ProtocolError, Refused
from dpparty.protocol.selection import Selection
from dpparty.release.files import MANIFEST, add_signatures, assemble
from dpparty.service import charges, policy
from dpparty.service import wire_pb2 as wire
from dpparty.service.calls import Failed
from dpparty.service.home import Home
from dpparty.service.ledger import ABANDONED, ENDED, QUEUED, Entry, State, Transaction
from dpparty.service.node import TALK_SECONDS, Link, Node
from dpparty.service.requests import SignedRequest
from dpparty.service.studies import decode_study, difference, digests, encode_study
from dpparty.service.text import printable
from dpparty.service.trust import Party
from dpparty.study.model import Study

RESEND_SECONDS = 5
_HAS_BOTH_COUNTS = (State.SIGNED, State.DONE)
_COUNT = np.dtype("<i8")


def store(
    ledger: Transaction, entry: Entry, study: Study, selection: Selection, counts: NDArray[np.int64]
) -> None:
    """Keep all that finishing needs. From here on, nothing is read from the table or drawn."""
    files = {
        "study": encode_study(study),
        "selection": json.dumps(selection.to_json()).encode(),
        "counts": counts.astype(_COUNT).tobytes(),
    }
    ledger.keep_files(entry, files)
    ledger.move(entry, State.STORED)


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
        except (Failed, ProtocolError) as error:  # one bad record must not hold up the rest
            errors.append(str(error))
    if errors:
        raise Failed(errors[0])


def _is_due(node: Node, entry: Entry) -> bool:
    heard, when = node.told.get(entry.request.id, (None, 0))
    is_stale = heard != _news(entry) or time.monotonic() - when > RESEND_SECONDS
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
        theirs = link.receive(wire.Record)
    with node.home.ledger.write() as ledger:
        _remember(node, merge(node, ledger, peer, theirs), _news(entry))


def answer_sync(node: Node, link: Link) -> None:
    with link.stream.deadline(TALK_SECONDS):
        theirs = link.receive(wire.Record)
        with node.home.ledger.write() as ledger:
            entry = merge(node, ledger, link.peer, theirs)
            mine = record_of(node.home, ledger, entry)
            _remember(node, entry, _news(entry))
        link.send(mine)


def _remember(node: Node, entry: Entry, news: object) -> None:
    node.told[entry.request.id] = (news, time.monotonic())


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
    if entry.peer_state not in _HAS_BOTH_COUNTS:
        if entry.state is State.DONE:
            record.files.update(files)
        elif entry.state in (State.STORED, State.SIGNED):
            record.counts = files["counts"]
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
        _sign(node, ledger, entry, peer, theirs.counts)
    if theirs.signature and entry.state is State.SIGNED:
        _finish(home, ledger, entry, peer, theirs.signature)
    if theirs.files and entry.charged and entry.state is not State.DONE:
        _take_copy(ledger, entry, peer, dict(theirs.files))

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
    requester = home.find(request.requester)
    if requester is None:
        raise Refused(
            f"{home.name} does not trust the requester. Its steward must run `dpparty trust` on "
            "the coordinator's identity.crt."
        )
    if not request.is_signed_by(requester.certificate):
        raise Refused(f"{peer.name} sent a request that {requester.name} did not sign.")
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


def _sign(node: Node, ledger: Transaction, entry: Entry, peer: Party, their_counts: bytes) -> None:
    home, stored = node.home, ledger.files(entry)
    if len(their_counts) != len(stored["counts"]):
        raise ProtocolError(f"{peer.name} sent the wrong number of counts.")
    study = decode_study(stored["study"])
    counts = np.frombuffer(stored["counts"], _COUNT) + np.frombuffer(their_counts, _COUNT)
    files = assemble(
        study,
        entry.request.parameters,
        Selection.from_json(json.loads(stored["selection"])),
        counts.reshape(-1, len(study.classes)),
        entry.request.id,
        sorted([home.certificate, peer.certificate], key=signing.fingerprint),
        node.simulated,
    )
    ledger.keep_files(entry, {**files, "counts": stored["counts"]})
    ledger.move(entry, State.SIGNED)


def _finish(home: Home, ledger: Transaction, entry: Entry, peer: Party, signature: bytes) -> None:
    files = ledger.files(entry)
    del files["counts"]
    if not signing.verify(peer.certificate, files[MANIFEST], signature):
        raise ProtocolError(
            f"{home.name} and {peer.name} did not reach the same release.json. "
            "Check that they run the same version of dpparty."
        )
    own = signing.sign(home.key, files[MANIFEST])
    signatures = {home.fingerprint: own, peer.fingerprint: signature}
    ledger.keep_files(entry, add_signatures(files, signatures))
    ledger.move(entry, State.DONE)


def _take_copy(ledger: Transaction, entry: Entry, peer: Party, files: dict[str, bytes]) -> None:
    try:
        release = entry.request.verified(files)
    except DppartyError:
        raise ProtocolError(f"{peer.name} sent files that the two owners did not sign.") from None
    ledger.keep_files(entry, release.files)
    ledger.move(entry, State.DONE, f"from the copy at {peer.name}")
