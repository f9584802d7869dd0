"""The rows that k-means starts from: greedy k-means++ (Arthur and Vassilvitskii, 2007)."""

import math

import numpy as np

from kernelnb.engine.operators.gram import Gram
from kernelnb.solvers.kmeans import tuning

# Sums that differ by less are equal but for rounding, and the first of them wins.
_TIE = 1e-10


def first_least(values: np.ndarray) -> np.ndarray:
    """argmin along the last axis, which rounding cannot sway."""
    least = values.min(axis=-1, keepdims=True)
    return (values <= least + _TIE * np.abs(least)).argmax(axis=-1)


def _by_value(gram: Gram, diagonal: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The rows that count; if they are few, in order of distance from their mean.

    The same draws then pick the same points when rows are shuffled, or repeated for weights.
    """
    rows = np.flatnonzero(weights)
    if len(rows) > tuning.MOST_ROWS_TO_ORDER:
        return rows
    to_mean = gram.matvec(weights[rows] / weights.sum(), rows, rows)
    return rows[np.argsort(diagonal[rows] - 2 * to_mean, kind="stable")]


def draw_seeds(
    gram: Gram, unique: np.ndarray, weights: np.ndarray, draws: np.ndarray, spread: bool
) -> np.ndarray:
    """Distinct rows for each run and cluster, from uniform `draws` of [run, cluster, trial].

    A row's probability is its weight, times its squared distance from earlier seeds if `spread`.
    `unique` is as in `lloyd.Space`.
    """
    diagonal = gram.diag() + unique
    (runs, count, _), rows = draws.shape, _by_value(gram, diagonal, weights)
    diagonal, weights, each = diagonal[rows], weights[rows], np.arange(runs)
    seeds, unused = np.zeros((runs, count), np.int64), np.tile(weights, (runs, 1))
    squares = np.full(unused.shape, np.inf)
    for cluster in range(count):
        is_greedy = spread and cluster > 0
        trials = draws[:, cluster, : None if is_greedy else 1]
        picks = np.empty(trials.shape, np.int64)
        for run in each:
            probabilities = unused[run] * squares[run] if is_greedy else unused[run]
            ends = np.cumsum(probabilities if probabilities.any() else unused[run])
            picks[run] = ends.searchsorted(trials[run] * ends[-1], "right")
        best = np.zeros(runs, np.int64)
        if spread:
            after = gram.block(rows[picks.ravel()], rows).reshape(*picks.shape, -1)
            after *= -2
            after += diagonal
            after += diagonal[picks][..., None]
            np.put_along_axis(after, picks[..., None], 0, axis=2)
            np.clip(after, 0, squares[:, None], out=after)
            best = first_least(np.einsum("rtj,j->rt", after, weights))
            squares = after[each, best]
        seeds[:, cluster] = picks[each, best]
        unused[each, seeds[:, cluster]] = 0
    return rows[seeds]


def trials_per_seed(count: int) -> int:
    return 2 + int(math.log(count))
