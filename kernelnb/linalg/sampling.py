"""Priority sampling (Duffield, Lund and Thorup, 2007): a few rows that stand for all.

Unlike a uniform sample, it holds every row whose score is large.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kernelnb.engine import threads
from kernelnb.linalg import tuning


class Sample(NamedTuple):
    """Rows, and their inclusion probabilities p. Σ value / p estimates a sum over all rows."""

    rows: np.ndarray
    probabilities: np.ndarray

    @classmethod
    def certain(cls, rows: np.ndarray) -> Sample:
        return cls(rows, np.ones(len(rows)))

    def including(self, other: Sample) -> Sample:
        """The sorted rows of both. One that is in both has its probability in `other`."""
        rows, firsts = np.unique(np.concatenate([other.rows, self.rows]), return_index=True)
        return Sample(rows, np.concatenate([other.probabilities, self.probabilities])[firsts])


def largest(values: np.ndarray, count: int) -> np.ndarray:
    """The sorted places of the `count` largest values, or of fewer if fewer are positive."""
    if np.count_nonzero(values) <= count:
        return np.flatnonzero(values)
    best = np.zeros(0, np.int64)
    for part in threads.spans(len(values), max(count, tuning.ROWS_RANKED_AT_ONCE)):
        rows = np.concatenate([best, np.arange(part.start, part.stop)])
        best = rows[values[rows].argpartition(-count)[-count:]]
    return np.sort(best)


def priority_sample(scores: np.ndarray, count: int, random: np.random.Generator) -> Sample:
    """Up to `count` sorted rows, each included with a probability in proportion to its score."""
    if np.count_nonzero(scores) <= count:
        return Sample.certain(np.flatnonzero(scores))
    priorities = random.uniform(np.finfo(float).eps, 1, len(scores))
    np.divide(scores, priorities, out=priorities)
    rows = largest(priorities, count + 1)
    threshold = priorities[rows[last := priorities[rows].argmin()]]
    rows = np.delete(rows, last)
    probabilities = np.minimum(scores[rows] / threshold, 1)
    # Calibrated, so that the sample gets the sum of the scores right. That takes out much noise.
    if drawn := np.count_nonzero(probabilities < 1):
        probabilities[probabilities < 1] *= drawn * threshold / scores.sum(where=scores < threshold)
    return Sample(rows, probabilities)


def in_proportion(values: np.ndarray, factors: np.ndarray | float = 1.0) -> np.ndarray:
    """`values * factors`, scaled to sum to 1 without overflow. All zeros stay zeros."""
    scores = values * factors
    scores /= scores.max() or 1.0
    scores /= scores.sum() or 1.0
    return scores
