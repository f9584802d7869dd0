"""Linear and polynomial terms of a kernel on large columns, kept as features.

Their values would hide the noise and the other terms in float64, so they never join the matrix.
"""

from __future__ import annotations

import abc
import functools
import operator
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kernelnb.data.forms import Data
from kernelnb.data.sources import RowSource
from kernelnb.engine import threads
from kernelnb.engine.simd.mirror import mirror
from kernelnb.estimators.gaussian_process import exact, predictions
from kernelnb.estimators.gaussian_process.spaces import CompiledSpace, Space
from kernelnb.kernels.algebra import Named, Scaled, Sum
from kernelnb.kernels.base import Kernel
from kernelnb.kernels.feature_maps.finite import FiniteMap, features_of, finite_map
from kernelnb.kernels.gradients.same_rows import Chain, same_rows
from kernelnb.kernels.gradients.traced import GradientTrace, standing_for
from kernelnb.kernels.rkhs import Anchors
from kernelnb.kernels.white import White
from kernelnb.linalg import dense
from kernelnb.linalg.inverse import whiten
from kernelnb.solvers.gaussian_process.explicit_basis import BasisLikelihood, BasisPosterior
from kernelnb.solvers.gaussian_process.likelihood import Covariance
from kernelnb.solvers.gaussian_process.objective import Objective
from kernelnb.solvers.gaussian_process.posterior import check_rounding, row_tasks

# Terms are kept apart once they are so many times the targets' variance, if they have few features.
_LARGE, _MOST_FEATURES = 1e8, 1000


class Split(NamedTuple):
    """Two kernels that add up to the given one, and share its parts."""

    trend: Kernel
    rest: Kernel


def _terms(kernel: Kernel) -> list[Kernel]:
    """A factor or a name on a sum is put on each of its terms."""
    if isinstance(kernel, Sum):
        return _terms(kernel.k1) + _terms(kernel.k2)
    if isinstance(kernel, Scaled | Named) and len(inner := _terms(kernel.kernel)) > 1:
        return [standing_for(kernel, kernel=term) for term in inner]
    return [kernel]


def _has_features(term: Kernel, data: Data) -> bool:
    return not (term._is_pairwise or term.trace().has_noise or finite_map(term, data) is None)


def is_white(kernel: Kernel) -> bool:
    """Whether each term is plainly noise, so that landmarks have nothing to explain."""
    parts = (part for part, _ in kernel.parts())
    return all(isinstance(part, Sum | Scaled | Named | White) for part in parts)


def split(kernel: Kernel, data: Data) -> Split | None:
    """None if no term has finite features."""
    trend: list[Kernel] = []
    rest: list[Kernel] = []
    for term in _terms(kernel):
        (trend if _has_features(term, data) else rest).append(term)
    if not trend:
        return None
    return Split(*(functools.reduce(operator.add, t or [White(0).fixed()]) for t in (trend, rest)))


def can_be_kept(kernel: Kernel, data: Data, fewer_than: int = _MOST_FEATURES) -> bool:
    """Whether the kernel has a trend with few features, on rows like these."""
    if (parts := split(kernel, data)) is None:
        return False
    return FiniteMap(parts.trend, data[:1]).width < min(fewer_than, _MOST_FEATURES)


def is_needed(kernel: Kernel, source: RowSource, y: np.ndarray, large: float = _LARGE) -> bool:
    """Whether the kernel has a trend that is `large` on these rows, and narrower than them."""
    if (parts := split(kernel, first := source.take(slice(1)))) is None:
        return False
    with np.errstate(all="ignore"):
        variance = y.var(axis=0).min() or np.square(y).max() or 1.0
    sizes = (parts.trend._squared_norms(block).max() for _, block in source.blocks())
    return any(size > large * variance for size in sizes) and can_be_kept(kernel, first, len(y))


class SplitSpace:
    """The two parts of a space's kernel at each theta. Its entries `moving` change the features."""

    def __init__(self, space: CompiledSpace, parts: Split) -> None:
        self._space, (self._trend, self.rest) = space, map(GradientTrace, parts)
        self._of_trend, self._of_rest = map(space.trace.entries_of, parts)
        self._units, chain = np.eye(space.trace.size), space.numbers_at(space.theta)[1]
        self.moving = np.flatnonzero(chain(self._units[self._of_trend]).any(axis=0))

    @classmethod
    def of(cls, space: Space, data: Data) -> SplitSpace | None:
        """None unless the space's own kernel has a trend, whose parameters are all logarithms."""
        if not isinstance(space, CompiledSpace) or not (parts := split(space.trace.kernel, data)):
            return None
        own = cls(space, parts)
        is_whole = (len(own._of_trend), len(own._of_rest)) == (own._trend.size, own.rest.size)
        return own if is_whole and space.is_log[own.moving].all() else None

    def rest_at(self, theta: np.ndarray) -> tuple[np.ndarray, Chain]:
        (numbers, chain), places = self._space.numbers_at(theta), self._units[self._of_rest]
        return numbers[self._of_rest], lambda by_entry: chain(by_entry @ places)

    def features_at(self, theta: np.ndarray, data: Data) -> np.ndarray:
        return features_of(self._trend.at(self._space.numbers_at(theta)[0][self._of_trend]), data)


def likelihood(
    space: Space, data: Data, y: np.ndarray, noise: np.ndarray, apart: bool
) -> Objective:
    """The exact one, with the trend `apart` if that is wanted and the space can be split."""
    if not apart or (parts := SplitSpace.of(space, data)) is None:
        return exact.likelihood(space, data, y, noise)
    covariance, targets = same_rows(parts.rest, data), y.reshape(len(y), -1)

    def covariance_at(theta: np.ndarray) -> Covariance:
        return covariance(*parts.rest_at(theta))

    features_at = functools.partial(parts.features_at, data=data)
    matched = functools.partial(space.matched, data, targets)
    return BasisLikelihood(covariance_at, features_at, parts.moving, targets, noise, matched)


class Predictions(abc.ABC):
    """Of a posterior with a trend, on the scale of the normalised targets."""

    rest: Anchors

    @abc.abstractmethod
    def means(self, data: Data) -> np.ndarray: ...

    @abc.abstractmethod
    def _roots(self, data: Data) -> tuple[np.ndarray, np.ndarray]:
        """The rows whose products the covariance of `rest` loses, and those whose it gains."""

    def _in_parts(self, data: Data) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return (self._roots(data[part]) for part in row_tasks((data.shape[0], len(self.rest))))

    def marginals(self, data: Data, noise: bool) -> tuple[np.ndarray, np.ndarray]:
        kernel, means, variances = self.rest.kernel, [], []
        for _, block in RowSource(data).blocks():
            squares = [[np.square(v).sum(axis=1) for v in two] for two in self._in_parts(block)]
            lost, gained = np.hstack(squares)
            prior = predictions.prior_variances(kernel, block, noise)
            means.append(self.means(block))
            variances.append(predictions.left_over(kernel, prior, lost) + gained)
        return np.concatenate(means), np.concatenate(variances)

    def joint(self, data: Data, noise: bool) -> tuple[np.ndarray, np.ndarray]:
        predictions.require_room(data.shape[0], 2 * len(self.rest))
        kernel = self.rest.kernel
        lost, gained = map(np.concatenate, zip(*self._in_parts(data), strict=True))
        covariance = predictions.prior_covariance(kernel, data, noise)
        left = predictions.left_over(kernel, covariance.diagonal(), np.square(lost).sum(axis=1))
        covariance -= dense.add_gram(np.zeros(covariance.shape), lost.T)
        np.fill_diagonal(covariance, left)
        mirror(dense.add_gram(covariance, gained.T))
        return self.means(data), covariance


class TrendModel(Predictions):
    """The posterior from the training rows in `anchors`."""

    def __init__(self, anchors: Anchors, y: np.ndarray, noise: np.ndarray) -> None:
        data, targets = anchors.points, y.reshape(len(y), -1)
        parts = split(anchors.kernel, data)
        assert parts is not None
        self.features, self.rest = FiniteMap(parts.trend, data[:1]), Anchors(parts.rest, data)
        matrix = parts.rest._gram_of(data).square().astype(np.float64, copy=False)
        self.posterior = found = BasisPosterior(matrix, noise, self.features(data), targets)
        check_rounding(found.lower, targets, found.coefficients)

    def means(self, data: Data) -> np.ndarray:
        parts = row_tasks((data.shape[0], self.features.width))
        trend = np.concatenate([self.features(data[p]) @ self.posterior.weights for p in parts])
        return trend + self.rest.combine(data, self.posterior.coefficients)

    def _roots(self, data: Data) -> tuple[np.ndarray, np.ndarray]:
        block = self.rest.gram(data).block()
        with threads.serial_blas():
            whiten(self.posterior.lower, block)
        return block, self.posterior.unexplained(self.features(data), block)
