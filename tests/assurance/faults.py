"""Mistakes that would break a promise, as edits to the source, each with a test that must notice.

Nothing here touches the package: `test_faults.py` makes each edit in a temporary copy.
"""

from typing import NamedTuple


class Edit(NamedTuple):
    file: str
    old: str
    """It must occur exactly once."""
    new: str


class Fault(NamedTuple):
    test: str
    says: str
    """A pattern for the test's message, so that a failure for another reason does not count."""
    edits: tuple[Edit, ...]


def fault(test, says, file, old, new, *more):
    return Fault(f"tests/{test}", says, (Edit(file, old, new), *more))


_COMPARISON = "assurance/test_views.py::test_a_comparison_shows_uniform_bits_to_both_owners"
_SELECTIONS = "assurance/test_views.py::test_unmasked_selections_look_alike[quick-grid]"
_DRAWS = "assurance/test_views.py::test_unmasked_draws_look_alike_and_open_the_winners_alone[16]"
_GATES = "assurance/test_views.py::test_gates_show_uniform_bits_to_the_evaluator[bits0]"
_ORDER = "assurance/test_views.py::test_order_and_sizes_are_the_same_for_all_tables"
_EPSILON = "assurance/test_epsilon.py::test_epsilon"
_PAID_AND_NOISY = "assurance/test_transcripts.py::test_each_owner_pays_first_and_adds_full_noise"
_SAME = "assurance/test_transcripts.py::test_each_party_receives_the_same_whatever_the_rows[quick]"
_MARKER = "assurance/test_marker.py::test_a_marker_in_the_rows_reaches_nobody[follower]"
_FRESH = "crypto/test_polynomial.py::test_a_combination_gets_a_fresh_uniform_randomizer"
_SLOTS = (
    "crypto/test_polynomial.py::test_all_that_the_key_holder_decrypts_is_under_wide_fresh_masks"
)
_REMAINDER = (
    "privacy/test_mechanism.py::test_the_follower_gets_each_remainder_under_a_fresh_wide_mask"
)

_ABOVE = "ε is above the stated"

_RANGE_MASK = "hidden & np.uint64((1 << (1 << index_bits)) - 1)"
_LEADERS_PADS = "flat_values)\n            pads = self._receiver.pads(flat_bits)[:, 0]"
_REMAINDER_MASKS = "random_words(*remainders.shape) >> np.uint64(1)"

FAULTS = {
    # Noise
    "half-the-noise": fault(
        f"{_EPSILON}[counts-person-law]",
        _ABOVE,
        "privacy/noise.py",
        "scale=noise_scale(epsilon))",
        "scale=noise_scale(epsilon) / 2)",
    ),
    "no-noise-on-empty-cells": fault(
        f"{_EPSILON}[counts-person-quick]",
        _ABOVE,
        "privacy/noise.py",
        "np.int64).reshape(counts.shape)",
        "np.int64).reshape(counts.shape) * (counts != 0)",
    ),
    "noise-on-counts-from-one-owner": fault(
        _PAID_AND_NOISY,
        "with the wrong noise",
        "service/run.py",
        "counts = noisy_counts(selection, snapshot)",
        "exact = snapshot.count(selection.cut)\n"
        "        counts = noisy_counts(selection, snapshot) if link.is_caller else exact",
    ),
    "noise-on-totals-from-one-owner": fault(
        f"{_EPSILON}[totals-person-quick]",
        _ABOVE,
        "protocol/topdown.py",
        "snapshot.count(cut)[0], for_totals, channel)",
        "snapshot.count(cut)[0], for_totals * (1 if selector.leads else 10**6), channel)",
    ),
    "a-person-counted-at-one-owner": fault(
        f"{_EPSILON}[counts-person-law]",
        _ABOVE,
        "study/model.py",
        "self.max_rows * (2 if self.at_both_owners else 1)",
        "self.max_rows",
    ),
    "a-persons-rows-not-capped": fault(
        f"{_EPSILON}[counts-person-law]",
        _ABOVE,
        "tables/people.py",
        "rows.place < study.person.max_rows",
        "rows.place >= 0",
    ),
    # The draw
    "twice-the-draws-epsilon": fault(
        "privacy/test_mechanism.py::test_winners_follow_the_exact_law_and_not_that_of_twice_the_epsilon[400]",
        "[<>] 1e-06",
        "privacy/mechanism.py",
        "scaled = (scores + np.uint64(bound * self.leads))",
        "scores, bound = 2 * scores, 2 * bound\n"
        "        scaled = (scores + np.uint64(bound * self.leads))",
    ),
    "half-the-scores-sensitivity": fault(
        f"{_EPSILON}[grid-law]",
        _ABOVE,
        "protocol/grid.py",
        "Scores(shares, bound, self._sensitivity)",
        "Scores(shares, bound, self._sensitivity // 2)",
    ),
    "weights-rounded-to-zero": fault(
        "privacy/test_mechanism.py::test_secret_weights_and_chances_are_exactly_those_of_the_plan[usual]",
        r"assert \[.*\] == \[",
        "privacy/mechanism.py",
        "np.array(plan.proposal, np.uint64)",
        "np.array([w * (w << 30 > plan.proposal[0]) for w in plan.proposal], np.uint64)",
    ),
    "a-candidate-dropped-for-its-counts": fault(
        f"{_ORDER}[quick-grid]",
        "differ from those for no rows",
        "protocol/grid.py",
        "        if not splits:\n",
        "        # Both owners drop the same ones, so the release still succeeds.\n"
        "        used = np.array([c.any() for c in self._snapshot.count_splits(cut, splits)])\n"
        "        used = used | self._draws.selector._channel.exchange(used)\n"
        "        splits = [s for at, s in enumerate(splits) if used[at] or at < 2]\n"
        "        if not splits:\n",
    ),
    "a-word-width-from-the-rows": fault(
        _SAME,
        "can tell the tables apart",
        "protocol/topdown.py",
        "cap = max(*totals, 0) + 16 * noise",
        "own = snapshot.count(cut)[0]\n    cap = int((own + channel.exchange(own)).max()) + 1",
    ),
    # Paillier
    "a-ciphertext-not-rerandomized": fault(
        _FRESH,
        "assert 1 == ",
        "crypto/paillier.py",
        "result * self.randomizers.take() %",
        "result %",
    ),
    "a-randomizer-from-a-fixed-base": fault(
        _FRESH,
        "assert [12] > 2",
        "crypto/paillier.py",
        "root = 1 + random_below(self._public.n - 1)",
        "root = gmpy2.powmod(3, random_integer(256), self._public.n)",
    ),
    "a-randomizer-used-twice": fault(
        "assurance/test_views.py::test_no_paillier_randomizer_comes_twice",
        "a randomizer came twice",
        "crypto/paillier.py",
        "self._ready.pop()",
        "self._ready[-1]",
    ),
    "a-stand-in-used-twice": fault(
        _SLOTS,
        r"assert \d+ == ",
        "crypto/polynomial.py",
        "[stock.pop() for _ in range(count)]",
        "stock[-count:]",
    ),
    "a-short-mask-in-a-slot": fault(
        _SLOTS,
        "assert 32 >= 40",
        "crypto/polynomial.py",
        "random_integer(slot_bits - 1)",
        "random_integer(slot_bits - 9)",
    ),
    # Masks, pads and tweaks
    "a-short-mask-on-a-remainder": fault(
        _REMAINDER,
        "assert 55 >= ",
        "privacy/mechanism.py",
        _REMAINDER_MASKS,
        f"{_REMAINDER_MASKS} >> np.uint64(8)",
    ),
    "a-mask-used-twice": fault(
        _DRAWS,
        "one mask twice",
        "privacy/mechanism.py",
        _REMAINDER_MASKS,
        "np.resize(random_words(remainders.size - 1), remainders.shape) >> np.uint64(1)",
    ),
    "a-garbling-tweak-used-twice": fault(
        _GATES,
        "gates unmask each other",
        "crypto/blocks.py",
        "np.arange(self._next_tweak - words, self._next_tweak, dtype=np.uint64)",
        "np.arange(words, dtype=np.uint64)",
        Edit("crypto/blocks.py", "self._next_tweak += words", "self._next_tweak += 2"),
    ),
    "garbled-rows-with-related-pads": fault(
        _GATES,
        "gates unmask each other",
        "crypto/garbling.py",
        "self._hash.alternatives(keys)[..., 0]",
        "keys[..., 0]",
        Edit(
            "crypto/garbling.py",
            "self._hash(np.bitwise_xor.reduce(self._hash(index)))",
            "np.bitwise_xor.reduce(self._hash(index))",
        ),
    ),
    "look-up-entries-past-the-range": fault(
        f"{_COMPARISON}[5-1]",
        "can unmask more than its share",
        "crypto/shares.py",
        _RANGE_MASK,
        "hidden",
    ),
    "merge-entries-past-the-range": fault(
        f"{_COMPARISON}[25-1]",
        "can unmask more than its share",
        "crypto/shares.py",
        _RANGE_MASK,
        f"hidden if table is _merge_table(3) and index_bits == 5 else {_RANGE_MASK}",
    ),
    "one-share-for-two-look-ups": fault(
        f"{_COMPARISON}[6-1]",
        "can unmask more than its share",
        "crypto/shares.py",
        "random_bits(flat.size, 2)",
        "random_bits(flat.size, 1).repeat(2, axis=1)",
    ),
    "a-short-pad-from-the-follower": fault(
        f"{_COMPARISON}[6-1]",
        "the leader",
        "crypto/shares.py",
        "pads = self._sender.pads(bits.size)[..., 0]",
        "pads = self._sender.pads(bits.size)[..., 0] << np.uint64(not self._leads)",
        Edit(
            "crypto/shares.py",
            _LEADERS_PADS,
            f"{_LEADERS_PADS} * 2",
        ),
    ),
    "a-stream-seed-used-twice": fault(
        _SELECTIONS,
        "is not uniform",
        "crypto/transfer.py",
        "random_bytes(KEY_BYTES), random_words(_DIGITS, _STREAMS, 2)",
        "random_bytes(KEY_BYTES), random_words(_DIGITS, _STREAMS // 2, 2).repeat(2, axis=1)",
    ),
    # The service
    "the-leaders-charge-after-its-first-message": fault(
        _PAID_AND_NOISY,
        "spoke before paying",
        "service/run.py",
        "            _charge(ledger, request, proof)\n"
        "        with link.stream.deadline(TALK_SECONDS):\n"
        "            link.send(proof)\n"
        "            link.receive(wire.Empty)\n",
        "        link.send(proof)\n"
        "        link.channel.flush()\n"
        "        with home.ledger.write() as ledger:\n"
        "            _charge(ledger, request, proof)\n"
        "        link.receive(wire.Empty)\n",
    ),
    "the-followers-charge-after-its-first-message": fault(
        _PAID_AND_NOISY,
        "spoke before paying",
        "service/run.py",
        "            link.send(wire.Empty())\n",
        "",
        Edit(
            "service/run.py",
            "            with home.ledger.write() as ledger:\n                if is_approved :=",
            "            link.send(wire.Empty())\n"
            "            with home.ledger.write() as ledger:\n                if is_approved :=",
        ),
    ),
    "no-role-check": fault(
        "service/test_identity.py::test_an_owner_asks_only_if_it_is_trusted_for_that_too",
        "DID NOT RAISE",
        "service/calls.py",
        "if not set(roles) & set(party.roles):",
        "if False:",
    ),
    "an-error-that-quotes-a-row": fault(
        _MARKER,
        "the marker is in",
        "tables/databases.py",
        "known[0].lower() if known else type(error).__name__",
        "str(error)",
        Edit(
            "service/run.py",
            'could not read its table or write its ledger."',
            'could not read its table: {error}"',
        ),
    ),
}
