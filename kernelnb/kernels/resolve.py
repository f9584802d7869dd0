"""From an estimator's `kernel`, `gamma`, `degree` and `coef0` to a kernel object."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
import sympy
from scipy import sparse

from kernelnb import checks
from kernelnb.data.forms import Data, Reads
from kernelnb.engine import threads
from kernelnb.engine.symbols import ChiSquared
from kernelnb.kernels import vector
from kernelnb.kernels.base import Kernel, refuse_class
from kernelnb.kernels.external import CallableKernel, Precomputed
from kernelnb.kernels.formula import Formula
from kernelnb.kernels.parameters import defaults


class AdditiveChi2(vector.VectorKernel):
    """scikit-learn's "additive_chi2": -Σ (xᵢ - zᵢ)² / (xᵢ + zᵢ). It is not a valid kernel."""

    @staticmethod
    def formula(view: int) -> sympy.Expr:
        return -ChiSquared(view)


def _polynomial(gamma: float, degree: float, coef0: float) -> Kernel:
    if checks.nonnegative("degree", degree) % 1:
        text = "(gamma * dot(x, z) + coef0) ** degree"
        return Formula(text, gamma=gamma, coef0=coef0, degree=degree)
    return vector.Polynomial(int(degree), gamma, coef0)


_NAMED: dict[str, Any] = {
    "linear": lambda gamma, degree, coef0: vector.Linear(),
    "poly": _polynomial,
    "polynomial": _polynomial,
    "rbf": lambda gamma, degree, coef0: vector.RBF(gamma),
    "laplacian": lambda gamma, degree, coef0: vector.Laplacian(gamma, "l1"),
    "sigmoid": lambda gamma, degree, coef0: vector.Sigmoid(gamma, coef0),
    "cosine": lambda gamma, degree, coef0: vector.Cosine(),
    "chi2": lambda gamma, degree, coef0: vector.Chi2(gamma),
    "additive_chi2": lambda gamma, degree, coef0: AdditiveChi2(),
    "precomputed": lambda gamma, degree, coef0: Precomputed(),
}
_IGNORES_GAMMA = ("linear", "cosine", "additive_chi2", "precomputed")
_check_gamma = checks.optional(checks.nonnegative, "scale", "auto", None)


def reads_of(kernel: Any) -> Reads:
    """The kind of input that a `kernel=` argument takes."""
    if isinstance(kernel, Kernel):
        return kernel.reads
    refuse_class("kernel", kernel)
    if callable(kernel):
        return CallableKernel.reads
    if not isinstance(kernel, str) or kernel not in _NAMED:
        names = ", ".join(map(repr, _NAMED))
        raise checks.refuse("kernel", kernel, f"a kernel object, a callable or one of {names}")
    return Reads.VECTORS


def variance(data: Data, weights: np.ndarray | None) -> float:
    """The variance of all entries, with each row counted by its weight."""
    size, width = data.shape
    shares = (np.full(size, 1 / size) if weights is None else weights / weights.sum()) / width
    if sparse.issparse(data):
        counts, values = np.diff(data.indptr), data.data.astype(np.float64)
        of_entries = np.repeat(shares, counts)
        mean = (of_entries * values).sum()
        return (of_entries * (values - mean) ** 2).sum() + (
            shares * (width - counts)
        ).sum() * mean**2
    # Measuring from one of the entries makes a constant's variance exactly 0.
    origin, parts = np.float64(data[shares.argmax(), 0]), threads.spans(size, 1 + 2**16 // width)
    mean = origin + sum(np.einsum("i,ij->", shares[p], data[p] - origin) for p in parts)
    squares = (np.einsum("ij,ij->i", centred := data[p] - mean, centred) for p in parts)
    return sum(np.einsum("i,i->", shares[p], own) for p, own in zip(parts, squares, strict=True))


def resolve_gamma(estimator: Any, data: Data, weights: np.ndarray | None) -> float:
    gamma = _check_gamma("gamma", _setting(estimator, "gamma"))
    if gamma is None and estimator.kernel == "chi2":
        return 1.0
    if gamma == "scale" and estimator.kernel not in _IGNORES_GAMMA:
        with np.errstate(over="ignore"):
            spread = variance(data, weights)
        if not np.isfinite(spread):
            raise ValueError("The variance of X overflows, so gamma='scale' has no value. Scale X.")
        return float(1 / (data.shape[1] * spread)) if spread else 1.0
    return gamma if isinstance(gamma, float) else 1 / data.shape[1]


def _setting(estimator: Any, name: str) -> Any:
    """Where an estimator leaves a setting at None, `kernel_params` may supply it."""
    value = getattr(estimator, name, None)
    return (getattr(estimator, "kernel_params", None) or {}).get(name) if value is None else value


def resolve(estimator: Any, data: Data, weights: np.ndarray | None) -> Kernel:
    """A kernel object of the estimator's own, which later changes to its parameters leave alone."""
    kernel = estimator.kernel
    if isinstance(kernel, Kernel):
        for name, default in defaults(type(estimator).__init__).items():
            if name in ("gamma", "degree", "coef0") and getattr(estimator, name) != default:
                raise ValueError(
                    f"{name} has no effect on a kernel object. Set it on the kernel, which a "
                    f"parameter search reaches as kernel__{name}."
                )
        return kernel._copy_for_fit()
    if callable(kernel):
        arguments = getattr(estimator, "kernel_params", None)
        return CallableKernel(kernel, estimator._callables_take_rows, copy.copy(arguments))
    degree, coef0 = _setting(estimator, "degree"), _setting(estimator, "coef0")
    return _NAMED[kernel](
        resolve_gamma(estimator, data, weights),
        3 if degree is None else checks.nonnegative("degree", degree),
        1.0 if coef0 is None else checks.finite("coef0", coef0),
    )
