"""The logistic loss of two classes or more, with its first and second derivatives."""

import math

import numpy as np
from scipy import special

from kernelnb.engine.jit import compiled


def with_reference(scores: np.ndarray) -> np.ndarray:
    """One column for each class: with two classes, the first one's score is 0."""
    return np.hstack([np.zeros_like(scores), scores]) if scores.shape[1] == 1 else scores


def first_intercepts(totals: np.ndarray, fit_intercept: bool) -> np.ndarray:
    """The best intercepts for f = 0, given each class's weight."""
    logs = np.log(totals) * fit_intercept
    return np.diff(logs) if len(logs) == 2 else logs - logs.mean()


@compiled
def _less_largest(scores: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(scores)):
        row, top = scores[i], -np.inf
        for score in row:
            top = max(top, score)
        for j in range(len(row)):
            out[i, j] = row[j] - top


@compiled
def _turn_into_slopes(
    odds: np.ndarray, logs: np.ndarray, y: np.ndarray, weights: np.ndarray
) -> float:
    """Returns the loss. Summing over the other classes keeps the digits of one that is nearly 0."""
    loss = 0.0
    for i in range(len(odds)):
        row, own, lead = odds[i], odds[i, y[i]], logs[i, y[i]]
        row[y[i]] = others = 0.0
        for value in row:
            others += value
        row[y[i]] = -others
        loss += weights[i] * (math.log(others + own) - lead if lead else math.log1p(others))
        scale = weights[i] / (others + own)
        for j in range(len(row)):
            row[j] *= scale
    return loss


def _log_odds(scores: np.ndarray) -> np.ndarray:
    """The scores less each row's largest, so that their exponentials cannot overflow."""
    _less_largest(np.ascontiguousarray(scores), logs := np.empty(scores.shape))
    return logs


class LogLoss:
    """y holds class numbers. Scores have one column for two classes, and otherwise one for each."""

    def gradient(
        self, scores: np.ndarray, y: np.ndarray, weights: np.ndarray
    ) -> tuple[float, np.ndarray]:
        if scores.shape[1] == 1:
            signs = 1.0 - 2.0 * y
            wrong = signs * scores[:, 0]
            slopes = weights * signs * special.expit(wrong)
            return float(weights @ np.logaddexp(0.0, wrong)), slopes[:, None]
        slopes = np.exp(logs := _log_odds(scores))
        return _turn_into_slopes(slopes, logs, y.astype(np.int64), np.array(weights)), slopes

    def curvature(self, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return self.class_curvatures(scores, weights).mean(axis=1)

    def class_curvatures(self, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The second derivative by each score, for changes that sum to 0 over many classes."""
        if (count := scores.shape[1]) == 1:
            return weights[:, None] * special.expit(scores) * special.expit(-scores)
        probabilities = np.exp(_log_odds(scores))
        probabilities /= np.einsum("ij->i", probabilities)[:, None]
        return probabilities * (1 - probabilities) * (weights * count / (count - 1))[:, None]
