"""The three spaces that k-means works in: of all rows, of landmarks, and of explicit features."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from kernelnb.data.forms import Data
from kernelnb.data.sources import RowSource
from kernelnb.engine import threads
from kernelnb.engine.operators.caching import for_reuse
from kernelnb.engine.operators.gram import Gram, Rows
from kernelnb.engine.operators.in_memory import MatrixGram
from kernelnb.estimators.common import expansions
from kernelnb.estimators.common.base import Training
from kernelnb.estimators.common.landmarks.features import LandmarkFeatures
from kernelnb.estimators.common.targets import or_ones
from kernelnb.kernels import surrogates
from kernelnb.kernels.base import Kernel
from kernelnb.kernels.feature_maps.finite import FeatureWeights, FiniteMap, finite_map
from kernelnb.kernels.rkhs import Anchors, stack
from kernelnb.kernels.validity import checked_gram
from kernelnb.kernels.vector import Linear
from kernelnb.linalg.sampling import Sample
from kernelnb.solvers.kmeans import lloyd

# Squared distances below this share of k(x, x) have lost too many digits to cancellation.
CANCELLED = 1e-6
# Landmarks are approximate in any case, so they may lose more.
CANCELLED_ON_LANDMARKS = 1e-10
_SEED_CANDIDATES = 4096
_VALUES_AT_ONCE, _ROWS_AT_ONCE = 1 << 20, 1 << 15
_WIDEST_SPARSE = 64


class Centres(NamedTuple):
    """A row's squared distances are k(x, x) + `offsets` - 2 K `coefficients`, with K against the
    `anchors`. If there is a `primal`, its weights are the centres, to be subtracted directly."""

    anchors: Anchors
    coefficients: np.ndarray
    offsets: np.ndarray
    primal: FeatureWeights | None = None
    # The landmarks' numbers, and what they miss. Without `rank`, all rows are anchors.
    rows: np.ndarray | None = None
    trace_error: float = 0.0


class Route(NamedTuple):
    """Seeds come from the rows of `pool`, whose operator is `among`."""

    space: lloyd.Space
    pool: Sample
    among: Gram
    centres: Callable[[lloyd.Clustering], Centres]


def separation(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """-‖a - b‖² / 2 for all pairs of rows."""
    kernel = surrogates.Separation(Linear())
    bind = kernel._binder()
    return kernel._gram(bind(a), bind(b)).block()


def _unique(diagonal: np.ndarray, stated: np.ndarray) -> np.ndarray:
    """What an operator's diagonal lacks for the rows without features."""
    return np.where(diagonal - stated > 1e-12 * np.abs(diagonal), diagonal - stated, 0)


def diagonal_and_unique(kernel: Kernel, source: RowSource) -> tuple[np.ndarray, np.ndarray]:
    stated = expansions.training_diagonal(kernel, source)
    diagonal = kernel._training_norms(source, stated)
    return diagonal, _unique(diagonal, stated)


def _means_of_members(best: lloyd.Clustering, weights: np.ndarray) -> np.ndarray:
    return (best.members[:, None] == np.arange(len(best.masses))) * weights[:, None] / best.masses


def on_all_rows(kernel: Kernel, training: Training) -> Route:
    """`kernel` is the estimator's, or a stand-in for it."""
    data, size = training.data, training.size
    if isinstance(kernel, surrogates.Separation):  # no kernel, so it would fail a formula's check
        gram = kernel._gram_of(data)
    else:
        gram = checked_gram(kernel, data)
    diagonal = kernel._training_norms(training.source, stated := gram.diag())
    gram = for_reuse(gram, uses=2)

    def centres(best: lloyd.Clustering) -> Centres:
        means = _means_of_members(best, or_ones(training.weights, size))
        return Centres(Anchors.keep(kernel, data), means, best.squared_norms)

    space = lloyd.Space(gram, diagonal, _unique(diagonal, stated))
    return Route(space, Sample.certain(np.arange(size)), gram, centres)


def _central_row(kernel: Kernel, data: Data) -> Data | None:
    """A row to measure from, if most rows are so near it that their distances would cancel."""
    if not surrogates.has_differences(kernel):
        return None
    sample, apart = surrogates.sample_of(kernel, data), surrogates.Separation(kernel)
    typical = np.median(-apart._gram_of(sample).block(), axis=1)
    row = sample[np.array([typical.argmin()])]
    return row if typical.min() < 100 * CANCELLED * kernel._squared_norms(row)[0] else None


def _sound_depth(features: np.ndarray, diagonal: np.ndarray) -> int:
    """How many leading features to trust. Beside tiny pivots, a distant row's are all rounding,
    which shows in a squared norm above its k(x, x)."""
    excess = np.square(features).cumsum(axis=1) - (1 + 1e-14) * diagonal[:, None]
    typical = np.median(diagonal[diagonal > 0]) if diagonal.max() > 0 else 0.0
    return max(1, int(np.count_nonzero(excess.max(axis=0) <= 0.01 * typical)))


def on_landmarks(
    kernel: Kernel,
    training: Training,
    rank: int,
    count: int,
    random: np.random.Generator,
    verbose: bool | int,
) -> Route:
    """Seeds come from a sample, so that its features can be held."""
    origin = _central_row(kernel, training.data)
    if origin is None:
        kernel = surrogates.completed(kernel)
    else:
        kernel = surrogates.AboutRow(apart := surrogates.Separation(kernel), origin)
    chosen = LandmarkFeatures(kernel, training, rank, random, verbose=verbose)
    gram = chosen.gram()
    space = lloyd.FiniteSpace(gram, *diagonal_and_unique(kernel, training.source), chosen.lower)
    wanted = max(_SEED_CANDIDATES, 2 * len(chosen.lower), 4 * count)
    pool = chosen.with_rare_rows(wanted, random)
    features = np.empty((len(pool.rows), len(chosen.lower)))
    for part in threads.spans(len(pool.rows), 512):
        features[part] = space.features(gram.block(pool.rows[part]))
    if origin is not None:
        chosen.truncate(depth := _sound_depth(features, space.diagonal[pool.rows]))
        space.gram, space.lower, features = chosen.gram(), chosen.lower, features[:, :depth].copy()
    anchors = chosen.anchors

    def centres(best: lloyd.Clustering) -> Centres:
        coefficients = space.coefficients(best.sums) / best.masses
        if origin is None:
            return Centres(
                anchors, coefficients, best.squared_norms, None, chosen.rows, chosen.trace_error
            )
        # The origin joins the landmarks, with what brings each centre's coefficients to 1.
        to_origin = kernel._squared_norms(anchors.points) @ coefficients
        coefficients = np.vstack([coefficients, 1 - coefficients.sum(axis=0)])
        joined = Anchors(apart, stack(anchors.points, origin))
        return Centres(
            joined,
            coefficients,
            best.squared_norms - to_origin,
            None,
            chosen.rows,
            chosen.trace_error,
        )

    return Route(space, pool, Linear()._gram_of(features), centres)


class _Features(Gram):
    """A row for each row of a source, and a column for each feature."""

    def __init__(self, features: FiniteMap, source: RowSource) -> None:
        self.features, self.source, self.shape = features, source, (source.size, features.width)

    def diag(self) -> np.ndarray:
        raise TypeError("The two sides of this operator are rows and features.")

    def _fill(self, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
        out[:] = self.features(self.source.take(rows))[:, columns]

    def block(
        self, rows: Rows = None, columns: Rows = None, reuse: np.ndarray | None = None
    ) -> np.ndarray:
        if rows is None or columns is not None:
            return super().block(rows, columns, reuse)
        return self.features(self.source.take(rows))  # which saves three copies


class _Separations(Gram):
    """`separation` among the rows of a table of features."""

    def __init__(self, table: Gram) -> None:
        self.table, self.shape = table, (table.shape[0],) * 2

    def diag(self) -> np.ndarray:
        return np.zeros(self.shape[0])

    def _fill(self, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
        left = self.table.block(rows)
        for part in threads.spans(len(columns), 1 + _VALUES_AT_ONCE // self.table.shape[1]):
            out[:, part] = separation(left, self.table.block(columns[part]))


def narrow_features(kernel: Kernel, source: RowSource, rank: int | None) -> FiniteMap | None:
    """The explicit features, if they cost less than the landmarks or the rows would."""
    features = finite_map(surrogates.completed(kernel), source.take(slice(1)))
    if features is None:
        return None
    columns = _WIDEST_SPARSE if sparse.issparse(source.data) else source.shape[-1] + 1
    return features if features.width <= (rank or min(source.size, columns)) else None


def on_features(
    kernel: Kernel,
    training: Training,
    features: FiniteMap,
    rank: int | None,
    random: np.random.Generator,
    verbose: bool | int,
) -> Route:
    """With a `rank`, features are made a block at a time, and landmarks only carry `functions_`."""
    source, size, completed = training.source, training.size, features.kernel
    table = _Features(features, source) if rank else MatrixGram(features(training.data))
    space = lloyd.ExplicitSpace(table, *diagonal_and_unique(completed, source))
    weights = or_ones(training.weights, size)

    def centres(best: lloyd.Clustering) -> Centres:
        means, rows = np.ascontiguousarray(best.sums.T / best.masses), None
        if rank:
            chosen = LandmarkFeatures(kernel, training, rank, random, verbose=verbose)
            anchors, rows = Anchors(completed, chosen.anchors.points), chosen.rows
            coefficients = np.linalg.lstsq(features(anchors.points).T, means, rcond=None)[0]
        else:
            anchors = Anchors.keep(completed, training.data)
            coefficients = _means_of_members(best, weights)
        is_member = best.members >= 0
        own = np.bincount(best.members[is_member], (space.unique * weights**2)[is_member])
        primal = FeatureWeights(completed, means)
        return Centres(anchors, coefficients, own / best.masses**2, primal, rows)

    return Route(space, Sample.certain(np.arange(size)), _Separations(table), centres)


def by_differences(route: Route) -> Route:
    """A route `on_features` that is slower, but does not cancel."""
    space = lloyd.EuclideanSpace(route.space.gram, route.space.unique, separation)
    return route._replace(space=space)
