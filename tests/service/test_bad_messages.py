"""Malformed, oversized and out-of-order messages, and ledgers and tables that fail."""

import shutil
import sqlite3
import urllib.request
from contextlib import closing, contextmanager
from fractions import Fraction
from functools import partial

import grpc
import pytest

from dpparty.crypto import signing
from dpparty.crypto.channel import MAX_FRAME_BYTES, Channel
from dpparty.errors import DppartyError, ProtocolError, Refused
from dpparty.protocol.request import Request
from dpparty.service import ledger, methods, run
from dpparty.service import wire_pb2 as wire
from dpparty.service.calls import PROTOCOL_VERSION, calling
from dpparty.service.home import Home
from dpparty.service.node import Link
from dpparty.service.requests import SignedRequest
from dpparty.service.studies import digests
from dpparty.service.transport import ClientStream, connect
from dpparty.service.wire_pb2_grpc import ReleasesStub
from tests.cluster import reserve_port, until
from tests.launcher import at, pause, setting, wrap

MARKER = "a-private-value"


class Impostor:
    """Speaks to the follower's node with the leader's keys, one message at a time."""

    def __init__(self, cluster):
        self.home, self.registry = Home(cluster.leader.home), Home(cluster.coordinator.home)
        self.peer = self.home.find(cluster.follower.fingerprint)

    def request(self, release_id, signer=None, epsilon=1):
        owners, key = [self.home.fingerprint, self.peer.fingerprint], (signer or self.registry).key
        parameters = Request(Fraction(epsilon), specializations=2)
        return SignedRequest.make(
            key, release_id, self.registry.fingerprint, owners, "clinic", parameters
        )

    @contextmanager
    def call(self, method):
        with (
            calling(self.home, self.peer) as connection,
            ClientStream(connection, f"/dpparty.v1.Owners/{method}") as stream,
            stream.deadline(30),
        ):
            link = Link(self.peer, stream, Channel(stream))
            link.send(wire.Hello(protocol_version=PROTOCOL_VERSION))
            yield link

    def sync(self, request, **fields):
        with self.call("Sync") as link:
            link.send(wire.Record(request=request.to_wire(), **fields))
            return link.receive(wire.Record)

    def propose(self, link, request):
        study = digests(self.home.studies.get("clinic"))
        link.send(wire.Proposal(request=request.to_wire(), study=study))
        link.send(link.receive(wire.Summary))
        return link.receive(wire.Answer)

    def charge(self, request, ready):
        go = signing.sign(self.home.key, request.go(1))
        return wire.Charge(request=request.to_wire(), ready=ready, go=go, time=1)


@pytest.fixture
def lone_follower(make_cluster):
    cluster = make_cluster()
    cluster.follower.serve()
    return cluster


def test_garbage_is_turned_away_and_the_node_serves_on(lone_follower):
    cluster, impostor = lone_follower, Impostor(lone_follower)
    frames = [
        b"\xff" * 64,
        (100 << 20).to_bytes(4),
        b"\0\0\0\3\xff\xff\xff",
        b"",
        bytes(MAX_FRAME_BYTES + 1),
    ]
    for method in ("Sync", "Compare", "Run"):
        for frame in frames:
            with pytest.raises(DppartyError, match=r"too long|malformed|size|larger"):  # noqa: SIM117
                with impostor.call(method) as link:
                    link.channel.flush()
                    link.stream.send(frame)
                    while True:
                        link.stream.receive()

    good = wire.Request.FromString(impostor.request("x").encoded)
    changes = [{"id": "../x"}, {"epsilon": "1e999999999"}, {"epsilon": "-1"}, {"score": "?"}]
    changes += [{"owners": ["third"]}, {"requester": "me"}, {"study": "s" * 10_000}]
    requests = [
        b"\xff",
        *(good.SerializeToString() + wire.Request(**c).SerializeToString() for c in changes),
    ]
    with calling(impostor.registry, impostor.peer) as connection:
        for request in requests:
            with pytest.raises(grpc.RpcError, match="The request is malformed"):
                ReleasesStub(connection).Submit(wire.SignedRequest(request=request))
        with pytest.raises(grpc.RpcError, match="not the leader"):
            ReleasesStub(connection).Submit(impostor.request("x").to_wire())
        with pytest.raises(grpc.RpcError, match="not signed by registry"):
            ReleasesStub(connection).Submit(impostor.request("x", impostor.home).to_wire())

    assert cluster.follower.releases() == {}
    cluster.leader.serve()
    cluster.release()


def test_a_leader_cannot_skip_or_forge_a_step(lone_follower):
    cluster, impostor = lone_follower, Impostor(lone_follower)
    request, other = impostor.request("x"), impostor.request("y")
    with pytest.raises(Refused, match="requester did not sign"):
        impostor.sync(impostor.request("x", signer=impostor.home), state="approved")
    me, owners = impostor.home, [request.leader, request.follower]
    its_own = SignedRequest.make(me.key, "x", me.fingerprint, owners, "clinic", request.parameters)
    with pytest.raises(Refused, match="as coordinator"):  # or it would take the ID from others
        impostor.sync(its_own, state="denied")
    with impostor.call("Run") as link:  # a request that the follower never approved
        assert not impostor.propose(link, request).ready

    for known in (request, other):
        assert impostor.sync(known, state="approved").state == "approved"
    with pytest.raises(Refused, match="belongs to a request"), impostor.call("Run") as link:
        impostor.propose(link, impostor.request("x", epsilon=2))
    for state in ("running", "stored", "signed", "done"):
        reply = impostor.sync(
            request, state=state, counts=bytes(64), signature=b"?", files={"a": b""}
        )
        assert (reply.state, reply.counts) == ("approved", b"")
    with pytest.raises(ProtocolError, match="malformed"):
        impostor.sync(request, state="paid")
    with pytest.raises(ProtocolError, match="did not sign"):
        impostor.sync(request, state="failed", charge=impostor.charge(request, b"forged"))

    with impostor.call("Run") as link:
        others_charge = impostor.charge(other, impostor.propose(link, other).ready)
        link.send(wire.Hello())
    for make_charge, complaint in [
        (lambda ready: wire.Charge(request=request.to_wire(), ready=ready), "did not sign"),
        (lambda ready: others_charge, "another release"),
    ]:
        with pytest.raises(ProtocolError, match=complaint), impostor.call("Run") as link:
            link.send(make_charge(impostor.propose(link, request).ready))
            link.receive(wire.Empty)
    assert cluster.follower.spent() == 0
    assert not cluster.draws()


def test_garbage_after_the_charge_fails_the_release_for_good(make_cluster):
    cluster = make_cluster()
    cluster.follower.faults = []  # this leader keeps no ledger for the witness to read
    cluster.follower.serve()
    impostor = Impostor(cluster)
    request = impostor.request("x")
    impostor.sync(request, state="approved")
    with impostor.call("Run") as link:
        link.send(impostor.charge(request, impostor.propose(link, request).ready))
        link.receive(wire.Empty)
        assert cluster.follower.spent() == 1
        link.channel.send(bytes(10_000))
        link.channel.flush()
    until(lambda: cluster.follower.state("x") == "failed")
    with impostor.call("Run") as link:
        answer = impostor.propose(link, request)
    assert (answer.ready, answer.record.state) == (b"", "failed")


def test_a_silent_leader_loses_the_run_slot(make_cluster):
    cluster = make_cluster()
    cluster.follower.serve(setting(run, "TALK_SECONDS", 1))
    impostor = Impostor(cluster)
    request = impostor.request("x")
    impostor.sync(request, state="approved")
    with pytest.raises(DppartyError), impostor.call("Run") as link:
        assert impostor.propose(link, request).ready
        link.stream.receive()
    with impostor.call("Run") as link:
        assert impostor.propose(link, request).ready


def test_a_denial_between_ready_and_go_still_pays_and_reveals_nothing(make_cluster, tmp_path):
    gate = tmp_path / "gate"
    cluster = make_cluster().serve(leader=at("after running", pause(gate)))
    asking = cluster.ask("x")
    until(gate.exists)
    cluster.follower.run("deny", "x")
    gate.unlink()
    asking.wait(1)
    assert cluster.settled("x") == "failed"
    assert cluster.spent() == [1, 1]
    assert not cluster.draws()


@pytest.mark.parametrize("who", [pytest.param("leader", marks=pytest.mark.slow), "follower"])
def test_a_ledger_that_cannot_be_written(make_cluster, who):
    cluster = make_cluster().serve(**{who: setting(ledger, "_LOCK_SECONDS", 0.05)})
    owner = getattr(cluster, who)
    with closing(sqlite3.connect(owner.home / "ledger.db", isolation_level=None)) as holder:
        holder.execute("BEGIN IMMEDIATE")
        error = cluster.release("x", "--timeout", 1, status=(1, 4)).error
        assert f"{owner.name} has trouble with its ledger" in error
        until(lambda: owner.run("health", status=None).status == 1)
        assert cluster.spent() == [0, 0]  # once the lock goes, the release may run
    assert not cluster.draws()
    cluster.release("x")
    until(lambda: owner.run("health", status=None).status == 0)


def _disk_full():
    raise sqlite3.OperationalError("database or disk is full")


@pytest.mark.parametrize(
    ("who", "phase", "spent"),
    [
        ("leader", "before running", 0),
        ("follower", "before running", 1),
        pytest.param("follower", "before stored", 1, marks=pytest.mark.slow),
    ],
)
def test_a_disk_that_fills_in_mid_release(make_cluster, who, phase, spent):
    cluster = make_cluster().serve(**{who: at(phase, _disk_full)})
    error = cluster.release("x", "--timeout", 10 if spent else 1, status=1 if spent else 4).error
    assert "ledger" in error
    until(lambda: cluster.spent() == [spent, spent])
    assert bool(cluster.draws()) == (phase == "before stored")
    assert getattr(cluster, who).node.is_running()


def test_a_lost_ledger_is_not_a_fresh_budget(cluster):
    (cluster.leader.home / "ledger.db").unlink()
    cluster.release(status=1)
    assert "dpparty restore" in cluster.leader.run("budget", status=1).error
    cluster.leader.node.kill()
    assert "dpparty restore" in cluster.leader.run("node", status=1).error


def test_a_table_that_does_not_open_costs_nothing(cluster):
    (table,) = cluster.follower.home.glob("studies/*/table")
    shutil.rmtree(table)
    table.mkdir()
    error = cluster.release(status=1).error
    assert f"{cluster.follower.name} cannot open its table" in error
    assert "Nothing was spent" in error


def _fail_on_a_row(kind):
    def fail(*_):
        raise kind(f"cannot read {MARKER}")

    wrap(run, "open_snapshot", fail)


@pytest.mark.parametrize(("who", "kind"), [("leader", OSError), ("follower", DppartyError)])
def test_a_failure_to_read_is_reported_without_its_cause(make_cluster, who, kind):
    cluster = make_cluster().serve(**{who: partial(_fail_on_a_row, kind)})
    result = cluster.release("x", status=1)
    assert f"{getattr(cluster, who).name} could not read its table" in result.error
    assert cluster.settled("x") == "failed"
    said = [result.stdout, result.stderr, *(owner.node.stderr for owner in cluster.owners)]
    said += [party.run("releases", "x").stdout for party in cluster.parties]
    assert not any(MARKER in text for text in said)


def test_metrics_and_logs_show_public_values_only(make_cluster):
    cluster = make_cluster()
    with reserve_port() as reservation:
        address = f"127.0.0.1:{reservation.getsockname()[1]}"
        cluster.leader.serve(options=["--metrics", address])
    cluster.follower.serve()
    cluster.release("x", epsilon=0.5)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    lines = direct.open(f"http://{address}/metrics").read().decode().splitlines()
    metrics = dict(line.split() for line in lines if not line.startswith("#"))
    assert metrics["dpparty_epsilon_left"] == "99.5"
    assert metrics['dpparty_releases{state="done"}'] == "1.0"
    assert {name.split("{")[0].removeprefix("dpparty_") for name in metrics} == {
        *("epsilon_spent", "epsilon_left", "on_hold", "peers_in_trouble", "releases"),
        *("certificate_expiry_timestamp_seconds", "peer_bytes_total", "peer_round_trips_total"),
    }
    assert "release x running: charged ε = 0.5" in cluster.leader.node.stderr


def test_a_coordinator_that_hogs_calls_cannot_crowd_out_the_owners(make_cluster):
    cluster = make_cluster()
    cluster.follower.serve(setting(methods, "RELEASES_CALLS", 3))
    impostor = Impostor(cluster)
    home = impostor.registry
    with connect(cluster.follower.address, home.tls_pem, impostor.peer.certificate) as connection:
        silent = [ClientStream(connection, "/dpparty.v1.Releases/Describe") for _ in range(3)]
        until(lambda: "too many calls" in cluster.coordinator.run("status", status=1).error)
        cluster.follower.run("health")
        assert impostor.sync(impostor.request("x"), state="approved").state == "approved"
        for stream in silent:
            stream.__exit__(None)


def _absurd_counts():
    wrap(run, "noisy_counts", lambda original, *arguments: original(*arguments) + 2**62)


def test_counts_that_no_table_could_give_are_not_signed(make_cluster):
    cluster = make_cluster().serve(follower=_absurd_counts)
    cluster.ask("x")
    until(lambda: "no table could give" in cluster.leader.node.stderr)
    assert cluster.leader.state("x") == "stored"
