"""Fisher's discriminant in a kernel's feature space."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from scipy import special
from sklearn.base import ClassifierMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning

from kernelnb import checks
from kernelnb.aliases import Gamma, KernelLike, Numbers, Rows, Targets, Weights
from kernelnb.caller import warn
from kernelnb.data.partitioned import row_wise
from kernelnb.data.sources import RowSource
from kernelnb.docstrings import documented, entries
from kernelnb.engine.operators.caching import for_reuse
from kernelnb.engine.operators.gram import Gram
from kernelnb.engine.operators.wrappers import select
from kernelnb.estimators.common import expansions, precision
from kernelnb.estimators.common.base import KernelEstimator, Training, atomic
from kernelnb.estimators.common.feature_space import FeatureSpace, solve_exactly
from kernelnb.estimators.common.targets import counted, read_labels
from kernelnb.kernels import surrogates
from kernelnb.kernels.rkhs import Anchors, RKHSFunction
from kernelnb.progress import Report, progress
from kernelnb.solvers.results import Settings
from kernelnb.solvers.ridge.exact import solve_ridge
from kernelnb.solvers.ridge.fisher import Discriminants, contrasts, discriminants
from kernelnb.solvers.ridge.on_features import solve_feature_ridge
from kernelnb.state import fields


@documented(entries.CLASSIFIER)
class KernelDiscriminantAnalysis(
    ClassNamePrefixFeaturesOutMixin, ClassifierMixin, TransformerMixin, KernelEstimator
):
    """Fisher's discriminant in the kernel's feature space, as a classifier and a transformer.

    It finds the directions w that maximise wᵀ S_between w / (wᵀ S_within w + `alpha` ‖w‖²), each
    with unit penalised variance within classes. Predictions use them all, and treat the classes as
    Gaussians with that covariance.

    Parameters
    ----------
    n_components : int or None, default=None
        How many directions `transform` gives, at most one fewer than the classes. None is all.
    alpha : float, default=1.0
        The penalty, above 0.
    kernel, gamma, degree, coef0
    priors : array-like of shape (n_classes,) or None, default=None
        The classes' odds, each above 0. None is their fractions of the data.
    verbose

    Attributes
    ----------
    dual_coef_ : ndarray of shape (n_rows, n_directions)
        The coefficient of each training row of positive weight in each direction.
    centroids_ : ndarray of shape (n_classes, n_directions)
        Each class's mean along the directions.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        Each component's fraction of the scatter between classes.
    priors_ : ndarray of shape (n_classes,)
        The classes' probabilities before a row is seen.
    functions_ : list of RKHSFunction
        The discriminants. A column of `transform` is one of them less its training mean.
    classes_, kernel_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> import kernelnb as kn
    >>> X, y = [[-2], [-1], [0], [1], [2]], ["out", "in", "in", "in", "out"]
    >>> model = kn.KernelDiscriminantAnalysis(gamma=1).fit(X, y)
    >>> model.transform(X).shape
    (5, 1)
    >>> model.predict([[0.5], [2.2]]).tolist()
    ['in', 'out']
    >>> model.predict_proba([[0.5]]).round(2)
    array([[0.94, 0.06]])
    >>> model.predict_log_proba([[0.5]]).round(1)
    array([[-0.1, -2.7]])
    >>> model.decision_function([[0.5]]).round(1)
    array([-2.7])
    """

    _saved_state = {
        **fields.CLASSES,
        "dual_coef_": fields.floats("anchors", "components"),
        "centroids_": fields.floats("classes", "components"),
        "_means": fields.floats("components"),
        "priors_": fields.floats("classes"),
        **fields.values("explained_variance_ratio_", "_n_features_out"),
    }
    _checks = {
        "n_components": checks.optional(checks.whole(1)),
        "alpha": checks.positive,
        "priors": checks.optional(checks.each(checks.positive)),
    }
    dual_coef_: np.ndarray
    explained_variance_ratio_: np.ndarray
    priors_: np.ndarray

    def __init__(
        self,
        n_components: int | None = None,
        *,
        alpha: float = 1.0,
        kernel: KernelLike = "rbf",
        gamma: Gamma = "scale",
        degree: float = 3,
        coef0: float = 0.0,
        priors: Numbers | None = None,
        verbose: bool | int = False,
    ) -> None:
        self.n_components = n_components
        self.alpha = alpha
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.priors = priors
        self.verbose = verbose

    @atomic
    def fit(self, X: Rows, y: Targets, sample_weight: Weights = None) -> Self:
        """Find the directions, and the classes' means along them.

        Parameters
        ----------
        X, y, sample_weight

        Returns
        -------
        self
        """
        parameters = self._checked()
        wanted, priors = parameters["n_components"], parameters["priors"]
        source, given_weights = self._start_fit(X, sample_weight)
        data = source.data
        self.classes_, codes = read_labels(y, data.shape[0], given_weights)
        count, (rows, weights) = len(self.classes_), counted(given_weights, len(codes))
        if wanted and wanted >= count:
            raise checks.refuse("n_components", wanted, f"below the number of classes, {count}")
        if priors is not None and len(priors) != count:
            raise checks.refuse(
                "priors", priors.tolist(), f"one number for each of {count} classes"
            )
        codes = codes[rows]
        self.kernel_ = surrogates.for_centring(self.kernel_, data)
        alpha, title = parameters["alpha"], type(self).__name__
        space = FeatureSpace.of(self.kernel_, Training(RowSource(data[rows]), weights))
        with (
            self._explaining_rounding(source, given_weights),
            progress(self.verbose, title) as report,
        ):
            coefficients, found = solve_exactly(
                space,
                alpha,
                lambda space: self._on_features(space, codes, alpha),
                lambda tolerance: _on_matrix(
                    select(self._training_gram(data), rows),
                    codes,
                    weights,
                    alpha,
                    report,
                    tolerance,
                ),
            )

        # Directions that the data does not have are 0, so that the output's width is as asked.
        self._n_features_out = wanted or max(len(found.means), 1)
        spare = (0, max(self._n_features_out - len(found.means), 0))
        self._anchors = Anchors.keep(self.kernel_, data, rows)
        axes = np.pad(found.axes, ((0, 0), spare))
        self.dual_coef_ = coefficients @ axes
        if self._primal is not None:
            self._primal = self._primal.combined(axes)
        self.centroids_ = np.pad(found.centroids, ((0, 0), spare))
        self._means = np.pad(found.means, spare)
        masses = np.bincount(codes, weights)
        scatter = masses @ self.centroids_**2
        self.explained_variance_ratio_ = scatter[: self._n_features_out] / (scatter.sum() or 1.0)
        self.priors_ = masses / masses.sum() if priors is None else priors / priors.sum()
        return self

    def _on_features(
        self, space: FeatureSpace, codes: np.ndarray, alpha: float
    ) -> tuple[np.ndarray, Discriminants]:
        targets = contrasts(np.bincount(codes, space.weights))[codes]
        model, coefficients, values = solve_feature_ridge(space.design(True), targets, alpha)
        self._primal, penalties = space.functions(model), alpha * model.weights.T @ model.weights
        values -= model.intercepts
        return coefficients, discriminants(values, penalties, codes, space.weights, 0.0)

    def _project(self, X: Any) -> np.ndarray:
        rows = RowSource(self._read(X))
        return expansions.values(self._anchors, self.dual_coef_, self._primal, rows) - self._means

    def _scores(self, X: Any) -> np.ndarray:
        """Each class's log-probability, up to a term that all classes share."""
        products = np.einsum("ij,kj->ik", self._project(X), self.centroids_)
        return products - np.square(self.centroids_).sum(axis=1) / 2 + np.log(self.priors_)

    @row_wise
    def transform(self, X: Rows) -> np.ndarray:
        """The discriminants' values, which have mean 0 on the training data.

        Parameters
        ----------
        X

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            A column for each direction, the most discriminating first.
        """
        return self._project(X)[:, : self._n_features_out]

    @row_wise
    def decision_function(self, X: Rows) -> np.ndarray:
        """The log-odds of the second of two classes, or a column of scores for each of more.

        Parameters
        ----------
        X

        Returns
        -------
        scores
        """
        scores = self._scores(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    @row_wise
    def predict(self, X: Rows) -> np.ndarray:
        """The most probable class of each row.

        Parameters
        ----------
        X

        Returns
        -------
        labels
        """
        best = self._scores(X).argmax(axis=1)
        return self.classes_[best]

    @row_wise
    def predict_proba(self, X: Rows) -> np.ndarray:
        """The probability of each class, for each row.

        Parameters
        ----------
        X

        Returns
        -------
        probabilities
        """
        return special.softmax(self._scores(X), axis=1)

    @row_wise
    def predict_log_proba(self, X: Rows) -> np.ndarray:
        """The logarithm of `predict_proba`, finite even where that rounds to 0.

        Parameters
        ----------
        X

        Returns
        -------
        log_probabilities
        """
        return special.log_softmax(self._scores(X), axis=1)

    @property
    def functions_(self) -> list[RKHSFunction]:
        """The discriminants. A column of `transform` is one of them less its training mean."""
        coefficients = self.dual_coef_[:, : self._n_features_out]
        return self._functions(self._anchors, coefficients)


def _on_matrix(
    gram: Gram,
    codes: np.ndarray,
    weights: np.ndarray,
    alpha: float,
    report: Report,
    tolerance: float,
) -> tuple[np.ndarray, Discriminants]:
    """The ridge functions' coefficients, and the discriminants in their span."""
    gram = for_reuse(gram)
    targets = contrasts(np.bincount(codes, weights))[codes]
    fit = solve_ridge(gram, targets, weights, alpha, True, Settings(report=report))
    precision.check_ridge(gram, targets, weights, alpha, fit, tolerance)
    if not fit.converged:
        message = "The discriminants did not converge. Raise alpha, or scale the data."
        warn(message, ConvergenceWarning)
    values = gram.matvec(fit.coefficients)
    penalties = alpha * fit.coefficients.T @ (values - np.average(values, 0, weights))
    noise = precision.rounding(gram.diag(), weights) / alpha
    return fit.coefficients, discriminants(values, penalties, codes, weights, noise)
