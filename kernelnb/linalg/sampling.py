"""Priority sampling (Duffield, Lund and Thorup, 2007): a few rows that stand for all.

Unlike a uniform sample, it holds every row whose share is large.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kernelnb.engine import threads

_ROWS_AT_ONCE = 1 << 14


class Sample(NamedTuple):
    """Rows, and the chance that each had. Σ value / chance estimates a sum over all rows."""

    rows: np.ndarray
    chances: np.ndarray

    @classmethod
    def certain(cls, rows: np.ndarray) -> Sample:
        return cls(rows, np.ones(len(rows)))

    def including(self, other: Sample) -> Sample:
        """The sorted rows of both. One that is in both has its chance in `other`."""
        rows, firsts = np.unique(np.concatenate([other.rows, self.rows]), return_index=True)
        return Sample(rows, np.concatenate([other.chances, self.chances])[firsts])


def largest(values: np.ndarray, count: int) -> np.ndarray:
    """The sorted places of the `count` largest values, or of fewer if fewer are positive."""
    if np.count_nonzero(values) <= count:
        return np.flatnonzero(values)
    best = np.zeros(0, np.int64)
    for part in threads.spans(len(values), max(count, _ROWS_AT_ONCE)):
        rows = np.concatenate([best, np.arange(part.start, part.stop)])
        best = rows[values[rows].argpartition(-count)[-count:]]
    return np.sort(best)


def priority_sample(shares: np.ndarray, count: int, random: np.random.Generator) -> Sample:
    """Up to `count` sorted rows, with chances in proportion to their shares but at most 1."""
    if np.count_nonzero(shares) <= count:
        return Sample.certain(np.flatnonzero(shares))
    priorities = random.uniform(np.finfo(float).eps, 1, len(shares))
    np.divide(shares, priorities, out=priorities)
    rows = largest(priorities, count + 1)
    threshold = priorities[rows[last := priorities[rows].argmin()]]
    rows = np.delete(rows, last)
    chances = np.minimum(shares[rows] / threshold, 1)
    # Calibrated, so that the sample gets the sum of the shares right. That takes out much noise.
    if drawn := np.count_nonzero(chances < 1):
        chances[chances < 1] *= drawn * threshold / shares.sum(where=shares < threshold)
    return Sample(rows, chances)


def in_proportion(values: np.ndarray, factors: np.ndarray | float = 1.0) -> np.ndarray:
    """Non-negative products as shares of their sum, which need not be finite. Zeros stay zeros."""
    shares = values * factors
    shares /= shares.max() or 1.0
    shares /= shares.sum() or 1.0
    return shares
