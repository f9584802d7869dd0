"""Solving an SVM's problems with `rank=`: on the landmarks' features, or on a kernel's own."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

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
from kernelnb.solvers.svm import primal, tuning
from kernelnb.solvers.svm.feature_rows import FeatureRows, Table
from kernelnb.solvers.svm.problem import Problem, Solution, Status, allowed_gap
from kernelnb.solvers.svm.routes import Features
from kernelnb.solvers.svm.training import Trainer


@dataclasses.dataclass
class _Shifted:
    """A kernel's own features, measured from an origin so that a timestamp's sums do not cancel."""

    features: FiniteMap
    origin: np.ndarray

    def __call__(self, data: Data) -> Gram:
        return MatrixGram(self.features(data) - self.origin)


def _solve_on_table(
    problem: Problem,
    table: np.ndarray,
    features: Features | None,
    settings: dict[str, Any],
    report: Callable[[float], None],
) -> Solution:
    """By the exact solvers. `table` has the features of the problem's rows, each once."""
    solver = Trainer(Linear().bind(table), features, **settings).solver()
    places = problem.distinct_rows.searchsorted(problem.rows)
    found = solver.solve(dataclasses.replace(problem, rows=places), report=report)
    if found.weights is None:
        beta = np.bincount(places, found.beta)
        return found._replace(weights=extended.product(table.T, beta, 0 * beta))
    return found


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
        if self._suits_smo(features) and (found := self._solve_by_smo(problem, features)):
            return found
        found = primal.solve(problem, features, tol, max_iter, fits_in_memory, start, report)
        is_users_stop = found.status == Status.OUT_OF_STEPS and max_iter >= 0
        if found.status > Status.NEAR and not is_users_stop and fits_in_memory:
            return self._solve_in_memory(problem, rows, report)
        shift = np.asarray(found.weights) @ self.origin
        return found._replace(offsets=found.offsets - shift, residual=found.residual - shift)

    def solve_one_class(
        self, problem: Problem, start: np.ndarray | None, report: Callable[[float], None]
    ) -> Solution:
        """With private features, if the landmarks miss most of the support vectors."""
        chosen, rows = self.chosen, problem.rows
        if self.space is not None or not chosen.trace_error:
            return self.solve(problem, start, report)
        if not unexplained.outweighs_a_guess(chosen, problem, self.rows):
            found = self.solve(problem, start, report)
            if not unexplained.outweighs(chosen, rows, found.beta, np.asarray(found.weights)):
                return found
        tol, max_iter = self.settings["tol"], self.settings["max_iter"]
        features, private = self.rows.subset(rows), unexplained.of_all_rows(chosen)[rows]
        return primal.solve(problem, features, tol, max_iter, False, None, report, private)

    def _suits_smo(self, features: FeatureRows) -> bool:
        """One of many small problems on many landmarks. A user's `max_iter` counts Newton steps."""
        return (
            isinstance(self.features, Table)
            and self.space is None
            and self.settings["max_iter"] < 0
            and features.width >= tuning.FEWEST_SMO_LANDMARKS
            and features.size
            <= min(tuning.SMO_ROWS_PER_LANDMARK * features.width, tuning.WHOLE_BLOCK)
        )

    def _solve_by_smo(self, problem: Problem, features: FeatureRows) -> Solution | None:
        """None unless it soon meets `tol`."""
        table = features.take(np.arange(features.size))
        settings = self.settings | {"max_iter": tuning.STEPS_ON_DEMAND * len(problem)}
        found = _solve_on_table(problem, table, None, settings, lambda *_: None)
        allowed = allowed_gap(settings["tol"], problem.scale(found))
        return found if max(found.gap, found.rounding) <= allowed else None

    def _solve_in_memory(
        self, problem: Problem, rows: np.ndarray, report: Callable[[float], None]
    ) -> Solution:
        """The exact solvers, on a table of features, go on where Newton's equations lose digits."""
        table = self.rows.take(rows) if self.space is None else self.space.rows.take(rows)
        features = Features(table.shape[1], table.__getitem__)
        return _solve_on_table(problem, table, features, self.settings, report)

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
