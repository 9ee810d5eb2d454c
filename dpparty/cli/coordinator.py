"""Asking the owners: `release`, `fetch`, `status`, `budget` and `releases`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dpparty.cli.options import (
    EpsilonOption,
    HomeOption,
    IdArgument,
    OutOption,
    ScoreOption,
    SpecializationsOption,
    open_home,
)
from dpparty.cli.output import JsonOption, print_json, print_result, table_lines, warn
from dpparty.cli.progress import progress_display
from dpparty.errors import DppartyError, InputError, NotFinished

if TYPE_CHECKING:
    from dpparty.release.analyst import Release

commands = typer.Typer()


@commands.command()
def release(
    home: HomeOption,
    epsilon: EpsilonOption,
    out: OutOption,
    study: Annotated[
        str | None, typer.Option(metavar="NAME", help="Needed if the owners serve several.")
    ] = None,
    release_id: Annotated[
        str | None, typer.Option("--id", metavar="ID", help="An ID of your own choosing.")
    ] = None,
    timeout: Annotated[
        float | None, typer.Option(metavar="S", help="Stop waiting after S seconds, with status 4.")
    ] = None,
    owners: Annotated[
        list[str] | None,
        typer.Option("--owner", metavar="NAME", help="Name two, if this home trusts more."),
    ] = None,
    score: ScoreOption = "grid",
    specializations: SpecializationsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Ask both owners for a release, and wait for it.

    The release goes on if you stop. The same command again picks it up, and costs nothing more.

    Example: dpparty release --epsilon 1 --out first --home registry
    """
    from dpparty.service.coordinator import Coordinator, Progress

    coordinator = Coordinator(home)
    if warning := coordinator.home.expiry_warning():
        warn(warning)
    seen: dict[str, str] = {}
    try:
        with progress_display("asking the owners") as display:

            def progress(update: Progress) -> None:
                seen.update(id=update.id, state=update.state, detail=update.detail)
                display(update)

            result = coordinator.release(
                epsilon,
                study=study,
                score=score,
                specializations=specializations,
                id=release_id,
                out=out,
                timeout=timeout,
                owners=owners or (),
                progress=progress,
            )
    except KeyboardInterrupt:
        raise NotFinished("Stopped waiting. Run the same command again to pick it up.") from None
    except DppartyError:
        if as_json and seen:
            print_json(seen)
        raise
    _print_release(result, out, as_json)


@commands.command()
def fetch(
    home: HomeOption, release_id: IdArgument, out: OutOption, as_json: JsonOption = False
) -> None:
    """Get a finished release again. It costs nothing.

    Example: dpparty fetch 5f0c2a9e71d4b836 --out copy --home registry
    """
    from dpparty.release.files import check_destination
    from dpparty.service.coordinator import Coordinator

    coordinator = Coordinator(home)
    check_destination(out, release_id)
    result = coordinator.fetch(release_id)
    result.save(out)
    _print_release(result, out, as_json)


def _print_release(result: "Release", out: Path, as_json: bool) -> None:
    print_result(
        as_json,
        {**result.to_json(), "state": "done", "out": str(out)},
        f"{result.summary()}\n\nWritten to {out}. Open {out / 'report.html'}",
    )


@commands.command()
def status(home: HomeOption, as_json: JsonOption = False) -> None:
    """Show whether the owners answer and agree on their studies.

    It shows when certificates end, too. The exit status is 1 if something would stop a release.

    Example: dpparty status --home registry
    """
    from dpparty.service import overview

    found = overview.status(open_home(home))
    if as_json:
        print_json(found)
    else:
        print(f"{found['name']} ({found['role']}), certificate until {found['expires'][:10]}")
        print(f"Fingerprint: {found['fingerprint']}")
        _print_table(
            ("Trusted", "As", "Fingerprint"),
            [(p["name"], " and ".join(p["roles"]), p["fingerprint"]) for p in found["trusted"]],
        )
        _print_table(
            ("Owner", "Address", "Answers", "Certificate until"),
            [
                (
                    o["name"],
                    o["address"],
                    "yes" if o["reachable"] else "no",
                    (o["expires"] or "")[:10],
                )
                for o in found["owners"]
            ],
        )
        _print_table(
            ("Study", "Served by", "Agreed"),
            [
                (s["name"], ", ".join(s["owners"]), "yes" if s["agreed"] else "no")
                for s in found["studies"]
            ],
        )
    for warning in found["warnings"]:
        warn(warning)
    if found["problems"]:
        raise DppartyError("\n".join(found["problems"]))


@commands.command()
def budget(home: HomeOption, as_json: JsonOption = False) -> None:
    """Show the ε that is spent and left. A coordinator sees each owner's.

    Example: dpparty budget --home north
    """
    from dpparty.service import overview

    found = overview.budget(open_home(home))
    if as_json:
        return print_json(found)
    for owner in found["owners"]:
        exact = owner["exact"]
        largest = f", at most {exact['max_epsilon']} in a release" if owner["max_epsilon"] else ""
        hold = "; on hold until `dpparty confirm`" if owner["on_hold"] else ""
        print(
            f"{owner['name']}: ε = {exact['spent']} spent and {exact['left']} left of "
            f"{exact['budget']}{largest}; {owner['approval']} approval{hold}"
        )


@commands.command()
def releases(
    home: HomeOption,
    release_id: Annotated[
        str, typer.Argument(metavar="[ID]", help="Show only this one, with an owner's audit trail.")
    ] = "",
    as_json: JsonOption = False,
) -> None:
    """List the releases that were asked for, oldest first.

    Example: dpparty releases --home north
    """
    from dpparty.service import overview

    found = overview.history(open_home(home), release_id)
    if release_id and not found:
        raise InputError(f"There is no release {release_id!r}. See `dpparty releases`.")
    if as_json:
        return print_json(found)
    if not found:
        return print("No release has been asked for.")
    header = ("ID", "Asked", "By", "Study", "ε", "Charged", "State", "")
    rows = [
        (
            *(r["id"], r["asked"], r["requester"], r["study"], r["epsilon_exact"]),
            *(r["epsilon_exact"] if r["epsilon_charged"] else "0", r["state"], r["detail"]),
        )
        for r in found
    ]
    _print_table(header, rows, gap="")
    if release_id:
        _print_table(
            ("Time", "Event"), [(e["time"], e["event"]) for e in found[0].get("trail", [])]
        )


def _print_table(header: Sequence[str], rows: Sequence[Sequence[str]], gap: str = "\n") -> None:
    if rows:
        print(gap + "\n".join(table_lines(header, rows)))
