"""What a node answers to coordinators."""

import threading
import time
from collections.abc import Iterator, Mapping

import grpc

from dpparty.errors import InputError, NotFinished, Refused
from dpparty.protocol.budget import validate
from dpparty.service import policy
from dpparty.service import wire_pb2 as wire
from dpparty.service.calls import BadRequest, answering
from dpparty.service.ledger import ENDED, QUEUED, Entry, State, Transaction
from dpparty.service.node import Node
from dpparty.service.overview import describe, outcome_of
from dpparty.service.requests import SignedRequest
from dpparty.service.studies import STUDY_FILE, choose_study, encode_study
from dpparty.service.trust import Party, Role
from dpparty.service.wire_pb2_grpc import ReleasesServicer
from dpparty.study.model import Study

MAX_WATCHERS = 128
_HEARTBEAT_SECONDS = 1
_CHUNK_BYTES = 1 << 18

Context = grpc.ServicerContext


class Releases(ReleasesServicer):
    def __init__(self, node: Node) -> None:
        self._node = node
        self._home = node.home
        self._watchers = threading.Semaphore(MAX_WATCHERS)

    def Describe(self, request: wire.Empty, context: Context) -> wire.Description:
        with answering(self._home, context, Role.COORDINATOR, Role.OWNER):
            return describe(self._home)

    def GetStudy(self, request: wire.StudyName, context: Context) -> Iterator[wire.Chunk]:
        with answering(self._home, context, Role.COORDINATOR):
            yield from _chunks({STUDY_FILE: encode_study(self._study(request.name))})

    def Submit(self, request: wire.SignedRequest, context: Context) -> wire.Outcome:
        home = self._home
        with answering(home, context, Role.COORDINATOR) as caller:
            signed = SignedRequest.from_wire(request)
            if signed.requester != caller.fingerprint or not signed.is_signed_by(
                caller.certificate
            ):
                raise Refused(f"This request is not signed by {caller.name}, who sent it.")
            if signed.leader != home.fingerprint:
                raise Refused(f"{home.name} is not the leader that this request names.")
            with home.ledger.read() as ledger:
                entry = ledger.find(signed)
            if entry is None:
                study = self._study(signed.study)
                try:
                    validate(study, signed.parameters)
                except InputError as error:
                    raise BadRequest(str(error)) from None
                with home.ledger.write() as ledger:
                    entry = ledger.find(signed) or policy.admit(home, ledger, signed)
            return self._outcome(entry)

    def Watch(self, request: wire.ReleaseId, context: Context) -> Iterator[wire.Outcome]:
        with answering(self._home, context, Role.COORDINATOR) as caller:
            if not self._watchers.acquire(blocking=False):
                raise NotFinished(f"{self._home.name} has too many callers waiting.")
            try:
                yield from self._watch(caller, request.id, context)
            finally:
                self._watchers.release()

    def _watch(self, caller: Party, release_id: str, context: Context) -> Iterator[wire.Outcome]:
        last, sent = None, 0.0
        while context.is_active() and not (last and last.state in ENDED):
            changes = self._node.changes
            with self._home.ledger.read() as ledger:
                entry = self._entry(ledger, caller, release_id)
            outcome = self._outcome(entry)
            if outcome != last or time.monotonic() - sent >= _HEARTBEAT_SECONDS:
                last, sent = outcome, time.monotonic()
                yield outcome
            if entry.state not in ENDED:
                self._node.wait(changes, _HEARTBEAT_SECONDS)

    def Fetch(self, request: wire.ReleaseId, context: Context) -> Iterator[wire.Chunk]:
        with answering(self._home, context, Role.COORDINATOR) as caller:
            with self._home.ledger.read() as ledger:
                entry = self._entry(ledger, caller, request.id)
                if entry.state is not State.DONE:
                    raise NotFinished(f"Release {request.id} is not done.")
                files = ledger.files(entry)
            yield from _chunks(files)

    def List(self, request: wire.ReleaseId, context: Context) -> Iterator[wire.Outcome]:
        with answering(self._home, context, Role.COORDINATOR) as caller:
            with self._home.ledger.read() as ledger:
                found = (
                    [ledger.get(request.id)] if request.id else ledger.entries(caller.fingerprint)
                )
            for entry in found:
                if entry and entry.request.requester == caller.fingerprint:
                    yield self._outcome(entry)

    def _entry(self, ledger: Transaction, caller: Party, release_id: str) -> Entry:
        entry = ledger.get(release_id)
        if entry is None or entry.request.requester != caller.fingerprint:
            raise BadRequest(f"{self._home.name} has no release {release_id!r} for {caller.name}.")
        return entry

    def _study(self, name: str) -> Study:
        if study := self._home.studies.get(name):
            return study
        names = [study.name for study in self._home.studies.served()]
        try:
            choose_study(names, name, self._home.name)
        except InputError as error:
            raise BadRequest(str(error)) from None
        raise NotFinished(f"{self._home.name} is adding that study just now.")

    def _outcome(self, entry: Entry) -> wire.Outcome:
        """The ledger's account, and what only the running node knows."""
        outcome = outcome_of(self._home, entry)
        run = self._node.run
        if entry.state is State.RUNNING and run and run.id == entry.request.id:
            outcome.steps_done, outcome.steps, text = run.progress
            outcome.detail = text or outcome.detail
        elif entry.state in (*QUEUED, State.STORED, State.SIGNED):
            obstacles = self._node.obstacles.copy().items()
            outcome.obstacle = next((why for (peer, _), why in obstacles if peer == entry.peer), "")
        return outcome


def _chunks(files: Mapping[str, bytes]) -> Iterator[wire.Chunk]:
    for name, content in files.items():
        for start in range(0, len(content) or 1, _CHUNK_BYTES):
            yield wire.Chunk(file=name, data=content[start : start + _CHUNK_BYTES])
