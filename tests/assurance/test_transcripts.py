"""All that two real nodes and a coordinator receive over gRPC."""

import json
import re
from collections import Counter
from fractions import Fraction
from functools import partial

import numpy as np
import pytest

from dpparty.privacy.noise import noise_scale, variance
from dpparty.protocol import topdown
from dpparty.service import run
from dpparty.service import wire_pb2 as wire
from dpparty.service.node import Link
from tests.assurance.recorder import record_cluster
from tests.cluster import until
from tests.launcher import wrap

STUDY = """
name = "wards"
target = "outcome"
[person]
one_row_each = true
at_both_owners = false
[columns.ward]
hierarchy = "wards.csv"
missing = false
[columns.outcome]
values = ["ill", "well"]
"""
WARDS = 1000
CLINIC = [
    f"{n % 97},{'Male' if n % 3 else 'Female'},{'ill' if n % 7 else 'well'}" for n in range(600)
]
TABLES = {
    "no rows": ([], []),
    "one cell": (["90,Male,well"] * 50_000, ["1,Female,ill"] * 7),
    "some rows": (CLINIC, CLINIC[:300]),
    "one row more": (CLINIC, CLINIC[:301]),
}

# These name the release or its time, or are signatures and digests of what does.
OWN_TO_A_RELEASE = (
    "request",
    "asked",
    "time",
    "ready",
    "go",
    "signature",
    "charges_digest",
    "charge",
)
# A slow coordinator may see no progress, and a leader that always calls first gets no Hello.
MAY_BE_MISSED = {"steps", "steps_done", "detail", "protocol_version"}


def _hold_public_values():
    def draw(original, selector, scores, bound, plan):
        original(selector, scores, bound, plan)
        return [0] * len(scores)

    topdown.add_noise = lambda counts, epsilon: np.full_like(counts, 250)
    wrap(run.TwoPartySelector, "draw", draw)


def public_part(received, release_id):
    """The sizes of the selection's frames, and each other message's fields by its kind and state.

    How often a message is repeated follows the clock, and is left out.
    """
    frames = [len(data) for kind, data in received if kind == "selection"]
    fields, files = {}, {}
    for kind, data in received:
        if kind == "error":
            fields[kind, data] = data
        elif kind not in ("frame", "selection"):
            message = getattr(wire, kind).FromString(data)
            if kind == "Chunk":
                if message.file != "signatures.json":
                    files[message.file] = message.data.replace(release_id.encode(), b"")
                continue
            moment = [getattr(message, name, None) for name in ("state", "steps", "steps_done")]
            for field, value in message.ListFields():
                is_queued = field.name == "detail" and moment[0] in ("waiting", "approved")
                if field.name not in (*OWN_TO_A_RELEASE, "spent", "files") and not is_queued:
                    fields[kind, field.name, *moment] = value
    return frames, files, fields


@pytest.mark.parametrize(
    ("score", "names"),
    [
        ("grid", list(TABLES)[:2]),
        pytest.param("grid", list(TABLES), marks=pytest.mark.slow),
        pytest.param("paper", list(TABLES), marks=pytest.mark.slow),
    ],
    ids=["quick", "grid", "paper"],
)
def test_each_party_receives_the_same_whatever_the_rows(make_cluster, tmp_path, score, names):
    cluster = make_cluster()
    recordings = record_cluster(cluster)
    cluster.serve(_hold_public_values, _hold_public_values)
    # Each node calls the other as it starts, and may have to try again. Leave that out.
    kinds = Counter()
    until(
        lambda: (
            kinds.update(kind for each in recordings.values() for kind, _ in each.take())
            or kinds["Summary"] >= 4
        )
    )

    def transcripts(number, tables):
        release_id = f"release-{number}"
        for owner, rows in zip(cluster.owners, tables, strict=True):
            (tmp_path / "rows.csv").write_text("\n".join(["age,sex,outcome", *rows]))
            owner.run("study", "add", cluster.study, "rows.csv")
        cluster.release(release_id, "--score", score)
        assert cluster.settled(release_id) == "done"
        logs = [re.findall(f"release {release_id} (.*)", o.node.stderr) for o in cluster.owners]
        return logs, {role: public_part(r.take(), release_id) for role, r in recordings.items()}

    (first_logs, first), *others = (transcripts(n, TABLES[name]) for n, name in enumerate(names))
    assert min(len(first[role][0]) for role in ("leader", "follower")) > 10
    assert "release.csv" in first["coordinator"][1]
    for logs, other in others:
        assert logs == first_logs
        for role, (frames, files, fields) in other.items():
            assert (frames, files) == first[role][:2], f"the {role} can tell the tables apart"
            expected = first[role][2]
            in_one_only = {key[1] for key in fields} ^ {key[1] for key in expected}
            assert not in_one_only - MAY_BE_MISSED, f"the {role} can tell the tables apart"
            different = [key for key in fields.keys() & expected if fields[key] != expected[key]]
            assert not different, f"the {role} can tell the tables apart"


@pytest.fixture
def wards(tmp_path):
    """A study whose only split makes a cell of each ward, and a table with half of them empty."""
    (tmp_path / "wards.toml").write_text(STUDY)
    (tmp_path / "wards.csv").write_text("".join(f"w{n};*\n" for n in range(WARDS)))
    rows = "".join(f"w{n},ill\n" * 3 for n in range(WARDS))
    (tmp_path / "rows.csv").write_text("ward,outcome\n" + rows)
    return tmp_path / "wards.toml", tmp_path / "rows.csv", tmp_path / "rows.csv"


def _note_what_is_paid(log):
    """Write down, as an owner commits itself to the peer, whether its ledger has the charge."""
    homes = []

    def send(original, link, message):
        if isinstance(message, wire.Charge | wire.Empty):
            home, request = homes[-1]
            with home.ledger.read() as ledger, log.open("a") as file:
                print(json.dumps(ledger.proof(request) is not None), file=file)
        original(link, message)

    def check(original, node, request, theirs):
        homes.append((node.home, request))
        return original(node, request, theirs)

    wrap(run, "_check", check)
    wrap(Link, "send", send)


def test_each_owner_pays_first_and_adds_full_noise(make_cluster, wards, tmp_path):
    cluster = make_cluster(tables=wards)
    recordings, paid = record_cluster(cluster), partial(_note_what_is_paid, tmp_path / "paid")
    cluster.serve(paid, paid).release(epsilon="0.25")
    assert (tmp_path / "paid").read_text().split() == ["true"] * 2, "an owner spoke before paying"

    expected = variance(noise_scale(Fraction(1, 4) * Fraction(98, 100)))  # no draw was needed
    for role in ("leader", "follower"):
        records = (
            wire.Record.FromString(d) for kind, d in recordings[role].take() if kind == "Record"
        )
        (counts,) = {record.counts for record in records if record.counts}
        noise = np.frombuffer(counts, "<i8").reshape(WARDS, 2) - [3, 0]
        for cells, ratio in zip(("full", "empty"), (noise**2).mean(axis=0) / expected, strict=True):
            # The standard error is 0.07.
            assert 0.6 < ratio < 1.6, f"the {role} gets {cells} cells with the wrong noise"
