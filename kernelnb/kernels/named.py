"""The kernels that scikit-learn knows by name, each from `gamma`, `degree` and `coef0`."""

from typing import Any

import sympy

from kernelnb import checks
from kernelnb.engine.symbols import ChiSquared
from kernelnb.kernels import vector
from kernelnb.kernels.base import Kernel
from kernelnb.kernels.external import Precomputed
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


NAMED: dict[str, Any] = {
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
