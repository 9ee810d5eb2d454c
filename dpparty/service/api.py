"""What a node answers to coordinators. `methods.py` says who may call what."""

import time
from collections.abc import Iterator, Mapping

from dpparty.errors import InputError, NotFinished, Refused
from dpparty.protocol.budget import validate
from dpparty.service import overview, policy
from dpparty.service import wire_pb2 as wire
from dpparty.service.calls import BadRequest
from dpparty.service.home import Home
from dpparty.service.ledger import ENDED, QUEUED, Entry, State, Transaction
from dpparty.service.node import Node
from dpparty.service.requests import SignedRequest
from dpparty.service.studies import STUDY_FILE, encode_study, no_such_study
from dpparty.service.trust import Party, Role
from dpparty.study.model import Study

_HEARTBEAT_SECONDS = 1
_CHUNK_BYTES = 1 << 18


def describe(node: Node, caller: Party, _: wire.Empty) -> Iterator[wire.Description]:
    yield overview.describe(node.home)


def get_study(node: Node, caller: Party, asked: wire.StudyName) -> Iterator[wire.Chunk]:
    return _chunks({STUDY_FILE: encode_study(_study(node.home, asked.name))})


def submit(node: Node, caller: Party, asked: wire.SignedRequest) -> Iterator[wire.Outcome]:
    home, request = node.home, SignedRequest.from_wire(asked)
    if request.requester != caller.fingerprint or not request.is_signed_by(caller.certificate):
        raise Refused(f"This request is not signed by {caller.name}, who sent it.")
    if request.leader != home.fingerprint:
        raise Refused(f"{home.name} is not the leader that this request names.")
    with home.ledger.read() as ledger:
        entry = ledger.find(request)
    if entry is None:
        policy.require_trust(home, request)
        study = _study(home, request.study)
        try:
            validate(study, request.parameters)
        except InputError as error:
            raise BadRequest(str(error)) from None
        with home.ledger.write() as ledger:
            entry = ledger.find(request) or policy.admit(home, ledger, request)
    yield _outcome(node, entry)


def watch(node: Node, caller: Party, asked: wire.ReleaseId) -> Iterator[wire.Outcome]:
    last, sent = None, 0.0
    while node.home.trusts(caller.fingerprint, Role.COORDINATOR):
        changes = node.changes
        with node.home.ledger.read() as ledger:
            entry = _entry(node.home, ledger, caller, asked.id)
        outcome = _outcome(node, entry)
        if outcome != last or time.monotonic() - sent >= _HEARTBEAT_SECONDS:
            last, sent = outcome, time.monotonic()
            yield outcome
        if entry.state in ENDED:
            return
        node.wait(changes, _HEARTBEAT_SECONDS)
    raise Refused(f"{node.home.name} no longer trusts {caller.name}.")


def fetch(node: Node, caller: Party, asked: wire.ReleaseId) -> Iterator[wire.Chunk]:
    with node.home.ledger.read() as ledger:
        entry = _entry(node.home, ledger, caller, asked.id)
        if entry.state is not State.DONE:
            raise NotFinished(f"Release {asked.id} is not done.")
        return _chunks(ledger.files(entry))


def list_releases(node: Node, caller: Party, asked: wire.ReleaseId) -> Iterator[wire.Outcome]:
    with node.home.ledger.read() as ledger:
        found = [ledger.get(asked.id)] if asked.id else ledger.entries(caller.fingerprint)
    for entry in found:
        if entry and entry.request.requester == caller.fingerprint:
            yield _outcome(node, entry)


def _entry(home: Home, ledger: Transaction, caller: Party, release_id: str) -> Entry:
    entry = ledger.get(release_id)
    if entry is None or entry.request.requester != caller.fingerprint:
        raise BadRequest(f"{home.name} has no release {release_id!r} for {caller.name}.")
    return entry


def _study(home: Home, name: str) -> Study:
    if study := home.studies.get(name):
        return study
    raise BadRequest(no_such_study([s.name for s in home.studies.served()], name, home.name))


def _outcome(node: Node, entry: Entry) -> wire.Outcome:
    """The ledger's account, and what only the running node knows."""
    outcome, run = overview.outcome_of(node.home, entry), node.run
    if entry.state is State.RUNNING and run and run.id == entry.request.id:
        outcome.steps_done, outcome.steps, text = run.progress
        outcome.detail = text or outcome.detail
    elif entry.state is State.SIGNED and entry.reason:
        outcome.obstacle = entry.reason
    elif entry.state in (*QUEUED, State.STORED, State.SIGNED):
        obstacles = node.obstacles.copy().items()
        outcome.obstacle = next((why for (peer, _), why in obstacles if peer == entry.peer), "")
    return outcome


def _chunks(files: Mapping[str, bytes]) -> Iterator[wire.Chunk]:
    for name, content in files.items():
        for start in range(0, len(content) or 1, _CHUNK_BYTES):
            yield wire.Chunk(file=name, data=content[start : start + _CHUNK_BYTES])
