"""Kernels whose values come from outside the engine: a matrix, or a user's callable."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from scipy import sparse

from kernelnb.data.forms import Data, Reads
from kernelnb.data.sources import RowSource
from kernelnb.engine import threads
from kernelnb.engine.operators.gram import Gram
from kernelnb.engine.operators.in_memory import MatrixGram
from kernelnb.engine.symbols import Discrete
from kernelnb.kernels.base import Kernel, is_symmetric
from kernelnb.kernels.trace import Node, Trace
from kernelnb.kernels.views import Encoding, View, plain


def _is_constant(values: np.ndarray) -> bool:
    return bool(np.ptp(values) <= 1e-6 * np.abs(values).max())


def _are_ones(values: np.ndarray) -> bool:
    return _is_constant(np.append(values, 1.0))


class _External(Kernel):
    """It counts as normalised if its diagonal has only ones and zeros."""

    _is_external = True

    def _training_norms(self, source: RowSource, diagonal: np.ndarray) -> np.ndarray:
        is_normalised = diagonal.any() and _are_ones(diagonal[diagonal != 0])
        return np.where(diagonal == 0, float(is_normalised), diagonal)


class _NoFormula(Encoding):
    @property
    def key(self) -> Hashable:
        return None

    def apply(self, data: Data) -> Any:
        raise TypeError("A precomputed kernel has values but no formula to evaluate.")


class Precomputed(_External):
    """Rows of X hold kernel values against the training rows, which a model keeps by index."""

    reads = Reads.VECTORS
    _is_pairwise = True
    # The matrix may have been rounded to a few decimals.
    _is_unproven, _curvature_tolerance = True, 1e-4

    def __init__(self) -> None:
        pass

    def _node(self, trace: Trace, view: View) -> Node:
        """An opaque leaf, so whatever studies a kernel's formula finds nothing to use."""
        return Node(Discrete, (trace.view((*view, _NoFormula(None))),))

    def _binder(self) -> Callable[[Data], Any]:
        return _dense

    def _keep(self, data: Data, rows: np.ndarray, numbers: np.ndarray) -> Data:
        return np.array(numbers, np.int64)

    def _check_training_shape(self, shape: tuple[int, ...]) -> None:
        if shape[0] != shape[1]:
            raise ValueError(f"A precomputed matrix must be a square matrix; got shape {shape}.")

    def _restrict(self, block: Data, numbers: np.ndarray) -> Data:
        return block[:, numbers]

    def _diagonal(self, block: Data, numbers: np.ndarray) -> np.ndarray:
        return np.asarray(block[np.arange(len(numbers)), numbers], np.float64).ravel()

    def _squared_norms(self, data: Data, training: np.ndarray | None = None) -> np.ndarray:
        if training is None or not _is_constant(training):
            raise ValueError(
                "A distance needs k(x, x), which a precomputed matrix does not hold for new rows. "
                "Pass the kernel itself, or normalise the matrix so that its diagonal is constant."
            )
        return np.full(data.shape[0], training.mean())

    def _negative_curvature_message(self) -> str:
        return "The precomputed matrix is not a valid kernel's: it has negative eigenvalues."

    def _gram(self, x: Any, z: Any) -> Gram:
        if z is not x:
            return MatrixGram(np.take(x, z, axis=1))
        self._check_training_shape(x.shape)
        if not is_symmetric(x):
            raise ValueError("The precomputed matrix is not symmetric, so it is not a kernel's.")
        return MatrixGram(x, symmetric=True)


class CallableKernel(_External):
    """`function(A, B)` gives a matrix or, if it `takes_rows`, one pair's value."""

    reads = Reads.MIXED
    function: Callable[..., Any]

    def __init__(
        self,
        function: Callable[..., Any],
        takes_rows: bool = False,
        arguments: dict[str, Any] | None = None,
    ) -> None:
        self._store(function=function, takes_rows=takes_rows, arguments=arguments)

    def _node(self, trace: Trace, view: View) -> Node:
        return Node(Discrete, (trace.view((*view, _ForCallable(self))),))

    def _squared_norms(self, data: Data, training: np.ndarray | None = None) -> np.ndarray:
        own = super()._squared_norms(data)
        is_normalised = training is not None and _are_ones(training)
        return np.where(own == 0, 1.0, own) if is_normalised else own


class _ForCallable(Encoding):
    @property
    def key(self) -> Hashable:
        return id(self.value)

    def apply(self, data: Data) -> _CallableRows:
        return _CallableRows(self.value, plain(data))


class _CallableRows:
    def __init__(self, kernel: Any, data: Data) -> None:
        # Callables written for scikit-learn expect the matrix interface, where * is a product.
        self.kernel, self.data = kernel, sparse.csr_matrix(data) if sparse.issparse(data) else data

    def gram(self, other: _CallableRows) -> Gram:
        return _CallableGram(self.kernel, self.data, other.data)

    def diagonal(self) -> np.ndarray:
        gram, step = self.gram(self), 1 if self.kernel.takes_rows else 64
        parts = threads.spans(gram.shape[0], step)
        return np.concatenate([gram.block(part, part).diagonal() for part in parts])


class _CallableGram(Gram):
    cost = 1000.0

    def __init__(self, kernel: Any, x: Data, z: Data) -> None:
        self.kernel, self.x, self.z, self.shape = kernel, x, z, (x.shape[0], z.shape[0])

    def diag(self) -> np.ndarray:
        return _CallableRows(self.kernel, self.x).diagonal()

    def _fill(self, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
        function, arguments = self.kernel.function, self.kernel.arguments or {}
        x, z = self.x[rows], self.z[columns]
        if self.kernel.takes_rows:
            for i, row in enumerate(x):
                out[i] = [np.asarray(_dense(function(row, b, **arguments))).item() for b in z]
        else:
            values = np.asarray(_dense(function(x, z, **arguments)))
            if values.shape != out.shape:
                raise ValueError(f"The kernel callable gave shape {values.shape}, not {out.shape}.")
            out[:] = values
        if not np.isfinite(out).all():
            raise ValueError(
                "The kernel callable gave NaN or infinity: X holds some, or it overflows."
            )


def _dense(values: Any) -> Any:
    return values.toarray() if sparse.issparse(values) else values
