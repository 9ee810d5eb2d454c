"""The law of a draw, worked out in fractions from a plan's integers, with no cryptography."""

from fractions import Fraction


def exponent(plan, gap):
    return min(plan.multiplier * gap, (32 << plan.fraction_bits) - 1)


def weight_and_chance(plan, t):
    step, remainder = divmod(t >> plan.dropped_bits, 1 << plan.remainder_bits)
    taylor = sum(c * remainder**j for j, c in enumerate(plan.taylor))
    return plan.proposal[step], Fraction(taylor, 2**plan.taylor_bits)


def exact_law(plan, scores):
    pairs = [weight_and_chance(plan, exponent(plan, max(scores) - score)) for score in scores]
    total, outcomes = sum(w for w, _ in pairs), 2 ** plan.random_bits(len(scores))
    # ⌊R·total/2^ℓ⌋ < z for exactly ⌈z·2^ℓ/total⌉ values of R.
    proposed, running, below = [], 0, 0
    for weight, _ in pairs:
        running += weight
        previous, below = below, -(-running * outcomes // total)
        proposed.append(Fraction(below - previous, outcomes))
    accepted = [p * chance for p, (_, chance) in zip(proposed, pairs, strict=True)]
    rejected = 1 - sum(accepted)
    reached = [rejected**trial for trial in range(plan.trials)]
    return [
        a * sum(reached[:-1]) + p * reached[-1] for a, p in zip(accepted, proposed, strict=True)
    ]
