"""A whole release on one machine: two real nodes on loopback, with throw-away keys and ledgers."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from dpparty.errors import DppartyError
from dpparty.privacy.budget import parse_epsilon
from dpparty.protocol.request import Request

if TYPE_CHECKING:  # the rest is imported once the nodes are on their way
    from dpparty.release.analyst import Release
    from dpparty.service.coordinator import Epsilon, Progress
    from dpparty.study.model import Study
    from dpparty.tables.snapshot import TableInput


class Simulation(NamedTuple):
    release: "Release"
    seconds: float
    bytes: int
    """Between the two owners, both ways, before TLS."""
    round_trips: int
    peak_memory_bytes: list[int]
    """Of each node."""
    warnings: list[str]
    """From checking the two tables."""


def simulate(
    study: "str | Path | Study",
    table_a: "TableInput",
    table_b: "TableInput",
    epsilon: "Epsilon",
    *,
    score: str = "grid",
    specializations: int | None = None,
    out: str | Path | None = None,
) -> "Release":
    """Release two tables (files or DataFrames) as their two owners would.

    The release is marked as simulated, since no ledger outlives it. `out` gets its folder.
    """
    request = Request(parse_epsilon(epsilon), score, specializations)
    return run_simulation(study, {"owner-a": table_a, "owner-b": table_b}, request, out).release


def run_simulation(
    study: "str | Path | Study",
    tables: dict[str, "TableInput"],
    request: Request,
    out: str | Path | None,
    progress: "Callable[[Progress], None]" = lambda _: None,
) -> Simulation:
    """`tables` has each owner's table, by the owner's name."""
    began = time.monotonic()
    with (
        tempfile.TemporaryDirectory(prefix="dpparty-") as scratch,
        _node_process(scratch) as one,
        _node_process(scratch) as other,
    ):
        from dpparty.protocol.budget import validate
        from dpparty.release.files import check_destination
        from dpparty.service.config import Address, Config
        from dpparty.service.coordinator import Coordinator
        from dpparty.service.home import Home
        from dpparty.service.trust import Role
        from dpparty.study.load import load_study
        from dpparty.study.model import Study

        study = study if isinstance(study, Study) else load_study(Path(study))
        validate(study, request)
        if out is not None:
            check_destination(Path(out))
        config = Config(Address("127.0.0.1", 0), request.epsilon, None, "auto", None)
        owners = [Home.create(Path(scratch, name), name, config) for name in tables]
        coordinator = Home.create(Path(scratch, "coordinator"), "coordinator", None)

        jobs = [(home.path, study.to_json(), tables[home.name]) for home in owners]
        with ThreadPoolExecutor() as pool:  # sending a DataFrame waits for the node to read it
            list(pool.map(_send, (one, other), jobs))
        ports, warnings = zip(_receive(one), _receive(other), strict=True)
        for owner, peer, port in zip(owners, owners[::-1], ports, strict=True):
            owner.trust.add(coordinator.certificate, Role.COORDINATOR, None)
            for home in (peer, coordinator):
                home.trust.add(owner.certificate, Role.OWNER, f"127.0.0.1:{port}")

        _tell_both("serve", one, other)
        release = Coordinator(coordinator.path).release(
            request.epsilon,
            study=study.name,
            score=request.score,
            specializations=request.specializations,
            progress=progress,
        )
        if out is not None:
            release.save(out)
        traffic, round_trips, memory = zip(*_tell_both("stop", one, other), strict=True)
    seconds = time.monotonic() - began
    return Simulation(
        release, seconds, max(traffic), max(round_trips), list(memory), [*warnings[0], *warnings[1]]
    )


@contextmanager
def _node_process(scratch: str) -> Iterator[Connection]:
    """A new interpreter, since gRPC does not survive a fork and `spawn` would rerun the caller."""
    ours, theirs = Pipe()
    with ours:
        with theirs:
            module = "dpparty.service.simulated_node"
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", module, str(theirs.fileno()), scratch],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                start_new_session=True,  # Ctrl-C reaches only this process, which ends the nodes
            )
        try:
            yield ours
        finally:
            process.kill()
            process.wait()


def _tell_both(word: str, *nodes: Connection) -> list[Any]:
    for node in nodes:
        _send(node, word)
    return [_receive(node) for node in nodes]


def _send(node: Connection, message: object) -> None:
    try:
        node.send(message)
    except OSError:
        _receive(node)


def _receive(node: Connection) -> Any:
    try:
        answer = node.recv()
    except (EOFError, OSError):
        raise DppartyError("A simulated node ended early. Is there enough memory?") from None
    if isinstance(answer, Exception):
        raise answer
    return answer
