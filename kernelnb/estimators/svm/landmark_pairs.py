"""One against one with `rank=`. All pairs rest on the same landmarks."""

from __future__ import annotations

import copy
import functools
import itertools
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from kernelnb.data.partitioned import gathered
from kernelnb.data.sources import RowSource
from kernelnb.engine import threads
from kernelnb.estimators.common import expansions
from kernelnb.estimators.common.base import Training
from kernelnb.estimators.common.labels import Labelled
from kernelnb.estimators.svm import calibration
from kernelnb.estimators.svm.base import explaining_unbounded
from kernelnb.estimators.svm.on_landmarks import LandmarkTrainer
from kernelnb.estimators.svm.pair_fits import Pair, solve_small_pairs
from kernelnb.estimators.svm.pairwise import PairwiseClassifier
from kernelnb.kernels.rkhs import Anchors
from kernelnb.kernels.vector import Linear
from kernelnb.progress import progress
from kernelnb.solvers.svm.problem import Solution
from kernelnb.solvers.svm.training import Trainer


class LandmarkClassifier(PairwiseClassifier):
    """After a fit with a rank, `_coefficients` has a column for each pair.

    A pair's positive values favour its first class. With two classes, that is the usual layout.
    """

    C: float

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> None:
        if self._checked()["rank"] is None:
            super()._fit(X, y, sample_weight)
        else:
            (fitted,) = self._path_on_landmarks(X, y, sample_weight, [self.C])
            self.__dict__.update(vars(fitted))

    def _path_on_landmarks(
        self, X: Any, y: Any, sample_weight: Any, Cs: list[float], source: RowSource | None = None
    ) -> list[Self]:
        """A copy fitted at each C, on one choice of landmarks. Each starts from the one below."""
        last = self._last_fit()
        source, weights = self._start(X, sample_weight, source)
        labelled = Labelled(y := gathered(y), source.size, weights, self.class_weight)
        codes = labelled.codes()
        trainer = self._landmark_trainer(Training(source, labelled.weights), codes, max(Cs))
        if len(labelled.classes) > 3:
            trainer.expect_many()
        # `support_` lists the landmarks class by class, as it does support vectors.
        order = codes[self.landmark_indices_].argsort(kind="stable")
        self.support_ = self.support_[order]
        self._anchors = Anchors(self.kernel_, self._anchors.points[order])
        counts = np.bincount(codes[self.support_], minlength=len(labelled.classes))
        self.n_support_ = counts.astype(np.int32)
        self.classes_, self.class_weight_ = labelled.classes, labelled.class_weights
        starts = trainer.starts(last) if last and last.suits(self, self.classes_) else None
        starts = None if starts is None else self._sign * starts
        models = {C: copy.copy(self) for C in sorted(Cs)}
        for C, model in models.items():
            model.C, model._calibration = C, None
            starts = model._fit_landmark_pairs(trainer, labelled, order, starts)
            if self._checked()["probability"] is True:
                model._calibrate_on_landmarks(trainer, y, weights, order, starts)
        return [models[C] for C in Cs]

    def _fit_landmark_pairs(
        self, trainer: LandmarkTrainer, labelled: Labelled, order: np.ndarray, starts: Any
    ) -> np.ndarray:
        """Returns each pair's weights and intercept, from which another fit can start."""
        pairs = list(itertools.combinations(range(len(labelled.classes)), 2))
        small = self._solve_small_pairs(trainer, labelled)

        def solve(number: int, show: Callable[[float], None] = lambda gap: None) -> Solution:
            if pairs[number] in small:
                return small[pairs[number]]
            rows, first, weights = labelled.pair(*pairs[number])
            by_row = rows.argsort(kind="stable")
            problem = self._problem(rows[by_row], first[by_row], weights[by_row])
            del rows, first, weights, by_row
            found = trainer.solve(problem, None if starts is None else starts[number], show)
            return found._replace(beta=np.zeros(0), residual=np.zeros(0))

        with explaining_unbounded("separate the classes"):
            if len(pairs) == 1:
                with self._gap_progress() as show:
                    solutions = [solve(0, show)]
            else:
                at_once = trainer.rows.suits_threads and len(small) < len(pairs)
                solutions = self._each_pair(solve, len(pairs), at_once)
        self._review(trainer.chosen.source, labelled.weights, solutions)
        columns, self._primal = trainer.functions(solutions, self._sign)
        self._coefficients = self._sign * columns[order]
        self.intercept_ = self._sign * np.array([each.offsets[0] for each in solutions])
        self._count_work(solutions)
        return np.array([np.append(np.asarray(each.weights), each.offsets) for each in solutions])

    def _solve_small_pairs(
        self, trainer: LandmarkTrainer, labelled: Labelled
    ) -> dict[Pair, Solution]:
        """Those that an exact fit's batches solve, on the features' Gram matrix."""
        if (table := trainer.table_for_smo) is None:
            return {}
        exact = Trainer(Linear().bind(table), None, **trainer.settings)
        batches = solve_small_pairs(exact, labelled, [self._problems])
        of_class, found = functools.cache(lambda code: table[labelled.members[code]]), {}
        for (a, b), (solution,) in batches.items():
            beta, size = solution.beta, labelled.sizes[a]
            weights = beta[:size] @ of_class(a) + beta[size:] @ of_class(b)
            found[a, b] = trainer.from_zero(solution._replace(weights=weights))
        return found

    def _each_pair(self, solve: Callable[[int], Solution], count: int, at_once: bool) -> list[Any]:
        with progress(self.verbose, type(self).__name__, count) as report:
            finished = itertools.count(1)

            def reported(number: int) -> Solution:
                solution = solve(number)
                report(next(finished))
                return solution

            # With many pairs, each gets a thread; with few, each gets them all.
            if at_once and count >= 3 * threads.thread_count():
                return threads.run(reported, range(count))
            return list(map(reported, range(count)))

    def _calibrate_on_landmarks(
        self, trainer: LandmarkTrainer, y: Any, weights: Any, order: np.ndarray, starts: np.ndarray
    ) -> None:
        source, fold = trainer.chosen.source, copy.copy(self)
        fold.verbose = False

        def fold_scores(fold_weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
            labelled = Labelled(y, source.size, fold_weights, self.class_weight)
            fold._fit_landmark_pairs(trainer, labelled, order, starts)
            parts = (source.take(rows[band]) for band in self._bands(len(rows)))
            return np.concatenate([fold._scores(part, per_class=True) for part in parts])

        marks = self._fingerprints(source, weights)
        self._calibration = calibration.fit(fold_scores, self.classes_, marks, y, weights)

    def _columns(self) -> np.ndarray:
        return self._sign * self._coefficients if self._is_on_landmarks else super()._columns()

    def _decide(
        self, X: Any, summarise: Callable[[np.ndarray, int], np.ndarray], by_sign: bool = False
    ) -> np.ndarray:
        if not self._is_on_landmarks:
            return super()._decide(X, summarise, by_sign)
        source, columns = self._open(X), self._columns()

        def decide(band: slice) -> np.ndarray:
            rows = RowSource(source.take(band))
            values = expansions.values(self._anchors, columns, self._primal, rows)
            return summarise(self._sign * (values + self.intercept_), len(self.classes_))

        return np.concatenate([decide(band) for band in self._bands(source.size)])
