"""The share of a tank's fish that have lesions, with a 95% interval, from passages of unidentified fish."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

Z = 1.96
ASSUMED_STOCK = 30  # passages cannot tell a small tank from a large one, and only the small guess is safe for both
LEAST_REPEATS = 3
# Numbers of batches, with Student's t for a variance that is estimated from so many.
BATCHES = {4: 3.182, 8: 2.365, 20: 2.093}
LEAST_BATCH = 30  # passages; it must outlast a fish's visit


class Estimate(NamedTuple):
    share: float
    low: float
    high: float


class Tally(NamedTuple):
    """Of the reviewed passages with one verdict, how many had a lesion."""

    lesions: int
    reviewed: int


def prevalence(flags: Sequence[bool] | np.ndarray, stock: int | None = None) -> Estimate | None:
    """`flags` says, for each assessed passage in time order, whether it had a lesion. None if there are none.

    Passages are not independent, for two reasons, and each lowers the effective sample size:
    - A fish that lingers passes several times in a row. Batch means measure that. They cannot when cases are few, so
      at least LEAST_REPEATS passages count as one.
    - Some fish keep coming to the camera and others never do, which no number of passages averages out. With rates
      whose spread equals their mean, that adds the variance of a sample as large as the `stock`.
    """
    cases = np.asarray(flags, bool)
    count = len(cases)
    if not count:
        return None
    share, repeats = np.count_nonzero(cases) / count, float(LEAST_REPEATS)
    batches = max((number for number in BATCHES if number * LEAST_BATCH <= count), default=min(BATCHES))
    if 0 < share < 1 and count >= batches:
        edges = np.arange(batches + 1) * count // batches
        surplus = np.add.reduceat(cases, edges[:-1], dtype=np.int64) - share * np.diff(edges)
        variance = float(surplus @ surplus) * batches / (batches - 1) * (BATCHES[batches] / Z) ** 2
        repeats = max(repeats, variance / (count * share * (1 - share)))
    return wilson(float(share), 1 / (repeats / count + 1 / (stock or ASSUMED_STOCK)))


def corrected(
    flagged: Estimate, among_flagged: Tally, among_others: Tally, stock: int | None = None
) -> Estimate | None:
    """Prevalence by a person's review of random passages of each verdict. None until each verdict has been sampled.

    It is flagged x P(lesion | flagged) + (1 - flagged) x P(lesion | not flagged). The three intervals are combined
    by recovering a variance from each side of each (Zou and Donner's MOVER). Only the first allows for fish that
    keep coming, so what the verdicts leave unexplained adds the variance of a sample as large as the `stock`.
    """
    weights = flagged.share, 1 - flagged.share
    tallies = among_flagged, among_others
    if any(weight and not tally.reviewed for weight, tally in zip(weights, tallies, strict=True)):
        return None
    hits, misses = (
        wilson(lesions / reviewed, reviewed) if reviewed else Estimate(unseen, unseen, unseen)
        for (lesions, reviewed), unseen in zip(tallies, (1.0, 0.0), strict=True)
    )
    share = weights[0] * hits.share + weights[1] * misses.share
    terms = (hits.share - misses.share, flagged), (weights[0], hits), (weights[1], misses)
    moves = [sorted(slope * (end - term.share) for end in (term.low, term.high)) for slope, term in terms]
    unexplained = sum(weight * one.share * (1 - one.share) for weight, one in zip(weights, (hits, misses), strict=True))
    if unexplained:
        part = math.sqrt(unexplained / (share * (1 - share)))
        moves.append([part * (end - share) for end in wilson(share, stock or ASSUMED_STOCK)[1:]])
    down, up = (math.hypot(*side) for side in zip(*moves, strict=True))
    return Estimate(share, max(0.0, share - down), min(1.0, share + up))


def error_rates(flagged: float, among_flagged: Tally, among_others: Tally) -> tuple[Estimate, Estimate]:
    """The sensitivity and the false-alarm rate that a review implies, with the bounds of its two tallies."""
    hits, misses = (wilson(lesions / reviewed, reviewed) for lesions, reviewed in (among_flagged, among_others))

    def part(of_flagged: float, of_others: float) -> float:
        return flagged * of_flagged / ((flagged * of_flagged + (1 - flagged) * of_others) or 1)

    pairs = (hits.share, misses.share), (hits.low, misses.high), (hits.high, misses.low)
    sensitivity = [part(hit, miss) for hit, miss in pairs]
    usual, most, least = (part(1 - hit, 1 - miss) for hit, miss in pairs)
    return Estimate(*sensitivity), Estimate(usual, least, most)


def wilson(share: float, size: float) -> Estimate:
    """Wilson's score interval with continuity correction. `size` need not be whole."""

    def bound(sign: int) -> float:
        moved = share + sign / (2 * size)
        if not 0 < moved < 1:
            return float(sign > 0)
        spread = Z * math.sqrt(moved * (1 - moved) / size + (Z / (2 * size)) ** 2)
        return (moved + Z**2 / (2 * size) + sign * spread) / (1 + Z**2 / size)

    return Estimate(share, bound(-1), bound(1))
