"""What Gaussian processes share: reading the kernel, and the search for its parameters."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils import check_random_state

from kernelnb import checks
from kernelnb.aliases import Seed
from kernelnb.caller import warn
from kernelnb.data.forms import Data, Reads
from kernelnb.data.given import as_given
from kernelnb.estimators.common.base import KernelEstimator, Training
from kernelnb.estimators.gaussian_process.predictions import invalid, noiseless
from kernelnb.estimators.gaussian_process.spaces import Space, compiled, space_of
from kernelnb.kernels.base import Kernel
from kernelnb.kernels.exchange.translate import is_sklearn_kernel
from kernelnb.kernels.rkhs import Anchors
from kernelnb.kernels.validity import is_unproven, sample_curves_down
from kernelnb.progress import Report
from kernelnb.solvers.gaussian_process.objective import Objective, Optimum
from kernelnb.solvers.gaussian_process.optimiser import maximise
from kernelnb.state import fields

if TYPE_CHECKING:
    from kernelnb.estimators.gaussian_process.landmark_rows import Table


def _check_optimizer(name: str, value: Any) -> Any:
    if value is None or callable(value) or (isinstance(value, str) and value == "fmin_l_bfgs_b"):
        return value
    raise checks.refuse(name, value, "'fmin_l_bfgs_b', a callable or None")


class GaussianProcess(KernelEstimator):
    """`kernel_` is of the kind that was given. `_anchors.kernel` is the same as one of ours."""

    _saved_state = (
        fields.values("log_marginal_likelihood_value_")
        | fields.LANDMARKS
        | {
            # The posterior of a `LandmarkTrend`.
            "_rotation": fields.floats("features", "features", optional=True),
            "_prior_factor": fields.floats("basis", "basis", optional=True),
            "_precision_factor": fields.floats("basis", "basis", optional=True),
            "_basis_weights": fields.floats("basis", "outputs", optional=True),
        }
    )
    _unsaved_caches: ClassVar[tuple[str, ...]] = ("_table", "_space")
    _checks = {
        "optimizer": _check_optimizer,
        "n_restarts_optimizer": checks.whole(0),
        "copy_X_train": checks.boolean,
        "rank": checks.optional(checks.whole(1)),
    }
    kernel: Any
    kernel_: Any
    optimizer: Any
    n_restarts_optimizer: int
    copy_X_train: bool
    random_state: Seed
    log_marginal_likelihood_value_: float
    rank: int | None
    landmark_indices_: np.ndarray
    trace_error_: float
    _anchors: Anchors
    _rotation: np.ndarray | None = None
    _space: tuple[Any, Any, Space] | None = None
    # On landmarks, the training rows where they lie. They are neither copied nor saved.
    _table: Table | None = None

    @property
    def X_train_(self) -> Any:
        self._require_fit()
        return as_given(self._anchors.points)

    def _default_kernel(self) -> Any:
        """What `kernel=None` stands for."""
        from sklearn.gaussian_process import kernels

        return kernels.ConstantKernel() * kernels.RBF()

    def _kernel_argument(self) -> Any:
        return self._default_kernel() if self.kernel is None else self.kernel

    def _start(self, X: Any, *, by_blocks: bool = False) -> Training:
        """Open X. Sets the columns' attributes, and `kernel_` to where the search starts."""
        self._forget("_table")
        given, argument = self.kernel, self._kernel_argument()
        self.kernel = compiled(argument)
        try:
            training = self._start_fit(X, by_blocks=by_blocks)
        finally:
            self.kernel = given
        if is_sklearn_kernel(argument):
            self.kernel_ = copy.deepcopy(argument)
        return training

    def _forget(self, *names: str) -> None:
        for name in names:
            self.__dict__.pop(name, None)

    def _require_expansion(self) -> None:
        if self._rotation is not None:
            raise np.linalg.LinAlgError(
                "This needs the mean as a sum of kernel values, which float64 cannot hold: the "
                "kernel's linear or polynomial term is too large. Scale its large columns."
            )

    def _needs_landmarks(self, size: int) -> bool:
        """With every row as a landmark the model is the exact one, and so is the route."""
        return self.rank is not None and self.rank < size

    def _keep(self, kernel: Kernel, data: Data) -> Anchors:
        """All the clean training rows."""
        if self.rank is not None:
            self.landmark_indices_, self.trace_error_ = np.arange(data.shape[0]), 0.0
        if self.copy_X_train or kernel._is_pairwise or kernel.reads is Reads.GIVEN:
            return Anchors.keep(kernel, data)
        return Anchors(kernel, data)

    @property
    def _reads(self) -> Reads:
        return self._anchors.kernel.reads

    def _by_blocks(self, function: Callable[[Data], np.ndarray], X: Any) -> np.ndarray:
        """Its results for new rows. An array of another type is never converted whole."""
        return np.concatenate([function(block) for _, block in self._open(X).blocks()])

    def _require_valid(self, kernel: Kernel, data: Data) -> None:
        """Refuse a formula that a sample of clean rows shows to be no covariance.

        White noise could hide that, so it is left out.
        """
        if not is_unproven(kernel):
            return
        gram = noiseless(kernel, data) if kernel.trace().has_noise else kernel._gram_of(data)
        if sample_curves_down(kernel, gram):
            raise invalid(kernel)

    def _require_fit(self) -> None:
        """`check_is_fitted` passes any model that can predict from its prior."""
        if "kernel_" not in vars(self):
            raise NotFittedError(f"This {self._name} is not fitted yet. Call fit first.")

    def _search(self, space: Space, objective: Objective, report: Report) -> Optimum:
        """The `_optimum`, with warnings of parameters at their bounds."""
        if (best := self._optimum(space, objective, report)).value > -np.inf:
            warn_of(best, space)
        return best

    def _optimum(
        self, space: Space, objective: Objective, report: Report, start: np.ndarray | None = None
    ) -> Optimum:
        """The one from `start`, or else the best from the kernel's own theta and from random ones.

        The value is -inf if no point had one.
        """
        starts = [space.theta if start is None else start]
        if start is None and (restarts := int(self.n_restarts_optimizer)):
            if not np.isfinite(space.bounds).all():
                raise ValueError(
                    "n_restarts_optimizer above 0 requires that all bounds are finite."
                )
            generator = check_random_state(self.random_state)
            starts += [generator.uniform(*space.bounds.T) for _ in range(restarts)]

        def from_start(number: int) -> Optimum:
            steps = itertools.count(1)

            def watch(value: float) -> None:
                # Nobody knows how many steps are to come.
                done = (number + 1 - 0.9 ** next(steps)) / len(starts)
                report(done, log_likelihood=f"{value:.6g}")

            if not callable(self.optimizer):
                return maximise(objective, starts[number], space.bounds, watch, alone=number > 0)

            def loss(theta: Any, eval_gradient: bool = True) -> Any:
                if not eval_gradient:
                    return -objective.value(np.asarray(theta, np.float64))
                value, gradient = objective.evaluate(np.asarray(theta, np.float64))
                watch(value)
                return -value, -gradient

            theta, least = self.optimizer(loss, starts[number].copy(), bounds=space.bounds.copy())
            return Optimum(np.asarray(theta, np.float64), -float(least))

        return max(map(from_start, range(len(starts))), key=lambda optimum: optimum.value)

    def _fitted_space(self) -> Space:
        """It costs more to set up than a small likelihood, which a sampler asks for often."""
        cached = self._space
        if not (cached and cached[0] is self.kernel_ and cached[1] == self.kernel_):
            snapshot = copy.deepcopy(self.kernel_)
            cached = self._space = self.kernel_, snapshot, space_of(snapshot)
        return cached[2]

    def _likelihood_at(
        self,
        objective_of: Callable[[Space], Objective],
        theta: Any,
        eval_gradient: bool,
        clone_kernel: bool,
    ) -> Any:
        """What `log_marginal_likelihood` returns."""
        if theta is None and eval_gradient:
            raise ValueError("Gradient can only be evaluated for theta!=None. Pass a theta.")
        self._require_fit()
        if theta is None:
            return self.log_marginal_likelihood_value_
        space, theta = self._fitted_space(), np.asarray(theta, np.float64)
        if theta.shape != space.theta.shape or np.isnan(theta).any():
            raise checks.refuse("theta", theta, f"{len(space.theta)} numbers")
        if not clone_kernel:
            self.kernel_ = space.given_at(theta)
        objective = objective_of(space)
        return objective.evaluate(theta) if eval_gradient else objective.value(theta)


def warn_of(optimum: Optimum, space: Space) -> None:
    if not optimum.converged:
        warn(
            "The search for the kernel's parameters stopped at its limit of steps. Scale the data, "
            "or fit again from kernel_.",
            ConvergenceWarning,
        )
    is_close = np.isclose(space.bounds, optimum.theta[:, None])
    for entry in np.flatnonzero(is_close.any(axis=1)).tolist():
        side = int(is_close[entry].argmax())
        name, place, limit = space.describe(entry, side)
        # Programs filter this warning by scikit-learn's wording.
        warn(
            f"The optimal value found for dimension {place} of parameter {name} is close to the "
            f"specified {('lower', 'upper')[side]} bound {limit}. "
            f"{('Decreasing', 'Increasing')[side]} the bound and calling fit again may find a "
            "better value.",
            ConvergenceWarning,
        )
