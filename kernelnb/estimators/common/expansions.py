"""Kernel expansions and diagonals, evaluated on a source's rows."""

from __future__ import annotations

import numpy as np

from kernelnb.data.sources import RowSource
from kernelnb.kernels.base import Kernel
from kernelnb.kernels.feature_maps.finite import FeatureWeights
from kernelnb.kernels.rkhs import Anchors

_ROWS_AT_ONCE = 1 << 15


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
