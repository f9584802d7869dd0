"""The means, spreads and probabilities of Gaussian processes."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import linalg

from kernelnb.data.forms import Data
from kernelnb.engine import threads
from kernelnb.export.onnx.features import features_of
from kernelnb.export.onnx.graph import Tensor
from kernelnb.export.onnx.kernels import BoundTensor
from kernelnb.export.onnx.outputs import (
    Output,
    Outputs,
    as_output,
    label_of,
    per_class,
    sample_row,
    votes,
)
from kernelnb.kernels.rkhs import Anchors
from kernelnb.solvers.gaussian_process import laplace

# A triangular system is solved for so many unknowns at a time.
_BAND = 128


def _whitened(values: Any, lower: np.ndarray) -> Any:
    """L⁻¹v for each row v, by forward substitution on bands, since ONNX has no solver.

    A product with a band's inverse loses digits if the noise is small. Refinement restores them.
    """
    values.graph.require_room(4 * lower.size)
    solved: list[Any] = []
    for band in threads.spans(len(lower), _BAND):
        rest, own = values.take(range(len(lower))[band], axis=1), np.tril(lower[band, band])
        if solved:
            rest = rest - np.hstack(solved) @ lower[band, : band.start].T
        inverse = linalg.solve_triangular(own, np.eye(len(own)), lower=True).T
        guess = rest @ inverse
        solved.append(guess + (rest - guess @ own.T) @ inverse)
    return np.hstack(solved)


def _squares(values: Any) -> Any:
    return np.square(values).sum(axis=1, keepdims=True)


class _NewRows:
    """Their kernel values with a process's anchors, and what those leave of their variance."""

    def __init__(self, anchors: Anchors, rows: Tensor, sample: Data) -> None:
        self._bound = BoundTensor(anchors.kernel, rows, sample)
        self.gram: Any = self._bound.gram(anchors.points)

    def variances(self, whitened: Any) -> Any:
        return np.maximum(self._bound.diagonal(self._bound.trace.program) - _squares(whitened), 0)


def regressor(model: Any, rows: Tensor, return_std: bool = False) -> Outputs:
    trend, sample = model._trend() if model._has_trend else None, sample_row(model)
    posterior = trend.posterior if trend else model._posterior()
    new = _NewRows(trend.rest if trend else model._anchors, rows, sample)
    means, scales = new.gram @ posterior.coefficients, model._y_train_std
    if trend:
        features: Any = features_of(trend.features.kernel, rows, sample)
        rows.graph.reserve(trend.features.width)
        means = means + features @ posterior.weights
    outputs = {"prediction": as_output(means * scales + model._y_train_mean, len(scales))}
    if not return_std:
        return outputs
    variances = new.variances(whitened := _whitened(new.gram, posterior.lower))
    if trend:
        unexplained = _whitened(features, posterior.upper.T) - whitened @ posterior.basis
        variances = variances + _squares(unexplained)
    return outputs | {"std": as_output(np.sqrt(variances) * scales, len(scales))}


def _latent_moments(process: Any, rows: Tensor, sample: Data) -> tuple[Any, Any]:
    process._require_expansion()
    new = _NewRows(process._anchors, rows, sample)
    variances = new.variances(_whitened(new.gram, process._factor))
    return new.gram @ process._coefficients[:, None], variances


def classifier(model: Any, rows: Tensor) -> Outputs:
    count, sample = len(model.classes_), sample_row(model)
    moments = [_latent_moments(each, rows, sample) for each in model.estimators_]
    if count == 2:
        moments.insert(0, (-moments[0][0], moments[0][1]))
    means: Any = np.hstack([mean for mean, _ in moments])
    chances: Any = np.hstack([laplace.probabilities(*each).reshape(-1, 1) for each in moments])
    if count > 2 and model._by_pairs:
        # A class's support is below `count` in size, so it only settles ties.
        support = per_class(-chances, chances, count) / (2 * count)
        return {"label": label_of(model.classes_, votes(means <= 0, count) + support)}
    return {
        "label": label_of(model.classes_, means if count == 2 else chances),
        "probabilities": Output(chances / chances.sum(axis=1, keepdims=True), (count,)),
    }
