"""What every command shares in printing a result."""

import json
from typing import Annotated

import typer

JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


def print_json(result: object) -> None:
    print(json.dumps(result, indent=2, ensure_ascii=False, allow_nan=False))


def print_result(as_json: bool, result: object, text: str) -> None:
    if as_json:
        print_json(result)
    else:
        print(text)
