"""The one-class SVM."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin

from kernelnb import checks
from kernelnb.estimators.base import atomic
from kernelnb.estimators.svm import SupportVectorMachine
from kernelnb.estimators.targets import counted
from kernelnb.partitioned import row_wise
from kernelnb.solvers import machines


class OneClassSVM(OutlierMixin, SupportVectorMachine):
    """Finds a region that leaves out at most a share `nu` of the training rows.

    Parameters and attributes are those of `sklearn.svm.OneClassSVM`, with the additions listed for
    `SVC`.
    """

    _checks = {**SupportVectorMachine._checks, "nu": checks.fraction}

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        nu: float = 0.5,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
        warm_start: bool = False,
    ) -> None:
        self._remember(locals())

    @atomic
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the model. `y` is ignored."""
        parameters = self._checked()
        data, weights = self._start_fit(X, sample_weight)
        problem = machines.one_class(*counted(weights, data.shape[0]), parameters["nu"])
        self._keep_expansion(data, problem, self._solve(data, problem, parameters).offsets[0])
        self.offset_ = -self.intercept_
        return self

    @row_wise
    def decision_function(self, X: Any) -> np.ndarray:
        """The signed distance to the boundary: positive inside, and 0 within rounding of it."""
        values = self._expansion(X)
        return np.where(np.abs(values) > 1e-10 * abs(self.intercept_[0]), values, 0.0)

    @row_wise
    def score_samples(self, X: Any) -> np.ndarray:
        """The decision function without its offset."""
        return self.decision_function(X) + self.offset_

    @row_wise
    def predict(self, X: Any) -> np.ndarray:
        """1 inside the boundary or on it, and -1 outside."""
        return np.where(self.decision_function(X) >= 0, 1, -1)
