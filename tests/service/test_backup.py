"""Old backups and hand-made copies hand back no spent budget."""

import shutil
import zipfile

import pytest

from tests.cluster import Party, until


@pytest.mark.parametrize("who", ["leader", pytest.param("follower", marks=pytest.mark.slow)])
def test_a_ledger_rolled_back_by_hand_catches_up(make_cluster, tmp_path, who):
    cluster = make_cluster(budget=2).serve()
    owner = getattr(cluster, who)
    shutil.copy(owner.home / "ledger.db", tmp_path / "old.db")
    cluster.release("x", epsilon=2)
    assert cluster.settled("x") == "done"

    owner.node.kill()
    shutil.copy(tmp_path / "old.db", owner.home / "ledger.db")
    assert owner.spent() == 0
    owner.serve()
    assert cluster.settled("x") == "done"
    assert cluster.spent() == [2, 2]
    owner.run("fetch", "x", "--out", "again")
    signed = [(tmp_path / out / "release.json").read_bytes() for out in ("again", "out-x")]
    assert signed[0] == signed[1]


@pytest.mark.parametrize("who", [pytest.param("leader", marks=pytest.mark.slow), "follower"])
def test_a_ledger_rolled_back_under_a_running_node_overspends_nothing(make_cluster, tmp_path, who):
    cluster = make_cluster().serve()
    owner = getattr(cluster, who)
    config = owner.home / "config.toml"
    config.write_text(config.read_text().replace('budget = "100"', "budget = 1"))
    shutil.copy(owner.home / "ledger.db", tmp_path / "old.db")
    cluster.release("x")
    assert cluster.settled("x") == "done"
    (tmp_path / "old.db").replace(owner.home / "ledger.db")
    assert f"{owner.name} has ε = 0 left" in cluster.release(status=3).error
    assert cluster.spent() == [1, 1]


def test_restoring_over_a_running_home_only_adds(make_cluster):
    cluster = make_cluster(approval="manual").serve()
    leader, follower = cluster.owners
    gone = cluster.add_party(Party, "gone")
    leader.trust(gone, "coordinator")
    for name in ("done", "approved"):
        cluster.release(name, "--timeout", 0, status=4)
        leader.run("approve", name)
    leader.run("backup", "backup.zip")
    until(lambda: follower.state("done"))
    follower.run("approve", "done")
    cluster.release("done")
    leader.run("untrust", "gone")

    restored = leader.json("restore", "backup.zip")
    assert (restored["spent"], restored["on_hold"]) == (1, False)
    assert {party["name"] for party in restored["trusted"]} == {follower.name, "registry"}
    assert (leader.state("done"), leader.state("approved")) == ("done", "waiting")
    assert "another home" in follower.run("restore", "backup.zip", status=2).error


def test_restoring_into_an_empty_home_waits_for_the_steward(make_cluster, tmp_path):
    cluster = make_cluster(budget=4).serve()
    owner, peer = cluster.owners
    cluster.release("early")
    owner.run("backup", "backup.zip")
    assert (tmp_path / "backup.zip").stat().st_mode & 0o777 == 0o600
    assert not any("table" in name for name in zipfile.ZipFile(tmp_path / "backup.zip").namelist())
    cluster.release("lost")
    assert cluster.settled("lost") == "done"
    for each in cluster.owners:
        each.node.kill()
    shutil.rmtree(owner.home)

    assert "dpparty confirm --spent TOTAL" in owner.run("restore", "backup.zip").stdout
    assert (owner.home / "identity.key").stat().st_mode & 0o777 == 0o600
    assert [study["served"] for study in owner.json("study", "list")] == [False]
    owner.run("study", "add", cluster.study, owner.table)
    owner.serve()
    assert "restored from a backup" in cluster.release(status=3).error

    names = ("--trusted", peer.name, "--trusted", "registry")
    assert "also trusts registry" in owner.run("confirm", "--spent", 2, *names[:2], status=2).error
    assert "already shows ε = 1" in owner.run("confirm", "--spent", 0, *names, status=2).error
    owner.run("confirm", "--spent", 2.5, *names)
    peer.serve()
    assert cluster.settled("lost") == "done"
    assert owner.spent() == 2.5  # the lost charge was part of the confirmed total
    cluster.release()
    assert cluster.spent() == [3.5, 3]


def test_a_coordinators_backup_and_bad_files(tmp_path):
    party = Party(tmp_path, "registry")
    for _ in range(2):
        party.run("backup", "backup.zip")
    (tmp_path / "notes.txt").write_text("mine")
    assert "no backup of this home" in party.run("backup", "notes.txt", status=2).error
    assert (tmp_path / "notes.txt").read_text() == "mine"
    shutil.rmtree(party.home)
    for bad in ("notes.txt", "absent.zip"):
        assert bad in party.run("restore", bad, status=2).error
    assert not party.home.exists()
    party.run("restore", "backup.zip")
    assert party.json("status", status=1)["fingerprint"] == party.fingerprint
