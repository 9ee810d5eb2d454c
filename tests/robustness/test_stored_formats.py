"""What each version stored still opens, whole. A newer format is refused and left alone."""

import csv
import json
import re
import shutil
import sqlite3
import zipfile
from contextlib import ExitStack, closing
from fractions import Fraction
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from dpparty.errors import InputError
from dpparty.release.analyst import Release
from dpparty.release.report import render_report
from dpparty.service import backup, charges, overview, policy
from dpparty.service.coordinator import Coordinator
from dpparty.service.home import Home
from dpparty.study.cut import Cut
from dpparty.study.load import load_study
from dpparty.tables.installed import open_snapshot, probe_table
from dpparty.tables.rows import encode_rows
from tests.cluster import reserve_port, until
from tests.launcher import Command, setting

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"
VERSIONS = sorted(path.name for path in FIXTURES.iterdir() if path.is_dir())
OWNERS = ("north", "south")
CHARGED = {"done": 4, "denied": 0, "waiting": 0, "failed": 1 / 3, "stored": 0.5}
"""By ID, which is also the release's state."""
SPENT = Fraction(29, 6)
NEWER = 999


def files_in(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.fixture(params=VERSIONS)
def stored(request, tmp_path):
    """A copy as git would make it: with no file modes and no empty folders."""
    for name, content in files_in(FIXTURES / request.param).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    return tmp_path


def test_this_version_has_left_its_formats():
    assert version("dpparty") in VERSIONS, "run: python scripts/make_fixtures.py"


def check_owner(home, stored):
    """All that an owner's home holds but its table."""
    peer, registry = Home(stored / OWNERS[home.name == "north"]), Home(stored / "registry")
    trusted = {party.fingerprint: party.roles for party in home.trust.parties()}
    assert trusted == {peer.fingerprint: ("owner",), registry.fingerprint: ("coordinator",)}
    assert (home.config.budget, home.config.approval) == (10, "manual")
    assert home.studies.all() == [load_study(stored / "study.toml")]

    history = overview.history(home)
    assert {r["state"]: r["epsilon_charged"] for r in history} == CHARGED
    assert all(r["id"] == r["state"] and "by registry" in r["trail"][0]["event"] for r in history)
    with home.ledger.read() as ledger:
        assert ledger.spent() == SPENT
        assert all(entry.request.is_signed_by(registry.certificate) for entry in ledger.entries())
        proofs = ledger.proofs(peer.fingerprint)
    paid = {charges.check_proof(home, home.find(peer.fingerprint), proof).id for proof in proofs}
    assert paid == {"done", "failed", "stored"}
    assert Coordinator(home.path).fetch("done").files == Release.load(stored / "release").files


@pytest.mark.parametrize("name", OWNERS)
def test_an_owners_home_opens_with_its_certificate_expired(stored, name):
    home = Home(stored / name)
    assert "expired" in home.expiry_warning()
    check_owner(home, stored)


def test_the_copy_of_the_table_holds_every_row(stored):
    studies = Home(stored / "north").studies
    (study,) = studies.served()
    rows = encode_rows(study, stored / "table.csv", True)
    finest = Cut(tuple(tuple(1 << code for code in range(c.size)) for c in study.columns))
    expected = np.zeros((*finest.shape, 2), int)
    np.add.at(expected, (*rows.codes.T, rows.target), 1)
    with open_snapshot(study, studies.table_folder(study.name)) as snapshot:
        assert snapshot.count(finest).ravel().tolist() == expected.ravel().tolist()
    assert expected.sum() == 60


def test_the_backup_restores(stored):
    shutil.rmtree(stored / "north")
    check_owner(backup.restore(stored / "north", stored / "north.zip"), stored)


def test_the_release_verifies_and_answers(stored):
    release = Release.load(stored / "release", [Home(stored / n).fingerprint for n in OWNERS])
    assert (release.id, release.epsilon, release.simulated) == ("done", 4, False)
    written = list(csv.DictReader((stored / "release" / "release.csv").read_text().splitlines()))
    assert release.table.astype(str).to_dict("records") == written
    assert release.count().estimate == sum(int(row["noisy_count"]) for row in written)
    assert "clinic" in render_report(release)


def test_the_homes_go_on_from_where_they_stopped(stored):
    """Real nodes finish the stored release and run the waiting one, on the stored tables."""

    def run(name, *arguments, faults=()):
        command = Command(stored, [*arguments, "--home", name], faults)
        stack.callback(command.kill)
        return command

    homes = {name: Home(stored / name) for name in (*OWNERS, "registry")}
    with ExitStack() as stack:
        for name in OWNERS:
            address = f"127.0.0.1:{stack.enter_context(reserve_port()).getsockname()[1]}"
            old = str(homes[name].config.listen)
            for file in (stored / name / "config.toml", *stored.glob("*/trusted.json")):
                file.write_text(file.read_text().replace(f'"{old}"', f'"{address}"'))
        for home in homes.values():
            home.renew()
        patient = [setting(policy, "MAX_WAIT_DAYS", 10**6)]
        for name in OWNERS:
            run(name, "approve", "waiting", faults=patient).wait(0)
        nodes = [run(name, "node", faults=patient) for name in OWNERS]
        until(lambda: all(" serves on " in node.stderr for node in nodes))
        for release_id, epsilon in (("stored", 0.5), ("waiting", 2)):
            asked = ("--id", release_id, "--epsilon", epsilon, "--specializations", 2)
            run("registry", "release", *asked, "--out", release_id).wait(0)
    for name in OWNERS:
        with homes[name].ledger.read() as ledger:
            assert ledger.spent() == SPENT + 2


def make_newer(path):
    if path.suffix == ".db":
        with closing(sqlite3.connect(path)) as database:
            database.execute(f"PRAGMA user_version = {NEWER}")
    elif path.suffix == ".arrow":
        schema = pa.schema([], {"dpparty": json.dumps({"format": NEWER})})
        pa.ipc.new_file(str(path), schema).close()
    else:
        text, count = re.subn(
            r'(format = |"format_version": )\d+', rf"\g<1>{NEWER}", path.read_text()
        )
        assert count == 1
        path.write_text(text)


def probe(home):
    probe_table(*home.studies.all(), home.studies.table_folder("clinic"))


@pytest.mark.parametrize(
    ("file", "use"),
    [
        ("north/config.toml", lambda stored: Home(stored / "north")),
        ("registry/config.toml", lambda stored: Coordinator(stored / "registry")),
        ("north/ledger.db", lambda stored: policy.deny(Home(stored / "north"), "waiting", "")),
        ("north/ledger.db", lambda stored: backup.restore(stored / "north", stored / "north.zip")),
        ("north/studies/*/table/table.arrow", lambda stored: probe(Home(stored / "north"))),
        ("release/release.json", lambda stored: Release.load(stored / "release")),
        ("release/signatures.json", lambda stored: Release.load(stored / "release")),
    ],
)
def test_a_newer_format_is_refused_and_left_alone(stored, file, use):
    (path,) = stored.glob(file)
    make_newer(path)
    before = files_in(stored)
    with pytest.raises(InputError, match=f"{path.name}.*Upgrade dpparty"):
        use(stored)
    assert files_in(stored) == before


@pytest.mark.parametrize("member", ["config.toml", "ledger.db"])
def test_a_newer_backup_is_refused_before_anything_is_written(stored, member):
    shutil.unpack_archive(stored / "north.zip", stored / "unpacked")
    make_newer(stored / "unpacked" / member)
    with zipfile.ZipFile(stored / "newer.zip", "w") as archive:
        for name, content in files_in(stored / "unpacked").items():
            archive.writestr(name.as_posix(), content)
    with pytest.raises(InputError, match=r"newer\.zip.*Upgrade dpparty"):
        backup.restore(stored / "restored", stored / "newer.zip")
    assert not (stored / "restored").exists()
