"""k-means in a kernel's feature space."""

from __future__ import annotations

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning

from kernelnb import checks
from kernelnb.engine import threads
from kernelnb.engine.gram import Gram
from kernelnb.engine.memory import require_memory
from kernelnb.engine.stored import MatrixGram
from kernelnb.estimators import expansions, geometry, landmarks
from kernelnb.estimators.base import KernelEstimator, Training, atomic
from kernelnb.estimators.targets import or_ones, read_weights
from kernelnb.kernels.data import Data
from kernelnb.kernels.rkhs import Anchors, RKHSFunction
from kernelnb.kernels.vector import Linear
from kernelnb.partitioned import row_wise
from kernelnb.progress import progress
from kernelnb.solvers import lloyd, seeding
from kernelnb.solvers.keeping import for_reuse
from kernelnb.solvers.sampling import Sample

# Runs share kernel values in batches of about this many bytes.
_BATCH_BYTES = 1 << 28
_SEED_CANDIDATES = 4096


def _check_init(name: str, value: Any) -> Any:
    if isinstance(value, str):
        return checks.one_of("k-means++", "random")(name, value)
    if np.ndim(value) != 1:
        reason = "A centre lies in feature space, so it has no coordinates to give."
        raise checks.refuse(name, value, "'k-means++', 'random' or indices of rows", reason)
    return checks.each(checks.whole(0))(name, value)


class KernelKMeans(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, KernelEstimator
):
    """Lloyd's k-means on φ(x), keeping the least `inertia_` of `n_init` runs.

    `init` is "k-means++", "random", or the indices of one training row per cluster. A run ends when
    no row moves, or when a step lowers its inertia by at most the share `tol`. An empty cluster
    takes the row that is farthest from its centre. With `rank=m`, centres lie in the span of m
    landmarks.
    """

    _checks = {
        "n_clusters": checks.whole(1),
        "init": _check_init,
        "n_init": checks.whole(1),
        "max_iter": checks.whole(1),
        "tol": checks.nonnegative,
        "rank": checks.optional(checks.whole(1)),
    }
    random_state: Any
    verbose: bool

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        kernel: Any = "rbf",
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        init: Any = "k-means++",
        n_init: int = 10,
        max_iter: int = 300,
        tol: float = 0.0,
        rank: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self._remember(locals())

    @atomic
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the model. A row of weight 0 gets a label, and has no other effect."""
        parameters = self._checked()
        count, init, rank = parameters["n_clusters"], parameters["init"], parameters["rank"]
        start = landmarks.start_fit_in_place if rank else KernelEstimator._start_fit
        training = start(self, X, sample_weight)
        self.kernel_ = geometry.for_centring(self.kernel_, training.data)
        weights = or_ones(training.weights, training.size)
        _check_starts(init, count, weights)
        random = landmarks.random_generator(self.random_state)
        runs = parameters["n_init"] if isinstance(init, str) else 1
        draws = random.random((runs, count, seeding.trials_per_seed(count)))
        if rank:
            space, diagonal, pool, among = self._on_landmarks(training, rank, count, random)
        else:
            space, diagonal, pool, among = self._on_all_rows(training)
        size = lloyd.bytes_per_run(space, count)
        require_memory(2 * size, f"Finding {count:,} clusters", "Ask for fewer, or set rank=.")

        best: list[lloyd.Clustering] = []
        with progress(self.verbose, type(self).__name__, runs) as report, threads.serial_blas():
            for batch in threads.spans(runs, 1 + _BATCH_BYTES // size):
                if isinstance(init, str):
                    spread = init == "k-means++"
                    masses = weights[pool.rows] / pool.chances
                    seeds = pool.rows[seeding.draw_seeds(among, masses, draws[batch], spread)]
                else:
                    seeds = init[None]

                def show(done: int, before: int = batch.start, **figures: Any) -> None:
                    report(before + done, **figures)

                limits = parameters["max_iter"], parameters["tol"]
                best += lloyd.lloyd(space, diagonal, weights, seeds, *limits, show)
                best = [best[seeding.first_least(np.array([each.inertia for each in best]))]]
        self._adopt(best[0], space if rank else None, weights)
        self._diagonal_range = np.array([diagonal.min(), diagonal.max()])
        return self

    def _on_all_rows(self, training: Training) -> tuple[lloyd.Space, np.ndarray, Sample, Gram]:
        """The space, each k(x, x), the rows that may be seeds, and the operator among those."""
        data, gram = training.data, self._training_gram(training.data)
        self._anchors = Anchors.keep(self.kernel_, data)
        diagonal, features = gram.diag(), geometry.plain_features(self.kernel_, data)
        pool = Sample.certain(np.arange(training.size))
        if features is not None:
            return lloyd.FiniteSpace(MatrixGram(features)), diagonal, pool, gram
        gram = for_reuse(gram, uses=2)
        return lloyd.Space(gram), diagonal, pool, gram

    def _on_landmarks(
        self, training: Training, rank: int, count: int, random: np.random.Generator
    ) -> tuple[lloyd.Space, np.ndarray, Sample, Gram]:
        """As `_on_all_rows`. Seeds come from a sample, so that its features can be held."""
        chosen = landmarks.choose_landmarks(self, training, rank, random)
        self._anchors, root = chosen.anchors, chosen.root
        space = lloyd.FiniteSpace(expansions.gram_in_place(self._anchors, training.data), root)
        wanted = max(_SEED_CANDIDATES // 2, len(root), 2 * count)
        pool = chosen.with_rare_rows(or_ones(training.weights, training.size), 2 * wanted, random)
        features = np.empty((len(pool.rows), len(root)))
        for part in threads.spans(len(pool.rows), 512):
            features[part] = space.features(space.gram.block(pool.rows[part]))
        diagonal = expansions.training_diagonal(self.kernel_, training.data)
        bound = Linear()._bind(features)
        return space, diagonal, pool, Linear()._gram(bound, bound)

    def _adopt(self, best: lloyd.Clustering, space: Any, weights: np.ndarray) -> None:
        count = len(best.masses)
        if space is None:
            self.dual_coef_ = (best.members[:, None] == np.arange(count)) * weights[:, None]
        else:
            self.dual_coef_ = space.coefficients(best.sums)
        self.dual_coef_ /= best.masses
        self._squared_norms = best.squared_norms.copy()
        self.labels_ = best.labels.astype(np.int32)
        self.inertia_, self.n_iter_ = best.inertia, best.steps
        if (found := np.count_nonzero(np.bincount(best.labels, weights))) < count:
            warnings.warn(
                f"Found {found} distinct clusters, not n_clusters = {count}. The kernel may see "
                "too few distinct points in X.",
                ConvergenceWarning,
                stacklevel=4,
            )

    def _scores(self, data: Data) -> np.ndarray:
        """Squared distances to the centres, less k(x, x)."""
        return self._squared_norms - 2 * landmarks.combine(self._anchors, data, self.dual_coef_)

    def _squared_distances(self, X: Any) -> np.ndarray:
        data = self._read(X)
        own = geometry.diagonal(self.kernel_, data, self._diagonal_range)
        return np.maximum(self._scores(data) + own[:, None], 0)

    @row_wise
    def predict(self, X: Any) -> np.ndarray:
        """The nearest centre."""
        data = landmarks.read_in_place(self, X)
        parts = threads.spans(data.shape[0], 1 << 15)
        labels = [self._scores(data[part]).argmin(axis=1) for part in parts]
        return np.concatenate(labels, dtype=np.int32)

    @row_wise
    def transform(self, X: Any) -> np.ndarray:
        """The distance to each centre, in feature space."""
        return np.sqrt(self._squared_distances(X))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the inertia of X about the fitted centres."""
        squares = self._squared_distances(X).min(axis=1)
        return -float(or_ones(read_weights(sample_weight, len(squares)), len(squares)) @ squares)

    @property
    def functions_(self) -> list[RKHSFunction]:
        """The centres, as members of the kernel's Hilbert space."""
        return expansions.functions(self._anchors, self.dual_coef_)

    @property
    def _n_features_out(self) -> int:
        return self.dual_coef_.shape[1]


def _check_starts(init: Any, count: int, weights: np.ndarray) -> None:
    if (size := np.count_nonzero(weights)) < count:
        among = "" if size == len(weights) else " Rows of weight 0 do not count."
        raise ValueError(f"n_samples={size} should be >= n_clusters={count}.{among}")
    if isinstance(init, str):
        return
    if not len(init) == len(set(init)) == count or init.max() >= len(weights) or 0 in weights[init]:
        expected = f"the indices of {count} distinct training rows of positive weight"
        raise checks.refuse("init", init.tolist(), expected)
