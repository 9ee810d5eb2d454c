"""Peers behind a proxy, and peers that are down, frozen or cut off."""

import signal

import pytest

from tests.cluster import until
from tests.launcher import at, freeze, pause


def test_a_release_through_a_slow_proxy(make_cluster):
    cluster = make_cluster(proxied={"delay": 0.005, "bits_per_second": 1e8}).serve()
    cluster.release()
    assert sum(proxy.bytes for proxy in cluster.proxies) > 1e6


def test_a_link_that_is_cut_in_mid_release_fails_it_and_both_pay(make_cluster, tmp_path):
    gate = tmp_path / "gate"
    cluster = make_cluster(proxied={}).serve(follower=at("selection", pause(gate)))
    asking = cluster.ask("x")
    until(gate.exists)
    for proxy in cluster.proxies:
        proxy.cut()
    gate.unlink()
    assert "lost its connection" in asking.wait(1, seconds=30).error
    until(lambda: cluster.follower.state("x") == "failed")
    assert cluster.spent() == [1, 1]
    cluster.follower.serve()
    for proxy in cluster.proxies:
        proxy.mend()
    cluster.release()


@pytest.mark.parametrize("absent", ["leader", "follower"])
@pytest.mark.parametrize("options", [("--timeout", 0.2), pytest.param((), marks=pytest.mark.slow)])
def test_an_owner_that_is_down_costs_nothing_and_the_release_waits(make_cluster, absent, options):
    cluster = make_cluster()
    down = getattr(cluster, absent)
    next(owner for owner in cluster.owners if owner is not down).serve()
    error = cluster.ask("x", *options).wait(4, seconds=30).error
    assert f"Cannot reach {down.name} at {down.address}" in error
    assert f"Cannot reach {down.name}" in cluster.coordinator.run("status", status=1).error
    assert cluster.spent() == [0, 0]
    down.serve()
    cluster.release("x")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("victim", "phase", "status"),
    [
        ("follower", "before approved", 4),
        ("follower", "selection", 1),
        ("follower", "before signed", 4),
        ("leader", "before approved", 4),
        ("leader", "selection", 4),
    ],
)
def test_a_frozen_node_is_reported_within_30_seconds(make_cluster, victim, phase, status):
    cluster = make_cluster().serve(**{victim: at(phase, freeze)})
    frozen = getattr(cluster, victim)
    assert frozen.name in cluster.ask("x").wait(status, seconds=30).error
    if phase == "selection":
        frozen.node.send(signal.SIGCONT)
    else:
        frozen.serve()
    cluster.release("x", status=1 if phase == "selection" else 0)
    assert cluster.settled("x") == ("failed" if phase == "selection" else "done")
    assert cluster.spent() == [1, 1]


@pytest.mark.slow
def test_a_link_that_goes_silent_is_reported_within_30_seconds(make_cluster, tmp_path):
    gate = tmp_path / "gate"
    cluster = make_cluster(proxied={}).serve(follower=at("selection", pause(gate)))
    asking = cluster.ask("x")
    until(gate.exists)
    for proxy in cluster.proxies:
        proxy.freeze()
    gate.unlink()
    assert "lost its connection" in asking.wait(1, seconds=30).error
    until(lambda: cluster.follower.state("x") == "failed", seconds=30)


@pytest.mark.slow
def test_an_owner_that_counts_for_a_long_time_is_not_given_up(make_cluster, tmp_path):
    gate = tmp_path / "gate"
    cluster = make_cluster().serve(follower=at("selection", pause(gate)))
    asking = cluster.ask("x")
    until(gate.exists)
    assert "running" in cluster.release("x", "--timeout", 30, status=4).error
    gate.unlink()
    asking.wait(0)
