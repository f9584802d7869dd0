"""The dual of `problem.py` on explicit features, for columns whose scales defeat SMO.

The answer is a pair: β, with exact zeros and bounds, and the weights w. It is accepted when w meets
the optimality conditions, and equals Φᵀβ for features that differ from Φ only in their last digits.
"""

from __future__ import annotations

import dataclasses
import itertools

import numpy as np

from kernelnb.engine import threads
from kernelnb.solvers.graded import GradedQR
from kernelnb.solvers.interior import Point, Program, iterates
from kernelnb.solvers.problem import Problem, Solution, Unbounded

_EPSILON = float(np.finfo(np.float64).eps)
_BACKWARD_ERROR = 256 * _EPSILON
_MOST_STEPS, _USUAL_STEPS = 300, 30
# A row is on the margin if its slack is within this share of the typical one, or within its noise.
_ON_MARGIN, _NOISES = 1e-7, 16
# A C of this many times 1/K, for the smallest feature, gives the hard margin if there is one.
_HARD_CAP = 1e16
_MOST_VALUES, _MOST_WORK = 4e7, 3e10


def cost(size: int, width: int) -> float:
    """Rough cycles for `size` variables and `width` features; infinite if too large to try."""
    rank = min(size, width)
    if size * width > _MOST_VALUES or size * width * rank > _MOST_WORK:
        return np.inf
    return size * width * rank + _USUAL_STEPS * (1e6 + (size + rank) * (400 + rank * (60 + rank)))


def solve(problem: Problem, features: np.ndarray, tol: float, most_steps: int) -> Solution | None:
    """`features` has a row for each variable. None if float64 does not hold the answer."""
    with threads.serial_blas(), np.errstate(all="ignore"):
        # The offsets absorb a shift of the features, apart from its share of Σβ.
        origin = np.median(features, axis=0)
        total = problem.beta.sum() if (problem.upper > 0).all() else 0.0
        spanning = np.vstack([features - origin, total * origin])
        basis = GradedQR(spanning.T) if len(spanning) < len(origin) else None
        spanning = spanning if basis is None else basis.factor.T
        found = _with_any_bounds(problem, spanning[:-1], spanning[-1], tol, most_steps)
        if found is None:
            return None
        beta, weights, steps = found
        weights = weights if basis is None else basis.rotate_back(weights)
        solution = _audit(dataclasses.replace(problem, beta=beta), features, weights)
    return solution._replace(iterations=steps) if np.isfinite(solution.gap) else None


def _typical_sizes(features: np.ndarray) -> np.ndarray:
    """Each column's median non-zero magnitude, or else the largest column's."""
    used = (np.abs(column[column != 0]) for column in features.T)
    sizes = np.array([np.median(column) if len(column) else 0.0 for column in used])
    return np.where(sizes > 0, sizes, sizes.max() or 1.0)


def _with_any_bounds(
    problem: Problem, centred: np.ndarray, shift: np.ndarray, tol: float, most_steps: int
) -> tuple[np.ndarray, np.ndarray, int] | None:
    """A huge C is first lowered, which changes nothing if no multiplier then reaches it."""
    sizes, limits = _typical_sizes(centred), problem.upper - problem.lower
    C, cap = limits.max(), _HARD_CAP * np.abs(problem.target).max() / sizes.min() ** 2
    if problem.groups == 1 and 0 < cap < C:
        capped = cap * (limits / C if np.inf > C else np.ones(len(limits)))
        found = _optimum(problem, centred, shift, sizes, capped, tol, most_steps)
        if found and (np.abs(found[0]) < capped).all():
            return found
        if found and np.isinf(C):
            raise Unbounded
    if np.isinf(C):
        return None
    return _optimum(problem, centred, shift, sizes, limits, tol, most_steps)


def _optimum(
    problem: Problem,
    centred: np.ndarray,
    shift: np.ndarray,
    sizes: np.ndarray,
    limits: np.ndarray,
    tol: float,
    most_steps: int,
) -> tuple[np.ndarray, np.ndarray, int] | None:
    """β, w and the steps taken, where w = centredᵀβ + shift."""
    signs, C = np.where(problem.upper > 0, 1.0, -1.0), limits.max()
    members = problem.group[:, None] == np.arange(problem.groups)
    program = Program(
        rows=signs[:, None] * np.hstack([centred / sizes, members]),
        margins=signs * problem.target,
        limits=limits / C,
        penalty=np.append(1 / sizes / sizes / C, np.zeros(problem.groups)),
        totals=np.append(-shift / sizes, problem.beta @ members) / C,
    )
    magnitudes = np.abs(program.rows)
    points = itertools.islice(iterates(program), min(most_steps, _MOST_STEPS))
    for steps, point in enumerate(points, 1):
        threads.checkpoint()
        if found := _rounded(program, magnitudes, point, tol):
            alpha, z = found
            beta = signs * np.where(alpha < program.limits, np.minimum(alpha * C, limits), limits)
            return beta, z[: len(sizes)] / sizes, steps
    return None


def _rounded(
    program: Program, magnitudes: np.ndarray, point: Point, tol: float
) -> tuple[np.ndarray, np.ndarray] | None:
    """α with the rows off the margin at their bounds, and z, if these two still agree."""
    rows, margins, limits, penalty, totals = program
    near = min(tol / 10 * min(point.level, 1.0), _ON_MARGIN * point.level)
    is_off = np.abs(point.slack) > np.maximum(near, _NOISES * point.noise)
    candidates = [(np.where(is_off, limits * (point.slack < 0), point.alpha), point.z)]
    if not margins.any():  # where a ν machine has no margin, w = 0 and every row is on it
        candidates.append((point.alpha, np.zeros(len(point.z))))
    for alpha, z in candidates:
        error = np.abs(alpha @ rows - totals - penalty * z)
        is_rounding = error <= _BACKWARD_ERROR * (alpha @ magnitudes + np.abs(totals))
        # A feature that no support vector has must have a weight too small to matter.
        is_harmless = error * magnitudes.max(axis=0) < penalty * near * z.any()
        if (is_rounding | is_harmless).all():
            return alpha, z
    return None


def _audit(problem: Problem, features: np.ndarray, weights: np.ndarray) -> Solution:
    """The gap of the decisions as a model will compute them, and no less than their rounding."""
    residual = problem.target - features @ weights
    gap, offsets = problem.gap(residual)[0], problem.offsets(residual)
    noise = _EPSILON * (np.abs(features) @ np.abs(weights))
    is_near = np.abs(residual - offsets[problem.group]) <= gap + _NOISES * noise
    rounding = float(noise[is_near].max(initial=0))
    objective = float(weights @ weights / 2 - problem.beta @ problem.target)
    gap = max(gap, rounding) if np.isfinite(residual).all() else np.inf
    return Solution(
        problem.beta, residual, offsets, gap, objective, rounding=rounding, weights=weights
    )
