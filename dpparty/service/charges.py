"""Each owner keeps proof of what both paid, so that one's crash or old backup refunds nothing."""

import hashlib

from dpparty.crypto import signing
from dpparty.crypto.paillier import KEY_BITS
from dpparty.errors import ProtocolError
from dpparty.privacy.budget import format_epsilon
from dpparty.service import policy
from dpparty.service import wire_pb2 as wire
from dpparty.service.home import Home
from dpparty.service.ledger import Entry, State, Transaction
from dpparty.service.node import TALK_SECONDS, Link, Node
from dpparty.service.requests import SignedRequest
from dpparty.service.trust import Party

_MAX_CHARGES_BYTES = 1 << 25  # over 50,000 releases with one peer


def check_proof(home: Home, peer: Party, proof: wire.Charge) -> SignedRequest:
    """The request that both owners signed for. A peer cannot invent a charge."""
    request = SignedRequest.from_wire(proof.request)
    roots = {home.fingerprint: home.certificate, peer.fingerprint: peer.certificate}
    if not (
        request.is_between(*roots)
        and signing.verify(roots[request.follower], request.ready(), proof.ready)
        and signing.verify(roots[request.leader], request.go(proof.time), proof.go)
    ):
        raise ProtocolError(f"{peer.name} sent a charge that the two owners did not sign.")
    return request


def adopt(home: Home, ledger: Transaction, peer: Party, proof: wire.Charge, reason: str) -> None:
    """Pay a charge that this owner signed for and lacks. Its release is never drawn here."""
    if ledger.proof(SignedRequest.from_wire(proof.request)):
        return
    request = check_proof(home, peer, proof)
    entry = ledger.get(request.id) or policy.record(home, ledger, request)
    ledger.note(
        request.id, f"charged ε = {format_epsilon(request.parameters.epsilon)}, as {peer.name} had"
    )
    if entry.request.encoded == request.encoded:
        ledger.charge(entry, proof, adopted=True)
        lost = f"{home.name} stopped as it began, or has lost its part of it."
        ledger.move(entry, State.FAILED, reason or lost)
    else:  # this ledger forgot the ID and has given it to another request
        ledger.charge(Entry(request, peer.fingerprint, entry.asked), proof, adopted=True)


def compare(node: Node, link: Link) -> None:
    """Both ends call this, and each adopts what it lacks."""
    with node.home.ledger.read() as ledger:
        proofs = ledger.proofs(link.peer.fingerprint)
    if run := node.run:  # its "go" may still be on the way
        proofs = [p for p in proofs if wire.Request.FromString(p.request.request).id != run.id]
    digest = hashlib.sha256(b"".join(proof.request.request for proof in proofs)).digest()
    modulus = node.keys.modulus.to_bytes(KEY_BITS // 8)
    link.send(wire.Summary(charges_digest=digest, paillier_modulus=modulus))
    link.channel.flush()
    summary = link.receive(wire.Summary)
    node.peer_moduli[link.peer.fingerprint] = int.from_bytes(summary.paillier_modulus)
    if summary.charges_digest == digest:
        return
    if link.is_caller:
        link.send(wire.Charges(charges=proofs))
    theirs = link.receive(wire.Charges, _MAX_CHARGES_BYTES)
    if not link.is_caller:
        link.send(wire.Charges(charges=proofs))
    with node.home.ledger.write() as ledger:
        for proof in theirs.charges:
            adopt(node.home, ledger, link.peer, proof, "")


def catch_up(node: Node, peer: Party) -> None:
    """Compare with a peer outside any release, as a node does when it starts."""
    with node.call(peer, "Compare") as link:
        answer_compare(node, link)


def answer_compare(node: Node, link: Link) -> None:
    with link.stream.deadline(TALK_SECONDS):
        compare(node, link)
