"""Keeping rounding out of a fitted SVM's decisions.

A solver needs its values only to `tol`. But a sum over support vectors that cancels gives other
digits in every order of summing, so a row's decision would vary with its batch, and when exported.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from kernelnb.engine import extended
from kernelnb.kernels.feature_maps.finite import FeatureWeights, finite_map
from kernelnb.kernels.rkhs import Anchors
from kernelnb.solvers.svm.tuning import interior_cost


def steady_weights(
    anchors: Anchors,
    coefficients: np.ndarray,
    primal: FeatureWeights | None,
    scale: float,
    columns: Callable[[], np.ndarray] | None = None,
) -> FeatureWeights | None:
    """Weights to predict from, if there are some already or the sum over `anchors` cancels.

    Decisions are of the size `scale`. `columns` gives their coefficients, if others are stored.
    """
    if not len(anchors):
        return primal
    kernel, points = anchors.kernel, anchors.points
    if primal is not None:
        return primal.steadied(points)
    features = finite_map(kernel, points)
    if features is None or math.isinf(interior_cost(len(anchors), features.width)):
        return None
    norms = np.sqrt(np.abs(kernel._bind(points).diagonal()))
    terms = np.linalg.norm(norms * np.abs(coefficients).max(axis=1))
    if not extended.rounding_shows(terms * norms.max(), scale):
        return None
    rows = features(points).T
    matrix = coefficients if columns is None else columns()
    weights, tail = extended.combined(rows, np.zeros(rows.shape), matrix)
    return FeatureWeights(kernel, weights, tail)
