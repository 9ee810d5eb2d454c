"""What every command shares in printing a result."""

import json
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


def print_json(result: object) -> None:
    print(json.dumps(result, indent=2, allow_nan=False))


def print_result(as_json: bool, result: object, text: str) -> None:
    if as_json:
        print_json(result)
    else:
        print(text)


def warn(warning: str) -> None:
    print(f"warning: {warning}", file=sys.stderr)


def table_lines(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    """Aligned columns, or nothing where there is no row."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in (header, *rows) if rows]
