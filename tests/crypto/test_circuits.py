import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from dpparty.crypto import circuits
from tests.crypto.halves import bits_of, integers_of, on_gates
from tests.parties import transports


def numbers(width):
    return st.sampled_from([0, 1, 2 ** (width - 1), 2**width - 1]) | st.integers(0, 2**width - 1)


@given(st.data(), st.sampled_from([2, 3, 17, 63, 64, 65, 90]))
@settings(max_examples=20)
def test_each_circuit_agrees_with_plain_arithmetic(data, width):
    pairs = data.draw(st.lists(st.tuples(numbers(width), numbers(width)), min_size=1, max_size=20))
    pairs += [(2**width - 1, 2**width - 1), (0, 0), (0, 2**width - 1), (2**width - 1, 1)]
    low = data.draw(st.integers(1, width - 1))

    def half(gates, leads):
        a, b = gates.inputs(bits_of([pair[not leads] for pair in pairs], width))
        smaller = circuits.less(gates, a, b)
        words = {
            "add": circuits.add(gates, a, b),
            "subtract": circuits.subtract(gates, a, b),
            "less": smaller[np.newaxis],
            "choose": circuits.choose(gates, smaller, a, b),
            "saturate": circuits.saturate(gates, a, low),
            "scale": circuits.scale(gates, a[:low], b),
            "largest": circuits.largest(gates, (a ^ b)[:, :-4]),
        }
        return {name: integers_of(gates.reveal(word)) for name, word in words.items()}

    expected = {
        "add": [(a + b) % 2**width for a, b in pairs],
        "subtract": [(a - b) % 2**width for a, b in pairs],
        "less": [int(a < b) for a, b in pairs],
        "choose": [min(a, b) for a, b in pairs],
        "saturate": [min(a, 2**low - 1) for a, _ in pairs],
        "scale": [a % 2**low * b >> width for a, b in pairs],
        "largest": [max(a ^ b for a, b in pairs[:-4])],
    }
    assert on_gates(half) == [expected, expected]


def test_a_garbled_table_and_a_conversion_give_fresh_shares():
    rng = np.random.default_rng(0)
    table = rng.integers(0, 2**64, 256, np.uint64)
    parts = rng.integers(0, 2**64, (2, 5000), np.uint64)

    def half(gates, leads):
        word = gates.shared_input(bits_of(parts[int(leads)], 64))
        return np.stack([gates.look_up(word[:8], table), gates.to_shares(word)])

    first, second = on_gates(half)
    word = parts[0] ^ parts[1]
    assert ((first + second) == [table[word % 256], word]).all()
    assert len(np.unique(second)) == second.size


def test_the_evaluator_sees_noise_when_every_wire_is_zero():
    def half(gates, leads):
        garblers, evaluators = gates.inputs(np.zeros((8, 5000), np.uint8))
        gates.both(garblers, garblers)
        gates.look_up(gates.both(garblers, evaluators)[:3], np.zeros(8, np.uint64))

    ends = transports()
    on_gates(half, ends)
    seen = np.frombuffer(b"".join(ends[1].received), np.uint8)
    assert stats.chisquare(np.bincount(seen)).pvalue > 1e-9
    blocks = seen[-2_000_000:].view(np.uint64)
    assert len(np.unique(blocks)) == len(blocks)
