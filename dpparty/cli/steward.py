"""What an owner's steward runs: `study`, `node`, `health`, `approve` and `deny`."""

import logging
import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dpparty.cli.draft import draft
from dpparty.cli.options import HomeOption, IdArgument, open_home
from dpparty.cli.output import JsonOption, print_json, print_result, warn

if TYPE_CHECKING:
    from dpparty.service.home import Home

commands = typer.Typer()
study_commands = typer.Typer(no_args_is_help=True, rich_markup_mode=None)
commands.add_typer(
    study_commands,
    name="study",
    help="Draft a study, and manage those that a node serves.\n\nExample: dpparty study list",
)
study_commands.command("draft")(draft)

YesOption = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first, at a terminal.")]


@study_commands.command()
def add(
    home: HomeOption,
    study: Annotated[Path, typer.Argument(metavar="STUDY", help="The study file.")],
    table: Annotated[Path, typer.Argument(metavar="TABLE", help="A data file or a source file.")],
    as_json: JsonOption = False,
) -> None:
    """Check a table and serve it under a study. Run it again when either file has changed.

    Example: dpparty study add study.toml visits.csv --home north
    """
    from dpparty.study.load import load_study

    studies, loaded = open_home(home).studies, load_study(study)
    report = studies.add(loaded, table)
    for warning in report.warnings:
        warn(warning)
    left_out = sum(report.left_out.values())
    print_result(
        as_json,
        {"name": loaded.name, "digest": loaded.digest, "rows": report.rows, "left_out": left_out},
        f"Added the study {loaded.name!r}: {report.rows:,} rows kept, {left_out:,} left out\n"
        f"Digest: {loaded.digest}",
    )


@study_commands.command("list")
def list_studies(home: HomeOption, as_json: JsonOption = False) -> None:
    """List the studies in this home.

    Example: dpparty study list --home north
    """
    studies = open_home(home).studies
    served = {study.name for study in studies.served()}
    rows = [
        {"name": s.name, "digest": s.digest, "target": s.target.name, "served": s.name in served}
        for s in studies.all()
    ]
    if as_json:
        return print_json(rows)
    for row in rows:
        lack = "" if row["served"] else "  (no table: run `dpparty study add`)"
        print(f"{row['name']}  {row['digest']}{lack}")
    if not rows:
        print("No studies. Add one with `dpparty study add STUDY TABLE`.")


@study_commands.command()
def remove(
    home: HomeOption,
    name: Annotated[str, typer.Argument(metavar="NAME", help="The study's name.")],
    as_json: JsonOption = False,
) -> None:
    """Stop serving a study and delete its copy of the table. What it spent stays spent.

    Example: dpparty study remove readmission --home north
    """
    open_home(home).studies.remove(name)
    print_result(as_json, {"removed": name}, f"Removed the study {name!r}")


@commands.command()
def node(
    home: HomeOption,
    metrics: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Serve Prometheus metrics there.")
    ] = None,
    grace: Annotated[
        int, typer.Option(metavar="S", min=0, help="Seconds for a running release after SIGTERM.")
    ] = 8,
) -> None:
    """Serve, until SIGTERM or Ctrl-C. The log goes to standard error.

    Example: dpparty node --home north
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    logging.Formatter.converter = time.gmtime
    logging.basicConfig(
        format="%(asctime)s %(levelname)s %(message)s", datefmt="%Y-%m-%dT%H:%M:%SZ"
    )
    log = logging.getLogger("dpparty")
    log.setLevel(logging.INFO)
    server = None
    with suppress(KeyboardInterrupt):
        from dpparty.service.config import Address

        own = open_home(home)
        config = own.config
        metrics_address = Address.parse(metrics) if metrics else config.metrics

        from dpparty.service.monitoring import serve_metrics
        from dpparty.service.server import Server

        server = Server(own)
        if metrics_address:
            serve_metrics(server.node, metrics_address)
        server.start()
        log.info("%s serves on %s:%d", own.name, config.listen.host, server.port)
        while True:
            time.sleep(1)  # the signal may land on another thread, and wakes no longer sleep
    for stop in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop, signal.SIG_DFL)
    is_idle = server is None or server.stop(grace)
    log.info("stopped" if is_idle else "stopped, cutting off a release")
    # All that matters is on disk, and a thread that is deep in a query could delay the exit.
    os._exit(0)


@commands.command()
def health(home: HomeOption, as_json: JsonOption = False) -> None:
    """Ask this home's own node whether it is serving. The exit status is 0 if so.

    Example: dpparty health --home north
    """
    from dpparty.service.monitoring import check_health

    check_health(open_home(home))
    print_result(as_json, {"serving": True}, "serving")


@commands.command()
def approve(
    home: HomeOption, release_id: IdArgument, yes: YesOption = False, as_json: JsonOption = False
) -> None:
    """Let a waiting release run. `dpparty releases` lists them.

    Example: dpparty approve 5f0c2a9e71d4b836 --home north
    """
    from dpparty.service import policy

    own = open_home(home)
    shown = _ask_first(own, release_id, "Approve", as_json or yes, as_json)
    policy.approve(own, release_id)
    print_result(
        as_json, {**shown, "state": "approved"}, "Approved. It runs once both owners have."
    )


@commands.command()
def deny(
    home: HomeOption,
    release_id: IdArgument,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="The requester sees this.")] = "",
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Turn down a release that has not begun. It costs nothing.

    Example: dpparty deny 5f0c2a9e71d4b836 --reason "Ask for half of that" --home north
    """
    from dpparty.service import policy

    own = open_home(home)
    shown = _ask_first(own, release_id, "Deny", as_json or yes, as_json)
    policy.deny(own, release_id, reason)
    print_result(as_json, {**shown, "state": "denied"}, "Denied. Nothing was spent.")


def _ask_first(
    home: "Home", release_id: str, verb: str, yes: bool, quiet: bool
) -> dict[str, object]:
    """Show the steward what the request is and what it would leave."""
    from dpparty.privacy.budget import format_epsilon
    from dpparty.service import policy

    with home.ledger.read() as ledger:
        entry, left = policy.queued(ledger, release_id), policy.left(home, ledger)
    request, requester = entry.request, home.name_of(entry.request.requester)
    epsilon, rounds = request.parameters.epsilon, request.parameters.specializations
    if not quiet:
        print(
            f"Release {release_id}\n"
            f"  Asked by  {requester}\n"
            f"  With      {home.name_of(entry.peer)}\n"
            f"  Study     {request.study!r}, score {request.parameters.score}, "
            f"specializations {'by default' if rounds is None else rounds}\n"
            f"  ε         {format_epsilon(epsilon)}, which would leave "
            f"{format_epsilon(left - epsilon)} of the {format_epsilon(left)} that is left"
        )
    if not yes and sys.stdin.isatty() and sys.stdout.isatty():
        typer.confirm(f"{verb} it?", abort=True)
    return {
        "id": release_id,
        "requester": requester,
        "study": request.study,
        "epsilon": float(epsilon),
        "would_leave": float(left - epsilon),
    }
