"""The one-class SVM."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin

from kernelnb import checks
from kernelnb.aliases import Gamma, KernelLike, Rows, Seed, Targets, Weights
from kernelnb.data.forms import Data
from kernelnb.data.partitioned import row_wise
from kernelnb.data.sources import RowSource
from kernelnb.docstrings import documented, entries
from kernelnb.estimators.common import expansions
from kernelnb.estimators.common.base import atomic
from kernelnb.estimators.common.targets import counted
from kernelnb.estimators.svm.base import WITHOUT_RANK, SupportVectorMachine
from kernelnb.solvers.svm import formulations
from kernelnb.solvers.svm.problem import Problem, Solution
from kernelnb.state import fields

# Older models have no slack in their intercept, and round decisions below this share of it to 0.
_VERSION_1_WIDTH = 1e-10
# Rows within the intercept's slack of the boundary count as inside, so scores must spread wider.
_SLACKS_TO_RESOLVE = 32
_MOST_ROWS_HELD, _ROWS_TRIED = 1 << 15, 256
# Scores near 0 have little rounding, so a boundary among them needs only this share as its slack.
_QUANTILE_SLACK = 1e-6
# The score of a row that no landmark reaches is below this.
_LEAST_SCORE = 1e-290


@documented(entries.SVM, entries.UNSUPERVISED)
class OneClassSVM(OutlierMixin, SupportVectorMachine):
    """Finds a region that leaves out at most a share `nu` of the training rows.

    It takes the place of `sklearn.svm.OneClassSVM`. With a `rank`, X may be a Dask array.

    Parameters
    ----------
    kernel, degree, gamma, coef0, tol
    nu : float, default=0.5
        Above 0 and at most 1. At most this fraction of the rows lie outside the region, and at
        least this fraction are support vectors.
    shrinking, cache_size, verbose, max_iter, warm_start, rank, random_state

    Attributes
    ----------
    offset_ : ndarray of shape (1,)
        The value of `score_samples` on the boundary.
    support_, support_vectors_, n_support_, dual_coef_, intercept_, coef_, functions_
    kkt_gap_, dual_objective_, fit_status_, n_iter_, shape_fit_, landmark_indices_, trace_error_
    kernel_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> import numpy as np
    >>> import kernelnb as kn
    >>> model = kn.OneClassSVM(nu=0.1, gamma=0.2).fit(np.linspace(-1, 1, 20)[:, None])
    >>> model.predict([[0], [5]])
    array([ 1, -1])
    >>> model.decision_function([[0], [5]]).round(1)
    array([ 0.2, -1.4])
    >>> model.score_samples([[0], [5]]).round(1)
    array([1.6, 0. ])
    """

    _saved_state = {"offset_": fields.floats(1), "_boundary_width": fields.floats()}
    _checks = {
        **SupportVectorMachine._checks,
        "nu": checks.fraction,
        "rank": checks.optional(checks.whole(1)),
    }
    n_iter_: int

    def __init__(
        self,
        *,
        kernel: KernelLike = "rbf",
        degree: float = 3,
        gamma: Gamma = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        nu: float = 0.5,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool | int = False,
        max_iter: int = -1,
        warm_start: bool = False,
        rank: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.nu = nu
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.rank = rank
        self.random_state = random_state

    @classmethod
    def _migrate(cls, state: dict[str, Any], version: int) -> dict[str, Any]:
        if version < 2 and "offset_" in state:
            state = state | {"_boundary_width": _VERSION_1_WIDTH}
        return WITHOUT_RANK | super()._migrate(state, version)

    @atomic
    def fit(self, X: Rows, y: Targets | None = None, sample_weight: Weights = None) -> Self:
        """Find the region.

        Parameters
        ----------
        X, y, sample_weight

        Returns
        -------
        self
        """
        parameters, last = self._checked(), self._last_fit()
        source, weights = training = self._start(X, sample_weight)
        problem = formulations.one_class(*counted(weights, source.size), parameters["nu"])
        solution = self._fit_single(training, problem, last)
        self.intercept_ = np.array([self._enclosing_intercept(source, problem, solution)])
        self.offset_, self._boundary_width = -self.intercept_, 0.0
        return self

    def _quantile_boundary(self, source: RowSource, problem: Problem, solution: Solution) -> float:
        """Predictions lack the rows' private features, so more than ν may fall below the offset."""
        # Scores near 0 have lost their digits in the solver's residuals.
        scores = expansions.values(self._anchors, self._coefficients, None, source)[problem.rows, 0]
        order = scores.argsort()
        outside = problem.upper[order[:-1]].cumsum().searchsorted(problem.beta.sum(), "right")
        boundary = min(scores[order[outside]], -solution.offsets[0] - solution.gap)
        # Where scores fade to 0 with distance, a boundary at 0 would take in all of space.
        if self._is_local(source, problem.rows[:: 1 + len(problem) // _ROWS_TRIED]):
            return max(boundary, _LEAST_SCORE)
        return boundary

    def _is_local(self, source: RowSource, rows: np.ndarray) -> bool:
        """Whether the kernel is like a Gaussian on these rows: of one height, and never below 0."""
        heights = self.kernel_._diagonal(block := source.take(rows), rows)
        is_level = np.allclose(heights, heights[0], atol=0)
        return bool(is_level and self._anchors.gram(block).block().min() >= 0)

    def _enclosing_intercept(
        self, source: RowSource, problem: Problem, solution: Solution
    ) -> float:
        """The intercept that leaves out only rows at their bound, which weigh at most ν in all.

        The free rows scatter about the solver's offset by up to the gap, so half would be outside.
        """
        # Another batch of rows may be summed in another order.
        slack = solution.rounding * (4 + len(self.support_) ** 0.5 / 4)
        if solution.has_private_features:
            boundary = self._quantile_boundary(source, problem, solution)
            return min(slack, _QUANTILE_SLACK * abs(boundary)) - boundary
        offset, residual = solution.offsets[0], solution.residual
        rises = solution.beta < problem.upper
        if not rises.any():
            return offset
        top = residual[rises].max()
        # The rows nearest the boundary are scored as `predict` will score them.
        nearest = source.take(self._some(problem.rows[rises & (residual >= top - 1e-9 * abs(top))]))
        if np.ptp(residual) <= _SLACKS_TO_RESOLVE * slack:
            self._require_distinguishable(source.take(self._some(problem.rows)))
        return max(offset, -self._values(nearest)[:, 0].min()) + slack

    def _some(self, rows: np.ndarray) -> np.ndarray:
        """A fit with a rank never holds all rows."""
        return rows[:: 1 + len(rows) // _MOST_ROWS_HELD] if self._is_on_landmarks else rows

    def _require_distinguishable(self, data: Data) -> None:
        """All rows score alike. That is right if they are equal, or if all lie on the boundary."""
        if self.kernel_._is_external:
            return
        first = data[:1]
        # The first row's distance from itself is 0, or the rounding that its copies get too.
        radius = float(np.ptp(self.kernel_.distance(data, first)))
        if 0 < radius**2 < 1e-12 * self.kernel_._squared_norms(first)[0]:
            raise ValueError(
                f"OneClassSVM cannot fit this in float64: under {self.kernel_!r}, the rows differ "
                "by no more than rounding. Raise gamma, or centre and scale the columns."
            )

    @row_wise
    def decision_function(self, X: Rows) -> np.ndarray:
        """The signed distance to the boundary: positive inside.

        Parameters
        ----------
        X

        Returns
        -------
        ndarray of shape (n_samples,)
            `score_samples` less `offset_`.
        """
        values, width = self._expansion(X), self._boundary_width
        return np.where(np.abs(values) > width * abs(self.intercept_[0]), values, 0.0)

    @row_wise
    def score_samples(self, X: Rows) -> np.ndarray:
        """The decision function without its offset.

        Parameters
        ----------
        X

        Returns
        -------
        ndarray of shape (n_samples,)
            Higher for rows that are more like the training data.
        """
        return self.decision_function(X) + self.offset_

    @row_wise
    def predict(self, X: Rows) -> np.ndarray:
        """Whether each row lies in the region.

        Parameters
        ----------
        X

        Returns
        -------
        ndarray of shape (n_samples,)
            1 inside the boundary or on it, and -1 outside.
        """
        return np.where(self.decision_function(X) >= 0, 1, -1)
