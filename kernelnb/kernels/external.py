"""Kernels whose values come from outside the engine: a matrix, or a user's callable."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from scipy import sparse

from kernelnb.data.forms import Data, Reads
from kernelnb.engine import threads
from kernelnb.engine.operators.gram import Gram
from kernelnb.engine.operators.in_memory import MatrixGram
from kernelnb.engine.symbols import Discrete
from kernelnb.kernels.base import Kernel, is_symmetric
from kernelnb.kernels.trace import Node, Trace
from kernelnb.kernels.views import Encoding, View, plain


class Precomputed(Kernel):
    """Rows of X hold kernel values against the training rows, which a model keeps by index."""

    reads = Reads.VECTORS

    def __init__(self) -> None:
        pass

    def _node(self, trace: Trace, view: View) -> Node:
        raise TypeError("A precomputed kernel has values but no formula to evaluate.")

    def _binder(self) -> Callable[[Data], Any]:
        return _dense

    def _keep(self, data: Data, rows: np.ndarray) -> Data:
        return np.array(rows, np.int64)

    def _gram(self, x: Any, z: Any) -> Gram:
        if z is not x:
            return MatrixGram(np.take(x, z, axis=1))
        if x.shape[0] != x.shape[1]:
            raise ValueError(f"A precomputed matrix must be a square matrix; got shape {x.shape}.")
        if not is_symmetric(x):
            raise ValueError("The precomputed matrix is not symmetric, so it is not a kernel's.")
        return MatrixGram(x, symmetric=True)


class CallableKernel(Kernel):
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
