"""The log marginal likelihood of an exact Gaussian process, in the memory of one matrix.

With K the kernel matrix plus noise and α = K⁻¹ y, it is -½ yᵀα - ½ log det K - (n/2) log 2π, summed
over the columns of y. Its derivative is ½ Σ (ααᵀ - K⁻¹) ∘ ∂K.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from typing import Protocol

import numpy as np
from scipy.linalg import lapack

from kernelnb.engine import threads
from kernelnb.exceptions import KernelOverflowError
from kernelnb.linalg import dense, panels
from kernelnb.linalg.inverse import invert_in_place
from kernelnb.solvers.gaussian_process import tuning
from kernelnb.solvers.gaussian_process.objective import Objective

# The share of its own size that is added to the diagonal, only to find a start.
_STEADYING = 1e-8
# The share of the targets' size that rounding may take in a mean.
_MOST_ROUNDING = 1e-2


class Covariance(Protocol):
    """The kernel matrix of some rows at one theta, and its derivatives by theta."""

    def matrix(self, reuse: np.ndarray | None = None) -> np.ndarray:
        """K, contiguous and the caller's to overwrite. It may be written over `reuse`."""

    def contract(self, weights: np.ndarray) -> np.ndarray:
        """Σ weights ∘ ∂K for each parameter. The weights are symmetric."""

    def products(self, v: np.ndarray) -> np.ndarray:
        """∂K v for a matrix v, with one more axis for the parameters."""


# From the numbers of some rows, or None for all, to their covariance as a function of theta.
Family = Callable[[np.ndarray | None], Callable[[np.ndarray], Covariance]]


def log_likelihood(lower: np.ndarray, targets: np.ndarray, coefficients: np.ndarray) -> float:
    """From K's factor, and α."""
    fit = np.einsum("ij,ij->", targets, coefficients)
    volume = np.log(lower.diagonal()).sum() + len(lower) / 2 * math.log(2 * math.pi)
    return -fit / 2 - targets.shape[1] * volume


def rounding_of_means(diagonal: np.ndarray, targets: np.ndarray, coefficients: np.ndarray) -> float:
    """The rounding of kernel values times α, in units of the most that is allowed.

    An entry of K is off by up to ε √(Kᵢᵢ Kⱼⱼ), and the factorisation adds errors of that size.
    They have no common sign, so those of a mean add in squares.
    """
    sizes = np.maximum(np.abs(targets).max(axis=0), np.finfo(float).tiny)
    with np.errstate(all="ignore"):
        terms = np.sqrt(diagonal)[:, None] * (coefficients / sizes)
        errors = np.finfo(float).eps * np.sqrt(diagonal.max()) * np.linalg.norm(terms, axis=0)
    return errors.max() / _MOST_ROUNDING


def _factorise_and_solve(matrix: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Overwrite the lower triangle with L, and return α. Raises LinAlgError."""
    if len(matrix) > tuning.MOST_UNTILED_ROWS:
        return dense.Cholesky.of(matrix).solve(targets)
    _, failed = lapack.dpotrf(matrix.T, overwrite_a=True, clean=True)
    if failed:
        raise np.linalg.LinAlgError("The matrix is not positive definite.")
    return lapack.dpotrs(matrix.T, targets)[0]


def invert_and_subtract(matrix: np.ndarray, a: np.ndarray) -> None:
    """Overwrite a factor of K, whose upper triangle is clear if it is small, with K⁻¹ - a aᵀ."""
    if len(matrix) <= tuning.MOST_UNTILED_ROWS:
        root = lapack.dtrtri(matrix.T)[0]
        np.subtract(root @ root.T, np.dot(a, a.T), out=matrix)
        return

    def subtract(part: slice) -> None:
        panels.add_product(matrix[part], a[part], a.T, -1.0)

    invert_in_place(matrix)
    with threads.serial_blas():
        threads.run(subtract, dense.bands_of(len(matrix)))


def thinned(size: int) -> np.ndarray | None:
    """The rows of a cheaper objective. At random, since every third could alias a period."""
    if size < tuning.FEWEST_ROWS_TO_THIN:
        return None
    return np.sort(np.random.default_rng(0).permutation(size)[: size // tuning.THINNING])


class Likelihood(Objective):
    """`targets` has a column for each output, and `noise` an entry for each row."""

    def __init__(
        self,
        family: Family,
        targets: np.ndarray,
        noise: np.ndarray,
        parameters: int,
        matched: Callable[[], np.ndarray | None] = lambda: None,
        rows: np.ndarray | None = None,
        jitter: float = 0.0,
    ) -> None:
        self._family, self._targets, self._noise = family, targets, noise
        self._parameters, self._rows, self._jitter = parameters, rows, jitter
        if parameters * targets.shape[1] <= tuning.MOST_NEWTON_COLUMNS:
            self.tolerance = tuning.negligible_gain(len(targets))
        self._matched, self.is_cheap = matched, len(targets) <= tuning.MOST_CHEAP_ROWS
        self.hopeless_lag = tuning.HOPELESS_LAG * targets.size
        self._covariance_at = family(rows)
        self._is_strict = False
        self._matrix: np.ndarray | None = None
        self._factorised_at: np.ndarray | None = None

    def value(self, theta: np.ndarray) -> float:
        self._factorised_at = None
        try:
            self._covariance = self._covariance_at(theta)
            matrix = self._matrix = self._covariance.matrix(self._matrix)
            diagonal = np.einsum("ii->i", matrix)
            diagonal += self._noise + self._jitter * diagonal
            self._diagonal = diagonal.copy()
            self._coefficients = _factorise_and_solve(matrix, self._targets)
        except (np.linalg.LinAlgError, KernelOverflowError):
            return -np.inf
        if self._is_strict and not self._rounding() < 1 / 2:
            return -np.inf
        self._factorised_at = theta.copy()
        value = log_likelihood(matrix, self._targets, self._coefficients)
        return value if math.isfinite(value) else -np.inf

    def _rounding(self) -> float:
        return rounding_of_means(self._diagonal, self._targets, self._coefficients)

    def gradient(self) -> np.ndarray:
        matrix = self._matrix
        assert matrix is not None
        self._factorised_at, outputs = None, self._targets.shape[1]
        invert_and_subtract(matrix, self._coefficients / math.sqrt(outputs))
        try:
            return -outputs / 2 * self._covariance.contract(matrix)
        except KernelOverflowError:
            return np.array(np.nan)

    def information(self) -> np.ndarray:
        """The mean of the observed and the expected information: ½ (∂ᵢK α)ᵀ K⁻¹ (∂ⱼK α)."""
        matrix = self._matrix
        assert matrix is not None
        try:
            products = self._covariance.products(a := self._coefficients)
        except KernelOverflowError:
            return np.zeros((self._parameters, self._parameters))
        flat = products.reshape(len(a), -1)
        # The matrix now holds K⁻¹ less the mean of ααᵀ.
        is_small = len(a) <= tuning.MOST_UNTILED_ROWS
        solved = (np.dot if is_small else dense.product)(matrix, flat) + a @ (a.T @ flat) / a.shape[
            1
        ]
        count = products.shape[2]
        result = products.reshape(-1, count).T @ solved.reshape(-1, count)
        return (result + result.T) / 4

    def matched_start(self) -> np.ndarray | None:
        return self._matched()

    def steadier(self) -> Likelihood | None:
        if self._jitter:
            return None
        self._matrix = self._factorised_at = None
        return self._on(slice(None), _STEADYING)

    def stricter(self, theta: np.ndarray) -> Likelihood | None:
        if self.factor(theta) is None or self._rounding() <= 1:
            return None
        self._matrix = self._factorised_at = None
        strict = copy.copy(self)
        strict._is_strict, strict.is_cheap = True, False
        return strict

    def cheaper(self) -> Likelihood | None:
        if self.tolerance is None or (chosen := thinned(len(self._targets))) is None:
            return None
        return self._on(chosen, self._jitter)

    def _on(self, chosen: np.ndarray | slice, jitter: float) -> Likelihood:
        rows = (np.arange(len(self._targets)) if self._rows is None else self._rows)[chosen]
        targets, noise = self._targets[chosen], self._noise[chosen]
        return Likelihood(
            self._family, targets, noise, self._parameters, self._matched, rows, jitter
        )

    def factor(self, theta: np.ndarray) -> np.ndarray | None:
        """The matrix whose lower triangle is L, if there is one.

        Near a singular matrix, any other route to the same values might round to a failure.
        """
        is_there = self._factorised_at is not None and np.array_equal(self._factorised_at, theta)
        if not (is_there or self.value(theta) > -np.inf):
            self._matrix = None
        return self._matrix
