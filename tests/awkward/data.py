"""Data as users hold it. Every estimator and every solver route meets each of these tables."""

from typing import NamedTuple

import numpy as np

_TRAINING_SHARE = 0.75


class Table(NamedTuple):
    """`y` and `labels` (0, 1 or 2) depend on columns of ordinary size, beside the awkward ones."""

    X: np.ndarray
    y: np.ndarray
    labels: np.ndarray
    weights: np.ndarray | None
    X_new: np.ndarray


def _timestamps(X, rng):
    X[:, 0] = np.round(1.7e9 + 3e7 * rng.random(len(X)))


def _milliseconds(X, rng):
    X[:, 0] = np.round(1.7e12 + 8.64e7 * rng.random(len(X)))


def _money(X, rng):
    X[:, 0] = np.round(rng.lognormal(11, 1.5, len(X)), 2)
    X[:, 3] = 1e-3 * rng.random(len(X))


def _coordinates(X, rng):
    X[:] = [40.75, -73.98, 40.75, -73.98] + 0.02 * X


def _sentinels(X, rng):
    X[0] = 99999999
    X[5, 3] = -9999


def _heavy_tails(X, rng):
    X[:, [0, 3]] = rng.standard_cauchy((len(X), 2)) ** 3


def _rare_rows(X, rng):
    X[:, 0] = 0
    X[[3, 11, len(X) - 1], 0] = 1
    X[[7, 19, len(X) - 2], 3] += 40


def _duplicates(X, rng):
    X[:, 3] = X[:, 0] = np.round(X[:, 0])
    X[:, 1:3] = np.round(X[:, 1:3])


def _empty_rows(X, rng):
    X[::17] = 0


def _unchanged(X, rng):
    pass


_SPOILERS = {
    "timestamps": _timestamps,
    "milliseconds": _milliseconds,
    "money": _money,
    "coordinates": _coordinates,
    "sentinels": _sentinels,
    "heavy tails": _heavy_tails,
    "rare rows": _rare_rows,
    "duplicates": _duplicates,
    "empty rows": _empty_rows,
    "uneven weights": _unchanged,
    "sorted rows": _unchanged,
    "float32": _coordinates,
}
KINDS = list(_SPOILERS)


def awkward(kind, size=120, seed=0):
    """A table of `size` training rows and four columns, and a third as many new rows."""
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    X = rng.normal(size=(round(size / _TRAINING_SHARE), 4))
    y = X[:, 1] - X[:, 2] + 0.3 * X[:, 1] * X[:, 2] + 0.3 * rng.normal(size=len(X))
    _SPOILERS[kind](X, rng)
    if kind == "float32":
        X = X.astype(np.float32)
    rows = np.argsort(y[:size]) if kind == "sorted rows" else np.arange(size)
    weights = None
    if kind == "uneven weights":
        weights = 10 ** rng.uniform(-3, 3, size)
        weights[::9] = 0
    return Table(X[rows], y[rows], np.digitize(y[rows], [-0.6, 0.6]), weights, X[size:])
