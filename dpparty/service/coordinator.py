"""Asking two owners for a release. The nodes do the work, and go on if the coordinator dies."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, NoReturn

from dpparty.errors import DppartyError, InputError, NotFinished, Refused
from dpparty.privacy.budget import format_epsilon, parse_epsilon
from dpparty.protocol.request import Request
from dpparty.service import wire_pb2 as wire
from dpparty.service.calls import Unreachable, calling
from dpparty.service.claim import Claim
from dpparty.service.home import Home
from dpparty.service.ledger import ABANDONED, State
from dpparty.service.overview import CALL_SECONDS, outcome_of, outcomes
from dpparty.service.requests import SignedRequest, check_id
from dpparty.service.studies import STUDY_FILE, choose_study, decode_study
from dpparty.service.text import printable
from dpparty.service.trust import Party, Role
from dpparty.service.wire_pb2_grpc import ReleasesStub

if TYPE_CHECKING:
    from dpparty.release.analyst import Release
    from dpparty.study.model import Study

PATIENCE_SECONDS = 8
"""How long a node may be out of reach before `release` says so and leaves the waiting to you."""
_RETRY_SECONDS = 0.5
_FETCH_SECONDS = 3600

Epsilon = str | float | Fraction | Decimal


class Progress(NamedTuple):
    id: str
    state: str
    detail: str
    done: int
    total: int
    """Steps of the selection; 0 outside it."""


@dataclass
class _Patience:
    deadline: float
    stuck_since: float | None = None

    def bear(self, obstacle: str) -> None:
        """Give up on an obstacle that has lasted."""
        if not obstacle:
            self.stuck_since = None
            return
        self.stuck_since = self.stuck_since or time.monotonic()
        if time.monotonic() > min(self.stuck_since + PATIENCE_SECONDS, self.deadline):
            raise NotFinished(obstacle)


class Coordinator:
    """Acts as the party whose home this is: a coordinator, or an owner that is trusted as one."""

    def __init__(self, home: str | Path) -> None:
        self.home = Home(home)

    def release(
        self,
        epsilon: Epsilon,
        *,
        study: str | None = None,
        score: str = "grid",
        specializations: int | None = None,
        id: str | None = None,
        out: str | Path | None = None,
        timeout: float | None = None,
        owners: Sequence[str] = (),
        progress: Callable[[Progress], None] = lambda _: None,
    ) -> "Release":
        """Ask for a release and wait for it, through the stewards' approval too.

        With the same `id`, or the same `out` folder, a second call picks up the same release and
        costs nothing more. `owners` names two where the home trusts more. Raises `Refused` if a
        policy, a budget or a steward says no, and `NotFinished` after `timeout` seconds or when a
        node is out of reach.
        """
        parameters = Request(parse_epsilon(epsilon), score, specializations)
        pair = self._pair(owners)
        if timeout is not None and not timeout >= 0:
            raise InputError(f"The timeout must be 0 or more seconds, not {timeout}.")
        patience = _Patience(time.monotonic() + (math.inf if timeout is None else timeout))
        claim = Claim(id, None if out is None else Path(out))
        request = release = None
        try:
            while release is None:
                try:
                    with calling(self.home, pair[0]) as connection:
                        leader = ReleasesStub(connection)
                        request = request or self._request(leader, claim, pair, study, parameters)
                        leader.Submit(request.to_wire(), timeout=CALL_SECONDS)  # safe to repeat
                        claim.keep()
                        # Loaded only now, so that the nodes need not wait for it.
                        import_module("dpparty.release.analyst")
                        _watch(leader, claim.id, patience, progress)
                        release = _fetch(leader, request)
                except Unreachable as error:
                    claim.keep()
                    patience.bear(str(error))
                    time.sleep(_RETRY_SECONDS)
        except NotFinished as error:
            again = "Run the same command again" if out else f"Ask again with the ID {claim.id}"
            raise NotFinished(
                f"Release {claim.id} is not finished. {error} {again}; that costs nothing more."
            ) from None
        except InputError:
            claim.withdraw()
            raise
        if out is not None:
            release.save(out)
        return release

    def fetch(self, id: str) -> "Release":
        """A finished release, from either owner. An owner's home reads its own ledger."""
        unknown = InputError(f"There is no release {check_id(id)!r}. See `dpparty releases`.")
        if self.home.is_owner:
            with self.home.ledger.read() as ledger:
                if (entry := ledger.get(id)) is None:
                    raise unknown
                if entry.state is not State.DONE:
                    _raise_outcome(outcome_of(self.home, entry))
                return entry.request.verified(ledger.files(entry))
        outcome = next(iter(outcomes(self.home, id)), None)
        if outcome is None:
            raise unknown
        if outcome.state != State.DONE:
            _raise_outcome(outcome)
        request = SignedRequest.from_wire(outcome.request)
        if request.id != id or not request.is_signed_by(self.home.certificate):
            raise unknown
        first, second = self._pair([request.leader, request.follower])
        with suppress(DppartyError), calling(self.home, first) as connection:
            return _fetch(ReleasesStub(connection), request)
        with calling(self.home, second) as connection:
            return _fetch(ReleasesStub(connection), request)

    def study(self, name: str | None = None) -> "Study":
        """The study of that name, or the only one: an owner's own, or the first owner's."""
        if self.home.is_owner:
            studies = {study.name: study for study in self.home.studies.all()}
            return studies[choose_study(list(studies), name, self.home.name)]
        owners = self.home.owners() or self._pair(())
        with calling(self.home, owners[0]) as connection:
            node = ReleasesStub(connection)
            asked = wire.StudyName(name=name or _only_study(node, owners[0]))
            files = _join(node.GetStudy(asked, timeout=_FETCH_SECONDS))
        return decode_study(files.get(STUDY_FILE, b""))

    def _pair(self, names: Sequence[str]) -> list[Party]:
        """The leader, then the follower."""
        home = self.home
        if not names:
            owners = home.owners()
        else:
            others = [name for name in names if not home.is_owner or name != home.name]
            named = {home.trust.named(name, Role.OWNER) for name in others}
            owners = [home.myself] * home.is_owner + list(named)
        if len(owners) != 2:
            step = (
                "Name two with --owner."
                if names or len(owners) > 2
                else "Run `dpparty trust CERT --as owner --address HOST:PORT` for each."
            )
            raise InputError(f"A release needs two owners, not {len(owners)}. {step}")
        return sorted(owners, key=lambda owner: owner.fingerprint)

    def _request(
        self,
        leader: ReleasesStub,
        claim: Claim,
        pair: list[Party],
        study: str | None,
        parameters: Request,
    ) -> SignedRequest:
        asked = wire.ReleaseId(id=claim.id)
        earlier = None if claim.is_new else next(leader.List(asked, timeout=CALL_SECONDS), None)
        if study is None and earlier:
            study = SignedRequest.from_wire(earlier.request).study
        home, owners = self.home, [owner.fingerprint for owner in pair]
        name = _only_study(leader, pair[0]) if study is None else study
        request = SignedRequest.make(home.key, claim.id, home.fingerprint, owners, name, parameters)
        is_over = (
            earlier and earlier.state in ABANDONED and earlier.request.request != request.encoded
        )
        if is_over and not claim.is_chosen:
            # The folder's last request came to nothing, and this one asks for something else.
            claim.renew()
            return self._request(leader, claim, pair, study, parameters)
        return request


def _watch(
    leader: ReleasesStub, release_id: str, patience: _Patience, progress: Callable[[Progress], None]
) -> None:
    """Return once the release is done."""
    for outcome in leader.Watch(wire.ReleaseId(id=release_id)):
        state, detail = printable(outcome.state), printable(outcome.detail)
        progress(Progress(release_id, state, detail, outcome.steps_done, outcome.steps))
        if state == State.DONE:
            return
        if state in ABANDONED:
            _raise_outcome(outcome)
        patience.bear(printable(outcome.obstacle))
        if time.monotonic() > patience.deadline:
            raise NotFinished(f"Its state is {state} ({detail}).")
    raise Unreachable("The leading owner's node stopped.")


def _raise_outcome(outcome: wire.Outcome) -> NoReturn:
    request, detail = SignedRequest.from_wire(outcome.request), printable(outcome.detail)
    if outcome.state not in ABANDONED:
        raise NotFinished(f"Release {request.id} is not finished: {detail}.")
    cost = "Nothing was spent."
    if outcome.charged:
        cost = f"Both owners are charged ε = {format_epsilon(request.parameters.epsilon)}."
    ending = "failed" if outcome.state == State.FAILED else f"was {outcome.state}"
    kind = DppartyError if outcome.state == State.FAILED else Refused
    raise kind(
        f"Release {request.id} {ending}. {detail} {cost} To ask anew, use another --out or --id."
    )


def _only_study(node: ReleasesStub, owner: Party) -> str:
    description = node.Describe(wire.Empty(), timeout=CALL_SECONDS)
    return choose_study(list(description.studies), None, owner.name)


def _fetch(node: ReleasesStub, request: SignedRequest) -> "Release":
    chunks = node.Fetch(wire.ReleaseId(id=request.id), timeout=_FETCH_SECONDS)
    return request.verified(_join(chunks))


def _join(chunks: Iterable[wire.Chunk]) -> dict[str, bytes]:
    files: dict[str, list[bytes]] = {}
    for chunk in chunks:
        files.setdefault(chunk.file, []).append(chunk.data)
    return {name: b"".join(parts) for name, parts in files.items()}
