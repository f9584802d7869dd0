"""The point sets that the refuter tries: integer patterns, each at many rational scales."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from kernelnb.verify.problem import Problem

_RATIOS = [1, 2, 3, 1.5, 4, 5, 10, 20, 50, 100, 1000, 10**4, 10**6]
SIMPLE_SCALES = list(dict.fromkeys(Fraction(r) ** sign for r in _RATIOS for sign in (1, -1)))
_DIGITS = [*range(10, 20), *range(20, 40, 2), *range(40, 100, 5)]
FINE_SCALES = [n * Fraction(10) ** power for power in (-2, -1, -3, 0) for n in _DIGITS]


def lattice(side: int, dim: int) -> np.ndarray:
    return np.array(list(itertools.product(range(side), repeat=dim))) - (side - 1) // 2


def _star(dim: int) -> np.ndarray:
    """The origin, and a step each way along each axis."""
    axes = np.eye(dim, dtype=int)
    return np.vstack([0 * axes[:1], axes, -axes])


def _centred(side: int, dim: int) -> np.ndarray:
    """A lattice with the centres of its cells: a denser packing than the lattice alone."""
    corners = 2 * lattice(side, dim)
    return np.vstack([corners, 2 * (lattice(side - 1, dim) - side % 2) + 1])


def _small_patterns(dim: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    yield from (lattice(2, 1), lattice(3, 1), lattice(4, 1) + 2, lattice(8, 1))
    yield from (lattice(3, 2), lattice(2, 3), _star(3), lattice(20, 1), lattice(5, 2))
    yield rng.integers(-4, 5, (16, min(dim, 4)))
    yield from (lattice(3, 3), _star(min(dim, 8)))


def _large_patterns(dim: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    yield from (lattice(6, 1), lattice(4, 2), lattice(40, 1), lattice(6, 2), lattice(8, 2))
    for width in (1, 2, 3, min(dim, 12)):
        yield rng.integers(-9, 10, (24, width))
    yield from (_centred(3, 3), lattice(4, 3), _star(min(dim, 32)), lattice(2, 6))
    yield from (lattice(3, 4), _centred(7, 2) * [4, 7], lattice(120, 1), lattice(12, 2))
    yield from (lattice(2, 8), _centred(5, 3), lattice(4, 4))


def _axes(problem: Problem, dim: int) -> list[int]:
    """The coordinates, beginning with those that the kernel singles out."""
    first: list[int] = []
    for statistic in problem.statistics:
        steps = problem.layouts[dim][statistic.view]
        columns = list(range(dim)) if steps or statistic.name == "Coordinate" else []
        for name, positions in steps:
            columns = [columns[n] for n in positions] if name == "select" else columns
        first += [columns[statistic.column]] if statistic.name == "Coordinate" else columns
    return list(dict.fromkeys([*sorted(first), *range(dim)]))


def placed(problem: Problem, pattern: np.ndarray) -> Iterator[np.ndarray]:
    """The pattern within the domain, in the least dimension that holds it, along several axes."""
    size, width = pattern.shape
    dim = min((dim for dim in problem.layouts if dim >= width), default=None)
    if dim is None:
        return
    axes, restricted = _axes(problem, dim), list(problem.restricted[dim])
    is_isotropic = not any(problem.layouts[dim]) and all(
        statistic.name != "Coordinate" for statistic in problem.statistics
    )
    # The first axes, and then the first of those that may be negative.
    free = np.flatnonzero(~np.isin(axes, restricted))[:3]
    starts = [0] if is_isotropic else [*range(6), *free]
    for start in dict.fromkeys(min(start, dim - width) for start in starts):
        points = np.zeros((size, dim), int)
        points[:, axes[start : start + width]] = pattern
        points[:, restricted] -= np.minimum(points[:, restricted].min(axis=0), 0)
        yield points


def designs(problem: Problem, large: bool) -> Iterator[np.ndarray]:
    patterns = _large_patterns if large else _small_patterns
    for pattern in patterns(max(problem.layouts), np.random.default_rng(0)):
        yield from placed(problem, pattern)
