"""From the arguments `kernel`, `gamma`, `degree` and `coef0` to a kernel object."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from kernelnb import checks
from kernelnb.data.forms import Reads
from kernelnb.data.sources import RowSource, open_source
from kernelnb.kernels import bandwidth
from kernelnb.kernels.base import Kernel, refuse_class
from kernelnb.kernels.exchange.translate import is_sklearn_kernel, translate
from kernelnb.kernels.external import CallableKernel
from kernelnb.kernels.named import NAMED

_IGNORES_GAMMA = ("linear", "cosine", "additive_chi2", "precomputed")
_check_gamma = checks.optional(checks.nonnegative, "scale", "auto", None)


def reads_of(kernel: Any) -> Reads:
    """The kind of input that a `kernel=` argument takes."""
    if isinstance(kernel, Kernel):
        return kernel.reads
    refuse_class("kernel", kernel)
    if is_sklearn_kernel(kernel):
        return translate(kernel, noise=False).reads
    if callable(kernel):
        return Reads.GIVEN
    if not isinstance(kernel, str) or kernel not in NAMED:
        names = ", ".join(map(repr, NAMED))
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
            return bandwidth.scale_gamma(source.shape[1], source.variance(weights))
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

    `data` is the training rows or their `RowSource`, and `weights` are checked. Only a named kernel
    uses `gamma`, `degree` and `coef0`. A callable gets `kernel_params`, and two rows at a time if
    it `takes_rows`.
    """
    if is_sklearn_kernel(spec):
        # scikit-learn's estimators call k(X, X), to which a WhiteKernel adds nothing.
        spec = translate(spec, noise=False)
    reads = reads_of(spec)
    if callable(spec) and not isinstance(spec, Kernel):
        return CallableKernel(spec, takes_rows, copy.copy(kernel_params))
    if not isinstance(data, RowSource):
        data = open_source(data, reads, by_blocks=True, on_dask=True)
    if isinstance(spec, Kernel):
        return bandwidth.with_numbers(spec._copy_for_fit(), data, weights)
    degree = _setting("degree", degree, kernel_params)
    coef0 = _setting("coef0", coef0, kernel_params)
    return NAMED[spec](
        resolve_gamma(spec, data, weights, gamma, kernel_params),
        3 if degree is None else checks.nonnegative("degree", degree),
        1.0 if coef0 is None else checks.finite("coef0", coef0),
    )
