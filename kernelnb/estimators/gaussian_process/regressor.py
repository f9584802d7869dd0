"""Gaussian process regression."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin

from kernelnb import checks
from kernelnb.aliases import Numbers, Rows, Seed, Targets
from kernelnb.data.partitioned import gathered
from kernelnb.data.sources import RowSource
from kernelnb.docstrings import documented, entries
from kernelnb.estimators.common.base import atomic
from kernelnb.estimators.common.targets import read_targets
from kernelnb.estimators.gaussian_process import exact, on_all_rows, on_landmarks
from kernelnb.estimators.gaussian_process.base import GaussianProcess
from kernelnb.estimators.gaussian_process.predictor import Predictor
from kernelnb.estimators.gaussian_process.spaces import Space
from kernelnb.kernels.rkhs import Anchors, RKHSFunction
from kernelnb.progress import progress
from kernelnb.solvers.gaussian_process.objective import Objective
from kernelnb.state import fields


@documented(entries.REGRESSOR, entries.GAUSSIAN_PROCESS)
class GaussianProcessRegressor(MultiOutputMixin, RegressorMixin, Predictor):
    """Regression that learns its kernel's parameters, and says how sure each prediction is.

    It takes the place of `sklearn.gaussian_process.GaussianProcessRegressor`. Before a fit, it
    predicts from the prior.

    Parameters
    ----------
    kernel
    alpha : float or array-like of shape (n_samples,), default=1e-10
        A known variance of the noise in the training targets, after any normalisation. Nothing else
        is added to the diagonal. To learn the noise, add `White` to the kernel.
    optimizer, n_restarts_optimizer
    normalize_y : bool, default=False
        Whether to fit targets of mean 0 and variance 1. Predictions are on the original scale.
    copy_X_train
    n_targets : int or None, default=None
        The number of outputs that the prior has, and that a fit requires.
    random_state, rank, verbose

    Attributes
    ----------
    X_train_ : array-like
        The training rows, or the landmarks.
    y_train_ : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        Their targets, after any normalisation. Not on landmarks.
    L_ : ndarray of shape (n_samples, n_samples)
        The lower Cholesky factor of K, their kernel matrix with `alpha` on its diagonal. On
        landmarks, K holds the noise at which they tell as much as all the rows do.
    alpha_ : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        K⁻¹ `y_train_`, the coefficient of each row in the mean.
    functions_ : list of RKHSFunction
        The mean of each output, less the targets' own mean under `normalize_y`.
    kernel_, log_marginal_likelihood_value_, landmark_indices_, trace_error_
    n_features_in_, feature_names_in_

    Examples
    --------
    >>> import numpy as np
    >>> import kernelnb as kn
    >>> X = np.linspace(0, 6, 60)[:, None]
    >>> y = np.sin(X[:, 0]) + np.random.default_rng(0).normal(0, 0.1, 60)
    >>> model = kn.GaussianProcessRegressor(1.0 * kn.RBF() + kn.White()).fit(X, y)
    >>> mean, std = model.predict([[np.pi / 2]], return_std=True)
    >>> mean.round(1), std.round(1)
    (array([1.]), array([0.1]))
    """

    _saved_state = {
        "y_train_": fields.floats("anchors", ..., optional=True),
        "L_": fields.floats("anchors", "anchors", optional=True),
        "alpha_": fields.floats("anchors", ..., optional=True),
        "_noise": fields.floats("anchors", optional=True),
        "_landmark_factor": fields.floats("anchors", "anchors", optional=True),
        "_sums": fields.floats("sums", optional=True),
        "_has_trend": fields.Field(),
        "_y_train_mean": fields.floats("outputs"),
        "_y_train_std": fields.floats("outputs"),
    }
    _checks = GaussianProcess._checks | {
        "normalize_y": checks.boolean,
        "n_targets": checks.optional(checks.whole(1)),
    }
    _unsaved_caches = (*GaussianProcess._unsaved_caches, "_trend_cache")
    _fits_on_dask = True
    _landmark_factor: np.ndarray
    _sums: np.ndarray

    def __init__(
        self,
        kernel: Any = None,
        *,
        alpha: float | Numbers = 1e-10,
        optimizer: Literal["fmin_l_bfgs_b"] | Callable[..., Any] | None = "fmin_l_bfgs_b",
        n_restarts_optimizer: int = 0,
        normalize_y: bool = False,
        copy_X_train: bool = True,
        n_targets: int | None = None,
        random_state: Seed = None,
        rank: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self.kernel = kernel
        self.alpha = alpha
        self.optimizer = optimizer
        self.n_restarts_optimizer = n_restarts_optimizer
        self.normalize_y = normalize_y
        self.copy_X_train = copy_X_train
        self.n_targets = n_targets
        self.random_state = random_state
        self.rank = rank
        self.verbose = verbose

    @atomic
    def fit(self, X: Rows, y: Targets) -> Self:
        """Choose the kernel's parameters, and condition on the rows.

        Parameters
        ----------
        X, y

        Returns
        -------
        self
        """
        self._checked()
        self._forget_trend()
        training = self._start(X, by_blocks=self.rank is not None)
        y = self._normalised(read_targets(gathered(y), training.size, multi_output=True))
        noise = exact.read_noise(self.alpha, training.size)
        with progress(self.verbose, "Gaussian process") as report:
            if self._needs_landmarks(training.size):
                on_landmarks.fit(self, training.source, y, noise, report)
            else:
                on_all_rows.fit(self, training.source.take(slice(None)), y, noise, report)
        return self

    def _normalised(self, y: np.ndarray) -> np.ndarray:
        """A new array. Sets the shift and the scale of each output."""
        columns = y.reshape(len(y), -1)
        outputs = columns.shape[1]
        if self.n_targets not in (None, outputs):
            raise ValueError(
                f"The number of targets seen in `y` is {outputs}, but n_targets={self.n_targets}."
            )
        self._y_train_mean, self._y_train_std = (
            exact.mean_and_scale(columns)
            if self.normalize_y
            else (np.zeros(outputs), np.ones(outputs))
        )
        return (y - self._y_train_mean) / self._y_train_std

    def _objective(self, space: Space) -> Objective:
        """What the fit maximised."""
        return (on_landmarks if "_sums" in vars(self) else on_all_rows).objective(self, space)

    @property
    def functions_(self) -> list[RKHSFunction]:
        self._require_fit()
        return self._functions(self._anchors, self._posterior().coefficients * self._y_train_std)

    @atomic
    def partial_fit(self, X: Rows, y: Targets, alpha: float | Numbers | None = None) -> Self:
        """Add rows and keep `kernel_`, in time n² for each. An unfitted model is fitted.

        The result is that of a fit on all the rows with `kernel_` and no optimizer. A model on
        landmarks also keeps those and its normalisation, and takes the time rank² for each row.

        Parameters
        ----------
        X, y
        alpha : float, array-like of shape (n_samples,) or None, default=None
            The known noise of these rows. None means the parameter `alpha`.

        Returns
        -------
        self

        Examples
        --------
        >>> import kernelnb as kn
        >>> model = kn.GaussianProcessRegressor(kn.RBF(), optimizer=None).fit([[0]], [1])
        >>> model.partial_fit([[5]], [3]).predict([[0], [5]]).round(2)
        array([1., 3.])
        """
        if "kernel_" not in vars(self):
            own, self.alpha = self.alpha, self.alpha if alpha is None else alpha
            self.fit(X, y).alpha = own
            return self
        source = (
            on_landmarks.open_more(self, X) if "_sums" in vars(self) else RowSource(self._read(X))
        )
        kernel, data = self._anchors.kernel, source.data
        y = self._columns(y, source.size)
        if alpha is None and np.asarray(self.alpha).size > 1:
            raise ValueError("alpha has a value for each earlier row. Pass alpha= for these rows.")
        noise = exact.read_noise(self.alpha if alpha is None else alpha, len(y))
        if "_sums" in vars(self):
            on_landmarks.extend(self, source, y, noise)
            return self
        if not (outgrows_rank := self._needs_landmarks(len(y) + len(self.L_))):
            exact.require_room(len(y) + len(self.L_), matrices=2)
        earlier = self.y_train_ * self._y_train_std + self._y_train_mean
        y = self._normalised(np.concatenate([earlier, y.reshape(-1, *earlier.shape[1:])]))
        points = exact.joined(self._anchors.points, Anchors.keep(kernel, data).points)
        if outgrows_rank:
            noise = np.append(self._noise, noise)
            del self.y_train_, self._noise
            self._forget_trend()
            on_landmarks.fit(self, RowSource(points), y, noise, None)
            return self
        on_all_rows.extend(self, data, points, y, noise)
        return self

    def _columns(self, y: Targets, size: int) -> np.ndarray:
        """Targets for a fitted model, with a column for each of its outputs."""
        columns = read_targets(gathered(y), size, multi_output=True).reshape(size, -1)
        if columns.shape[1] != (outputs := len(self._y_train_std)):
            raise ValueError(f"y has {columns.shape[1]} outputs, but the model has {outputs}.")
        return columns

    @atomic
    def attach(self, X: Rows, y: Targets, alpha: float | Numbers | None = None) -> Self:
        """Show a model on landmarks all its training rows again, in their order.

        `leave_one_out` and `log_marginal_likelihood(theta)` need that after `partial_fit`, and in a
        model that was loaded or copied. The rows are checked in one pass. An exact model has them.

        Parameters
        ----------
        X, y
        alpha : float, array-like of shape (n_samples,) or None, default=None
            The known noise of these rows. None means the parameter `alpha`.

        Returns
        -------
        self

        Examples
        --------
        >>> import kernelnb as kn
        >>> X, y = [[1], [2], [3]], [2, 4, 6]
        >>> model = kn.GaussianProcessRegressor(kn.Linear(), alpha=1e-4, rank=1).fit(X[:2], y[:2])
        >>> model.partial_fit(X[2:], y[2:]).attach(X, y).leave_one_out().round(2)
        array([2., 4., 6.])
        """
        self._require_fit()
        if "_sums" in vars(self):
            source = on_landmarks.open_more(self, X)
            noise = exact.read_noise(self.alpha if alpha is None else alpha, source.size)
            on_landmarks.attach(self, source, self._columns(y, source.size), noise)
        return self

    def leave_one_out(self, return_std: bool = False, *, noise: bool = True) -> Any:
        """The prediction of each training row from all the others, at the cost of one fit.

        The kernel's parameters and the normalisation stay those of all the rows, as do any
        landmarks.

        Parameters
        ----------
        return_std : bool, default=False
            Whether to return the standard deviations too.
        noise

        Returns
        -------
        mean : ndarray of shape (n_samples,) or (n_samples, n_outputs)
            As from `predict`.
        std : ndarray of the same shape
            Only with `return_std`.

        Examples
        --------
        >>> import kernelnb as kn
        >>> model = kn.GaussianProcessRegressor(kn.Linear()).fit([[1], [2], [3]], [2, 4, 6])
        >>> model.leave_one_out().round(2)
        array([2., 4., 6.])
        """
        self._require_fit()
        route = on_landmarks if "_sums" in vars(self) else on_all_rows
        means, variances = route.leave_one_out(self, noise)
        mean = self._unscaled(means)
        return (mean, self._std(variances)) if return_std else mean

    def log_marginal_likelihood(
        self, theta: Numbers | None = None, eval_gradient: bool = False, clone_kernel: bool = True
    ) -> Any:
        """The log density of the training targets, under the kernel with these parameters.

        Parameters
        ----------
        theta, eval_gradient, clone_kernel

        Returns
        -------
        value : float
            It is -inf where the kernel matrix cannot be factorised.
        gradient : ndarray of shape (n_parameters,)
            Only with `eval_gradient`.

        Examples
        --------
        >>> import kernelnb as kn
        >>> model = kn.GaussianProcessRegressor(kn.White(), optimizer=None).fit([[0]], [1])
        >>> print(model.log_marginal_likelihood([0.0]).round(3))
        -1.419
        """
        return self._likelihood_at(self._objective, theta, eval_gradient, clone_kernel)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags
