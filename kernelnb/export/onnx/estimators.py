"""What each estimator makes of its kernel expansion."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from kernelnb.estimators.discriminant import KernelDiscriminantAnalysis
from kernelnb.estimators.gaussian_process.classifier import GaussianProcessClassifier
from kernelnb.estimators.gaussian_process.regressor import GaussianProcessRegressor
from kernelnb.estimators.logistic import KernelLogisticRegression
from kernelnb.estimators.nystroem import Nystroem
from kernelnb.estimators.one_class import OneClassSVM
from kernelnb.estimators.pca import KernelPCA
from kernelnb.estimators.ridge import KernelRidge, KernelRidgeCV
from kernelnb.estimators.svc import SVC, NuSVC
from kernelnb.estimators.svr import SVR, NuSVR
from kernelnb.export.onnx import features, gaussian_processes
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
from kernelnb.solvers.svm.one_vs_one import pairs_of


def _gram(model: Any, rows: Tensor) -> Tensor:
    return BoundTensor(model._anchors.kernel, rows, sample_row(model)).gram(model._anchors.points)


def _expansion(model: Any, rows: Tensor, coefficients: np.ndarray) -> Any:
    """A column for each of the model's functions, without their intercepts."""
    if model._primal is not None:
        return features.evaluate(model._primal, rows, sample_row(model))
    columns = coefficients[:, None] if coefficients.ndim == 1 else coefficients
    if not len(columns):
        return rows.beside(np.zeros((1, columns.shape[1])))
    return _gram(model, rows) @ columns


def _with_reference(log_odds: Any) -> Any:
    return np.hstack([np.zeros((1, 1)), log_odds])


def _pair_decisions(model: Any, rows: Tensor) -> Any:
    """As `decision_function` has them with "ovo"."""
    count = len(model.classes_)
    if count == 2 or model._primal is not None or model._is_on_landmarks or not len(model._anchors):
        columns = model._columns() if model._primal is None else model._coefficients
        return _expansion(model, rows, columns) + model.intercept_
    # A support vector counts only in the pairs of its class.
    gram, (first, second) = _gram(model, rows), pairs_of(count)
    members = np.split(np.arange(len(model._anchors)), np.cumsum(model.n_support_)[:-1])
    nothing = np.zeros((1, count - 1))
    sums = np.hstack(
        [gram.take(own, 1) @ model._coefficients[own] if len(own) else nothing for own in members]
    )
    of_first, of_second = first * (count - 1) + second - 1, second * (count - 1) + first
    return sums.take(of_first, axis=1) + sums.take(of_second, axis=1) + model.intercept_


def _pairwise_classifier(model: Any, rows: Tensor) -> Outputs:
    count, decisions = len(model.classes_), _pair_decisions(model, rows)
    rows.graph.reserve(count * count)
    if count == 2:
        scores, tally = decisions, votes(decisions < 0, count)
        shown = as_output(scores, 1)
    else:
        confidence = per_class(decisions, -decisions, count)
        scores = votes(decisions >= 0, count) + confidence / (3 * (np.abs(confidence) + 1))
        tally = scores if model.break_ties else votes(decisions > 0, count)
        is_ovr = model.decision_function_shape == "ovr"
        shown = as_output(scores, count) if is_ovr else as_output(decisions, len(model.intercept_))
    order = np.arange(count) if model._tie_order is None else model._tie_order
    outputs = {"label": label_of(model.classes_[order], tally.take(order, axis=1))}
    if hasattr(model, "predict_proba") and model._pair_sigmoids is not None:
        raise ValueError("LIBSVM's coupling of probabilities iterates. Set probability=False.")
    if hasattr(model, "predict_proba") and model._calibration is not None:
        logits = -(scores * model._calibration[:, 0] + model._calibration[:, 1])
        log_sigmoids = np.minimum(logits, 0) - np.log(1 + np.exp(-np.abs(logits)))
        shares = (_with_reference(logits) if count == 2 else log_sigmoids).apply("Softmax", axis=1)
        outputs["probabilities"] = Output(shares, (count,))
    return outputs | {"scores": shown}


def _svm_values(model: Any, rows: Tensor) -> Any:
    return _expansion(model, rows, model._coefficients) + model.intercept_


def _svr(model: Any, rows: Tensor) -> Outputs:
    return {"prediction": as_output(_svm_values(model, rows), 1)}


def _one_class(model: Any, rows: Tensor) -> Outputs:
    values, width = _svm_values(model, rows), model._boundary_width
    values = np.where(np.abs(values) <= width * abs(model.intercept_[0]), 0.0, values)
    label = label_of(np.array([-1, 1]), _with_reference((values >= 0).astype(np.float64)))
    return {"label": label, "scores": as_output(values, 1)}


def _ridge(model: Any, rows: Tensor) -> Outputs:
    values = _expansion(model, rows, model.dual_coef_) + model.intercept_
    shape = model.dual_coef_.shape[1:]
    return {"prediction": Output(values, shape) if shape else as_output(values, 1)}


def _softmax_classifier(classes: np.ndarray, scores: Any) -> Outputs:
    count = len(classes)
    decisions = scores.take([1], axis=1) - scores.take([0], axis=1) if count == 2 else scores
    return {
        "label": label_of(classes, scores),
        "probabilities": Output(scores.apply("Softmax", axis=1), (count,)),
        "scores": as_output(decisions, 1 if count == 2 else count),
    }


def _logistic(model: Any, rows: Tensor) -> Outputs:
    scores = _expansion(model, rows, model.dual_coef_) + model.intercept_
    is_binary = len(model.classes_) == 2
    return _softmax_classifier(model.classes_, _with_reference(scores) if is_binary else scores)


def _discriminant(model: Any, rows: Tensor) -> Outputs:
    projected, centroids = (
        _expansion(model, rows, model.dual_coef_) - model._means,
        model.centroids_,
    )
    scores = projected @ centroids.T - np.square(centroids).sum(axis=1) / 2 + np.log(model.priors_)
    width = model._n_features_out
    transformed = Output(projected.take(range(width), axis=1), (width,))
    return _softmax_classifier(model.classes_, scores) | {"transformed": transformed}


def _pca(model: Any, rows: Tensor) -> Outputs:
    if not model._n_features_out:
        raise ValueError("it has no components, because its kernel sees all rows as equal.")
    scores = _expansion(model, rows, model._coefficients) - model._means * model._scales
    return {"transformed": Output(scores, (model._n_features_out,))}


def _nystroem(model: Any, rows: Tensor) -> Outputs:
    values = _expansion(model, rows, model.normalization_.T)
    return {"transformed": Output(values, (model._n_features_out,))}


LOWERINGS: dict[type, Callable[[Any, Tensor], Outputs]] = {
    SVC: _pairwise_classifier,
    NuSVC: _pairwise_classifier,
    SVR: _svr,
    NuSVR: _svr,
    OneClassSVM: _one_class,
    KernelRidge: _ridge,
    KernelRidgeCV: _ridge,
    KernelLogisticRegression: _logistic,
    KernelDiscriminantAnalysis: _discriminant,
    GaussianProcessRegressor: gaussian_processes.regressor,
    GaussianProcessClassifier: gaussian_processes.classifier,
    KernelPCA: _pca,
    Nystroem: _nystroem,
}
