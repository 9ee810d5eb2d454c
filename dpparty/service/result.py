"""From a stored release to a signed one. Nothing here reads a table or draws."""

import json

import numpy as np
from numpy.typing import NDArray

from dpparty.crypto import signing
from dpparty.errors import DppartyError, ProtocolError
from dpparty.protocol.selection import Selection
from dpparty.release.contents import assemble
from dpparty.release.files import add_signatures
from dpparty.release.names import MANIFEST
from dpparty.service.ledger import Entry, State, Transaction
from dpparty.service.node import Node
from dpparty.service.studies import decode_study, encode_study
from dpparty.service.trust import Party
from dpparty.study.model import Study

# Kept in the ledger, beside the release's files, until it is done.
_PARTS = _STUDY, _SELECTION, OWN_COUNTS, _PEER_COUNTS = "study", "selection", "own", "peer"
_COUNT = np.dtype("<i8")
_MAX_COUNT = 10**12


def store(
    ledger: Transaction, entry: Entry, study: Study, selection: Selection, counts: NDArray[np.int64]
) -> None:
    parts = {
        _STUDY: encode_study(study),
        _SELECTION: json.dumps(selection.to_json()).encode(),
        OWN_COUNTS: counts.astype(_COUNT).tobytes(),
    }
    ledger.keep_files(entry, parts)
    ledger.move(entry, State.STORED)


def sign(node: Node, ledger: Transaction, entry: Entry, peer: Party, their_counts: bytes) -> None:
    """Fix the bytes that this owner signs. Its signature is made again whenever it is sent."""
    parts = {**ledger.files(entry), _PEER_COUNTS: their_counts}
    if len(their_counts) != len(parts[OWN_COUNTS]):
        raise ProtocolError(f"{peer.name} sent the wrong number of counts.")
    theirs = np.frombuffer(their_counts, _COUNT)
    if not -_MAX_COUNT < theirs.min() <= theirs.max() < _MAX_COUNT:
        raise ProtocolError(f"{peer.name} sent a count that no table could give.")
    ledger.keep_files(entry, {**parts, **_assemble(node, entry, peer, parts)})
    ledger.move(entry, State.SIGNED)


def finish(node: Node, ledger: Transaction, entry: Entry, peer: Party, signature: bytes) -> None:
    home, kept = node.home, ledger.files(entry)
    files = {name: content for name, content in kept.items() if name not in _PARTS}
    if not signing.verify(peer.certificate, files[MANIFEST], signature):
        files = _assemble(node, entry, peer, kept)  # an upgrade since then may write other bytes
    if signing.verify(peer.certificate, files[MANIFEST], signature):
        own = signing.sign(home.key, files[MANIFEST])
        signatures = {home.fingerprint: own, peer.fingerprint: signature}
        ledger.keep_files(entry, add_signatures(files, signatures))
        ledger.move(entry, State.DONE)
    elif not entry.reason:
        mismatch = (
            f"{home.name} and {peer.name} did not reach the same release.json. It finishes once "
            "they run the same version of dpparty."
        )
        ledger.move(entry, State.SIGNED, mismatch)


def take_copy(ledger: Transaction, entry: Entry, peer: Party, files: dict[str, bytes]) -> None:
    """Get back a result that a restore lost."""
    try:
        release = entry.request.verified(files)
    except DppartyError:
        raise ProtocolError(f"{peer.name} sent files that the two owners did not sign.") from None
    ledger.keep_files(entry, release.files)
    ledger.move(entry, State.DONE, f"from the copy at {peer.name}")


def _assemble(node: Node, entry: Entry, peer: Party, parts: dict[str, bytes]) -> dict[str, bytes]:
    study = decode_study(parts[_STUDY])
    counts = np.frombuffer(parts[OWN_COUNTS], _COUNT) + np.frombuffer(parts[_PEER_COUNTS], _COUNT)
    return assemble(
        study,
        entry.request.parameters,
        Selection.from_json(json.loads(parts[_SELECTION])),
        counts.reshape(-1, len(study.classes)),
        entry.request.id,
        [node.home.certificate, peer.certificate],
        node.simulated,
    )
