"""The process behind a classifier of two classes, exact or on landmarks."""

from __future__ import annotations

import contextlib
import copy
import functools
from typing import Any

import numpy as np
from scipy import special
from sklearn.exceptions import ConvergenceWarning

from kernelnb import checks
from kernelnb.caller import warn
from kernelnb.data.forms import Data
from kernelnb.data.sources import RowSource, Subset
from kernelnb.engine.memory import require_memory
from kernelnb.estimators.common.base import atomic
from kernelnb.estimators.common.expansions import training_diagonal
from kernelnb.estimators.gaussian_process import exact, landmark_trend, predictions, trend
from kernelnb.estimators.gaussian_process.base import GaussianProcess
from kernelnb.estimators.gaussian_process.landmark_rows import Table
from kernelnb.estimators.gaussian_process.landmark_search import (
    LandmarkSearch,
    Objectives,
    attach,
    explaining,
    training_family,
    training_rows,
)
from kernelnb.estimators.gaussian_process.landmark_trend import LandmarkTrend
from kernelnb.estimators.gaussian_process.spaces import Space, compiled, space_of
from kernelnb.kernels.rkhs import Anchors
from kernelnb.progress import Report
from kernelnb.solvers.gaussian_process import inducing, laplace
from kernelnb.solvers.gaussian_process.inducing import Family
from kernelnb.solvers.gaussian_process.landmark_prior import LandmarkEvidence, LandmarkPrior
from kernelnb.solvers.gaussian_process.matrix_prior import MatrixEvidence, MatrixPrior
from kernelnb.solvers.gaussian_process.objective import Objective
from kernelnb.solvers.gaussian_process.posterior import Posterior
from kernelnb.state import fields

# The size of log-odds, at the start that matches the data.
_TYPICAL_LOG_ODDS = 2.0


class BinaryProcess(GaussianProcess):
    """`_latent` is the mode. The mean has the `_coefficients`, and the variance the `_factor`.

    `_variance` is the diagonal of a precomputed matrix, if that is constant.
    """

    _saved_state = {
        "y_train_": fields.integers("rows", optional=True),
        "_latent": fields.floats("rows", optional=True),
        "_coefficients": fields.floats("anchors", optional=True),
        "_factor": fields.floats("anchors", "anchors", optional=True),
    } | fields.values("_variance")
    _checks = GaussianProcess._checks | {"max_iter_predict": checks.whole(1)}
    max_iter_predict: int
    y_train_: np.ndarray
    _latent: Any
    _variance: float

    @property
    def pi_(self) -> np.ndarray:
        return special.expit(self._latent)

    @property
    def W_sr_(self) -> np.ndarray:
        return np.sqrt(laplace.curvature_at(self._latent))

    @property
    def L_(self) -> np.ndarray:
        if len(self._anchors) < len(self._latent):
            raise AttributeError("A classifier on landmarks has no L_.")
        if self._rotation is None:
            return self.W_sr_[:, None] * self._factor
        apart = trend.TrendModel(self._anchors, np.zeros(len(self._latent)), self.W_sr_**-2)
        features = apart.features(self._anchors.points)
        return self.W_sr_[:, None] * apart.posterior.whole_factor(features)

    def _require_room(self, sizes: list[int]) -> None:
        """For processes on so many rows. Each exact one keeps a matrix, and its fit needs two."""
        if exact := [size for size in sizes if not self._needs_landmarks(size)]:
            require_memory(
                8.0 * (max(exact) ** 2 + sum(size**2 for size in exact)),
                f"An exact Gaussian process classifier on {max(exact):,} rows",
                "Set rank, or use fewer rows.",
            )

    def _keep_constant_diagonal(self, source: RowSource) -> None:
        if (kernel := compiled(self.kernel_))._is_pairwise:
            kernel._check_training_shape(source.shape)
            first, diagonal = source.take(slice(1)), training_diagonal(kernel, source)
            with contextlib.suppress(ValueError):  # if it varies
                self._variance = float(kernel._squared_norms(first, diagonal)[0])

    def _fit_binary(
        self,
        source: RowSource,
        rows: np.ndarray | None,
        is_second: np.ndarray,
        start: np.ndarray | None,
        report: Report,
    ) -> None:
        """On some `rows` of the source, or on all. `start` is a guess at the mode."""
        self.y_train_, kernel = is_second.astype(int), compiled(self.kernel_)
        own = self._own(source, rows)
        self._latent = start if start is not None and len(start) == own.size else None
        table, log_odds = Table(own, ()), _TYPICAL_LOG_ODDS * self._signs
        with explaining(self, own):
            attempt = functools.partial(self._attempt, table)
            landmark_trend.fit_either_way(self, table, log_odds, report, attempt)
        if rows is not None and kernel._is_pairwise:  # which keeps rows by their numbers
            self._anchors = Anchors(kernel, rows[self._anchors.points])
        if rows is not None and self.rank is not None:
            self.landmark_indices_ = rows[self.landmark_indices_]

    def _own(self, source: RowSource, rows: np.ndarray | None) -> RowSource:
        if rows is None:
            return source
        if (kernel := compiled(self.kernel_))._is_pairwise:
            return RowSource(kernel._restrict(source.take(rows), rows))
        return Subset(source, rows)

    @atomic
    def _attach(self, source: RowSource, rows: np.ndarray | None, is_second: np.ndarray) -> None:
        def is_same() -> bool:
            if not np.array_equal(is_second, self.y_train_):
                return False
            mode = laplace.find_mode(LandmarkPrior(training_rows(self)), self._signs, self._latent)
            return bool(np.isclose(mode.evidence, self.log_marginal_likelihood_value_, 1e-7))

        if len(self._anchors) < len(self._latent):
            attach(self, Table(self._own(source, rows), ()), is_same)

    def _attempt(self, table: Table, report: Report | None) -> None:
        """Without a `report` there is no search."""
        fit = self._on_landmarks if self._needs_landmarks(table.source.size) else self._on_matrix
        prior = fit(table, report)
        mode = laplace.find_mode(prior, self._signs, self._latent, self.max_iter_predict)
        if isinstance(prior, LandmarkPrior) and prior.rows.explicit:
            LandmarkTrend.keep(self, prior.rows, prior.lower, *prior.predictor(mode))
            self._forget("_factor", "_coefficients")
        else:
            self._factor, self._coefficients = prior.predictor(mode)
        self._latent, self.log_marginal_likelihood_value_ = mode.latent, mode.evidence
        if not mode.converged:
            warn(
                f"The posterior's mode was not found in {self.max_iter_predict} iterations. Raise "
                "max_iter_predict.",
                ConvergenceWarning,
            )

    @property
    def _signs(self) -> np.ndarray:
        return 2.0 * self.y_train_ - 1

    def _on_matrix(self, table: Table, report: Report | None) -> laplace.Prior:
        """Beside a trend, every row is a landmark, which is the exact model too."""
        data, kernel = table.source.take(slice(None)), compiled(self.kernel_)
        self._require_valid(kernel, data)
        if report and self.optimizer is not None and len((space := space_of(self.kernel_)).theta):
            objective = self._matrix_evidence(space, data, pivots=table.pivots)
            if (best := self._search(space, objective, report)).value > -np.inf:
                self.kernel_, self._latent = space.given_at(best.theta), objective.latent
                self._require_valid(kernel := compiled(self.kernel_), data)
            del objective  # and its two matrices
        self._anchors = self._keep(copy.deepcopy(kernel), data)
        if table.pivots is None:
            return MatrixPrior(kernel._gram_of(data).square())
        numbers = np.arange(table.source.size)
        return LandmarkPrior(landmark_trend.rows_under(kernel, table, data, numbers))

    def _matrix_evidence(
        self,
        space: Space,
        data: Data,
        rows: np.ndarray | slice = slice(None),
        pivots: Data | None = None,
    ) -> laplace.Evidence:
        """`data` has these of the training rows. With `pivots`, a trend is kept apart."""
        start = None if self._latent is None else self._latent[rows]
        signs = self._signs[rows]
        space.widen(data, log_odds := _TYPICAL_LOG_ODDS * signs[:, None])
        matched = functools.partial(space.matched, data, log_odds)
        given = signs, start, self.max_iter_predict, matched
        if pivots is None:
            return MatrixEvidence(exact.family(space, data), len(space.theta), *given)
        (table := Table(RowSource(data), ())).pivots = pivots
        family = landmark_trend.family(space, table, data, np.arange(len(signs)))
        return LandmarkEvidence(family, *given)

    def _on_landmarks(self, table: Table, report: Report | None) -> laplace.Prior:
        search = LandmarkSearch(self, table, self.y_train_, report)
        on_some = functools.partial(self._matrix_evidence, pivots=table.pivots)
        objectives = Objectives(on_some, self._landmark_evidence)
        self.trace_error_ = inducing.trace_error(rows := search.run(objectives))
        return LandmarkPrior(rows)

    def _landmark_evidence(self, family: Family) -> LandmarkEvidence:
        return LandmarkEvidence(family, self._signs, self._latent, self.max_iter_predict)

    def _objective(self, space: Space) -> Objective:
        """What the fit maximised."""
        if len(self._anchors) < len(self._latent):
            return self._landmark_evidence(training_family(self, space))
        kernel, data, pivots = self._anchors.kernel, self._anchors.points, None
        if self._rotation is not None:
            pivots = landmark_trend.pivots_of(kernel, RowSource(data))
        return self._matrix_evidence(space, data, pivots=pivots)

    def _latent_mean(self, data: Data) -> np.ndarray:
        if self._rotation is not None:
            return LandmarkTrend(self).means(data)[:, 0]
        return self._anchors.combine(data, self._coefficients)

    def _latent_moments(self, data: Data) -> tuple[np.ndarray, np.ndarray]:
        if self._rotation is not None:
            means, variances = LandmarkTrend(self).marginals(data, noise=True)
            return means[:, 0], variances
        posterior = Posterior(self._factor, self._coefficients[:, None])
        if self._anchors.kernel._is_pairwise:
            means, explained = posterior.moments(self._anchors.gram(data))
            prior = np.full(len(means), self._variance)
            return means[:, 0], predictions.left_over(self._anchors.kernel, prior, explained)
        means, variances = predictions.marginals(self._anchors, posterior, data)
        return means[:, 0], variances
