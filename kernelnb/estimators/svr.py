"""Support vector regression."""

from __future__ import annotations

from typing import Self

import numpy as np
from sklearn.base import RegressorMixin

from kernelnb import checks
from kernelnb.aliases import Gamma, KernelLike, Rows, Targets, Weights
from kernelnb.data.partitioned import row_wise
from kernelnb.estimators.common.base import atomic
from kernelnb.estimators.common.targets import counted, read_targets
from kernelnb.estimators.svm.base import SupportVectorMachine, explaining_unbounded, penalty
from kernelnb.solvers.svm import formulations
from kernelnb.solvers.svm.problem import Problem


class _Regressor(RegressorMixin, SupportVectorMachine):
    n_iter_: int

    def _problem(self, rows: np.ndarray, y: np.ndarray, limits: np.ndarray) -> Problem:
        raise NotImplementedError

    @atomic
    def fit(self, X: Rows, y: Targets, sample_weight: Weights = None) -> Self:
        """Fit the model. A weight multiplies C for its row."""
        parameters = self._checked()
        source, weights = self._start_fit(X, sample_weight)
        data = source.data
        y, (rows, weights) = read_targets(y, data.shape[0]), counted(weights, data.shape[0])
        # The intercept absorbs a shift of y, so a large offset need cost no precision.
        shift = float(y[rows].mean())
        problem = self._problem(rows, y[rows] - shift, parameters["C"] * weights)
        with explaining_unbounded("fit every target to within epsilon"):
            solution = self._solve(data, problem)
        self._keep_expansion(data, problem, solution, solution.offsets.mean() + shift)
        return self

    @row_wise
    def predict(self, X: Rows) -> np.ndarray:
        """The predicted target of each row."""
        return self._expansion(X)


class SVR(_Regressor):
    """Support vector regression, which ignores errors of up to `epsilon`.

    Parameters and attributes are those of `sklearn.svm.SVR`, with the additions listed for `SVC`.
    """

    _checks = {**_Regressor._checks, "C": penalty, "epsilon": checks.nonnegative}

    def __init__(
        self,
        *,
        kernel: KernelLike = "rbf",
        degree: float = 3,
        gamma: Gamma = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool | int = False,
        max_iter: int = -1,
        warm_start: bool = False,
    ) -> None:
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.C = C
        self.epsilon = epsilon
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.warm_start = warm_start

    def _problem(self, rows: np.ndarray, y: np.ndarray, limits: np.ndarray) -> Problem:
        return formulations.regression(rows, y, limits, self._checked()["epsilon"])


class NuSVR(_Regressor):
    """Support vector regression in which at most a share `nu` of the rows lie outside the tube.

    Parameters and attributes are those of `sklearn.svm.NuSVR`, with the additions listed for `SVC`.
    """

    _checks = {**_Regressor._checks, "C": checks.positive, "nu": checks.fraction}

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: KernelLike = "rbf",
        degree: float = 3,
        gamma: Gamma = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 200,
        verbose: bool | int = False,
        max_iter: int = -1,
        warm_start: bool = False,
    ) -> None:
        self.nu = nu
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.tol = tol
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.warm_start = warm_start

    def _problem(self, rows: np.ndarray, y: np.ndarray, limits: np.ndarray) -> Problem:
        return formulations.nu_regression(rows, y, limits, self._checked()["nu"])
