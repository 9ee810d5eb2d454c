import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dpparty.crypto import shares
from dpparty.crypto.blocks import to_bits
from tests.crypto.halves import on_shares, split


def test_signs_at_the_edges_of_every_width():
    rng = np.random.default_rng(0)
    cases = {}
    for width in range(1, 64):
        edges = [-(2**width), 1 - 2**width, -1, 0, 1, 2**width - 1]
        values = np.array(edges * 20 + rng.integers(-(2**width), 2**width, 80).tolist(), np.int64)
        mask = rng.integers(0, 2**64, len(values), np.uint64)
        mask[:18] = np.repeat(np.array([0, 1, 2**64 - 1], np.uint64), 6)  # the longest carries
        cases[width] = values, (values.view(np.uint64) - mask, mask)
    first, second = on_shares(
        lambda own, leads: [own.is_negative(pair[leads], w) for w, (_, pair) in cases.items()]
    )
    for (values, _), one, other in zip(cases.values(), first, second, strict=True):
        assert ((one ^ other) == (values < 0)).all()


@given(
    st.lists(st.tuples(st.booleans(), st.booleans(), st.integers(-(2**63), 2**63 - 1)), min_size=1)
)
@settings(max_examples=8)
def test_select_multiplies_a_shared_bit_by_a_shared_value(cases):
    bits = np.array([case[:2] for case in cases], np.uint8).T
    values = split([case[2] for case in cases])
    first, second = on_shares(lambda own, leads: own.select(bits[int(leads)], values[leads]))
    assert (first + second).view(np.int64).tolist() == [(a ^ b) * value for a, b, value in cases]


@given(st.data(), st.sampled_from([0, 1, 63, 64, 2**24 - 1, 2**24, 2**44]), st.integers(1, 9))
@settings(max_examples=15)
def test_maximum_agrees_with_plain_arithmetic(data, bound, classes):
    count = st.sampled_from([0, bound]) | st.integers(0, bound)
    rows = data.draw(st.lists(st.lists(count, min_size=classes, max_size=classes), min_size=1))
    pair = split(rows)
    first, second = on_shares(lambda own, leads: own.maximum(pair[leads], bound))
    assert (first + second).tolist() == [max(row) for row in rows]


@pytest.mark.parametrize("shape", [(0, 2), (3, 4000, 3)])
def test_maximum_of_nothing_and_of_many_parts(shape, monkeypatch):
    monkeypatch.setattr(shares, "_DIGITS_AT_ONCE", 20_000)
    values = np.random.default_rng(0).integers(0, 1001, shape)
    pair = split(values)
    first, second = on_shares(lambda own, leads: own.maximum(pair[leads], 1000))
    assert np.array_equal(first + second, values.max(axis=-1))


def test_one_share_of_a_result_says_nothing():
    zeros = np.zeros(4000, np.uint64)

    def half(own, leads):
        return own.is_negative(zeros, 20), own.select(np.zeros(4000, np.uint8), zeros)

    for signs, products in on_shares(half):
        assert 0.44 < signs.mean() < 0.56
        assert len(np.unique(products)) == 4000


@pytest.mark.parametrize("index_bits", range(1, 7))
def test_the_followers_pads_open_its_own_entry_and_no_other(index_bits):
    lanes, seen = 2000, {}

    def half(own, leads):
        if not leads:
            pads, receive = own._receiver.pads, own._channel.receive_array
            own._receiver.pads = lambda bits: seen.setdefault("pads", pads(bits))
            own._channel.receive_array = lambda *form: seen.setdefault("table", receive(*form))
        return own._look_up(np.zeros((64, 2), np.uint64), np.zeros(lanes, np.uint8), index_bits)

    leaders_shares, _ = on_shares(half)
    opened = seen["table"] ^ np.bitwise_xor.reduce(seen["pads"])
    agreement = (to_bits(opened.T, 64) == leaders_shares).mean(axis=(1, 2))
    assert agreement[0] == 1
    assert abs(agreement[1:] - 0.5).max() < 0.06
