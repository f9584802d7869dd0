"""Kernel expansions: points that new data is compared with, and the functions that they span."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from kernelnb.aliases import Rows
from kernelnb.data.flat import as_rows_like
from kernelnb.data.forms import Data, Frame, align, column_names, joined, read, take
from kernelnb.data.given import as_given
from kernelnb.data.partitioned import row_wise
from kernelnb.data.sources import RowSource
from kernelnb.docstrings import documented
from kernelnb.engine.operators.gram import Gram
from kernelnb.kernels.base import Kernel, check_kernel
from kernelnb.kernels.feature_maps.finite import FeatureWeights
from kernelnb.state import Stateful, fields

_ROWS_AT_ONCE = 1 << 17


class Anchors(Stateful):
    """Rows that a model keeps. They are bound to the kernel on first use, and stay bound."""

    _saved_state = fields.values("kernel", "points")
    _unsaved_caches = ("_bound",)
    _bound: Any = None

    def __init__(self, kernel: Kernel, points: Data) -> None:
        self.kernel, self.points = kernel, points

    @classmethod
    def keep(
        cls,
        kernel: Kernel,
        data: Data,
        rows: np.ndarray | None = None,
        numbers: np.ndarray | None = None,
    ) -> Anchors:
        """Copies of some rows of clean data; by default, of all.

        If the data is only part of the training set, `numbers` are the rows' places in that set.
        """
        rows = np.arange(data.shape[0]) if rows is None else rows
        return cls(kernel, kernel._keep(data, rows, rows if numbers is None else numbers))

    def __len__(self) -> int:
        return self.points.shape[0]

    def gram(self, data: Data) -> Gram:
        """The operator with clean data as its rows and the anchors as its columns."""
        return self.kernel._gram(*self._sides(data))

    def reverse_gram(self, data: Data) -> Gram:
        """The transpose of `gram`, for a kernel that is given by a formula."""
        return self.kernel._gram(*self._sides(data)[::-1])

    def _sides(self, data: Data) -> tuple[Any, Any]:
        if self._bound is None:
            bind = self.kernel._binder()
            self._bound = bind, bind(self.points)
        bind, points = self._bound
        return bind(data), points

    def stream(
        self, source: RowSource, height: int | None = None, first: int = 0
    ) -> Iterator[tuple[slice, Gram]]:
        """The operator of each of `source.blocks`, which may be too large to form."""
        return ((part, self.gram(block)) for part, block in source.blocks(height, first))

    def combine(self, data: Data, coefficients: np.ndarray) -> np.ndarray:
        """`gram(data) @ coefficients`, a block of rows at a time so that memory stays bounded."""
        size = data.shape[0]
        if not len(self):
            return np.zeros((size, *coefficients.shape[1:]))
        if size <= _ROWS_AT_ONCE:
            return self.gram(data).fused().matvec(coefficients)
        grams = self.stream(RowSource(data), _ROWS_AT_ONCE)
        return np.concatenate([gram.fused().matvec(coefficients) for _, gram in grams])


def stack(a: Data, b: Data) -> Data:
    if a.shape[1:] != b.shape[1:]:
        raise ValueError(f"The functions' points differ in shape: {a.shape} and {b.shape}.")
    if isinstance(a, Frame) or isinstance(b, Frame):
        parts = (each.toarray() if sparse.issparse(each) else each for each in (a, b))
        columns = (each.columns if isinstance(each, Frame) else each.T for each in parts)
        return Frame([joined(*pair) for pair in zip(*columns, strict=True)], column_names(a))
    if column_names(a) is not None:  # a callable's frames
        import narwhals.stable.v2 as nw

        return nw.concat([nw.from_native(a), nw.from_native(b)]).to_native()
    if sparse.issparse(a) or sparse.issparse(b):
        return sparse.vstack([sparse.csr_array(a), sparse.csr_array(b)], "csr")
    return np.concatenate([a, b])


@documented()
class RKHSFunction(Stateful):
    """f = Σ aᵢ k(·, xᵢ), a member of the kernel's reproducing kernel Hilbert space.

    Call it on rows to evaluate it. Functions of one kernel can be added, subtracted and scaled.

    A fitted model lists its own in `functions_`.

    Parameters
    ----------
    kernel : Kernel
        The kernel k. The function has its own copy.
    points : array-like, sparse matrix, data frame or sequence
        The rows xᵢ.
    coefficients : array-like of shape (n_points,)
        The numbers aᵢ.

    Attributes
    ----------
    names : list or None
        The names of the points' columns, if they have any.

    Examples
    --------
    >>> import kernelnb as kn
    >>> f = kn.RKHSFunction(kn.Linear(), [[1, 0], [0, 1]], [3, 4])
    >>> (2 * f)([[1, 1]]), f.norm()
    (array([14.]), 5.0)
    """

    _saved_state = fields.values("coefficients", "names", "_anchors", "_primal")
    __array_ufunc__ = None
    # The same function in feature space, if it came from a fit there.
    _primal: FeatureWeights | None = None

    def __init__(self, kernel: Kernel, points: Rows, coefficients: ArrayLike) -> None:
        check_kernel("kernel", kernel)
        self.coefficients = np.array(coefficients, np.float64)
        self.names = column_names(points)
        is_empty = self.coefficients.size == 0 and getattr(points, "shape", [1])[0] == 0
        data: Data = points if is_empty else read(points, kernel.reads, "points")
        if self.coefficients.shape != data.shape[:1] or not np.isfinite(self.coefficients).all():
            raise ValueError(
                f"Expected one finite coefficient for each of the {data.shape[0]} points; "
                f"got shape {self.coefficients.shape}."
            )
        self._anchors = Anchors(copy.deepcopy(kernel), take(data, np.arange(data.shape[0])))

    @property
    def kernel(self) -> Kernel:
        return self._anchors.kernel

    @property
    def points(self) -> Data:
        return as_given(self._anchors.points)

    @row_wise
    def __call__(self, X: Rows) -> np.ndarray:
        """Evaluate the function.

        Parameters
        ----------
        X

        Returns
        -------
        ndarray of shape (n_samples,)
            f(x) for each row.

        Examples
        --------
        >>> import kernelnb as kn
        >>> kn.RKHSFunction(kn.Linear(), [[2]], [3])([[1], [10]])
        array([ 6., 60.])
        """
        X = as_rows_like(X, self._anchors.points, self.kernel.reads)
        data = self.kernel._read_like(X, self.names, "X")
        if self._primal is not None:
            return self._primal.evaluate(data)
        return self._anchors.combine(data, self.coefficients)

    def _points_of(self, other: RKHSFunction) -> Data:
        if not isinstance(other, RKHSFunction) or other.kernel != self.kernel:
            raise ValueError(
                f"Expected a function of the same kernel, {self.kernel!r}; got {other!r}."
            )
        if self.names and other.names and set(self.names) != set(other.names):
            raise ValueError(f"One function has the columns {self.names}, the other {other.names}.")
        if self.names and other.names and column_names(other.points) is None:
            return other.points[:, [other.names.index(name) for name in self.names]]
        return align(other.points, self.names)

    def _with(self, points: Data, coefficients: np.ndarray, weights: Any) -> RKHSFunction:
        result = RKHSFunction(self.kernel, points, coefficients)
        result.names = self.names
        result._primal = None if weights is None else FeatureWeights(result.kernel, weights)
        return result

    def _weights_beside(self, other: RKHSFunction) -> list[np.ndarray] | None:
        """Both functions in feature space, if either has that form and their columns agree."""
        known = self._primal or other._primal
        if known is None or (self.names and other.names and self.names != other.names):
            return None

        def weights(f: RKHSFunction) -> np.ndarray:
            if f._primal is not None:
                return f._primal.weights
            is_empty = not len(f.coefficients)
            return 0 * known.weights if is_empty else f.coefficients @ known.features(f.points)

        return [weights(self), weights(other)]

    def inner(self, other: RKHSFunction) -> float:
        """⟨f, g⟩ = Σᵢ Σⱼ aᵢ bⱼ k(xᵢ, zⱼ).

        Parameters
        ----------
        other : RKHSFunction
            g = Σ bⱼ k(·, zⱼ), of the same kernel.

        Returns
        -------
        float
            The inner product in the kernel's Hilbert space.

        Examples
        --------
        >>> import kernelnb as kn
        >>> f = kn.RKHSFunction(kn.Linear(), [[1, 2]], [1])
        >>> f.inner(kn.RKHSFunction(kn.Linear(), [[3, 4]], [1]))
        11.0
        """
        points = self._points_of(other)
        if both := self._weights_beside(other):
            return float(both[0] @ both[1])
        return float(self(points) @ other.coefficients) if points.shape[0] else 0.0

    def norm(self) -> float:
        """√⟨f, f⟩.

        Returns
        -------
        float
            The norm in the kernel's Hilbert space.

        Raises
        ------
        ValueError
            If an invalid kernel makes ⟨f, f⟩ negative beyond rounding.

        Examples
        --------
        >>> import kernelnb as kn
        >>> kn.RKHSFunction(kn.Linear(), [[3, 4]], [2]).norm()
        10.0
        """
        square = self.inner(self)
        if square < 0:
            bound = np.abs(self.coefficients) @ np.sqrt(np.abs(self.kernel.diag(self.points)))
            if square < -1e-10 * bound**2:
                raise ValueError(
                    f"⟨f, f⟩ = {square:.3g}, so {self.kernel!r} is not a valid kernel."
                )
        return math.sqrt(max(square, 0.0))

    def __add__(self, other: RKHSFunction) -> RKHSFunction:
        if not isinstance(other, RKHSFunction):
            return NotImplemented
        points = stack(self.points, self._points_of(other))
        coefficients = np.concatenate([self.coefficients, other.coefficients])
        both = self._weights_beside(other)
        return self._with(points, coefficients, both and both[0] + both[1])

    def __radd__(self, other: int) -> RKHSFunction:
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def __mul__(self, factor: float) -> RKHSFunction:
        if not isinstance(factor, Real):
            return NotImplemented
        weights = self._primal and self._primal.weights * factor
        return self._with(self.points, self.coefficients * factor, weights)

    __rmul__ = __mul__

    def __truediv__(self, divisor: float) -> RKHSFunction:
        return self * (1 / divisor)

    def __neg__(self) -> RKHSFunction:
        return self * -1

    def __sub__(self, other: RKHSFunction) -> RKHSFunction:
        return self + -other

    def __repr__(self) -> str:
        return f"RKHSFunction({self.kernel!r}, {len(self._anchors)} points)"
