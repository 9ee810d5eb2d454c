"""What an analyst does with a release folder: `verify`, `evaluate` and `report`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from dpparty.cli.output import JsonOption, print_json

commands = typer.Typer()

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A release folder.")]
Fingerprints = Annotated[
    list[str] | None,
    typer.Option(
        "--fingerprint", metavar="F", help="An owner's key fingerprint. Give one for each owner."
    ),
]


@commands.command()
def verify(folder: Folder, fingerprints: Fingerprints = None, as_json: JsonOption = False) -> None:
    """Check both owners' signatures on a release.

    Anyone can sign with a key of their own, so get each owner's fingerprint from that owner.

    Example: dpparty verify out --fingerprint 3f9a... --fingerprint c04e...
    """
    from dpparty.release.analyst import Release
    from dpparty.release.summary import describe_verification

    release = Release.load(folder, fingerprints or ())
    if as_json:
        checked = all(signer.checked for signer in release.signers)
        print_json({"signatures_valid": True, "signers_checked": checked, **release.to_json()})
    else:
        print(describe_verification(release))


@commands.command()
def evaluate(
    folder: Folder,
    table: Annotated[Path, typer.Argument(metavar="TABLE", help="Test rows, with their target.")],
    as_json: JsonOption = False,
) -> None:
    """Score a release on test rows, beside the majority class.

    Example: dpparty evaluate out test.csv
    """
    from dpparty.release.analyst import Release
    from dpparty.release.summary import describe_evaluation

    evaluation = Release.load(folder).evaluate(table)
    if as_json:
        print_json(asdict(evaluation))
    else:
        print(describe_evaluation(evaluation))


@commands.command()
def report(folder: Folder, fingerprints: Fingerprints = None, as_json: JsonOption = False) -> None:
    """Verify a release and make its report.html again.

    Example: dpparty report out
    """
    from dpparty.release.analyst import Release
    from dpparty.release.files import write_report

    page = write_report(Release.load(folder, fingerprints or ()), folder)
    if as_json:
        print_json({"report": str(page)})
    else:
        print(f"Wrote {page}")
