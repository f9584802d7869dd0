"""From the processes of a classifier to its answers for clean rows."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from kernelnb.data.forms import Data
from kernelnb.solvers.gaussian_process import laplace

if TYPE_CHECKING:
    from kernelnb.estimators.gaussian_process.classifier import GaussianProcessClassifier


def pairs(count: int) -> list[tuple[int, int]]:
    return list(itertools.combinations(range(count), 2))


def tasks(codes: np.ndarray, count: int, by_pairs: bool) -> list[tuple[np.ndarray | None, int]]:
    """The rows of each process, or None for all, and its second class."""
    if by_pairs and count > 2:
        return [(np.flatnonzero((codes == a) | (codes == b)), b) for a, b in pairs(count)]
    return [(None, code) for code in range(int(count == 2), count)]


def winners(model: GaussianProcessClassifier, data: Data) -> np.ndarray:
    """The number of each row's class."""
    if len(model.classes_) == 2:
        return (model._latent_mean(data) > 0).astype(int)
    return _vote(model, data) if model._by_pairs else _chances(model, data).argmax(axis=1)


def probabilities(model: GaussianProcessClassifier, data: Data) -> np.ndarray:
    if len(model.classes_) == 2:
        means, variances = model._latent_moments(data)
        return np.column_stack([laplace.probabilities(m, variances) for m in (-means, means)])
    if model._by_pairs:
        raise ValueError(
            "multi_class='one_vs_one' does not support predicting probability estimates. Use "
            "'one_vs_rest'."
        )
    return (chances := _chances(model, data)) / chances.sum(axis=1, keepdims=True)


def _chances(model: GaussianProcessClassifier, data: Data) -> np.ndarray:
    """A column for each process, with the probability of its second class."""
    if not model._has_variances():  # then only their order is used
        return special.expit(np.column_stack([p._latent_mean(data) for p in model.estimators_]))
    moments = (each._latent_moments(data) for each in model.estimators_)
    return np.column_stack([laplace.probabilities(*pair) for pair in moments])


def _vote(model: GaussianProcessClassifier, data: Data) -> np.ndarray:
    """Probabilities only settle ties, as in scikit-learn."""
    first, second = np.eye(len(model.classes_))[np.transpose(pairs(len(model.classes_)))]
    wins = np.column_stack([each._latent_mean(data) > 0 for each in model.estimators_])
    votes = wins @ second + ~wins @ first
    is_best = votes == votes.max(axis=1, keepdims=True)
    if len(tied := np.flatnonzero(is_best.sum(axis=1) > 1)):
        support = _chances(model, data[tied]) @ (second - first)
        votes[tied] = np.where(is_best[tied], support, -np.inf)
    return votes.argmax(axis=1)
