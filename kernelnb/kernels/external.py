"""Kernels whose values come from outside the engine: a matrix, or a user's callable."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from scipy import sparse

from kernelnb.data.forms import Data, Reads, column_names, read
from kernelnb.data.given import Given, named_rows
from kernelnb.data.sources import RowSource
from kernelnb.engine import threads
from kernelnb.engine.operators.gram import Gram
from kernelnb.engine.operators.in_memory import MatrixGram
from kernelnb.engine.simd.mirror import mirror
from kernelnb.engine.symbols import Discrete
from kernelnb.kernels.base import Kernel, is_symmetric
from kernelnb.kernels.trace import Node, Trace
from kernelnb.kernels.views import Encoding, View, plain

# A function of two tables gives the diagonal in squares of this side.
DIAGONAL_STEP = 64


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
        return dense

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


def dense(values: Any) -> Any:
    return values.toarray() if sparse.issparse(values) else values


class CallableKernel(_External):
    """`function(A, B)` gives a matrix or, if it `takes_rows`, one pair's value.

    The first release gave it floats for any numbers, and so the models of that release `convert`.
    """

    function: Callable[..., Any]
    takes_rows: bool
    arguments: dict[str, Any] | None
    convert: bool

    def __init__(
        self,
        function: Callable[..., Any],
        takes_rows: bool = False,
        arguments: dict[str, Any] | None = None,
        convert: bool = False,
    ) -> None:
        self._store(function=function, takes_rows=takes_rows, arguments=arguments, convert=convert)

    @classmethod
    def _migrate(cls, state: dict[str, Any], version: int) -> dict[str, Any]:
        return {"convert": True} | state

    def _copy_for_fit(self) -> CallableKernel:
        """The function may keep state, or belong to an estimator, so it is not copied."""
        return self.__copy__()

    @property
    def reads(self) -> Reads:
        return Reads.MIXED if self.convert else Reads.GIVEN

    def _node(self, trace: Trace, view: View) -> Node:
        return Node(Discrete, (trace.view((*view, _ForCallable(self))),))

    def _squared_norms(self, data: Data, training: np.ndarray | None = None) -> np.ndarray:
        own = super()._squared_norms(data)
        is_normalised = training is not None and _are_ones(training)
        return np.where(own == 0, 1.0, own) if is_normalised else own

    def _rows(self, data: Data) -> CallableRows:
        return CallableRows(self, data if isinstance(data, Given) else Given(plain(data)))

    def _block(self, x: Given, z: Given) -> np.ndarray:
        """What a function of two tables gives."""
        return self.function(x.for_blocks(), z.for_blocks(), **(self.arguments or {}))


class _ForCallable(Encoding):
    @property
    def key(self) -> Hashable:
        return id(self.value)

    def apply(self, data: Data) -> CallableRows:
        return self.value._rows(data)


class CallableRows:
    def __init__(self, kernel: CallableKernel, data: Given) -> None:
        self.kernel, self.data = kernel, data

    @functools.cached_property
    def each(self) -> list[Any]:
        """The single rows."""
        rows = self.data.for_blocks()
        if column_names(rows) is not None:
            frame = read(rows, Reads.MIXED)
            return list(named_rows(frame.columns, frame.names))
        return list(
            rows
            if isinstance(rows, np.ndarray) or sparse.issparse(rows)
            else read(rows, Reads.ITEMS)
        )

    def gram(self, other: CallableRows) -> Gram:
        return CallableGram(self, other)

    def diagonal(self) -> np.ndarray:
        gram, step = self.gram(self), 1 if self.kernel.takes_rows else DIAGONAL_STEP
        parts = threads.spans(gram.shape[0], step)
        return np.concatenate([gram.block(part, part).diagonal() for part in parts])


class CallableGram(Gram):
    cost = 1000.0

    def __init__(self, x: CallableRows, z: CallableRows) -> None:
        self.kernel, self.x, self.z = x.kernel, x, z
        self.shape = x.data.shape[0], z.data.shape[0]

    def diag(self) -> np.ndarray:
        return self.x.diagonal()

    def _fill(self, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
        x, z, kernel = self.x.data, self.z.data, self.kernel
        # Within one fit the arguments stay the same, and they may be arrays, which == cannot tell.
        is_training = x.memo is not None and x.memo is z.memo
        if known := is_training and x.memo.of((kernel.function, kernel.takes_rows)):
            known.fill(
                x.numbers[rows],
                z.numbers[columns],
                out,
                lambda i, j: self._compute(rows[i], columns[j]),
                singly=kernel.takes_rows,
            )
        else:
            out[:] = self._compute(rows, columns)

    def _fill_square(self, rows: np.ndarray, out: np.ndarray) -> None:
        if not self.kernel.takes_rows:
            super()._fill_square(rows, out)
            return
        for stop in range(1, len(rows) + 1):
            self._fill(rows[stop - 1 : stop], rows[:stop], out[stop - 1 : stop, :stop])
        mirror(out)

    def _compute(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        kernel, shape = self.kernel, (len(rows), len(columns))
        if kernel.takes_rows:
            function = functools.partial(kernel.function, **(kernel.arguments or {}))
            x, z = self.x.each, self.z.each
            pairs = (function(x[i], z[j]) for i in rows.tolist() for j in columns.tolist())
            values = np.fromiter(map(_number, pairs), np.float64).reshape(shape)
        else:
            values = np.asarray(dense(kernel._block(self.x.data[rows], self.z.data[columns])))
        return checked_values(values, shape)


def _number(value: Any) -> Any:
    return value if isinstance(value, float) else np.asarray(dense(value)).item()


def checked_values(values: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    if values.shape != shape:
        raise ValueError(f"The kernel callable gave shape {values.shape}, not {shape}.")
    values = values.astype(np.float64, copy=False)
    if not np.isfinite(values).all():
        raise ValueError("The kernel callable gave NaN or infinity: X holds some, or it overflows.")
    return values
