"""Explicit features whose dot products approximate a kernel."""

from __future__ import annotations

import contextlib
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state

from kernelnb import checks
from kernelnb.aliases import Gamma, KernelLike, Rows, Seed, Targets
from kernelnb.caller import warn
from kernelnb.data.forms import Data
from kernelnb.data.given import as_given
from kernelnb.data.partitioned import row_wise
from kernelnb.data.sources import RowSource
from kernelnb.docstrings import documented, entries
from kernelnb.engine import threads
from kernelnb.engine.memory import require_memory
from kernelnb.engine.symbols import Dot
from kernelnb.estimators.common import expansions, precision
from kernelnb.estimators.common.base import KernelEstimator, Training, atomic
from kernelnb.estimators.common.landmarks.features import LandmarkFeatures
from kernelnb.estimators.common.targets import random_generator
from kernelnb.exceptions import IndefiniteKernelError
from kernelnb.kernels.feature_maps.finite import FeatureWeights, finite_map
from kernelnb.kernels.rkhs import Anchors, RKHSFunction
from kernelnb.linalg import bases, dense, triangular
from kernelnb.linalg.many_outputs import multiply_into
from kernelnb.solvers.eigen.full import descending_eigh
from kernelnb.state import fields

_VALUES_AT_ONCE, _MOST_FEATURE_VALUES = 1 << 20, 1 << 25
# Kernel values hold a direction to a few digits if it has this share of the largest one's square.
_RESOLVED = 1e-10


class FeatureTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, KernelEstimator):
    """A transformer that computes in float64, and answers float32 input in float32."""

    @staticmethod
    def _output_type(data: Data) -> type:
        return np.float32 if getattr(data, "dtype", None) == np.float32 else np.float64

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _pivoted_map(chosen: LandmarkFeatures, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The landmarks and L⁻¹. If fewer span the data, others make up the number, with features 0."""
    rows, lower = chosen.rows, chosen.lower
    rank, inverse = len(rows), np.zeros((count, count))
    np.fill_diagonal(inverse[:rank], 1.0)

    def invert(part: slice) -> None:
        rest = slice(part.start, rank)
        triangular.solve_lower(lower[rest, rest], inverse[rest, part])

    threads.run(invert, threads.spans(rank, 128))
    spare = np.delete(np.arange(count), rows[rows < count])[: count - rank]
    return np.concatenate([rows, spare]), inverse


@documented(entries.UNSUPERVISED, entries.PAIR_CALLABLE)
class Nystroem(FeatureTransformer):
    """Projects φ(x) onto the span of `n_components` training rows, the landmarks.

    The features' dot products approximate the kernel. It takes the place of
    `sklearn.kernel_approximation.Nystroem`.

    Parameters
    ----------
    kernel
    n_components : int, default=100
        The number of landmarks, and so of features. It is cut to the number of rows.
    gamma
    coef0 : float or None, default=None
        The constant term of the "poly" and "sigmoid" kernels. None is 1.
    degree : float or None, default=None
        The power of the "poly" kernel. None is 3.
    kernel_params
    landmarks : "pivoted" or "uniform", default="pivoted"
        "pivoted" draws each landmark in proportion to what the earlier ones leave unexplained;
        "uniform" draws those that scikit-learn does. A kernel that is not positive semidefinite
        gets uniform ones in either case.
    random_state : int, RandomState or None, default=None
        Seeds the choice of landmarks.
    n_jobs, verbose

    Attributes
    ----------
    components_ : array-like
        The landmarks.
    component_indices_, landmark_indices_ : ndarray of shape (n_components,)
        Which training rows they are.
    normalization_ : ndarray of shape (n_components, n_components)
        The features are `kernel_(X, components_) @ normalization_.T`.
    trace_error_ : float
        The fraction of the kernel matrix's trace that the features miss.
    functions_ : list of RKHSFunction
        One function for each feature. Those that are not 0 are orthonormal.
    kernel_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> import numpy as np
    >>> import kernelnb as kn
    >>> X, kernel = np.linspace(0, 3, 100)[:, None], kn.RBF(1)
    >>> features = kn.Nystroem(kernel, 15, random_state=0).fit_transform(X)
    >>> np.allclose(features @ features.T, kernel(X), atol=1e-4)
    True
    >>> kn.Nystroem(kernel, 5, random_state=0).fit(X).transform([[0.5]]).shape
    (1, 5)
    """

    _saved_state = {
        "normalization_": fields.floats("anchors", "anchors"),
        "component_indices_": fields.integers("anchors"),
        **fields.values("trace_error_"),
    }
    _callables_take_rows = True
    _checks = {"n_components": checks.whole(1), "landmarks": checks.one_of("pivoted", "uniform")}

    def __init__(
        self,
        kernel: KernelLike = "rbf",
        n_components: int = 100,
        *,
        gamma: Gamma = None,
        coef0: float | None = None,
        degree: float | None = None,
        kernel_params: dict[str, Any] | None = None,
        landmarks: Literal["pivoted", "uniform"] = "pivoted",
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self.kernel = kernel
        self.n_components = n_components
        self.gamma = gamma
        self.coef0 = coef0
        self.degree = degree
        self.kernel_params = kernel_params
        self.landmarks = landmarks
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @atomic
    def fit(self, X: Rows, y: Targets | None = None) -> Self:
        """Choose the landmarks, and find the map onto their span.

        Parameters
        ----------
        X, y

        Returns
        -------
        self
        """
        source, _, error = self._fit_map(X)
        self.trace_error_ = self._trace_error(source) if error is None else error
        return self

    @atomic
    def fit_transform(self, X: Rows, y: Targets | None = None) -> np.ndarray:
        """As `fit` and then `transform`, but the two share their work.

        Parameters
        ----------
        X, y

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            In float32 if X is, and otherwise in float64.
        """
        source, factor, error = self._fit_map(X)
        if factor is None:
            features = self._features(source)
        else:
            features = np.zeros((source.size, len(self._anchors)), self._output_type(source.data))
            features[:, : factor.shape[1]] = factor
        self.trace_error_ = self._trace_error(source, features) if error is None else error
        return features

    def _kernel_arguments(self) -> dict[str, Any]:
        arguments = super()._kernel_arguments()
        is_unnamed = callable(self.kernel) or self.kernel == "precomputed"
        if is_unnamed and any(arguments[name] is not None for name in ("gamma", "coef0", "degree")):
            raise ValueError(
                "Don't pass gamma, coef0 or degree to Nystroem beside a callable or a precomputed "
                "kernel, on which they have no effect. A callable gets kernel_params."
            )
        return arguments

    def _fit_map(self, X: Any) -> tuple[RowSource, np.ndarray | None, float | None]:
        """Returns the rows and, if they came as by-products, their features and the trace error."""
        parameters = self._checked()
        training = self._start_fit(X, by_blocks=True)
        source, count = training.source, min(parameters["n_components"], training.size)
        if count < parameters["n_components"]:
            message = f"n_components > n_samples, so it was set to n_samples = {count}."
            warn(message)
        require_memory(40 * count**2, f"A map of {count:,} components", "Lower n_components.")
        chosen = factor = None
        if parameters["landmarks"] == "pivoted":
            with contextlib.suppress(IndefiniteKernelError):
                chosen = self._pivoted(training, count)
                factor = chosen.table
        if chosen is None:
            rows, self.normalization_, sizes = self._uniform(training, count)
        else:
            rows, self.normalization_ = _pivoted_map(chosen, count)
            sizes = chosen.lower.diagonal() ** 2
        resolved = int(np.count_nonzero(sizes > _RESOLVED * sizes.max()))
        if basis := self._explicit_basis(source, rows, resolved, may_replace=chosen is not None):
            rows, vectors, self.normalization_ = basis
            self._primal, chosen, factor = FeatureWeights(self.kernel_, vectors), None, None
        self.component_indices_ = rows
        self._anchors = Anchors.keep(self.kernel_, source.take(rows), numbers=rows)
        return source, factor, None if chosen is None else chosen.trace_error

    def _pivoted(self, training: Training, count: int) -> LandmarkFeatures:
        kernel, random = self.kernel_, random_generator(self.random_state)
        # A precomputed matrix may be slightly asymmetric, and `transform` reads its columns.
        # Noise is in the training matrix, and not in what `transform` computes.
        keeps = not (kernel._is_pairwise or kernel.trace().has_noise)
        return LandmarkFeatures(
            kernel,
            training,
            count,
            random,
            strict=True,
            keeps_table=keeps,
            allows_noise=True,
            verbose=self.verbose,
        )

    def _explicit_basis(
        self, source: RowSource, rows: np.ndarray, resolved: int, may_replace: bool
    ) -> bases.Basis | None:
        """A map in the kernel's finite feature space, if kernel values lose directions of it."""
        count, size = len(rows), source.size
        if resolved == count:
            return None
        features = finite_map(self.kernel_, source.take(rows[:1]))
        if features is None or features.width > _MOST_FEATURE_VALUES // count:
            self._check_rounding(source, rows)
            return None
        if resolved >= features.width:
            return None
        more = min(max(count, 1024), _MOST_FEATURE_VALUES // (4 * features.width)) * may_replace
        candidates = np.union1d(rows, np.linspace(0, size - 1, more, dtype=np.int64))
        table = features(source.take(candidates))
        if (rank := bases.scaled_rank(table)) <= resolved:
            return None
        pivots, vectors, coefficients = bases.pivoted_basis(table, count, rank)
        if may_replace:
            return bases.Basis(candidates[pivots], vectors, coefficients)
        places = pivots.argsort()[candidates.searchsorted(rows)]
        return bases.Basis(rows, vectors, coefficients[:, places])

    def _check_rounding(self, source: RowSource, rows: np.ndarray) -> None:
        """Raise if huge dot products, rather than a low rank, may be why directions are missing."""
        if self.kernel_.trace().expression.has(Dot):
            typical = np.median(self.kernel_._diagonal(source.take(rows), rows))
            with self._explaining_rounding(source):
                precision.require(np.finfo(float).eps * typical <= precision.TOLERABLE)

    def _trace_error(self, source: RowSource, features: np.ndarray | None = None) -> float:
        """From all rows. An indefinite kernel's features may exceed k(x, x), which counts too."""
        height = max(_VALUES_AT_ONCE // len(self._anchors), 1024)
        if features is None:
            blocks = (self._features(RowSource(block)) for _, block in source.blocks(height))
        else:
            blocks = (features[part] for part in threads.spans(source.size, height))
        squares = np.concatenate([np.einsum("ij,ij->i", f, f, dtype=np.float64) for f in blocks])
        diagonal = expansions.training_diagonal(self.kernel_, source)
        trace = np.maximum(np.abs(diagonal), squares).sum()
        return float(np.abs(diagonal - squares).sum() / trace) if trace else 0.0

    def _uniform(self, training: Training, count: int) -> tuple[np.ndarray, ...]:
        """The rows, the symmetric inverse root of their matrix, and the sizes of its eigenvalues.

        The root lacks the directions that repeated rows leave empty. As in scikit-learn, a negative
        eigenvalue gives its sign to the root of its size.
        """
        rows = check_random_state(self.random_state).permutation(training.size)[:count].copy()
        if self.kernel_._is_pairwise:  # the whole matrix is at hand, so all of it is checked
            matrix = self._training_gram(training.data).square(rows)
        else:
            matrix = self._training_gram(training.source.take(rows)).square()
        values, vectors = descending_eigh(matrix)
        sizes = np.abs(values)
        kept = sizes > sizes.max() * np.finfo(float).eps * 16
        halves = vectors[:, kept] / sizes[kept] ** 0.25
        with threads.serial_blas():
            return rows, dense.product(halves * np.sign(values[kept]), halves.T), sizes

    def _features(self, source: RowSource) -> np.ndarray:
        shape, dtype = (source.size, len(self._anchors)), self._output_type(source.data)
        require_memory(
            np.dtype(dtype).itemsize * shape[0] * shape[1],
            f"A table of {shape[0]:,} x {shape[1]:,} features",
            "Transform blocks of rows, or use rank= on the estimator, which never forms it.",
        )
        features: np.ndarray = np.empty(shape, dtype)
        if self._primal is None:
            for part, gram in self._anchors.stream(source):
                multiply_into(gram, self.normalization_.T, features[part])
        else:
            for part, block in source.blocks(1 + _VALUES_AT_ONCE // shape[1]):
                features[part] = self._primal.evaluate(block)
        return features

    @row_wise
    def transform(self, X: Rows) -> np.ndarray:
        """The features of each row.

        Parameters
        ----------
        X

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            In float32 if X is, and otherwise in float64.
        """
        return self._features(self._open(X))

    @property
    def components_(self) -> Data:
        return as_given(self._anchors.points)

    @property
    def functions_(self) -> list[RKHSFunction]:
        """One function per feature. Those that are not 0 are orthonormal."""
        return self._functions(self._anchors, self.normalization_.T)

    @property
    def landmark_indices_(self) -> np.ndarray:
        """`component_indices_`, under the name that it has on every model with `rank`."""
        return self.component_indices_

    @property
    def _n_features_out(self) -> int:
        return len(self.component_indices_)
