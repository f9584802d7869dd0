"""Lazy results for Dask arrays. Dask is imported only once the user has passed one."""

import copy
import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

Method = TypeVar("Method", bound=Callable[..., Any])


def is_dask(data: Any) -> bool:
    return hasattr(data, "__dask_graph__")


def row_partitions(array: Any) -> Any:
    """A Dask array whose chunks each hold whole rows."""
    if not hasattr(array, "chunks"):
        raise TypeError("Of Dask's collections, kernelnb takes arrays: use .to_dask_array().")
    return array.rechunk(dict.fromkeys(range(1, array.ndim), -1))


def _call(block: Any, model: Any, name: str) -> np.ndarray:
    return np.asarray(getattr(model, name)(block))


def _call_unless_empty(block: Any, model: Any, name: str, empty: np.ndarray) -> np.ndarray:
    return _call(block, model, name) if block.shape[0] else empty


def row_wise(method: Method) -> Method:
    """Marks a method whose output rows each need one input row: on a Dask array it is lazy."""

    @functools.wraps(method)
    def dispatch(self: Any, X: Any) -> Any:
        if not is_dask(X):
            return method(self, X)
        import dask.array

        X = row_partitions(X)
        probe = np.full((1, *X.shape[1:]), "1" if X.dtype.kind in "OU" else 1, X.dtype)
        empty = _call(probe, self, method.__name__)[:0]
        # The copy keeps a later refit from changing what the lazy result computes.
        model = dask.delayed(copy.copy(self), traverse=False)
        extra_axes = dict(zip("ab", empty.shape[1:], strict=False))
        return dask.array.blockwise(
            functools.partial(_call_unless_empty, name=method.__name__, empty=empty),
            "i" + "".join(extra_axes),
            *(X, "ij"[: X.ndim], model, None),
            new_axes=extra_axes,
            concatenate=True,
            meta=empty,
        )

    return cast(Method, dispatch)


def lazy_gram(kernel: Any, X: Any, Z: Any) -> Any:
    """k(X, Z) with one block for each pair of partitions."""
    import dask.array

    X, Z = (row_partitions(each if is_dask(each) else dask.array.asarray(each)) for each in (X, Z))
    dtype = np.float32 if X.dtype == Z.dtype == np.float32 else np.float64
    return dask.array.blockwise(
        functools.partial(_gram_block, kernel=kernel, dtype=dtype),
        "ij",
        *(X, "ia"[: X.ndim], Z, "jb"[: Z.ndim]),
        concatenate=True,
        meta=np.empty((0, 0), dtype),
    )


def _gram_block(x: Any, z: Any, kernel: Any, dtype: Any) -> np.ndarray:
    shape = x.shape[0], z.shape[0]
    return kernel(x, z).astype(dtype, copy=False) if all(shape) else np.empty(shape, dtype)
