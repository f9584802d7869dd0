"""Kernel expansions: their functions, and the rows that they rest on."""

from __future__ import annotations

import numpy as np

from kernelnb.data.forms import Data
from kernelnb.engine import threads
from kernelnb.engine.operators.caching import for_landmark_reuse
from kernelnb.engine.operators.gram import Gram
from kernelnb.estimators.common import landmarks
from kernelnb.kernels import surrogates
from kernelnb.kernels.base import Kernel
from kernelnb.kernels.external import Precomputed
from kernelnb.kernels.feature_maps.finite import FeatureWeights
from kernelnb.kernels.rkhs import Anchors, RKHSFunction

_ROWS_AT_ONCE = 1 << 15


def functions(
    anchors: Anchors,
    coefficients: np.ndarray,
    without_zeros: bool = False,
    primal: FeatureWeights | None = None,
    names: np.ndarray | None = None,
) -> list[RKHSFunction]:
    """One function for each column of coefficients, and of the weights of `primal`.

    `names` are the estimator's `feature_names_in_`.
    """
    if isinstance(anchors.kernel, Precomputed):
        raise AttributeError("A model on a precomputed matrix has no kernel, and so no functions_.")
    used = (column != 0 if without_zeros else slice(None) for column in coefficients.T)
    results = [
        RKHSFunction(anchors.kernel, anchors.points[rows], column[rows])
        for column, rows in zip(coefficients.T, used, strict=True)
    ]
    for index, function in enumerate(results):
        function.names = function.names if names is None else names.tolist()
        function._primal = primal and primal.column(index)
    return results


def values(
    anchors: Anchors, coefficients: np.ndarray, primal: FeatureWeights | None, data: Data
) -> np.ndarray:
    """The functions on data that was left in place, through their weights if they have any."""
    if primal is None:
        return landmarks.combine(anchors, data, coefficients)
    parts = threads.spans(data.shape[0], _ROWS_AT_ONCE)
    results = np.concatenate([primal.evaluate(landmarks.rows_of(data, part)) for part in parts])
    return results.reshape(len(results), *coefficients.shape[1:])


def keep(kernel: Kernel, data: Data, rows: np.ndarray) -> Anchors:
    """`Anchors.keep` on data that was left in place."""
    if isinstance(kernel, Precomputed):
        return Anchors.keep(kernel, data, rows)
    return Anchors.keep(kernel, landmarks.rows_of(data, rows))


def training_diagonal(kernel: Kernel, data: Data, rows: np.ndarray | None = None) -> np.ndarray:
    """k(x, x) for some training rows, by default all, of data that was left in place."""
    rows = np.arange(data.shape[0]) if rows is None else rows
    if isinstance(kernel, Precomputed):
        return np.asarray(data.diagonal()[rows], np.float64)
    blocks = (landmarks.rows_of(data, rows[p]) for p in threads.spans(len(rows), _ROWS_AT_ONCE))
    return np.concatenate([surrogates.diagonal(kernel, block) for block in blocks])


class _BoundByBlock(Gram):
    def __init__(self, anchors: Anchors, data: Data, cost: float) -> None:
        self.anchors, self.data, self.cost = anchors, data, cost
        self.shape = data.shape[0], len(anchors)

    def diag(self) -> np.ndarray:
        raise TypeError("The two sides of this operator are different rows.")

    def _fill(self, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
        gram = self.anchors.gram(landmarks.rows_of(self.data, rows))
        gram._fill(np.arange(len(rows)), columns, out)


def _binding_copies(kernel: Kernel, data: Data) -> bool:
    if not isinstance(data, np.ndarray) or data.ndim != 2:
        return False
    is_clean = data.dtype == np.float64 and data.flags.c_contiguous
    return not is_clean or isinstance(kernel, Precomputed) or any(kernel.trace().views)


def gram_in_place(anchors: Anchors, data: Data) -> Gram:
    """All rows against the anchors, for many passes. A long array is never copied whole."""
    if data.shape[0] > _ROWS_AT_ONCE and _binding_copies(anchors.kernel, data):
        cost = anchors.gram(landmarks.rows_of(data, slice(256))).cost
        gram: Gram = _BoundByBlock(anchors, data, cost)
    else:
        gram = anchors.gram(landmarks.rows_of(data, slice(None)))
    return for_landmark_reuse(gram)
