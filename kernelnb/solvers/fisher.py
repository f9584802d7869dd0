"""Fisher's discriminants by ridge regression on the classes (Hastie, Buja and Tibshirani, 1995).

Whether the penalty is added to the total scatter or to that within classes, the directions are the
same. They lie in the span of the ridge solutions, where one small eigenproblem finds them.
"""

from typing import NamedTuple

import numpy as np

from kernelnb.engine.gram import Gram
from kernelnb.solvers.conjugate import Report
from kernelnb.solvers.keeping import for_reuse
from kernelnb.solvers.operators import select
from kernelnb.solvers.ridge import Settings, solve_ridge

_EPSILON = float(np.finfo(np.float64).eps)


class Discriminants(NamedTuple):
    """A column for each, strongest first. Their values are `K @ coefficients - means`."""

    coefficients: np.ndarray
    means: np.ndarray
    centroids: np.ndarray
    converged: bool


def _contrasts(masses: np.ndarray) -> np.ndarray:
    """Each class's targets. Over the training rows, the columns are centred and orthonormal."""
    roots = np.sqrt(masses)[:, None]
    return np.linalg.qr(roots, "complete")[0][:, 1:] / roots


def _axes(between: np.ndarray, within: np.ndarray, noise: float) -> np.ndarray:
    """Generalised eigenvectors of unit `within`, but for those whose scatter is only `noise`."""
    totals, axes = np.linalg.eigh(within + between)
    kept = totals > 1e-10 * max(totals[-1], 0) + noise
    axes = axes[:, kept] / np.sqrt(totals[kept])
    shares, rotation = np.linalg.eigh(axes.T @ within @ axes)
    return axes @ rotation / np.sqrt(np.maximum(shares, _EPSILON))


def discriminants(
    gram: Gram,
    rows: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray,
    alpha: float,
    report: Report,
) -> Discriminants:
    """Of the sorted `rows`, which have these class numbers and positive weights."""
    masses, subset = np.bincount(codes, weights), select(gram, rows)
    if gram.is_costly:
        gram = subset = for_reuse(subset)
        rows = np.arange(len(rows))
    fit = solve_ridge(
        subset, _contrasts(masses)[codes], weights, alpha, True, Settings(report=report)
    )
    values = gram.matvec(fit.coefficients, rows, rows)
    means = np.average(values, 0, weights)
    values -= means
    centroids = np.stack([np.bincount(codes, weights * each) / masses for each in values.T], axis=1)
    spread = values - centroids[codes]
    within = (spread.T * weights) @ spread + alpha * fit.coefficients.T @ values
    noise = min(16 * _EPSILON * (weights @ np.abs(subset.diag())) / alpha, 1e-4)
    axes = _axes((centroids.T * masses) @ centroids, (within + within.T) / 2, noise)
    axes *= np.sqrt(masses.sum())
    # The first class that is clearly away from the mean goes on the negative side.
    places = centroids @ axes
    first = (np.abs(places) >= 1e-3 * np.abs(places).max(axis=0)).argmax(axis=0)
    axes *= np.where(places[first, np.arange(len(first))] > 0, -1, 1)
    return Discriminants(fit.coefficients @ axes, means @ axes, centroids @ axes, fit.converged)
