"""Probabilities for SVMs: scikit-learn's sigmoid calibration of out-of-fold decisions.

Only the sigmoids' two numbers are kept, so that a model stays a set of arrays.
"""

import zlib
from collections.abc import Set
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit, log_expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin, clone

from kernelnb.kernels.data import Data, Frame

_FOLDS = 5


class _GivenScores(ClassifierMixin, BaseEstimator):
    """A classifier whose input is its own decision function."""

    def fit(self, X: np.ndarray, y: np.ndarray, sample_weight: Any = None) -> "_GivenScores":
        self.classes_ = np.unique(y)
        return self

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        return X[:, 0] if X.shape[1] == 1 else X

    predict = decision_function


def _fingerprints(data: Data) -> np.ndarray:
    """A number for each row that depends on its content alone."""
    if isinstance(data, Frame) or data.dtype == object:
        rows = np.asarray(data).reshape(data.shape[0], -1)
        texts = (repr([sorted(map(repr, v)) if isinstance(v, Set) else v for v in r]) for r in rows)
        return np.array([zlib.crc32(text.encode()) for text in texts])
    matrix = sparse.csr_array(data)
    terms = np.sin(matrix.indices + 1.0) * matrix.data
    return np.bincount(
        np.repeat(np.arange(data.shape[0]), np.diff(matrix.indptr)), terms, data.shape[0]
    )


def _folds(fingerprints: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Each class's distinct rows are dealt round the folds; -1 marks a class's only row.

    Copies of a row share a fold, so they leak nothing, and count exactly as a weight does.
    """
    folds = np.empty(len(codes), int)
    for code in np.unique(codes):
        _, ranks = np.unique(fingerprints[codes == code], return_inverse=True)
        folds[codes == code] = ranks % _FOLDS if ranks.any() else -1
    return folds


def fit(model: Any, data: Data, y: Any, weights: np.ndarray | None) -> np.ndarray:
    """The slope and intercept of each class's sigmoid; one pair for two classes."""
    from sklearn.calibration import CalibratedClassifierCV

    y, count = np.asarray(y).ravel(), len(model.classes_)
    weights = np.ones(len(y)) if weights is None else weights
    rows = np.flatnonzero((weights > 0) & np.isin(y, model.classes_))
    codes = model.classes_.searchsorted(y[rows])
    folds = _folds(_fingerprints(data)[rows], codes)
    scores = np.empty((len(rows), count if count > 2 else 1))
    fold_model = clone(model).set_params(probability=False, warm_start=False, verbose=False)
    for fold in np.unique(folds):
        held_out, fold_weights = rows[folds == fold], weights.copy()
        fold_weights[held_out] *= fold < 0
        values = fold_model.fit(data, y, fold_weights)._scores(data[held_out], per_class=True)
        scores[folds == fold] = values.reshape(len(held_out), -1)
    everything = np.arange(len(rows))
    calibrated = CalibratedClassifierCV(_GivenScores(), cv=[(everything, everything)])
    calibrated.fit(scores, codes, sample_weight=weights[rows])
    return np.array(
        [(each.a_, each.b_) for each in calibrated.calibrated_classifiers_[0].calibrators]
    )


def probabilities(sigmoids: np.ndarray, scores: np.ndarray) -> np.ndarray:
    logits = -(sigmoids[:, 0] * scores.reshape(len(scores), -1) + sigmoids[:, 1])
    if len(sigmoids) == 1:
        return expit(np.hstack([-logits, logits]))
    return softmax(log_expit(logits), axis=1)
