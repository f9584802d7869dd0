"""scikit-learn's Gaussian-process kernels as ours, part by part."""

from __future__ import annotations

import contextlib
import copy
import sys
from typing import Any

import numpy as np

from kernelnb import checks
from kernelnb.kernels import vector
from kernelnb.kernels.base import Kernel
from kernelnb.kernels.exchange.called import CalledKernel
from kernelnb.kernels.formula import Formula
from kernelnb.kernels.named import NAMED
from kernelnb.kernels.white import White

# Not `Periodic`: on several columns, the sine is of the whole distance.
_EXP_SINE_SQUARED = "exp(-2 * (sin(pi * norm(x - z) / periodicity) / length_scale)**2)"


def is_sklearn_kernel(value: Any) -> bool:
    """Without importing the module, which whoever holds such a kernel has done."""
    module = sys.modules.get("sklearn.gaussian_process.kernels")
    return module is not None and isinstance(value, module.Kernel)


def from_sklearn(kernel: Any) -> Kernel:
    """A kernel of `sklearn.gaussian_process.kernels`, as a kernel object with the same values.

    Estimators take such a kernel as it is. Call this to combine, prove or save it, or to have a
    fit count its white noise, which otherwise only a Gaussian process does.

    Parameters
    ----------
    kernel : sklearn.gaussian_process.kernels.Kernel
        It is not changed, and its bounds are dropped.

    Returns
    -------
    Kernel
        Parts with a formula here are compiled. Others are called on blocks of rows: a Matérn
        kernel at an unusual `nu`, a fractional power, or a class with its own `__call__`. As in
        scikit-learn, a `WhiteKernel` adds to the diagonal of `k(X)`, and nothing to `k(X, Z)`.

    Examples
    --------
    >>> import kernelnb as kn
    >>> from sklearn.gaussian_process import kernels
    >>> kn.from_sklearn(3 * kernels.RBF(length_scale=0.5) + kernels.DotProduct())
    3 * RBF(gamma=2.0) + (Linear() + 1.0)
    """
    if not is_sklearn_kernel(kernel):
        raise checks.refuse("kernel", kernel, "a kernel of sklearn.gaussian_process.kernels")
    return translate(kernel, noise=True)


def translate(kernel: Any, noise: bool) -> Kernel:
    """Without `noise`, the result's k(X) is the given kernel's k(X, X)."""
    # Parameters that we refuse, such as a negative factor, keep their meaning in scikit-learn.
    with contextlib.suppress(ValueError):
        if (compiled := _compiled(kernel, noise)) is not None:
            return compiled
    return CalledKernel(copy.deepcopy(kernel), noise)


def _plain(value: Any) -> Any:
    """scikit-learn takes an array of one number for that number."""
    return np.squeeze(value).tolist()


def _compiled(kernel: Any, noise: bool) -> Kernel | None:
    from sklearn.gaussian_process import kernels as gp

    from kernelnb.kernels.exchange.adapter import SklearnAdapter

    def computes_as(kind: Any) -> bool:
        return type(kernel).__call__ is kind.__call__

    if computes_as(SklearnAdapter):
        return kernel.kernel._copy_for_fit()
    if computes_as(gp.Sum):
        return translate(kernel.k1, noise) + translate(kernel.k2, noise)
    if computes_as(gp.Product):
        left, right = translate(kernel.k1, noise), translate(kernel.k2, noise)
        return (left.value if isinstance(left, vector.Constant) else left) * right
    if computes_as(gp.Exponentiation):
        return translate(kernel.kernel, noise) ** _plain(kernel.exponent)
    if computes_as(gp.ConstantKernel):
        return vector.Constant(_plain(kernel.constant_value))
    if computes_as(gp.WhiteKernel):
        return White(_plain(kernel.noise_level)) if noise else vector.Constant(0)
    if computes_as(gp.DotProduct):
        return vector.Linear() + vector.Constant(_plain(np.square(kernel.sigma_0)))
    if computes_as(gp.RBF):
        with np.errstate(all="ignore"):
            return vector.RBF(_plain(0.5 / np.square(kernel.length_scale, dtype=np.float64)))
    if computes_as(gp.Matern):
        return vector.Matern(_plain(kernel.length_scale), kernel.nu)
    if computes_as(gp.RationalQuadratic) and np.size(kernel.length_scale) == 1:
        return vector.RationalQuadratic(_plain(kernel.length_scale), _plain(kernel.alpha))
    if computes_as(gp.ExpSineSquared):
        scale, period = _plain(kernel.length_scale), _plain(kernel.periodicity)
        return Formula(_EXP_SINE_SQUARED, length_scale=scale, periodicity=period)
    if computes_as(gp.PairwiseKernel):
        settings = {"degree": 3, "coef0": 1} | (kernel.pairwise_kernels_kwargs or {})
        is_named = isinstance(kernel.metric, str) and kernel.metric != "precomputed"
        if is_named and kernel.metric in NAMED and len(settings) == 2:
            return NAMED[kernel.metric](
                checks.nonnegative("gamma", _plain(kernel.gamma)), **settings
            )
    return None
