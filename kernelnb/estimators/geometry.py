"""Stand-ins for a kernel that keep its feature space's distances, and lose fewer digits of them.

k(x, x) + k(z, z) - 2 k(x, z) cancels for a dot product of offset rows, and rounds to a constant
for the far pairs of a Gaussian.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import sympy
from scipy import sparse

from kernelnb import checks
from kernelnb.engine import symbols
from kernelnb.kernels.algebra import Unary
from kernelnb.kernels.base import Kernel
from kernelnb.kernels.data import Data
from kernelnb.kernels.external import Precomputed
from kernelnb.kernels.vector import Linear, VectorKernel
from kernelnb.kernels.views import Step, View

# Centring a dot product loses this ratio of the squared mean to the variance.
_TOLERABLE_OFFSET = 1e3


class _Shift(Step):
    def apply(self, data: Data) -> np.ndarray:
        matrix = self._per_column(data)
        return (matrix.toarray() if sparse.issparse(matrix) else matrix) - self.value


class ShiftedLinear(VectorKernel):
    """(x - origin)·(z - origin). Valid on all real vectors."""

    checks = {"origin": checks.each(checks.finite)}
    formula = symbols.Dot

    def __init__(self, origin: Any) -> None:
        self._store(origin=origin)

    def _view(self, view: View, parameters: dict[str, Any]) -> View:
        return (*view, _Shift(parameters.pop("origin")))


def for_centring(kernel: Kernel, data: Data) -> Kernel:
    """The kernel itself, unless it is the dot product of rows that lie far from the origin."""
    if type(kernel) is not Linear or sparse.issparse(data):
        return kernel
    sample = np.asarray(data[:: 1 + len(data) // 1024], np.float64)
    mean = sample.mean(axis=0)
    with np.errstate(over="ignore"):
        is_offset = mean @ mean > _TOLERABLE_OFFSET * sample.var(axis=0).sum()
    return ShiftedLinear(mean) if is_offset else kernel


def plain_features(kernel: Kernel, data: Data) -> np.ndarray | None:
    """φ(x), if the kernel is a bare dot product of dense rows that are more than their columns."""
    if sparse.issparse(data) or type(kernel) not in (Linear, ShiftedLinear):
        return None
    return data - getattr(kernel, "origin", np.zeros(1)) if len(data) > data.shape[1] else None


def _by_differences(k: Any) -> Any:
    """Each x·z that is only scaled and added becomes -‖x - z‖² / 2, which has its distances."""
    if isinstance(k, symbols.Dot):
        return symbols.multiply(sympy.Rational(-1, 2), symbols.SquaredDistance(*k.args))
    if k.is_Add or (k.is_Mul and sum(factor.has(symbols.Leaf) for factor in k.args) == 1):
        parts = tuple(map(_by_differences, k.args))
        return k if parts == k.args else k.func(*parts, evaluate=False)
    return k


class ByDifferences(Unary):
    """Not a kernel, though it has its operand's distances."""

    formula, method = staticmethod(_by_differences), "by_differences"


class Exponent(Unary):
    """Not a kernel: the logarithm of an exponential with a unit diagonal. It ranks alike."""

    method = "exponent"

    @staticmethod
    def formula(k: Any) -> Any:
        return k.args[0]


def for_ranking(kernel: Kernel) -> Kernel:
    """What to search for neighbours with. `distances` translates back."""
    if isinstance(kernel, Precomputed):
        return kernel
    k = kernel.trace().expression
    if isinstance(k, sympy.exp):
        gaps = [leaf for leaf in k.atoms(symbols.PairStatistic) if leaf.statistic.is_distance]
        if gaps and k.args[0].xreplace(dict.fromkeys(gaps, sympy.S.Zero)).doit() == 0:
            return Exponent(kernel)
    return kernel if _by_differences(k) == k else ByDifferences(kernel)


def distances(kernel: Kernel, squares: np.ndarray) -> np.ndarray:
    """Distances in feature space, from values of k(x, x) + k(z, z) - 2 k(x, z)."""
    squares = np.maximum(squares, 0)
    return np.sqrt(-2 * np.expm1(-squares / 2) if isinstance(kernel, Exponent) else squares)


def diagonal(kernel: Kernel, data: Data, training: np.ndarray | None = None) -> np.ndarray:
    """k(x, x) for each row. A precomputed matrix lacks it, unless `training`'s was a constant."""
    if not isinstance(kernel, Precomputed):
        return kernel._bind(data).diagonal()
    if training is None or np.ptp(training) > 1e-6 * np.abs(training).max():
        raise ValueError(
            "A distance needs k(x, x), which a precomputed matrix does not hold for new rows. "
            "Pass the kernel itself, or normalise the matrix so that its diagonal is constant."
        )
    return np.full(data.shape[0], training.mean())
