"""Fisher's discriminants by ridge regression on the classes (Hastie, Buja and Tibshirani, 1995).

Whether the penalty is added to the total scatter or to that within classes, the directions are the
same. They lie in the span of the ridge solutions, where one small eigenproblem finds them.
"""

from typing import NamedTuple

import numpy as np

_EPSILON = float(np.finfo(np.float64).eps)


class Discriminants(NamedTuple):
    """A column for each, strongest first. Their values are `ridge values @ axes - means`."""

    axes: np.ndarray
    means: np.ndarray
    centroids: np.ndarray


def contrasts(masses: np.ndarray) -> np.ndarray:
    """Each class's targets. Over the training rows, the columns are centred and orthonormal."""
    roots = np.sqrt(masses)[:, None]
    return np.linalg.qr(roots, "complete")[0][:, 1:] / roots


def _axes(between: np.ndarray, within: np.ndarray, noise: float) -> np.ndarray:
    """Generalised eigenvectors of unit `within`, but for those whose scatter is only `noise`."""
    totals, axes = np.linalg.eigh(within + between)
    kept = totals > 1e-10 * max(totals[-1], 0) + noise
    axes = axes[:, kept] / np.sqrt(totals[kept])
    within_ratios, rotation = np.linalg.eigh(axes.T @ within @ axes)
    return axes @ rotation / np.sqrt(np.maximum(within_ratios, _EPSILON))


def discriminants(
    values: np.ndarray, penalties: np.ndarray, codes: np.ndarray, weights: np.ndarray, noise: float
) -> Discriminants:
    """From the ridge functions' values on rows with these class numbers and positive weights.

    `penalties` are α times the functions' inner products, and `noise` their relative rounding.
    """
    masses, means = np.bincount(codes, weights), np.average(values, 0, weights)
    values = values - means
    centroids = np.stack([np.bincount(codes, weights * each) / masses for each in values.T], axis=1)
    spread = values - centroids[codes]
    within = (spread.T * weights) @ spread + penalties
    noise = min(16 * max(noise, _EPSILON), 1e-4)
    axes = _axes((centroids.T * masses) @ centroids, (within + within.T) / 2, noise)
    axes *= np.sqrt(masses.sum())
    # The first class that is clearly away from the mean goes on the negative side.
    places = centroids @ axes
    first = (np.abs(places) >= 1e-3 * np.abs(places).max(axis=0)).argmax(axis=0)
    axes *= np.where(places[first, np.arange(len(first))] > 0, -1, 1)
    return Discriminants(axes, means @ axes, centroids @ axes)
