"""Nearest neighbours under the kernel's distance, ‖φ(x) - φ(z)‖."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal, Self, overload

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from kernelnb import checks
from kernelnb.aliases import Gamma, KernelLike, Rows, Targets
from kernelnb.data.forms import Data
from kernelnb.data.partitioned import row_wise
from kernelnb.data.sources import RowSource
from kernelnb.docstrings import documented, entries
from kernelnb.estimators.common import ranking
from kernelnb.estimators.common.base import KernelEstimator, atomic
from kernelnb.estimators.common.targets import read_labels, read_targets
from kernelnb.kernels.rkhs import Anchors
from kernelnb.kernels.validity import is_unproven
from kernelnb.progress import progress
from kernelnb.state import fields


def _check_weights(name: str, value: Any) -> Any:
    return value if callable(value) else checks.one_of("uniform", "distance", None)(name, value)


class _KernelNeighbors(KernelEstimator):
    _saved_state = {"_diagonal": fields.floats("anchors"), **fields.values("n_samples_fit_")}
    _checks = {"n_neighbors": checks.whole(1), "weights": _check_weights}
    n_samples_fit_: int

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Literal["uniform", "distance"]
        | Callable[[np.ndarray], ArrayLike]
        | None = "uniform",
        kernel: KernelLike = "rbf",
        gamma: Gamma = "scale",
        degree: float = 3,
        coef0: float = 0.0,
        verbose: bool | int = False,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.verbose = verbose

    def _keep_rows(self, X: Any) -> int:
        """Keep the training rows, and return their number."""
        self._checked()
        data = self._start_fit(X).data
        self._anchors = Anchors.keep(ranking.for_ranking(self.kernel_), data)
        if self._anchors.kernel is self.kernel_:
            stated = self._training_gram(data).diag()
            self._diagonal = self.kernel_._training_norms(RowSource(data), stated)
        else:
            if is_unproven(self.kernel_):
                self._training_gram(data)  # which checks the formula on these rows
            self._diagonal = self._anchors.kernel._squared_norms(data)
        self.n_samples_fit_ = data.shape[0]
        return data.shape[0]

    def _queries(self, X: Any) -> Data:
        if X is not None:
            return self._read(X)
        if self.kernel_._is_pairwise:
            raise ValueError("A precomputed training matrix is not kept. Pass it as X.")
        return self._anchors.points

    @overload
    def kneighbors(
        self,
        X: Rows | None = None,
        n_neighbors: int | None = None,
        return_distance: Literal[True] = True,
    ) -> tuple[np.ndarray, np.ndarray]: ...

    @overload
    def kneighbors(
        self,
        X: Rows | None = None,
        n_neighbors: int | None = None,
        *,
        return_distance: Literal[False],
    ) -> np.ndarray: ...

    @overload
    def kneighbors(
        self, X: Rows | None = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any: ...

    def kneighbors(
        self, X: Rows | None = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """The distances to each row's nearest training rows, and their indices, nearest first.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame, sequence or None, default=None
            The rows to find neighbours for. None is the training rows, none being its own
            neighbour.
        n_neighbors : int or None, default=None
            How many to find. None is the estimator's `n_neighbors`.
        return_distance : bool, default=True
            Whether to return the distances as well as the indices.

        Returns
        -------
        distances : ndarray of shape (n_samples, n_neighbors)
            Distances in feature space. Only with `return_distance`.
        indices : ndarray of shape (n_samples, n_neighbors)
            The neighbours' places among the training rows.

        Examples
        --------
        >>> import kernelnb as kn
        >>> X, y = [[0], [1], [5]], [0, 1, 2]
        >>> kn.KernelNeighborsRegressor(2, kernel="linear").fit(X, y).kneighbors([[4]])
        (array([[1., 3.]]), array([[2, 1]]))
        """
        check_is_fitted(self)
        wanted = self.n_neighbors if n_neighbors is None else n_neighbors
        count, available = checks.whole(1)("n_neighbors", wanted), self.n_samples_fit_ - (X is None)
        data = self._queries(X)
        if count > available:
            raise ValueError(
                f"Expected n_neighbors <= {available}, the number of rows to choose from "
                f"(n_samples_fit = {self.n_samples_fit_}); got n_neighbors = {count}."
            )
        # Taking off the floor cancels a constant diagonal, which would swamp tiny kernel values.
        floor, gram = self._diagonal.min(), self._anchors.gram(data)
        kernel, offsets = self._anchors.kernel, self._diagonal - floor
        with progress(self.verbose, type(self).__name__, data.shape[0]) as report:
            keys, rows = ranking.search(kernel, gram, offsets, count + (X is None), report)
        if X is None:
            others = rows != np.arange(len(rows))[:, None]
            others[others.all(axis=1), -1] = False  # duplicates have crowded the row itself out
            keys, rows = keys[others].reshape(-1, count), rows[others].reshape(-1, count)
        if not return_distance:
            return rows
        own = self._diagonal if X is None else kernel._squared_norms(data, self._diagonal)
        return ranking.distances(kernel, keys + (own + floor)[:, None]), rows

    def kneighbors_graph(
        self,
        X: Rows | None = None,
        n_neighbors: int | None = None,
        mode: Literal["connectivity", "distance"] = "connectivity",
    ) -> sparse.csr_array:
        """`kneighbors` as a sparse matrix of ones or, if `mode="distance"`, of distances.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame, sequence or None, default=None
            The rows to find neighbours for. None is the training rows, none being its own
            neighbour.
        n_neighbors : int or None, default=None
            How many to find. None is the estimator's `n_neighbors`.
        mode : "connectivity" or "distance", default="connectivity"
            Whether a neighbour's entry is 1 or its distance.

        Returns
        -------
        csr_array of shape (n_samples, n_samples_fit)
            A column for each training row.

        Examples
        --------
        >>> import kernelnb as kn
        >>> X, y = [[0], [1], [5]], [0, 1, 2]
        >>> model = kn.KernelNeighborsRegressor(1, kernel="linear").fit(X, y)
        >>> model.kneighbors_graph(mode="distance").toarray()
        array([[0., 1., 0.],
               [1., 0., 0.],
               [0., 4., 0.]])
        """
        if checks.one_of("connectivity", "distance")("mode", mode) == "distance":
            values, rows = self.kneighbors(X, n_neighbors)
        else:
            rows = self.kneighbors(X, n_neighbors, return_distance=False)
            values = np.ones(rows.shape)
        return self._graph(values, rows)

    def _graph(self, values: np.ndarray, rows: np.ndarray) -> sparse.csr_array:
        starts = np.arange(0, rows.size + 1, rows.shape[1])
        shape = len(rows), self.n_samples_fit_
        return sparse.csr_array((values.ravel(), rows.ravel(), starts), shape=shape)

    def _votes(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Each neighbour's share of its row's vote, and the neighbours."""
        weights = self._checked()["weights"]
        if weights in ("uniform", None):
            rows = self.kneighbors(X, return_distance=False)
            return np.full(rows.shape, 1 / rows.shape[1]), rows
        distances, rows = self.kneighbors(X)
        if callable(weights):
            votes = np.asarray(weights(distances), np.float64)
            if votes.shape != rows.shape or not (np.isfinite(votes).all() and votes.sum(1).all()):
                raise ValueError(
                    "The weights callable must give one finite weight for each distance, "
                    "and not all zero for any row."
                )
        else:  # relative to the nearest; rows at distance 0 share the whole vote
            votes = np.divide(
                distances[:, :1], distances, out=np.ones(rows.shape), where=distances > 0
            )
        return votes / votes.sum(axis=1, keepdims=True), rows


@documented(entries.NEIGHBORS, entries.CLASSIFIER)
class KernelNeighborsClassifier(ClassifierMixin, _KernelNeighbors):
    """A vote among the `n_neighbors` training rows that are nearest in the kernel's feature space.

    Of rows at the same distance, the earlier is nearer.

    Parameters
    ----------
    n_neighbors, weights, kernel, gamma, degree, coef0, verbose

    Attributes
    ----------
    classes_, n_samples_fit_, kernel_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> import kernelnb as kn
    >>> X, y = ["banana", "bandana", "cherry", "sherry"], [0, 0, 1, 1]
    >>> model = kn.KernelNeighborsClassifier(3, kernel=kn.Spectrum(2)).fit(X, y)
    >>> model.predict(["berry"])
    array([1])
    >>> model.predict_proba(["berry"]).round(2)
    array([[0.33, 0.67]])
    """

    _saved_state = {**fields.CLASSES, "_codes": fields.integers("anchors", below="classes")}

    @atomic
    def fit(self, X: Rows, y: Targets) -> Self:
        """Store the training rows and their labels.

        Parameters
        ----------
        X, y

        Returns
        -------
        self
        """
        self.classes_, self._codes = read_labels(y, self._keep_rows(X), fewest_classes=1)
        return self

    @row_wise
    def predict_proba(self, X: Rows) -> np.ndarray:
        """Each class's fraction of the neighbours' vote.

        Parameters
        ----------
        X

        Returns
        -------
        probabilities
        """
        votes, rows = self._votes(X)
        shape = len(rows), len(self.classes_)
        cells = np.arange(shape[0])[:, None] * shape[1] + self._codes[rows]
        return np.bincount(cells.ravel(), votes.ravel(), shape[0] * shape[1]).reshape(shape)

    @row_wise
    def predict(self, X: Rows) -> np.ndarray:
        """The class that gets most of the neighbours' vote; in a tie, the first.

        Parameters
        ----------
        X

        Returns
        -------
        labels
        """
        winners = self.predict_proba(X).argmax(axis=1)
        return self.classes_[winners]


@documented(entries.NEIGHBORS, entries.REGRESSOR)
class KernelNeighborsRegressor(RegressorMixin, _KernelNeighbors):
    """The mean target of the `n_neighbors` training rows nearest in the kernel's feature space.

    Of rows at the same distance, the earlier is nearer.

    Parameters
    ----------
    n_neighbors, weights, kernel, gamma, degree, coef0, verbose

    Attributes
    ----------
    n_samples_fit_, kernel_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> import kernelnb as kn
    >>> X, y = [{"a", "b"}, {"a", "b", "c"}, {"d"}], [1, 2, 10]
    >>> model = kn.KernelNeighborsRegressor(2, kernel=kn.Subset().normalized()).fit(X, y)
    >>> model.predict([{"a", "b"}])
    array([1.5])
    """

    _saved_state = {"_targets": fields.floats("anchors", ...)}

    @atomic
    def fit(self, X: Rows, y: Targets) -> Self:
        """Store the training rows and their targets.

        Parameters
        ----------
        X, y

        Returns
        -------
        self
        """
        self._targets = read_targets(y, self._keep_rows(X), multi_output=True).copy()
        return self

    @row_wise
    def predict(self, X: Rows) -> np.ndarray:
        """The weighted mean of the neighbours' targets.

        Parameters
        ----------
        X

        Returns
        -------
        predictions
        """
        return self._graph(*self._votes(X)) @ self._targets

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
