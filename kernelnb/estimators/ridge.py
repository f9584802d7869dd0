"""Kernel ridge regression, with a given penalty or one chosen by leave-one-out."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin

from kernelnb import checks
from kernelnb.estimators import precision
from kernelnb.estimators.base import Training, atomic
from kernelnb.estimators.feature_space import FeatureSpace
from kernelnb.estimators.penalised import PenalisedModel
from kernelnb.estimators.targets import counted, read_targets
from kernelnb.partitioned import gathered, row_wise
from kernelnb.progress import progress
from kernelnb.solvers.feature_ridge import feature_leave_one_out, solve_feature_ridge
from kernelnb.solvers.landmark_ridge import solve_landmark_ridge
from kernelnb.solvers.leave_one_out import leave_one_out
from kernelnb.solvers.operators import select
from kernelnb.solvers.ridge import Fit, Settings, solve_ridge

_EXACT_TOL, _LANDMARK_TOL = 1e-8, 1e-6


class _Ridge(MultiOutputMixin, RegressorMixin, PenalisedModel):
    @row_wise
    def predict(self, X: Any) -> np.ndarray:
        """One value for each row, or a column for each output if y had columns."""
        return self._scores(X)

    def _fit_features(
        self, space: FeatureSpace, targets: np.ndarray, alphas: np.ndarray, fit_intercept: bool
    ) -> Fit:
        model, coefficients, _ = solve_feature_ridge(space.design(fit_intercept), targets, alphas)
        return self._keep_weights(space, model, Fit(coefficients, model.intercepts, 1, True))


class KernelRidge(_Ridge):
    """Minimises Σ wᵢ (yᵢ - f(xᵢ) - b)² + alpha ‖f‖² over the kernel's functions f.

    The first six parameters are scikit-learn's. `alpha` may have one value for each output, and 0
    gives the least-squares function of least norm.

    Parameters
    ----------
    fit_intercept : whether to fit the unpenalised b, which is otherwise 0.
    rank : None for the exact model, or the most landmarks that f may rest on. With a rank, X may
        be a memory map or a Dask array.
    solver : "cholesky", "cg", or "auto" for the cheaper. Each solves the exact problem.
    tol : the relative residual at which iterations stop; None is 1e-8, or 1e-6 with a rank.
    max_iter : the most iterations of conjugate gradients.
    random_state : seeds the choice of landmarks. The exact model does not use it.
    verbose : whether to show a progress bar.

    Attributes
    ----------
    dual_coef_, X_fit_, intercept_, functions_, kernel_, n_iter_; and with a rank,
    landmark_indices_ and trace_error_.
    """

    _callables_take_rows = True
    _checks = {
        "alpha": checks.one_or_each(checks.nonnegative),
        "fit_intercept": checks.boolean,
        "rank": checks.optional(checks.whole(1)),
        "solver": checks.one_of("auto", "cholesky", "cg"),
        "tol": checks.optional(checks.positive),
        "max_iter": checks.whole(1),
    }
    verbose: bool

    def __init__(
        self,
        alpha: Any = 1,
        *,
        kernel: Any = "linear",
        gamma: float | str | None = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        fit_intercept: bool = False,
        rank: int | None = None,
        solver: str = "auto",
        tol: float | None = None,
        max_iter: int = 1000,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self._remember(locals())

    @atomic
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """y is a vector, or has a column for each output."""
        given = self._checked()
        rank, fit_intercept = given["rank"], given["fit_intercept"]
        training = self._start(X, sample_weight, rank)
        y = read_targets(gathered(y), training.size, multi_output=True)
        targets = y.reshape(len(y), -1)
        if np.size(given["alpha"]) not in (1, outputs := targets.shape[1]):
            raise ValueError(f"alpha has {len(given['alpha'])} values, and y {outputs} outputs.")
        alphas = np.broadcast_to(given["alpha"], outputs)
        chosen = None if rank is None else self._choose_landmarks(training, targets, rank)
        tol = given["tol"] or (_EXACT_TOL if rank is None else _LANDMARK_TOL)
        with precision.explaining(self, training.data), progress(self.verbose, "Ridge") as report:
            settings = Settings(tol, given["max_iter"], given["solver"], report)
            if space := self._feature_space(training, alphas.min(), chosen):
                fit = self._fit_features(space, targets, alphas, fit_intercept)
            elif chosen is None:
                gram = self._training_gram(training.data)
                fit = solve_ridge(gram, targets, training.weights, alphas, fit_intercept, settings)
                precision.check_ridge(gram, targets, training.weights, alphas, fit)
            else:
                problem = self._landmark_problem(training, targets, chosen, fit_intercept)
                means = np.average(targets, 0, training.weights) * fit_intercept
                fit = solve_landmark_ridge(problem, means, alphas, settings)
        self._adopt(fit, is_flat=y.ndim == 1)
        return self


class KernelRidgeCV(_Ridge):
    """`KernelRidge` with the one of `alphas` whose leave-one-out squared error is least.

    A row of weight above 1 stands for that many copies, of which one is held out.

    Parameters
    ----------
    alphas : the penalties to try, each above 0.
    alpha_per_target : whether each output gets its own penalty.
    store_cv_results : whether to keep each row's squared error, as `cv_results_`.

    Attributes
    ----------
    alpha_ : the chosen penalty, or one for each output.
    best_score_ : minus its mean squared error.
    cv_errors_ : the mean squared error of each alpha, with a row for each output if y had columns.
    cv_results_ : rows x alphas, or rows x outputs x alphas; 0 for a row of weight 0.
    dual_coef_, X_fit_, intercept_, functions_, kernel_ : as for `KernelRidge`.
    """

    _checks = {
        "alphas": checks.one_or_each(checks.positive),
        "fit_intercept": checks.boolean,
        "alpha_per_target": checks.boolean,
        "store_cv_results": checks.boolean,
    }
    verbose: bool

    def __init__(
        self,
        alphas: Any = (0.1, 1.0, 10.0),
        *,
        kernel: Any = "rbf",
        gamma: float | str | None = "scale",
        degree: float = 3,
        coef0: float = 0.0,
        fit_intercept: bool = False,
        alpha_per_target: bool = False,
        store_cv_results: bool = False,
        verbose: bool = False,
    ) -> None:
        self._remember(locals())

    @atomic
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """y is a vector, or has a column for each output."""
        given = self._checked()
        alphas = np.atleast_1d(given["alphas"])
        data, weights = self._start(X, sample_weight, None)
        y = read_targets(y, data.shape[0], multi_output=True)
        targets, (rows, weights) = y.reshape(len(y), -1), counted(weights, len(y))
        if weights.sum() <= 1 and len(rows) == 1:
            raise ValueError("Leave-one-out needs more than 1 sample of positive weight.")
        fit_intercept = given["fit_intercept"]
        space = FeatureSpace.of(self.kernel_, Training(data[rows], weights))
        # The matrix costs the cube of the rows, so features may be far wider than usual.
        space = space if space and space.suits_penalty(alphas.min(), len(rows) / 2) else None
        with progress(self.verbose, "Leave-one-out") as report:
            if space:
                design = space.design(fit_intercept)
                residuals = feature_leave_one_out(design, targets[rows], alphas, report)
            else:
                gram = select(self._training_gram(data), rows)
                residuals, coefficients, intercepts = leave_one_out(
                    gram, targets[rows], weights, alphas, fit_intercept, report
                )
        with np.errstate(over="ignore"):
            errors = np.average(np.square(residuals), 1, weights)
        if not np.isfinite(errors).any():
            raise ValueError("The squared leave-one-out errors overflow. Scale y.")
        outputs, is_separate = np.arange(targets.shape[1]), given["alpha_per_target"] and y.ndim > 1
        criterion = errors if is_separate else errors.mean(axis=1)
        best = np.where(np.isnan(criterion), np.inf, criterion).argmin(axis=0)
        best_alphas = np.broadcast_to(alphas[best], len(outputs))
        with precision.explaining(self, data):
            if space:
                fit = self._fit_features(space, targets[rows], best_alphas, fit_intercept)
            else:
                fit = Fit(coefficients[best, :, outputs].T, intercepts[best, outputs], 1, True)
                precision.check_ridge(gram, targets[rows], weights, best_alphas, fit)
        on_all_rows = np.zeros(targets.shape)
        on_all_rows[rows] = fit.coefficients
        self._adopt(fit._replace(coefficients=on_all_rows), is_flat=y.ndim == 1)
        self.alpha_ = alphas[best] if is_separate else float(alphas[best])
        self.best_score_ = -errors[best, outputs] if is_separate else -float(criterion[best])
        self.cv_errors_ = errors.T.reshape(*y.shape[1:], len(alphas)).copy()
        self.__dict__.pop("cv_results_", None)
        if given["store_cv_results"]:
            self.cv_results_ = np.zeros((*y.shape, len(alphas)))
            squares = np.moveaxis(np.square(residuals), 0, -1)
            self.cv_results_[rows] = squares.reshape(len(rows), *self.cv_errors_.shape)
        return self
