"""The regressor's methods on new rows, which are the same however it was fitted."""

from __future__ import annotations

import copy
import functools
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state

from kernelnb import checks
from kernelnb.aliases import Rows, Seed
from kernelnb.data.partitioned import is_dask, row_wise
from kernelnb.docstrings import documented, entries
from kernelnb.estimators.gaussian_process import exact, predictions
from kernelnb.estimators.gaussian_process.base import GaussianProcess
from kernelnb.estimators.gaussian_process.landmark_trend import LandmarkTrend
from kernelnb.estimators.gaussian_process.slopes import Slopes
from kernelnb.estimators.gaussian_process.spaces import compiled
from kernelnb.estimators.gaussian_process.trend import Predictions, TrendModel
from kernelnb.kernels.base import Kernel
from kernelnb.kernels.rkhs import Anchors
from kernelnb.linalg import dense
from kernelnb.solvers.gaussian_process import posterior


@documented(entries.REGRESSOR, entries.GAUSSIAN_PROCESS)
class Predictor(GaussianProcess):
    """It rests on `_anchors`, a factor and coefficients, and each output's shift and scale."""

    L_: np.ndarray
    alpha_: np.ndarray
    _y_train_mean: np.ndarray
    _y_train_std: np.ndarray
    y_train_: np.ndarray
    _noise: np.ndarray
    # Whether large terms are kept as features, and then the model that does so.
    _has_trend = False
    _trend_cache: TrendModel | None = None

    def _trend(self) -> TrendModel:
        if self._trend_cache is None:
            self._trend_cache = TrendModel(self._anchors, self.y_train_, self._noise)
        return self._trend_cache

    def _forget_trend(self) -> None:
        self._forget("_has_trend", "_trend_cache")

    def _apart(self) -> Predictions | None:
        """The posterior, if it keeps a trend as features."""
        if self._rotation is not None:
            return LandmarkTrend(self)
        return self._trend() if self._has_trend else None

    def _posterior(self) -> posterior.Posterior:
        self._require_expansion()
        coefficients = self.alpha_.reshape(-1, len(self._y_train_std))
        if self._has_trend:
            with exact.explaining(self, self._anchors.kernel, self._anchors.points):
                posterior.check_rounding(self.L_, self.y_train_, coefficients)
        return posterior.Posterior(self.L_, coefficients)

    def predict(
        self, X: Rows, return_std: bool = False, return_cov: bool = False, *, noise: bool = True
    ) -> Any:
        """The mean at each row, and on request its spread.

        Parameters
        ----------
        X
        return_std : bool, default=False
            Whether to return the standard deviations too.
        return_cov : bool, default=False
            Whether to return the covariance between the rows too.
        noise

        Returns
        -------
        mean : ndarray of shape (n_samples,) or (n_samples, n_outputs)
            It has columns if there are several outputs.
        std : ndarray of the same shape
            Only with `return_std`.
        cov : ndarray of shape (n_samples, n_samples) or (n_samples, n_samples, n_outputs)
            Only with `return_cov`.
        """
        if return_std and return_cov:
            raise RuntimeError("At most one of return_std or return_cov can be requested.")
        if "kernel_" not in vars(self):
            return self._prior(X)._spread(X, return_std, return_cov, noise)
        return self._spread(X, return_std, return_cov, noise)

    def _spread(self, X: Any, return_std: bool, return_cov: bool, noise: bool) -> Any:
        if not (return_std or return_cov):
            return self._mean(X)
        if return_std and is_dask(X):
            both = self._with_noisy_std(X) if noise else self._with_quiet_std(X)
            return both[:, 0], both[:, 1]
        data = self._open(X).data if return_std else self._read(X)
        if trend := self._apart():
            means, spread = (trend.marginals if return_std else trend.joint)(data, noise)
        else:
            route = predictions.marginals if return_std else predictions.joint
            means, spread = route(self._anchors, self._posterior(), data, noise)
        return self._unscaled(means), (self._std(spread) if return_std else self._cov(spread))

    @row_wise
    def _with_noisy_std(self, X: Any) -> np.ndarray:
        return np.stack(self._spread(X, True, False, noise=True), axis=1)

    @row_wise
    def _with_quiet_std(self, X: Any) -> np.ndarray:
        return np.stack(self._spread(X, True, False, noise=False), axis=1)

    @row_wise
    def _mean(self, X: Any) -> np.ndarray:
        if trend := self._apart():
            return self._unscaled(self._by_blocks(trend.means, X))
        weights = self._posterior().coefficients
        return self._unscaled(self._by_blocks(lambda rows: self._anchors.combine(rows, weights), X))

    def _prior(self, X: Any) -> Self:
        """A copy that is conditioned on no rows, and reads rows like these."""
        prior, outputs = copy.copy(self), self._checked()["n_targets"] or 1
        data = prior._start(X).data
        # A scale such as "median" must not be taken from the rows that are to be predicted.
        kernel = self.kernel if isinstance(self.kernel, Kernel) else compiled(prior.kernel_)
        prior._anchors = Anchors.keep(kernel, data, np.arange(0))
        prior.L_, prior.alpha_ = np.zeros((0, 0)), np.zeros((0, outputs))
        prior._y_train_mean, prior._y_train_std = np.zeros(outputs), np.ones(outputs)
        return prior

    def _unscaled(self, means: np.ndarray) -> np.ndarray:
        return _squeezed(means * self._y_train_std + self._y_train_mean)

    def _std(self, variances: np.ndarray) -> np.ndarray:
        return _squeezed(np.sqrt(variances)[:, None] * self._y_train_std)

    def _cov(self, covariance: np.ndarray) -> np.ndarray:
        return _squeezed(covariance[:, :, None] * self._y_train_std**2)

    def predict_gradient(self, X: Rows, return_std: bool = False, *, noise: bool = True) -> Any:
        """The derivatives of `predict` by each column of X, which must hold numbers.

        Parameters
        ----------
        X
        return_std : bool, default=False
            Whether to return those of the standard deviation too.
        noise

        Returns
        -------
        mean : ndarray of shape (n_samples, n_features) or (n_samples, n_features, n_outputs)
            The gradient of the mean at each row.
        std : ndarray of the same shape
            Only with `return_std`. It is 0 where the standard deviation is.

        Examples
        --------
        >>> import kernelnb as kn
        >>> model = kn.GaussianProcessRegressor(kn.Linear()).fit([[1, 0], [0, 1]], [2, -3])
        >>> model.predict_gradient([[5, 5]]).round(2)
        array([[ 2., -3.]])
        """
        self._require_fit()
        slopes = Slopes(self._anchors, self._posterior(), self._read(X))
        mean = _squeezed(slopes.of_means() * self._y_train_std)
        if not return_std:
            return mean
        return mean, _squeezed(slopes.of_std(noise)[..., None] * self._y_train_std)

    def sample_y(
        self, X: Rows, n_samples: int = 1, random_state: Seed = 0, *, noise: bool = True
    ) -> np.ndarray:
        """Functions drawn from the process, at the rows of X.

        Parameters
        ----------
        X
        n_samples : int, default=1
            How many to draw.
        random_state : int, RandomState or None, default=0
            Seeds the draws.
        noise

        Returns
        -------
        ndarray of shape (len(X), n_samples) or (len(X), n_outputs, n_samples)
            The values of each draw.

        Examples
        --------
        >>> import kernelnb as kn
        >>> kn.GaussianProcessRegressor(kn.RBF()).sample_y([[0], [1], [2]], 5).shape
        (3, 5)
        """
        count, generator = checks.whole(0)("n_samples", n_samples), check_random_state(random_state)
        mean, cov = self.predict(X, return_cov=True, noise=noise)
        means, covs = mean.reshape(len(mean), -1), cov.reshape(len(mean), len(mean), -1)
        # Its check would warn of the negative eigenvalues that rounding leaves.
        draw = functools.partial(generator.multivariate_normal, size=count, check_valid="ignore")
        draws = [dense.interruptible(draw, m, covs[..., j]).T for j, m in enumerate(means.T)]
        return draws[0] if mean.ndim == 1 else np.stack(draws, axis=1)


def _squeezed(values: np.ndarray) -> np.ndarray:
    """Without the axis of outputs, if there is only one."""
    return values[..., 0] if values.shape[-1] == 1 else values
