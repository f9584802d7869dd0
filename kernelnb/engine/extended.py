"""Products with weights that have more digits than float64: a leading part, and a `tail`.

A sentinel row of 1e8 has squares of 1e16, so rounding a weight moves its value by about 1.
"""

from __future__ import annotations

import math

import numpy as np

from kernelnb.engine.operators.gram import require_finite

_EPSILON = np.finfo(np.float64).eps
# A plain product is accepted if cancellation leaves it this relative error.
ACCEPTED_ERROR = 1e-9


def _halves(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Dekker's split into two parts of 26 bits, whose products are exact."""
    scaled = values * (2.0**27 + 1)
    high = scaled - (scaled - values)
    return high, values - high


def _exact_dot(a: np.ndarray, b: np.ndarray, addend: float) -> float:
    """a · b + addend, with one rounding."""
    products = np.concatenate([x * z for x in _halves(a) for z in _halves(b)])
    return math.fsum([*require_finite(products).tolist(), addend])


def product(rows: np.ndarray, weights: np.ndarray, tail: np.ndarray | None = None) -> np.ndarray:
    """rows @ (weights + tail)."""
    with np.errstate(all="ignore"):
        values = require_finite(rows @ weights)
        if tail is None:
            return values
        rounding, small = _EPSILON * (np.abs(rows) @ np.abs(weights)), rows @ tail
        values += small
        for place in map(tuple, np.argwhere(rounding > ACCEPTED_ERROR * np.abs(values))):
            values[place] = _exact_dot(rows[place[0]], weights[:, *place[1:]], small[place])
    return values


def combined(
    weights: np.ndarray, tail: np.ndarray | None, matrix: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None]:
    """(weights + tail) @ matrix, as a leading part and a tail."""
    leading = weights @ matrix
    if tail is None:
        return leading, None
    lost = np.empty(leading.shape)
    for row, column in np.ndindex(leading.shape):
        lost[row, column] = _exact_dot(weights[row], matrix[:, column], -leading[row, column])
    return leading, lost + tail @ matrix
