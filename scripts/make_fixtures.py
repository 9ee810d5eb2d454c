"""Store three homes, a backup and a release as this version makes them, for later ones to open.

    python scripts/make_fixtures.py

It replaces tests/fixtures/VERSION, so run it only for a version that is not yet published. The keys
protect nothing and the rows are made up.
"""

import os
import random
import shutil
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))

from dpparty.service.home import Home
from tests.cluster import Cluster, until
from tests.launcher import at, die, pause
from tests.releases import CLINIC

FIXTURES = Path(__file__).resolve().parents[1] / "tests" / "fixtures"
KEPT = ("north", "south", "registry", "release", "north.zip", "study.toml", "table.csv")
VALUES = {
    "age": ("7", "30", "55", "80", "?"),
    "sex": ("Female", "Male"),
    "diagnosis": ("250.1", "410", "428", "V58", ""),
    "admitted": ("2021-03-04", "2023-05-06"),
    "ward": ("North", "South", "None"),
    "outcome": ("well", "back"),
}


def write_inputs(folder: Path) -> tuple[Path, Path, Path]:
    """A study with every kind of column, and one table for both owners: two rows a patient."""
    study, table, choose = folder / "study.toml", folder / "table.csv", random.Random(0).choice
    study.write_text(CLINIC.replace("one_row_each = true", 'id = "patient"\nmax_rows = 2').lstrip())
    rows = [[f"p{n // 2}", *map(choose, VALUES.values())] for n in range(60)]
    table.write_text("".join(",".join(row) + "\n" for row in [["patient", *VALUES], *rows]))
    return study, table, table


def make_history(cluster: Cluster) -> None:
    """Each release's ID is the state in which it is left."""

    def ask(release_id, epsilon, approved=True):
        cluster.release(release_id, "--timeout", 0, epsilon=epsilon, status=4)
        until(lambda: cluster.follower.state(release_id))
        for owner in cluster.owners if approved else ():
            owner.run("approve", release_id)

    cluster.serve()
    ask("done", 4)
    cluster.release("done", epsilon=4)
    (cluster.folder / "out-done").rename(cluster.folder / "release")
    ask("denied", 5, approved=False)
    cluster.follower.run("deny", "denied", "--reason", "Ask for less.")
    ask("waiting", 2, approved=False)
    assert [cluster.settled(name) for name in ("done", "denied")] == ["done", "denied"]

    cluster.serve(follower=at("selection", die))
    ask("failed", "1/3")
    cluster.follower.node.wait()
    cluster.follower.serve()
    assert cluster.settled("failed") == "failed"

    gates = [cluster.folder / f"{owner.name}.gate" for owner in cluster.owners]
    cluster.serve(*(at("after stored", pause(gate)) for gate in gates))
    ask("stored", "0.5")
    until(lambda: all(gate.exists() for gate in gates))
    for owner in cluster.owners:
        owner.node.kill()


def main() -> None:
    os.environ["LOGNAME"] = "steward"  # the audit trail names who approved
    out = FIXTURES / version("dpparty")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        with Cluster(folder, budget=10, approval="manual", tables=write_inputs(folder)) as cluster:
            make_history(cluster)
            for party in cluster.parties:
                Home(party.home).renew(days=-1)  # expired now, so the tests mean the same each year
            cluster.parties[0].run("backup", "north.zip")
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir(parents=True)
        for name in KEPT:
            shutil.move(folder / name, out)
    size = sum(path.stat().st_size for path in out.rglob("*") if path.is_file())
    print(f"Wrote {out}, {size // 1000} kB.")


if __name__ == "__main__":
    main()
