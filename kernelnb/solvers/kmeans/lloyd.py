"""Lloyd's k-means in a kernel's feature space, for several starts at once.

A cluster is held as the weighted sum of its members' kernel rows. A step changes those sums only
by the rows that moved, and one evaluation of such a row serves every run.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from kernelnb.engine import threads
from kernelnb.engine.jit import compiled
from kernelnb.engine.operators.gram import Gram
from kernelnb.linalg import triangular
from kernelnb.linalg.many_outputs import add_row_combinations, multiply_into
from kernelnb.solvers.kmeans import tuning

_NOWHERE = -1
# A sum whose squared norm has fallen by this factor holds too much of its former rounding.
_MOST_SHRINKAGE = 1e6


class Space:
    """The exact feature space of a square operator. `sums` is indexed [run, cluster, column].

    `diagonal` is each row's squared norm. Of that, `unique` lies in a direction of the row's own,
    which the operator leaves out.
    """

    def __init__(self, gram: Gram, diagonal: np.ndarray, unique: np.ndarray) -> None:
        self.gram, self.diagonal, self.unique = gram, diagonal, unique

    def add_rows(self, factors: sparse.csc_array, out: np.ndarray) -> None:
        add_row_combinations(self.gram, factors, out)

    def _bands(self, width: int) -> list[slice]:
        return threads.spans(
            self.gram.shape[0], max(tuning.FEWEST_BAND_ROWS, tuning.PRODUCTS_AT_ONCE // width)
        )

    def scales(self, masses: np.ndarray) -> np.ndarray:
        """A squared distance is `diagonal + offsets + scales * products`."""
        return -2 / masses

    def offsets(self, squared_norms: np.ndarray) -> np.ndarray:
        return squared_norms

    def squared_norms(
        self, sums: np.ndarray, members: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """The squared norm of each cluster's weighted sum of feature vectors, for one run."""
        own = sums[members, np.arange(len(members))] * weights
        return _totals(members, own, len(sums))

    def products(
        self, sums: np.ndarray, masses: np.ndarray, runs: np.ndarray
    ) -> Iterator[tuple[slice, list[np.ndarray]]]:
        """Bands of rows, with each run's inner products between its sums and those rows."""
        yield slice(0, self.gram.shape[0]), [sums[run] for run in runs]


class FiniteSpace(Space):
    """A row k of the operator has the features `lower⁻¹ k`. They are never all formed."""

    def __init__(
        self, gram: Gram, diagonal: np.ndarray, unique: np.ndarray, lower: np.ndarray
    ) -> None:
        super().__init__(gram, diagonal, unique)
        self.lower = lower

    def features(self, rows: np.ndarray) -> np.ndarray:
        """The feature vectors of some rows of the operator, or of sums of such rows."""
        features = rows.copy()
        triangular.solve_lower(self.lower, features.T)
        return features

    def coefficients(self, sums: np.ndarray) -> np.ndarray:
        """Columns that take a row of the operator to its inner products with the sums."""
        columns = self.features(sums).T.copy()
        triangular.solve_lower(self.lower, columns, transposed=True)
        return columns

    def squared_norms(
        self, sums: np.ndarray, members: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        return np.square(self.features(sums)).sum(axis=1)

    def products(
        self, sums: np.ndarray, masses: np.ndarray, runs: np.ndarray
    ) -> Iterator[tuple[slice, list[np.ndarray]]]:
        factors = np.hstack(threads.run(self.coefficients, [sums[run] for run in runs]))
        outputs = factors.shape[1]
        for band in self._bands(outputs):
            out = np.empty((outputs, band.stop - band.start))
            multiply_into(self.gram, factors, out.T, band.start)
            yield band, np.split(out, len(runs))


class ExplicitSpace(Space):
    """The operator's rows are the features."""

    def add_rows(self, factors: sparse.csc_array, out: np.ndarray) -> None:
        used = np.flatnonzero(np.diff(factors.indptr))
        for part in threads.spans(len(used), 1 + tuning.PRODUCTS_AT_ONCE // self.gram.shape[1]):
            out += factors[:, used[part]] @ self.gram.block(used[part])

    def squared_norms(
        self, sums: np.ndarray, members: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        return np.square(sums).sum(axis=1)

    def products(
        self, sums: np.ndarray, masses: np.ndarray, runs: np.ndarray
    ) -> Iterator[tuple[slice, list[np.ndarray]]]:
        stacked = np.vstack(list(sums[runs]))
        for band in self._bands(max(stacked.shape)):
            yield band, np.split(_dot_products(stacked, self.gram.block(band)), len(runs))


def _dot_products(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """`a @ b.T` on the thread pool."""
    out, parts = np.empty((len(a), len(b))), threads.spans(len(b), 2 * tuning.ROWS_IN_CACHE)
    threads.run(lambda part: np.matmul(a, b[part].T, out=out[:, part]), parts)
    return out


class EuclideanSpace(ExplicitSpace):
    """`separation(a, b)` gives -‖a - b‖² / 2 for all pairs.

    Direct differences keep the digits of clusters that lie far from each other.
    """

    def __init__(
        self, gram: Gram, unique: np.ndarray, separation: Callable[..., np.ndarray]
    ) -> None:
        super().__init__(gram, unique, unique)
        self.separation = separation

    def scales(self, masses: np.ndarray) -> np.ndarray:
        return np.full_like(masses, -2)

    def offsets(self, squared_norms: np.ndarray) -> np.ndarray:
        return np.zeros_like(squared_norms)

    def products(
        self, sums: np.ndarray, masses: np.ndarray, runs: np.ndarray
    ) -> Iterator[tuple[slice, list[np.ndarray]]]:
        centres = np.vstack(list(sums[runs] / masses[runs, :, None]))
        for band in self._bands(max(centres.shape)):
            yield band, np.split(self.separation(centres, self.gram.block(band)), len(runs))


class Clustering(NamedTuple):
    """The centres are the means of `members`, and `labels` gives each row's nearest centre.

    `squared_norms` is each centre's own term in a squared distance.
    """

    members: np.ndarray
    labels: np.ndarray
    sums: np.ndarray
    masses: np.ndarray
    squared_norms: np.ndarray
    inertia: float
    steps: int


def _totals(labels: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    return np.bincount(labels - _NOWHERE, values, count + 1)[1:]


@compiled
def _assign(
    products: np.ndarray,
    scales: np.ndarray,
    norms: np.ndarray,
    labels: np.ndarray,
    least: np.ndarray,
) -> None:
    """For each row, the cluster with the least `norms + scales * products`, and that value."""
    for start in range(0, len(labels), tuning.ROWS_IN_CACHE):
        stop = min(start + tuning.ROWS_IN_CACHE, len(labels))
        best, values = labels[start:stop], least[start:stop]
        for row in range(len(best)):
            best[row], values[row] = 0, np.inf
        for cluster in range(len(norms)):
            own, scale, norm = products[cluster, start:stop], scales[cluster], norms[cluster]
            for row in range(len(best)):
                value, old = norm + scale * own[row], values[row]
                best[row] = cluster if value < old else best[row]
                values[row] = value if value < old else old


def _reseed(labels: np.ndarray, squares: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """Give each empty cluster the farthest row that is not alone. Returns those clusters."""
    sizes = _totals(labels, weights > 0, count)
    for empty in (empties := np.flatnonzero(sizes == 0)):
        row = np.where((sizes[labels] > 1) & (weights > 0), squares, -np.inf).argmax()
        sizes[labels[row]] -= 1
        labels[row], sizes[empty] = empty, 1
    return empties


def _move(
    space: Space, sums: np.ndarray, old: np.ndarray, new: np.ndarray, weights: np.ndarray
) -> None:
    rows, runs = np.nonzero(((old != new) & (weights > 0)).T)
    clusters = np.stack([new[runs, rows], old[runs, rows]], axis=1)
    exists, flat = clusters != _NOWHERE, sums.reshape(-1, sums.shape[2])
    outputs = (runs[:, None] * sums.shape[1] + clusters)[exists]
    factors = (weights[rows, None] * [1, -1])[exists]
    starts = np.append(0, np.cumsum(np.bincount(rows, exists.sum(axis=1), len(weights)), dtype=int))
    space.add_rows(sparse.csc_array((factors, outputs, starts), (len(flat), len(weights))), flat)


def bytes_per_run(space: Space, count: int) -> int:
    return 100 * space.gram.shape[0] + 8 * count * space.gram.shape[1]


def lloyd(
    space: Space,
    weights: np.ndarray,
    seeds: np.ndarray,
    max_steps: int,
    tol: float,
    report: Callable[..., None],
) -> list[Clustering]:
    """One clustering for each row of `seeds`, which holds distinct rows of positive weight.

    A run ends when no row moves, or when a step lowers its inertia by at most the fraction `tol`.
    """
    (runs, count), size = seeds.shape, len(weights)
    sums = np.zeros((runs, count, space.gram.shape[1]))
    members = np.full((runs, size), _NOWHERE)
    labels, squares = members.copy(), np.empty((runs, size))
    np.put_along_axis(labels, seeds, np.arange(count), axis=1)
    masses, norms, inertias = np.empty((runs, count)), np.empty((runs, count)), np.zeros(runs)
    results: dict[int, Clustering] = {}

    peaks, loners = np.zeros((runs, count)), np.flatnonzero(space.unique * weights)
    # A huge row is often a cluster by itself, whose rounding would swamp the others' inertia.
    magnitudes = np.abs(space.diagonal)
    giants = np.flatnonzero(magnitudes > _MOST_SHRINKAGE * np.median(magnitudes))
    rounding = 1e-14 * magnitudes[giants]

    def measure(run: int) -> np.ndarray:
        """Update a run's masses and norms, and return the squared norm of each cluster's sum."""
        masses[run] = _totals(members[run], weights, count)
        squared = space.squared_norms(sums[run], members[run], weights)
        own = _totals(members[run, loners], space.unique[loners] * weights[loners] ** 2, count)
        norms[run] = (space.offsets(squared) + own) / masses[run] ** 2
        return np.abs(squared)

    def refresh(run: int, stale: np.ndarray) -> None:
        """Add up some clusters afresh, so that a huge row that passed through leaves no trace."""
        sums[run, stale] = 0
        kept = np.where(np.isin(members[run], stale), members[run], _NOWHERE)[None]
        _move(space, sums[run : run + 1], np.full_like(kept, _NOWHERE), kept, weights)
        peaks[run, stale] = measure(run)[stale]

    def assign(task: tuple[int, np.ndarray, slice]) -> None:
        run, products, band = task
        scales = space.scales(masses[run])
        _assign(products, scales, norms[run], labels[run, band], squares[run, band])
        # A row's own direction brings it nearer to the centre that it is a part of.
        rows = loners[slice(*loners.searchsorted([band.start, band.stop]))]
        if len(rows := rows[members[run, rows] != _NOWHERE]):
            own = members[run, rows]
            values = norms[run, own] + scales[own] * products[own, rows - band.start]
            values -= 2 * weights[rows] * space.unique[rows] / masses[run, own]
            stays = values <= squares[run, rows]
            labels[run, rows[stays]], squares[run, rows[stays]] = own[stays], values[stays]

    for step in range(max_steps + 1):
        active = np.array([run for run in range(runs) if run not in results])
        if not len(active):
            break
        _move(space, sums, members, labels, weights)
        members[active] = labels[active]
        for run, sizes in zip(active, threads.run(measure, list(active)), strict=True):
            peaks[run] = np.maximum(peaks[run], sizes)
            if len(stale := np.flatnonzero(peaks[run] > _MOST_SHRINKAGE * sizes)):
                refresh(run, stale)
        for band, products in space.products(sums, masses, active):
            threads.run(assign, [(*pair, band) for pair in zip(active, products, strict=True)])
        for run in active:
            squares[run] += space.diagonal
            squares[run, giants[np.abs(squares[run, giants]) < rounding]] = 0
            before, inertias[run] = inertias[run], weights @ squares[run]
            has_stalled = step > 0 and before - inertias[run] <= tol * abs(before)
            if step < max_steps and not has_stalled and weights[labels[run] != members[run]].any():
                peaks[run, _reseed(labels[run], squares[run], weights, count)] = np.inf
                continue
            state = members[run], labels[run].copy(), sums[run], masses[run], norms[run]
            results[run] = Clustering(*state, max(float(inertias[run]), 0.0), max(step, 1))
            labels[run] = members[run]
        report(len(results), step=step, inertia=inertias.min())
    return [results[run] for run in range(runs)]
