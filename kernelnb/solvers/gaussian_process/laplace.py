"""Laplace's approximation to the posterior of latent values f ~ N(0, K), given logistic labels.

Its mode is f = K a. Its precision is K⁻¹ + W, where the diagonal W is the loss's curvature there.
"""

from __future__ import annotations

import abc
from typing import NamedTuple, Protocol

import numpy as np
from scipy import special

from kernelnb.engine import threads
from kernelnb.exceptions import KernelOverflowError
from kernelnb.solvers.gaussian_process.objective import Objective
from kernelnb.solvers.results import PrecisionError

# The mode is found once a step of Newton's would move no latent value f by this times 1 + |f|.
_SETTLED = 1e-8
# Rounding may move none by more than this, in the same sense.
_MOST_ROUNDING = 1e-4
# Steps update a and f = K a separately. A search is lost if the two have drifted so far apart.
_MOST_DRIFT = 1e-2
# A step that moves no f by more than this changes no curvature enough to overshoot.
_SAFE = 0.5
# Each step is the best combination of a new direction and so many earlier steps.
_REMEMBERED = 2

# Williams and Barber (1998) interpolate the logistic function by error functions of these slopes,
# at these points. The result is within 5e-4 of it, and has a closed Gaussian mean.
_SLOPES = np.array([0.41, 0.4, 0.37, 0.44, 0.39])
_KNOTS = np.array([0.6, 2, 3.5, 4.5, np.inf])
_SHARES = np.linalg.solve(special.erf(np.outer(_KNOTS, _SLOPES)), np.tanh(_KNOTS / 2))


class Prior(Protocol):
    """K, with a factor of the posterior precision at some curvature.

    `patience` is how many calls of `solve` cost as much as one of `factorise`. If it
    `starts_ready`, `solve` works before the first factor too, as if the curvature were 0.
    """

    @property
    def patience(self) -> int: ...

    @property
    def starts_ready(self) -> bool: ...

    def factorise(self, curvature: np.ndarray) -> float:
        """Replace the factor. Returns log det(I + W K)."""

    def solve(self, b: np.ndarray) -> np.ndarray:
        """The two rows a = (I + W K)⁻¹ b and K a, at the curvature of the last factor."""

    def predictor(self, mode: Mode) -> tuple[np.ndarray, np.ndarray]:
        """The F and c for which a new row has the variance k(x, x) - ‖F⁻¹ k(x)‖² and the mean
        k(x)·c. Raises PrecisionError."""


class Mode(NamedTuple):
    """`evidence` approximates the log marginal likelihood."""

    coefficients: np.ndarray
    latent: np.ndarray
    evidence: float
    converged: bool


def curvature_at(latent: np.ndarray) -> np.ndarray:
    """Never 0, so that it can divide."""
    return np.maximum(special.expit(latent) * special.expit(-latent), 1e-100)


def _slope_at(latent: np.ndarray, signs: np.ndarray) -> np.ndarray:
    return signs * special.expit(-signs * latent)


def _log_posterior(point: np.ndarray, signs: np.ndarray) -> float:
    return float(special.log_expit(signs * point[1]).sum() - point[0] @ point[1] / 2)


def _best_step(
    point: np.ndarray, directions: np.ndarray, gradient: np.ndarray, signs: np.ndarray
) -> np.ndarray:
    """A step of Newton's within the span of some directions, halved until it gains."""
    a, f = directions[:, 0], directions[:, 1]
    hessian = (a + curvature_at(point[1]) * f) @ f.T
    scales = 1 / np.sqrt(np.maximum(np.abs(hessian.diagonal()), 1e-300))
    shares = np.linalg.lstsq(hessian * scales * scales[:, None], scales * (f @ gradient), 1e-8)[0]
    step = np.einsum("k,kij->ij", scales * shares, directions)
    if np.abs(step[1]).max() > _SAFE:
        before = _log_posterior(point, signs)
        while np.abs(step[1]).max() > _SAFE and _log_posterior(point + step, signs) < before:
            step /= 2
    return step


def _first_point(prior: Prior, signs: np.ndarray, start: np.ndarray | None) -> np.ndarray:
    """Latent values change less with the kernel than their coefficients do, so the loss is
    expanded about those."""
    origin = np.zeros((2, len(signs)))
    if start is None:
        if not prior.starts_ready:
            prior.factorise(curvature_at(origin[1]))
        return origin
    prior.factorise(curvature := curvature_at(start))
    point = prior.solve(curvature * start + _slope_at(start, signs))
    return point if _log_posterior(point, signs) > _log_posterior(origin, signs) else origin


@threads.serial_blas()
def find_mode(
    prior: Prior, signs: np.ndarray, start: np.ndarray | None = None, max_iter: int = 100
) -> Mode:
    """For labels of ±1, from the latent values `start`. Leaves the prior factorised at the mode.

    Raises PrecisionError if rounding leads the search astray, also when it starts afresh.
    """
    mode = _search(prior, signs, _first_point(prior, signs, start), max_iter)
    again = prior.solve(mode.coefficients + curvature_at(mode.latent) * mode.latent)[1]
    if _length(again - mode.latent, mode.latent) <= _MOST_DRIFT and mode.evidence <= 0:
        return mode
    if start is None:
        raise PrecisionError
    return find_mode(prior, signs, None, max_iter)


def _length(change: np.ndarray, latent: np.ndarray) -> float:
    return (np.abs(change) / (1 + np.abs(latent))).max()


def _search(prior: Prior, signs: np.ndarray, point: np.ndarray, max_iter: int) -> Mode:
    """An old factor preconditions further steps until they have cost as much as a new one.

    That makes one of the `max_iter` iterations. Only a new factor can show that the mode is found.
    """
    steps: list[np.ndarray] = []

    def advance(tolerance: float) -> float:
        """The length of the next direction. A step is taken if that exceeds the tolerance."""
        gradient = _slope_at(point[1], signs) - point[0]
        direction = prior.solve(gradient)
        if (length := _length(direction[1], point[1])) > tolerance:
            step = _best_step(point, np.array([direction, *steps]), gradient, signs)
            steps[:] = [step, *steps[: _REMEMBERED - 1]]
            point[:] += step
        return length

    length = np.inf
    for iteration in range(max_iter + 1):
        for _ in range(prior.patience if iteration < max_iter else 0):
            if advance(_SETTLED / 10) <= _SETTLED / 10:
                break
        reached, log_determinant = point.copy(), prior.factorise(curvature_at(point[1]))
        last, length = length, advance(_SETTLED)
        # Short steps shrink quadratically, until they are made of rounding.
        if converged := bool(length <= _SETTLED or last <= length <= _MOST_ROUNDING):
            break
    evidence = _log_posterior(reached, signs) - log_determinant / 2
    return Mode(reached[0], reached[1], np.float64(evidence), converged)


def check_rounding(mode: Mode, variances: np.ndarray, rounding: float) -> None:
    """Raise PrecisionError if errors of `rounding` √(Kᵢᵢ Kⱼⱼ) in K would show.

    `variances` is its diagonal. The errors have no common sign, so those of K a add in squares.
    """
    sizes = np.sqrt(np.abs(variances))
    errors = rounding * sizes * np.linalg.norm(sizes * mode.coefficients)
    in_factor = rounding * np.linalg.norm(variances * curvature_at(mode.latent))
    if not max(_length(errors, mode.latent), in_factor) <= _MOST_ROUNDING:
        raise PrecisionError


def pull_on_mode(mode: Mode, leverages: np.ndarray) -> np.ndarray:
    """The derivative of the evidence by the mode, which acts through W.

    `leverages` are the posterior variances times the curvatures.
    """
    return leverages * np.tanh(mode.latent / 2) / 2


class Evidence(Objective):
    """Each search for the mode starts from the last one's `latent` values.

    The derivative by K is ½ (a aᵀ + u aᵀ + a uᵀ - (K + W⁻¹)⁻¹), for u = (I + W K)⁻¹ `pull_on_mode`.
    """

    def __init__(self, signs: np.ndarray, latent: np.ndarray | None, max_iter: int) -> None:
        self._signs, self.latent, self._max_iter = signs, latent, max_iter

    @abc.abstractmethod
    def _prior_at(self, theta: np.ndarray) -> Prior: ...

    @abc.abstractmethod
    def _gradient(self) -> np.ndarray: ...

    def value(self, theta: np.ndarray) -> float:
        try:
            self._mode = find_mode(self._prior_at(theta), self._signs, self.latent, self._max_iter)
        except (np.linalg.LinAlgError, KernelOverflowError, PrecisionError):
            return -np.inf
        if not np.isfinite(self._mode.evidence):
            return -np.inf
        self.latent = self._mode.latent
        return self._mode.evidence

    @threads.serial_blas()
    def gradient(self) -> np.ndarray:
        try:
            return self._gradient()
        except KernelOverflowError:
            return np.array(np.nan)


def probabilities(means: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """The mean of the logistic function, for normal arguments. Small ones do not round to 0."""
    slopes = _SLOPES / np.sqrt(1 + 2 * _SLOPES**2 * variances[:, None])
    tails = special.erfc(slopes * np.abs(means[:, None]))
    halved = (tails * _SHARES).sum(axis=1, keepdims=True) / 2  # columns suit ONNX's tensors too
    smaller = np.clip(halved, np.finfo(float).tiny, np.nextafter(0.5, 0))
    return np.where(means[:, None] > 0, 1 - smaller, smaller).take(0, axis=1)
