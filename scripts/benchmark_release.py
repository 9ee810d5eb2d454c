"""Time a default release of Adult at ε = 1: between running nodes, and as one `simulate` command.

    python scripts/benchmark_release.py FOLDER

FOLDER has the a.csv and b.csv of examples/adult/deal.py. Between nodes, the time is that of
`Coordinator.release`, and the traffic comes from the leader's metrics. The slow link is a proxy on
loopback between the two owners.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from urllib.request import urlopen

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT))

from dpparty import Coordinator  # noqa: E402
from tests.cluster import Cluster, reserve_port  # noqa: E402

LINKS = {"loopback": None, "40 ms, 100 Mbit/s": {"delay": 0.020, "bits_per_second": 100e6}}
IDLE_SECONDS = 1.5


def traffic(address: str) -> tuple[float, ...]:
    with urlopen(f"http://{address}/metrics") as reply:
        text = reply.read().decode()
    names = ("bytes", "round_trips")
    return tuple(float(re.findall(rf"^dpparty_peer_{n}_total (.*)", text, re.M)[0]) for n in names)


def between_nodes(
    files: list[Path], link: dict[str, float] | None, runs: int
) -> list[dict[str, float]]:
    with (
        tempfile.TemporaryDirectory() as folder,
        Cluster(folder, tables=files, proxied=link) as cluster,
        reserve_port() as reservation,
    ):
        metrics = f"127.0.0.1:{reservation.getsockname()[1]}"
        cluster.leader.serve(options=("--metrics", metrics))
        cluster.follower.serve()
        results = []
        for _ in range(runs):
            time.sleep(IDLE_SECONDS)
            before, start = traffic(metrics), time.perf_counter()
            Coordinator(cluster.coordinator.home).release(epsilon=1)
            seconds = time.perf_counter() - start
            sent, trips = (now - then for now, then in zip(traffic(metrics), before, strict=True))
            results.append({"seconds": seconds, "MB": sent / 1e6, "round trips": trips})
        return results


def simulate(files: list[Path], *options: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "dpparty", "simulate", *map(str, files), *options]
        start = time.perf_counter()
        done = subprocess.run(
            [*command, "--epsilon", "1", "--out", f"{folder}/out", "--json"],
            check=True,
            capture_output=True,
        )
        seconds, result = time.perf_counter() - start, json.loads(done.stdout)
    return {
        "seconds": seconds,
        "MB": result["bytes"] / 1e6,
        "round trips": result["round_trips"],
        "MB of memory a node": max(result["peak_memory_bytes"]) / 1e6,
    }


def show(name: str, results: list[dict[str, float]]) -> None:
    columns = {key: [result[key] for result in results] for key in results[0]}
    parts = (f"{median(v):.3g} {key} (at most {max(v):.3g})" for key, v in columns.items())
    print(f"{name}: {', '.join(parts)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args()
    files = [
        ROOT / "examples/adult/study.toml",
        *(args.folder.resolve() / f"{n}.csv" for n in "ab"),
    ]
    for name, link in LINKS.items():
        show(f"Running nodes, {name}", between_nodes(files, link, args.runs))
    for options in ([], ["--score", "paper", "--specializations", "10"]):
        show(
            " ".join(["simulate", *options]), [simulate(files, *options) for _ in range(args.runs)]
        )


if __name__ == "__main__":
    main()
