"""Lazy results and sums for Dask arrays. Dask is imported only once the user has passed one."""

import contextlib
import copy
import functools
import operator
import warnings
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import numpy as np

from kernelnb.engine import threads

Method = TypeVar("Method", bound=Callable[..., Any])

_TERMS_PER_SUM = 4


def is_dask(data: Any) -> bool:
    return hasattr(data, "__dask_graph__")


def gathered(column: Any) -> Any:
    """Targets or weights in this process. Unlike X, they are only a few numbers per row."""
    return column.compute() if is_dask(column) else column


def row_partitions(array: Any) -> Any:
    """A Dask array whose chunks each hold whole rows."""
    if not hasattr(array, "chunks"):
        raise TypeError("Of Dask's collections, kernelnb takes arrays: use .to_dask_array().")
    if array.ndim not in (1, 2):
        raise ValueError(f"Expected a Dask array of rows, in 1D or 2D; got shape {array.shape}.")
    if all(len(chunks) == 1 for chunks in array.chunks[1:]):
        return array
    return array.rechunk({1: -1})


def _task(function: Callable[..., Any], *arguments: Any) -> Any:
    """Dask runs a task on each core, so a task keeps to one thread."""
    with threads.thread_limit(1), threads.serial_blas():
        return function(*arguments)


def row_wise(method: Method) -> Method:
    """Marks a method whose output rows each need one input row: on a Dask array it is lazy."""

    @functools.wraps(method)
    def dispatch(self: Any, X: Any) -> Any:
        if not is_dask(X):
            return method(self, X)
        import dask.array

        X = row_partitions(X)
        probe = np.full((1, *X.shape[1:]), "1" if X.dtype.kind in "OUST" else 1, X.dtype)
        empty = np.asarray(method(self, probe))[:0]
        # The copy keeps a later refit from changing what the lazy result computes.
        model = dask.delayed(copy.copy(self), traverse=False)
        extra_axes = dict(zip("ab", empty.shape[1:], strict=False))
        return dask.array.blockwise(
            functools.partial(_row_wise_block, name=method.__name__, empty=empty),
            "i" + "".join(extra_axes),
            *(X, "ij"[: X.ndim], model, None),
            new_axes=extra_axes,
            concatenate=True,
            meta=empty,
        )

    return cast(Method, dispatch)


def _row_wise_block(block: Any, model: Any, name: str, empty: np.ndarray) -> np.ndarray:
    return np.asarray(_task(getattr(model, name), block)) if block.shape[0] else empty


def lazy_gram(kernel: Any, X: Any, Z: Any) -> Any:
    """k(X, Z) with one block for each pair of partitions."""
    import dask.array

    X, Z = (row_partitions(each if is_dask(each) else _one_partition(each)) for each in (X, Z))
    if X.shape[1:] != Z.shape[1:]:
        raise ValueError(f"The rows of X and Z differ in shape: {X.shape[1:]} and {Z.shape[1:]}.")
    dtype = np.float32 if X.dtype == Z.dtype == np.float32 else np.float64
    return dask.array.blockwise(
        functools.partial(_gram_block, kernel=copy.deepcopy(kernel), dtype=dtype),
        "ij",
        *(X, "ia"[: X.ndim], Z, "jb"[: Z.ndim]),
        concatenate=True,
        align_arrays=False,
        meta=np.empty((0, 0), dtype),
    )


def lazy_noise(kernel: Any, X: Any) -> Any:
    """k(X) - k(X, X), which is diagonal."""
    import dask.array

    X, kernel = row_partitions(X), copy.deepcopy(kernel)
    dtype = np.float32 if X.dtype == np.float32 else np.float64

    def of_block(x: Any) -> np.ndarray:
        return (_gram_block(x, None, kernel, dtype) - _gram_block(x, x, kernel, dtype)).diagonal()

    return dask.array.diag(
        X.map_blocks(of_block, drop_axis=list(range(1, X.ndim)), meta=np.empty(0, dtype))
    )


def _one_partition(rows: Any) -> Any:
    import dask.array

    return dask.array.from_array(rows if hasattr(rows, "dtype") else np.asarray(rows), chunks=-1)


def _gram_block(x: Any, z: Any, kernel: Any, dtype: Any) -> np.ndarray:
    shape = x.shape[0], (x if z is None else z).shape[0]
    return _task(kernel, x, z).astype(dtype, copy=False) if all(shape) else np.empty(shape, dtype)


@contextlib.contextmanager
def _sending_arrays() -> Iterator[None]:
    """Arrays travel in the graph on purpose: unlike scattered data, they outlive a lost worker."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        yield


def _persist(*collections: Any) -> Any:
    """A cluster keeps them, spilling to disk if it must. A local scheduler could only use RAM."""
    import dask

    if not hasattr(getattr(dask.base.get_scheduler(), "__self__", None), "scheduler_info"):
        return collections
    with _sending_arrays():
        return dask.persist(*collections)


def for_many_passes(array: Any) -> Any:
    """Row partitions of known length that a cluster computes only once."""
    (array,) = _persist(row_partitions(array))
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array


def _add(*terms: Any) -> Any:
    return functools.reduce(operator.add, terms)


class Chunks:
    """The row partitions of an array, each with its part of some columns that are held here."""

    def __init__(self, array: Any, *columns: np.ndarray) -> None:
        import dask

        ends = np.cumsum([0, *array.chunks[0]]).tolist()
        blocks = zip(array.to_delayed().ravel(), ends, ends[1:], strict=False)
        kept = [(block, start, stop) for block, start, stop in blocks if stop > start]
        parts = [
            dask.delayed(tuple(column[start:stop] for column in columns), traverse=False)
            for _, start, stop in kept
        ]
        self.parts = [
            (block, start, part)
            for (block, start, _), part in zip(kept, _persist(*parts), strict=True)
        ]

    def _tasks(self, function: Callable[..., Any], shared: Any) -> list[Any]:
        import dask

        shared, task = dask.delayed(shared, traverse=False), functools.partial(_task, function)
        return [dask.delayed(task)(*part, shared) for part in self.parts]

    def each(self, function: Callable[..., Any], shared: Any) -> list[Any]:
        """function(block, its first row's number, its columns, shared) for each partition."""
        import dask

        with _sending_arrays():
            return list(dask.compute(*self._tasks(function, shared)))

    def total(self, function: Callable[..., Any], shared: Any) -> Any:
        """The sum of what `each` gives, added up in a tree."""
        import dask

        terms = self._tasks(function, shared)
        while len(terms) > 1:
            groups = threads.spans(len(terms), _TERMS_PER_SUM)
            terms = [dask.delayed(_add)(*terms[group]) for group in groups]
        with _sending_arrays():
            return copy.deepcopy(terms[0].compute())  # a worker's reply may be read-only
