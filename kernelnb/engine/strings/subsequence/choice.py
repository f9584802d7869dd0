"""Choosing among the subsequence algorithms by their estimated costs."""

import numpy as np

from kernelnb.engine.memory import memory_limit
from kernelnb.engine.strings.sequences import Sequences
from kernelnb.engine.strings.subsequence import costs
from kernelnb.engine.strings.subsequence.jobs import PairwiseGram
from kernelnb.engine.strings.subsequence.matches import MatchesGram
from kernelnb.engine.strings.subsequence.recursion import RecursionGram
from kernelnb.engine.strings.subsequence.weights import Weights


def pairwise(x: Sequences, z: Sequences, weights: Weights, seed: float) -> PairwiseGram:
    options: list[PairwiseGram] = [MatchesGram(x, z, weights, seed)]
    if weights.growth_bits(max(x.longest, z.longest)) > costs.LEAST_GROWTH_BITS:
        options.append(RecursionGram(x, z, weights, seed))
    return min(options, key=lambda gram: gram.cost)


def room_for_features(rows_held: int) -> float:
    return costs.FEATURE_MEMORY_FRACTION * memory_limit() / (8 * rows_held)


def best_alphabet(
    lengths: tuple[int, ...],
    work: costs.Work,
    rows_held: int,
    leftover: np.ndarray,
    sliced: bool = False,
) -> tuple[int, float]:
    """How many of the commonest symbols get explicit features, 0 if none should, and the cost.

    `leftover[size]` is the cost of the pairs that an alphabet of that size does not cover.
    """
    room = room_for_features(rows_held)
    if not sliced:  # most of a vocabulary of words can be ruled out at once
        leftover = leftover[: int(room ** (1 / lengths[-1])) + 2]
    sizes = np.arange(1.0, len(leftover))
    with np.errstate(over="ignore", invalid="ignore"):
        fits = costs.feature_count(lengths, sizes, sliced) <= room
        explicit = np.where(fits, costs.explicit(lengths, sizes, work, sliced), np.inf)
    totals = np.append(0, explicit) + leftover
    return int(totals.argmin()), totals.min()


def beyond(needs: np.ndarray, amounts: np.ndarray, largest: int) -> np.ndarray:
    """For each alphabet size up to `largest`, the total amount of the rows that need more."""
    return np.append(np.bincount(needs, amounts, largest + 1)[:0:-1].cumsum()[::-1], 0)
