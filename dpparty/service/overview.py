"""What a party can see of the owners: whether they answer and agree, their budgets and history."""

import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from typing import Any, TypeVar

from dpparty.errors import DppartyError, InputError, ProtocolError
from dpparty.privacy.budget import format_epsilon
from dpparty.service import identity
from dpparty.service import wire_pb2 as wire
from dpparty.service.calls import PROTOCOL_VERSION, calling
from dpparty.service.home import Home
from dpparty.service.ledger import QUEUED, Entry, State
from dpparty.service.requests import SignedRequest
from dpparty.service.studies import difference, digests
from dpparty.service.text import printable, timestamp
from dpparty.service.trust import Party
from dpparty.service.wire_pb2_grpc import ReleasesStub

CALL_SECONDS = 15
_FRACTION = re.compile("[0-9]{1,999}(/[1-9][0-9]{0,999})?")
_LAST_TIME = 1 << 35

Answer = TypeVar("Answer")
Json = dict[str, Any]


class _Senseless(Exception):
    """A reply has a field that no working node would send."""


def describe(home: Home) -> wire.Description:
    config = home.config
    with home.ledger.read() as ledger:
        spent, on_hold = ledger.spent(), ledger.on_hold()
    return wire.Description(
        protocol_version=PROTOCOL_VERSION,
        studies={study.name: digests(study) for study in home.studies.served()},
        budget=str(config.budget),
        spent=str(spent),
        max_epsilon=str(config.max_epsilon or ""),
        approval=config.approval,
        expires=int(identity.expiry(home.tls_pem).timestamp()),
        on_hold=on_hold,
    )


def outcome_of(home: Home, entry: Entry) -> wire.Outcome:
    detail = entry.reason
    if entry.state in QUEUED:
        answers = {home.name: entry.state, home.name_of(entry.peer): entry.peer_state}
        stewards = " and ".join(name for name, state in answers.items() if state is State.WAITING)
        detail = f"waiting for approval at {stewards}" if stewards else "waiting for its turn"
    elif entry.state in (State.STORED, State.SIGNED):
        detail = f"exchanging counts and signatures with {home.name_of(entry.peer)}"
    elif entry.state in (State.RUNNING, State.DONE):
        detail = "counting" if entry.state is State.RUNNING else ""
    return wire.Outcome(
        request=entry.request.to_wire(),
        state=entry.state,
        detail=detail,
        charged=entry.charged,
        asked=entry.asked,
    )


def ask_owners(
    home: Home, question: Callable[[ReleasesStub], Answer]
) -> list[tuple[Party, Answer | DppartyError]]:
    """Ask every owner at once. One that cannot be asked gives its error."""

    def ask(owner: Party) -> Answer | DppartyError:
        try:
            with calling(home, owner) as connection:
                return question(ReleasesStub(connection))
        except _Senseless:
            return ProtocolError(f"{owner.name} sent a malformed reply. Check its dpparty version.")
        except DppartyError as error:
            return error

    owners = home.owners()
    with ThreadPoolExecutor() as pool:
        return list(zip(owners, pool.map(ask, owners), strict=True))


def _descriptions(home: Home) -> list[tuple[Party, wire.Description | DppartyError]]:
    return ask_owners(home, _ask_description)


def _ask_description(node: ReleasesStub) -> wire.Description:
    answer = node.Describe(wire.Empty(), timeout=CALL_SECONDS)
    amounts = (answer.budget, answer.spent, answer.max_epsilon or "0")
    if not (
        all(_FRACTION.fullmatch(text) and Fraction(text) < 10**15 for text in amounts)
        and 0 <= answer.expires < _LAST_TIME
    ):
        raise _Senseless
    return answer


def _ask_outcomes(node: ReleasesStub, release_id: str) -> list[wire.Outcome]:
    answer = list(node.List(wire.ReleaseId(id=release_id), timeout=4 * CALL_SECONDS))
    if not all(0 <= outcome.asked < _LAST_TIME for outcome in answer):
        raise _Senseless
    return answer


def status(home: Home) -> Json:
    """`problems` would stop a release; `warnings` will, in time."""
    answers = _descriptions(home)
    problems = [str(answer) for _, answer in answers if isinstance(answer, DppartyError)]
    warnings = [warning] if (warning := home.expiry_warning()) else []
    if len(answers) < 2:
        problems.append("A release needs two owners. Run `dpparty trust CERT --as owner`.")
    nodes = {owner: answer for owner, answer in answers if isinstance(answer, wire.Description)}
    soon = identity.WARNING_DAYS * 86400 + identity.now().timestamp()
    for owner, node in nodes.items():
        if node.protocol_version != PROTOCOL_VERSION:
            problems.append(f"{owner.name} speaks protocol version {node.protocol_version}.")
        if node.on_hold:
            problems.append(f"{owner.name} was restored, and waits for `dpparty confirm`.")
        if not node.studies:
            problems.append(f"{owner.name} serves no study. It must run `dpparty study add`.")
        if node.expires < soon and owner.fingerprint != home.fingerprint:
            warnings.append(f"The TLS certificate of {owner.name} expires soon. It must renew it.")
    studies = [
        _agreement(name, nodes) for name in sorted({s for n in nodes.values() for s in n.studies})
    ]
    problems += [
        f"The study {study['name']!r} differs between the owners in {study['differs_in']}."
        for study in studies
        if study["differs_in"]
    ]
    return {
        "name": home.name,
        "role": "owner" if home.is_owner else "coordinator",
        "fingerprint": home.fingerprint,
        "expires": timestamp(identity.expiry(home.tls_pem).timestamp()),
        "trusted": [party.to_json() for party in home.trust.parties()],
        "owners": [
            {
                "name": owner.name,
                "fingerprint": owner.fingerprint,
                "address": owner.address,
                "reachable": owner in nodes,
                "expires": timestamp(nodes[owner].expires) if owner in nodes else None,
            }
            for owner, _ in answers
        ],
        "studies": studies,
        "warnings": warnings,
        "problems": problems,
    }


def _agreement(name: str, nodes: dict[Party, wire.Description]) -> Json:
    holders = {owner: node.studies[name] for owner, node in nodes.items() if name in node.studies}
    first, *others = holders.values()
    differs_in = next(filter(None, (difference(first, other) for other in others)), None)
    return {
        "name": printable(name),
        "owners": [owner.name for owner in holders],
        "agreed": bool(others) and differs_in is None,
        "differs_in": differs_in,
    }


def budget(home: Home) -> Json:
    """An owner's own. For a coordinator, that of the owner with the least left, and each one's."""
    answers = [(home.myself, describe(home))] if home.is_owner else _descriptions(home)
    if not answers:
        raise InputError("This home trusts no owner. Run `dpparty trust CERT --as owner`.")
    owners: list[Json] = []
    for owner, answer in answers:
        if isinstance(answer, DppartyError):
            raise answer
        total, spent = Fraction(answer.budget), Fraction(answer.spent)
        figures = {"budget": total, "spent": spent, "left": max(total - spent, Fraction(0))}
        if answer.max_epsilon:
            figures["max_epsilon"] = Fraction(answer.max_epsilon)
        owners.append(
            {
                "name": owner.name,
                "max_epsilon": None,
                **{key: float(value) for key, value in figures.items()},
                "exact": {key: format_epsilon(value) for key, value in figures.items()},
                "approval": printable(answer.approval),
                "on_hold": answer.on_hold,
            }
        )
    return {**min(owners, key=lambda owner: Fraction(owner["exact"]["left"])), "owners": owners}


def history(home: Home, release_id: str = "") -> list[Json]:
    """Oldest first. An owner reads its ledger, with the audit trail; a coordinator asks."""
    if not home.is_owner:
        return [outcome_json(home, outcome) for outcome in outcomes(home, release_id)]
    with home.ledger.read() as ledger:
        entries = [ledger.get(release_id)] if release_id else ledger.entries()
        trails = [(entry, ledger.trail(entry.request.id)) for entry in entries if entry]
    return [
        {
            **outcome_json(home, outcome_of(home, entry)),
            "trail": [{"time": timestamp(when), "event": event} for when, event in trail],
        }
        for entry, trail in trails
    ]


def outcomes(home: Home, release_id: str = "") -> list[wire.Outcome]:
    """This party's requests, each as told by the owner that has got further with it."""
    answers = ask_owners(home, lambda node: _ask_outcomes(node, release_id))
    errors = [answer for _, answer in answers if isinstance(answer, DppartyError)]
    told = [outcome for _, answer in answers if isinstance(answer, list) for outcome in answer]
    if errors and not told:
        raise errors[0]
    order = {str(state): place for place, state in enumerate(State)}
    told.sort(key=lambda o: (o.state == State.DONE, o.charged, order.get(o.state, 0)))
    furthest = {outcome.request.request: outcome for outcome in told}
    return sorted(furthest.values(), key=lambda outcome: outcome.asked)


def outcome_json(home: Home, outcome: wire.Outcome) -> Json:
    request = SignedRequest.from_wire(outcome.request)
    epsilon = request.parameters.epsilon
    return {
        "id": request.id,
        "state": printable(outcome.state),
        "detail": printable(outcome.detail),
        "asked": timestamp(outcome.asked),
        "requester": home.name_of(request.requester),
        "owners": [home.name_of(request.leader), home.name_of(request.follower)],
        "study": printable(request.study),
        "score": request.parameters.score,
        "specializations": request.parameters.specializations,
        "epsilon": float(epsilon),
        "epsilon_exact": format_epsilon(epsilon),
        "epsilon_charged": float(epsilon * outcome.charged),
    }
