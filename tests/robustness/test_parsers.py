"""The quick form of `python scripts/fuzz.py`: the same targets and mutations, without coverage."""

from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.robustness.targets import TARGETS

EXAMPLES = {"study": 150, "hierarchy": 80, "source": 150, "release": 40, "selection": 3}


@pytest.mark.parametrize("name", TARGETS)
def test_a_changed_input_is_accepted_or_refused_with_a_message(target_named, name):
    target = target_named(name)
    if name != "selection":  # a recording does not fit fresh secrets
        assert all(target.accepts(target.seal(seed)) for seed in target.seeds)

    @settings(max_examples=EXAMPLES.get(name, 25))
    @given(st.sampled_from(target.seeds), st.lists(st.integers(0, 2**32), min_size=1, max_size=2))
    def check(data, changes):
        for change in changes:
            data = target.mutate(data, Random(change))
        target.accepts(data)

    check()
