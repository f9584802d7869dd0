"""Regression on landmarks, by Titsias's (2009) lower bound on the log marginal likelihood:

    log N(y | 0, Q + Λ) - ½ tr Λ⁻¹ (K - Q),   for Q = V Vᵀ and the diagonal Λ of the noise.

A block's columns are y, with a column for each target, and the noise beside the kernel's own.
One pass over the rows gives the bound, and a second its gradient.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from kernelnb.engine import threads
from kernelnb.exceptions import KernelOverflowError
from kernelnb.linalg import blas, panels
from kernelnb.linalg.inverse import whiten
from kernelnb.solvers.gaussian_process import inducing
from kernelnb.solvers.gaussian_process.inducing import (
    Block,
    Family,
    NoNoiseError,
    Rows,
    sandwiched,
    solved,
)
from kernelnb.solvers.gaussian_process.objective import Objective
from kernelnb.solvers.results import PrecisionError

# Whitening the sums instead of each row saves a third of the work. It is done where rounding then
# changes the bound by less than this.
_HARMLESS = 1e-6
# The share of the targets' variance that the landmarks' jitter may be.
_MOST_JITTER = 1e-5
_SCALARS = 5


def _noise(block: Block) -> tuple[np.ndarray, np.ndarray]:
    signal, white = block.variances()
    if not ((noise := white + block.columns[1]) > 0).all():
        raise NoNoiseError("With rank=, each row needs some noise. Add White, or raise alpha.")
    return signal, noise


class _Sums(NamedTuple):
    """Views of one vector: Σ v vᵀ / λ on its lower triangle, Σ v yᵀ / λ, Σ y² / λ, and the five
    `scalars` Σ k(x, x) / λ, Σ log 2πλ, Σ 1, Σ ‖v‖² and Σ k(x, x)."""

    moments: np.ndarray
    projections: np.ndarray
    squares: np.ndarray
    scalars: np.ndarray

    @classmethod
    def of(cls, flat: np.ndarray, rank: int) -> _Sums:
        targets = (len(flat) - rank**2 - _SCALARS) // (rank + 1)
        moments, projections, *rest = np.split(flat, np.cumsum([rank**2, rank * targets, targets]))
        return cls(moments.reshape(rank, rank), projections.reshape(rank, targets), *rest)


def _block_sums(block: Block, lower: np.ndarray | None) -> np.ndarray:
    """Without `lower`, k(x) takes the place of v."""
    (signal, noise), y = _noise(block), block.columns[0]
    values = block.values() if lower is None else inducing.features(block, lower)
    rank, targets = values.shape[1], y.shape[1]
    sums = _Sums.of(flat := np.zeros(rank * (rank + targets) + targets + _SCALARS), rank)
    sums.projections[:] = values.T @ (y / noise[:, None])
    sums.squares[:] = (1 / noise) @ np.square(y)
    sums.scalars[:3] = (signal / noise).sum(), np.log(2 * np.pi * noise).sum(), len(y)
    if lower is not None:
        sums.scalars[3:] = inducing.explained(block, values).sum(), signal.sum()
    if (noise != noise[0]).any():
        values *= np.sqrt(noise[0] / noise[:, None])
    blas.add_square(sums.moments, values.T, 1 / noise[0])
    return flat


def whitened_sums(rows: Rows, lower: np.ndarray) -> np.ndarray:
    """All that the posterior needs of the rows. Those of two sets of rows add up."""
    return rows.total(functools.partial(_block_sums, lower=lower))


def are_same(first: np.ndarray, second: np.ndarray, rank: int) -> bool:
    """Whether two `whitened_sums` differ only by rounding."""
    a, b = _Sums.of(first, rank), _Sums.of(second, rank)
    sizes = np.sqrt(np.trace(a.moments) * a.squares)
    return bool(
        (np.abs(a.projections - b.projections) <= 1e-6 * sizes).all()
        and np.abs(a.moments - b.moments).max() <= 1e-6 * np.trace(a.moments)
        and np.allclose(np.r_[a.squares, a.scalars], np.r_[b.squares, b.scalars], 1e-9)
    )


class Posterior:
    """`evidence` is the bound, and the mean has the `coefficients` of k(x).

    `misfit` is the mean of the squared errors over the noise, and about 1 if the model holds.
    Only `whitened_sums` give the `trace_error`.
    """

    @threads.serial_blas()
    def __init__(self, lower: np.ndarray, sums: np.ndarray, explicit: int = 0) -> None:
        triangle, projections, self._squares, scalars = _Sums.of(sums, len(lower))
        self.trace, logarithms, self._count, *traces = scalars
        self.trace_error = inducing.share_missed(*traces)
        self.lower, self.moments = lower, inducing.full(triangle)
        self.inner = inducing.precision_factor(self.moments)
        explained = solved(self.inner, projections)
        self.coefficients = solved(lower, solved(self.inner, explained, True), transposed=True)
        missed = max(self.trace - self.moments.diagonal()[explicit:].sum(), 0.0)
        volume = logarithms + 2 * np.log(self.inner.diagonal()).sum()
        self._misfits = self._squares - np.square(explained).sum(axis=0)
        self.misfit = float(self._misfits.mean() / self._count)
        self.evidence = np.float64(-(volume + missed + self._misfits).sum() / 2)

    def check_rounding(self) -> None:
        """Raise PrecisionError if what is left of a target could be due to a part of the kernel
        that hides in the jitter."""
        hidden = inducing.jitter(len(self.lower)) * self.trace
        is_fitted = self._misfits <= _MOST_JITTER * self._squares
        if not (is_fitted | (hidden <= _MOST_JITTER * (self._squares + self._count))).all():
            raise PrecisionError

    def leave_one_out(self, rows: Rows, with_white: bool) -> tuple[np.ndarray, np.ndarray]:
        """The means and the variances of each row without it. The landmarks all stay."""

        def of_block(block: Block) -> np.ndarray:
            (signal, noise), y, values = _noise(block), block.columns[0], block.values()
            errors = y - values @ self.coefficients
            missed = signal - inducing.explained(block, whiten(self.lower, values))
            spreads = inducing.spreads(values, self.inner)
            kept = np.maximum(1 - spreads / noise, inducing.EPSILON)
            variances = np.maximum(missed, 0) + spreads / kept + with_white * block.variances()[1]
            return np.column_stack([y - errors / kept[:, None], variances])

        found = rows.each(of_block)
        return found[:, :-1], found[:, -1]


class _Slopes(NamedTuple):
    """A row's derivatives by its k(x) come from k(x), or with `lower` from v, times `mixing`."""

    lower: np.ndarray | None
    mixing: np.ndarray
    coefficients: np.ndarray


def _block_gradient(block: Block, slopes: _Slopes) -> np.ndarray:
    (signal, noise), y, values = _noise(block), block.columns[0], block.values()
    errors = (y - values @ slopes.coefficients) / noise[:, None]
    if slopes.lower is None:
        weights = values @ slopes.mixing
        explained = np.einsum("ij,ij->i", weights, values)
    else:
        weights = whiten(slopes.lower, values) @ slopes.mixing
        explained = np.einsum("ij,ij->i", weights, values)
        blas.solve_lower(slopes.lower, weights.T, transposed=True)
    precisions = y.shape[1] / noise
    weights *= precisions[:, None]
    panels.add_product(weights, errors, slopes.coefficients.T)
    by_noise = np.square(errors).sum(axis=1) + precisions * ((signal - explained) / noise - 1)
    return block.gradient(weights, -precisions / 2, by_noise / 2)


class LowerBound(Objective):
    def __init__(self, family: Family) -> None:
        self._family = family
        self._trace = 0.0  # the last Σ k(x, x) / λ

    @threads.serial_blas()
    def value(self, theta: np.ndarray) -> float:
        try:
            self._rows = self._family(theta)
            lower = inducing.landmark_factor(self._rows)
            self._posterior = Posterior(lower, self._sums(lower), self._rows.explicit)
        except (np.linalg.LinAlgError, KernelOverflowError, PrecisionError):
            return -np.inf
        self._trace, value = self._posterior.trace, self._posterior.evidence
        return value if np.isfinite(value) else -np.inf

    def _sums(self, lower: np.ndarray) -> np.ndarray:
        """Errors in Σ k kᵀ / λ are a rounding of its trace, and the landmarks' inverse magnifies
        them."""
        inverse = solved(lower, np.diag(np.sqrt(np.einsum("ij,ij->i", lower, lower))))
        rounding = inducing.EPSILON * np.linalg.norm(np.einsum("ij,ij->j", inverse, inverse))
        self._whitens = not rounding * self._trace < _HARMLESS
        if not self._whitens:
            flat = self._rows.total(functools.partial(_block_sums, lower=None))
            sums = _Sums.of(flat, len(lower))
            self._whitens = not rounding * sums.scalars[0] < _HARMLESS
        if self._whitens:
            return whitened_sums(self._rows, lower)
        sums.moments[:] = sandwiched(lower, inducing.full(sums.moments))
        sums.projections[:] = solved(lower, sums.projections)
        return flat

    @threads.serial_blas()
    def gradient(self) -> np.ndarray:
        posterior, lower = self._posterior, self._posterior.lower
        identity, coefficients = np.eye(len(lower)), posterior.coefficients
        learned = np.diag(1.0 * (np.arange(len(lower)) >= self._rows.explicit))
        learned -= sandwiched(posterior.inner, identity, transposed=True)
        by_landmarks = sandwiched(lower, posterior.moments - learned, transposed=True)
        by_landmarks *= -coefficients.shape[1] / 2
        panels.add_product(by_landmarks, coefficients, coefficients.T, -0.5)
        np.einsum("ii->i", by_landmarks)[:] *= 1 + inducing.jitter(len(lower))
        if self._whitens:
            slopes = _Slopes(lower, learned, coefficients)
        else:
            slopes = _Slopes(None, sandwiched(lower, learned, transposed=True), coefficients)
        try:
            own = self._rows.total(functools.partial(_block_gradient, slopes=slopes))
            return own + self._rows.landmark_gradient(by_landmarks)
        except KernelOverflowError:
            return np.array(np.nan)
