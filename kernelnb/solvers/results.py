"""What the ridge and logistic solvers take, return and raise."""

from typing import NamedTuple

import numpy as np

from kernelnb.progress import Report


class Fit(NamedTuple):
    """One column of `coefficients` and one of `intercepts` for each output.

    `is_singular` means that Cholesky could not take the system, which may be indefinite.
    """

    coefficients: np.ndarray
    intercepts: np.ndarray
    iterations: int
    converged: bool
    is_definite: bool = True
    is_singular: bool = False


class Settings(NamedTuple):
    """`solver` is "auto", "cholesky" or "cg"."""

    tol: float = 1e-8
    max_iter: int = 1000
    solver: str = "auto"
    report: Report = lambda done, **figures: None


class PrecisionError(ArithmeticError):
    """A solver checked its answer, and found that rounding had spoilt it."""
