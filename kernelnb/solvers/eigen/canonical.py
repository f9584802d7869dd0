"""Penalised canonical correlations of two sets of features.

With the scatter matrices S + αI = L Lᵀ of each set and their cross product C, the pairs are the
singular vectors of L₁⁻¹ C L₂⁻ᵀ.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from kernelnb.engine import threads
from kernelnb.linalg import dense, panels, triangular
from kernelnb.solvers.eigen import full

_ROUNDING = 16 * float(np.finfo(np.float64).eps)
# A pair is found once its residual is this share of its singular value.
_RESIDUAL = 1e-11
_SPARE_VECTORS, _FEWEST_STEPS, _MOST_STEPS, _COLUMNS_PER_TASK = 4, 24, 60, 256


class Scatter(NamedTuple):
    """Of one set of features. Only the lower triangle of `matrix` counts."""

    matrix: np.ndarray
    mean: np.ndarray
    size: int

    def factor(self, alpha: float) -> np.ndarray:
        return dense.jittered_cholesky(lambda: self.matrix + alpha * np.eye(len(self.mean)))

    def standardised(self, weights: np.ndarray) -> np.ndarray:
        """Scaled to give a variance of 1, or 0 if they give only rounding."""
        terms = self.matrix.diagonal() @ weights**2
        squares = 2 * np.einsum("ij,ij->j", weights, np.tril(self.matrix) @ weights) - terms
        offsets = self.size * (_ROUNDING * np.abs(self.mean) @ np.abs(weights)) ** 2
        is_resolved = squares > _ROUNDING * terms + offsets
        return weights * np.sqrt((self.size - 1) / np.where(is_resolved, squares, np.inf))


class Pairs(NamedTuple):
    """For each set, the `weights` of its features and the `means` that those give."""

    correlations: np.ndarray
    weights: list[np.ndarray]
    means: list[np.ndarray]


@dataclasses.dataclass
class Sums:
    """Of both sets' features less their `origins`, which lie near the means so that little cancels.

    Those of different rows, about the same origins, can be added.
    """

    origins: Sequence[np.ndarray]
    size: int
    totals: list[np.ndarray]
    squares: list[np.ndarray]
    cross: np.ndarray

    def __add__(self, other: Sums) -> Sums:
        totals = [a + b for a, b in zip(self.totals, other.totals, strict=True)]
        squares = [a + b for a, b in zip(self.squares, other.squares, strict=True)]
        return Sums(self.origins, self.size + other.size, totals, squares, self.cross + other.cross)

    def centred(self) -> tuple[list[Scatter], np.ndarray]:
        """Each set's scatter, and the cross product."""
        size, totals = self.size, self.totals
        scatters = [
            Scatter(square - np.outer(total, total / size), origin + total / size, size)
            for square, total, origin in zip(self.squares, totals, self.origins, strict=True)
        ]
        return scatters, self.cross - np.outer(totals[0], totals[1] / size)


@threads.serial_blas()
def sums_of(blocks: Iterable[Sequence[np.ndarray]], origins: Sequence[np.ndarray]) -> Sums:
    """From both sets' features on each block of rows."""
    size, widths = 0, [len(each) for each in origins]
    totals, squares = [np.zeros(n) for n in widths], [np.zeros((n, n)) for n in widths]
    cross = np.zeros(widths)
    for block in blocks:
        x, y = (each - origin for each, origin in zip(block, origins, strict=True))
        for rows, total, square in zip((x, y), totals, squares, strict=True):
            total += rows.sum(axis=0)
            dense.add_gram(square, rows)

        def add(band: slice, x: np.ndarray = x, y: np.ndarray = y) -> None:
            panels.add_product(cross[band], x[:, band].T, y)

        threads.run(add, dense.bands_of(len(cross)))
        size += len(x)
    return Sums(origins, size, totals, squares, cross)


def _solved(lower: np.ndarray, b: np.ndarray, transposed: bool = False) -> np.ndarray:
    x = np.array(b, order="C")
    parts = threads.spans(x.shape[1], _COLUMNS_PER_TASK)
    threads.run(lambda part: triangular.solve_lower(lower, x[:, part], transposed), parts)
    return x


def _by_krylov(
    lowers: list[np.ndarray], cross: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray] | None:
    """The leading singular vectors by block Lanczos, unless their residuals stay large."""

    def times(matrix: np.ndarray, v: np.ndarray, outer: int) -> np.ndarray:
        return _solved(lowers[outer], matrix @ _solved(lowers[1 - outer], v, True))

    width = count + _SPARE_VECTORS
    basis, images = np.empty((cross.shape[1], 0)), np.empty((len(cross), 0))
    block = np.random.default_rng(0).normal(size=(len(basis), width))
    for _ in range(min(min(cross.shape) // (2 * width), _MOST_STEPS)):
        for _ in range(2):
            block = np.linalg.qr(block - basis @ (basis.T @ block))[0]
        basis, images = np.hstack([basis, block]), np.hstack([images, times(cross, block, 0)])
        right = full.descending_eigh(images.T @ images)[1][:, :width]
        left, values, turn = np.linalg.svd(images @ right, False)
        right = basis @ (right @ turn.T)
        block = times(cross.T, left, 1) - right * values
        if (np.linalg.norm(block, axis=0) < _RESIDUAL * values)[:count].all():
            return left[:, :count], right[:, :count]
    return None


def _singular_vectors(
    lowers: list[np.ndarray], cross: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    is_large = min(cross.shape) >= _FEWEST_STEPS * (count + _SPARE_VECTORS)
    if is_large and (found := _by_krylov(lowers, cross, count)):
        return found
    whitened = _solved(lowers[0], _solved(lowers[1], cross.T).T)
    left, _, right = dense.factorise(lambda a: np.linalg.svd(a, False), whitened)
    return left[:, :count], right[:count].T


@threads.serial_blas()
def canonical_pairs(sums: Sums, alpha: float, count: int) -> Pairs:
    """Pairs that the features lack are 0."""
    scatters, cross = sums.centred()
    del sums  # as large again
    lowers = [each.factor(alpha) for each in scatters]
    vectors = _singular_vectors(lowers, cross, count)
    x, y = (
        np.pad(scatter.standardised(_solved(lower, own, True)), ((0, 0), (0, count - own.shape[1])))
        for scatter, lower, own in zip(scatters, lowers, vectors, strict=True)
    )
    is_pair = x.any(axis=0) & y.any(axis=0)
    x, y = x * is_pair, y * is_pair
    correlations = np.einsum("ij,ij->j", x, cross @ y) / (scatters[0].size - 1)
    return Pairs(correlations.clip(0, 1), [x, y], [scatters[0].mean @ x, scatters[1].mean @ y])
