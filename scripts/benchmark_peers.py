"""Run the selection benchmark in turn with its twins in other frameworks, and print the ratios.

    python scripts/benchmark_peers.py --peer 'MPyC=venv/bin/python mpyc_selection.py' --peer ...

Each peer is a command that takes `--candidates C` or `--release`, and ends with a JSON line that
has `first` and `warm`. Each figure is the median of the runs. Exits 1 if a ratio is under 2.
"""

import argparse
import json
import shlex
import subprocess
import sys
from pathlib import Path
from statistics import median

JOBS = {f"{size:,} candidates": ["--candidates", str(size)] for size in (32, 256, 2048)}
JOBS["The 26 draws of a release"] = ["--release"]
GOAL = 2


def run(command: list[str]) -> dict[str, dict[str, float]]:
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return json.loads(output.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--peer", action="append", required=True, metavar="NAME=COMMAND")
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    peers = {name: shlex.split(command) for name, command in (p.split("=", 1) for p in args.peer)}
    ours = [sys.executable, str(Path(__file__).with_name("benchmark_selection.py"))]
    commands = {"dpparty": ours, **peers}

    print("| Job | Phase | dpparty, s | Fastest peer, s | Ratio | dpparty, MB | That peer, MB |")
    print("|---|---|---|---|---|---|---|")
    ratios = []
    for job, options in JOBS.items():
        runs = [
            {name: run(command + options) for name, command in commands.items()}
            for _ in range(args.runs)
        ]
        for phase in ("first", "warm"):
            seconds = {name: median(r[name][phase]["wall_s"] for r in runs) for name in commands}
            megabytes = {name: runs[0][name][phase]["bytes"] / 1e6 for name in commands}
            best = min(peers, key=seconds.__getitem__)
            ratios.append(seconds[best] / seconds["dpparty"])
            print(
                f"| {job} | {phase} | {seconds['dpparty']:.3f} | {seconds[best]:.3f} ({best}) "
                f"| {ratios[-1]:.1f} | {megabytes['dpparty']:.1f} | {megabytes[best]:.1f} |",
                flush=True,
            )
    sys.exit(min(ratios) < GOAL)


if __name__ == "__main__":
    main()
