"""Measure every figure in docs/toolbox/, and draw its pictures.

    python scripts/measure_toolbox.py DATA [scan|audit|filter|perturb]... [--pictures docs/images]

DATA holds adult/adult.data, watch/features.csv and images/; the docs pages link to their sources.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from PIL import Image

from dpparty import toolbox
from dpparty.cli import toolbox_text as text
from dpparty.study.load import load_study
from dpparty.toolbox import plots
from dpparty.toolbox.ball_noise import privatize
from dpparty.toolbox.distortions import METHODS
from dpparty.toolbox.image_files import read_image

ADULT_STUDY = Path(__file__).parents[1] / "examples" / "adult" / "study.toml"
IMAGE_RUNS = 10


def measure_scan(data: Path, scratch: Path, pictures: Path) -> None:
    names = [column.name for column in load_study(ADULT_STUDY).columns]
    source = scratch / "adult.toml"
    path = json.dumps(str((data / "adult" / "adult.data").resolve()))
    source.write_text(f"path = {path}\nheader = {json.dumps([*names, 'income'])}\n")
    scan = toolbox.scan  # imports, so that start-up is not timed
    started = time.perf_counter()
    result = scan(source, 3, columns=names)
    print(f"Adult, read and searched after start-up: {time.perf_counter() - started:.2f} s")
    text.print_scan(scan(source, 3, columns=names, study=ADULT_STUDY, examples=1))
    draw_scan(result, pictures / "scan.png")

    random = np.random.default_rng(0)
    rows = 1_000_000
    tables = {
        "2 to 100 values a column": lambda: random.integers(0, random.integers(2, 101), rows),
        "skewed text": lambda: np.array([f"v{i}" for i in range(99)], object)[
            np.minimum(random.geometric(0.4, rows), random.integers(2, 25))
        ],
        "10 values a column": lambda: random.integers(0, 10, rows),
        "2 values a column": lambda: random.integers(0, 2, rows),
    }
    for name, column in tables.items():
        pd.DataFrame({f"c{j}": column() for j in range(30)}).to_csv(
            scratch / "big.csv", index=False
        )
        command = [sys.executable, "-m", "dpparty", "scan", scratch / "big.csv", "--k=3", "--json"]
        started = time.perf_counter()
        found = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
        print(
            f"1,000,000 × 30, {name}: {time.perf_counter() - started:.1f} s for the whole command; "
            f"{len(found['unsafe']):,} unsafe sets; stopped at size {found['stopped_at_size']}"
        )


def draw_scan(result, path: Path) -> None:
    names = list(result.columns)
    risk = np.full((len(names), len(names)), np.nan)
    figure = Figure(figsize=(7, 5.4), layout="constrained")
    panel = figure.subplots()
    for found in result.unsafe:
        x, y = names.index(found.columns[0]), names.index(found.columns[-1])
        risk[y, x] = found.rows_at_risk
        panel.text(x, y, f"{found.rows_at_risk:,}", ha="center", va="center", fontsize=8)
    panel.imshow(risk, cmap="Oranges", norm=LogNorm(0.1, 1e8), aspect="auto")
    panel.set_xticks(range(len(names)), names, rotation=45, ha="right", rotation_mode="anchor")
    panel.set_yticks(range(len(names)), names)
    panel.spines[["top", "right"]].set_visible(False)
    panel.set_title("Rows at risk at k = 3: alone (diagonal) and in pairs")
    plots.save(figure, path)


def measure_audit(data: Path, scratch: Path, pictures: Path) -> None:
    random = np.random.default_rng(0)
    factors = random.choice([-1, 1], (5000, 3)) + random.normal(0, 0.3, (5000, 3))
    loadings = random.normal(size=(3, 40))
    loadings[:, 0] = [1.5, 0, 0]  # a column with two humps, for the picture
    watch = pd.read_csv(data / "watch" / "features.csv").iloc[:, 3:]
    tables = {
        "rank 3": pd.DataFrame(factors @ loadings).add_prefix("x"),
        "independent": pd.DataFrame(random.normal(0, 2, (5000, 40))).add_prefix("x"),
        "watch, standardized": (watch - watch.mean()) / watch.std(),
    }
    for name, table in tables.items():
        noisy = table + random.normal(0, 1, table.shape)
        for sigma in (1.0, None):
            plot = pictures / "audit.png" if name == "rank 3" else None
            result = toolbox.audit(noisy, sigma, original=table, plot=plot)
            print(f"\n{name}, σ = 1:")
            text.print_audit(result)
            if result.distributions:
                found = pd.DataFrame(each.to_json() for each in result.distributions.values())
                before, after = found[["distance_before", "distance_after"]].mean()
                print(
                    f"Distributions' mean total variation: {before:.3f} before, {after:.3f} after"
                )


def measure_filter(data: Path, scratch: Path, pictures: Path) -> None:
    job = (data / "watch" / "features.csv", "exercise", "subject")
    scores = toolbox.tradeoff(*job, split="split", plot=pictures / "filter.png")
    text.print_tradeoff(json.loads(scores.to_json(orient="records")), *job[1:])
    privatize(np.zeros((1, 6)), Fraction(1), "hard")
    started = time.process_time()
    privatize(np.zeros((1_000_000, 6)), Fraction(1), "hard")
    print(f"Noise for 1,000,000 rows of 6: {time.process_time() - started:.1f} CPU s")


def measure_perturb(data: Path, scratch: Path, pictures: Path) -> None:
    paths = sorted((data / "images").iterdir())
    figure = Figure(figsize=(11, 1.25 * 3 * len(paths)), layout="constrained")
    grid = figure.subplots(3 * len(paths), len(METHODS) + 1)
    print(f"Means of {IMAGE_RUNS} runs")
    print("| Image | Method | Privacy level | RMSE | Without the secret | With it |")
    for path, rows in zip(paths, np.split(grid, len(paths)), strict=True):
        pixels = read_image(path).squeeze()
        rows[0, 0].imshow(pixels, cmap="gray", aspect="auto")
        for panels, method in zip(rows.T[1:], METHODS, strict=True):
            runs = [toolbox.perturb(pixels, method) for _ in range(IMAGE_RUNS)]
            mean = pd.DataFrame(run.to_json() for run in runs).mean(numeric_only=True)
            print(
                f"| {path.name} | {method} | {mean.privacy_level:.2f} | {mean.relative_rmse:.3f} "
                f"| {mean.recovered_without_secret:.0%} | {mean.recovered_with_secret:.0%} |"
            )
            shown = (runs[0].pixels, runs[0].guess_without_secret, runs[0].guess_with_secret)
            for panel, plane in zip(panels, shown, strict=True):
                panel.imshow(plane, cmap="gray", aspect="auto")
        for panel, label in zip(rows[:, -1], ("output", "no secret", "with secret"), strict=True):
            panel.text(1.05, 0.5, label, rotation=270, va="center", transform=panel.transAxes)
        spread = pixels.std() / np.ptp(pixels.astype(float))
        print(
            f"{path.name}: σ = {spread:.3f}; 0.88 needs RMSE ≥ {0.88**0.5 * spread:.3f}; ", end=""
        )
        print(f"RMSE 0.0024 allows a privacy level ≤ {(0.0024 / spread) ** 2:.5f}")
    for panel in grid.ravel():
        panel.set_axis_off()
    for panel, title in zip(grid[0], ["original", *METHODS], strict=True):
        panel.set_title(title, fontsize=10)
    plots.save(figure, scratch / "perturb.png")
    small = Image.open(scratch / "perturb.png").convert("L").quantize(16)
    small.save(pictures / "perturb.png", optimize=True, bits=4)


if __name__ == "__main__":
    tools = {
        "scan": measure_scan,
        "audit": measure_audit,
        "filter": measure_filter,
        "perturb": measure_perturb,
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("tools", nargs="*", help="default: all")
    parser.add_argument("--pictures", type=Path, help="a folder for the pictures")
    arguments = parser.parse_args()
    if not set(arguments.tools) <= set(tools):
        parser.error(f"the tools are {', '.join(tools)}")
    with tempfile.TemporaryDirectory() as folder:
        for tool in arguments.tools or tools:
            print(f"\n== {tool}")
            tools[tool](arguments.data, Path(folder), arguments.pictures or Path(folder))
