"""Making and keeping a home, and what bad input is told."""

import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from tests.cluster import STUDY, Owner, Party, write_clinic
from tests.launcher import Command

REPOSITORY = Path(__file__).parents[2]


@pytest.fixture
def owner(tmp_path):
    with closing(Owner(tmp_path, "north", "--budget", "1/3")) as owner:
        yield owner


def test_init_keeps_secrets_private_and_never_overwrites(owner):
    modes = {file.name: file.stat().st_mode & 0o777 for file in owner.home.iterdir()}
    assert modes.pop("identity.crt") == 0o644
    assert modes.keys() >= {"identity.key", "ledger.db", "config.toml"}
    assert set(modes.values()) == {0o600}
    key = (owner.home / "identity.key").read_bytes()
    assert "never overwrites" in owner.run("init", "--name", "again", status=2).error
    assert (owner.home / "identity.key").read_bytes() == key
    assert "1/3 left" in owner.run("budget").stdout
    assert owner.json("budget")["approval"] == "manual"


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("--name a --budget 1", "both listen"),
        ("--name a --approval auto", "both listen"),
        ("--name a --budget 1 --listen 7400", "HOST:PORT"),
        ("--name a --budget 1 --listen localhost:70000", "HOST:PORT"),
        ("--name a --budget inf --listen localhost:7400", "finite"),
        ("--name a --budget 1 --listen localhost:7400 --approval never", "manual or auto"),
        ("--name a\x1b[2J", "cannot name a party"),
    ],
)
def test_a_bad_init_makes_nothing(tmp_path, options, complaint):
    assert complaint in Command(tmp_path, ["init", "--home", "h", *options.split()]).wait(2).error
    assert not (tmp_path / "h").exists()


def test_the_home_may_come_from_the_environment(owner, tmp_path, monkeypatch):
    monkeypatch.setenv("DPPARTY_HOME", str(owner.home))
    assert Command(tmp_path, ["budget", "--json"]).wait(0).json["spent"] == 0
    assert "not a dpparty home" in Command(tmp_path, ["budget", "--home", "."]).wait(2).error


def test_trust_checks_what_it_is_given(owner, tmp_path):
    other = Party(tmp_path, "registry")

    def trust(file, *options, role="coordinator", status=2):
        result = owner.run("trust", file, "--as", role, *options, status=status)
        return result.error if status else result.stdout

    assert "Nothing was trusted" in trust(other.certificate, "--fingerprint", "0" * 64)
    assert "not a root" in trust(other.home / "tls.pem")
    assert "not a certificate" in trust(other.home / "config.toml")
    assert "--address" in trust(other.certificate, role="owner")
    assert "own certificate" in trust(owner.certificate, "--address", owner.address, role="owner")
    assert owner.json("status", status=1)["trusted"] == []

    mailed = tmp_path / "mailed.crt"
    mailed.write_bytes(
        b"\xef\xbb\xbfHi!\r\n" + other.certificate.read_bytes().replace(b"\n", b"\r\n")
    )
    trust(mailed, "--fingerprint", other.fingerprint.upper(), status=0)
    both = trust(other.certificate, "--address", owner.address, role="owner", status=0)
    assert "as coordinator and owner" in both

    (tmp_path / "elsewhere").mkdir()
    assert "already trusted as registry" in trust(
        Party(tmp_path / "elsewhere", "Registry").certificate
    )
    assert "Did you mean 'registry'" in owner.run("untrust", "registy", status=2).error
    owner.run("untrust", other.fingerprint)
    assert owner.json("status", status=1)["trusted"] == []


def test_a_coordinator_cannot_do_an_owners_jobs(tmp_path):
    party = Party(tmp_path, "registry")
    for command in ("node", "approve x", "study list", "health"):
        assert "needs an owner's" in party.run(*command.split(), status=2).error
    assert "two owners" in party.run("release", "--epsilon", 1, "--out", "out", status=2).error


def test_a_refused_study_add_leaves_the_served_one(owner, tmp_path):
    study, table = write_clinic(tmp_path)
    digest = owner.json("study", "add", study, table)["digest"]
    study.write_text(STUDY.replace('"Male"', '"Man"'))
    assert "Male" in owner.run("study", "add", study, table, status=2).error
    study.write_text("reviewed = false\n" + STUDY)
    assert "draft" in owner.run("study", "add", study, table, status=2).error
    assert [(s["digest"], s["served"]) for s in owner.json("study", "list")] == [(digest, True)]

    owner.run("study", "remove", "clinic")
    assert not [file for file in (owner.home / "studies").rglob("*") if file.stat().st_size]
    owner.run("study", "remove", "clinic", status=2)


def test_one_node_for_a_home_and_for_a_port(owner, tmp_path):
    owner.serve()
    assert "already running" in owner.run("node", status=1).error
    twin = Party(tmp_path, "twin", "--listen", owner.address, "--budget", 1)
    assert "the port is taken" in twin.run("node", status=1).error
    assert twin.run("health", status=1).stderr.count("\n") == 1  # and no noise from gRPC
    owner.run("health")


def test_newer_formats_and_typos_are_refused(owner):
    config = owner.home / "config.toml"
    good = config.read_text()
    config.write_text(good.replace("format = 1", "format = 2"))
    assert "Upgrade dpparty" in owner.run("budget", status=2).error
    config.write_text(good.replace("format = 1", ""))
    assert "`format = 1` is missing" in owner.run("budget", status=2).error
    config.write_text(good + "max_epsilom = 1\n")
    assert "Did you mean 'max_epsilon'" in owner.run("node", status=2).error
    config.write_text(good)
    with closing(sqlite3.connect(owner.home / "ledger.db")) as ledger:
        ledger.execute("PRAGMA user_version = 2")
    assert "Upgrade dpparty" in owner.run("node", status=2).error


def test_the_generated_code_matches_the_protos(tmp_path):
    subprocess.run([REPOSITORY / "scripts/generate_protos", tmp_path], check=True)
    for name in ("wire_pb2.py", "wire_pb2_grpc.py"):
        made, kept = (
            (root / "dpparty/service" / name).read_text() for root in (tmp_path, REPOSITORY)
        )
        assert _without_versions(made) == _without_versions(kept)


def _without_versions(code):
    """A newer generator changes only the lines that hold its version."""
    return [
        line for line in code.splitlines() if "AddSerializedFile" in line or "/dpparty.v1" in line
    ]
