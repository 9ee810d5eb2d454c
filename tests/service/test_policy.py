"""Budgets, approval and agreement between running nodes."""

from collections import Counter
from fractions import Fraction

import pytest

import dpparty
from dpparty.release.names import SAVED_ID
from dpparty.service import calls, node, policy
from tests.cluster import ROWS, STUDY, Owner, Party, until
from tests.launcher import setting


def test_twenty_requests_at_once_against_budgets_of_three(make_cluster):
    cluster = make_cluster(budget=3).serve()
    commands = [cluster.ask(f"x{n}") for n in range(20)]
    assert Counter(command.wait().status for command in commands) == {0: 3, 3: 17}
    assert cluster.spent() == [3, 3]
    assert len(cluster.draws()) == 6
    for party in cluster.parties:
        until(
            lambda p=party: (
                Counter((r["state"], r["epsilon_charged"]) for r in p.json("releases"))
                == {("done", 1): 3, ("refused", 0): 17}
            )
        )


def test_ten_tenths_spend_exactly_one(make_cluster):
    cluster = make_cluster(budget=1).serve()
    for _ in range(10):
        cluster.release(epsilon="0.1")
    for party in cluster.parties:
        budget = party.json("budget")
        assert (budget["spent"], budget["left"], budget["exact"]["left"]) == (1, 0, "0")
    assert "has ε = 0 left" in cluster.release(epsilon="0.1", status=3).error

    for owner in cluster.owners:  # one budget for the node, whatever its studies
        cluster.study.write_text(STUDY.replace('"clinic"', '"renamed"'))
        owner.run("study", "remove", "clinic")
        owner.run("study", "add", cluster.study, owner.table)
    assert "has ε = 0 left" in cluster.release(epsilon="0.1", status=3).error


def test_manual_approval_and_denial(make_cluster):
    cluster = make_cluster(budget=2, approval="manual").serve()
    leader, follower = cluster.owners
    for name in ("yes", "no", "late"):
        waiting = cluster.release(name, "--timeout", 0, epsilon=1.5, status=4)
        assert waiting.json["state"] == "waiting"
        until(lambda name=name: follower.state(name) == "waiting")
    assert cluster.spent() == [0, 0]  # waiting holds no budget

    follower.run("deny", "no", "--reason", "Too much.")
    assert (
        "said no. Too much. Nothing was spent" in cluster.release("no", epsilon=1.5, status=3).error
    )
    assert "past approving" in leader.run("approve", "no", status=3).error
    assert "no request" in leader.run("approve", "unknown", status=2).error

    shown = leader.run("approve", "yes").stdout
    assert all(fact in shown for fact in ("registry", "'clinic'", "1.5, which would leave 0.5"))
    unfinished = cluster.release("yes", "--timeout", 0, epsilon=1.5, status=4).error
    assert f"waiting for approval at {follower.name})" in unfinished
    assert not cluster.draws()
    follower.run("approve", "yes")
    cluster.release("yes", epsilon=1.5)

    assert cluster.settled("late") == "refused"
    assert cluster.settled("yes") == "done"
    trail = follower.run("releases", "yes").stdout
    assert all(fact in trail for fact in ("asked by registry", "approved: by user", "ε = 1.5"))
    assert cluster.spent() == [1.5, 1.5]


def test_each_owners_own_limits_apply_without_a_restart(make_cluster):
    cluster = make_cluster(options=["--max-epsilon", 2]).serve()
    assert "allows ε = 2 at most" in cluster.release(epsilon=3, status=3).error
    config = cluster.follower.home / "config.toml"
    config.write_text(config.read_text().replace('budget = "100"', "budget = 0.5"))
    assert f"{cluster.follower.name} has ε = 0.5 left" in cluster.release(status=3).error
    assert cluster.coordinator.json("budget")["left"] == 0.5
    assert cluster.spent() == [0, 0]


def test_an_id_is_bound_to_its_request(cluster, tmp_path):
    first = cluster.release("x").json
    assert cluster.release("x").json == first
    assert "belongs to a request" in cluster.release("x", epsilon=2, status=3).error

    other = cluster.add_party(Party, "other")
    for owner in cluster.owners:
        owner.trust(other, "coordinator")
        other.trust(owner, "owner")
    assert "belongs to a request" in cluster.release("x", by=other, status=3).error
    other.run("fetch", "x", "--out", "stolen", status=2)
    assert other.json("releases") == []

    assert cluster.settled("x") == "done"
    cluster.leader.node.kill()
    for party in (cluster.coordinator, cluster.leader):
        party.run("fetch", "x", "--out", f"copy-{party.name}")
        for name in ("release.json", "signatures.json", "release.csv"):
            copy = tmp_path / f"copy-{party.name}" / name
            assert copy.read_bytes() == (tmp_path / "out-x" / name).read_bytes()
    assert cluster.spent() == [1, 1]


def test_the_out_folder_remembers_its_release(make_cluster, tmp_path):
    cluster = make_cluster(budget=1).serve()

    def ask(epsilon, *options, status):
        command = ("release", "--epsilon", epsilon, "--out", "out", "--json", *options)
        return cluster.coordinator.run(*command, status=status)

    assert "no study 'other', only 'clinic'" in ask(1, "--study", "other", status=2).error
    assert "too small" in ask("1e-9", status=2).error
    assert not (tmp_path / "out").exists()

    for unfit in ("table.csv", "table.csv/out"):
        command = ("release", "--epsilon", 1, "--out", unfit)
        assert "not a folder" in cluster.coordinator.run(*command, status=2).error

    refused = ask(5, status=3).json["id"]
    assert (tmp_path / "out" / SAVED_ID).read_text() == refused
    assert ask(5, status=3).json["id"] == refused
    done = ask(1, status=0).json["id"]
    assert done != refused
    assert ask(1, status=0).json["id"] == done
    assert "never overwritten" in ask(1, "--id", "another", status=2).error
    assert cluster.spent() == [1, 1]


def test_a_study_that_differs_is_named_and_costs_nothing(cluster, tmp_path):
    follower, other = cluster.follower, tmp_path / "other.toml"
    other.write_text(STUDY.replace("[20, 40, 60]", "[20, 40]"))
    follower.run("study", "add", other, follower.table)
    assert "in column 'age'." in cluster.release(status=3).error
    status = cluster.coordinator.json("status", status=1)
    assert [study["differs_in"] for study in status["studies"]] == ["column 'age'"]

    follower.run("study", "remove", "clinic")
    assert f"{follower.name} serves no study 'clinic'" in cluster.release(status=3).error
    assert cluster.spent() == [0, 0]

    other.write_text("# The same meaning in other bytes.\n" + STUDY)
    follower.run("study", "add", other, follower.table)
    assert cluster.coordinator.json("status")["studies"][0]["agreed"]
    cluster.release()


def test_a_study_that_changes_after_approval_is_caught(make_cluster):
    cluster = make_cluster(approval="manual").serve()
    cluster.release("x", "--timeout", 0, status=4)
    until(lambda: cluster.follower.state("x"))
    cluster.follower.run("approve", "x")
    cluster.study.write_text(STUDY.replace("at_both_owners = false", ""))
    cluster.leader.run("study", "add", cluster.study, cluster.leader.table)
    cluster.leader.run("approve", "x")
    assert "in [person]." in cluster.release("x", status=3).error
    assert cluster.spent() == [0, 0]


def test_another_protocol_version_is_named(make_cluster):
    newer = calls.PROTOCOL_VERSION + 1
    cluster = make_cluster().serve(follower=setting(node, "PROTOCOL_VERSION", newer))
    assert f"{cluster.follower.name} version {newer}" in cluster.release(status=3).error
    assert cluster.spent() == [0, 0]


def test_a_full_queue_is_not_a_refusal_and_old_requests_expire(make_cluster):
    cluster = make_cluster(approval="manual").serve(leader=setting(policy, "MAX_QUEUED", 2))
    for name in ("a", "b"):
        cluster.release(name, "--timeout", 0, status=4)
    assert "already has 2 requests waiting" in cluster.release("c", status=4).error
    assert list(cluster.leader.releases()) == ["a", "b"]

    cluster.leader.serve(setting(policy, "MAX_WAIT_DAYS", 0))
    assert "has expired" in cluster.release("a", status=3).error


def test_the_python_coordinator(cluster):
    coordinator = dpparty.Coordinator(cluster.coordinator.home)
    steps = []
    release = coordinator.release(epsilon=20, specializations=2, progress=steps.append)
    assert release.epsilon == Fraction(20)
    assert not release.simulated
    assert abs(release.table["noisy_count"].sum() - 2 * ROWS) < 20
    assert steps[-1].state == "done"
    assert coordinator.fetch(release.id).files == release.files
    assert coordinator.study().digest == release.study.digest
    with pytest.raises(dpparty.Refused, match="ε = 80 left"):
        coordinator.release(epsilon=81)


@pytest.mark.slow
def test_one_budget_covers_releases_with_two_other_owners(make_cluster):
    cluster = make_cluster(budget=3)
    leader, follower = cluster.owners
    third = cluster.add_party(Owner, "east", "--budget", 100, "--approval", "auto")
    third.run("study", "add", cluster.study, leader.table)
    third.trust(cluster.coordinator, "coordinator")
    for party in (leader, cluster.coordinator):
        party.trust(third, "owner")
    third.trust(leader, "owner")
    for owner in (*cluster.owners, third):
        owner.faults = []  # the witness knows only the first two ledgers
        owner.serve()
    assert "Name two with --owner" in cluster.release(status=2).error

    commands = [
        cluster.ask(None, "--owner", leader.name, "--owner", peer.name)
        for peer in [follower, third] * 3
    ]
    assert Counter(command.wait().status for command in commands) == {0: 3, 3: 3}
    assert leader.spent() == 3
    assert follower.spent() + third.spent() >= 3
