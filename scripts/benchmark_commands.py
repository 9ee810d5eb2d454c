"""Time every command and public Python call on a made-up table of loans, small and large.

    python scripts/benchmark_commands.py --rows 1000 1000000

Nothing was tuned on this table. A command's time is that of its whole process, start-up included.
Both owners hold the table. `perturb` gets a square image with about as many pixels as it has rows.
"""

import argparse
import math
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import chdir
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

sys.path.append(str(Path(__file__).resolve().parents[1]))

import dpparty
from dpparty import toolbox
from tests.cluster import Cluster

REGIONS = [f"R{number}" for number in range(60)]
NUMBERS = ["amount", "income", "rate", "age"]
STUDY = f"""
name = "loans"
target = "outcome"
[person]
one_row_each = true
[columns]
opened.range = [2015-01-01, 2025-12-31]
amount.range = [0, 500000]
income.range = [0, 1000000]
rate.range = [0.0, 25.0]
age.range = [18, 100]
region.values = {REGIONS}
grade = {{ values = ["A", "B", "C", "D", "E"], ordered = true }}
purpose.values = ["car", "home", "study", "other"]
outcome.values = ["repaid", "late", "lost"]
"""
COMMANDS = [
    "--help",
    "demo --out demo",
    "study draft loans.csv --target outcome --out draft.toml",
    "check loans.toml loans.csv",
    "simulate loans.toml loans.csv loans.csv --epsilon 1 --out simulated",
    "init --name new --listen 127.0.0.1:1 --budget 1 --home new",
    "trust registry/identity.crt --as coordinator --home new",
    "untrust registry --home new",
    "renew --home new",
    "study add loans.toml loans.csv --home new",
    "study list --home new",
    "study remove loans --home new",
    "health --home north",
    "status --home registry",
    "plan --epsilon 1 --home registry",
    "release --epsilon 1 --id first --out first --home registry",
    "fetch first --out again --home registry",
    "budget --home registry",
    "releases --home registry",
    "approve yes --home north",
    "deny no --home north",
    "backup north.zip --home north",
    "restore north.zip --home restored",
    "verify first",
    "evaluate first loans.csv",
    "report first",
    "scan loans.csv --k 5",
    "audit numbers.csv --out recovered.csv",
    "filter fit loans.csv --task outcome --private purpose --out f.json --columns "
    + ",".join(NUMBERS),
    "filter apply f.json loans.csv --epsilon 1 --out filtered.csv",
    "perturb image.png --out perturbed.png",
]


def write_inputs(rows: int) -> None:
    rng = np.random.default_rng(rows)
    risk = rng.normal(size=rows)
    table = pd.DataFrame(
        {
            "opened": np.datetime64("2015-01-01") + rng.integers(0, 4000, rows),
            "amount": rng.lognormal(9 + risk / 3, 0.8).round(2),
            "income": rng.lognormal(10.5 - risk / 3, 0.5).round(),
            "rate": rng.normal(9 + 2 * risk).round(2),
            "age": rng.integers(18, 90, rows),
            "region": rng.choice(REGIONS, rows),
            "grade": np.array(list("ABCDE"))[np.digitize(rng.normal(risk), [-2, -1, 0, 1])],
            "purpose": rng.choice(["car", "home", "study", "other"], rows),
            "outcome": np.array(["repaid", "late", "lost"])[np.digitize(risk, [0.5, 1.5])],
        }
    )
    table.to_csv("loans.csv", index=False)
    table[NUMBERS].to_csv("numbers.csv", index=False)
    Path("loans.toml").write_text(STUDY)
    side = math.isqrt(rows)
    Image.fromarray(rng.integers(0, 256, (side, side), np.uint8)).save("image.png")


def run(command: str) -> None:
    done = subprocess.run(
        [sys.executable, "-m", "dpparty", *command.split()], capture_output=True, text=True
    )
    if done.returncode:
        raise SystemExit(f"{command}: {done.stderr}")


def jobs(cluster: Cluster) -> Iterator[tuple[str, Callable[[], object]]]:
    config = Path("north/config.toml")
    for command in COMMANDS:
        if command.startswith(("approve", "deny")):
            automatic = config.read_text()
            config.write_text(automatic.replace('"auto"', '"manual"'))
            cluster.release(command.split()[1], "--timeout", 1, status=4)
        words = [word for word in command.split()[:2] if word.strip("-").isalpha()]
        grouped = words[0] in ("study", "filter")
        yield f"`{' '.join(words if grouped else words[:1])}`", partial(run, command)
        if command.startswith(("approve", "deny")):
            cluster.settled(command.split()[1])
            config.write_text(automatic)

    rows, release = pd.read_csv("loans.csv"), dpparty.Release.load("first")
    model, coordinator = release.classifier(), dpparty.Coordinator("registry")
    yield from {
        "`dpparty.simulate()`": lambda: dpparty.simulate("loans.toml", rows, rows, epsilon=1),
        "`Coordinator.release()`": lambda: coordinator.release(epsilon=1),
        "`Release.load()`": lambda: dpparty.Release.load("first"),
        "`.table`": lambda: release.table,
        "`.count()`": lambda: release.count(outcome="lost"),
        "`.training_set()`": release.training_set,
        "`.generalize()`": lambda: release.generalize(rows),
        "`.predict()`": lambda: model.predict(rows),
        "`.predict_proba()`": lambda: model.predict_proba(rows),
        "`toolbox.scan()`": partial(toolbox.scan, rows, 5),
        "`toolbox.audit()`": partial(toolbox.audit, rows[NUMBERS]),
    }.items()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 1_000_000])
    sizes, seconds = parser.parse_args().rows, defaultdict(list)
    for rows in sizes:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            write_inputs(rows)
            with Cluster(folder, tables=("loans.toml", "loans.csv", "loans.csv")) as cluster:
                for name, job in jobs(cluster.serve()):
                    start = time.perf_counter()
                    job()
                    seconds[name].append(f"{time.perf_counter() - start:.2f}")
    print("| Seconds |", " | ".join(f"{rows:,} rows" for rows in sizes), "|")
    print("|---" * (len(sizes) + 1) + "|")
    for name, times in seconds.items():
        print(f"| {name} |", " | ".join(times), "|")


if __name__ == "__main__":
    main()
