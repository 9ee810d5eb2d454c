"""Arithmetic on garbled words. A word's bits lie along the first axis, lowest first.

The other axes are independent lanes, which go through each layer of gates together.
"""

import numpy as np

from dpparty.crypto.garbling import Gates, Wires


def add(gates: Gates, first: Wires, second: Wires) -> Wires:
    """The sum modulo 2^width. One AND a bit (Kolesnikov, Sadeghi and Schneider, 2009)."""
    total = first ^ second
    carry = np.zeros_like(total[0])
    for place in range(1, len(total)):
        carry = _majority(gates, first[place - 1], second[place - 1], carry)
        total[place] ^= carry
    return total


def subtract(gates: Gates, first: Wires, second: Wires) -> Wires:
    """The difference modulo 2^width."""
    return gates.invert(add(gates, gates.invert(first), second))


def less(gates: Gates, first: Wires, second: Wires) -> Wires:
    """One wire: `first < second`, the carry out of NOT first + second."""
    carry: Wires = np.zeros_like(first[0])
    for own, other in zip(gates.invert(first), second, strict=True):
        carry = _majority(gates, own, other, carry)
    return carry


def choose(gates: Gates, condition: Wires, if_true: Wires, if_false: Wires) -> Wires:
    return if_false ^ gates.both(if_true ^ if_false, condition)


def largest(gates: Gates, words: Wires) -> Wires:
    """The largest word along the second axis, which is kept, with length one."""
    while (half := words.shape[1] // 2) > 0:
        first, second = words[:, :half], words[:, half : 2 * half]
        winners = choose(gates, less(gates, first, second), second, first)
        words = np.concatenate((winners, words[:, 2 * half :]), axis=1)
    return words


def saturate(gates: Gates, word: Wires, width: int) -> Wires:
    """`min(word, 2^width - 1)`, for a word wider than that."""
    fits = gates.invert(word[width:])
    while (half := len(fits) // 2) > 0:
        fits = np.concatenate((gates.both(fits[:half], fits[half : 2 * half]), fits[2 * half :]))
    return gates.invert(gates.both(gates.invert(word[:width]), fits[0]))


def scale(gates: Gates, word: Wires, fraction: Wires) -> Wires:
    """`⌊word·fraction / 2^len(fraction)⌋`, exactly, by carry-save long multiplication."""
    shape = (len(fraction), len(word), *fraction.shape[1:])
    products = gates.both(np.broadcast_to(word, shape), fraction[:, np.newaxis])
    total, carries = np.zeros_like(products[0]), np.zeros_like(products[0])
    for product in products:
        sums = total ^ carries ^ product
        carries = _majority(gates, total, carries, product)
        total[:-1] = sums[1:]  # halve: the lowest bit is final, and falls below the point
    return add(gates, total, carries)


def _majority(gates: Gates, first: Wires, second: Wires, third: Wires) -> Wires:
    return third ^ gates.both(first ^ third, second ^ third)
