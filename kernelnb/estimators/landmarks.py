"""What `rank=m` shares: choosing landmarks, and reading rows against them a block at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from kernelnb.engine import threads
from kernelnb.engine.gram import Gram
from kernelnb.engine.memory import require_memory
from kernelnb.estimators import spelling
from kernelnb.estimators.base import KernelEstimator, Training
from kernelnb.estimators.targets import read_weights
from kernelnb.kernels.data import Data, Reads, read
from kernelnb.kernels.external import Precomputed
from kernelnb.kernels.rkhs import Anchors
from kernelnb.progress import progress
from kernelnb.solvers.keeping import for_reuse
from kernelnb.solvers.lowrank import PivotedCholesky, selection_passes

_MOST_ROWS, _MOST_ENTRIES = 1 << 15, 1 << 22


class Landmarks(NamedTuple):
    """`root` is the lower Cholesky factor L of their matrix, so x has the features L⁻¹ k(x).

    There are fewer than were asked for if those already span the sample, but at least one.
    `trace_error` is the share of the sample's trace that they leave unexplained.
    """

    rows: np.ndarray
    anchors: Anchors
    root: np.ndarray
    trace_error: float


def _is_numeric_table(X: Any) -> bool:
    is_plain = type(X) in (np.ndarray, np.memmap)
    return is_plain and X.ndim == 2 and X.size > 0 and X.dtype.kind in "biuf"


def _needs_converting(X: Any) -> bool:
    return _is_numeric_table(X) and X.dtype not in (np.dtype("f4"), np.dtype("f8"))


def start_fit_in_place(estimator: KernelEstimator, X: Any, sample_weight: Any = None) -> Training:
    """`_start_fit`, except that an array keeps its type: `stream` converts it block by block."""
    if not _needs_converting(X) or spelling.reads_of(estimator.kernel) is Reads.ITEMS:
        return estimator._start_fit(X, sample_weight)
    estimator._start_fit(X[:1])
    weights = read_weights(sample_weight, len(X))
    estimator.kernel_ = spelling.resolve(estimator, np.asarray(X), weights)
    return Training(np.asarray(X), weights)


def read_in_place(estimator: KernelEstimator, X: Any) -> Data:
    """`_read`, except that an array keeps its type."""
    if _needs_converting(X) and isinstance(estimator._read(X[:1]), np.ndarray):
        return np.asarray(X)
    return estimator._read(X)


def rows_of(data: Data, rows: np.ndarray | slice) -> Data:
    """Some rows in clean form, from data that was left in place."""
    block = data[rows]
    return read(block.astype(np.float64), Reads.VECTORS) if _needs_converting(block) else block


def stream(anchors: Anchors, data: Data, first: int = 0) -> Iterator[tuple[slice, Gram]]:
    """Consecutive spans of rows from `first` on, each with its operator against the anchors.

    A span may hold 32,768 rows: use the operator's `matvec`, or ask it for blocks of fewer rows.
    """
    width = data.shape[1] if isinstance(data, np.ndarray) and data.ndim == 2 else 1
    for part in threads.spans(data.shape[0], min(_MOST_ROWS, 256 + _MOST_ENTRIES // width)):
        if part.start >= first:
            yield part, anchors.gram(rows_of(data, part))


def combine(anchors: Anchors, data: Data, coefficients: np.ndarray) -> np.ndarray:
    """`anchors.combine` on data that was left in place."""
    if not _is_numeric_table(data):
        return anchors.combine(data, coefficients)
    return np.concatenate([gram.matvec(coefficients) for _, gram in stream(anchors, data)])


def random_generator(random_state: Any) -> np.random.Generator:
    return np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))


def sample_rows(
    size: int, weights: np.ndarray | None, rank: int, random: np.random.Generator, spare: int = 0
) -> np.ndarray:
    """The sorted rows, all of positive weight, among which `rank` landmarks are sought.

    A sample that would leave out at most `spare` rows takes them too.
    """
    rows = None if weights is None else np.flatnonzero(weights)
    available = size if rows is None else len(rows)
    count = max(2 * rank, rank + 1024)
    if available <= count + spare:
        drawn = np.arange(available)
    else:
        drawn = np.sort(random.choice(available, count, replace=False))
    rank = min(rank, len(drawn))
    needed = 8.0 * rank * (len(drawn) + 3 * rank)
    require_memory(needed, f"A fit of rank {rank:,}", "Lower the rank.")
    return drawn if rows is None else rows[drawn]


class FactorisedSample(NamedTuple):
    """The training rows `rows`, their clean data, and the factor of their matrix."""

    rows: np.ndarray
    data: Data
    cholesky: PivotedCholesky

    @property
    def trace_error(self) -> float:
        return self.cholesky.trace_error / (self.cholesky.trace or 1.0)


def factorise_sample(
    estimator: KernelEstimator,
    training: Training,
    rank: int,
    random: np.random.Generator,
    spare: int = 0,
) -> FactorisedSample:
    """Randomly pivoted Cholesky, up to `rank`, on a sample of order `rank`."""
    data, weights = training
    rows = sample_rows(training.size, weights, rank, random, spare)
    sample = table = rows_of(data, rows)
    if isinstance(estimator.kernel_, Precomputed):
        if data.shape[0] != data.shape[1]:
            raise ValueError(
                f"A precomputed matrix must be a square matrix; got shape {data.shape}."
            )
        table = sample[:, rows]
    gram = estimator._training_gram(table)
    if (uses := selection_passes(len(rows), rank)) > 1:
        gram = for_reuse(gram, uses)
    cholesky = PivotedCholesky(
        gram, random, None if weights is None else weights[rows], selective=rank < len(rows)
    )
    with progress(getattr(estimator, "verbose", False), "Landmarks", rank) as report:
        return FactorisedSample(rows, sample, cholesky.extend(rank, report=report))


def choose_landmarks(
    estimator: KernelEstimator,
    training: Training,
    rank: int,
    random: np.random.Generator,
    if_indefinite: Callable[[], None] = lambda: None,
) -> Landmarks:
    """Up to `rank` training rows."""
    sample = factorise_sample(estimator, training, rank, random)
    rows, cholesky = sample.rows, sample.cholesky
    if not cholesky.is_definite:
        if_indefinite()
    # If the kernel is 0 on the sample, any one row serves.
    pivots, root = (cholesky.pivots, cholesky.root) if cholesky.rank else (np.arange(1), np.eye(1))
    kept = rows[pivots] if isinstance(estimator.kernel_, Precomputed) else pivots
    anchors = Anchors.keep(estimator.kernel_, sample.data, kept)
    return Landmarks(rows[pivots], anchors, root, sample.trace_error)
