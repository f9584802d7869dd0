"""Kernel expansions: their functions, and the rows that they rest on."""

from __future__ import annotations

import numpy as np

from kernelnb.data.sources import RowSource
from kernelnb.kernels.base import Kernel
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
    if anchors.kernel._is_pairwise:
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
    anchors: Anchors, coefficients: np.ndarray, primal: FeatureWeights | None, source: RowSource
) -> np.ndarray:
    """The functions on some rows, through their weights if they have any."""
    if primal is None:
        return np.concatenate([gram.matvec(coefficients) for _, gram in anchors.stream(source)])
    results = np.concatenate([primal.evaluate(block) for _, block in source.blocks(_ROWS_AT_ONCE)])
    return results.reshape(len(results), *coefficients.shape[1:])


def training_diagonal(kernel: Kernel, source: RowSource) -> np.ndarray:
    """The diagonal of the training rows' operator."""
    return np.concatenate(
        [
            kernel._diagonal(block, np.arange(part.start, part.stop))
            for part, block in source.blocks()
        ]
    )
