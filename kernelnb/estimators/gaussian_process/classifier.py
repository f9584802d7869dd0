"""Gaussian process classification."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import ClassifierMixin

from kernelnb import checks
from kernelnb.aliases import Numbers, Rows, Seed, Targets
from kernelnb.data.forms import Reads
from kernelnb.data.partitioned import gathered, row_wise
from kernelnb.docstrings import documented, entries
from kernelnb.estimators.common.base import atomic, available_if
from kernelnb.estimators.common.targets import read_labels
from kernelnb.estimators.gaussian_process import multiclass
from kernelnb.estimators.gaussian_process.binary import BinaryProcess
from kernelnb.estimators.gaussian_process.spaces import space_of
from kernelnb.kernels.exchange.translate import is_sklearn_kernel
from kernelnb.kernels.rkhs import RKHSFunction
from kernelnb.progress import progress
from kernelnb.state import fields


@documented(entries.CLASSIFIER, entries.GAUSSIAN_PROCESS)
class GaussianProcessClassifier(ClassifierMixin, BinaryProcess):
    """Classification whose log-odds are a Gaussian process, by Laplace's approximation.

    It takes the place of `sklearn.gaussian_process.GaussianProcessClassifier`.

    Parameters
    ----------
    kernel : Kernel, kernel of sklearn.gaussian_process or None, default=None
        The covariance, with the parameters at which the search starts. None is scikit-learn's RBF,
        with its length scale fixed at 1.
    optimizer, n_restarts_optimizer
    max_iter_predict : int, default=100
        The most iterations of Newton's method in one search for the posterior's mode.
    warm_start : bool, default=False
        Whether a refit starts from the last fit's mode. Within a fit, each search always does.
    copy_X_train, random_state
    multi_class : "one_vs_rest" or "one_vs_one", default="one_vs_rest"
        Whether more than two classes get a process for each class, or for each pair. Each process
        learns its own kernel. Pairs give no probabilities.
    n_jobs, rank, verbose

    Attributes
    ----------
    kernel_ : Kernel, kernel of sklearn.gaussian_process or tuple
        The kernel with the parameters that were found, of the kind that was given. More than two
        classes have several: in a `CompoundKernel`, or ours in a tuple.
    log_marginal_likelihood_value_ : float
        The approximate log marginal likelihood, or its mean over several processes.
    n_classes_ : int
        The number of classes.
    estimators_ : list of GaussianProcessClassifier
        The model of each class or pair, or for two classes the model itself. Only those have
        `X_train_`, `y_train_`, `pi_`, `W_sr_`, `L_` and the landmarks' attributes.
    functions_ : list of RKHSFunction
        The mean of the log-odds, for each of `estimators_`.
    base_estimator_ : GaussianProcessClassifier
        The model itself, for programs that look there for the other attributes.
    X_train_ : array-like
        The training rows, or with `rank` the landmarks.
    y_train_ : ndarray of shape (n_samples,)
        1 for each training row of the second class, and 0 for the first.
    pi_ : ndarray of shape (n_samples,)
        Each row's probability of the second class, at the mode.
    W_sr_ : ndarray of shape (n_samples,)
        √(π (1 - π)), the diagonal of W^½.
    L_ : ndarray of shape (n_samples, n_samples)
        The lower Cholesky factor of I + W^½ K W^½. Not on landmarks.
    classes_, landmark_indices_, trace_error_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> import numpy as np
    >>> import kernelnb as kn
    >>> X = np.random.default_rng(0).normal(size=(100, 2))
    >>> y = np.where(X[:, 0] ** 2 + 0.3 * X[:, 1] > 1, "out", "in")
    >>> model = kn.GaussianProcessClassifier(10 * kn.RBF(), optimizer=None).fit(X, y)
    >>> model.predict([[0, 0], [2, 0]]).tolist()
    ['in', 'out']
    >>> model.predict_proba([[0, 0]]).round(1)
    array([[1., 0.]])
    >>> mean, variance = model.latent_mean_and_variance([[9, 9]])
    >>> variance.round(1)
    array([10.])
    >>> bool(model.log_marginal_likelihood() > model.log_marginal_likelihood([0.0, 0.0]))
    True
    """

    _saved_state = fields.CLASSES | fields.values("_estimators", "_by_pairs")
    _checks = BinaryProcess._checks | {
        "warm_start": checks.boolean,
        "multi_class": checks.one_of("one_vs_rest", "one_vs_one"),
    }
    classes_: np.ndarray
    _by_pairs: bool

    def __init__(
        self,
        kernel: Any = None,
        *,
        optimizer: Literal["fmin_l_bfgs_b"] | Callable[..., Any] | None = "fmin_l_bfgs_b",
        n_restarts_optimizer: int = 0,
        max_iter_predict: int = 100,
        warm_start: bool = False,
        copy_X_train: bool = True,
        random_state: Seed = None,
        multi_class: Literal["one_vs_rest", "one_vs_one"] = "one_vs_rest",
        n_jobs: int | None = None,
        rank: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self.kernel = kernel
        self.optimizer = optimizer
        self.n_restarts_optimizer = n_restarts_optimizer
        self.max_iter_predict = max_iter_predict
        self.warm_start = warm_start
        self.copy_X_train = copy_X_train
        self.random_state = random_state
        self.multi_class = multi_class
        self.n_jobs = n_jobs
        self.rank = rank
        self.verbose = verbose

    def _default_kernel(self) -> Any:
        from sklearn.gaussian_process import kernels

        return kernels.ConstantKernel(1.0, "fixed") * kernels.RBF(1.0, "fixed")

    @property
    def estimators_(self) -> list[Self]:
        self._require_fit()
        return vars(self).get("_estimators", [self])

    @property
    def _reads(self) -> Reads:
        return self.estimators_[0]._anchors.kernel.reads

    @property
    def functions_(self) -> list[RKHSFunction]:
        for process in (processes := self.estimators_):
            process._require_expansion()
        return [self._functions(p._anchors, p._coefficients[:, None])[0] for p in processes]

    @property
    def n_classes_(self) -> int:
        self._require_fit()
        return len(self.classes_)

    @property
    def base_estimator_(self) -> Self:
        self._require_fit()
        return self

    @atomic
    def fit(self, X: Rows, y: Targets) -> Self:
        """Choose the kernel's parameters, and find the posterior's mode.

        Parameters
        ----------
        X, y

        Returns
        -------
        self
        """
        given = self._checked()
        if is_sklearn_kernel(self.kernel) and type(self.kernel) is _compound():
            raise ValueError("kernel cannot be a CompoundKernel. Pass one kernel for all classes.")
        is_warm = given["warm_start"] and "kernel_" in vars(self)
        earlier = [each._latent for each in self.estimators_] if is_warm else []
        source = self._start(X, by_blocks=given["rank"] is not None).source
        classes, codes = read_labels(gathered(y), source.size)
        by_pairs, count = given["multi_class"] == "one_vs_one", len(classes)
        tasks = multiclass.tasks(codes, count, by_pairs)
        self._require_room([source.size if rows is None else len(rows) for rows, _ in tasks])
        self._keep_constant_diagonal(source)
        processes = [self] if count == 2 else [self._part() for _ in tasks]
        with progress(self.verbose, "Gaussian process", len(tasks)) as report:
            for n, (process, (rows, code)) in enumerate(zip(processes, tasks, strict=True)):
                process.classes_ = np.arange(2)
                process._fit_binary(
                    source,
                    rows,
                    (codes if rows is None else codes[rows]) == code,
                    earlier[n] if n < len(earlier) else None,
                    lambda done, n=n, **figures: report(n + done, **figures),
                )
        self.classes_ = classes
        if count > 2:
            self.kernel_ = _together(processes)
            self._estimators, self._by_pairs = processes, by_pairs
            values = [each.log_marginal_likelihood_value_ for each in processes]
            self.log_marginal_likelihood_value_ = float(np.mean(values))
        return self

    def attach(self, X: Rows, y: Targets) -> Self:
        """Show a model on landmarks all its training rows again, in their order.

        `log_marginal_likelihood(theta)` needs that in a model that was loaded or copied. The rows
        are checked. An exact model has them.

        Parameters
        ----------
        X, y

        Returns
        -------
        self

        Examples
        --------
        >>> import copy
        >>> import kernelnb as kn
        >>> X, y = [[0], [1], [2], [3]], [0, 0, 1, 1]
        >>> model = kn.GaussianProcessClassifier(kn.RBF(), optimizer=None, rank=2).fit(X, y)
        >>> bool(copy.deepcopy(model).attach(X, y).log_marginal_likelihood([0.0]) < 0)
        True
        """
        processes, source = self.estimators_, self._open(X)
        classes, codes = read_labels(gathered(y), source.size)
        if not np.array_equal(classes, self.classes_):
            raise ValueError(f"y has the classes {classes}, but the model has {self.classes_}.")
        tasks = multiclass.tasks(codes, len(classes), len(classes) > 2 and self._by_pairs)
        for process, (rows, code) in zip(processes, tasks, strict=True):
            process._attach(source, rows, (codes if rows is None else codes[rows]) == code)
        return self

    def _part(self) -> Self:
        """A model at the same start of its fit. A copy would share what a pipeline has attached."""
        part, shared = object.__new__(type(self)), self._attribute_by_key.values()
        part.__dict__.update(self.get_params(deep=False))
        part.__dict__.update({name: vars(self)[name] for name in shared if name in vars(self)})
        return part

    def _has_variances(self) -> bool:
        """A precomputed matrix has no k(x, x) for new rows, unless its diagonal is constant."""
        is_known = "_variance" in vars(self) or "kernel_" not in vars(self)
        return is_known or not self.__sklearn_tags__().input_tags.pairwise

    @row_wise
    def _both_moments(self, X: Rows) -> np.ndarray:
        return self._by_blocks(lambda data: np.column_stack(self._latent_moments(data)), X)

    @row_wise
    def predict(self, X: Rows) -> np.ndarray:
        """The most probable class of each row, or the one that wins most pairs.

        Parameters
        ----------
        X

        Returns
        -------
        labels
        """
        winners = self._by_blocks(lambda data: multiclass.winners(self, data), X)
        return self.classes_[winners]

    @available_if(_has_variances)
    @row_wise
    def predict_proba(self, X: Rows) -> np.ndarray:
        """The probability of each class for each row, given the doubt about the log-odds.

        Parameters
        ----------
        X

        Returns
        -------
        probabilities
        """
        return self._by_blocks(lambda data: multiclass.probabilities(self, data), X)

    @available_if(_has_variances)
    def latent_mean_and_variance(self, X: Rows) -> tuple[np.ndarray, np.ndarray]:
        """The posterior of the log-odds of the second of two classes.

        Parameters
        ----------
        X

        Returns
        -------
        latent_mean : ndarray of shape (n_samples,)
            Its mean at each row.
        latent_var : ndarray of shape (n_samples,)
            Its variance, with any white noise of the kernel.
        """
        if self.n_classes_ > 2:
            raise ValueError(
                "Returning the mean and variance of the latent function f is only supported for "
                f"binary classification, and there are {self.n_classes_} classes. Ask one of "
                "estimators_."
            )
        both = self._both_moments(X)
        return both[:, 0], both[:, 1]

    def log_marginal_likelihood(
        self, theta: Numbers | None = None, eval_gradient: bool = False, clone_kernel: bool = True
    ) -> Any:
        """The approximate log probability of the training labels, under these parameters.

        Several processes give their mean. `theta` then has the parameters that all of them share,
        or those of each in turn.

        Parameters
        ----------
        theta, eval_gradient, clone_kernel

        Returns
        -------
        value : float
            It is -inf where the kernel matrix cannot be factorised.
        gradient : ndarray of shape (n_parameters,)
            Only with `eval_gradient`.
        """
        if theta is None or self.n_classes_ == 2:
            return self._likelihood_at(self._objective, theta, eval_gradient, clone_kernel)
        count, width = len(self.estimators_), len(space_of(self.estimators_[0].kernel_).theta)
        given = np.asarray(theta, np.float64)
        if given.shape not in ((width,), (count * width,)):
            raise ValueError(
                f"Shape of theta must be either {width} or {count * width}; got {given.shape}."
            )
        found = [
            process.log_marginal_likelihood(own, eval_gradient, clone_kernel)
            for process, own in zip(self.estimators_, np.resize(given, (count, width)), strict=True)
        ]
        if not clone_kernel:
            self.kernel_ = _together(self.estimators_)
        if not eval_gradient:
            return float(np.mean(found))
        values, gradients = map(np.array, zip(*found, strict=True))
        is_shared = given.size == width
        return float(values.mean()), (gradients.sum(0) if is_shared else gradients.ravel()) / count


def _compound() -> Any:
    from sklearn.gaussian_process.kernels import CompoundKernel

    return CompoundKernel


def _together(processes: list[Any]) -> Any:
    kernels = [each.kernel_ for each in processes]
    return _compound()(kernels) if is_sklearn_kernel(kernels[0]) else tuple(kernels)
