"""Compare the defaults with other settings on several tables, in the plain-text model.

    python scripts/explore_defaults.py DATA [--runs 20] [--epsilon 1] [--rows N] [SETTING ...]
    python scripts/explore_defaults.py DATA h=7 h=11 prior.CELL_COST=0 budget.GRID_DRAWS_SHARE=1/2

A setting is h (the specializations) or a constant of a module in dpparty/protocol. DATA is as for
accuracy.py; diabetes130/diabetic_data.csv.gz and watch/features.csv are used where they are there.
Each entry is the mean accuracy and AUC, in percent.
"""

import argparse
import json
import tempfile
from contextlib import nullcontext
from fractions import Fraction
from pathlib import Path
from pkgutil import resolve_name
from unittest.mock import patch

import numpy as np
import pandas as pd
from accuracy import Task, adult, bank
from plain_model import encoded_snapshot, plain_scores

from dpparty.protocol.request import Request
from dpparty.study.load import load_study


def bare_task(name, rows, target, is_test=None):
    """A study of bare ranges and flat lists, read off rows that are public."""
    lines = [f'name = "{name}"', f'target = "{target}"']
    lines.append("person = {one_row_each = true, at_both_owners = false}")
    for column, values in rows.items():
        if values.dtype.kind in "if":
            keys = f"range = [{np.floor(values.min())}, {np.ceil(values.max())}]"
        else:
            keys = f"values = {json.dumps(sorted(set(values)))}"
        lines.append(f'columns."{column}".{keys}')
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "study.toml").write_text("\n".join(lines))
        study = load_study(Path(folder) / "study.toml")
    is_test = np.arange(len(rows)) % 3 == 2 if is_test is None else is_test
    return Task(name, study, rows[~is_test], rows[is_test])


def synthetic(name, offset):
    """Twelve numbers, half of them skewed, and a long-tailed category; `offset` sets the rarity."""
    rng, size = np.random.default_rng(0), 90_000
    hidden = rng.normal(size=(12, size))
    kind = np.minimum(rng.zipf(1.3, size), 40) - 1
    logit = [1, 1.2, 0.7, 0.8, 0.4, 0.3] @ hidden[:6] + (hidden[2] > 0) * hidden[6]
    logit += 0.7 * rng.normal(size=40)[kind] + offset
    rows = pd.DataFrame(
        {
            f"x{n}": np.round(np.exp(z + n / 2 + 2) if n % 2 else 50 + 12 * z)
            for n, z in enumerate(hidden)
        }
    )
    labels = np.where(rng.logistic(size=size) < logit, "yes", "no")
    return bare_task(name, rows.assign(kind=[f"k{k}" for k in kind], y=labels), "y")


def tasks(data):
    people, clients = adult(data), bank(data)
    yield from (people, clients)
    yield bare_task("occupation", people.train, "occupation")
    yield bare_task("housing", clients.train, "housing")
    yield from (synthetic("balanced", 0), synthetic("rare", -6))
    if (file := data / "diabetes130/diabetic_data.csv.gz").is_file():
        stays = pd.read_csv(file, keep_default_na=False).filter(
            regex="^(age|num|time|adm|disch|read)"
        )
        codes = {name: str for name in stays if name.endswith("_id")}
        yield bare_task("Diabetes", stays.astype(codes), "readmitted")
    if (file := data / "watch/features.csv").is_file():
        windows = pd.read_csv(file).drop(columns="subject")
        yield bare_task(
            "watch", windows.drop(columns="split"), "exercise", windows["split"] != "train"
        )


def applied(setting):
    name, _, value = setting.partition("=")
    if "." not in name:
        return nullcontext()
    name = f"dpparty.protocol.{name}"
    return patch(name, type(resolve_name(name))(value))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("settings", nargs="*")
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--epsilon", type=Fraction, default=Fraction(1))
    parser.add_argument("--rows", type=int, help="sample, or repeat, each table to about this size")
    arguments = parser.parse_intermixed_args()
    tables = {}
    for task in tasks(arguments.data):
        size = arguments.rows or len(task.train)
        rows = task.train.sample(min(size, len(task.train)), random_state=0)
        train = encoded_snapshot(task.study, rows, repeats=size // len(rows))
        tables[task.name] = task.study, train, encoded_snapshot(task.study, task.test)
    print(" " * 32 + "".join(f"{name:>12}" for name in tables))
    for setting in ("defaults", *arguments.settings):
        rounds = int(setting[2:]) if setting.startswith("h=") else None
        request = Request(arguments.epsilon, "grid", rounds)
        print(f"{setting:<32}", end="")
        with applied(setting):
            for study, train, test in tables.values():
                runs = [
                    plain_scores(study, request, train, test)[:2] for _ in range(arguments.runs)
                ]
                print("{:7.1f}{:5.1f}".format(*100 * np.mean(runs, axis=0)), end="", flush=True)
        print()


if __name__ == "__main__":
    main()
