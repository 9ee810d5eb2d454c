from fractions import Fraction

import pytest

from dpparty.errors import InputError
from dpparty.privacy.budget import parse_epsilon


@pytest.mark.parametrize("value", [0.1, "0.1", " 1e-1 ", "1/10", ".10", Fraction(1, 10)])
def test_a_tenth_is_exactly_a_tenth(value):
    assert parse_epsilon(value) == Fraction(1, 10)


@pytest.mark.parametrize(
    "value",
    [0, -1, float("nan"), "sNaN", "inf", "", "0,5", "1/0", "1e-999999999", 10**7, True, None],
)
def test_what_is_no_budget_is_refused_by_name(value):
    with pytest.raises(InputError, match="--budget"):
        parse_epsilon(value, "--budget")
