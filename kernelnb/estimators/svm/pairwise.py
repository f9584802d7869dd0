"""What SVC and NuSVC share: a problem for each pair of classes, and votes among them."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from kernelnb import checks
from kernelnb.aliases import ClassWeight, Rows, Targets, Weights
from kernelnb.data.forms import Data
from kernelnb.data.partitioned import row_wise
from kernelnb.data.sources import RowSource
from kernelnb.docstrings import documented, entries
from kernelnb.engine import extended, threads
from kernelnb.engine.operators.gram import Gram
from kernelnb.estimators.common.base import atomic, available_if
from kernelnb.estimators.common.labels import Labelled
from kernelnb.estimators.svm import calibration
from kernelnb.estimators.svm.base import SupportVectorMachine
from kernelnb.estimators.svm.cancellation import steady_weights
from kernelnb.estimators.svm.pair_fits import solve_pairs
from kernelnb.kernels.feature_maps.finite import FeatureWeights
from kernelnb.progress import progress
from kernelnb.solvers.svm import one_vs_one
from kernelnb.solvers.svm.problem import Problem, Solution
from kernelnb.state import fields

# Decisions are made for blocks of rows with about this many pair values.
_DECISIONS_AT_ONCE = 1 << 20
# Fewer rows of two classes go the shortest way.
_FEWEST_ESTIMATED = 64


def _has_probability(model: Any) -> bool:
    if model.probability in (False, "deprecated"):
        raise AttributeError("predict_proba is not available when probability=False")
    return True


@documented(entries.CLASSIFIER)
class PairwiseClassifier(ClassifierMixin, SupportVectorMachine):
    _saved_state = {
        **fields.CLASSES,
        "n_support_": fields.integers("classes"),
        "_coefficients": fields.floats("anchors", "others"),
        "intercept_": fields.floats("pairs"),
        "_calibration": fields.floats("sigmoids", 2, optional=True),
        "_pair_sigmoids": fields.floats("pairs", 2, optional=True),
        "_tie_order": fields.integers("classes", optional=True, below="classes"),
        **fields.values("class_weight_"),
    }
    _checks = {
        **SupportVectorMachine._checks,
        "probability": checks.one_of(True, False, "deprecated"),
        "decision_function_shape": checks.one_of("ovr", "ovo"),
        "break_ties": checks.boolean,
    }
    class_weight: ClassWeight
    decision_function_shape: Literal["ovr", "ovo"]
    break_ties: bool
    classes_: np.ndarray
    n_iter_: np.ndarray
    # A model from a LIBSVM file keeps its sigmoids, and the order in which classes win tied votes.
    _pair_sigmoids: np.ndarray | None = None
    _tie_order: np.ndarray | None = None

    def _problem(self, rows: np.ndarray, first: np.ndarray, weights: np.ndarray) -> Problem:
        raise NotImplementedError

    def _problems(
        self, rows: np.ndarray, first: np.ndarray, weights: np.ndarray, starts: np.ndarray
    ) -> Problem:
        """Several pairs' problems, end to end."""
        parts = itertools.starmap(slice, itertools.pairwise(starts.tolist()))
        return Problem.joined([self._problem(rows[p], first[p], weights[p]) for p in parts])

    def _check_classes(self, labelled: Labelled) -> None:
        """Refuse classes that the parameters do not suit."""

    def _hyperplane(self, solution: Solution, first: float, second: float) -> tuple[float, float]:
        """The divisor of a pair's solution, and its intercept, given its classes' total weights."""
        return 1.0, solution.offsets[0]

    @atomic
    def fit(self, X: Rows, y: Targets, sample_weight: Weights = None) -> Self:
        """Solve the problem of each pair of classes.

        Parameters
        ----------
        X, y, sample_weight

        Returns
        -------
        self
        """
        self._fit(X, y, sample_weight)
        return self

    def _fit(self, X: Rows, y: Targets, sample_weight: Weights) -> None:
        probability = self._checked()["probability"]
        source, weights = self._start(X, sample_weight)
        data = source.data
        labelled = Labelled(y, data.shape[0], weights, self.class_weight)
        self._check_classes(labelled)
        self._fit_pairs(data, labelled)
        self._calibration = self._calibrate(data, y, weights) if probability is True else None

    def _calibrate(self, data: Data, y: Targets, weights: np.ndarray | None) -> np.ndarray:
        fold = type(self)(**self.get_params(deep=False))  # a clone would copy a callable
        fold.set_params(probability=False, warm_start=False, verbose=False)

        def fold_scores(fold_weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
            # The classes are not checked again: ν need suit only the whole data.
            source, own = fold._start_fit(data, fold_weights)
            fold._fit_pairs(source.data, Labelled(y, source.size, own, fold.class_weight))
            return fold._scores(data[rows], per_class=True)

        marks = self._fingerprints(RowSource(data), weights)
        return calibration.fit(fold_scores, self.classes_, marks, y, weights)

    def _fingerprints(self, source: RowSource, weights: np.ndarray | None) -> np.ndarray:
        # Folds go by the rows' content, to which a precomputed column of weight 0 does not belong.
        columns = weights > 0 if self.kernel_._is_pairwise and weights is not None else None
        return np.concatenate(source.partitions().each(calibration.fingerprints, columns))

    def _fit_pairs(self, data: Data, labelled: Labelled) -> None:
        previous = self._previous_by_row(data.shape[0])
        if previous is not None and not np.array_equal(self.classes_, labelled.classes):
            previous = None
        count = len(labelled.classes)
        trainer = self._trainer(data, 1.8 * (1 - 1 / count), count)

        def solve(a: int, b: int, show: Callable[..., None] = lambda *_: None) -> Any:
            rows, first, pair_weights = labelled.pair(a, b)
            guess = None if previous is None else previous[rows, np.where(first, b - 1, a)]
            problem = self._problem(rows, first, pair_weights)
            return [trainer.solver().solve(problem, report=show, guess=guess)]

        path = [self._problems] if previous is None else []
        if count == 2:
            with self._gap_progress() as show:
                solved = solve_pairs(trainer, labelled, path, lambda a, b: solve(a, b, show))
        else:
            with progress(self.verbose, type(self).__name__, count * (count - 1) / 2) as report:
                solved = solve_pairs(trainer, labelled, path, solve, report)
        self._adopt(data, labelled, [solution for (solution,) in solved])

    def _adopt(self, data: Data, labelled: Labelled, solutions: Sequence[Solution]) -> None:
        self._review(RowSource(data), labelled.weights, solutions)
        sides = (labelled.totals[side] for side in one_vs_one.pairs_of(len(labelled.classes)))
        divisors, intercepts = zip(*map(self._hyperplane, solutions, *sides), strict=True)
        betas = [s.beta if d == 1 else s.beta / d for s, d in zip(solutions, divisors, strict=True)]
        support, self.n_support_, coefficients = one_vs_one.gather_support(labelled.members, betas)
        self._keep_support(data, support, coefficients)
        self.classes_, self.class_weight_ = labelled.classes, labelled.class_weights
        self.intercept_ = self._sign * np.array(intercepts)
        self._count_work(solutions)
        if any(each.weights is not None for each in solutions):
            self._primal = self._in_feature_space(solutions, divisors)
        self._primal = steady_weights(
            self._anchors, self._coefficients, self._primal, 1.0, self._columns
        )

    def _count_work(self, solutions: Sequence[Solution]) -> None:
        self.n_iter_ = np.array([min(each.iterations, 2**31 - 1) for each in solutions], np.int32)
        self.dual_objective_ = sum(each.objective for each in solutions)

    def _in_feature_space(
        self, solutions: Sequence[Solution], divisors: Sequence[float]
    ) -> FeatureWeights:
        """Some pairs were solved on explicit features. The others' weights are safe to sum."""
        width = next(len(each.weights) for each in solutions if each.weights is not None)
        weights, tails = np.zeros((2, width, len(solutions)))
        features, columns = FeatureWeights(self.kernel_, weights).features, self._columns()
        for pair, (solution, divisor) in enumerate(zip(solutions, divisors, strict=True)):
            own, factor = slice(pair, pair + 1), np.array([[self._sign / divisor]])
            if solution.weights is not None:
                tail = None if solution.tail is None else solution.tail[:, None]
                weights[:, own], tail = extended.combined(solution.weights[:, None], tail, factor)
                tails[:, own] = 0 if tail is None else tail
            elif len(used := np.flatnonzero(columns[:, pair])):
                weights[:, pair] = columns[used, pair] @ features(self._anchors.points[used])
        return FeatureWeights(self.kernel_, weights, tail=tails if tails.any() else None)

    @property
    def _sign(self) -> int:
        """With two classes, scikit-learn's public values favour the second."""
        return -1 if len(self.classes_) == 2 else 1

    @property
    def dual_coef_(self) -> Any:
        return super().dual_coef_ * self._sign

    def _columns(self) -> np.ndarray:
        return self._sign * one_vs_one.pair_columns(self._coefficients, self.n_support_)

    def _decide(
        self, X: Any, summarise: Callable[[np.ndarray, int], np.ndarray], by_votes: bool = False
    ) -> np.ndarray:
        """`summarise` the pair decisions of each block of rows, so that all are never held.

        If it goes `by_votes`, it gives the `_winners` of the votes, which estimates may decide.
        """
        data, count = self._read(X), len(self.classes_)
        if count == 2 and self._primal is not None:
            return summarise(-self._primal.evaluate(data) - self.intercept_, 2)
        offsets = self._sign * self.intercept_
        if count == 2 and (not by_votes or data.shape[0] < _FEWEST_ESTIMATED):
            return summarise(self._anchors.combine(data, self._coefficients) + offsets, 2)
        bands, support = self._bands(data.shape[0]), np.arange(len(self._anchors))

        def decide(band: slice) -> np.ndarray:
            rows = np.arange(band.stop - band.start)
            if self._primal is not None:
                return summarise(self._primal.evaluate(data[band]) + offsets, count)
            if not len(support):
                return summarise(np.tile(offsets, (len(rows), 1)), count)
            gram = self._anchors.gram(data[band] if len(bands) > 1 else data).fused()
            return self._decide_rows(gram, rows, support, summarise, by_votes)

        return np.concatenate([decide(band) for band in bands])

    def _decide_rows(
        self,
        gram: Gram,
        rows: np.ndarray,
        support: np.ndarray,
        summarise: Callable[[np.ndarray, int], np.ndarray],
        by_votes: bool,
    ) -> np.ndarray:
        """As `_decide`, for rows of an operator whose columns include the `support`."""
        expansions = one_vs_one.Expansions(gram, self._coefficients, self.n_support_, rows, support)
        offsets = self._sign * self.intercept_
        if by_votes:
            return self._winners(one_vs_one.deciding_votes(expansions, offsets))
        return summarise(one_vs_one.pair_decisions(expansions) + offsets, len(self.classes_))

    def _winners(self, tally: np.ndarray) -> np.ndarray:
        order = self._tie_order
        return tally.argmax(1) if order is None else order[tally[:, order].argmax(1)]

    def _bands(self, size: int) -> list[slice]:
        return threads.spans(size, 64 + _DECISIONS_AT_ONCE // (len(self.intercept_) + 7))

    def _scores(self, X: Any, per_class: bool) -> np.ndarray:
        check_is_fitted(self, "classes_")
        if len(self.classes_) == 2:
            return self._decide(X, lambda values, _: -values[:, 0])
        return self._decide(X, one_vs_one.class_scores if per_class else lambda values, _: values)

    @row_wise
    def decision_function(self, X: Rows) -> np.ndarray:
        """The signed score of each row, which is ±1 on the margins of two classes.

        Parameters
        ----------
        X

        Returns
        -------
        ndarray of shape (n_samples,), (n_samples, n_classes) or (n_samples, n_pairs)
            With two classes, one value that is positive for the second. With more, a column for
            each class or, if `decision_function_shape="ovo"`, for each pair.
        """
        return self._scores(X, self.decision_function_shape == "ovr")

    @row_wise
    def predict(self, X: Rows) -> np.ndarray:
        """The class that wins the most pairs.

        Parameters
        ----------
        X

        Returns
        -------
        labels
        """
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        tally = one_vs_one.class_scores if self.break_ties else one_vs_one.votes
        winners = self._decide(
            X, lambda values, count: self._winners(tally(values, count)), not self.break_ties
        )
        return self.classes_[winners]

    @available_if(_has_probability)
    @row_wise
    def predict_proba(self, X: Rows) -> np.ndarray:
        """Class probabilities, from sigmoids fitted to cross-validated decisions.

        It needs `probability=True`.

        Parameters
        ----------
        X

        Returns
        -------
        probabilities

        Examples
        --------
        >>> import numpy as np
        >>> import kernelnb as kn
        >>> X, y = np.arange(20)[:, None], np.arange(20) >= 10
        >>> kn.SVC(probability=True).fit(X, y).predict_proba([[2], [17]]).round(1)
        array([[0.9, 0.1],
               [0.1, 0.9]])
        """
        if self._pair_sigmoids is not None:
            couple = functools.partial(calibration.coupled, self._pair_sigmoids, self._tie_order)
            return self._decide(X, couple)
        scores = self._scores(X, per_class=True)
        if self._calibration is None:
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False. Fit again."
            )
        return calibration.probabilities(self._calibration, scores)

    @available_if(_has_probability)
    @row_wise
    def predict_log_proba(self, X: Rows) -> np.ndarray:
        """The logarithm of `predict_proba`.

        Parameters
        ----------
        X

        Returns
        -------
        log_probabilities

        Examples
        --------
        >>> import numpy as np
        >>> import kernelnb as kn
        >>> X, y = np.arange(20)[:, None], np.arange(20) >= 10
        >>> kn.SVC(probability=True).fit(X, y).predict_log_proba([[2]]).round(1)
        array([[-0.1, -2.9]])
        """
        return np.log(self.predict_proba(X))
