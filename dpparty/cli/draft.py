"""`dpparty study draft`: a first study from a sample."""

from pathlib import Path
from typing import Annotated

import typer

from dpparty.cli.output import JsonOption, print_json, warn
from dpparty.errors import InputError


def draft(
    table: Annotated[
        Path,
        typer.Argument(metavar="TABLE", help="A public or made-up sample, or its source file."),
    ],
    target: Annotated[
        str | None, typer.Option(help="The class column; by default the last that can be one.")
    ] = None,
    person: Annotated[
        str | None, typer.Option(help="The ID column, where a person can have several rows.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="Write the study to this new file.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Write a first study from a sample. Values taken from private rows leak, so use none.

    Example: dpparty study draft sample.csv --target income --out study.toml
    """
    from dpparty.tables.draft import WARNING, draft_study

    text = draft_study(table, target, person)
    if out is not None:
        try:
            with out.open("x", encoding="utf-8") as file:
                file.write(text)
        except FileExistsError:
            raise InputError(f"{out} exists already. Choose another name for the draft.") from None
    if as_json:
        print_json({"study": text, "path": out and str(out), "warning": WARNING})
    else:
        print(text if out is None else f"Wrote {out}.\n", end="")
    warn(WARNING)
