"""What a node or a coordinator makes of the other parties' messages. Nothing opens a socket.

An input is a stream as it crosses the wire: each message after its length. It meets the node's own
handlers and a real ledger that holds a release in each state, and that is put back afterwards.
"""

import io
import json
from contextlib import contextmanager, nullcontext, suppress
from fractions import Fraction
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
from google.protobuf.message import DecodeError

from dpparty.crypto import signing
from dpparty.errors import DppartyError, ProtocolError
from dpparty.protocol.request import Request
from dpparty.service import charges, methods, node, overview, policy, records, result, run
from dpparty.service import wire_pb2 as wire
from dpparty.service.calls import PROTOCOL_VERSION, Failed
from dpparty.service.config import Config
from dpparty.service.home import Home
from dpparty.service.ledger import State
from dpparty.service.requests import SignedRequest, _statement
from dpparty.service.studies import digests
from dpparty.service.transport import ServerStream
from dpparty.service.trust import Role
from tests import cluster, releases
from tests.robustness.mutations import mutate_message, parts_of
from tests.robustness.target import Target, fixed_key

HELLO = wire.Hello(protocol_version=PROTOCOL_VERSION)
SUMMARY = wire.Summary(charges_digest=b"another", paillier_modulus=b"\xff" * 384)
STAGES = ("approved", "waiting", "running", "stored", "signed", "done", "failed", "denied")


class Parties:
    """Three homes. Each owner's ledger has a release in each of `STAGES`, with that as its ID."""

    def __init__(self, folder, keys):
        config, homes = Config.parse({"listen": "127.0.0.1:0", "budget": 20}), []
        for number, settings in ((1, config), (2, config), (3, None)):
            with fixed_key(number):
                homes.append(Home.create(folder / str(number), f"party {number}", settings))
            homes[-1].renew()
        *owners, self.coordinator = homes
        self.owners = self.leader, self.follower = sorted(owners, key=lambda o: o.fingerprint)
        self.study = releases.study_from(cluster.STUDY, folder)
        self.nodes, self.records = {}, []
        for owner, peer in (self.owners, self.owners[::-1]):
            owner.trust.add(self.coordinator.certificate, Role.COORDINATOR, None)
            for home in (peer, self.coordinator):
                home.trust.add(owner.certificate, Role.OWNER, "127.0.0.1:0")
            owner.studies.keep_without_table(self.study)
            owner.studies.table_folder(self.study.name).mkdir()
            with patch.object(node, "PaillierKeys", lambda: keys):
                self.nodes[owner] = node.Node(owner)
        with self.leader.ledger.write() as one, self.follower.ledger.write() as other:
            for stage in STAGES:
                self._advance({self.leader: one, self.follower: other}, stage)

    def _advance(self, ledgers, stage):
        """Leave a release at `stage`, and note what the leader would say of it next."""
        request, selection = self.request(stage), releases.select(self.study, [(0, 0, 1)])
        for home, ledger in ledgers.items():
            entry = policy.record(home, ledger, request)
            if stage not in ("approved", "waiting", "denied"):
                ledger.charge(entry, self.charge(stage))
            if stage in ("stored", "signed", "done"):
                result.store(ledger, entry, self.study, selection, np.array([[9, -2], [30, 4]]))
            else:
                entry.peer_state = State(stage)
                ledger.move(entry, State(stage))

        def record(home):
            return records.record_of(home, ledgers[home], ledgers[home].entry(request))

        def tell(home, peer):
            peer_party = home.find(peer.fingerprint)
            records.merge(self.nodes[home], ledgers[home], peer_party, record(peer))

        if stage in ("signed", "done"):
            tell(self.follower, self.leader)
            tell(self.leader, self.follower)
        if stage == "done":
            tell(self.follower, self.leader)
        self.records.append(record(self.leader))

    def request(self, release_id, *parameters):
        asker, owners = self.coordinator, [owner.fingerprint for owner in self.owners]
        parameters = Request(Fraction(1), *parameters)
        return SignedRequest.make(
            asker.key, release_id, asker.fingerprint, owners, self.study.name, parameters
        )

    def charge(self, release_id):
        proof = wire.Charge(request=self.request(release_id).to_wire(), time=1_700_000_000_000)
        self.sign(proof)
        return proof

    def sign(self, message):
        if isinstance(message, wire.SignedRequest):
            statement = _statement("request", message.request)
            message.signature = signing.sign(self.coordinator.key, statement)
        elif isinstance(message, wire.Charge):
            with suppress(ProtocolError):
                request = SignedRequest.from_wire(message.request)
                message.ready = signing.sign(self.follower.key, request.ready())
                message.go = signing.sign(self.leader.key, request.go(message.time))


class Stream(ServerStream, nullcontext):
    """Either end of a call, which hears one frame and sends into the void."""

    def __init__(self, frame):
        call = SimpleNamespace(is_active=lambda: True, cancel=lambda: None)
        super().__init__(iter([frame]), call, lambda frame: None)
        self.enter_result = self


class Messages(Target):
    kinds: tuple

    def __init__(self, folder, keys):
        super().__init__(folder, keys)
        self.parties = Parties(folder, keys)
        self._saved = {owner: owner.ledger.copy() for owner in self.parties.owners}
        examples = self.examples()
        self.seeds = [self.join(messages) for messages in examples]
        self._donors = [part for messages in examples for m in messages for part in parts_of(m)]
        requests = [part for part in self._donors if isinstance(part, wire.SignedRequest)]
        self._donors += [wire.Request.FromString(part.request) for part in requests]

    def join(self, messages):
        encoded = (message.SerializeToString(deterministic=True) for message in messages)
        return b"".join(len(message).to_bytes(4) + message for message in encoded)

    def split(self, data):
        stream = io.BytesIO(data)
        return [kind.FromString(stream.read(int.from_bytes(stream.read(4)))) for kind in self.kinds]

    def restructure(self, data, random):
        messages = self.split(data)
        parts = [part for message in messages for part in parts_of(message)]
        (part,) = random.choices(parts, [len(part.DESCRIPTOR.fields) ** 2 for part in parts])
        if isinstance(part, wire.SignedRequest):
            request = wire.Request.FromString(part.request)
            mutate_message(request, random, self._donors)
            part.request = request.SerializeToString()
        else:
            mutate_message(part, random, self._donors)
        return self.join(messages)

    def seal(self, data):
        messages = self.split(data)
        for part in [part for message in messages for part in parts_of(message)]:
            self.parties.sign(part)
        return self.join(messages)

    @contextmanager
    def node_of(self, home):
        """Whatever the node hears, its ledger stays readable, and each charge has its proof."""
        try:
            with patch.object(run, "probe_table"), patch.object(run, "_draw"):
                yield self.parties.nodes[home]
        except Failed as failure:  # a run hides its cause, which must be a refusal too
            raise failure.__context__ or failure from None
        finally:
            try:
                if home.ledger.path.read_bytes() != self._saved[home]:
                    self._check_ledger(home)
            except DppartyError as error:
                raise AssertionError(f"a message spoiled the ledger: {error}") from error
            finally:
                home.ledger.path.write_bytes(self._saved[home])

    def _check_ledger(self, home):
        json.dumps(overview.history(home), allow_nan=False)
        (peer,) = home.trust.parties(Role.OWNER)
        with home.ledger.read() as ledger:
            paid = [charges.check_proof(home, peer, p) for p in ledger.proofs(peer.fingerprint)]
            assert ledger.spent() == sum(request.parameters.epsilon for request in paid) >= 5
            for entry in ledger.entries():
                if entry.state is State.DONE and entry.request.id != "done":
                    entry.request.verified(ledger.files(entry))

    def serve(self, home, caller, service, method, data):
        _, answer = methods._METHODS[service][method]
        with self.node_of(home) as serving:
            answer(serving, home.find(caller.fingerprint), Stream(data))

    def call_follower(self, method, data):
        self.serve(self.parties.follower, self.parties.leader, node.OWNERS_SERVICE, method, data)


class Requests(Messages):
    kinds = (wire.SignedRequest,)

    def examples(self):
        asked = [("new",), ("other", "paper", 3), ("waiting",), ("done",), ("failed",)]
        return [[self.parties.request(*words).to_wire()] for words in asked]

    def parse(self, data):
        leader, asker = self.parties.leader, self.parties.coordinator
        self.serve(
            leader, asker, methods.RELEASES_SERVICE, "Submit", data[4:]
        )  # gRPC has the length


class Records(Messages):
    kinds = (wire.Hello, wire.Record)

    def examples(self):
        parties = self.parties
        new = wire.Record(request=parties.request("new").to_wire(), state="approved")
        new.study.CopyFrom(digests(parties.study))
        lost = wire.Record(request=parties.request("lost").to_wire(), state="failed", reason="No.")
        lost.charge.CopyFrom(parties.charge("lost"))
        copy = wire.Record(request=parties.request("signed").to_wire(), state="done")
        with parties.leader.ledger.read() as ledger:
            copy.files.update(ledger.files(ledger.get("signed")))
        return [[HELLO, record] for record in (*parties.records, new, lost, copy)]

    def parse(self, data):
        self.call_follower("Sync", data)


class Charges(Messages):
    kinds = (wire.Hello, wire.Summary, wire.Charges)

    def examples(self):
        lists = [("done", "lost"), ("approved",), ("denied", "running")]
        proofs = [wire.Charges(charges=map(self.parties.charge, names)) for names in lists]
        return [[HELLO, SUMMARY, each] for each in proofs]

    def parse(self, data):
        self.call_follower("Compare", data)


class Following(Messages):
    """A run up to the charge, as the follower hears it."""

    kinds = (wire.Hello, wire.Proposal, wire.Summary, wire.Charges, wire.Charge)

    def examples(self):
        proofs = [self.parties.charge(name) for name in ("approved", "waiting", "done", "new")]
        study = digests(self.parties.study)
        return [
            [HELLO, wire.Proposal(request=p.request, study=study), SUMMARY, wire.Charges(), p]
            for p in proofs
        ]

    def parse(self, data):
        self.call_follower("Run", data)


class Leading(Messages):
    """The same, as the leader hears it."""

    kinds = (wire.Summary, wire.Charges, wire.Answer, wire.Empty)

    def examples(self):
        answers = [wire.Answer(ready=self.parties.charge("approved").ready)]
        answers += [wire.Answer(record=record) for record in self.parties.records[:2]]
        known = wire.Charges(charges=[self.parties.charge("done")])
        return [[SUMMARY, known, answer, wire.Empty()] for answer in answers]

    def parse(self, data):
        class Call(Stream):
            def __init__(self, *_):
                super().__init__(data)

        home = self.parties.leader
        with (
            self.node_of(home) as leader,
            patch.multiple(node, calling=lambda *_: nullcontext(), ClientStream=Call),
        ):
            run.lead_next(leader, *home.trust.parties(Role.OWNER))


class Answers(Messages):
    """What `status`, `budget` and `releases` hear from the nodes."""

    kinds = (wire.Description, wire.Outcome)

    def examples(self):
        home = self.parties.leader
        with home.ledger.read() as ledger:
            outcomes = [overview.outcome_of(home, entry) for entry in ledger.entries()]
        return [[overview.describe(home), outcome] for outcome in outcomes]

    def parse(self, data):
        try:
            description, outcome = self.split(data)
        except DecodeError:
            raise ProtocolError("gRPC itself refuses this.") from None
        stub = SimpleNamespace(Describe=lambda *_, **__: description)
        stub.List = lambda *_, **__: [outcome]
        with patch.multiple(
            overview, calling=lambda *_: nullcontext(), ReleasesStub=lambda _: stub
        ):
            for question in (overview.status, overview.budget, overview.history):
                json.dumps(question(self.parties.coordinator), allow_nan=False)
