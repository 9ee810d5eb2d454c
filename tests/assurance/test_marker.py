"""A marker in the rows, bad ones among them, leaves an owner by no route."""

import base64
import struct
import urllib.request

import pytest

from tests.assurance.recorder import record_cluster
from tests.cluster import reserve_port
from tests.tables.test_databases import Postgres

MARKER, NUMBER = "zq7canary4xw", 73.918273645
STUDY = """
name = "clinic"
target = "outcome"
[person]
id = "patient"
max_rows = 2
[columns.age]
range = [0, 100]
splits = [40, 60]
[columns.ward]
values = ["east", "west"]
other = "elsewhere"
[columns.sex]
values = ["Female", "Male"]
[columns.outcome]
values = ["ill", "well"]
"""
HEADER = ["patient", "age", "ward", "sex", "outcome", "note"]
GOOD = [
    [f"{MARKER}{n}", str(NUMBER), MARKER, "Male", "ill" if n % 3 else "well", MARKER]
    for n in range(50)
]
BAD = [[*GOOD[0][:at], MARKER, *GOOD[0][at + 1 :]] for at in (1, 3, 4)]


def spellings():
    yield from (struct.pack(order + "d", NUMBER) for order in "<>")
    for text in (MARKER, MARKER.upper(), str(NUMBER)[:-2]):
        yield from (text.encode(), text.encode("utf-16-le"), text.encode().hex().encode())
        yield from (base64.b64encode(bytes(shift) + text.encode())[4:-4] for shift in range(3))


def holding_the_marker(places):
    return [place for place, data in places.items() if any(s in data for s in spellings())]


def write_rows(path, rows):
    path.write_text("".join(",".join(row) + "\n" for row in [HEADER, *rows]))
    return path


@pytest.mark.parametrize("live", ["follower", pytest.param("leader", marks=pytest.mark.slow)])
def test_a_marker_in_the_rows_reaches_nobody(
    make_cluster, postgres_url, tmp_path, monkeypatch, live
):
    """One owner serves a file. The other serves a database, which goes bad after `study add`."""
    monkeypatch.setenv("CLINIC_URL", postgres_url)
    database = Postgres(postgres_url)
    (tmp_path / "study.toml").write_text(STUDY)
    good, bad = (
        write_rows(tmp_path / "good.csv", GOOD),
        write_rows(tmp_path / "bad.csv", GOOD + BAD),
    )
    cluster = make_cluster(tables=(tmp_path / "study.toml", good, good))
    recordings, owner = record_cluster(cluster), getattr(cluster, live)
    table = database.create(GOOD, ["text"] * 6, HEADER, name=f"marked_{live}")
    (tmp_path / "source.toml").write_text(f'url_env = "CLINIC_URL"\n{table}')
    owner.run("study", "add", cluster.study, "source.toml")

    places, addresses = {}, []
    for each in cluster.owners:
        with reserve_port() as reservation:
            addresses.append(f"127.0.0.1:{reservation.getsockname()[1]}")
            each.serve(options=["--metrics", addresses[-1]])
        refusal = each.run("study", "add", cluster.study, bad, status=2).error
        assert holding_the_marker({"the steward's own screen": refusal.encode()})

    database.create(GOOD + BAD, ["text"] * 6, HEADER, name=f"marked_{live}")
    said = [cluster.release("bad-rows")]
    # Now reading fails, with an error that quotes a row.
    database.connection.execute(
        f"ALTER TABLE marked_{live} RENAME TO hidden_{live}; CREATE VIEW marked_{live} AS SELECT "
        f"patient, note::int AS age, ward, sex, outcome FROM hidden_{live}"
    )
    with pytest.raises(Exception, match=MARKER):
        database.connection.execute(f"SELECT * FROM marked_{live}")
    database.connection.close()
    said.append(cluster.release("bad-table", status=1))
    assert "could not read its table" in said[-1].error
    assert [cluster.settled(name) for name in ("bad-rows", "bad-table")] == ["done", "failed"]

    for command in (["status"], ["budget"], ["releases", "bad-table"], ["plan", "--epsilon", 1]):
        said.append(cluster.coordinator.run(*command, status=None))
    places["the coordinator's screen"] = repr(said).encode()
    for role, recording in recordings.items():
        received = recording.take()
        assert len(received) > 5
        places[f"what the {role} received"] = b"".join(data for _, data in received)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for each, address in zip(cluster.owners, addresses, strict=True):
        places[f"the metrics of {each.name}"] = direct.open(f"http://{address}/metrics").read()
        places[f"the log of {each.name}"] = each.node.stderr.encode()
    folders = [tmp_path / "out-bad-rows", *(party.home for party in cluster.parties)]
    for path in (path for folder in folders for path in folder.rglob("*") if path.is_file()):
        if path.name != "table.arrow":  # an owner's private copy of its own table
            places[str(path.relative_to(tmp_path))] = path.read_bytes()
    assert "out-bad-rows/report.html" in places
    found = holding_the_marker(places)
    assert not found, f"the marker is in {found}"
    print(f"\n{len(places)} places, {sum(map(len, places.values())):,} bytes, with the {live} live")
