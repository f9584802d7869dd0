"""The test of whether two variables are related, and the alignment that says how much."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from kernelnb.aliases import KernelLike, Rows, Seed
from kernelnb.data.flat import as_rows
from kernelnb.data.forms import column_names
from kernelnb.data.partitioned import gathered
from kernelnb.data.sources import RowSource
from kernelnb.engine import threads
from kernelnb.engine.memory import require_memory
from kernelnb.engine.operators.caching import for_reuse
from kernelnb.estimators.common.targets import random_generator
from kernelnb.inference import centring, inputs
from kernelnb.inference.features import Features, total
from kernelnb.kernels import resolve
from kernelnb.kernels.base import Kernel
from kernelnb.solvers.permutation import hsic
from kernelnb.solvers.permutation.significance import Statistics, significance

_WIDTHS = 3
# Fewer rows make too few rounds of the groups, and cost little in the exact test.
_FEWEST_ROWS_FOR_RANK = 20 * hsic.GROUPS
_ROWS_PER_TASK, _VALUES_AT_ONCE = 512 * hsic.GROUPS, 1 << 22


@dataclasses.dataclass(frozen=True)
class HSICResult:
    """What `hsic_test` found. With several kernels, all but `pvalue` is of the most telling pair.

    Attributes
    ----------
    statistic : float
        The unbiased estimate of the criterion. It may be below 0.
    pvalue : float
        The chance of as much evidence if the variables were independent.
    witness : callable
        `witness(X, Y)` is positive for pairs of rows that occur together more often than
        independence would have it.
    kernel_x, kernel_y : Kernel
        The kernels, with a number for each of their parameters.
    null_distribution : ndarray of shape (n_permutations,)
        The statistic under each permutation.

    Examples
    --------
    >>> import kernelnb as kn
    >>> result = kn.hsic_test([-1, -1, 1, 1], [-1, -1, 1, 1], kn.Linear(), kn.Linear())
    >>> result.witness([1, 1], [1, -1])
    array([ 1., -1.])
    """

    statistic: float
    pvalue: float
    witness: Callable[[Rows, Rows], np.ndarray] = dataclasses.field(repr=False)
    kernel_x: Kernel = dataclasses.field(repr=False)
    kernel_y: Kernel = dataclasses.field(repr=False)
    null_distribution: np.ndarray = dataclasses.field(repr=False)

    def __iter__(self) -> Iterator[float]:
        return iter((self.statistic, self.pvalue))


class _Witness:
    """The covariance of k(x, xᵢ) and l(y, yᵢ) over the sample's rows i."""

    def __init__(self, sides: Sequence[tuple[Kernel, RowSource, list[Any] | None]]) -> None:
        self.sides = sides

    def __call__(self, X: Rows, Y: Rows) -> np.ndarray:
        new = [
            kernel._read_like(as_rows(rows, kernel.reads), names, name)
            for (kernel, _, names), rows, name in zip(self.sides, (X, Y), "XY", strict=True)
        ]
        _require_paired(count := new[0].shape[0], new[1].shape[0])
        values = [
            centring.values_at(*side[:2], own) for side, own in zip(self.sides, new, strict=True)
        ]
        size, sums, origins = self.sides[0][1].size, np.zeros((3, count)), None
        for part in threads.spans(size, 1 + _VALUES_AT_ONCE // count):
            blocks = np.array([each(part) for each in values])
            origins = np.median(blocks, axis=1, keepdims=True) if origins is None else origins
            a, b = blocks - origins
            sums += [a.sum(axis=0), b.sum(axis=0), (a * b).sum(axis=0)]
        return sums[2] / size - sums[0] * sums[1] / size**2


def _require_paired(first: int, second: int, fewest: int = 1) -> None:
    if first != second:
        raise ValueError(f"X and Y must have the same rows, but they have {first} and {second}.")
    if first < fewest:
        raise ValueError(f"At least {fewest} rows are needed; got {first}.")


def hsic_test(
    X: Rows,
    Y: Rows,
    kernel_x: KernelLike | Sequence[KernelLike] | None = None,
    kernel_y: KernelLike | Sequence[KernelLike] | None = None,
    *,
    n_permutations: int = 999,
    rank: int | None = None,
    random_state: Seed = None,
) -> HSICResult:
    """Test whether two variables are related, by the Hilbert-Schmidt independence criterion.

    Parameters
    ----------
    X, Y : array-like, sparse matrix, data frame or sequence
        The two variables on the same rows, at least four. With `rank`, they may be Dask arrays, of
        which Y is brought into memory.
    kernel_x, kernel_y : Kernel, str, callable, list of them or None, default=None
        By default, columns are put on one scale, and three widths of a Gaussian are tried. Every
        pair of kernels shares one p-value, which allows for having tried them all.
    n_permutations : int, default=999
        How often Y's rows are shuffled. The p-value is (1 + count) / (1 + n_permutations).
    rank : int or None, default=None
        Work in the span of so many landmarks for each variable, in time linear in the rows. The
        level stays exact.
    random_state : int, RandomState or None, default=None
        Seeds the permutations, and any sample of the rows.

    Returns
    -------
    HSICResult
        It unpacks as `statistic, pvalue`.

    Examples
    --------
    >>> import kernelnb as kn
    >>> x = range(-30, 31)
    >>> kn.hsic_test(x, [value**2 for value in x], random_state=0).pvalue
    0.001
    """
    count = inputs.check_permutations("n_permutations", n_permutations)
    rank, random = inputs.check_rank("rank", rank), random_generator(random_state)
    on_dask = rank is not None
    x = inputs.opened(X, inputs.reads_of(kernel_x), "X", on_dask)
    y = inputs.opened(gathered(Y) if on_dask else Y, inputs.reads_of(kernel_y), "Y", on_dask)
    _require_paired(x.size, y.size, 4)
    on_x = inputs.kernels_for(kernel_x, x, _WIDTHS, random)
    on_y = inputs.kernels_for(kernel_y, y, _WIDTHS, random)
    if rank is None or x.size < _FEWEST_ROWS_FOR_RANK:
        found = _exactly(x.take(slice(None)), y.data, on_x, on_y, _orders(x.size, count, random))
    else:
        found = _in_feature_space(x, y, on_x, on_y, rank, count, random)
    pvalue, best = significance(found)
    first, second, values = on_x[best // len(on_y)], on_y[best % len(on_y)], found[best].values
    witness = _Witness(
        [(first, inputs.kept(x), column_names(X)), (second, inputs.kept(y), column_names(Y))]
    )
    return HSICResult(float(values[0]), pvalue, witness, first, second, values[1:])


def _orders(size: int, count: int, random: np.random.Generator) -> np.ndarray:
    """The rows as they are, and then so many shuffles of them."""
    require_memory(8.0 * size * count, f"A test with {count:,} permutations", "Give rank=.")
    orders = np.tile(np.arange(size, dtype=np.int32), (count + 1, 1))
    random.permuted(orders[1:], axis=1, out=orders[1:])
    return orders


def _exactly(
    x: Any, y: Any, on_x: list[Kernel], on_y: list[Kernel], orders: np.ndarray
) -> list[Statistics]:
    xs = [hsic.Centred(for_reuse(centring.up_to_centring(each, x)), True) for each in on_x]
    ys = [hsic.Centred(for_reuse(centring.up_to_centring(each, y)), True) for each in on_y]
    return hsic.from_kernels(xs, ys, orders)


def _in_feature_space(
    x: RowSource,
    y: RowSource,
    on_x: list[Kernel],
    on_y: list[Kernel],
    rank: int,
    count: int,
    random: np.random.Generator,
) -> list[Statistics]:
    """Rows are dealt at random into a few groups, and the permutations move whole groups."""
    needed = 48.0 * (hsic.GROUPS * min(rank, x.size)) ** 2
    require_memory(needed, f"A test of rank {rank:,}", "Lower the rank.")
    sides = [
        [Features(each, source, rank, random).centred_on(source) for each in kernels]
        for source, kernels in ((x, on_x), (y, on_y))
    ]
    order, orders = random.permutation(x.size), _orders(hsic.GROUPS, count, random)
    partitions, found = inputs.shuffled(x, order, hsic.GROUPS).partitions(y.data[order]), []
    for pair in itertools.product(*sides):
        products = partitions.total(_group_products, pair)
        found.append(
            hsic.from_features(products, (pair[0].scatter, pair[1].scatter), x.size, orders)
        )
    return found


def _group_products(x: RowSource, columns: tuple[Any, ...], pair: Any) -> np.ndarray:
    def of_rows(part: slice) -> np.ndarray:
        return hsic.group_products(pair[0](x.take(part)), pair[1](columns[0][part]))

    return total(of_rows, threads.spans(x.size, _ROWS_PER_TASK), pair)


def alignment(X: Rows, Y: Rows, kernel_x: KernelLike, kernel_y: KernelLike) -> float:
    """The cosine between two centred kernel matrices on the same rows, without forming them.

    Parameters
    ----------
    X, Y : array-like, sparse matrix, data frame or sequence
        The two variables.
    kernel_x, kernel_y : Kernel, str or callable
        The kernel on each.

    Returns
    -------
    float
        From 0 to 1 for valid kernels, and 0 if either variable is constant. For linear kernels on
        two columns, it is their squared correlation.

    Examples
    --------
    >>> import kernelnb as kn
    >>> round(kn.alignment([1, 2, 3], [1, 3, 2], kn.Linear(), kn.Linear()), 6)
    0.25
    """
    sides = []
    for rows, kernel, name in (X, kernel_x, "X"), (Y, kernel_y, "Y"):
        source = inputs.opened(rows, resolve.reads_of(kernel), name, on_dask=False)
        gram = centring.up_to_centring(inputs.resolved(kernel, source), source.data)
        sides.append(hsic.Centred(for_reuse(gram), hollow=False))
    _require_paired(*(each.gram.shape[0] for each in sides))
    return hsic.alignment(*sides)
