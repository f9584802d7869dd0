"""Solving an SVM's problems with `rank=`: on the landmarks' features, or on a kernel's own."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from kernelnb.data.forms import Data
from kernelnb.engine import extended
from kernelnb.engine.operators.gram import Gram
from kernelnb.engine.operators.in_memory import MatrixGram
from kernelnb.estimators.common import precision
from kernelnb.estimators.common.base import Training
from kernelnb.estimators.common.feature_space import FeatureSpace
from kernelnb.estimators.common.landmarks.features import LandmarkFeatures
from kernelnb.estimators.common.landmarks.rows import StreamedRows
from kernelnb.estimators.common.last_fit import LastFit
from kernelnb.estimators.svm import unexplained
from kernelnb.kernels.feature_maps.finite import FeatureWeights, FiniteMap
from kernelnb.kernels.vector import Linear
from kernelnb.solvers.design import LinearModel
from kernelnb.solvers.svm import growing_set, primal, tuning
from kernelnb.solvers.svm.feature_rows import FeatureRows, Table
from kernelnb.solvers.svm.problem import Problem, Solution, Status
from kernelnb.solvers.svm.routes import Features
from kernelnb.solvers.svm.training import Trainer


@dataclasses.dataclass
class _Shifted:
    """A kernel's own features, measured from an origin so that a timestamp's sums do not cancel."""

    features: FiniteMap
    origin: np.ndarray

    def __call__(self, data: Data) -> Gram:
        return MatrixGram(self.features(data) - self.origin)


class LandmarkTrainer:
    """What all the problems on one choice of landmarks share.

    Their solutions have `weights` on the features. `settings` are those of a `Trainer`.
    """

    def __init__(
        self, chosen: LandmarkFeatures, rank: int, C: float, centres: bool, **settings: Any
    ) -> None:
        """It `centres` explicit features if the intercept can absorb that."""
        self.chosen, self.settings = chosen, settings
        source, weights = chosen.source, chosen.weights
        space = FeatureSpace.of(chosen.anchors.kernel, Training(source, weights))
        self.space = space if space and space.suits_landmarks(chosen.lower, rank) else None
        if self.space is None:
            precision.check_landmarks(chosen.lower, min(rank, source.size), 1 / C / weights.sum())
            self.origin = np.zeros(len(chosen.lower))
            anchors = chosen.anchors
            is_opaque = anchors.kernel._is_pairwise or anchors.kernel._is_external
            reverse = None if is_opaque else anchors.reverse_gram
            self.rows = StreamedRows(source, anchors.gram, chosen.lower, reverse)
        else:
            sample = self.space.rows.take(np.flatnonzero(weights)[:: 1 + source.size // 256])
            self.origin = np.median(sample, axis=0) * centres
            self.rows = StreamedRows(source, _Shifted(self.space.rows.features, self.origin), None)
        self.features: FeatureRows = self.rows

    def expect_many(self) -> None:
        """Each row will be in several problems."""
        self.features = self.rows.for_many_problems()

    def starts(self, last: LastFit) -> np.ndarray | None:
        """A row of weights and an intercept for each function of an earlier fit."""
        if self.space is None:
            return last.on_landmarks(self.chosen.source, self.chosen.rows, self.chosen.lower).T
        if last.primal is None:
            return None
        return np.vstack([last.primal.weights, last.intercepts]).T

    def solve(
        self,
        problem: Problem,
        start: np.ndarray | None = None,
        report: Callable[[float], None] = lambda gap: None,
    ) -> Solution:
        """The problem's rows are in ascending order."""
        rows = problem.distinct_rows
        fits_in_memory = math.isfinite(tuning.interior_cost(len(problem), self.rows.width))
        if np.isinf(problem.upper).any():
            if not fits_in_memory:
                raise ValueError("With a rank, C=inf needs fewer rows than these. Use a finite C.")
            return self._solve_in_memory(problem, rows, report)
        if start is not None:
            start = np.append(start[:-1], start[-1] + start[:-1] @ self.origin)
        tol, max_iter = self.settings["tol"], self.settings["max_iter"]
        features = self.features.subset(rows)
        if self.table_for_smo is not None and len(rows) <= tuning.MOST_ROWS_FOR_GROWING_SET:
            table, guess = cast(Table, features).matrix, None if start is None else start[:-1]
            if found := growing_set.solve(problem, table, tol, guess):
                return self.from_zero(found)
        found = primal.solve(problem, features, tol, max_iter, fits_in_memory, start, report)
        is_users_stop = found.status == Status.OUT_OF_STEPS and max_iter >= 0
        if found.status > Status.NEAR and not is_users_stop and fits_in_memory:
            return self._solve_in_memory(problem, rows, report)
        return self.from_zero(found)

    def solve_one_class(
        self, problem: Problem, start: np.ndarray | None, report: Callable[[float], None]
    ) -> Solution:
        """With private features, if the landmarks miss most of the support vectors."""
        chosen, rows = self.chosen, problem.rows
        if self.space is not None or not chosen.trace_error:
            return self.solve(problem, start, report)
        if not unexplained.outweighs_a_guess(chosen, problem, self.rows):
            found = self.solve(problem, start, report)
            if not unexplained.outweighs(chosen, rows, found.beta, -found.residual):
                return found
        tol, max_iter = self.settings["tol"], self.settings["max_iter"]
        features, private = self.rows.subset(rows), unexplained.of_all_rows(chosen)[rows]
        return primal.solve(problem, features, tol, max_iter, False, None, report, private)

    @property
    def table_for_smo(self) -> np.ndarray | None:
        """All features, if many problems share them. A user's `max_iter` counts Newton steps."""
        is_open = self.settings["max_iter"] < 0
        return self.features.matrix if is_open and isinstance(self.features, Table) else None

    def from_zero(self, found: Solution) -> Solution:
        """The same functions, on features that are not measured from the origin."""
        if self.space is None:
            return found
        shift = np.asarray(found.weights) @ self.origin
        return found._replace(offsets=found.offsets - shift, residual=found.residual - shift)

    def _solve_in_memory(
        self, problem: Problem, rows: np.ndarray, report: Callable[[float], None]
    ) -> Solution:
        """The exact solvers, on a table of features, go on where Newton's equations lose digits."""
        table = self.rows.take(rows) if self.space is None else self.space.rows.take(rows)
        features = Features(table.shape[1], table.__getitem__)
        solver = Trainer(Linear().bind(table), features, **self.settings).solver()
        places = rows.searchsorted(problem.rows)
        found = solver.solve(dataclasses.replace(problem, rows=places), report=report)
        if found.weights is None:
            beta = np.bincount(places, found.beta)
            return found._replace(weights=extended.product(table.T, beta, 0 * beta))
        return found

    def rounding(self, solution: Solution) -> float:
        """That of the solution's values, as the model will compute them."""
        weights, epsilon = np.asarray(solution.weights), float(np.finfo(float).eps)
        if self.space is not None:
            own = np.median(np.abs(self.rows.sample.block()) @ np.abs(weights))
        else:
            norms = np.linalg.norm(self.chosen.lower, axis=1)
            own = norms.max() * norms @ np.abs(self.rows.coefficients(weights))
        return max(solution.rounding, epsilon * float(own))

    def functions(
        self, solutions: Sequence[Solution], sign: int = 1
    ) -> tuple[np.ndarray, FeatureWeights | None]:
        """A column of the landmarks' coefficients for each solution, and any explicit weights."""
        weights = sign * np.column_stack([np.asarray(each.weights) for each in solutions])
        if self.space is None:
            return self.rows.coefficients(weights), None
        tails = [np.zeros(len(weights)) if s.tail is None else sign * s.tail for s in solutions]
        tail = np.column_stack(tails) if np.any(tails) else None
        functions = self.space.functions(LinearModel(weights, np.zeros(len(solutions)), tail))
        return self.space.on_rows(weights, self.chosen.rows), functions
