"""What a coordinator asks for."""

from dataclasses import dataclass
from fractions import Fraction

from dpparty.errors import InputError
from dpparty.study.limits import MAX_SPECIALIZATIONS

SCORES = ("grid", "paper")


@dataclass(frozen=True)
class Request:
    epsilon: Fraction
    """For adding or removing one person. It is what both owners are charged."""
    score: str = "grid"
    specializations: int | None = None
    """None leaves the number to ε and the noisy totals."""

    def __post_init__(self) -> None:
        if self.epsilon <= 0:
            raise InputError(f"ε must be above 0, not {self.epsilon}.")
        if self.score not in SCORES:
            raise InputError(f"The score must be {' or '.join(SCORES)}, not {self.score!r}.")
        rounds = self.specializations
        if rounds is not None and not (type(rounds) is int and 0 <= rounds <= MAX_SPECIALIZATIONS):
            raise InputError(
                f"Specializations must be a whole number from 0 to {MAX_SPECIALIZATIONS}, "
                f"not {rounds!r}."
            )
