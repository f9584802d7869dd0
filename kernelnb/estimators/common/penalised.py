"""What ridge and logistic regression share: a kernel expansion and an intercept for each output."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from kernelnb.aliases import Seed
from kernelnb.caller import warn
from kernelnb.data.forms import Data
from kernelnb.estimators.common import expansions, precision
from kernelnb.estimators.common.base import KernelEstimator, Training
from kernelnb.estimators.common.feature_space import FeatureSpace
from kernelnb.estimators.common.landmarks.features import LandmarkFeatures
from kernelnb.estimators.common.targets import random_generator
from kernelnb.exceptions import InvalidKernelWarning
from kernelnb.kernels.rkhs import Anchors, RKHSFunction
from kernelnb.solvers.design import LinearModel
from kernelnb.solvers.results import Fit
from kernelnb.state import fields


class PenalisedModel(KernelEstimator):
    """`dual_coef_` has a row for each row of `X_fit_`: all training rows, or the landmarks."""

    _saved_state = {
        "dual_coef_": fields.floats("anchors", ...),
        "intercept_": fields.floats(...),
        **fields.values("n_iter_"),
        **fields.LANDMARKS,
    }
    dual_coef_: np.ndarray
    intercept_: Any
    landmark_indices_: np.ndarray
    trace_error_: float
    random_state: Seed
    rank: Any
    _anchors: Anchors
    _fits_on_dask = True

    @property
    def X_fit_(self) -> Data:
        check_is_fitted(self, "dual_coef_")
        return self._anchors.points

    @property
    def functions_(self) -> list[RKHSFunction]:
        """One function for each output. The intercept is not part of it."""
        check_is_fitted(self, "dual_coef_")
        coefficients = self.dual_coef_.reshape(len(self._anchors), -1)
        return self._functions(self._anchors, coefficients)

    def _start(self, X: Any, sample_weight: Any, rank: int | None) -> Training:
        training = self._start_fit(X, sample_weight, by_blocks=rank is not None)
        if rank is None:
            self._anchors = Anchors.keep(self.kernel_, training.data)
        return training

    def _choose_landmarks(self, training: Training, y: np.ndarray, rank: int) -> LandmarkFeatures:
        random = random_generator(self.random_state)
        chosen = LandmarkFeatures(self.kernel_, training, rank, random, y=y, verbose=self.verbose)
        self._anchors, self.landmark_indices_ = chosen.anchors, chosen.rows
        self.trace_error_ = chosen.trace_error
        return chosen

    def _features_for_rank(
        self, training: Training, chosen: LandmarkFeatures, penalty: float, outputs: int = 1
    ) -> FeatureSpace | None:
        """The explicit features, if the model should be fitted on those and not on landmarks."""
        space = FeatureSpace.of(self.kernel_, training, outputs)
        if space and space.suits_landmarks(chosen.lower, self.rank):
            self.trace_error_ = 0.0
            return space
        weight = chosen.weights.sum()
        precision.check_landmarks(chosen.lower, min(self.rank, training.size), penalty / weight)
        return None

    def _keep_weights(self, space: FeatureSpace, model: LinearModel, fit: Fit) -> Fit:
        """Returns the fit on the rows that are kept, given that on all rows."""
        self._primal = space.functions(model)
        if "landmark_indices_" in vars(self):
            return fit._replace(coefficients=space.on_rows(model.weights, self.landmark_indices_))
        return fit

    def _warn_indefinite(self) -> None:
        warn(
            f"{self.kernel_!r} is not positive semidefinite on this data, so the model rests on "
            "only the few rows on which it is. Use a valid kernel.",
            InvalidKernelWarning,
        )

    def _adopt(self, fit: Fit, is_flat: bool = False) -> None:
        if not (np.isfinite(fit.coefficients).all() and np.isfinite(fit.intercepts).all()):
            raise ValueError("The coefficients overflow. Scale the data, or raise the penalty.")
        if not fit.is_definite:
            self._warn_indefinite()
        if not fit.converged:
            warn(
                f"{type(self).__name__} stopped short of tol after {fit.iterations} iterations. "
                "Raise max_iter or the penalty, scale the data, or check that the kernel is valid.",
                ConvergenceWarning,
            )
        coefficients = fit.coefficients[:, 0] if is_flat else fit.coefficients
        self.dual_coef_ = np.array(coefficients, order="C")
        self.intercept_ = float(fit.intercepts[0]) if is_flat else np.array(fit.intercepts)
        self.n_iter_ = max(fit.iterations, 1)

    def _scores(self, X: Any) -> np.ndarray:
        source = self._open(X)  # which refuses a model that is not fitted
        values = expansions.values(self._anchors, self.dual_coef_, self._primal, source)
        return values + self.intercept_
