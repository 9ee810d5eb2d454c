"""Two owners and a coordinator as real processes on loopback, driven through the command line."""

import json
import socket
import time
from collections import Counter
from itertools import count
from pathlib import Path

from tests.launcher import Command, witness
from tests.proxy import Proxy

STUDY = """
name = "clinic"
target = "outcome"

[person]
one_row_each = true
at_both_owners = false

[columns.age]
range = [0, 100]
splits = [20, 40, 60]

[columns.sex]
values = ["Female", "Male"]

[columns.outcome]
values = ["ill", "well"]
"""
ROWS = 600


def write_clinic(folder):
    """A small study, and a table of `ROWS` rows that either owner can use."""
    rows = (
        f"{n % 100},{'Male' if n % 3 else 'Female'},{'ill' if n % 100 >= 60 else 'well'}\n"
        for n in range(ROWS)
    )
    (folder / "study.toml").write_text(STUDY)
    (folder / "table.csv").write_text("age,sex,outcome\n" + "".join(rows))
    return folder / "study.toml", folder / "table.csv"


def until(condition, seconds=60):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"it did not happen within {seconds} s"
        time.sleep(0.03)
    return value


def reserve_port():
    """A socket that keeps its port from others, while a server may still listen there."""
    reservation = socket.socket()
    reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reservation.bind(("127.0.0.1", 0))
    return reservation


class Party:
    def __init__(self, folder, name, *init_options):
        self.folder, self.name, self.home = folder, name, folder / name
        self.certificate = self.home / "identity.crt"
        self.commands = []
        self.fingerprint = self.json("init", "--name", name, *init_options)["fingerprint"]

    def start(self, *arguments, faults=()):
        self.commands = [command for command in self.commands if command.is_running()]
        self.commands.append(Command(self.folder, [*arguments, "--home", self.home], faults))
        return self.commands[-1]

    def run(self, *arguments, status=0):
        return self.start(*arguments).wait(status)

    def json(self, *arguments, status=0):
        return self.run(*arguments, "--json", status=status).json

    def trust(self, other, role, address=None):
        where = ["--address", address or other.address] if role == "owner" else []
        self.run("trust", other.certificate, "--as", role, *where)

    def releases(self):
        return {release["id"]: release for release in self.json("releases")}

    def state(self, release_id):
        return self.releases().get(release_id, {}).get("state")

    def spent(self):
        return self.json("budget")["spent"]

    def close(self):
        for command in self.commands:
            command.kill()


class Owner(Party):
    def __init__(self, folder, name, *init_options):
        self._reservation = reserve_port()
        self.port = self._reservation.getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"
        self.node, self.faults = None, []
        super().__init__(folder, name, "--listen", self.address, *init_options)

    def serve(self, *faults, options=(), wait=True):
        """Start the node, in place of the one that may be running."""
        if self.node:
            self.node.kill()
        self.node = self.start("node", *options, faults=[*self.faults, *faults])
        if wait:
            self.wait_for_node()

    def wait_for_node(self):
        until(lambda: " serves on " in self.node.stderr or not self.node.is_running())
        assert " serves on " in self.node.stderr, self.node.stderr

    def close(self):
        super().close()
        self._reservation.close()


class Cluster:
    """Three homes that trust each other. The nodes start with `serve`.

    With `proxied`, a dict of `Proxy` options, the owners reach each other through `proxies`.
    """

    def __init__(self, folder, budget=100, approval="auto", options=(), tables=None, proxied=None):
        self.folder = Path(folder)
        self.study, *tables = tables or (*write_clinic(self.folder), self.folder / "table.csv")
        policy = ("--budget", budget, "--approval", approval, *options)
        owners = [Owner(self.folder, name, *policy) for name in ("north", "south")]
        self.leader, self.follower = self.owners = sorted(owners, key=lambda o: o.fingerprint)
        self.coordinator = Party(self.folder, "registry")
        self.parties = [*owners, self.coordinator]
        self.proxies = [] if proxied is None else [Proxy(o.port, **proxied) for o in owners]
        self._witnessed = self.folder / "draws.log"
        self._witnessed.touch()
        self._numbers = count()
        for place, (owner, peer) in enumerate(zip(owners, owners[::-1], strict=True)):
            owner.table = tables[place]
            owner.faults = [witness(self._witnessed, [o.home / "ledger.db" for o in owners])]
            owner.trust(self.coordinator, "coordinator")
            owner.run("study", "add", self.study, owner.table)
            self.coordinator.trust(owner, "owner")
            peer.trust(owner, "owner", self.proxies and f"127.0.0.1:{self.proxies[place].port}")

    def serve(self, leader=None, follower=None):
        """Start both nodes, each with a fault if given."""
        for owner, fault in zip(self.owners, (leader, follower), strict=True):
            owner.serve(*filter(None, [fault]), wait=False)
        for owner in self.owners:
            owner.wait_for_node()
        return self

    def add_party(self, kind, name, *init_options):
        self.parties.append(kind(self.folder, name, *init_options))
        return self.parties[-1]

    def ask(self, release_id=None, *options, epsilon=1, by=None):
        """Start `release`, into a folder named after the ID."""
        release_id = release_id or f"r{next(self._numbers)}"
        return (by or self.coordinator).start(
            *("release", "--epsilon", epsilon, "--id", release_id, "--out", f"out-{release_id}"),
            *("--specializations", 2, "--json", *options),
        )

    def release(self, release_id=None, *options, status=0, **more):
        return self.ask(release_id, *options, **more).wait(status)

    def spent(self):
        return [owner.spent() for owner in self.owners]

    def settled(self, release_id):
        """The state in which both owners end, once they agree."""

        def ending():
            one, other = (owner.state(release_id) for owner in self.owners)
            return one == other and one in ("done", "failed", "refused", "denied") and one

        return until(ending)

    def draws(self):
        """How often each (owner, release) read its rows. It checks that both had paid by then."""
        lines = [json.loads(line) for line in self._witnessed.read_text().splitlines()]
        assert all(paid for _, _, paid in lines), lines
        return Counter((owner, release_id) for owner, release_id, _ in lines)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for thing in (*self.parties, *self.proxies):
            thing.close()
