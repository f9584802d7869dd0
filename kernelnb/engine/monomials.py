"""All products of some number of columns, built one degree at a time."""

import math

import numpy as np

from kernelnb.engine import threads
from kernelnb.engine.jit import compiled

_VALUES_PER_TASK = 1 << 19


@compiled
def _count_repeats(tails: np.ndarray, repeats: np.ndarray, counts: np.ndarray) -> None:
    """The first of a variable's monomials are those that have it more than once."""
    start = 0
    for i in range(len(tails)):
        for j in range(tails[i] - (tails[i + 1] if i + 1 < len(tails) else 0)):
            counts[start + j] += repeats[len(repeats) - tails[i] + j]
        start += tails[i]


@compiled
def _multiply_tails(
    base: np.ndarray, layer: np.ndarray, tails: np.ndarray, factors: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(out)):
        start = 0
        for i in range(len(tails)):
            value, tail = base[row, i], layer[row, layer.shape[1] - tails[i] :]
            target, own = out[row, start:], factors[start:]
            for j in range(len(tail)):
                target[j] = value * tail[j] * own[j]
            start += tails[i]


def next_degree(
    base: np.ndarray, layer: np.ndarray, repeats: np.ndarray, degree: int, weighs: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """The monomials of `degree` in dictionary order, from those of one degree less.

    `repeats` is the exponent of each monomial's first variable. If it `weighs`, its root divides.
    """
    base, layer = (np.require(each, np.float64, ["C", "W"]) for each in (base, layer))
    width = base.shape[1]
    # Variable i multiplies the monomials with no earlier variable, which are the last tails[i].
    tails = np.array([math.comb(width - i + degree - 2, degree - 1) for i in range(width)], "i8")
    _count_repeats(tails, repeats, counts := np.ones(tails.sum()))
    result = np.empty((len(base), len(counts)))
    factors = 1 / np.sqrt(counts) if weighs else np.ones(len(counts))
    threads.run(
        lambda rows: _multiply_tails(base[rows], layer[rows], tails, factors, result[rows]),
        threads.spans(len(base), 1 + _VALUES_PER_TASK // len(counts)),
    )
    return result, counts
