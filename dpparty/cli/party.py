"""Setting up and keeping a home: `init`, `trust`, `untrust`, `renew`, `backup` and `restore`."""

import shlex
from enum import StrEnum
from fractions import Fraction
from pathlib import Path
from typing import Annotated

import typer

from dpparty.cli.options import HomeOption, open_home
from dpparty.cli.output import JsonOption, print_result
from dpparty.privacy.budget import parse_epsilon

commands = typer.Typer()

BackupFile = Annotated[Path, typer.Argument(metavar="FILE", help="The backup.")]


class As(StrEnum):
    owner = "owner"
    coordinator = "coordinator"


@commands.command()
def init(
    home: HomeOption,
    name: Annotated[str, typer.Option(metavar="N", help="What the other parties will call you.")],
    listen: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="For an owner: where its node serves.")
    ] = None,
    budget: Annotated[
        str | None, typer.Option(metavar="E", help="For an owner: the total ε that it may spend.")
    ] = None,
    max_epsilon: Annotated[
        str | None, typer.Option(metavar="E", help="The largest ε of one release.")
    ] = None,
    approval: Annotated[
        str | None,
        typer.Option(
            metavar="manual|auto",
            help="Whether the steward approves each release. Default: manual.",
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Make a party's home and key. An owner gives --listen and --budget.

    Example: dpparty init --home north --name north --listen 0.0.0.0:7400 --budget 3
    """
    from dpparty.service.config import Config
    from dpparty.service.home import ROOT, Home

    given = {"listen": listen, "budget": budget, "max_epsilon": max_epsilon, "approval": approval}
    settings: dict[str, object] = {key: value for key, value in given.items() if value is not None}
    made = Home.create(home, name, Config.parse(settings) if settings else None)
    role, certificate = "owner" if made.is_owner else "coordinator", made.path / ROOT
    print_result(
        as_json,
        {
            "name": name,
            "role": role,
            "fingerprint": made.fingerprint,
            "certificate": str(certificate),
        },
        f"Made the home of {role} {name} in {made.path}\nFingerprint: {made.fingerprint}\n"
        f"Send {certificate} to the other parties, and tell them the fingerprint by another route.",
    )


@commands.command()
def trust(
    home: HomeOption,
    certificate: Annotated[Path, typer.Argument(metavar="CERT", help="The party's identity.crt.")],
    role: Annotated[As, typer.Option("--as", case_sensitive=False, help="What the party may do.")],
    address: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Where an owner's node is reached.")
    ] = None,
    fingerprint: Annotated[
        str | None, typer.Option(metavar="F", help="Refuse the certificate unless it has this one.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Pin another party's key. Run it again to add a role or change the address.

    Example: dpparty trust south.crt --as owner --address south.example.org:7400 --home north
    """
    from dpparty.errors import InputError
    from dpparty.service.trust import Role, read_root

    own, root = open_home(home), read_root(certificate, fingerprint)
    if root == own.certificate and role is As.owner:
        raise InputError(f"{certificate} is this home's own certificate. Give the other owner's.")
    party = own.trust.add(root, Role(role), address)
    place = f" at {party.address}" if party.address else ""
    check = "" if fingerprint else "\nCheck it with them, by another route than the file came."
    print_result(
        as_json,
        party.to_json(),
        f"{own.name} trusts {party.name} as {' and '.join(party.roles)}{place}\n"
        f"Fingerprint: {party.fingerprint}{check}",
    )


@commands.command()
def untrust(
    home: HomeOption,
    name: Annotated[str, typer.Argument(metavar="NAME", help="The party's name or fingerprint.")],
    as_json: JsonOption = False,
) -> None:
    """Stop trusting a party, at once. Its waiting requests are refused.

    Example: dpparty untrust registry --home north
    """
    own = open_home(home)
    party = own.trust.remove(name)
    print_result(as_json, party.to_json(), f"{own.name} no longer trusts {party.name}")


@commands.command()
def renew(
    home: HomeOption,
    days: Annotated[int, typer.Option(min=1, max=3650, help="How long it is valid.")] = 365,
    as_json: JsonOption = False,
) -> None:
    """Issue a new TLS key and certificate. No restart is needed, and peers do nothing.

    Example: dpparty renew --home north
    """
    from dpparty.service.identity import expiry
    from dpparty.service.text import timestamp

    own = open_home(home)
    own.renew(days)
    expires = timestamp(expiry(own.tls_pem).timestamp())
    print_result(as_json, {"expires": expires}, f"The new certificate is valid until {expires}")


@commands.command()
def backup(home: HomeOption, file: BackupFile, as_json: JsonOption = False) -> None:
    """Save the whole home but its copies of tables. The node may be running.

    Example: dpparty backup north.zip --home north
    """
    from dpparty.service.backup import backup

    backup(open_home(home), file)
    print_result(
        as_json, {"backup": str(file)}, f"Wrote {file}. It holds the private key: guard it."
    )


@commands.command()
def restore(home: HomeOption, file: BackupFile, as_json: JsonOption = False) -> None:
    """Bring back what a home has lost. No spent budget comes back with it.

    Example: dpparty restore north.zip --home north
    """
    from dpparty.privacy.budget import format_epsilon
    from dpparty.service.backup import restore

    own = restore(home.expanduser(), file)
    parties = own.trust.parties()
    result: dict[str, object] = {"name": own.name, "trusted": [p.to_json() for p in parties]}
    lines = [f"Restored {own.name} in {own.path}. It trusts:"]
    lines += [f"  {p.name}, as {' and '.join(p.roles)}: {p.fingerprint}" for p in parties]
    if own.is_owner:
        with own.ledger.read() as ledger:
            spent, on_hold = ledger.spent(), ledger.on_hold()
        result |= {"spent": float(spent), "on_hold": on_hold}
        lines.append(f"The ledger shows ε = {format_epsilon(spent)} spent. Approvals were cleared.")
        if on_hold:
            names = "".join(f" --trusted {shlex.quote(party.name)}" for party in parties)
            lines.append(
                "The backup may be behind, so nothing is spent until you confirm the total and "
                f"those keys:\n  dpparty confirm --spent TOTAL{names}"
                f" --home {shlex.quote(str(home))}"
            )
        if len(own.studies.served()) < len(own.studies.all()):
            lines.append("Run `dpparty study add` again for each study: a backup has no tables.")
    print_result(as_json, result, "\n".join(lines))


@commands.command()
def confirm(
    home: HomeOption,
    spent: Annotated[str, typer.Option(metavar="E", help="All the ε that this home ever spent.")],
    trusted: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Name each party that is still trusted."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """After a restore, confirm what was spent and who is trusted.

    Example: dpparty confirm --spent 1.5 --trusted south --trusted registry --home north
    """
    from dpparty.privacy.budget import format_epsilon
    from dpparty.service.backup import confirm

    is_zero = "0" in spent and not spent.strip("0. ")
    total = Fraction(0) if is_zero else parse_epsilon(spent, "--spent")
    confirm(open_home(home), total, trusted or [])
    print_result(
        as_json, {"spent": float(total)}, f"Confirmed: ε = {format_epsilon(total)} is spent."
    )
