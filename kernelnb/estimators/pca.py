"""Principal components in a kernel's feature space."""

from __future__ import annotations

from typing import Any, Literal, Self, cast

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils.validation import check_is_fitted

from kernelnb import checks
from kernelnb.aliases import Gamma, KernelLike, Rows, Seed, Targets
from kernelnb.caller import warn
from kernelnb.data.forms import Data, as_matrix
from kernelnb.data.given import Given, as_given
from kernelnb.data.partitioned import row_wise
from kernelnb.data.sources import RowSource
from kernelnb.docstrings import documented, entries
from kernelnb.engine.memory import require_memory
from kernelnb.engine.operators.gram import require_finite
from kernelnb.estimators.common import expansions, precision
from kernelnb.estimators.common.base import Training, atomic
from kernelnb.estimators.common.feature_space import NARROW, FeatureSpace
from kernelnb.estimators.common.landmarks.features import LandmarkFeatures
from kernelnb.estimators.common.targets import random_generator
from kernelnb.estimators.nystroem import FeatureTransformer
from kernelnb.estimators.ridge import KernelRidge
from kernelnb.kernels import resolve, surrogates
from kernelnb.kernels.base import Kernel
from kernelnb.kernels.feature_maps.finite import FeatureWeights
from kernelnb.kernels.rkhs import Anchors, RKHSFunction
from kernelnb.kernels.validity import report_negative_curvature
from kernelnb.kernels.views import plain
from kernelnb.linalg.curvature import CLEAR
from kernelnb.progress import progress
from kernelnb.solvers.eigen import full
from kernelnb.solvers.eigen.on_features import principal_components
from kernelnb.solvers.eigen.routes import eigenpairs
from kernelnb.solvers.landmarks.pca import principal_axes
from kernelnb.state import fields

# As in scikit-learn, an eigenvalue below this share of the largest is 0.
_NEGLIGIBLE: dict[type, float] = {np.float64: 1e-12, np.float32: 2e-7}


@documented(entries.UNSUPERVISED, entries.PAIR_CALLABLE)
class KernelPCA(FeatureTransformer):
    """Principal components in the kernel's feature space.

    It takes the place of `sklearn.decomposition.KernelPCA`. With a `rank`, the components are those
    of the rows' projections onto the landmarks. An eigenvector's largest entry is positive. A
    component whose eigenvalue is negative, or 0 to rounding, is 0 on every row.

    Parameters
    ----------
    n_components : int or None, default=None
        How many components to find. None is all whose eigenvalue is above 0.
    kernel, gamma, degree, coef0, kernel_params
    alpha : float, default=1.0
        The penalty of the ridge regression behind `inverse_transform`.
    fit_inverse_transform : bool, default=False
        Whether to fit that regression. It needs dense rows of numbers.
    eigen_solver : "auto", "dense", "arpack" or "randomized", default="auto"
        "dense" factorises the whole matrix. The others all mean that few components of many rows
        come from an iteration, which does not need the matrix.
    tol : float, default=0
        The angle by which an iterated eigenvector may err. 0 means 2e-8.
    max_iter : int or None, default=None
        The most passes of that iteration. None is 1,000.
    iterated_power : int or "auto", default="auto"
        Has no effect.
    remove_zero_eig : bool, default=False
        Whether to drop the components whose eigenvalue is 0.
    random_state : int, RandomState or None, default=None
        Seeds the choice of landmarks, and the iteration's start, on which the exact answer does not
        depend.
    copy_X : bool, default=True
        Has no effect: the model always has its own copy of the rows.
    n_jobs, rank, verbose

    Attributes
    ----------
    eigenvalues_ : ndarray of shape (n_components,)
        The eigenvalues of the centred kernel matrix, largest first.
    eigenvectors_ : ndarray of shape (n_samples, n_components)
        Its eigenvectors, as columns.
    functions_ : list of RKHSFunction
        The principal axes, orthonormal. A component is one of them less its training mean.
    gamma_ : float
        The value that `gamma` came to, for a named kernel.
    dual_coef_ : ndarray of shape (n_rows, n_features)
        The coefficients of the inverse map. Only with `fit_inverse_transform`.
    X_transformed_fit_ : ndarray of shape (n_rows, n_components)
        The components of the rows that the inverse map rests on. Only with `fit_inverse_transform`.
    X_fit_, landmark_indices_, trace_error_, kernel_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> import kernelnb as kn
    >>> X = [[0, 0], [0, 1], [3, 0], [3, 1], [3, 2]]
    >>> pca = kn.KernelPCA(2, kernel=kn.RBF(0.2), alpha=1e-6, fit_inverse_transform=True)
    >>> pca.fit_transform(X)[:, 0].round(1)
    array([ 0.7,  0.7, -0.4, -0.5, -0.5])
    >>> pca.inverse_transform(pca.transform([[3, 2]])).round(1)
    array([[3., 2.]])
    >>> pca.fit(X).eigenvalues_.round(2)
    array([1.73, 0.56])
    """

    _saved_state = {
        "eigenvalues_": fields.floats("components"),
        "eigenvectors_": fields.floats("rows", "components"),
        "_means": fields.floats("components"),
        "_on_anchors": fields.floats("anchors", "components", optional=True),
        "dual_coef_": fields.floats("sources", "columns", optional=True),
        "_inverse_rows": fields.integers("sources", optional=True, below="rows"),
        **fields.values("gamma_", "_is_single", "_inverse_kernel", "_inverse_primal"),
        **fields.LANDMARKS,
    }
    _callables_take_rows = True
    _checks = {
        "n_components": checks.optional(checks.whole(1)),
        "alpha": checks.nonnegative,
        "fit_inverse_transform": checks.boolean,
        "eigen_solver": checks.one_of("auto", "dense", "arpack", "randomized"),
        "tol": checks.nonnegative,
        "max_iter": checks.optional(checks.whole(1)),
        "iterated_power": checks.optional(checks.whole(0), "auto"),
        "remove_zero_eig": checks.boolean,
        "rank": checks.optional(checks.whole(1)),
    }
    eigenvalues_: np.ndarray
    eigenvectors_: np.ndarray

    def __init__(
        self,
        n_components: int | None = None,
        *,
        kernel: KernelLike = "linear",
        gamma: Gamma = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        alpha: float = 1.0,
        fit_inverse_transform: bool = False,
        eigen_solver: Literal["auto", "dense", "arpack", "randomized"] = "auto",
        tol: float = 0,
        max_iter: int | None = None,
        iterated_power: int | Literal["auto"] = "auto",
        remove_zero_eig: bool = False,
        random_state: Seed = None,
        copy_X: bool = True,
        n_jobs: int | None = None,
        rank: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.alpha = alpha
        self.fit_inverse_transform = fit_inverse_transform
        self.eigen_solver = eigen_solver
        self.tol = tol
        self.max_iter = max_iter
        self.iterated_power = iterated_power
        self.remove_zero_eig = remove_zero_eig
        self.random_state = random_state
        self.copy_X = copy_X
        self.n_jobs = n_jobs
        self.rank = rank
        self.verbose = verbose

    @atomic
    def fit(self, X: Rows, y: Targets | None = None) -> Self:
        """Find the principal axes.

        Parameters
        ----------
        X, y

        Returns
        -------
        self
        """
        parameters = self._checked()
        training = self._start_fit(X, by_blocks=bool(parameters["rank"]))
        source, data, kernel = training.source, training.data, self.kernel_
        if parameters["fit_inverse_transform"]:
            _check_invertible(kernel, _numbers(data))
        self.gamma_: Any = self.gamma
        if isinstance(self.kernel, str):
            settings = self.gamma, self.kernel_params
            self.gamma_ = resolve.resolve_gamma(self.kernel, source, None, *settings)
        self.kernel_ = surrogates.for_centring(kernel, data)
        count = min(parameters["n_components"] or training.size, training.size)
        # Without a seed the start is fixed: the exact answer does not depend on it.
        is_fixed = self.random_state is None and not parameters["rank"]
        random = random_generator(0 if is_fixed else self.random_state)
        solve = self._on_landmarks if parameters["rank"] else self._on_all_rows
        with self._explaining_rounding(source):
            pairs, coefficients, floor = solve(training, count, parameters, random)

        if self._primal is None:
            # Only a precomputed matrix brings its own rounding; other kernels run in float64.
            dtype = self._output_type(data) if kernel._is_pairwise else np.float64
            floor = max(floor, _NEGLIGIBLE[dtype] * pairs.values[0])
        values = np.where(pairs.values > floor, pairs.values, 0.0)
        drops_zeros = parameters["remove_zero_eig"] or parameters["n_components"] is None
        kept = slice(np.count_nonzero(values) if drops_zeros else None)
        signs = full.signs(pairs.vectors[:, kept])
        self.eigenvalues_, self.eigenvectors_ = values[kept], pairs.vectors[:, kept] * signs
        self._means = pairs.means[kept] * signs
        self._on_anchors = None if coefficients is None else coefficients[:, kept] * signs
        if self._primal is not None:
            self._primal = self._primal.combined(
                np.eye(len(self._primal.weights.T), len(signs)) * signs
            )
        self._is_single = self._output_type(data) is np.float32
        if parameters["fit_inverse_transform"]:
            self._fit_inverse(kernel, _numbers(data), parameters)
        return self

    def _on_all_rows(
        self, training: Training, count: int, parameters: dict[str, Any], random: Any
    ) -> tuple[full.Eigenpairs, np.ndarray | None, float]:
        """The eigenpairs, their expansions if not on all rows, and the level of rounding."""
        self._anchors = Anchors.keep(self.kernel_, training.data)
        space = FeatureSpace.of(self.kernel_, training)
        # The whole spectrum of the matrix costs the cube of the rows.
        if space and space.is_narrow(NARROW if parameters["n_components"] else training.size):
            return self._on_features(space, count, parameters), None, 0.0
        gram = self._training_gram(training.data)
        with progress(self.verbose, type(self).__name__) as report:
            pairs = eigenpairs(
                gram,
                count,
                random,
                report,
                is_dense=parameters["eigen_solver"] == "dense",
                tol=parameters["tol"],
                max_iter=parameters["max_iter"],
            )
        floor = full.rounding_level(diagonal := gram.diag(), pairs.values)
        if pairs.values[-1] < -CLEAR * max(pairs.values[0], np.abs(diagonal).max()):
            report_negative_curvature(self.kernel_)
        # Centring takes one dimension away.
        least = pairs.values[: min(training.size - 1, space.width if space else count)]
        if least.min(initial=np.inf) * precision.HARMLESS < floor:
            if space and space.is_worth_trying(diagonal):
                return self._on_features(space, count, parameters), None, 0.0
            precision.check_components(self.kernel_, diagonal, least, floor)
        if not pairs.converged:
            message = "KernelPCA's eigenvectors did not converge. Raise max_iter or tol."
            warn(message, ConvergenceWarning)
        return pairs, None, floor

    def _on_features(
        self, space: FeatureSpace, count: int, parameters: dict[str, Any]
    ) -> full.Eigenpairs:
        size = space.rows.size
        count = count if parameters["n_components"] else min(count, space.width)
        require_memory(32 * size * count, f"Keeping {count:,} components", "Lower n_components.")
        with progress(self.verbose, type(self).__name__):
            roots, model, scores = principal_components(space.design(True), count)
        self._primal, spare = space.functions(model), (0, count - len(roots))
        with np.errstate(over="ignore"):
            values = require_finite(np.pad(roots**2, spare))
        vectors = np.pad(scores / roots, ((0, 0), spare))
        return full.Eigenpairs(values, vectors, np.pad(-model.intercepts * roots, spare))

    def _on_landmarks(
        self, training: Training, count: int, parameters: dict[str, Any], random: Any
    ) -> tuple[full.Eigenpairs, np.ndarray | None, float]:
        """As `_on_all_rows`, from the scatter of the landmarks' features."""
        rank, source = parameters["rank"], training.source
        chosen = LandmarkFeatures(self.kernel_, training, rank, random, verbose=self.verbose)
        self._anchors, self.landmark_indices_, lower = chosen.anchors, chosen.rows, chosen.lower
        self.trace_error_ = chosen.trace_error
        space = FeatureSpace.of(self.kernel_, training)
        if space and space.suits_landmarks(lower, rank):
            self.trace_error_ = 0.0
            pairs = self._on_features(
                space, min(count, rank) if parameters["n_components"] is None else count, parameters
            )
            axes = cast(FeatureWeights, self._primal).weights
            axes = np.pad(axes, ((0, 0), (0, len(pairs.values) - axes.shape[1])))
            return pairs, space.on_rows(axes, chosen.rows) * np.sqrt(pairs.values), 0.0
        size, count = training.size, count if parameters["n_components"] else len(lower)
        require_memory(32 * size * count, f"Keeping {count:,} components", "Lower n_components.")
        with progress(self.verbose, type(self).__name__, size) as report:
            found = principal_axes(chosen.one_pass(), lower, count, report)
        diagonal = np.einsum("ij,ij->i", lower, lower)
        precision.check_components(self.kernel_, diagonal, found.values[: size - 1], found.floor)
        projections = expansions.values(self._anchors, found.coefficients, None, source)
        return *found.eigenpairs(projections), found.floor

    def _fit_inverse(self, kernel: Kernel, data: Data, parameters: dict[str, Any]) -> None:
        if not len(self.eigenvalues_):
            raise ValueError("The kernel sees all rows as equal, so there is nothing to invert.")
        ridge = KernelRidge(parameters["alpha"], kernel=kernel, rank=parameters["rank"])
        ridge.set_params(random_state=self.random_state, verbose=self.verbose)
        self.dual_coef_ = ridge.fit(self._training_scores(), data).dual_coef_
        self._inverse_kernel, self._inverse_primal = kernel, ridge._primal
        self._inverse_rows = getattr(ridge, "landmark_indices_", None)

    @property
    def _scales(self) -> np.ndarray:
        """What gives each component unit length in feature space."""
        roots = np.sqrt(self.eigenvalues_)
        return np.divide(1, roots, out=np.zeros_like(roots), where=roots > 0)

    @property
    def _coefficients(self) -> np.ndarray:
        return (self.eigenvectors_ if self._on_anchors is None else self._on_anchors) * self._scales

    def _training_scores(self) -> np.ndarray:
        return self.eigenvectors_ * np.sqrt(self.eigenvalues_)

    def fit_transform(self, X: Rows, y: Targets | None = None) -> np.ndarray:
        """Fit, and return the training rows' components, which the fit has already found.

        Parameters
        ----------
        X, y

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            In float32 if X is, and otherwise in float64.
        """
        scores = self.fit(X)._training_scores()
        return scores.astype(np.float32) if self._is_single else scores

    @row_wise
    def transform(self, X: Rows) -> np.ndarray:
        """Each row's coordinates along the principal axes, measured from the training mean.

        Parameters
        ----------
        X

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            In float32 if X is, and otherwise in float64.
        """
        source = self._open(X)
        scores = expansions.values(self._anchors, self._coefficients, self._primal, source)
        scores -= self._means * self._scales
        return scores.astype(self._output_type(source.data), copy=False)

    @row_wise
    def inverse_transform(self, X: Rows) -> np.ndarray:
        """Pre-images, by ridge regression from the training rows' components to those rows.

        It needs a fit with `fit_inverse_transform=True`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_components)
            Components, as `transform` gives them.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            Rows that have about these components.
        """
        check_is_fitted(self)
        if "dual_coef_" not in vars(self):
            raise NotFittedError("inverse_transform needs a fit with fit_inverse_transform=True.")
        scores = as_matrix(X)
        if scores.shape[1] != len(self.eigenvalues_):
            raise ValueError(
                f"X has {scores.shape[1]} columns, not the {len(self.eigenvalues_)} components."
            )
        sources = Anchors(self._inverse_kernel, self.X_transformed_fit_)
        primal = vars(self).get("_inverse_primal")
        rows = expansions.values(sources, self.dual_coef_, primal, RowSource(scores))
        return rows.astype(self._output_type(scores), copy=False)

    @property
    def X_fit_(self) -> Data:
        """The training rows or, with `rank`, the landmarks."""
        return as_given(self._anchors.points)

    @property
    def X_transformed_fit_(self) -> np.ndarray:
        scores = self._training_scores()
        return scores if self._inverse_rows is None else scores[self._inverse_rows]

    @property
    def functions_(self) -> list[RKHSFunction]:
        """The principal axes, orthonormal. A component is one of them less its training mean."""
        return self._functions(self._anchors, self._coefficients)

    @property
    def _n_features_out(self) -> int:
        return len(self.eigenvalues_)


def _numbers(data: Data) -> Data:
    return plain(data) if isinstance(data, Given) and len(data.shape) == 2 else data


def _check_invertible(kernel: Kernel, data: Data) -> None:
    if kernel._is_pairwise:
        raise ValueError("Cannot fit_inverse_transform with a precomputed kernel.")
    if sparse.issparse(data):
        raise NotImplementedError("Inverse transform not implemented for sparse matrices!")
    if not isinstance(data, np.ndarray) or data.ndim != 2:
        raise ValueError("fit_inverse_transform needs rows of numbers to map back to.")
