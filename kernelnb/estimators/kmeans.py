"""k-means in a kernel's feature space."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning

from kernelnb import checks
from kernelnb.aliases import Gamma, KernelLike, Rows, Seed, Targets, Weights
from kernelnb.caller import warn
from kernelnb.data.forms import Data
from kernelnb.data.partitioned import row_wise
from kernelnb.data.sources import RowSource
from kernelnb.docstrings import documented, entries
from kernelnb.engine import threads
from kernelnb.engine.memory import require_memory
from kernelnb.estimators.common import cluster_spaces, expansions
from kernelnb.estimators.common.base import KernelEstimator, atomic
from kernelnb.estimators.common.landmarks.passes import whole_gram
from kernelnb.estimators.common.targets import or_ones, random_generator, read_weights
from kernelnb.kernels import surrogates
from kernelnb.kernels.rkhs import Anchors, RKHSFunction
from kernelnb.linalg.sampling import Sample
from kernelnb.progress import progress
from kernelnb.solvers.kmeans import lloyd, local, seeding
from kernelnb.state import fields

# Runs share kernel values in batches of about this many bytes.
_BATCH_BYTES = 1 << 28


def _check_init(name: str, value: Any) -> Any:
    if isinstance(value, str):
        return checks.one_of("k-means++", "random")(name, value)
    if np.ndim(value) != 1:
        reason = "A centre lies in feature space, so it has no coordinates to give."
        raise checks.refuse(name, value, "'k-means++', 'random' or indices of rows", reason)
    return checks.each(checks.whole(0))(name, value)


@documented(entries.UNSUPERVISED)
class KernelKMeans(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, KernelEstimator
):
    """Lloyd's k-means on φ(x), keeping the least `inertia_` of `n_init` runs.

    An empty cluster takes the row that is farthest from its centre. With a `rank`, centres lie in
    the span of the landmarks.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters.
    kernel, gamma, degree, coef0
    init : "k-means++", "random" or array-like of shape (n_clusters,), default="k-means++"
        How a run's first centres are drawn from the training rows, or the indices of those rows.
    n_init : int, default=10
        The number of runs. With indices as `init`, there is one.
    max_iter : int, default=300
        The most steps in a run.
    tol : float, default=0.0
        A run ends when no row moves, or when a step lowers its inertia by at most this fraction.
    rank
    random_state : int, RandomState or None, default=None
        Seeds the first centres, and the choice of landmarks.
    verbose

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        The cluster of each training row.
    inertia_ : float
        The weighted sum of the rows' squared distances to their centres, in feature space.
    dual_coef_ : ndarray of shape (n_rows, n_clusters)
        The coefficient in each centre of each row that the model keeps.
    functions_ : list of RKHSFunction
        The centres, as members of the kernel's Hilbert space.
    n_iter_ : int
        The number of steps in the best run.
    landmark_indices_, trace_error_, kernel_, n_features_in_, feature_names_in_

    Examples
    --------
    >>> import kernelnb as kn
    >>> X = ["banana", "bandana", "cherry", "sherry"]
    >>> model = kn.KernelKMeans(2, kernel=kn.Spectrum(2), init=[0, 2]).fit(X)
    >>> model.labels_.tolist(), model.predict(["berry"]).tolist()
    ([0, 0, 1, 1], [1])
    >>> model.transform(["berry"]).round(2)
    array([[1.38, 0.75]])
    >>> round(model.score(X), 2)
    -0.38
    """

    _saved_state = {
        "dual_coef_": fields.floats("anchors", "clusters"),
        "_squared_norms": fields.floats("clusters"),
        "labels_": fields.integers("rows"),
        "_diagonal_range": fields.floats(2),
        **fields.values("inertia_", "n_iter_"),
        **fields.LANDMARKS,
    }
    _checks = {
        "n_clusters": checks.whole(1),
        "init": _check_init,
        "n_init": checks.whole(1),
        "max_iter": checks.whole(1),
        "tol": checks.nonnegative,
        "rank": checks.optional(checks.whole(1)),
    }
    labels_: np.ndarray
    dual_coef_: np.ndarray

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        kernel: KernelLike = "rbf",
        gamma: Gamma = "scale",
        degree: float = 3,
        coef0: float = 0.0,
        init: Literal["k-means++", "random"] | Sequence[int] | np.ndarray = "k-means++",
        n_init: int = 10,
        max_iter: int = 300,
        tol: float = 0.0,
        rank: int | None = None,
        random_state: Seed = None,
        verbose: bool | int = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.rank = rank
        self.random_state = random_state
        self.verbose = verbose

    @atomic
    def fit(self, X: Rows, y: Targets | None = None, sample_weight: Weights = None) -> Self:
        """Find the clusters. A row of weight 0 gets a label, and has no other effect.

        Parameters
        ----------
        X, y, sample_weight

        Returns
        -------
        self
        """
        parameters = self._checked()
        count, init, rank = parameters["n_clusters"], parameters["init"], parameters["rank"]
        training = self._start_fit(X, sample_weight, by_blocks=bool(rank))
        self.kernel_ = kernel = surrogates.for_centring(self.kernel_, training.data)
        weights = or_ones(training.weights, training.size)
        _check_starts(init, count, weights)
        random = random_generator(self.random_state)
        runs = parameters["n_init"] if isinstance(init, str) else 1
        draws = random.random((runs, count, seeding.trials_per_seed(count)))
        if features := cluster_spaces.narrow_features(kernel, training.source, rank):
            route = cluster_spaces.on_features(
                kernel, training, features, rank, random, self.verbose
            )
        elif rank:
            route = cluster_spaces.on_landmarks(kernel, training, rank, count, random, self.verbose)
        else:
            route = cluster_spaces.on_all_rows(surrogates.completed(kernel), training)
        best = self._cluster(route, weights, draws, init)
        is_exact = features or not rank
        share = cluster_spaces.CANCELLED if is_exact else cluster_spaces.CANCELLED_ON_LANDMARKS
        has_cancelled = best.inertia < share * (weights @ route.space.diagonal)
        if has_cancelled and features:
            route = cluster_spaces.by_differences(route)
            best = self._cluster(route, weights, draws, init)
        elif has_cancelled and surrogates.has_differences(self.kernel_):
            if not rank or rank >= training.size:
                del route  # it may hold the whole matrix
                whole = training._replace(source=RowSource(training.source.take(slice(None))))
                route = cluster_spaces.on_all_rows(surrogates.Separation(kernel), whole)
                best = self._cluster(route, weights, draws, init)
            elif rank >= count:
                best, route = self._cluster_locally(route, training.source, weights, draws, random)
        self._adopt(best, route, training.source, weights)
        return self

    def _cluster_locally(
        self,
        route: cluster_spaces.Route,
        source: RowSource,
        weights: np.ndarray,
        draws: np.ndarray,
        random: np.random.Generator,
    ) -> tuple[lloyd.Clustering, cluster_spaces.Route]:
        """Cluster the pool exactly, take landmarks from each cluster, then fit all rows."""
        parameters, kernel = self._checked(), surrogates.Separation(self.kernel_)
        init, (pool, probabilities), shares = parameters["init"], route.pool, np.zeros(len(weights))
        if not isinstance(init, str):
            shares[init] = weights[init]
        shares[pool] = weights[pool] / probabilities
        rows = np.flatnonzero(shares)
        sample = Anchors(kernel, source.take(rows))
        gram, zeros = sample.gram(sample.points), np.zeros(len(rows))
        everyone = Sample.certain(np.arange(len(rows)))
        exact = route._replace(space=lloyd.Space(gram, zeros, zeros), pool=everyone, among=gram)
        starts = init if isinstance(init, str) else rows.searchsorted(init)
        first = self._cluster(exact, shares[rows], draws, starts)

        order = random.permutation(len(rows))
        chosen = order[local.in_turn(first.members[order], parameters["rank"])]
        anchors = Anchors.keep(kernel, sample.points, chosen)
        with threads.serial_blas():
            best, coefficients = local.local_lloyd(
                whole_gram(anchors, source),
                gram.square(chosen),
                first.sums[:, chosen] / first.masses[:, None],
                weights,
                parameters["max_iter"],
                parameters["tol"],
            )
        # The centres lie in the landmarks' span, so the inertia bounds what that misses.
        error = best.inertia / float(weights @ route.space.diagonal)
        centres = cluster_spaces.Centres(
            anchors, coefficients, best.squared_norms, None, rows[chosen], error
        )
        return best, route._replace(centres=lambda _: centres)

    def _cluster(
        self, route: cluster_spaces.Route, weights: np.ndarray, draws: np.ndarray, init: Any
    ) -> lloyd.Clustering:
        """The best run. Each starts from its own `draws`."""
        parameters, (space, (pool, probabilities), among, _) = self._checked(), route
        runs, count, _ = draws.shape
        size = lloyd.bytes_per_run(space, count)
        require_memory(2 * size, f"Finding {count:,} clusters", "Ask for fewer, or set rank=.")

        best: list[lloyd.Clustering] = []
        with progress(self.verbose, type(self).__name__, runs) as report, threads.serial_blas():
            for batch in threads.spans(runs, 1 + _BATCH_BYTES // size):
                if isinstance(init, str):
                    candidates = among, space.unique[pool], weights[pool] / probabilities
                    seeds = pool[seeding.draw_seeds(*candidates, draws[batch], init == "k-means++")]
                else:
                    seeds = init[None]

                def show(done: int, before: int = batch.start, **figures: Any) -> None:
                    report(before + done, **figures)

                limits = parameters["max_iter"], parameters["tol"]
                best += lloyd.lloyd(space, weights, seeds, *limits, show)
                best = [best[seeding.first_least(np.array([each.inertia for each in best]))]]
        return best[0]

    def _adopt(
        self,
        best: lloyd.Clustering,
        route: cluster_spaces.Route,
        source: RowSource,
        weights: np.ndarray,
    ) -> None:
        count, space = len(best.masses), route.space
        self._anchors, self.dual_coef_, offsets, self._primal, numbers, error = route.centres(best)
        if self.rank:
            self.landmark_indices_ = np.arange(source.size) if numbers is None else numbers
            self.trace_error_ = error
        self._squared_norms = offsets.copy()
        self._diagonal_range = np.array([space.diagonal.min(), space.diagonal.max()])
        self.labels_ = best.labels.astype(np.int32)
        self.inertia_, self.n_iter_ = best.inertia, best.steps
        # `predict` cannot know a row without features again, so its label does not rest on that,
        # unless such rows are all that its cluster has.
        has_others = np.bincount(best.labels, weights * (space.unique == 0), count) > 0
        if len(rows := np.flatnonzero((space.unique > 0) & has_others[best.labels])):
            self.labels_[rows] = self._scores(source.take(rows)).argmin(axis=1)
        if (found := np.count_nonzero(np.bincount(best.labels, weights))) < count:
            warn(
                f"Found {found} distinct clusters, not n_clusters = {count}. The kernel may see "
                "too few distinct points in X.",
                ConvergenceWarning,
            )

    def _scores(self, data: Data) -> np.ndarray:
        """Squared distances to the centres, less a term of the row alone."""
        if self._primal is None:
            values = expansions.values(self._anchors, self.dual_coef_, None, RowSource(data))
            return self._squared_norms - 2 * values
        features = self._primal.features(data)
        return self._squared_norms - 2 * cluster_spaces.separation(features, self._primal.weights.T)

    def _squared_distances(self, X: Any) -> np.ndarray:
        data, kernel = self._read(X), self._anchors.kernel
        if self._primal is None:
            own = kernel._squared_norms(data, self._diagonal_range)
        else:
            own = cluster_spaces.diagonal_and_unique(kernel, RowSource(data))[1]
        return np.maximum(self._scores(data) + own[:, None], 0)

    @row_wise
    def predict(self, X: Rows) -> np.ndarray:
        """The nearest centre.

        Parameters
        ----------
        X

        Returns
        -------
        ndarray of shape (n_samples,)
            The number of each row's cluster.
        """
        labels = [self._scores(block).argmin(axis=1) for _, block in self._open(X).blocks()]
        return np.concatenate(labels, dtype=np.int32)

    @row_wise
    def transform(self, X: Rows) -> np.ndarray:
        """The distance to each centre, in feature space.

        Parameters
        ----------
        X

        Returns
        -------
        ndarray of shape (n_samples, n_clusters)
            A column for each cluster.
        """
        return np.sqrt(self._squared_distances(X))

    def score(self, X: Rows, y: Targets | None = None, sample_weight: Weights = None) -> float:
        """Minus the inertia of X about the fitted centres.

        Parameters
        ----------
        X, y, sample_weight

        Returns
        -------
        float
            At most 0, and higher for a better fit.
        """
        squares = self._squared_distances(X).min(axis=1)
        return -float(or_ones(read_weights(sample_weight, len(squares)), len(squares)) @ squares)

    @property
    def functions_(self) -> list[RKHSFunction]:
        """The centres, as members of the kernel's Hilbert space."""
        return self._functions(Anchors(self.kernel_, self._anchors.points), self.dual_coef_)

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
