"""From statistics under permutations to a p-value, for one kernel or several."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kernelnb.engine.operators.gram import require_finite

# Statistics tie within this share of the terms that they are summed from, or of their own spread.
_OF_TERMS, _OF_SPREAD = 1e-14, 1e-10


class Statistics(NamedTuple):
    """`values` begins with the observed one. `size` is that of the terms that cancel in them."""

    values: np.ndarray
    size: float


def _standing(statistics: Statistics) -> tuple[np.ndarray, np.ndarray]:
    """For each value, how many are at least as large, and its standard score."""
    values = require_finite(statistics.values)
    deviations = values - values.mean()
    spread = np.abs(deviations).mean()
    tolerance = _OF_TERMS * statistics.size + _OF_SPREAD * spread
    counts = len(values) - np.sort(values).searchsorted(values - tolerance)
    return counts, np.zeros(len(values)) if spread <= tolerance else deviations / spread


def _excess(statistics: Statistics) -> float:
    """The observed value's score among the others alone. Among all, strong evidence saturates."""
    deviations = statistics.values - statistics.values[1:].mean()
    spread = max(np.abs(deviations[1:]).mean(), _OF_TERMS * statistics.size)
    return float(deviations[0] / spread) if spread else 0.0


def significance(each: Sequence[Statistics]) -> tuple[float, int]:
    """The p-value over all kernels, and the number of the one with the strongest evidence.

    A permutation's evidence is its least p-value among the kernels, with ties broken by its highest
    standard score. All permutations are judged alike, so the level is exact.
    """
    counts, scores = map(np.array, zip(*map(_standing, each), strict=True))
    if len(each) == 1:
        return float(counts[0, 0] / counts.shape[1]), 0
    least, highest = counts.min(axis=0), scores.max(axis=0)
    is_as_strong = (least < least[0]) | ((least == least[0]) & (highest >= highest[0] - 1e-6))
    excess = np.where(counts[:, 0] == least[0], [*map(_excess, each)], -np.inf)
    return float(is_as_strong.mean()), int(np.isclose(excess, excess.max()).argmax())
