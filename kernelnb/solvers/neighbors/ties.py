"""Nearest columns among those whose squared distances are equal but for rounding.

Two columns are compared by the sum, over the kernel's terms, of the difference that each makes. A
term that ties then adds exactly 0, and the others are scaled by their largest exponential.
"""

import math
from typing import NamedTuple

import numpy as np

from kernelnb.engine import threads
from kernelnb.engine.jit import compiled, subroutine
from kernelnb.engine.operators.gram import Gram
from kernelnb.engine.operators.wrappers import results_of
from kernelnb.solvers.neighbors import tuning

# Squared distances that differ by a larger fraction than this are in their true order.
_ROUNDING = 1e-11


class Term(NamedTuple):
    """The kernel `factor` exp(-`exponent`), its squared distances, and each column's k(z, z)."""

    squares: Gram
    factor: Gram
    exponent: Gram
    diagonal: np.ndarray


def in_doubt(squares: np.ndarray) -> np.ndarray:
    """The rows in which two sorted values are too close to trust their order."""
    return np.flatnonzero((np.diff(squares) <= _ROUNDING * np.abs(squares[:, 1:])).any(axis=1))


@subroutine
def _scaled_sum(total: float, scale: float, value: float, exponent: float) -> tuple[float, float]:
    """total exp(-scale) + value exp(-exponent), in the same form."""
    if value == 0:
        return total, scale
    if total == 0:
        return value, exponent
    if exponent < scale:
        return total * math.exp(exponent - scale) + value, exponent
    return total + value * math.exp(scale - exponent), scale


@subroutine
def _is_nearer(values: np.ndarray, diagonals: np.ndarray, row: int, a: int, b: int) -> bool:
    """`values` is indexed [operator, row, column]: three for each term, then the last resort."""
    total, scale = 0.0, 0.0
    for term in range(len(diagonals)):
        square_a, square_b = values[3 * term, row, a], values[3 * term, row, b]
        factor_a, factor_b = values[3 * term + 1, row, a], values[3 * term + 1, row, b]
        exponent_a, exponent_b = values[3 * term + 2, row, a], values[3 * term + 2, row, b]
        least, own = min(exponent_a, exponent_b), diagonals[term, a] - diagonals[term, b]
        size = max(abs(factor_a), abs(factor_b)) * (math.exp(-least) if least < 700 else 0.0)
        # Of the two ways to the same difference, the one with smaller operands rounds less.
        if max(abs(square_a), abs(square_b)) < size + abs(own):
            total, scale = _scaled_sum(total, scale, square_a - square_b, 0.0)
            continue
        drop = math.exp(-abs(exponent_a - exponent_b))
        gain = factor_a - factor_b * drop if exponent_a == least else factor_a * drop - factor_b
        total, scale = _scaled_sum(total, scale, own, 0.0)
        total, scale = _scaled_sum(total, scale, -2 * gain, least)
    last = len(values) - 1
    return total < 0 or (total == 0 and values[last, row, a] < values[last, row, b])


@compiled
def _select(
    is_candidate: np.ndarray, values: np.ndarray, diagonals: np.ndarray, out: np.ndarray
) -> None:
    """Insertion keeps each row of `out` in order, with the earlier of equal columns first."""
    count = out.shape[1]
    for row in range(len(out)):
        filled = 0
        for column in range(is_candidate.shape[1]):
            if not is_candidate[row, column]:
                continue
            low, high = 0, filled
            while low < high:  # most columns lose to the farthest, so that one is tried first
                middle = high - 1 if high == filled else (low + high) // 2
                if _is_nearer(values, diagonals, row, column, out[row, middle]):
                    high = middle
                else:
                    low = middle + 1
            if low < count:
                filled = min(filled + 1, count)
                for place in range(filled - 1, low, -1):
                    out[row, place] = out[row, place - 1]
                out[row, low] = column


def nearest_by_terms(
    gram: Gram, terms: list[Term], last_resort: Gram, rows: np.ndarray, count: int
) -> np.ndarray:
    """These rows' `count` nearest columns, in order. The squared distances are -2 `gram`.

    Where all terms tie, the column with the lower `last_resort` is nearer, and then the earlier.
    """
    operators = [*(operator for term in terms for operator in term[:3]), last_resort]
    diagonals = np.array([term.diagonal for term in terms]).reshape(len(terms), gram.shape[1])

    def search(band: slice) -> np.ndarray:
        found = -2 * gram.block(rows[band])
        bound = np.partition(found, count - 1)[:, count - 1, None]
        is_candidate = found <= bound + _ROUNDING * np.abs(bound)
        columns = np.flatnonzero(is_candidate.any(axis=0))
        values = np.array([operator.block(rows[band], columns) for operator in operators])
        out = np.empty((len(found), count), np.int64)
        _select(is_candidate.take(columns, 1), values, diagonals.take(columns, 1), out)
        return columns[out]

    height = min(tuning.TIE_ROWS, 1 + tuning.TIE_VALUES // (len(operators) * gram.shape[1]))
    return np.concatenate(list(results_of(gram, search, threads.spans(len(rows), height))))
