"""Lloyd's k-means with each centre in the affine hull of the landmarks that are near it.

One set of landmark features cannot resolve fine clusters inside groups that lie far apart. Here all
values are separations, -‖φ(x) - φ(z)‖² / 2, and each centre is measured from a landmark of its own.
"""

import numpy as np
from scipy import sparse

from kernelnb.engine import threads
from kernelnb.engine.operators.gram import Gram
from kernelnb.solvers.kmeans import tuning
from kernelnb.solvers.kmeans.lloyd import Clustering

# Landmarks beyond this many times a cluster's squared width would bring it their rounding.
_REACH = 1e6
# Among landmarks at unit distances, directions below this fraction of the largest are rounding.
_LEAST_EIGENVALUE = 1e-9


class _Hull:
    """The affine hull of the landmarks near `origin`, for rows with these mean separations."""

    def __init__(self, among: np.ndarray, origin: int, means: np.ndarray) -> None:
        squares = -2 * among[origin]
        near = np.argsort(squares, kind="stable")[: tuning.MOST_LOCAL_LANDMARKS]
        near = near[(squares[near] > 0) & (squares[near] <= -2 * _REACH * means[origin])]
        self.origin, self.near, self.to_origin = origin, near, among[origin, near]
        products = among[np.ix_(near, near)] - self.to_origin - self.to_origin[:, None]
        scales = np.sqrt(np.outer(squares[near], squares[near]))
        self.inverse = np.linalg.pinv(products / scales, _LEAST_EIGENVALUE, hermitian=True) / scales

    def project(self, means: np.ndarray) -> np.ndarray:
        """The coefficients of the point nearest to rows with these mean separations."""
        steps = self.inverse @ (means[self.near] - means[self.origin] - self.to_origin)
        coefficients = np.zeros(len(means))
        coefficients[self.near], coefficients[self.origin] = steps, 1 - steps.sum()
        return coefficients


def in_turn(labels: np.ndarray, count: int) -> np.ndarray:
    """`count` positions: the first of each label, then the second of each, and so on."""
    order = np.argsort(labels, kind="stable")
    turns = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return order[np.argsort(turns, kind="stable")[:count]]


def local_lloyd(
    gram: Gram,
    among: np.ndarray,
    means: np.ndarray,
    weights: np.ndarray,
    max_steps: int,
    tol: float,
) -> tuple[Clustering, np.ndarray]:
    """The clustering, and a column of landmark coefficients for each centre.

    `gram` holds the separations of rows from landmarks, and `among` those between landmarks.
    `means` has a row for each starting cluster: its members' mean separation from each landmark.
    """
    hulls = [_Hull(among, int(row.argmax()), row) for row in means]
    labels, inertia, means = np.full(len(weights), -1), np.inf, means.copy()
    for step in range(1, max_steps + 1):
        centres = np.array([hull.project(row) for hull, row in zip(hulls, means, strict=True)]).T
        norms = np.einsum("ic,ic->c", centres, among @ centres)
        members, before, inertia, sums = labels.copy(), inertia, 0.0, np.zeros(means.shape)
        for band in threads.spans(len(weights), 1 + tuning.LOCAL_VALUES_AT_ONCE // len(among)):
            block = gram.block(band)
            squares = norms - 2 * block @ centres
            labels[band] = squares.argmin(axis=1)
            inertia += weights[band] @ squares.min(axis=1).clip(0)
            places = labels[band], np.arange(len(block))
            sums += sparse.csr_array((weights[band], places), (len(means), len(block))) @ block
        masses = np.bincount(labels, weights, len(means))
        np.divide(sums, masses[:, None], out=means, where=masses[:, None] > 0)
        if step > 1 and ((labels == members).all() or before - inertia <= tol * before):
            break
    return Clustering(labels, labels, sums, masses, norms, float(inertia), step), centres
