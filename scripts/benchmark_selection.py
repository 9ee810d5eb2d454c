"""Time the secure selection: from each owner's counts to the opened index.

    python scripts/benchmark_selection.py --candidates 256
    python scripts/benchmark_selection.py --release

Two processes talk over gRPC with mutual TLS on loopback. A candidate has two children and two
classes, and is drawn by the paper's score at ε = 0.04. One JSON line comes out, with the wall
seconds of the slower owner, and both owners' CPU seconds and bytes, for each phase:

    ahead     what an idle node does: its Paillier key, that key's tables, a few randomizers
    connect   the TLS handshake
    first     one job on the new connection, with the base transfers
    warm      the mean of jobs back to back. They start from nothing, so they pay for all they use
"""

import argparse
import json
import multiprocessing
import queue
import resource
import time
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from multiprocessing.connection import Connection

import numpy as np
from numpy.random import default_rng

from dpparty.crypto.channel import Channel
from dpparty.crypto.paillier import PaillierKeys
from dpparty.privacy.mechanism import TwoPartySelector
from dpparty.privacy.weights import plan_draw
from dpparty.service import identity, transport

EPSILON = Fraction(1, 25)
MAX_COUNT = 40_000
# The job's counts, ε and steps are those of the peers' programs, so that the times compare.
# (draws in the batch, candidates in each): six first split points, then ten rounds.
RELEASE = [(6, 64), *[(1, 24), (1, 24), (2, 32)] * 5]
Steps = list[tuple[int, int]]
Phases = dict[str, dict[str, float]]


def own_counts(leads: bool, batch: int, candidates: int) -> np.ndarray:
    """Scores that are close together, but for a last candidate with no rows."""
    generator = default_rng(0 if leads else 1)
    counts = generator.integers(19_950, 20_001, (candidates, 2, 2), np.int32).astype(np.uint64)
    counts[-1] = 0
    return np.broadcast_to(counts, (batch, *counts.shape))


def job(selector: TwoPartySelector, steps: Steps) -> None:
    for batch, candidates in steps:
        counts = own_counts(selector.leads, batch, candidates)
        scores = selector.maximum(counts, MAX_COUNT).sum(axis=-1)
        winners = selector.draw(list(scores), 2 * MAX_COUNT, plan_draw(EPSILON, 1, candidates))
        if candidates > 1 and candidates - 1 in winners:
            raise AssertionError("The candidate with no rows won")


@contextmanager
def measure(
    phases: Phases, name: str, channel: Channel | None = None, jobs: int = 1
) -> Iterator[None]:
    def meters() -> np.ndarray:
        traffic = (channel.bytes_sent, channel.round_trips) if channel else (0, 0)
        return np.array([time.perf_counter(), time.process_time(), *traffic])

    start = meters()
    yield
    used = (meters() - start) / jobs
    phases[name] = dict(
        zip(("wall_s", "cpu_s", "bytes", "round_trips"), used.tolist(), strict=True)
    )


def owner(leads: bool, steps: Steps, repeat: int, other: Connection, results: Connection) -> None:
    phases: Phases = {}
    unprepared_keys = PaillierKeys()
    with measure(phases, "ahead"):
        prepared_keys = PaillierKeys()
        other.send(prepared_keys.modulus)
        peer_modulus = other.recv()
        prepared_keys.prepare(peer_modulus if leads else None)
    root_key, root = identity.make_root("Leader" if leads else "Follower")
    tls_pem = identity.make_tls_pem(root_key, root)
    other.send(root)
    peer_root = other.recv()

    def run(channel: Channel) -> None:
        for name, jobs, keys in (("first", 1, prepared_keys), ("warm", repeat, unprepared_keys)):
            channel.exchange(np.zeros(1))  # start together
            with measure(phases, name, channel, jobs):
                selector = TwoPartySelector(channel, leads, keys)
                for _ in range(jobs):
                    job(selector, steps)
                channel.flush()

    if leads:
        connection = transport.connect(f"127.0.0.1:{other.recv()}", tls_pem, peer_root)
        with transport.ClientStream(connection, "/Benchmark/Run") as stream:
            with measure(phases, "connect"):
                stream.receive()
            run(Channel(stream))
    else:
        finished: queue.SimpleQueue[None] = queue.SimpleQueue()

        def answer(stream: transport.ServerStream, _: object) -> None:
            try:
                stream.send(b"hello")
                run(Channel(stream))
            finally:
                finished.put(None)

        server, port = transport.listen("127.0.0.1:0", lambda: (tls_pem, peer_root), 1)
        server.add_registered_method_handlers(
            "Benchmark", {"Run": transport.stream_handler(answer)}
        )
        server.start()
        other.send(port)
        finished.get()
        server.stop(5).wait()
    results.send((phases, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument("--candidates", type=int)
    which.add_argument("--release", action="store_true", help="the 26 draws of a release")
    parser.add_argument("--repeat", type=int, help="warm jobs (default: 25, fewer if large)")
    args = parser.parse_args()
    steps = RELEASE if args.release else [(1, args.candidates)]
    args.repeat = args.repeat or (5 if args.release else min(max(20_000 // args.candidates, 1), 25))

    context, inboxes = multiprocessing.get_context("spawn"), []
    for leads, other in zip((True, False), context.Pipe(), strict=True):
        inbox, results = context.Pipe(duplex=False)
        context.Process(
            target=owner, args=(leads, steps, args.repeat, other, results), daemon=True
        ).start()
        results.close()
        inboxes.append(inbox)
    costs, memory = zip(*(inbox.recv() for inbox in inboxes), strict=True)

    line = {"peer": "dpparty", **vars(args), "peak_mb": max(memory)}
    for name in costs[0]:
        both = [phases[name] for phases in costs if name in phases]
        line[name] = {
            "wall_s": round(max(phase["wall_s"] for phase in both), 4),
            "cpu_s": round(sum(phase["cpu_s"] for phase in both), 4),
            "bytes": int(sum(phase["bytes"] for phase in both)),
            "round_trips": round(max(phase["round_trips"] for phase in both)),
        }
    print(json.dumps(line))


if __name__ == "__main__":
    main()
