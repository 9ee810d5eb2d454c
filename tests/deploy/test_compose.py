"""The compose files' own commands, on separate hosts."""

import json
import re
import shlex
import shutil
from graphlib import TopologicalSorter

import pytest

from dpparty.crypto.signing import fingerprint
from dpparty.release.analyst import Release
from dpparty.service.demo import write_example
from tests.containers import GID, PROJECT, UID, Machines, compose_services, stop

pytestmark = pytest.mark.slow

OWNERS = ("hospital-a", "hospital-b")


def up(machines, services):
    """Start each service once its `depends_on` holds; stop the owners after the coordinator."""
    started = {}
    needs = {name: service.get("depends_on", {}) for name, service in services.items()}
    for name in TopologicalSorter(needs).static_order():
        for other, need in needs[name].items():
            if need["condition"] == "service_healthy":
                machines.wait_until_healthy(started[other], other, services[other])
            else:
                assert need["condition"] == "service_completed_successfully"
                assert started[other].wait(timeout=60) == 0
        started[name] = machines.start(name, services[name])
    output = started["coordinator"].communicate(timeout=120)[0]
    assert started["coordinator"].returncode == 0
    assert [stop(started[name]) for name in OWNERS] == [0, 0]
    return output


def test_the_demo_keeps_its_keys_and_ledgers_from_run_to_run(tmp_path):
    services = compose_services("compose.yaml")
    with Machines(tmp_path, services) as machines:
        first = up(machines, services)
        pinned = [fingerprint((machines.volume(n) / "identity.crt").read_text()) for n in OWNERS]
        second = up(machines, services)
        assert first.count("ε = 1 spent") == 2 and second.count("ε = 2 spent") == 2
        releases = [Release.load(machines.volume("releases") / run, pinned) for run in "12"]
        assert releases[0].id != releases[1].id and not releases[1].simulated

        owner = services["hospital-a"]
        machines.run("hospital-a", owner, owner["healthcheck"]["test"][1:], status=1)
        assert machines.run("hospital-a", owner, ["id", "-u"]) != "0\n"
    for name, service in services.items():
        homes = {volume["source"] for volume in service["volumes"]} - {"certificates", "releases"}
        assert homes == {name.removesuffix("-keys")}
    assert {path.suffix for path in machines.volume("certificates").iterdir()} == {".crt"}


def test_two_owners_deploy_by_the_guide(tmp_path):
    peers = {"north": "south", "south": "north"}
    guide = (PROJECT / "docs" / "docker.md").read_text().replace("\\\n", "")
    init, *prepare = re.findall(r"^docker compose run --rm steward (.*)", guide, re.MULTILINE)[:4]
    files, hosts = tmp_path / "files", {n: f"{n}.example.org" for n in (*peers, "registry")}
    write_example(files)
    services = compose_services("deploy/compose.yaml", DPPARTY_FILES=str(files))
    node = services["node"]

    with Machines(tmp_path, hosts.values()) as machines:

        def steward(party, command, status=0):
            service = services["steward"] | {"command": shlex.split(command)}
            return machines.run(hosts[party], service, project=party, status=status)

        pinned = {}
        for party in hosts:
            steward(
                party, init.replace("north", party) if party in peers else "init --name registry"
            )
            shutil.copy(machines.volume("home", party) / "identity.crt", files / f"{party}.crt")
            pinned[party] = fingerprint((files / f"{party}.crt").read_text())
        running = {}
        for (party, peer), table in zip(peers.items(), OWNERS, strict=True):
            for command in prepare:
                command = command.replace("south", peer).replace("visits", table)
                command = command.replace("SOUTH_FINGERPRINT", pinned[peer])
                steward(party, command.replace("REGISTRY_FINGERPRINT", pinned["registry"]))
            steward("registry", f"trust {party}.crt --as owner --address {hosts[party]}:7400")
            running[party] = machines.start(hosts[party], node, project=party)
        for party in peers:
            machines.wait_until_healthy(running[party], hosts[party], node, party)

        ask = "release --epsilon 1 --id first --out /srv/home/out"
        steward("registry", f"{ask} --timeout 2", status=4)
        for party in peers:
            machines.run(hosts[party], node, ["dpparty", "approve", "first"], project=party)
        steward("registry", ask)
        assert json.loads(steward("north", "budget --json"))["owners"][0]["spent"] == 1
        steward("north", "backup /srv/home/backup.zip")
        assert [stop(process) for process in running.values()] == [0, 0]

    out = machines.volume("home", "registry") / "out"
    assert Release.load(out, [pinned[party] for party in peers]).id == "first"
    assert (out.stat().st_uid, out.stat().st_gid) == (UID, GID)
