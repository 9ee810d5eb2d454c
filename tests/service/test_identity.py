"""Who gets in: pinned keys, roles and dates, all without a restart."""

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from dpparty.crypto import signing
from dpparty.errors import Refused
from dpparty.service import identity
from dpparty.service import wire_pb2 as wire
from dpparty.service.calls import calling
from dpparty.service.home import Home
from dpparty.service.transport import ClientStream, connect
from dpparty.service.wire_pb2_grpc import ReleasesStub
from tests.cluster import Party, until


def describe(connection):
    """The status of the mildest call there is."""
    try:
        ReleasesStub(connection).Describe(wire.Empty(), timeout=10)
    except grpc.RpcError as error:
        return error.code()
    return grpc.StatusCode.OK


def test_only_a_trusted_valid_certificate_gets_a_connection(cluster):
    owner, registry = cluster.leader, Home(cluster.coordinator.home)
    root = owner.certificate.read_text()
    with connect(owner.address, registry.tls_pem, root) as connection:
        assert describe(connection) is grpc.StatusCode.OK
        health = health_pb2_grpc.HealthStub(connection).Check(health_pb2.HealthCheckRequest())
        assert health.status == health.SERVING

    options = [("grpc.ssl_target_name_override", identity.TLS_NAME), ("grpc.enable_http_proxy", 0)]
    expired = identity.make_tls_pem(registry.key, registry.certificate, days=-1)
    namesake = identity.make_tls_pem(*identity.make_root("registry"))
    for connection in (
        grpc.insecure_channel(owner.address, options),
        grpc.secure_channel(owner.address, grpc.ssl_channel_credentials(root.encode()), options),
        connect(owner.address, expired, root),
        connect(owner.address, namesake, root),
    ):
        with connection:
            assert describe(connection) is grpc.StatusCode.UNAVAILABLE


def test_trust_and_untrust_take_effect_at_once(cluster):
    leader, follower = cluster.owners
    newcomer = cluster.add_party(Party, "newcomer")
    for owner in cluster.owners:
        newcomer.trust(owner, "owner")
    refusal = cluster.release(by=newcomer, status=3).error
    assert "does not trust the key of newcomer" in refusal
    leader.trust(newcomer, "coordinator")
    assert f"{follower.name} does not trust key" in cluster.release(by=newcomer, status=3).error
    assert cluster.spent() == [0, 0]
    follower.trust(newcomer, "coordinator")
    cluster.release(by=newcomer)

    home = Home(newcomer.home)
    with connect(leader.address, home.tls_pem, leader.certificate.read_text()) as connection:
        assert describe(connection) is grpc.StatusCode.OK
        health = health_pb2_grpc.HealthStub(connection)
        watching = health.Watch(health_pb2.HealthCheckRequest(), timeout=30)
        assert next(watching).status == health_pb2.HealthCheckResponse.SERVING
        leader.run("untrust", "newcomer")
        list(watching)  # it ends
        with pytest.raises(grpc.RpcError, match="does not trust"):
            health.Check(health_pb2.HealthCheckRequest())
        assert describe(connection) is grpc.StatusCode.PERMISSION_DENIED
    cluster.release(by=newcomer, status=3)

    follower.run("untrust", leader.name)
    assert f"does not trust the key of {leader.name}" in cluster.release(status=3).error
    leader.run("untrust", follower.name)
    cluster.release("unrecorded", status=3)
    assert "unrecorded" not in leader.releases()
    assert cluster.spent() == [1, 1]


def test_untrust_refuses_what_the_party_left_waiting(make_cluster):
    cluster = make_cluster(approval="manual").serve()
    cluster.release("x", "--timeout", 0, status=4)
    until(lambda: cluster.follower.state("x"))
    cluster.follower.run("untrust", "registry")
    assert cluster.settled("x") == "refused"


def test_a_coordinator_cannot_speak_as_an_owner(cluster):
    home = Home(cluster.coordinator.home)
    target = home.find(cluster.follower.fingerprint)
    # Its own root may put the other owner's name in a certificate.
    name = signing.load_certificate(cluster.leader.certificate.read_text()).subject
    issuer, key = signing.load_certificate(home.certificate).subject, signing.new_key()
    disguise = identity.key_pem(key) + identity._issue(name, key, issuer, home.key, 1)
    for pem in (home.tls_pem, disguise):
        (home.path / "tls.pem").write_text(pem)
        for method in ("Sync", "Compare", "Run"):
            with (
                pytest.raises(Refused, match="does not trust registry as owner"),
                calling(home, target) as connection,
                ClientStream(connection, f"/dpparty.v1.Owners/{method}") as stream,
            ):
                stream.receive()


def test_an_owner_asks_only_if_it_is_trusted_for_that_too(cluster):
    for owner, peer in (cluster.owners, cluster.owners[::-1]):
        refusal = cluster.release(by=owner, status=3).error
        assert f"{peer.name} does not trust {owner.name} as coordinator" in refusal
    assert cluster.spent() == [0, 0]

    home = Home(cluster.follower.home)
    for method, message in {
        "GetStudy": wire.StudyName(name="clinic"),
        "Watch": wire.ReleaseId(id="r0"),
        "Fetch": wire.ReleaseId(id="r0"),
        "List": wire.ReleaseId(),
    }.items():
        with (
            pytest.raises(Refused, match="as coordinator"),
            calling(home, home.find(cluster.leader.fingerprint)) as connection,
        ):
            next(getattr(ReleasesStub(connection), method)(message))

    cluster.leader.trust(cluster.follower, "coordinator")
    cluster.release(by=cluster.follower)


def test_renew_needs_no_step_at_the_other_parties(cluster):
    for party in cluster.parties:
        before = (party.home / "tls.pem").read_text()
        party.run("renew", "--days", 10)
        assert (party.home / "tls.pem").read_text() != before
    cluster.release()
    status = cluster.coordinator.json("status")
    assert len(status["warnings"]) == 3
    assert {owner["expires"] for owner in status["owners"]} == {
        owner.json("status")["expires"] for owner in cluster.owners
    }
    cluster.leader.serve()
    until(lambda: "Run `dpparty renew`" in cluster.leader.node.stderr)


def test_an_expired_party_is_refused_until_it_renews(cluster):
    for party in cluster.parties:
        Home(party.home).renew(days=-1)
        assert "dpparty renew" in cluster.release(status=3).error
        party.run("renew")
    assert cluster.spent() == [0, 0]
    cluster.release()


def test_another_node_at_the_address_is_not_taken_for_the_owner(cluster):
    cluster.coordinator.trust(cluster.leader, "owner", cluster.follower.address)
    error = cluster.release(None, "--timeout", 0, status=4).error
    assert f"does not have the key of {cluster.leader.name}" in error
    assert cluster.follower.releases() == {}


def test_the_spacing_of_an_owners_own_certificate_does_not_matter(make_cluster):
    cluster = make_cluster()
    for owner, ending in zip(cluster.owners, ("", "\r\n\r\n"), strict=True):
        owner.certificate.write_text(owner.certificate.read_text().strip() + ending)
    cluster.serve().release()
