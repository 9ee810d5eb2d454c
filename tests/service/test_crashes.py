"""`kill -9` of either node or the coordinator at every phase of a release, then a restart."""

import signal

import pytest

from dpparty.service import result
from tests.cluster import until
from tests.launcher import at, die, pause, wrap

# The victim, the phase, and how the release may end. Where two endings are allowed, the victim's
# last message may or may not have left, or its peer may not yet have stored its own counts.
DONE, FAILED, EITHER = {"done"}, {"failed"}, {"done", "failed"}
QUICK = [
    ("leader", "after running", FAILED),
    ("follower", "before running", FAILED),
    ("follower", "selection", FAILED),
    ("leader", "before signed", DONE),
]
REST = [
    *[(victim, phase, DONE) for victim in ("leader", "follower") for phase in (
        "before approved", "after approved", "before done", "after done"
    )],
    ("leader", "sent Proposal", DONE),
    ("leader", "before running", DONE),
    ("leader", "before stored", FAILED),
    ("follower", "after signed", DONE),
    ("follower", "sent Answer", EITHER),
    ("leader", "sent Charge", FAILED),
    ("follower", "after running", FAILED),
    ("follower", "sent Empty", FAILED),
    ("leader", "selection", FAILED),
    ("follower", "before stored", FAILED),
    ("leader", "after stored", EITHER),
    ("follower", "after stored", EITHER),
    ("follower", "before signed", DONE),
    ("leader", "after signed", DONE),
]  # fmt: skip


@pytest.mark.parametrize(
    ("victim", "phase", "endings"),
    [*QUICK, *(pytest.param(*case, marks=pytest.mark.slow) for case in REST)],
)
def test_a_node_is_killed(make_cluster, victim, phase, endings):
    cluster = make_cluster().serve(**{victim: at(phase, die)})
    owner, asking = getattr(cluster, victim), cluster.ask("x")
    owner.node.wait(-signal.SIGKILL)
    for name, _ in cluster.draws():
        assert cluster.spent() == [1, 1], f"{name} read rows"

    owner.serve()
    asking.wait((0, 1, 4))
    ending = cluster.settled("x")
    assert ending in endings
    assert cluster.spent() == [1, 1]
    stored = [
        any(step["event"] == "stored" for step in owner.releases()["x"]["trail"])
        for owner in cluster.owners
    ]
    assert all(stored) == (ending == "done")

    again = cluster.release("x", status=0 if ending == "done" else 1)
    assert again.json["state"] == ending
    cluster.release("next")
    assert cluster.spent() == [2, 2]


def test_both_nodes_are_killed_once_they_have_stored(make_cluster, tmp_path):
    gates = [tmp_path / "one", tmp_path / "other"]
    cluster = make_cluster().serve(*(at("after stored", pause(gate)) for gate in gates))
    asking = cluster.ask("x")
    until(lambda: all(gate.exists() for gate in gates))
    for process in (asking, cluster.leader.node, cluster.follower.node):
        process.kill()
    for owner in cluster.owners:
        owner.run("study", "remove", "clinic")  # finishing needs no table
    cluster.serve()
    assert cluster.settled("x") == "done"
    cluster.release("x")
    assert cluster.spent() == [1, 1]


@pytest.mark.parametrize(
    "phase",
    [
        "selection",
        *(
            pytest.param(phase, marks=pytest.mark.slow)
            for phase in (
                "after approved",
                "sent Proposal",
                "after running",
                "after stored",
                "before done",
            )
        ),
    ],
)
def test_the_coordinator_is_killed(make_cluster, tmp_path, phase):
    gate = tmp_path / "gate"
    cluster = make_cluster().serve(leader=at(phase, pause(gate)))
    command = ("release", "--epsilon", 1, "--specializations", 2, "--out", "out")
    asking = cluster.coordinator.start(*command)
    until(gate.exists)
    asking.kill()
    gate.unlink()

    saved_id = (tmp_path / "out" / ".release-id").read_text()
    assert cluster.settled(saved_id) == "done"
    assert cluster.coordinator.json(*command)["id"] == saved_id
    assert cluster.spent() == [1, 1]


def test_sigterm_lets_a_running_release_be_stored(make_cluster, tmp_path):
    gate = tmp_path / "gate"
    cluster = make_cluster().serve(follower=at("selection", pause(gate)))
    cluster.ask("x")
    until(gate.exists)
    cluster.follower.node.send(signal.SIGTERM)
    until(lambda: cluster.follower.run("health", status=None).status == 1)
    gate.unlink()
    assert "Traceback" not in cluster.follower.node.wait(0).stderr
    cluster.follower.serve()
    assert cluster.settled("x") == "done"


@pytest.mark.slow
def test_sigterm_cuts_off_a_release_that_outlasts_the_grace(make_cluster, tmp_path):
    cluster = make_cluster()
    cluster.leader.serve()
    cluster.follower.serve(at("selection", pause(tmp_path / "gate")), options=["--grace", 0])
    asking = cluster.ask("x")
    until((tmp_path / "gate").exists)
    cluster.follower.node.send(signal.SIGTERM)
    assert "cutting off a release" in cluster.follower.node.wait(0).stderr
    assert "Both owners are charged" in asking.wait(1).error


def _write_other_bytes():
    def assemble(original, *arguments):
        files = original(*arguments)
        return {**files, "release.json": files["release.json"] + b"\n"}

    wrap(result, "assemble", assemble)


def test_owners_that_sign_different_bytes_finish_once_they_match(make_cluster):
    cluster = make_cluster().serve(follower=_write_other_bytes)
    cluster.ask("x")
    until(lambda: "the same release.json" in cluster.leader.node.stderr)
    cluster.follower.serve()
    assert cluster.settled("x") == "done"
