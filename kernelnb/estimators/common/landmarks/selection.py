"""Choosing landmarks: from all rows if they are few, and otherwise from two samples."""

from __future__ import annotations

from typing import Any

import numpy as np
import sympy

from kernelnb.data.sources import RowSource
from kernelnb.engine import threads
from kernelnb.engine.memory import require_memory
from kernelnb.engine.operators.caching import for_reuse
from kernelnb.estimators.common.base import Training
from kernelnb.estimators.common.landmarks.factors import Factorised, Landmarks, check_curvature
from kernelnb.estimators.common.targets import or_ones
from kernelnb.kernels.base import Kernel
from kernelnb.kernels.rkhs import Anchors
from kernelnb.kernels.validity import checked_gram
from kernelnb.linalg.pivoted_cholesky import PivotedCholesky, selection_passes
from kernelnb.linalg.sampling import Sample, in_proportion, priority_sample
from kernelnb.progress import progress
from kernelnb.solvers.landmarks import importance, survey

# Factorising so many more rows costs less than a survey, and a sample to measure the error on.
_SPARE_ROWS = 2048
_ROWS_FOR_ERROR = 1536
# Landmarks that leave this share of a sample nearly span it.
_SPANNED = 1e-6
# Up to this share of the landmarks goes to rows that all the others miss, however few those are.
_FOR_REMOTE_ROWS = 0.06
# However noisy y is, so many landmarks go where they explain most of the trace.
_FOR_TRACE = 8


def survey_partition(
    source: RowSource, columns: tuple[np.ndarray, ...], job: tuple[Anchors, np.ndarray, Any]
) -> list[np.ndarray]:
    """k(x, x) and `survey` of some training rows. `columns` may hold their y."""
    anchors, lower, pilot = job
    results = [np.empty(source.size) for _ in range(2 + len(columns))]
    for part, block in source.blocks():
        numbers = source.start + np.arange(part.start, part.stop)
        diagonal, y = anchors.kernel._diagonal(block, numbers), (each[part] for each in columns)
        found = survey.survey(anchors.gram(block), diagonal, lower, pilot, *y)
        for result, values in zip(results, (diagonal, *found), strict=True):
            result[part] = values
    return results


class Selection:
    """Up to `rank` landmarks for all training rows and, if it is given, for their y.

    A pilot set comes from a sample. One pass surveys what it misses of every row, and the final
    set comes from a sample that favours those rows. `strict` refuses a kernel that is only
    mildly indefinite too.
    """

    def __init__(
        self,
        kernel: Kernel,
        training: Training,
        rank: int,
        random: np.random.Generator,
        y: np.ndarray | None,
        strict: bool,
        verbose: bool | int,
    ) -> None:
        self.kernel, self.source, self.random = kernel, training.source, random
        self.y, self.strict, self.verbose = y, strict, verbose
        kernel._check_training_shape(self.source.shape)
        self.weights = in_proportion(or_ones(training.weights, training.size))
        available = int(np.count_nonzero(self.weights))
        self.rank, self.count = min(rank, available), max(2 * rank, rank + 1024)
        self.takes_all = available <= self.count + _SPARE_ROWS
        needed = 8.0 * self.rank * ((available if self.takes_all else self.count) + 3 * self.rank)
        require_memory(needed, f"A fit of rank {self.rank:,}", "Lower the rank.")
        self.targets = None if y is None else survey.Targets(y, self.weights)
        rarities = None if y is None or self.targets is None else self.targets.rarities(y)
        self.prior = importance.prior_importance(self.weights, rarities)

    @property
    def _fair_weights(self) -> np.ndarray:
        """A rare class counts extra. An extreme number does not, since it may be noise."""
        return self.prior if self.y is not None and self.y.ndim == 1 else self.weights

    def on_all_rows(self) -> tuple[Landmarks, np.ndarray]:
        """The landmarks, and the features of all rows of positive weight."""
        sample = Sample.certain(np.flatnonzero(self.weights))
        whole = self._factorise(sample, self.prior, 0.0, self.prior)
        weights, cholesky = self.weights[sample.rows], whole.cholesky
        error = _share(weights @ cholesky.residual, weights @ cholesky.diagonal)
        return whole.landmarks(self.kernel)._replace(trace_error=error), cholesky.factor

    def on_samples(self, for_trace: bool) -> Landmarks:
        pilot, model = self._pilot()
        diagonal, missed, *errors = self._survey(pilot, model)
        if not self.weights @ missed:
            return pilot
        trace = self.weights @ diagonal
        del diagonal  # each of these has a number for every row
        counts = importance.importance(self.prior, self.weights, *errors)
        unrelated = 0.0
        if errors and not for_trace:
            unrelated = importance.share_unrelated(self.weights, missed, *errors)
            counts = importance.tempered(counts, self._fair_weights, unrelated)
        del errors
        dense = importance.towards_dense_rows(counts, self.weights, missed, unrelated)
        pool = importance.worst_explained(counts, missed, self.count, self.random, unrelated, dense)
        # The pilot's landmarks are missed by 0, yet they may be all that stands for rare rows.
        pool = pool.including(pilot.sample)
        final = self._factorise(pool, counts, unrelated, dense)
        chosen = final.landmarks(self.kernel)
        error = self.weights[pool.rows] @ final.cholesky.residual
        del final, counts, dense
        error += self._error_outside(pool, chosen, missed)
        return chosen._replace(trace_error=_share(error, trace))

    def _error_outside(self, pool: Sample, chosen: Landmarks, missed: np.ndarray) -> float:
        """An estimate from other rows, since landmarks explain their pool too well."""
        weights = self.weights.copy()
        weights[pool.rows] = 0
        rows, probabilities = importance.worst_explained(
            weights, missed, _ROWS_FOR_ERROR, self.random
        )
        block = self.source.take(rows)
        diagonal = self.kernel._diagonal(block, rows)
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
        check_curvature(self.kernel, cholesky, self.strict)
        factor = cholesky.factor
        if cholesky.trace_error <= _SPANNED * cholesky.trace:
            explained = np.einsum("i,ij,ij->j", cholesky.weights, factor, factor).cumsum()
            depth = max(depth, 1 + int(explained.searchsorted((1 - _SPANNED) * cholesky.trace)))
        model = None
        if self.targets is not None and self.y is not None:
            features = factor[:, :depth] if cholesky.rank else np.zeros((len(factor), 1))
            weights = self._fair_weights[sample.rows] / sample.probabilities
            with threads.serial_blas():
                model = survey.Pilot.fit(self.targets, features, self.y[sample.rows], weights)
        return first.landmarks(self.kernel, depth), model

    def _may_be_spanned(self, cholesky: PivotedCholesky) -> bool:
        """An exponential kernel has endless features, and only repeated rows limit its rank."""
        if not self.kernel.trace().expression.has(sympy.exp):
            return True
        return bool(np.count_nonzero(cholesky.residual == 0) > 1.1 * cholesky.rank)

    def _survey(self, pilot: Landmarks, model: survey.Pilot | None) -> list[np.ndarray]:
        job, columns = (pilot.anchors, pilot.lower, model), () if self.y is None else (self.y,)
        first, *others = found = self.source.partitions(*columns).each(survey_partition, job)
        return [np.concatenate(parts) for parts in zip(*found, strict=True)] if others else first

    def _start(self, sample: Sample, counts: np.ndarray, is_pilot: bool = False) -> Factorised:
        """An empty factor. `counts` says how much each training row counts."""
        (rows, probabilities), data = sample, self.source.take(sample.rows)
        gram = checked_gram(self.kernel, self.kernel._restrict(data, rows))
        selective = self.rank < len(rows) and not is_pilot
        if not is_pilot and (uses := selection_passes(len(rows), self.rank)) > 1:
            gram = for_reuse(gram, uses)
        cholesky = PivotedCholesky(
            gram, self.random, counts[rows] / probabilities, selective, probabilities
        )
        return Factorised(sample, data, cholesky)

    def _factorise(
        self, sample: Sample, counts: np.ndarray, share: float, dense: np.ndarray
    ) -> Factorised:
        """A `share` of the landmarks are drawn by the counts `dense`, and not for the trace."""
        cholesky = (result := self._start(sample, counts)).cholesky
        cholesky.reserve(self.rank)
        with progress(self.verbose, "Landmarks", self.rank) as report:
            if cholesky.selective:
                spare = round(self.rank * _FOR_REMOTE_ROWS)
                weights = dense[sample.rows] / sample.probabilities
                cholesky.extend_by_weight(round(share * (self.rank - spare - _FOR_TRACE)), weights)
                cholesky.extend(self.rank - spare, report=report)
                cholesky.reach_remote_rows(self.rank)
                left = self.rank - cholesky.rank
                cholesky.extend_by_weight(cholesky.rank + round(share * left), weights)
            cholesky.extend(self.rank, report=report)
        check_curvature(self.kernel, cholesky, self.strict)
        return result


def _share(part: float, whole: float) -> float:
    return float(min(part / whole, 1.0)) if whole > 0 else 0.0
