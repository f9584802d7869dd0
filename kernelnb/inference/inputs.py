"""Reading a test's rows and kernels."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np

from kernelnb import checks
from kernelnb.data.flat import as_rows
from kernelnb.data.forms import Reads, align, column_names, read, take
from kernelnb.data.given import as_given
from kernelnb.data.partitioned import is_dask
from kernelnb.data.sources import DaskSource, RowSource, open_source
from kernelnb.inference.columns import comparable
from kernelnb.inference.defaults import default_kernels
from kernelnb.kernels import resolve
from kernelnb.kernels.base import Kernel
from kernelnb.kernels.rkhs import stack
from kernelnb.kernels.views import plain

check_permutations = checks.whole(1, 10**7)
check_rank = checks.optional(checks.whole(1), None)


def _listed(kernel: Any) -> list[Any]:
    if not isinstance(kernel, list | tuple):
        return [kernel]
    if not kernel:
        raise ValueError("The list of kernels is empty.")
    return list(kernel)


def reads_of(kernel: Any) -> Reads:
    """What a test's `kernel` argument takes, which may be None or a list."""
    if kernel is None:
        return Reads.MIXED
    return functools.reduce(operator.or_, map(resolve.reads_of, _listed(kernel))) or Reads.MIXED


def opened(X: Any, reads: Reads, name: str, on_dask: bool) -> RowSource:
    X = as_rows(X, reads)
    if is_dask(X) and not on_dask:
        raise TypeError(f"{name} is a Dask collection. Give rank=, or call .compute() if it fits.")
    return open_source(X, reads, True, True) if is_dask(X) else RowSource(read(X, reads, name))


def pooled(X: Any, Z: Any, reads: Reads, on_dask: bool) -> tuple[RowSource, int]:
    """X's rows and then Z's, and the number of X's."""
    names, Z = column_names(X), align(Z, column_names(X))
    has_names = names and column_names(Z) and reads is not Reads.ITEMS  # series have any length
    if has_names and column_names(Z) != names:
        raise ValueError(f"Z has the columns {column_names(Z)}, and X has {names}.")
    x, z = opened(X, reads, "X", on_dask), opened(Z, reads, "Z", on_dask)
    first, second = as_given(x.data), as_given(z.data)
    if not (x.is_local and z.is_local):  # Dask holds only arrays of numbers
        first, second = (each if is_dask(each) else plain(each) for each in (first, second))
    if reads is not Reads.GIVEN:
        first, second = comparable(first, second)
    if (shape := first.shape[1:]) != second.shape[1:]:
        raise ValueError(f"The rows of X and Z differ in shape: {shape} and {second.shape[1:]}.")
    if x.is_local and z.is_local:
        rows = stack(first, second)
        return RowSource(read(rows, reads) if reads is Reads.GIVEN else rows), x.size
    import dask.array

    both = dask.array.concatenate(
        [each if is_dask(each) else dask.array.from_array(each, -1) for each in (first, second)]
    )
    return opened(both, reads, "X", on_dask), x.size


def kept(source: RowSource) -> RowSource:
    """Rows that later changes to the user's data leave alone."""
    return RowSource(take(source.data, np.arange(source.size))) if source.is_local else source


def shuffled(source: RowSource, order: np.ndarray, multiple: int) -> RowSource:
    """The rows in this order. Each partition but the last holds a `multiple` of so many."""
    if not isinstance(source, DaskSource):
        return source.reordered(order)
    height = multiple * -(-max(source.data.chunks[0]) // multiple)
    return DaskSource(source.data[order].rechunk({0: height}), source.reads)


def resolved(kernel: Any, source: RowSource) -> Kernel:
    return resolve.resolve_kernel(kernel, source, gamma="scale")


def kernels_for(
    kernel: Any, source: RowSource, widths: int, random: np.random.Generator
) -> list[Kernel]:
    """The kernel objects for a test's argument. None stands for so many `widths` of the default."""
    if kernel is None:
        return default_kernels(source, widths, random)
    return [resolved(each, source) for each in _listed(kernel)]
