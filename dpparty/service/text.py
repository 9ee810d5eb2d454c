"""How the service writes figures and other parties' words for people."""

from datetime import UTC, datetime
from decimal import Decimal
from fractions import Fraction


def show(epsilon: Fraction) -> str:
    """Exactly: 0.1 as a decimal, a third as 1/3."""
    decimal = Decimal(epsilon.numerator) / epsilon.denominator
    return f"{decimal:f}" if decimal == epsilon else str(epsilon)


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def printable(text: str) -> str:
    """Another party's words, fit for one line of a log or a terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text[:1000])
