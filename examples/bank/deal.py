"""Deal UCI Bank Marketing in thirds: to two owners and to a test table.

Get bank-full.csv from https://archive.ics.uci.edu/dataset/222/bank+marketing, then:

    python examples/bank/deal.py FOLDER --out bank
    dpparty simulate examples/bank/study.toml bank/a.csv bank/b.csv --epsilon 1 --out release
    dpparty evaluate release bank/test.csv
"""

import sys
from pathlib import Path

if len(sys.argv) != 4 or sys.argv[2] != "--out":
    sys.exit(__doc__)
source, out = Path(sys.argv[1]) / "bank-full.csv", Path(sys.argv[3])
if not source.is_file():
    sys.exit(f"{source} is not there")
header, *rows = source.read_text().splitlines(keepends=True)
out.mkdir(parents=True, exist_ok=True)
for start, name in enumerate(("a.csv", "b.csv", "test.csv")):
    (out / name).write_text(header + "".join(rows[start::3]))
    print(f"{out / name}: {len(rows[start::3]):,} rows")
