import gmpy2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dpparty.crypto.paillier import PaillierKeys, PeerKey
from dpparty.crypto.polynomial import PolynomialEvaluator
from dpparty.errors import ProtocolError
from tests.parties import run_both


def textbook_decrypt(keys, ciphertext):
    """Paillier's own formula, which shares no code with `phe`."""
    n, order = keys.modulus, gmpy2.lcm(keys._private.p - 1, keys._private.q - 1)
    return (gmpy2.powmod(ciphertext, order, n * n) - 1) // n * gmpy2.invert(order, n) % n


def test_keys_have_3072_bits_and_show_no_secret(paillier_keys):
    assert paillier_keys.modulus.bit_length() == 3072
    assert str(paillier_keys._private.p) not in repr(vars(paillier_keys))


@pytest.mark.parametrize("plaintext", [0, 1, 2**3071 - 1], ids=["0", "1", "largest"])
def test_encryption_is_textbook_paillier_and_never_repeats(paillier_keys, plaintext):
    first, second = paillier_keys.encrypt(plaintext), paillier_keys.encrypt(plaintext)
    assert first % paillier_keys.modulus != second % paillier_keys.modulus
    assert textbook_decrypt(paillier_keys, first) == paillier_keys.decrypt(second) == plaintext


def test_a_combination_gets_a_fresh_uniform_randomizer(paillier_keys):
    peer, n = PeerKey(paillier_keys.modulus), paillier_keys.modulus
    results = [peer.combine([1 + 5 * n], [3], 4) for _ in range(24)]
    assert {paillier_keys.decrypt(result) for result in results[:2]} == {19}
    assert len({result % n for result in results}) == len(results)
    # The key holder can read both quadratic characters. Powers of one base show two pairs at most.
    primes = paillier_keys._private.p, paillier_keys._private.q
    assert len({tuple(gmpy2.legendre(c, prime) for prime in primes) for c in results}) > 2


@pytest.mark.parametrize("modulus", [2**2047 + 1, 2**3071, 0])
def test_a_small_or_even_key_is_refused(modulus):
    with pytest.raises(ProtocolError, match="3072"):
        PeerKey(modulus)


@given(st.data(), st.integers(1, 7), st.sampled_from([1, 40, 64, 184]))
@settings(max_examples=8)
def test_shares_add_up_to_the_polynomial(paillier_keys, data, degree, width):
    edge = st.sampled_from([0, -1, 2**width - 1]) | st.integers(-(2**width), 2**width)
    coefficients = data.draw(st.lists(edge, min_size=degree + 1, max_size=degree + 1))
    batches = data.draw(
        st.lists(st.lists(st.tuples(edge, edge), max_size=3), min_size=2, max_size=2)
    )

    def half(channel, leads):
        evaluator = PolynomialEvaluator(channel, leads, paillier_keys)
        points = [[pair[leads] for pair in batch] for batch in batches]
        return [s for batch in points for s in evaluator.evaluate(coefficients, batch, width)]

    points = [x + y for batch in batches for x, y in batch]
    expected = [sum(c * x**j for j, c in enumerate(coefficients)) % 2**width for x in points]
    assert [(a + b) % 2**width for a, b in zip(*run_both(half), strict=True)] == expected


def test_all_that_the_key_holder_decrypts_is_under_wide_fresh_masks(paillier_keys, monkeypatch):
    width, slot_bits, slots = 40, 121, 25
    decrypted, decrypt = [], PaillierKeys.decrypt
    monkeypatch.setattr(
        PaillierKeys, "decrypt", lambda *args: decrypted.append(decrypt(*args)) or decrypted[-1]
    )

    def half(channel, leads):
        evaluator = PolynomialEvaluator(channel, leads, paillier_keys)
        stand_ins = [p for _ in range(2) for p in evaluator._take(2 * slots, width)]
        return stand_ins

    leaders, followers = run_both(half)
    seen = [
        packed >> (i * slot_bits) & (2**slot_bits - 1) for packed in decrypted for i in range(slots)
    ]
    assert len(seen) == 4 * slots
    # A product has 80 bits. The 40 above them must be random in every slot.
    above = [value >> (2 * width) for value in seen]
    assert len(set(above)) == len(above)
    assert max(above).bit_length() >= 40
    assert len({p.factor for p in leaders + followers}) == 8 * slots
