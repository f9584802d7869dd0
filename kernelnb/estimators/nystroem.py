"""Explicit features whose dot products approximate a kernel."""

from __future__ import annotations

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state

from kernelnb import checks
from kernelnb.engine import threads
from kernelnb.engine.memory import require_memory
from kernelnb.estimators import expansions, landmarks
from kernelnb.estimators.base import KernelEstimator, Training, atomic
from kernelnb.kernels.data import Data
from kernelnb.kernels.external import Precomputed
from kernelnb.kernels.rkhs import RKHSFunction
from kernelnb.partitioned import row_wise
from kernelnb.solvers import dense, triangular
from kernelnb.solvers.combinations import multiply_into
from kernelnb.solvers.eigen import descending_eigh

# A sample of all rows gives their features and the trace error too, which repays so many more.
_SPARE_ROWS = 2048


class FeatureTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, KernelEstimator):
    """A transformer that computes in float64, and answers float32 input in float32."""

    @staticmethod
    def _output_type(data: Data) -> type:
        return np.float32 if getattr(data, "dtype", None) == np.float32 else np.float64

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _pivoted_map(sample: landmarks.FactorisedSample, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The landmarks and L⁻¹. If fewer span the data, others make up the number, with features 0."""
    rows, root = sample.rows[sample.cholesky.pivots], sample.cholesky.root
    rank, inverse = len(rows), np.zeros((count, count))
    np.fill_diagonal(inverse[:rank], 1.0)

    def invert(part: slice) -> None:
        rest = slice(part.start, rank)
        triangular.solve_lower(root[rest, rest], inverse[rest, part])

    threads.run(invert, threads.spans(rank, 128))
    spare = np.delete(np.arange(count), rows[rows < count])[: count - rank]
    return np.concatenate([rows, spare]), inverse


class Nystroem(FeatureTransformer):
    """Projects φ(x) onto the span of `n_components` training rows, the landmarks.

    The parameters are scikit-learn's, with `landmarks` and `verbose`. "pivoted" draws each landmark
    in proportion to what the earlier ones leave unexplained; "uniform" draws those that
    scikit-learn does. `trace_error_` is the share of the kernel matrix's trace that the features
    miss. Where training rows are many, it is measured on 1,024 drawn at random.
    """

    _callables_take_rows = True
    _checks = {"n_components": checks.whole(1), "landmarks": checks.one_of("pivoted", "uniform")}
    random_state: Any

    def __init__(
        self,
        kernel: Any = "rbf",
        n_components: int = 100,
        *,
        gamma: float | str | None = None,
        coef0: float | None = None,
        degree: float | None = None,
        kernel_params: dict[str, Any] | None = None,
        landmarks: str = "pivoted",
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self._remember(locals())

    @atomic
    def fit(self, X: Any, y: Any = None) -> Self:
        data, random, whole = self._fit_map(X)
        self.trace_error_ = self._trace_error(data, random) if whole is None else whole.trace_error
        return self

    @atomic
    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """As `fit` and then `transform`, but the two share their work."""
        data, random, whole = self._fit_map(X)
        if whole is None:
            features = self._features(data, self._output_type(data))
            self.trace_error_ = self._trace_error(data, random, features)
        else:
            features = np.zeros((data.shape[0], len(self._anchors)), self._output_type(data))
            features[:, : whole.cholesky.rank] = whole.cholesky.factor
            self.trace_error_ = whole.trace_error
        return features

    def _fit_map(self, X: Any) -> tuple[Data, Any, landmarks.FactorisedSample | None]:
        """Returns the data, the random state, and the pivots' sample if it stands for all rows."""
        parameters = self._checked()
        training = landmarks.start_fit_in_place(self, X)
        data, count = training.data, min(parameters["n_components"], training.size)
        if count < parameters["n_components"]:
            message = f"n_components > n_samples, so it was set to n_samples = {count}."
            warnings.warn(message, stacklevel=4)
        require_memory(40 * count**2, f"A map of {count:,} components", "Lower n_components.")
        random, whole = check_random_state(self.random_state), None
        if parameters["landmarks"] == "pivoted":
            generator = landmarks.random_generator(random)
            sample = landmarks.factorise_sample(self, training, count, generator, _SPARE_ROWS)
            rows, self.normalization_ = _pivoted_map(sample, count)
            # A precomputed matrix may be slightly asymmetric, and `transform` reads its columns.
            if len(sample.rows) == training.size and not isinstance(self.kernel_, Precomputed):
                whole = sample
        else:
            rows, self.normalization_ = self._uniform(training, count, random)
        self.component_indices_, self._anchors = rows, expansions.keep(self.kernel_, data, rows)
        return data, random, whole

    def _trace_error(self, data: Data, random: Any, features: np.ndarray | None = None) -> float:
        """On a fresh sample, since landmarks explain the one they came from too well."""
        sample = landmarks.sample_rows(data.shape[0], None, 0, landmarks.random_generator(random))
        if features is not None and features.dtype == np.float64:
            features = features[sample]
        else:
            features = self._features(landmarks.rows_of(data, sample), np.float64)
        trace = expansions.training_diagonal(self.kernel_, data, sample).sum()
        explained = np.einsum("ij,ij->", features, features)
        return float(max(1 - explained / trace, 0.0)) if trace > 0 else 0.0

    def _uniform(
        self, training: Training, count: int, random: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        """The symmetric inverse root, without the directions that repeated rows leave empty."""
        rows = random.permutation(training.size)[:count].copy()
        if isinstance(self.kernel_, Precomputed):
            matrix = self._training_gram(training.data).square(rows)
        else:
            matrix = self._training_gram(landmarks.rows_of(training.data, rows)).square()
        values, vectors = descending_eigh(matrix)
        kept = values > max(values[0], 0) * np.finfo(float).eps * 16
        halves = vectors[:, kept] / values[kept] ** 0.25
        with threads.serial_blas():
            return rows, dense.product(halves, halves.T)

    def _features(self, data: Data, dtype: type) -> np.ndarray:
        shape = data.shape[0], len(self._anchors)
        require_memory(
            np.dtype(dtype).itemsize * shape[0] * shape[1],
            f"A table of {shape[0]:,} x {shape[1]:,} features",
            "Transform blocks of rows, or use rank= on the estimator, which never forms it.",
        )
        features: np.ndarray = np.empty(shape, dtype)
        for part, gram in landmarks.stream(self._anchors, data):
            multiply_into(gram, self.normalization_.T, features[part])
        return features

    @row_wise
    def transform(self, X: Any) -> np.ndarray:
        data = landmarks.read_in_place(self, X)
        return self._features(data, self._output_type(data))

    @property
    def components_(self) -> Data:
        return self._anchors.points

    @property
    def functions_(self) -> list[RKHSFunction]:
        """One function per feature. Those that are not 0 are orthonormal."""
        return expansions.functions(self._anchors, self.normalization_.T)

    @property
    def _n_features_out(self) -> int:
        return len(self.component_indices_)
