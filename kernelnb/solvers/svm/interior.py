"""Mehrotra's predictor-corrector method, for an SVM whose features are explicit.

With the multipliers α in [0, limits] and the weights and offsets z, the optimum has

    penalty z = rowsᵀ α - totals,    slack = rows z - margins,

where α is 0 if its slack is positive, and at its limit if negative. z is a variable of its own and
never comes from the first equation, whose sum cancels. Newton's method ignores the columns' scales,
so some dozens of steps suffice where SMO would need millions.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kernelnb.linalg.graded import GradedQR
from kernelnb.solvers.svm import tuning

_EPSILON = float(np.finfo(np.float64).eps)
# Damping shortens the steps among rows whose slacks are noise.
_ROW_DAMPING = 4.0


class _Attempt(NamedTuple):
    """No one setting suits all data, and the caller checks every point, so several are tried.

    An outlier's α ends at its limit or near 1 / its size: the start divides it by a `power` of that
    size. `damping` keeps z from drifting along collinear columns, but slows nearly collinear ones.
    """

    power: float
    damping: float
    steps: int


_ATTEMPTS = _Attempt(0.0, 1e-20, 80), _Attempt(0.5, 1e-20, 160), _Attempt(0.0, 1e-26, 80)


class QuadraticProgram(NamedTuple):
    """The problem above, with rows whose typical entry is 1 and limits of at most 1."""

    rows: np.ndarray
    margins: np.ndarray
    limits: np.ndarray
    penalty: np.ndarray
    totals: np.ndarray


class Point(NamedTuple):
    """`noise` is the rounding of each slack, and `level` their typical size.

    `mass` is the size of the terms that each column adds up in rowsᵀ α.
    """

    alpha: np.ndarray
    z: np.ndarray
    slack: np.ndarray
    noise: np.ndarray
    mass: np.ndarray
    level: float


def _start(
    program: QuadraticProgram, sizes: np.ndarray, power: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rows, margins, limits, penalty, totals = program
    alpha = limits / (1 + sizes.max(axis=1) ** power)
    mass, level = alpha @ sizes, np.abs(margins).max()
    if not level:  # the slacks are then no larger than these multipliers would make them
        level = ((mass + np.abs(totals))[penalty > 0] / penalty[penalty > 0]).max()
    room = np.array([alpha, limits - alpha])
    # The forces must not vanish before the imbalance that large rows start with.
    return np.zeros(rows.shape[1]), room, level * mass.max() / alpha.sum() / room


class _Direction(NamedTuple):
    """`reach` is the longest step, up to about 1, that keeps rooms and forces positive."""

    z: np.ndarray
    room: np.ndarray
    force: np.ndarray
    reach: float


def iterates(program: QuadraticProgram) -> Iterator[Point]:
    """Points that approach the optimum, in one attempt after another."""
    for attempt in _ATTEMPTS:
        yield from itertools.islice(_path(program, attempt), attempt.steps)


def _path(program: QuadraticProgram, attempt: _Attempt) -> Iterator[Point]:
    rows, margins, limits, _, _ = program
    sizes = np.abs(rows)
    # `room` is each α's distance to its two bounds, and `force` their Lagrange multipliers.
    z, room, force = _start(program, sizes, attempt.power)
    while np.isfinite(z).all() and (room * force > 0).all():
        slack, noise = rows @ z - margins, _EPSILON * (sizes @ np.abs(z) + np.abs(margins))
        level = float(np.abs(margins).max() or np.median(force.sum(axis=0)))
        alpha = np.where(room[0] < room[1], room[0], limits - room[1])
        point = Point(alpha, z, slack, noise, alpha @ sizes, level)
        yield point
        move = _direction(program, point, room, force, attempt.damping)
        step = tuning.TO_BOUNDARY * move.reach
        z, room, force = z + step * move.z, room + step * move.room, force + step * move.force


def _direction(
    program: QuadraticProgram, point: Point, room: np.ndarray, force: np.ndarray, damping: float
) -> _Direction:
    rows, _, _, penalty, totals = program
    resistance = (force / room).sum(axis=0) + _ROW_DAMPING * point.noise / room.min(axis=0)
    root, size = resistance**-0.5, len(rows)
    ridge = penalty + damping * point.mass / point.level
    # The normal equations would square the range of the rows' sizes.
    factors = GradedQR(np.vstack([rows * root[:, None], np.diag(np.sqrt(ridge))]))
    excess = point.alpha @ rows - totals - penalty * point.z
    imbalance = factors.solve_transposed(excess)

    def towards(products: np.ndarray) -> _Direction:
        """Newton's step to a point where room times force is `products`."""
        wanted = products / room
        pull = np.append(root * (wanted[0] - wanted[1] - point.slack), np.zeros(len(ridge)))
        rotated = factors.rotate(pull)
        dz = factors.solve(rotated[: len(ridge)] + imbalance)
        rotated[: len(ridge)] = -imbalance
        d_alpha = root * factors.rotate_back(rotated)[:size]
        # One refinement gives digits to multipliers that are many orders below the others.
        left = factors.solve_transposed(excess + d_alpha @ rows - ridge * dz)
        dz, d_alpha = dz + factors.solve(left), d_alpha - root * factors.rotate_back(left)[:size]
        d_room = np.array([d_alpha, -d_alpha])
        d_force = wanted - force - force * d_room / room
        fall = max((-d_room / room).max(), (-d_force / force).max(), tuning.TO_BOUNDARY)
        return _Direction(dz, d_room, d_force, 1 / fall)

    def products_after(move: _Direction, step: float) -> np.ndarray:
        return (room + step * move.room) * (force + step * move.force)

    move, now = towards(np.zeros_like(room)), (room * force).mean()
    centre = now * (products_after(move, min(move.reach, 1.0)).mean() / now) ** 3
    # After a short predictor, its full second-order term would mislead.
    products = centre - (move.reach if move.reach < 0.1 else 1.0) * move.room * move.force
    move = towards(products)
    # Gondzio's correctors recentre the few rows that would cut the step short.
    for _ in range(tuning.CORRECTORS):
        if move.reach > 0.9:
            break
        reached = products_after(move, min(1.0, 1.5 * move.reach + 0.2))
        products += np.maximum(reached.clip(centre / 10, 10 * centre) - reached, -10 * centre)
        if (trial := towards(products)).reach < 1.01 * move.reach:
            break
        move = trial
    return move
