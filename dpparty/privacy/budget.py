"""ε as an exact fraction, from the text that a user typed to the number that is published."""

import math
from decimal import Decimal, InvalidOperation
from fractions import Fraction

from dpparty.errors import InputError

MAX_EPSILON = 10**6
_MAX_DIGITS = 40


def parse_epsilon(value: str | float | Fraction | Decimal, name: str = "ε") -> Fraction:
    """Read a positive ε as it was written: the float 0.1 is exactly 1/10, and "1/3" is a third."""
    text = str(value).strip()
    try:
        parts = [Decimal(part) for part in text.split("/", 1)]
    except InvalidOperation:
        raise InputError(f"{name} must be a number such as 1 or 0.5, not {text!r}.") from None
    if not all(part.is_finite() and part > 0 for part in parts):
        raise InputError(f"{name} must be a finite number above 0, not {text}.")
    # Checked before converting, which would take minutes for 1e-999999999.
    if len(text) > 2 * _MAX_DIGITS or any(abs(part.adjusted()) > _MAX_DIGITS for part in parts):
        raise InputError(f"{name} = {text[:_MAX_DIGITS]} is too small, large or long to use.")
    epsilon = Fraction(parts[0]) / Fraction(parts[1] if parts[1:] else 1)
    if epsilon > MAX_EPSILON:
        raise InputError(f"{name} must be at most {MAX_EPSILON:,}, not {text}.")
    return epsilon


def format_epsilon(epsilon: Fraction) -> str:
    """Exactly: 0.1 as a decimal, a third as 1/3."""
    decimal = Decimal(epsilon.numerator) / epsilon.denominator
    return f"{decimal:f}" if decimal == epsilon else str(epsilon)


def float_above(value: Fraction) -> float:
    """The smallest float that is not below `value`."""
    nearest = float(value)
    return nearest if nearest >= value else math.nextafter(nearest, math.inf)
