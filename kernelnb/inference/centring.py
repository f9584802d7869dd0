"""Stand-ins for a kernel whose values are nearly equal, as they are far from the origin.

A test sees only differences between rows in feature space, which such values have rounded away.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from kernelnb.data.forms import Data
from kernelnb.data.given import as_given
from kernelnb.data.sources import RowSource
from kernelnb.engine.operators.gram import Gram
from kernelnb.estimators.common.base import Training
from kernelnb.estimators.common.feature_space import FeatureSpace
from kernelnb.kernels import surrogates
from kernelnb.kernels.base import Kernel
from kernelnb.kernels.feature_maps.finite import FeatureWeights
from kernelnb.kernels.rkhs import Anchors, RKHSFunction
from kernelnb.kernels.small_distances import TINY, small_distances, spread_rows
from kernelnb.kernels.validity import checked_gram

# Distances replace the values in a statistic, where no user sees them, if smaller by this factor.
_FAR_SMALLER = 1e-3


def up_to_centring(kernel: Kernel, data: Data) -> Gram:
    """The kernel as an operator, or its distances where those keep more digits."""
    gram = checked_gram(kernel, data)
    return small_distances(kernel, data, gram, _FAR_SMALLER) or gram


def _for_witness(kernel: Kernel, source: RowSource) -> tuple[Kernel, FeatureSpace | None]:
    """Where values cancel: the kernel less a constant k(x, x), or else its finite features."""
    if kernel._is_external or kernel._is_pairwise:
        return kernel, None
    sample = source.take(spread_rows(source.size))
    if small_distances(kernel, sample, kernel._gram_of(sample), TINY) is None:
        return kernel, None
    k, rules = surrogates.expression_and_rules(kernel)
    if rules.is_steady(k):
        return surrogates.Separation(kernel), None
    return kernel, FeatureSpace.of(kernel, Training(source, None))


def _origin(space: FeatureSpace) -> np.ndarray:
    return np.median(space.rows.take(spread_rows(space.rows.size)), axis=0)


def contrast(kernel: Kernel, points: Data, shares: np.ndarray) -> RKHSFunction:
    """Σ aᵢ k(·, xᵢ), for `shares` aᵢ that sum to 0."""
    kernel, space = _for_witness(kernel, RowSource(points))
    function = RKHSFunction(kernel, as_given(points), shares)
    if space:
        origin = _origin(space)
        weights = space.rows.total(lambda features, own: own @ (features - origin), shares)
        function._primal = FeatureWeights(function.kernel, weights)
    return function


def lifted(function: RKHSFunction, row: Data, value: float) -> RKHSFunction:
    """A `contrast`, plus the nearly constant function that gives it this value at a row."""
    kernel, points = function.kernel, function.points
    if isinstance(kernel, surrogates.Separation):  # which has no constant part of its own
        typical = -np.median(kernel(points, as_given(row))[:-1])
        function = RKHSFunction(kernel + typical / TINY, points, function.coefficients)
    step = RKHSFunction(function.kernel, as_given(row), [1])
    return function + step * ((value - function(step.points)[0]) / step(step.points)[0])


def values_at(kernel: Kernel, source: RowSource, new: Data) -> Callable[[slice], np.ndarray]:
    """k between some of the source's rows and the `new` ones, up to a term for each new one."""
    kernel, space = _for_witness(kernel, source)
    if space:
        origin, features = _origin(space), space.rows.features(new)
        return lambda rows: (space.rows.take(rows) - origin) @ features.T
    anchors = Anchors(kernel, new)
    return lambda rows: anchors.gram(source.take(rows)).block()
