"""What an owner agrees to: who may ask, for how much, and with whose approval."""

import getpass
import os
import time
from fractions import Fraction

from dpparty.errors import InputError, NotFinished, Refused
from dpparty.privacy.budget import format_epsilon
from dpparty.service.home import Home
from dpparty.service.ledger import QUEUED, Entry, State, Transaction
from dpparty.service.requests import SignedRequest
from dpparty.service.trust import Role

MAX_QUEUED = 100
"""For each other owner: requests that wait, and refusals that it has yet to hear of."""
MAX_WAIT_DAYS = 30
_MAX_DENOMINATOR = 10**300  # of the exact total, which is printed and sent
_DECIMALS = 10**120  # every decimal ε divides it


def left(home: Home, ledger: Transaction) -> Fraction:
    return max(home.config.budget - ledger.spent(), Fraction(0))


def record(home: Home, ledger: Transaction, request: SignedRequest) -> Entry:
    entry = Entry(request, request.other_owner(home.fingerprint), time.time())
    ledger.save(entry)
    ledger.note(
        request.id,
        f"asked by {home.name_of(request.requester)}: study {request.study!r} with "
        f"{home.name_of(entry.peer)}, ε = {format_epsilon(request.parameters.epsilon)}",
    )
    return entry


def admit(home: Home, ledger: Transaction, request: SignedRequest) -> Entry:
    """Record a new request as waiting, approved or refused."""
    peer = request.other_owner(home.fingerprint)
    if sum(not entry.charged for entry in ledger.unsettled(peer)) >= MAX_QUEUED:
        raise NotFinished(f"{home.name} already has {MAX_QUEUED} requests waiting.")
    entry = record(home, ledger, request)
    if ledger.on_hold():
        ledger.move(entry, State.REFUSED, _hold(home))
    review(home, ledger, entry)
    return entry


def review(home: Home, ledger: Transaction, entry: Entry) -> None:
    """Apply the policy, as it is now, to a request that has cost nothing yet."""
    if entry.state not in QUEUED:
        return
    if objection := _objection(home, ledger, entry):
        ledger.move(entry, State.REFUSED, objection)
    elif ledger.on_hold():
        if entry.state is State.APPROVED:
            ledger.move(entry, State.WAITING, _hold(home))
    elif entry.state is State.WAITING and home.config.approval == "auto":
        ledger.move(entry, State.APPROVED, "by the policy")


def require_trust(home: Home, request: SignedRequest) -> None:
    """A request that names a stranger is not even recorded."""
    if distrust := _distrust(home, request):
        raise Refused(f"{distrust} Its steward must run `dpparty trust`.")


def _distrust(home: Home, request: SignedRequest) -> str | None:
    peer = request.other_owner(home.fingerprint)
    for party, role in ((request.requester, Role.COORDINATOR), (peer, Role.OWNER)):
        if not home.trusts(party, role):
            return f"{home.name} does not trust {home.name_of(party)} as {role}."
    return None


def _objection(home: Home, ledger: Transaction, entry: Entry) -> str | None:
    request, largest = entry.request, home.config.max_epsilon
    epsilon = request.parameters.epsilon
    if distrust := _distrust(home, request):
        return distrust
    if largest is not None and epsilon > largest:
        return (
            f"{home.name} allows ε = {format_epsilon(largest)} at most in a release, "
            f"not {format_epsilon(epsilon)}."
        )
    if epsilon > (rest := left(home, ledger)):
        return (
            f"{home.name} has ε = {format_epsilon(rest)} left of its budget, "
            f"less than {format_epsilon(epsilon)}."
        )
    if rest.denominator > _MAX_DENOMINATOR and _DECIMALS % epsilon.denominator:
        return f"{home.name} cannot add one more odd fraction to its ledger. Write ε as a decimal."
    if time.time() - entry.asked > MAX_WAIT_DAYS * 86400:
        return f"It waited more than {MAX_WAIT_DAYS} days at {home.name}, and has expired."
    return None


def _hold(home: Home) -> str:
    return (
        f"{home.name} was restored from a backup, and spends nothing until its steward runs "
        "`dpparty confirm`."
    )


def queued(ledger: Transaction, release_id: str) -> Entry:
    """The request, if the steward can still answer it."""
    entry = ledger.get(release_id)
    if entry is None:
        raise InputError(f"There is no request {release_id!r} here. See `dpparty releases`.")
    if entry.state not in QUEUED:
        raise Refused(
            f"Release {release_id} is past approving or denying: its state is {entry.state}. "
            f"{entry.reason}".strip()
        )
    return entry


def approve(home: Home, release_id: str) -> None:
    with home.ledger.write() as ledger:
        entry = queued(ledger, release_id)
        if objection := _hold(home) if ledger.on_hold() else _objection(home, ledger, entry):
            raise Refused(objection)
        if entry.state is State.WAITING:
            ledger.move(entry, State.APPROVED, f"by {steward()}")


def deny(home: Home, release_id: str, reason: str) -> None:
    with home.ledger.write() as ledger:
        entry = queued(ledger, release_id)
        ledger.note(release_id, f"answered by {steward()}")
        ledger.move(entry, State.DENIED, f"The steward of {home.name} said no. {reason}".strip())


def steward() -> str:
    try:
        return f"user {getpass.getuser()}"
    except (KeyError, OSError):  # a container may run under a number with no name
        return f"user {os.getuid()}"
