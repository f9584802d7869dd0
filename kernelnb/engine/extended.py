"""Products with weights that have more digits than float64: a leading part, and a `tail`.

A sentinel row of 1e8 has squares of 1e16, so rounding a weight moves its value by about 1.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from kernelnb.engine.jit import compiled, subroutine
from kernelnb.engine.operators.gram import require_finite

_EPSILON = np.finfo(np.float64).eps
# The relative error of a product with a tail, with room for the tail's own rounding.
ERROR_WITH_TAIL = 1e-9
# Predictions take more digits if rounding would move them by this share of their range.
_NOTICEABLE = 1e-11


def halves(values: Any) -> tuple[Any, Any]:
    """Dekker's split into two parts of 26 bits, whose products are exact."""
    scaled = values * (2.0**27 + 1)
    high = scaled - (scaled - values)
    return high, values - high


_halves = subroutine(halves)


@subroutine
def _two_sum(a: float, b: float) -> tuple[float, float]:
    """Knuth's a + b, and what rounding took from it."""
    total = a + b
    share = total - a
    return total, (a - (total - share)) + (b - share)


@compiled
def _add_products(columns: np.ndarray, weights: np.ndarray, sums: np.ndarray) -> None:
    """Add columns.T @ weights to the first of three rows of ever smaller digits."""
    high, middle, low = sums[0], sums[1], sums[2]
    for k in range(len(columns)):
        column, weight = columns[k], weights[k]
        c, d = _halves(weight)
        for i in range(len(column)):
            (a, b), term = _halves(column[i]), column[i] * weight
            high[i], lost = _two_sum(high[i], term)
            partial, first = _two_sum(middle[i], lost)
            middle[i], second = _two_sum(partial, ((a * c - term) + a * d + b * c) + b * d)
            low[i] += first + second


def _accurate(rows: np.ndarray, weights: np.ndarray, addend: np.ndarray) -> np.ndarray:
    """rows @ weights + addend, as if in three times the precision."""
    columns, each = (
        np.require(matrix.T, np.float64, ["C", "W"])
        for matrix in (rows, weights.reshape(len(weights), -1))
    )
    sums = np.zeros((len(each), 3, len(rows)))
    sums[:, 0] = addend.reshape(len(rows), len(each)).T
    for own_weights, own_sums in zip(each, sums, strict=True):
        _add_products(columns, own_weights, own_sums)
    return require_finite((sums[:, 0] + sums[:, 1] + sums[:, 2]).T.reshape(addend.shape))


def rounding_shows(terms: np.ndarray | float, scale: np.ndarray | float) -> np.ndarray:
    """Whether it does in a sum of terms of this total size, among values that differ by `scale`."""
    return np.logical_and(_EPSILON * terms > _NOTICEABLE * scale, scale > 0)


def cancels(rows: np.ndarray, weights: np.ndarray) -> bool:
    """Whether rounding shows in the plain product, so that the weights should have a tail."""
    with np.errstate(all="ignore"):
        terms, spread = abs(rows) @ abs(weights), np.ptp(rows @ weights, axis=0)
        return bool(rounding_shows(terms, spread).any())


def product(rows: np.ndarray, weights: np.ndarray, tail: np.ndarray | None = None) -> np.ndarray:
    """rows @ (weights + tail). With a tail, the sum is rounded once."""
    with np.errstate(all="ignore"):
        if tail is None:
            return require_finite(rows @ weights)
        return _accurate(rows, weights, rows @ tail)


def combined(
    weights: np.ndarray, tail: np.ndarray | None, matrix: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None]:
    """(weights + tail) @ matrix, as a leading part and a tail."""
    if tail is None:
        return weights @ matrix, None
    leading = product(weights, matrix, np.zeros(matrix.shape))
    return leading, _accurate(weights, matrix, -leading) + tail @ matrix
