"""From the arguments `kernel`, `gamma`, `degree` and `coef0` to a kernel object."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
import sympy

from kernelnb import checks
from kernelnb.data.forms import Reads
from kernelnb.data.sources import RowSource, open_source
from kernelnb.engine.symbols import ChiSquared
from kernelnb.kernels import vector
from kernelnb.kernels.base import Kernel, refuse_class
from kernelnb.kernels.external import CallableKernel, Precomputed
from kernelnb.kernels.formula import Formula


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


def _setting(name: str, value: Any, kernel_params: dict[str, Any] | None) -> Any:
    """Where a setting is left at None, `kernel_params` may supply it."""
    return (kernel_params or {}).get(name) if value is None else value


def resolve_gamma(
    name: str,
    source: RowSource,
    weights: np.ndarray | None,
    gamma: Any,
    kernel_params: dict[str, Any] | None = None,
) -> float:
    """The number that `gamma` stands for, under the kernel of this name."""
    gamma = _check_gamma("gamma", _setting("gamma", gamma, kernel_params))
    if gamma is None and name == "chi2":
        return 1.0
    if gamma == "scale" and name not in _IGNORES_GAMMA:
        with np.errstate(over="ignore"):
            spread = source.variance(weights)
        if not np.isfinite(spread):
            raise ValueError("The variance of X overflows, so gamma='scale' has no value. Scale X.")
        return float(1 / (source.shape[1] * spread)) if spread else 1.0
    return gamma if isinstance(gamma, float) else 1 / source.shape[1]


def resolve_kernel(
    spec: Any,
    data: Any,
    weights: np.ndarray | None = None,
    *,
    gamma: Any = None,
    degree: Any = None,
    coef0: Any = None,
    kernel_params: dict[str, Any] | None = None,
    takes_rows: bool = False,
) -> Kernel:
    """The kernel object for a `kernel=` argument. Later changes to `spec` leave it alone.

    `data` is the training rows or their `RowSource`. Only a named kernel uses them, their checked
    `weights`, and `gamma`, `degree` and `coef0`. A callable gets `kernel_params`, and two rows at
    a time if it `takes_rows`.
    """
    reads = reads_of(spec)
    if isinstance(spec, Kernel):
        return spec._copy_for_fit()
    if callable(spec):
        return CallableKernel(spec, takes_rows, copy.copy(kernel_params))
    if not isinstance(data, RowSource):
        data = open_source(data, reads, by_blocks=True, on_dask=True)
    degree = _setting("degree", degree, kernel_params)
    coef0 = _setting("coef0", coef0, kernel_params)
    return _NAMED[spec](
        resolve_gamma(spec, data, weights, gamma, kernel_params),
        3 if degree is None else checks.nonnegative("degree", degree),
        1.0 if coef0 is None else checks.finite("coef0", coef0),
    )
