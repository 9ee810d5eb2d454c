"""Deal UCI Adult's complete rows to two owners, and write its test rows beside them.

Get adult.data and adult.test from https://archive.ics.uci.edu/dataset/2/adult, then:

    python examples/adult/deal.py FOLDER --out adult
    dpparty simulate examples/adult/study.toml adult/a.csv adult/b.csv --epsilon 1 --out release
    dpparty evaluate release adult/test.csv
"""

import argparse
import tomllib
from pathlib import Path

import pandas as pd

STUDY = Path(__file__).with_name("study.toml")


def read(folder: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The 30,162 complete training rows and the 15,060 complete test rows."""
    names = list(tomllib.loads(STUDY.read_text())["columns"])
    train, test = (
        pd.read_csv(folder / file, names=names, comment="|", skipinitialspace=True, na_values="?")
        .dropna()
        .reset_index(drop=True)
        for file in ("adult.data", "adult.test")
    )
    return train, test.assign(income=test["income"].str.rstrip("."))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="holds adult.data and adult.test")
    parser.add_argument("--out", type=Path, required=True, help="gets a.csv, b.csv and test.csv")
    arguments = parser.parse_args()
    try:
        train, test = read(arguments.folder)
    except FileNotFoundError as error:
        parser.error(f"{error.filename} is not there")
    arguments.out.mkdir(parents=True, exist_ok=True)
    for name, rows in {"a": train[0::2], "b": train[1::2], "test": test}.items():
        rows.to_csv(arguments.out / f"{name}.csv", index=False)
        print(f"{arguments.out / name}.csv: {len(rows):,} rows")
