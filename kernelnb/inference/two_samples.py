"""The test of whether two samples come from one distribution."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from kernelnb.aliases import KernelLike, Rows, Seed
from kernelnb.data.forms import column_names
from kernelnb.data.sources import RowSource
from kernelnb.engine import threads
from kernelnb.engine.memory import require_memory
from kernelnb.estimators.common.targets import random_generator
from kernelnb.inference import centring, inputs
from kernelnb.inference.features import Features, total
from kernelnb.kernels.base import Kernel
from kernelnb.kernels.rkhs import RKHSFunction
from kernelnb.solvers.permutation import mmd
from kernelnb.solvers.permutation.relabellings import BLOCK, MarkedSums, Relabellings
from kernelnb.solvers.permutation.significance import Statistics, significance

_WIDTHS, _BLOCKS_PER_TASK = 5, 8


@dataclasses.dataclass(frozen=True)
class MMDResult:
    """What `mmd_test` found. With several kernels, all but `pvalue` is of the most telling one.

    Attributes
    ----------
    statistic : float
        The unbiased estimate of the squared discrepancy. It may be below 0.
    pvalue : float
        The chance of as much evidence if both samples had one distribution.
    witness : RKHSFunction
        The mean of k(·, x) less that of k(·, z). It is positive where X is the denser.
    kernel : Kernel
        The kernel, with a number for each of its parameters.
    null_distribution : ndarray of shape (n_permutations,)
        The statistic under each permutation.

    Examples
    --------
    >>> import kernelnb as kn
    >>> result = kn.mmd_test([0, 0, 0], [2, 2, 2], kn.Linear())
    >>> result.statistic, result.witness([[1]])
    (4.0, array([-2.]))
    """

    statistic: float
    pvalue: float
    witness: RKHSFunction = dataclasses.field(repr=False)
    kernel: Kernel = dataclasses.field(repr=False)
    null_distribution: np.ndarray = dataclasses.field(repr=False)

    def __iter__(self) -> Iterator[float]:
        return iter((self.statistic, self.pvalue))


def mmd_test(
    X: Rows,
    Z: Rows,
    kernel: KernelLike | Sequence[KernelLike] | None = None,
    *,
    n_permutations: int = 999,
    rank: int | None = None,
    random_state: Seed = None,
) -> MMDResult:
    """Test whether two samples differ, by their maximum mean discrepancy.

    Parameters
    ----------
    X, Z : array-like, sparse matrix, data frame or sequence
        The samples, of at least two rows each. With `rank`, they may be Dask arrays.
    kernel : Kernel, str, callable, list of them or None, default=None
        By default, columns are put on one scale, and five widths of a Gaussian are tried. Several
        kernels share one p-value, which allows for having tried them all.
    n_permutations : int, default=999
        How often the rows are dealt afresh. The p-value is (1 + count) / (1 + n_permutations).
    rank : int or None, default=None
        Compare the samples in the span of so many landmarks, in time linear in the rows. The
        level stays exact.
    random_state : int, RandomState or None, default=None
        Seeds the permutations, and any sample of the rows.

    Returns
    -------
    MMDResult
        It unpacks as `statistic, pvalue`.

    Examples
    --------
    >>> import kernelnb as kn
    >>> kn.mmd_test(range(50), range(30, 80), random_state=0).pvalue
    0.001
    """
    count = inputs.check_permutations("n_permutations", n_permutations)
    rank, random = inputs.check_rank("rank", rank), random_generator(random_state)
    source, first = inputs.pooled(X, Z, inputs.reads_of(kernel), on_dask=rank is not None)
    size = source.size
    if min(first, size - first) < 2:
        raise ValueError(f"Each sample needs at least 2 rows; got {first} and {size - first}.")
    kernels = inputs.kernels_for(kernel, source, _WIDTHS, random)
    if any(each._is_pairwise for each in kernels):
        raise ValueError("mmd_test needs a kernel and its rows, and not a precomputed matrix.")
    per_labelling = size / 4 + 2e3 if rank is None else size / 100 + 64 * len(kernels) * rank
    require_memory(count * per_labelling, f"A test with {count:,} permutations", "Take fewer.")
    marked = min(range(first), range(first, size), key=len)
    labellings = Relabellings(size, marked, count, random)
    if rank is None:
        words = labellings.whole()
        grams = (centring.up_to_centring(each, source.data) for each in kernels)
        found = [mmd.from_kernel(gram, words, len(marked)) for gram in grams]
        pvalue, best = significance(found)
        shares = np.repeat([1 / first, -1 / (size - first)], [first, size - first])
        witness = centring.contrast(kernels[best], source.data, shares)
    else:
        features = [Features(each, source, rank, random) for each in kernels]
        sums, found = _in_feature_space(source, features, labellings)
        pvalue, best = significance(found)
        own, whole = sums[best][[0, -1], :-1]
        difference = own / len(marked) - (whole - own) / (size - len(marked))
        difference = -difference if marked.start else difference
        witness = features[best].mean_difference(difference, source, first)
    witness.names = column_names(X) or column_names(Z)
    values = found[best].values
    return MMDResult(float(values[0]), pvalue, witness, kernels[best], values[1:])


def _in_feature_space(
    source: RowSource, features: list[Features], labellings: Relabellings
) -> tuple[list[np.ndarray], list[Statistics]]:
    """Each kernel's sums of features under every labelling, and its statistics."""
    table = source.partitions().total(_marked_sums, (features, labellings))
    sums = np.hsplit(table, np.cumsum([each.width for each in features])[:-1])
    return sums, [mmd.from_features(each, source.size, len(labellings.marked)) for each in sums]


def _marked_sums(source: RowSource, _: Any, job: tuple[Any, Relabellings]) -> np.ndarray:
    (features, labellings), start, stop = job, source.start, source.start + source.size
    numbers = range(start // BLOCK, -(-stop // BLOCK))

    def of_blocks(task: slice) -> np.ndarray:
        sums = MarkedSums(sum(each.width for each in features), labellings.width)
        for number in numbers[task]:
            threads.checkpoint()
            block = labellings.blocks[number]
            low, high = max(block.start, start), min(block.stop, stop)
            data = source.take(slice(low - start, high - start))
            rows = np.hstack([each(data) for each in features])
            sums.add(rows, labellings.of_block(number), low - block.start)
        return sums.table()

    tasks = threads.spans(len(numbers), _BLOCKS_PER_TASK)
    return total(of_blocks, tasks, features)
