"""One run of a release: agree, pay, and only then read rows. Leader and follower side by side.

What ends before the leader's charge is free, and the release may be tried again. After it both
owners pay, and a run that breaks has failed for good.
"""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from dpparty.crypto import signing
from dpparty.errors import InputError, ProtocolError, Refused
from dpparty.privacy.budget import format_epsilon
from dpparty.privacy.mechanism import TwoPartySelector
from dpparty.protocol.budget import validate
from dpparty.protocol.topdown import noisy_counts, select
from dpparty.service import charges, policy, records, result
from dpparty.service import wire_pb2 as wire
from dpparty.service.calls import Failed, for_log, reason_given
from dpparty.service.ledger import QUEUED, State, Transaction
from dpparty.service.node import TALK_SECONDS, Link, Node, Run
from dpparty.service.requests import SignedRequest
from dpparty.service.studies import digests
from dpparty.service.trust import Party
from dpparty.study.model import Study
from dpparty.tables.installed import open_snapshot, probe_table

SELECTION_SECONDS = 6 * 3600
_SLOT_SECONDS = 2

log = logging.getLogger(__name__)


def lead_next(node: Node, peer: Party) -> None:
    """Run the oldest release that this owner leads and both have approved, if there is one."""
    with node.home.ledger.read() as ledger:
        ready = [
            entry.request
            for entry in ledger.unsettled(peer.fingerprint)
            if entry.state is entry.peer_state is State.APPROVED
        ]
    if not ready or ready[0].leader != node.home.fingerprint:
        return
    request = ready[0]
    with _slot(node) as is_free:
        if is_free and (study := _check(node, request, None)):
            try:
                with node.call(peer, "Run") as link:
                    _lead(node, link, request, study)
            except Refused as refusal:
                records.accept_refusal(node.home, request, str(refusal))


def _lead(node: Node, link: Link, request: SignedRequest, study: Study) -> None:
    home = node.home
    with link.stream.deadline(TALK_SECONDS):
        link.send(wire.Proposal(request=request.to_wire(), study=digests(study)))
        charges.compare(node, link)
        answer = link.receive(wire.Answer)
    if not answer.ready:
        with home.ledger.write() as ledger:
            records.merge(node, ledger, link.peer, answer.record)
        return
    now = int(time.time() * 1000)
    go = signing.sign(home.key, request.go(now))
    proof = wire.Charge(request=request.to_wire(), ready=answer.ready, go=go, time=now)
    charges.check_proof(home, link.peer, proof)
    with _running(node, link, request):
        with home.ledger.write() as ledger:
            if not _is_approved(node, ledger, request):
                return
            _charge(ledger, request, proof)
        with link.stream.deadline(TALK_SECONDS):
            link.send(proof)
            link.receive(wire.Empty)
        _draw(node, link, request, study)


def follow(node: Node, link: Link) -> None:
    home = node.home
    with link.stream.deadline(TALK_SECONDS):
        proposal = link.receive(wire.Proposal)
    request = SignedRequest.from_wire(proposal.request)
    if (request.leader, request.follower) != (link.peer.fingerprint, home.fingerprint):
        raise Refused(f"{link.peer.name} does not lead release {request.id}.")
    with _slot(node) as is_free:
        with link.stream.deadline(TALK_SECONDS):
            charges.compare(node, link)
            study = _check(node, request, proposal.study) if is_free else None
            if study is None:
                return link.send(wire.Answer(record=_why_not(node, request)))
            with home.ledger.write() as ledger:
                ledger.save(ledger.entry(request))  # a full disk shows now, while that is free
            link.send(wire.Answer(ready=signing.sign(home.key, request.ready())))
            proof = link.receive(wire.Charge)
        if charges.check_proof(home, link.peer, proof).encoded != request.encoded:
            raise ProtocolError(f"{link.peer.name} sent the charge of another release.")
        with _running(node, link, request):
            with home.ledger.write() as ledger:
                if is_approved := _is_approved(node, ledger, request):
                    _charge(ledger, request, proof)
                else:
                    charges.adopt(home, ledger, link.peer, proof, ledger.entry(request).reason)
            if not is_approved:
                raise Failed(f"{home.name} withdrew its approval as the release began.")
            link.send(wire.Empty())
            link.channel.flush()
            _draw(node, link, request, study)


def _why_not(node: Node, request: SignedRequest) -> wire.Record:
    with node.home.ledger.read() as ledger:
        if entry := ledger.find(request):
            return records.record_of(node.home, ledger, entry)
    return wire.Record(request=request.to_wire(), state=State.WAITING)


@contextmanager
def _slot(node: Node) -> Iterator[bool]:
    """Whether this thread may run a release. Leaders have the lower keys, so waits form no ring."""
    if node.stopping.is_set() or not node.run_slot.acquire(timeout=_SLOT_SECONDS):
        yield False
        return
    try:
        with node.home.studies.unchanged():
            yield not node.stopping.is_set()
    finally:
        node.run_slot.release()


def _is_approved(node: Node, ledger: Transaction, request: SignedRequest) -> bool:
    entry = ledger.entry(request)
    policy.review(node.home, ledger, entry)
    return entry.state is State.APPROVED and not entry.charged


def _check(node: Node, request: SignedRequest, theirs: wire.StudyDigests | None) -> Study | None:
    """The study, if this owner can run the request on it. Nothing here looks at a row."""
    home = node.home
    with home.ledger.write() as ledger:
        if not (ledger.find(request) and _is_approved(node, ledger, request)):
            return None
        study = records.check_study(home, ledger, ledger.entry(request), theirs)
    if study is None:
        return None
    try:
        validate(study, request.parameters)
    except InputError as error:
        _end(node, request, QUEUED, State.REFUSED, str(error))
        return None
    try:
        probe_table(study, home.studies.table_folder(study.name))
    except Exception as error:
        log.error("release %s cannot open the table: %s", request.id, for_log(error))
        reason = f"{home.name} cannot open its table. Its steward should read its log."
        _end(node, request, QUEUED, State.FAILED, reason)
        return None
    return study


def _charge(ledger: Transaction, request: SignedRequest, proof: wire.Charge) -> None:
    entry = ledger.entry(request)
    ledger.charge(entry, proof)
    ledger.move(entry, State.RUNNING, f"charged ε = {format_epsilon(request.parameters.epsilon)}")


@contextmanager
def _running(node: Node, link: Link, request: SignedRequest) -> Iterator[None]:
    """Around the charge and all that follows it. An error's cause is neither sent nor logged."""
    node.run = Run(request.id)
    try:
        yield
    except Exception as error:
        if isinstance(error, ProtocolError | Failed):
            reason = reason_given(error) or (
                f"{node.home.name} lost its connection to {link.peer.name} in mid-release."
            )
        else:
            reason = f"{node.home.name} could not read its table or write its ledger."
        log.error("release %s stopped by %s", request.id, for_log(error, may_hold_rows=True))
        _end(node, request, (State.RUNNING,), State.FAILED, reason)
        raise Failed(reason) from None
    finally:
        node.run = None


def _draw(node: Node, link: Link, request: SignedRequest, study: Study) -> None:
    """The only code in the service that reads rows. Both ledgers hold the charge."""

    def progress(done: int, total: int, text: str) -> None:
        node.run = Run(request.id, (done, total, text))
        node.announce()

    folder = node.home.studies.table_folder(study.name)
    with link.stream.deadline(SELECTION_SECONDS), open_snapshot(study, folder) as snapshot:
        selector = TwoPartySelector(link.channel, link.is_caller, node.keys)
        selection = select(study, request.parameters, snapshot, link.channel, selector, progress)
        counts = noisy_counts(selection, snapshot)
        with node.home.ledger.write() as ledger:
            entry = ledger.entry(request)
            if entry.state is State.RUNNING:
                result.store(ledger, entry, study, selection, counts)


def _end(
    node: Node, request: SignedRequest, states: tuple[State, ...], end: State, reason: str
) -> None:
    """End the release, if it is still in one of `states`."""
    with node.home.ledger.write() as ledger:
        entry = ledger.entry(request)
        if entry.state in states:
            ledger.move(entry, end, reason)
