"""Linear models on the kernel values against m landmarks, fitted in passes over the rows.

The unknowns are an (m + 1) x outputs array: the landmarks' coefficients β, then the intercepts.
A pass keeps nothing for any row, so blocks of rows may live anywhere and be computed again.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from kernelnb.engine import threads
from kernelnb.engine.gram import Gram, KernelOverflowError, require_finite
from kernelnb.engine.jit import compiled
from kernelnb.solvers import blas, dense
from kernelnb.solvers.conjugate import Operator, Solution, conjugate_gradients
from kernelnb.solvers.ridge import Fit, Settings
from kernelnb.solvers.symmetric import FLOPS_PER_CYCLE, FLOPS_PER_READ, results_of

_TILE_VALUES, _SKETCH_ROWS = 1 << 18, 2048


class Block(NamedTuple):
    """Some rows: their operator against the landmarks, and where they start among all rows."""

    gram: Gram
    y: np.ndarray
    weights: np.ndarray
    start: int


class Rows(Protocol):
    """All training rows."""

    size: int

    def total(self, function: Callable[[Block], np.ndarray]) -> np.ndarray:
        """The sum of a function over blocks that hold each row once."""


class Loss(Protocol):
    def gradient(
        self, scores: np.ndarray, y: np.ndarray, weights: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """The weighted sum of the rows' losses, and its derivative by each score."""

    def curvature(self, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """One second derivative for each row, to stand for all outputs."""


def _tile_height(gram: Gram) -> int:
    return min(max(_TILE_VALUES // gram.shape[1], 256), _SKETCH_ROWS)


def _scores(tile: np.ndarray, x: np.ndarray) -> np.ndarray:
    return tile @ x[:-1].astype(tile.dtype, copy=False) + x[-1]


def _roughly(block: Block, function: Callable[[Block], np.ndarray]) -> np.ndarray:
    with contextlib.suppress(KernelOverflowError), np.errstate(all="ignore"):
        return require_finite(function(block._replace(gram=block.gram.approximate())))
    return function(block)


def _gradient(block: Block, loss: Loss, x: np.ndarray) -> np.ndarray:
    """The gradient of the loss, flattened, and then its value. Each tile is evaluated once."""

    def of_tiles(parts: list[slice]) -> np.ndarray:
        total, tile = np.zeros(x.size + 1), None
        for part in parts:  # on Dask's workers, malloc would map fresh pages for each new tile
            threads.checkpoint()
            tile = block.gram.block(part, reuse=tile)
            value, slopes = loss.gradient(_scores(tile, x), block.y[part], block.weights[part])
            gradient = tile.T @ slopes.astype(tile.dtype, copy=False)
            total += np.concatenate([gradient.ravel(), slopes.sum(axis=0), [value]])
        return total

    tiles = threads.spans(len(block.weights), _tile_height(block.gram))
    runs = [tiles[run] for run in threads.spans(len(tiles), min(8, 1 + len(tiles) // 16))]
    return sum(results_of(block.gram, of_tiles, runs), np.zeros(x.size + 1))


@compiled
def _add_rows(
    tile: np.ndarray, factors: np.ndarray, order: np.ndarray, loads: np.ndarray, out: np.ndarray
) -> None:
    """Add each of factors * [tile, 1], in `order`, to the row of `out` that has had the least."""
    for i in order:
        lightest = 0
        for other in range(len(loads)):
            lightest = other if loads[other] < loads[lightest] else lightest
        row, target, factor = tile[i], out[lightest], factors[i]
        loads[lightest] += factor * factor
        for j in range(len(row)):
            target[j] += factor * row[j]
        target[len(row)] += factor


def moments(
    block: Block,
    curvature: Callable[[np.ndarray, np.ndarray], np.ndarray] = lambda tile, weights: weights,
    root: np.ndarray | None = None,
    merged: int = 1,
) -> np.ndarray:
    """The lower triangle of Σ h a aᵀ, for a = [k, 1] or, given the root L, a = [L⁻¹ k, 1].

    With `merged` above 1 it is an estimate, for that much less work: rows are first added up in
    groups with random signs (a CountSketch). Unlike a sample, that cannot miss a rare row.
    Groups are balanced by h, so the rows that matter most have one to themselves.
    """
    size, width = block.gram.shape[0], block.gram.shape[1] + 1
    height = _tile_height(block.gram)
    signs = np.random.default_rng(block.start).choice([-1.0, 1.0], size)

    def sketch_of(chunk: slice) -> np.ndarray:
        sketch = np.zeros((-(-(chunk.stop - chunk.start) // merged), width))

        def fill(part: slice) -> None:
            tile = None
            for own in threads.spans(part.stop - part.start, max(1, height // merged)):
                firsts = np.arange(chunk.start, chunk.stop, len(sketch))[:, None]
                rows = (firsts + part.start + np.arange(own.start, own.stop)).ravel()
                rows = rows[rows < chunk.stop]
                tile = block.gram.block(rows, reuse=tile)
                factors = signs[rows] * np.sqrt(curvature(tile, block.weights[rows]))
                heaviest_first, out = np.argsort(-np.abs(factors)), sketch[part][own]
                _add_rows(tile, factors, heaviest_first, np.zeros(len(out)), out)
            if root is not None:
                blas.solve_lower(root, sketch[part, :-1].T)

        list(results_of(block.gram, fill, threads.spans(len(sketch), height // 2)))
        return sketch

    out = np.zeros((width, width))
    for chunk in threads.spans(size, _SKETCH_ROWS * merged):
        dense.add_gram(out, sketch_of(chunk))
    return out


def _curvature(tile: np.ndarray, weights: np.ndarray, loss: Loss, x: np.ndarray) -> np.ndarray:
    return loss.curvature(_scores(tile, x), weights)


class LandmarkProblem:
    """Σ loss + ½ penalty ‖f‖², where ‖f‖ = ‖Lᵀ β‖ for the Cholesky factor L of the landmarks."""

    def __init__(
        self, rows: Rows, root: np.ndarray, cost: float, weight: float, fit_intercept: bool
    ) -> None:
        """`cost` is in cycles per kernel value, and `weight` is the rows' total."""
        self.rows, self.root, self.fit_intercept = rows, root, fit_intercept
        self.rank, self.weight, self.is_rough = len(root), weight, False
        self.flops_per_value = FLOPS_PER_CYCLE * cost + FLOPS_PER_READ
        # The rounding error of Σ w k kᵀ, as the features L⁻¹ k would see it.
        probes = np.random.default_rng(0).standard_normal((self.rank, 4))
        with threads.serial_blas():
            blas.solve_lower(root, probes)
        largest = np.einsum("ij,ij->i", root, root).max()
        with np.errstate(over="ignore"):
            self.least_penalty = np.finfo(float).eps * weight * largest
            self.noise = self.least_penalty * largest * np.square(probes).sum() / 4

    def _total(self, function: Callable[[Block], np.ndarray]) -> np.ndarray:
        """While `is_rough` is set, passes use float32 kernel values where the operator has them."""
        return self.rows.total(
            functools.partial(_roughly, function=function) if self.is_rough else function
        )

    @functools.cached_property
    def _landmark_matrix(self) -> np.ndarray:
        out = np.zeros(self.root.shape)
        for part in threads.spans(self.rank, 512):
            dense.add_gram(out[part.start :, part.start :], self.root[part.start :, part].T)
        return out

    def evaluate(
        self, loss: Loss, x: np.ndarray, penalty: float | np.ndarray
    ) -> tuple[float, np.ndarray]:
        """The objective and its gradient, from one pass."""
        total = self._total(functools.partial(_gradient, loss=loss, x=x))
        gradient, slopes = total[:-1].reshape(x.shape), dense.transposed_product(self.root, x[:-1])
        gradient[:-1] += dense.product(self.root, penalty * slopes)
        gradient[-1] *= self.fit_intercept
        return total[-1] + (penalty * slopes * slopes).sum() / 2, gradient

    def hessian(self, loss: Loss, x: np.ndarray, whiten: bool, merged: int) -> np.ndarray:
        curvature = functools.partial(_curvature, loss=loss, x=x)
        root = self.root if whiten else None
        hessian = self._total(
            functools.partial(moments, curvature=curvature, root=root, merged=merged)
        )
        if not self.fit_intercept:
            hessian[-1] = 0.0
        return hessian

    def inverse(self, hessian: np.ndarray, whitened: bool, penalty: float) -> Operator:
        """The inverse of a Hessian of the loss plus that of the penalty."""
        hessian = hessian.copy()
        if whitened:
            hessian[np.diag_indices(self.rank)] += penalty
        else:
            hessian[:-1, :-1] += penalty * self._landmark_matrix
        factor = dense.factorise_nearly(hessian)

        def solve(gradient: np.ndarray) -> np.ndarray:
            if not whitened:
                return factor.solve(gradient)
            step = np.array(gradient, order="C")
            blas.solve_lower(self.root, step[:-1])
            step = factor.solve(step)
            blas.solve_lower(self.root, step[:-1], transposed=True)
            return step

        return solve


class _Squares:
    """½ Σ w (score - y + shift)², or with no shift ½ Σ w score²."""

    def __init__(self, shift: np.ndarray | None = None) -> None:
        self.shift = shift

    def gradient(
        self, scores: np.ndarray, y: np.ndarray, weights: np.ndarray
    ) -> tuple[float, np.ndarray]:
        errors = scores if self.shift is None else scores - (y - self.shift)
        slopes = weights[:, None] * errors
        return float(np.vdot(slopes, errors)) / 2, slopes

    def curvature(self, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return weights


def _iterate(
    problem: LandmarkProblem,
    hessian: np.ndarray,
    whitened: bool,
    alpha: float,
    b: np.ndarray,
    settings: Settings,
) -> Solution | None:
    """None if the iteration breaks down."""
    with contextlib.suppress(np.linalg.LinAlgError):
        return conjugate_gradients(
            lambda v: problem.evaluate(_Squares(), v, alpha)[1],
            problem.inverse(hessian, whitened, alpha),
            b,
            settings.tol,
            settings.max_iter,
            settings.report,
        )
    return None


def _rows_to_merge(problem: LandmarkProblem, whiten: bool, tol: float) -> int:
    """A sketch of s rows leaves √(m/s) of the error after a pass: fewer rows, more passes."""
    size, rank = problem.rows.size, problem.rank
    merged = np.arange(2, min(size // (4 * rank), 64) + 1)
    passes = 2 * np.log(tol) / np.log(rank * merged / size)
    exact = rank * (2 if whiten else 1)
    flops = exact / merged + passes * problem.flops_per_value
    return int(merged[flops.argmin()]) if len(flops) and flops.min() < exact else 1


@threads.serial_blas()
def solve_landmark_ridge(
    problem: LandmarkProblem, means: np.ndarray, alphas: np.ndarray, settings: Settings
) -> Fit:
    """Conjugate gradients on the normal equations. `means` are y's, or 0 with no intercept."""
    x = np.zeros((problem.rank + 1, len(means)))
    whiten = bool(problem.noise > 0.1 * alphas.min())
    merged = _rows_to_merge(problem, whiten, settings.tol)
    hessian = problem.hessian(_Squares(), x[:, :0], whiten, merged)
    b = -problem.evaluate(_Squares(means), x, 0.0)[1]
    sizes = np.abs(b).max(axis=0) + np.finfo(float).tiny
    iterations, converged = 0, True
    for alpha in np.unique(alphas):
        outputs = np.flatnonzero(alphas == alpha)
        right, penalty = b[:, outputs] / sizes[outputs], alpha
        while not (solution := _iterate(problem, hessian, whiten, penalty, right, settings)):
            # The equations are singular to rounding, and only a larger penalty can mend that.
            penalty, converged = (
                max(100 * penalty, problem.least_penalty),
                converged and not penalty,
            )
            if not penalty < 1e20 * problem.least_penalty:
                raise ValueError("Products of kernel values overflow on this data. Scale the data.")
        x[:, outputs] = solution.x * sizes[outputs]
        iterations += solution.iterations
        converged &= solution.converged
    return Fit(x[:-1], x[-1] + means, iterations, converged)
