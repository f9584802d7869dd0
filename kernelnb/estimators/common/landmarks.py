"""What `rank=m` shares: choosing landmarks, and reading rows against them a block at a time."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import sympy
from sklearn.utils import check_random_state

from kernelnb.data import partitioned
from kernelnb.data.dask_data import DaskData
from kernelnb.data.forms import Data, Reads, read
from kernelnb.engine import threads
from kernelnb.engine.memory import require_memory
from kernelnb.engine.operators.caching import for_reuse
from kernelnb.engine.operators.gram import Gram
from kernelnb.estimators.common.base import KernelEstimator, Training
from kernelnb.estimators.common.targets import or_ones, read_weights
from kernelnb.exceptions import IndefiniteKernelError
from kernelnb.kernels import resolve
from kernelnb.kernels.external import CallableKernel, Precomputed
from kernelnb.kernels.rkhs import Anchors
from kernelnb.linalg.curvature import CLEAR, DOUBLE_ROUNDING, SINGLE_ROUNDING, curves_down
from kernelnb.linalg.pivoted_cholesky import PivotedCholesky, selection_passes
from kernelnb.linalg.sampling import Sample, in_proportion, priority_sample
from kernelnb.progress import progress
from kernelnb.solvers.landmarks import importance, survey

_MOST_ROWS, _MOST_ENTRIES = 1 << 15, 1 << 22
# Factorising so many more rows costs less than a survey, and a sample to measure the error on.
_SPARE_ROWS = 2048
_ROWS_FOR_ERROR = 1536
# Landmarks that leave this share of a sample nearly span it.
_SPANNED = 1e-6
# Up to this share of the landmarks goes to rows that all the others miss, however few those are.
_FOR_REMOTE_ROWS = 0.06


class Landmarks(NamedTuple):
    """`lower` is the lower Cholesky factor L of their matrix, so x has the features L⁻¹ k(x).

    There are fewer than were asked for if those already span the rows, but at least one.
    `trace_error` is the share of all rows' weighted trace that they leave unexplained.
    `probabilities` are those that they had to be among the candidates.
    """

    rows: np.ndarray
    anchors: Anchors
    lower: np.ndarray
    trace_error: float
    probabilities: np.ndarray

    @property
    def sample(self) -> Sample:
        return Sample(self.rows, self.probabilities)

    def with_rare_rows(
        self, weights: np.ndarray, count: int, random: np.random.Generator
    ) -> Sample:
        """A sample of `count` rows by weight, and the landmarks, which lie among rare rows too."""
        return self.sample.including(priority_sample(weights, count, random))


def _is_numeric_table(X: Any) -> bool:
    is_plain = type(X) in (np.ndarray, np.memmap)
    return is_plain and X.ndim == 2 and X.size > 0 and X.dtype.kind in "biuf"


def _needs_converting(X: Any) -> bool:
    return _is_numeric_table(X) and X.dtype not in (np.dtype("f4"), np.dtype("f8"))


def start_fit_in_place(estimator: KernelEstimator, X: Any, sample_weight: Any = None) -> Training:
    """`_start_fit`, except that an array keeps its type: `stream` converts it block by block."""
    if not _needs_converting(X) or resolve.reads_of(estimator.kernel) is Reads.ITEMS:
        return estimator._start_fit(X, sample_weight)
    estimator._start_fit(X[:1])
    weights = read_weights(sample_weight, len(X))
    estimator.kernel_ = resolve.resolve(estimator, np.asarray(X), weights)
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


def _spans(data: Data) -> list[slice]:
    width = data.shape[1] if isinstance(data, np.ndarray) and data.ndim == 2 else 1
    return threads.spans(data.shape[0], min(_MOST_ROWS, 256 + _MOST_ENTRIES // width))


def stream(anchors: Anchors, data: Data, first: int = 0) -> Iterator[tuple[slice, Gram]]:
    """Consecutive spans of rows from `first` on, each with its operator against the anchors.

    A span may hold 32,768 rows: use the operator's `matvec`, or ask it for blocks of fewer rows.
    """
    for part in _spans(data):
        if part.start >= first:
            yield part, anchors.gram(rows_of(data, part))


def combine(anchors: Anchors, data: Data, coefficients: np.ndarray) -> np.ndarray:
    """`anchors.combine` on data that was left in place."""
    if not _is_numeric_table(data):
        return anchors.combine(data, coefficients)
    return np.concatenate([gram.matvec(coefficients) for _, gram in stream(anchors, data)])


def random_generator(random_state: Any) -> np.random.Generator:
    return np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))


class Factorised(NamedTuple):
    """A sample of the training rows, its clean data, and the factor of its matrix."""

    sample: Sample
    data: Data
    cholesky: PivotedCholesky

    def landmarks(self, kernel: Any, count: int | None = None) -> Landmarks:
        """The first pivots. If the kernel is 0, any one row serves."""
        pivots, lower = self.cholesky.pivots[:count], self.cholesky.pivot_factor[:count, :count]
        if not len(pivots):
            pivots, lower = np.arange(1), np.eye(1)
        rows = self.sample.rows[pivots]
        anchors = Anchors.keep(
            kernel, self.data, rows if isinstance(kernel, Precomputed) else pivots
        )
        return Landmarks(
            rows, anchors, np.ascontiguousarray(lower), 0.0, self.sample.probabilities[pivots]
        )


def _diagonal(kernel: Any, block: Data, rows: np.ndarray) -> np.ndarray:
    """k(x, x) for a block of clean data that holds the training rows `rows`."""
    if isinstance(kernel, Precomputed):
        return np.asarray(block[np.arange(len(rows)), rows], np.float64).ravel()
    return kernel._bind(block).diagonal()


def _survey_rows(
    data: Data, start: int, columns: tuple[np.ndarray, ...], job: tuple[Anchors, np.ndarray, Any]
) -> list[np.ndarray]:
    """k(x, x) and `survey` of the training rows from `start` on. `columns` may hold their y."""
    anchors, lower, pilot = job
    results = [np.empty(data.shape[0]) for _ in range(2 + len(columns))]
    for part in _spans(data):
        block, rows = rows_of(data, part), np.arange(start + part.start, start + part.stop)
        diagonal, y = _diagonal(anchors.kernel, block, rows), (each[part] for each in columns)
        found = survey.survey(anchors.gram(block), diagonal, lower, pilot, *y)
        for result, values in zip(results, (diagonal, *found), strict=True):
            result[part] = values
    return results


def _survey_partition(block: Any, start: int, columns: Any, job: Any) -> list[np.ndarray]:
    return _survey_rows(read(block, job[0].kernel.reads), start, columns, job)


class Selection:
    """Up to `rank` landmarks for all training rows and, if it is given, for their y.

    A pilot set comes from a sample. One pass surveys what it misses of every row, and the final
    set comes from a sample that favours those rows. `strict` refuses a kernel that is only
    mildly indefinite too.
    """

    def __init__(
        self,
        estimator: KernelEstimator,
        training: Training,
        rank: int,
        random: np.random.Generator,
        y: np.ndarray | None = None,
        strict: bool = False,
    ) -> None:
        self.estimator, self.kernel, self.data = estimator, estimator.kernel_, training.data
        self.random, self.y, self.strict = random, y, strict
        if isinstance(self.kernel, Precomputed) and self.data.shape[0] != self.data.shape[1]:
            raise ValueError(
                f"A precomputed matrix must be a square matrix; got shape {self.data.shape}."
            )
        self.weights = in_proportion(or_ones(training.weights, training.size))
        available = int(np.count_nonzero(self.weights))
        self.rank, self.count = min(rank, available), max(2 * rank, rank + 1024)
        self.takes_all = available <= self.count + _SPARE_ROWS
        needed = 8.0 * self.rank * ((available if self.takes_all else self.count) + 3 * self.rank)
        require_memory(needed, f"A fit of rank {self.rank:,}", "Lower the rank.")
        self.targets = None if y is None else survey.Targets(y, self.weights)
        rarities = None if y is None or self.targets is None else self.targets.rarities(y)
        self.prior = importance.prior_importance(self.weights, rarities)

    def on_all_rows(self) -> tuple[Landmarks, np.ndarray]:
        """The landmarks, and the features of all rows of positive weight."""
        sample = Sample.certain(np.flatnonzero(self.weights))
        whole = self._factorise(sample, self.prior)
        weights, cholesky = self.weights[sample.rows], whole.cholesky
        error = _share(weights @ cholesky.residual, weights @ cholesky.diagonal)
        return whole.landmarks(self.kernel)._replace(trace_error=error), cholesky.factor

    def on_samples(self) -> Landmarks:
        pilot, model = self._pilot()
        diagonal, missed, *errors = self._survey(pilot, model)
        if not self.weights @ missed:
            return pilot
        trace = self.weights @ diagonal
        del diagonal  # each of these has a number for every row
        counts = importance.importance(self.prior, self.weights, *errors)
        del errors
        pool = importance.worst_explained(counts, missed, self.count, self.random)
        # The pilot's landmarks are missed by 0, yet they may be all that stands for rare rows.
        pool = pool.including(pilot.sample)
        final = self._factorise(pool, counts)
        chosen = final.landmarks(self.kernel)
        error = self.weights[pool.rows] @ final.cholesky.residual
        del final, counts
        error += self._error_outside(pool, chosen, missed)
        return chosen._replace(trace_error=_share(error, trace))

    def _error_outside(self, pool: Sample, chosen: Landmarks, missed: np.ndarray) -> float:
        """An estimate from other rows, since landmarks explain their pool too well."""
        weights = self.weights.copy()
        weights[pool.rows] = 0
        rows, probabilities = importance.worst_explained(
            weights, missed, _ROWS_FOR_ERROR, self.random
        )
        block = rows_of(self.data, rows)
        diagonal = _diagonal(self.kernel, block, rows)
        (left,) = survey.survey(chosen.anchors.gram(block), diagonal, chosen.lower)
        return (weights[rows] / probabilities) @ left

    def _pilot(self) -> tuple[Landmarks, survey.Pilot | None]:
        """Few enough landmarks that their triangular solves cost about one pass, unless more would
        span the sample: only those can show the rare rows that lie outside their span."""
        depth = min(self.rank, max(200, round(10 * self.rank**0.5)))
        sample = priority_sample(self.prior, max(depth + 1024, self.rank + 256), self.random)
        first = self._start(sample, self.prior, is_pilot=True)
        cholesky = first.cholesky.extend(depth)
        if self._may_be_spanned(cholesky):
            cholesky.extend(self.rank)
        self._check_curvature(cholesky)
        factor = cholesky.factor
        if cholesky.trace_error <= _SPANNED * cholesky.trace:
            explained = np.einsum("i,ij,ij->j", cholesky.weights, factor, factor).cumsum()
            depth = max(depth, 1 + int(explained.searchsorted((1 - _SPANNED) * cholesky.trace)))
        model = None
        if self.targets is not None and self.y is not None:
            features = factor[:, :depth] if cholesky.rank else np.zeros((len(factor), 1))
            with threads.serial_blas():
                model = survey.Pilot.fit(
                    self.targets, features, self.y[sample.rows], cholesky.weights
                )
        return first.landmarks(self.kernel, depth), model

    def _may_be_spanned(self, cholesky: PivotedCholesky) -> bool:
        """An exponential kernel has endless features, and only repeated rows limit its rank."""
        if isinstance(self.kernel, Precomputed) or not self.kernel.trace().expression.has(
            sympy.exp
        ):
            return True
        return bool(np.count_nonzero(cholesky.residual == 0) > 1.1 * cholesky.rank)

    def _survey(self, pilot: Landmarks, model: survey.Pilot | None) -> list[np.ndarray]:
        job, columns = (pilot.anchors, pilot.lower, model), () if self.y is None else (self.y,)
        if not isinstance(self.data, DaskData):
            return _survey_rows(self.data, 0, columns, job)
        partitions = partitioned.Partitions(self.data.array, *columns)
        found = partitions.each(_survey_partition, job)
        return [np.concatenate(parts) for parts in zip(*found, strict=True)]

    def _start(self, sample: Sample, counts: np.ndarray, is_pilot: bool = False) -> Factorised:
        """An empty factor. `counts` says how much each training row counts."""
        (rows, probabilities), data = sample, rows_of(self.data, sample.rows)
        table = data[:, rows] if isinstance(self.kernel, Precomputed) else data
        gram = self.estimator._training_gram(table)
        selective = self.rank < len(rows) and not is_pilot
        if not is_pilot and (uses := selection_passes(len(rows), self.rank)) > 1:
            gram = for_reuse(gram, uses)
        cholesky = PivotedCholesky(
            gram, self.random, counts[rows] / probabilities, selective, probabilities
        )
        return Factorised(sample, data, cholesky)

    def _factorise(self, sample: Sample, counts: np.ndarray) -> Factorised:
        cholesky = (result := self._start(sample, counts)).cholesky
        cholesky.reserve(self.rank)
        with progress(getattr(self.estimator, "verbose", False), "Landmarks", self.rank) as report:
            if cholesky.selective:
                cholesky.extend(self.rank - round(self.rank * _FOR_REMOTE_ROWS), report=report)
                cholesky.reach_remote_rows(self.rank)
            cholesky.extend(self.rank, report=report)
        self._check_curvature(cholesky)
        return result

    def _check_curvature(self, cholesky: PivotedCholesky) -> None:
        """Small pivots magnify rounding, so a breakdown alone does not convict the kernel."""
        is_given = isinstance(self.kernel, Precomputed | CallableKernel)
        rounding = SINGLE_ROUNDING if is_given else DOUBLE_ROUNDING
        tolerance = rounding if self.strict or not cholesky.is_definite else CLEAR
        if curves_down(cholesky.gram.square(cholesky.witnesses()), tolerance):
            raise IndefiniteKernelError(
                f"{self.kernel!r} is not positive semidefinite on this data, so it has no features "
                "for landmarks to approximate. Use a valid kernel, or set rank=None."
            )


def _share(part: float, whole: float) -> float:
    return float(min(part / whole, 1.0)) if whole > 0 else 0.0


def choose_landmarks(
    estimator: KernelEstimator,
    training: Training,
    rank: int,
    random: np.random.Generator,
    *,
    y: np.ndarray | None = None,
) -> Landmarks:
    """Up to `rank` training rows. `y` is a vector of class codes, or has a column per output."""
    selection = Selection(estimator, training, rank, random, y)
    return selection.on_all_rows()[0] if selection.takes_all else selection.on_samples()
