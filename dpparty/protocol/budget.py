"""How a request's ε is divided, in exact arithmetic and from public values alone."""

from dataclasses import dataclass
from fractions import Fraction

from dpparty.errors import InputError
from dpparty.privacy.weights import MIN_DRAW_EPSILON
from dpparty.protocol.request import Request
from dpparty.study.model import Study

TOTALS_SHARE = Fraction(2, 100)
GRID_DRAWS_SHARE = Fraction(58, 100)
MAX_DEFAULT_ROUNDS = 12


@dataclass(frozen=True)
class Budget:
    """Each ε here is for one row: the request's, divided by the rows that a person may have."""

    rounds: int
    draw: Fraction
    """The most that one draw may spend."""
    draws: int
    """The most charges that any path makes. The counts get whatever the draws leave."""


def row_epsilon(study: Study, request: Request) -> Fraction:
    """A release that is ε/c-private for a row is ε-private for a person with up to c rows."""
    return request.epsilon / study.person.rows


def totals_epsilon(study: Study, request: Request) -> Fraction:
    return row_epsilon(study, request) * TOTALS_SHARE


def divide(study: Study, request: Request, noisy_rows: int) -> Budget:
    rounds = request.specializations
    if rounds is None:
        rounds = default_rounds(row_epsilon(study, request) * noisy_rows)
    return _budget(study, request, rounds)


def default_rounds(signal: Fraction) -> int:
    return max(1, min(MAX_DEFAULT_ROUNDS, int(max(signal, 0) / 128).bit_length()))


def validate(study: Study, request: Request) -> None:
    """Refuse, before any charge, a request that some noisy total would leave too small to draw."""
    rounds = MAX_DEFAULT_ROUNDS if request.specializations is None else request.specializations
    draw = _budget(study, request, rounds).draw
    if draw < MIN_DRAW_EPSILON:
        least = request.epsilon * MIN_DRAW_EPSILON / draw
        raise InputError(
            f"ε = {float(request.epsilon):g} is too small to use: this study and request need "
            f"at least {float(least) * 1.01:.3g}. `dpparty plan` shows what an ε gives."
        )


def _budget(study: Study, request: Request, rounds: int) -> Budget:
    epsilon = row_epsilon(study, request)
    if request.score == "paper":
        draws = sum(column.ordered for column in study.columns) + 2 * rounds
        return Budget(rounds, epsilon / (2 * max(draws, 1)), draws)
    return Budget(rounds, epsilon * GRID_DRAWS_SHARE / max(rounds, 1), rounds)
