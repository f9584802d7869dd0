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
from kernelnb.solvers import blas, dense
from kernelnb.solvers.combinations import multiply_into
from kernelnb.solvers.eigen import descending_eigh


class FeatureTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, KernelEstimator):
    """A transformer that computes in float64, and answers float32 input in float32."""

    @staticmethod
    def _output_type(data: Data) -> type:
        return np.float32 if getattr(data, "dtype", None) == np.float32 else np.float64

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class Nystroem(FeatureTransformer):
    """Projects φ(x) onto the span of `n_components` training rows, the landmarks.

    The parameters are scikit-learn's, with `landmarks` and `verbose`. "pivoted" draws each landmark
    in proportion to what the earlier ones leave unexplained; "uniform" draws those that
    scikit-learn does. `trace_error_` is the share of the kernel matrix's trace that the features
    miss, on up to 1,024 training rows drawn at random.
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
        parameters = self._checked()
        training = landmarks.start_fit_in_place(self, X)
        data, count = training.data, min(parameters["n_components"], training.size)
        if count < parameters["n_components"]:
            message = f"n_components > n_samples, so it was set to n_samples = {count}."
            warnings.warn(message, stacklevel=3)
        require_memory(40 * count**2, f"A map of {count:,} components", "Lower n_components.")
        random = check_random_state(self.random_state)
        choose = self._pivoted if parameters["landmarks"] == "pivoted" else self._uniform
        rows, self.normalization_ = choose(training, count, random)
        self.component_indices_, self._anchors = rows, expansions.keep(self.kernel_, data, rows)
        sample = landmarks.sample_rows(training.size, None, 0, landmarks.random_generator(random))
        trace = expansions.training_diagonal(self.kernel_, data, sample).sum()
        explained = np.square(self._features(landmarks.rows_of(data, sample), np.float64)).sum()
        self.trace_error_ = float(max(1 - explained / trace, 0.0)) if trace > 0 else 0.0
        return self

    def _pivoted(
        self, training: Training, count: int, random: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        """If fewer rows span the data, others make up the number, and their features are 0."""
        generator = landmarks.random_generator(random)
        chosen = landmarks.choose_landmarks(self, training, count, generator)
        rank, inverse = len(chosen.rows), np.zeros((count, count))
        np.fill_diagonal(inverse[:rank], 1.0)

        def invert(part: slice) -> None:
            rest = slice(part.start, rank)
            blas.solve_lower(chosen.root[rest, rest], inverse[rest, part])

        with threads.serial_blas():
            threads.run(invert, threads.spans(rank, 128))
        spare = np.setdiff1d(np.arange(count), chosen.rows)[: count - rank]
        return np.concatenate([chosen.rows, spare]), inverse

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
