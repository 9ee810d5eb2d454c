"""Deal the patients of UCI Diabetes 130 to two owners that name and spell things differently.

Get diabetic_data.csv from https://archive.ics.uci.edu/dataset/296, then:

    python examples/diabetes/deal.py diabetic_data.csv --out diabetes
    dpparty check examples/diabetes/study.toml diabetes/b.toml
    dpparty simulate examples/diabetes/study.toml diabetes/a.csv diabetes/b.toml \\
        --epsilon 1 --out release
    dpparty evaluate release diabetes/test.csv
"""

import argparse
import shutil
import tomllib
from pathlib import Path

import pandas as pd

SOURCE = Path(__file__).with_name("b.toml")


def deal(file: Path, out: Path) -> None:
    """Each owner gets two patients in five, with all their stays; the fifth is for testing."""
    stays = pd.read_csv(file, dtype=str, keep_default_na=False)
    turn = pd.factorize(stays["patient_nbr"])[0] % 5
    out.mkdir(parents=True, exist_ok=True)
    stays[turn < 2].to_csv(out / "a.csv", index=False)
    stays[turn == 4].to_csv(out / "test.csv", index=False)

    second = stays[(turn == 2) | (turn == 3)].replace(
        {"race": {"?": ""}, "gender": {"Unknown/Invalid": ""}}
    )
    for name, column in tomllib.loads(SOURCE.read_text())["columns"].items():
        second[name] = second[name].replace(
            {new: own for own, new in column.get("map", {}).items()}
        )
        second = second.rename(columns={name: column["from"]})
    second.to_csv(out / "b.csv", index=False, sep=";")
    shutil.copy(SOURCE, out)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("file", type=Path, help="diabetic_data.csv, or the same gzipped")
    parser.add_argument("--out", type=Path, required=True, help="the folder to write")
    arguments = parser.parse_args()
    if not arguments.file.is_file():
        parser.error(f"{arguments.file} is not there")
    deal(arguments.file, arguments.out)
    print(f"Wrote a.csv, b.csv, b.toml and test.csv in {arguments.out}.")
