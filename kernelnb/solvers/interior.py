"""Mehrotra's predictor-corrector method, for an SVM whose features are explicit.

With the multipliers α in [0, limits] and the weights and offsets z, the optimum has

    penalty z = rowsᵀ α - totals,    slack = rows z - margins,

where α is 0 if its slack is positive, and at its limit if negative. z is a variable of its own and
never comes from the first equation, whose sum cancels. Newton's method ignores the columns' scales,
so some dozens of steps suffice where SMO would need millions.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kernelnb.solvers.graded import GradedQR

_EPSILON = float(np.finfo(np.float64).eps)
_TO_BOUNDARY, _CORRECTORS = 0.995, 2
# Damping, which only shortens steps: along collinear columns, and among rows whose slacks are noise.
_COLUMN_DAMPING, _ROW_DAMPING = 1e-20, 4.0


class Program(NamedTuple):
    """The problem above, with rows whose typical entry is 1 and limits of at most 1."""

    rows: np.ndarray
    margins: np.ndarray
    limits: np.ndarray
    penalty: np.ndarray
    totals: np.ndarray


class Point(NamedTuple):
    """`noise` is the rounding of each slack, and `level` their typical size."""

    alpha: np.ndarray
    z: np.ndarray
    slack: np.ndarray
    noise: np.ndarray
    level: float


def _start(program: Program, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rows, margins, limits, penalty, totals = program
    alpha = limits / (1 + sizes.max(axis=1))  # an outlier must not outweigh the other rows
    level = np.abs(margins).max()
    if not level:  # the slacks are then no larger than these multipliers would make them
        pull = (alpha @ sizes + np.abs(totals))[penalty > 0]
        level = (pull / penalty[penalty > 0]).max()
    room = np.array([alpha, limits - alpha])
    return np.zeros(rows.shape[1]), room, level * limits / room


def _reach(values: np.ndarray, change: np.ndarray) -> float:
    """The longest step, up to about 1, that keeps the values positive."""
    return 1 / max(float((-change / values).max()), _TO_BOUNDARY)


def iterates(program: Program) -> Iterator[Point]:
    """Points that approach the optimum, until rounding stops them."""
    rows, margins, limits, _, _ = program
    sizes = np.abs(rows)
    # `room` is each α's distance to its two bounds, and `force` their Lagrange multipliers.
    z, room, force = _start(program, sizes)
    while np.isfinite(z).all() and (room * force > 0).all():
        slack, noise = rows @ z - margins, _EPSILON * (sizes @ np.abs(z) + np.abs(margins))
        level = float(np.abs(margins).max() or np.median(force.sum(axis=0)))
        alpha = np.where(room[0] < room[1], room[0], limits - room[1])
        point = Point(alpha, z, slack, noise, level)
        yield point
        dz, d_room, d_force = _direction(program, point, room, force)
        step = _TO_BOUNDARY * min(_reach(room, d_room), _reach(force, d_force))
        z, room, force = z + step * dz, room + step * d_room, force + step * d_force


def _direction(
    program: Program, point: Point, room: np.ndarray, force: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rows, _, limits, penalty, totals = program
    resistance = (force / room).sum(axis=0) + _ROW_DAMPING * point.noise / room.min(axis=0)
    root, size = resistance**-0.5, len(rows)
    ridge = penalty + _COLUMN_DAMPING * point.alpha.sum() / point.level
    # The normal equations would square the range of the rows' sizes.
    factors = GradedQR(np.vstack([rows * root[:, None], np.diag(np.sqrt(ridge))]))
    imbalance = factors.solve_transposed(point.alpha @ rows - totals - penalty * point.z)

    def towards(products: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Newton's step to a point where room times force is `products`."""
        wanted = products / room
        pull = np.append(root * (wanted[0] - wanted[1] - point.slack), np.zeros(len(ridge)))
        rotated = factors.rotate(pull)
        dz = factors.solve(rotated[: len(ridge)] + imbalance)
        rotated[: len(ridge)] = -imbalance
        d_alpha = root * factors.rotate_back(rotated)[:size]
        d_room = np.array([d_alpha, -d_alpha])
        return dz, d_room, wanted - force - force * d_room / room

    _, d_room, d_force = towards(np.zeros_like(room))
    step = min(1.0, _reach(room, d_room), _reach(force, d_force))
    now, then = (room * force).sum(), ((room + step * d_room) * (force + step * d_force)).sum()
    centre = (then / now) ** 3 * now / room.size
    # After a short predictor, its full second-order term would mislead.
    products = centre - (step if step < 0.1 else 1.0) * d_room * d_force
    best = towards(products)
    # Gondzio's correctors recentre the few rows that would cut the step short.
    for _ in range(_CORRECTORS):
        _, d_room, d_force = best
        step = min(_reach(room, d_room), _reach(force, d_force))
        if step > 0.9:
            break
        aim = min(1.0, 1.5 * step + 0.2)
        reached = (room + aim * d_room) * (force + aim * d_force)
        products = products + np.maximum(reached.clip(centre / 10, 10 * centre) - reached, -10 * centre)
        trial = towards(products)
        if min(_reach(room, trial[1]), _reach(force, trial[2])) < 1.01 * step:
            break
        best = trial
    return best
