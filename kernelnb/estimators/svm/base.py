"""What the five SVMs share: solver settings, support vectors and the warnings of a fit."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from kernelnb import checks
from kernelnb.aliases import Seed
from kernelnb.caller import warn
from kernelnb.data.forms import Data, Frame
from kernelnb.data.given import as_given
from kernelnb.data.sources import RowSource
from kernelnb.estimators.common import expansions
from kernelnb.estimators.common.base import KernelEstimator, Training
from kernelnb.estimators.common.diagnosis import large_column
from kernelnb.estimators.common.landmarks.features import LandmarkFeatures
from kernelnb.estimators.common.last_fit import LastFit
from kernelnb.estimators.common.targets import random_generator
from kernelnb.estimators.svm.cancellation import steady_weights
from kernelnb.estimators.svm.on_landmarks import LandmarkTrainer
from kernelnb.kernels.feature_maps.finite import FeatureWeights, finite_map
from kernelnb.kernels.rkhs import Anchors, RKHSFunction
from kernelnb.kernels.validity import report_negative_curvature
from kernelnb.kernels.vector import Linear
from kernelnb.progress import progress
from kernelnb.solvers.svm.problem import Problem, Solution, Status, Unbounded
from kernelnb.solvers.svm.routes import Features
from kernelnb.solvers.svm.training import Trainer
from kernelnb.state import fields

penalty = checks.number("a number above 0, or inf", lambda value: value > 0)
# What format 3 added to the SVMs that take a rank.
WITHOUT_RANK = {"rank": None, "random_state": None}


def memo_limit(cache_size: float) -> float:
    """scikit-learn holds all of a callable's values. A cache below its default asks for less."""
    return cache_size * 2**20 if cache_size < 200 else math.inf


@contextlib.contextmanager
def explaining_unbounded(goal: str) -> Iterator[None]:
    try:
        yield
    except Unbounded:
        raise ValueError(
            f"With C=inf the kernel must {goal}, and on this data that cannot be done within "
            "float64's precision. Use a finite C, or scale the data."
        ) from None


class SupportVectorMachine(KernelEstimator):
    """A fitted model holds `_anchors`, and `_coefficients` with a row for each of them.

    The anchors are the support vectors or, with a `rank`, the landmarks.
    """

    _saved_state = {
        "support_": fields.integers("anchors"),
        "_coefficients": fields.floats("anchors", 1),
        "intercept_": fields.floats(1),
        **fields.values("n_support_", "shape_fit_", "n_iter_"),
        **fields.values("dual_objective_", "kkt_gap_", "fit_status_"),
        **fields.LANDMARKS,
    }
    _survives_refit = (
        *KernelEstimator._survives_refit,
        *("shape_fit_", "support_", "_coefficients", "classes_"),
    )
    _checks = {
        "tol": checks.positive,
        "cache_size": checks.positive,
        "max_iter": checks.whole(-1),
        "shrinking": checks.boolean,
        "warm_start": checks.boolean,
    }
    tol: float
    verbose: bool | int
    warm_start: bool
    max_iter: int
    random_state: Seed
    _fits_on_dask = True

    @property
    def _is_on_landmarks(self) -> bool:
        return "landmark_indices_" in vars(self)

    def _last_fit(self) -> LastFit | None:
        """For a warm start with a rank."""
        is_warm = self.warm_start and self._checked().get("rank") and "_anchors" in vars(self)
        return LastFit.of(self, self._columns()) if is_warm else None

    def _start(self, X: Any, sample_weight: Any, source: RowSource | None = None) -> Training:
        if self._is_on_landmarks:  # their coefficients are no multipliers to start from
            del self.shape_fit_
        by_blocks = self._checked().get("rank") is not None
        return self._start_fit(X, sample_weight, by_blocks=by_blocks, source=source)

    def _memo_limit(self) -> float:
        return memo_limit(self._checked()["cache_size"])

    @contextlib.contextmanager
    def _gap_progress(self) -> Iterator[Callable[..., None]]:
        """A bar that moves with any first pass, for half its length, and then with the logarithm
        of the gap, from its largest value down to `tol`."""
        with progress(self.verbose, type(self).__name__) as report:
            most = start = 0.0

            def show(gap: float, first_pass: float | None = None) -> None:
                nonlocal most, start
                decades = math.log(max(gap / self.tol, 1.0))
                most, narrowed = max(most, decades), 0.0
                if first_pass is None:
                    narrowed = 1 - decades / (most or 1)
                else:
                    start = first_pass / 2
                # The last tenth is for the check in float64.
                report(start + (0.9 - start) * narrowed, gap=f"{gap:.2g}")

            yield show if self.verbose else lambda *_: None

    def _trainer(self, data: Data, uses: float = 1.0, classes: int = 2) -> Trainer:
        gram, mapped = self._training_gram(data), finite_map(self.kernel_, data)
        is_plain = isinstance(data, np.ndarray) or sparse.issparse(data)
        stored = data if is_plain and type(self.kernel_) is Linear else None
        features = None
        if mapped is not None:
            features = Features(mapped.width, lambda rows: mapped(data[rows]), stored)
        return Trainer(gram, features, uses, classes, **self._settings())

    def _settings(self) -> dict[str, Any]:
        given = self._checked()
        return {name: given[name] for name in ("cache_size", "tol", "max_iter", "shrinking")}

    def _landmark_trainer(
        self, training: Training, y: np.ndarray | None, C: float
    ) -> LandmarkTrainer:
        """Choose the landmarks, and keep them. Only a one-class fit has no y."""
        rank, random = self._checked()["rank"], random_generator(self.random_state)
        chosen = LandmarkFeatures(self.kernel_, training, rank, random, y=y, verbose=self.verbose)
        with self._explaining_rounding(*training):
            trainer = LandmarkTrainer(chosen, rank, C, y is not None, **self._settings())
        self._anchors, self.landmark_indices_ = chosen.anchors, chosen.rows
        self.trace_error_ = chosen.trace_error if trainer.space is None else 0.0
        self.support_, self.shape_fit_ = chosen.rows.astype(np.int32), tuple(training.source.shape)
        return trainer

    def _fit_single(
        self,
        training: Training,
        problem: Problem,
        last: LastFit | None,
        y: np.ndarray | None = None,
        shift: float = 0.0,
    ) -> Solution:
        """Solve and keep the only problem. Its targets are those of `y`, less a `shift`."""
        given = self._checked()
        if given.get("rank") is None:
            solution = self._solve(training.data, problem)
            self._keep_expansion(training.data, problem, solution)
        else:
            trainer = self._landmark_trainer(training, y, given.get("C", 1.0))
            last = last and last._replace(intercepts=last.intercepts - shift)
            starts = trainer.starts(last) if last and last.suits(self) else None
            solve = trainer.solve_one_class if y is None else trainer.solve
            with self._gap_progress() as report:
                solution = solve(problem, None if starts is None else starts[0], report)
            self._coefficients, self._primal = trainer.functions([solution])
            solution = solution._replace(rounding=trainer.rounding(solution))
        weights = np.bincount(problem.rows, minlength=training.size)
        self._review(training.source, weights, [solution])
        self.n_support_ = np.array([len(self.support_)], np.int32)
        self.intercept_ = np.array([solution.offsets.mean() + shift])
        self.n_iter_: Any = solution.iterations
        self.dual_objective_: float = solution.objective
        return solution

    def _solve(self, data: Data, problem: Problem) -> Solution:
        solver = self._trainer(data).solver()
        previous = self._previous_by_row(data.shape[0])
        guess = None if previous is None else previous[problem.rows, 0]
        with self._gap_progress() as report:
            return solver.solve(problem, report=report, guess=guess)

    def _review(
        self, source: RowSource, weights: np.ndarray | None, solutions: Sequence[Solution]
    ) -> None:
        self.kkt_gap_ = max(solution.gap for solution in solutions)
        status = max(solution.status for solution in solutions)
        self.fit_status_ = int(status != Status.CONVERGED)
        if any(solution.concave for solution in solutions):
            report_negative_curvature(self.kernel_)
        if not self.fit_status_:
            return
        name, gap = self._name, self.kkt_gap_
        stop = f"{name} stopped at a KKT gap of {gap:.3g}, above tol={self.tol:g}"
        scale = "the data (with StandardScaler, say), or lower C, gamma or the degree."
        if status == Status.LOST:
            raise ValueError(
                f"{stop}: the problem is too badly scaled to solve in float64."
                f"{self._large_column(source, weights)} Replace any codes "
                f"for missing values and scale {scale}"
            )
        message = f"{stop}, for rounding. Raise tol, scale {scale}"
        if status == Status.OUT_OF_STEPS:
            # It opens as scikit-learn's does, since a warning filter matches from the start.
            message = (
                f"Solver terminated early (max_iter={self.max_iter}).  Consider pre-processing "
                f"your data with StandardScaler or MinMaxScaler. {stop}. Raise max_iter, or lower "
                "C, gamma or the degree."
            )
        warn(message, ConvergenceWarning)

    def _large_column(self, source: RowSource, weights: np.ndarray | None) -> str:
        names = vars(self).get("feature_names_in_")
        return large_column(self.kernel_, source, weights, names)

    def _keep_support(self, data: Data, support: np.ndarray, coefficients: np.ndarray) -> None:
        self.support_ = support.astype(np.int32)
        self.shape_fit_ = tuple(data.shape)
        self._anchors = Anchors.keep(self.kernel_, data, support)
        self._coefficients = coefficients

    def _keep_expansion(self, data: Data, problem: Problem, solution: Solution) -> None:
        """Store the result of a single problem."""
        by_row = np.bincount(problem.rows, solution.beta, data.shape[0])
        support = np.flatnonzero(by_row)
        self._keep_support(data, support, by_row[support, None])
        if solution.weights is not None:
            tail = None if solution.tail is None else solution.tail[:, None]
            self._primal = FeatureWeights(self.kernel_, solution.weights[:, None], tail=tail)
        self._primal = steady_weights(
            self._anchors, self._coefficients, self._primal, problem.scale(solution)
        )

    def _previous_by_row(self, size: int) -> np.ndarray | None:
        """For a warm start, the last fit's coefficients on as many rows as there are now."""
        if not self.warm_start or getattr(self, "shape_fit_", [None])[0] != size:
            return None
        by_row = np.zeros((size, self._coefficients.shape[1]))
        by_row[self.support_] = self._coefficients
        return by_row

    def _expansion(self, X: Any) -> np.ndarray:
        if self._is_on_landmarks:
            source = self._open(X)
            values = expansions.values(self._anchors, self._coefficients, self._primal, source)
        else:
            values = self._values(self._read(X))
        return values[:, 0] + self.intercept_[0]

    def _values(self, data: Data) -> np.ndarray:
        """The function of a single problem, as a column."""
        if self._primal is not None:
            return self._primal.evaluate(data)
        return self._anchors.combine(data, self._coefficients)

    def _columns(self) -> np.ndarray:
        """The coefficients of each decision function, as columns over all support vectors."""
        return self._coefficients

    def _like_input(self, matrix: Any) -> Any:
        """scikit-learn gives sparse matrices after a fit on sparse data."""
        return (
            sparse.csr_matrix(matrix) if sparse.issparse(as_given(self._anchors.points)) else matrix
        )

    @property
    def support_vectors_(self) -> Any:
        """The training rows that the model keeps. Empty for a precomputed kernel."""
        check_is_fitted(self, "support_")
        points = as_given(self._anchors.points)
        if self.kernel_._is_pairwise:
            return np.empty((0, 0))
        return np.asarray(points) if isinstance(points, Frame) else self._like_input(points)

    @property
    def dual_coef_(self) -> Any:
        check_is_fitted(self, "support_")
        return self._like_input(self._coefficients.T)

    @property
    def coef_(self) -> Any:
        """The weight of each feature, for the linear kernel. It is read-only."""
        check_is_fitted(self, "support_")
        if not isinstance(self.kernel_, Linear):
            raise AttributeError("coef_ is only available when using a linear kernel")
        if self._primal is not None:
            weights = self._like_input(self._primal.weights.T.copy())
        else:
            weights = self._like_input((self._anchors.points.T @ self._columns()).T)
        # Writing to this copy would not change the model.
        (weights.data if sparse.issparse(weights) else weights).flags.writeable = False
        return weights

    @property
    def _gamma(self) -> float:
        """Private in scikit-learn, but programs read it to learn what "scale" came to."""
        return self.kernel_.get_params().get("gamma", 0.0)

    @property
    def functions_(self) -> list[RKHSFunction]:
        """Each decision function without its intercept; for classes, one per pair."""
        check_is_fitted(self, "support_")
        return self._functions(self._anchors, self._columns(), without_zeros=True)
