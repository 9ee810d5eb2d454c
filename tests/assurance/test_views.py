"""What an owner receives in the selection, and can unmask, does not follow the other's rows."""

from collections import defaultdict
from fractions import Fraction
from unittest.mock import patch

import numpy as np
import pytest
from scipy import stats

from dpparty.crypto import transfer
from dpparty.crypto.blocks import from_bits, to_bits
from dpparty.crypto.garbling import Evaluator, Garbler
from dpparty.crypto.polynomial import PolynomialEvaluator
from dpparty.crypto.shares import Arithmetic
from dpparty.privacy.mechanism import TwoPartySelector
from dpparty.privacy.weights import plan_draw
from dpparty.protocol import topdown
from dpparty.protocol.request import SCORES, Request
from tests.assurance.views import (
    Message,
    predictable_bits,
    record,
    set_bits,
    unmasked,
    watch_choices,
)
from tests.parties import transports
from tests.protocol.small import mixed_study, random_rows, snapshot_of

SIGNIFICANCE = 1e-9
SPARE_SAMPLES = 48
OWNERS = {True: "leader", False: "follower"}
EACH_TABLE_SHAPE = (1, 2, 3, 4, 5, 6, 12, 18, 24, 25)
"""Widths that between them use every size of digit and of merge."""

PUBLIC = ("PolynomialEvaluator.__init__", "_noisy_totals", "Garbler.reveal", "Evaluator.reveal")
PARTLY_ZERO = ("Arithmetic._look_up", "remainder", "decrypted")
SEALED_SEEDS = "TransferReceiver.__init__"  # each is sent four times, and has its own test


def compare_pairs(width, pairs, lanes):
    """The maximum of the same shares in every lane, for each pair of owners' shares.

    For each owner and pair: the unmasked messages as [part, lane, word], with the owner's choices.
    """

    def half(channel, leads):
        sender, receiver = transfer.connect(channel, leads)
        arithmetic = Arithmetic(channel, leads, sender, receiver)
        choices = watch_choices(channel, receiver)
        for pair in pairs:
            arithmetic.maximum(np.tile(pair[int(leads)], (lanes, 1)), 2**width - 1)
        return choices

    choices, messages = unmasked(half)
    for leads, own in zip(OWNERS, choices, strict=True):
        arrays = [data for kind, data in messages[leads] if kind.startswith("Arithmetic.")]
        parts = [
            part
            for data, chosen in zip(arrays, own, strict=True)
            for part in zip(
                data.reshape(len(data) // lanes, lanes, -1), chosen.reshape(-1, lanes), strict=True
            )
        ]
        size = len(parts) // len(pairs)
        yield OWNERS[leads], [parts[at : at + size] for at in range(0, len(parts), size)]


@pytest.mark.parametrize(
    ("width", "groups"),
    [
        *((width, 1) for width in EACH_TABLE_SHAPE),
        *(pytest.param(width, 8, marks=pytest.mark.slow) for width in range(1, 64)),
    ],
)
def test_a_comparison_shows_uniform_bits_to_both_owners(width, groups):
    """Among lanes in which an owner chose the same pads, no XOR of the bits it gets is fixed."""
    rng = np.random.default_rng(width)
    pairs = []
    for values in ([0, 2**width - 1], rng.integers(0, 2**width, 2, np.uint64)):
        mask = rng.integers(0, 2**64, 2, np.uint64)
        pairs.append(np.stack([np.array(values, np.uint64) - mask, mask]))
    lanes = 256 if width <= 6 else 1 << 10 if width <= 12 else 12_000

    for owner, views in compare_pairs(width, pairs, lanes):
        shapes = {tuple(set_bits(part) for part, _ in view) for view in views}
        assert len(shapes) == 1, f"the bits that the {owner} is sent follow the values"
        for view in views:
            for part, chosen in view:
                enough = set_bits(part).bit_count() + SPARE_SAMPLES
                commonest = np.argsort(-np.bincount(chosen))[:groups]
                samples = [part[chosen == choice][:enough] for choice in commonest]
                assert len(samples[0]) == enough
                leaked = [predictable_bits(s) for s in samples if len(s) == enough]
                assert not any(leaked), f"the {owner} can unmask more than its share"
            together = np.concatenate([part for part, _ in view], axis=1)
            together = together[: set_bits(together).bit_count() + SPARE_SAMPLES]
            assert not predictable_bits(together), f"the {owner}'s messages unmask each other"


def on_unmasked_gates(circuit):
    def half(channel, leads):
        sender, receiver = transfer.connect(channel, leads)
        circuit(Garbler(channel, sender) if leads else Evaluator(channel, receiver), leads)

    return [
        data
        for kind, data in unmasked(half)[1][False]
        if kind.startswith("Garbler._") and data.ndim > 1
    ]


@pytest.mark.parametrize("bits", [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_gates_show_uniform_bits_to_the_evaluator(bits):
    def circuit(gates, leads):
        first, second = gates.inputs(np.full((1, 1200), bits[leads], np.uint8))
        both = gates.both(first, second)
        gates.both(first, both)
        gates.to_shares(both)
        gates.look_up(np.concatenate([first, both]), np.arange(4, dtype=np.uint64))

    lanes = [np.moveaxis(data, 1, 0).reshape(1200, -1) for data in on_unmasked_gates(circuit)]
    together = np.concatenate(lanes, axis=1)
    assert set_bits(together).bit_count() == 2 * 256 + 6 * 64
    assert not predictable_bits(together), "the gates unmask each other"


@pytest.mark.parametrize("index_bits", [1, 5, 8])
def test_the_evaluator_opens_one_row_of_a_garbled_table(index_bits):
    def circuit(gates, leads):
        index = gates.shared_input(to_bits(np.arange(300) * leads, index_bits))
        gates.look_up(index, np.zeros(1 << index_bits, np.uint64))

    # Every row holds the same share, so two open rows would be equal.
    rows = np.concatenate([data.ravel() for data in on_unmasked_gates(circuit)])
    assert len(np.unique(rows)) == 300 << index_bits


def test_the_sender_of_transfers_cannot_open_one_seed_of_each_digit(monkeypatch):
    keys, seeds = {}, {}
    for half, kept in ((transfer.TransferSender, keys), (transfer._Extension, seeds)):

        def init(self, *arguments, original=half.__init__, kept=kept):
            kept[self] = arguments[-1 if kept is keys else 1]
            original(self, *arguments)

        monkeypatch.setattr(half, "__init__", init)
    ends, messages = record(transfer.connect)
    for leads, (sender, _), (_, receiver) in zip(OWNERS, ends, ends[::-1], strict=True):
        *_, sealed = (data for kind, data in messages[leads] if kind == SEALED_SEEDS)
        pads = (sealed ^ seeds[receiver][:, np.newaxis])[..., 0]  # [digit, bit, seed]
        assert len(np.unique(pads)) == pads.size
        opens = np.isin(pads, transfer._seed_pads(keys[sender])).any(axis=1)
        assert (opens.sum(axis=1) == 15).all()


def test_no_paillier_randomizer_comes_twice(paillier_keys):
    """Not from the stock that an idle node makes ahead either, nor in a later release."""
    paillier_keys.prepare()
    paillier_keys.prepare(paillier_keys.modulus)

    def half(channel, leads):
        PolynomialEvaluator(channel, leads, paillier_keys).evaluate([1, 1, 1], [0, 0], 40)
        if leads:  # with nothing to combine, a result is its randomizer
            return paillier_keys.peer_key(paillier_keys.modulus).combine([], [], 0)

    randomizers = []
    for _ in range(2):
        (bare, _), messages = record(half)
        (sent,) = (data.tobytes() for kind, data in messages[True] if "_follow_products" in kind)
        # Modulo n, a ciphertext is its randomizer.
        randomizers += [bare, *map(int.from_bytes, (sent[:768], sent[768:]))]
    assert len({r % paillier_keys.modulus for r in randomizers}) == 6, "a randomizer came twice"


class SameWinners(TwoPartySelector):
    """Draws for real, and then reports a fixed winner."""

    def draw(self, scores, bound, plan):
        super().draw(scores, bound, plan)
        return [len(each) // 2 for each in scores]


def selection_on(tables, score, keys, run, rounds=2):
    """Both owners' messages, with the noisy totals and the winners held equal."""
    study = mixed_study("NYZ")

    def half(channel, leads):
        snapshot, selector = snapshot_of(study, tables[leads]), SameWinners(channel, leads, keys)
        topdown.select(study, Request(Fraction(1), score, rounds), snapshot, channel, selector)

    with patch.object(topdown, "add_noise", lambda counts, epsilon: np.array([900, 300, 40])):
        return run(half)[1]


ROWS = random_rows(mixed_study("NYZ"), 60, 1)
TABLES = {
    "empty": ([], []),
    "one row at the leader": ([], ROWS[:1]),
    "one row at the follower": (ROWS[:1], []),
    "some rows": (ROWS[:20], ROWS[20:]),
    "one row more": (ROWS[:20], ROWS[19:]),
    "one cell past the cap": ([(0, 0, 0, 1)] * 9000, [(4, 3, 2, 0)] * 9000),
}
FEW_TABLES = ("empty", "one row at the leader", "one cell past the cap")


@pytest.mark.parametrize("score", SCORES)
@pytest.mark.parametrize(
    ("names", "rounds"),
    [(FEW_TABLES, 2), pytest.param(tuple(TABLES), 6, marks=pytest.mark.slow)],
    ids=["quick", "full"],
)
def test_order_and_sizes_are_the_same_for_all_tables(paillier_keys, score, names, rounds):
    def outline(tables):
        ends = transports()
        messages = selection_on(tables, score, paillier_keys, lambda h: record(h, ends), rounds)
        sent = [[(kind, data.shape) for kind, data in messages[leads]] for leads in OWNERS]
        return sent, [[len(frame) for frame in end.received] for end in ends]

    first, *others = (outline(TABLES[name]) for name in names)
    assert min(map(len, first[1])) > 10
    for name, other in zip(names[1:], others, strict=True):
        is_same = other == first
        assert is_same, f"the messages for {name!r} differ from those for no rows"
    print(f"\n{score}: {sum(map(len, first[0]))} messages in {sum(map(len, first[1]))} frames")


def bytes_by_kind(messages):
    kinds = defaultdict(list)
    for kind, data in messages:
        if kind not in (*PUBLIC, SEALED_SEEDS):
            whole = data.ravel().view(np.uint8)
            # Packed choice bits end in padding.
            kinds[kind].append(whole[:-1] if kind == "TransferReceiver.blocks" else whole)
    return {kind: np.concatenate(parts) for kind, parts in kinds.items()}


def assert_alike(owner, one, other):
    """Each kind of message is uniform, or at least the same in both views; and no word repeats."""
    first, second = bytes_by_kind(one), bytes_by_kind(other)
    assert first.keys() == second.keys()
    for kind in first:
        counts = np.array([np.bincount(view[kind], minlength=256) for view in (first, second)])
        alike = stats.chi2_contingency(counts[:, counts.any(axis=0)]).pvalue
        assert alike > SIGNIFICANCE, f"what the {owner} gets from {kind} follows the rows"
        if kind not in PARTLY_ZERO:
            ones = sum(int(np.bitwise_count(view[kind]).sum()) for view in (first, second))
            even = stats.binomtest(ones, 8 * int(counts.sum())).pvalue
            assert even > SIGNIFICANCE, f"what the {owner} gets from {kind} is not uniform"
    for view in (one, other):
        arrays = (d.ravel() for kind, d in view if d.dtype == np.uint64 and kind != SEALED_SEEDS)
        words = np.sort(np.concatenate(list(arrays)))
        words = words[words >= 1 << 48]
        assert (words[1:] != words[:-1]).all(), f"the {owner} gets one mask twice"
    return sum(len(data) for data in first.values())


@pytest.mark.parametrize("score", SCORES)
@pytest.mark.parametrize(
    ("names", "rounds"),
    [(FEW_TABLES[::2], 1), pytest.param(tuple(TABLES), 6, marks=pytest.mark.slow)],
    ids=["quick", "full"],
)
def test_unmasked_selections_look_alike(paillier_keys, score, names, rounds):
    first, *others = (
        selection_on(TABLES[name], score, paillier_keys, unmasked, rounds) for name in names
    )
    for leads, owner in OWNERS.items():
        sizes = [assert_alike(owner, first[leads], other[leads]) for other in others]
        print(f"\n{score}: {sizes[0]:,} unmasked bytes at the {owner} for each table", end="")


@pytest.mark.parametrize("draws", [16, pytest.param(200, marks=pytest.mark.slow)])
def test_unmasked_draws_look_alike_and_open_the_winners_alone(paillier_keys, monkeypatch, draws):
    """The follower's view here also has what it decrypts, and each remainder as it learns it."""
    plan, decrypt = plan_draw(Fraction(1, 25), 1, 4), paillier_keys.decrypt

    def views(scores):
        learnt = []

        def learn(kind, size, integers):
            data = b"".join(integer.to_bytes(size, "little") for integer in integers)
            learnt.append(Message(kind, np.frombuffer(data, np.uint64)))
            return integers

        def half(channel, leads):
            selector = TwoPartySelector(channel, leads, paillier_keys)
            if not leads:
                evaluate = selector._polynomials.evaluate
                selector._polynomials.evaluate = lambda taylor, points, width: evaluate(
                    taylor, learn("remainder", 8, points), width
                )
            return selector.draw([np.array(scores, np.uint64) * leads] * draws, 1000, plan)

        monkeypatch.setattr(
            paillier_keys, "decrypt", lambda c: learn("decrypted", 384, [decrypt(c)])[0]
        )
        (winners, _), messages = unmasked(half)
        (opened,) = (data for kind, data in messages[True] if kind == "Evaluator.reveal")
        assert from_bits(opened).tolist() == winners
        return {True: messages[True], False: messages[False] + learnt}

    ties, spread = views([0, 0, 0, 0]), views([1000, 999, 998, 0])
    for leads, owner in OWNERS.items():
        assert_alike(owner, ties[leads], spread[leads])
