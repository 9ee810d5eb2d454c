"""Time whole `dpparty simulate` commands on large, wide and many-valued tables.

    python scripts/measure_tables.py DATA parquet csv

DATA holds adult/adult.data, adult/adult.test and diabetes130/diabetic_data.csv.gz from UCI.
Each case prints one JSON line. `seconds` is the whole command, `study add` of both tables included;
`peak_mb` is the largest resident size of the command, of a node, and of a Spark JVM;
`cpu_s` is of the command and its nodes, without a database's own processes.
"""

import argparse
import json
import os
import runpy
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from local_postgres import local_postgres

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
ADULT = EXAMPLES / "adult" / "study.toml"
CASES = [
    "parquet",
    "csv",
    "postgres",
    "spark",
    "growth",
    "wide",
    "hierarchy",
    "classes",
    "diabetes",
]
CHUNK = 500_000
# Columns that a made-up row takes together from one real row of its class.
KIN = [
    ["workclass", "occupation"],
    ["education", "education-num"],
    ["race", "native-country"],
    ["capital-gain", "capital-loss"],
    ["hours-per-week"],
]


def adult_like(real: pd.DataFrame, rows: int, seed: int) -> Iterator[pa.Table]:
    """Real rows, crossed with others of their class and jittered, so that hardly two are equal."""
    rng = np.random.default_rng(seed)
    real = real.sort_values("income")
    table, poor = pa.Table.from_pandas(real, preserve_index=False), sum(real["income"] == "<=50K")
    for done in range(0, rows, CHUNK):
        size = min(CHUNK, rows - done)
        base = rng.integers(len(real), size=size)
        columns = {name: table[name].take(base) for name in table.column_names}
        for names in KIN:
            kin = np.where(
                base < poor, rng.integers(poor, size=size), rng.integers(poor, len(real), size)
            )
            chosen = np.where(rng.random(size) < 0.5, base, kin)
            columns |= {name: table[name].take(chosen) for name in names}
        for name, spread, low, high in (
            ("age", 0.05, 17, 90),
            ("fnlwgt", 0.2, 0, 1_500_000),
            ("capital-gain", 0.1, 0, 99_999),
            ("capital-loss", 0.1, 0, 5_000),
            ("hours-per-week", 0.05, 1, 99),
        ):
            jittered = columns[name].to_numpy() * rng.lognormal(0, spread, size)
            columns[name] = pa.array(jittered.round().clip(low, high).astype(np.int64))
        yield pa.table(columns)


def adult_files(data: Path, work: Path, rows: int, suffix: str) -> list[Path]:
    paths = [work / f"adult-{rows}-{owner}.{suffix}" for owner in "ab"]
    for seed, path in enumerate(paths):
        if not path.exists():
            real = pd.concat(
                runpy.run_path(str(ADULT.with_name("deal.py")))["read"](data / "adult")
            )
            chunks = adult_like(real, rows, seed)
            first, partial = next(chunks), path.with_suffix(".partial")
            writer = pq.ParquetWriter if suffix == "parquet" else pa.csv.CSVWriter
            with writer(partial, first.schema) as file:
                file.write_table(first)
                for chunk in chunks:
                    file.write_table(chunk)
            partial.rename(path)
    return paths


def made_up(work: Path, columns: int, values: int, classes: int, rows: int) -> list[Path]:
    """A study and two tables: numbers and categories by turns, after a hierarchy of `values`."""
    rng = np.random.default_rng(0)
    study = (
        'name = "made-up"\ntarget = "y"\n[person]\none_row_each = true\nat_both_owners = false\n'
    )
    lines = (f"v{v};g{v // 10};G{v // 200};*\n" for v in range(values))
    (work / "hierarchy.csv").write_text("".join(lines))
    table, signal = {}, rng.normal(size=2 * rows)
    for j in range(columns):
        hidden = rng.random(2 * rows)
        signal += 6 * hidden / (1 + j)
        study += f"[columns.x{j}]\n"
        if j == 0 and values:
            study += 'hierarchy = "hierarchy.csv"\n'
            table[f"x{j}"] = np.char.add("v", (hidden * values).astype(int).astype(str))
        elif j % 2:
            study += f"values = {[f'c{v}' for v in range(8)]}\n"
            table[f"x{j}"] = np.char.add("c", (hidden * 8).astype(int).astype(str))
        else:
            study += "range = [0, 100]\n"
            table[f"x{j}"] = (hidden * 100).round(2)
    table["y"] = pd.qcut(signal, classes, labels=False)
    (work / "study.toml").write_text(f"{study}[columns.y]\nvalues = {list(range(classes))}\n")
    frame = pd.DataFrame(table)
    frame[:rows].to_csv(work / "a.csv", index=False)
    frame[rows:].to_csv(work / "b.csv", index=False)
    return [work / "study.toml", work / "a.csv", work / "b.csv"]


def load_postgres(url: str, name: str, csv: Path, work: Path) -> Path:
    import psycopg

    schema = pa.csv.open_csv(csv).schema
    columns = ", ".join(f'"{f.name}" {"int" if f.type == pa.int64() else "text"}' for f in schema)
    with psycopg.connect(url, autocommit=True) as connection, csv.open("rb") as file:
        connection.execute(f"CREATE UNLOGGED TABLE {name} ({columns})")
        with connection.cursor().copy(f"COPY {name} FROM STDIN (FORMAT csv, HEADER)") as copy:
            while block := file.read(1 << 20):
                copy.write(block)
        connection.execute(f"VACUUM ANALYZE {name}")
    return source(work, name, f'table = "{name}"')


def source(work: Path, name: str, setting: str) -> Path:
    (work / f"{name}.toml").write_text(f'url_env = "TABLE_URL"\n{setting}\n')
    return work / f"{name}.toml"


def simulate(*arguments: object, test: Path | None = None, **environment: str) -> dict[str, object]:
    dpparty = [sys.executable, "-m", "dpparty"]
    with tempfile.TemporaryDirectory() as folder:
        out, peaks = Path(folder, "release"), {}
        options = ["--epsilon", "1", "--out", str(out), "--json"]
        with tempfile.TemporaryFile("w+") as result, tempfile.TemporaryFile("w+") as log:
            start, cpu = time.perf_counter(), sum(os.times()[2:4])
            command = psutil.Popen(
                [*dpparty, "simulate", *map(str, arguments), *options],
                stdout=result,
                stderr=log,
                env=os.environ | environment,
            )
            while command.poll() is None:
                with suppress(psutil.Error):
                    for process in [command, *command.children(recursive=True)]:
                        role = "command" if process is command else "node"
                        role = "jvm" if process.name() == "java" else role
                        peaks[role] = max(peaks.get(role, 0), process.memory_info().rss >> 20)
                time.sleep(0.05)
            seconds, cpu = time.perf_counter() - start, sum(os.times()[2:4]) - cpu
            if command.returncode:
                log.seek(0)
                raise SystemExit(log.read())
            result.seek(0)
            reported = json.load(result)
        figures = {
            "seconds": round(seconds, 1),
            "cpu_s": round(cpu, 1),
            "peak_mb": peaks,
            "bytes": reported["bytes"],
            "counts": len(pd.read_csv(out / "release.csv")),
        }
        if test:
            scores = subprocess.check_output([*dpparty, "evaluate", str(out), str(test), "--json"])
            figures["evaluate"] = json.loads(scores)
    return figures


def measure(case: str, data: Path, work: Path, rows: int | None) -> dict[str, object]:
    if case == "diabetes":
        deal = runpy.run_path(str(EXAMPLES / "diabetes" / "deal.py"))["deal"]
        deal(data / "diabetes130" / "diabetic_data.csv.gz", work)
        study = EXAMPLES / "diabetes" / "study.toml"
        return simulate(study, work / "a.csv", work / "b.toml", test=work / "test.csv")
    if shape := {"wide": (100, 0, 2), "hierarchy": (10, 2000, 2), "classes": (10, 0, 20)}.get(case):
        rows = rows or 50_000
        return {"rows": rows} | simulate(*made_up(work, *shape, rows))
    rows = rows or 10_000_000
    files = adult_files(data, work, rows, "csv" if case in ("csv", "postgres") else "parquet")
    if case == "growth":
        small, large = (
            simulate(ADULT, *tables, "--specializations", 10)
            for tables in (adult_files(data, work, rows // 10, "parquet"), files)
        )
        ratios = {key: round(large[key] / small[key], 2) for key in ("seconds", "cpu_s", "bytes")}
        return {str(rows // 10): small, str(rows): large, "ratios": ratios}
    if case == "postgres":
        with local_postgres("measure") as url:
            tables = [
                load_postgres(url, n, file, work) for n, file in zip("ab", files, strict=True)
            ]
            return {"rows": rows} | simulate(ADULT, *tables, TABLE_URL=url)
    if case == "spark":
        tables = [source(work, n, f'path = "{file}"') for n, file in zip("ab", files, strict=True)]
        memory = "--driver-memory 4g pyspark-shell"
        return {"rows": rows} | simulate(
            ADULT, *tables, TABLE_URL="local[2]", PYSPARK_SUBMIT_ARGS=memory
        )
    return {"rows": rows} | simulate(ADULT, *files)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("cases", nargs="+", choices=CASES)
    parser.add_argument("--rows", type=int, help="an owner's: by default 10,000,000 or 50,000")
    parser.add_argument("--work", type=Path, help="keep the generated tables here for the next run")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        work = (arguments.work or Path(scratch)).resolve()
        work.mkdir(parents=True, exist_ok=True)
        for case in arguments.cases:
            figures = measure(case, arguments.data, work, arguments.rows)
            print(json.dumps({"case": case} | figures), flush=True)
