"""Dual problems that one run of SMO on a float64 block solves, singly or many at a call.

SMO's own residuals are then exact, so there is nothing to refine. A problem that needs more steps,
or whose multipliers are so large that rounding counts, is left to `dual.py`.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from kernelnb.engine.jit import compiled
from kernelnb.engine.simd.types import aligned
from kernelnb.solvers.svm import smo, tuning
from kernelnb.solvers.svm.optimality import ACCEPTED_GAP, find_offsets, violation
from kernelnb.solvers.svm.problem import Problem, Solution

_EPSILON = float(np.finfo(np.float64).eps)
# SMO's own residuals are trusted while their rounding is at most this fraction of `tol`.
_MOST_DRIFT = 1e-3
# What `_solve_block` reports of a problem. Each group's offset follows.
_IS_SOLVED, _GAP, _OBJECTIVE, _STEPS, _CONCAVE, _OFFSETS = range(6)


@compiled
def _solve_block(
    block: np.ndarray,
    variables: tuple[np.ndarray, ...],
    residual: np.ndarray,
    space: tuple[np.ndarray, np.ndarray],
    tol: float,
    most_steps: int,
    outcome: np.ndarray,
) -> None:
    (target, beta, lower, upper, group), (ends, flat) = variables, space
    gap, steps, concave = violation(beta, lower, upper, group, residual, ends), 0, False
    if gap > ACCEPTED_GAP * tol:
        scratch = flat[: smo.SCRATCH_ROWS * len(block)].reshape(smo.SCRATCH_ROWS, len(block))
        budget = min(
            most_steps, max(tuning.RUN_STEPS_PER_VARIABLE * len(block), tuning.FEWEST_RUN_STEPS)
        )
        steps, concave = smo.optimise(
            block,
            beta,
            lower,
            upper,
            group,
            residual,
            ends,
            scratch,
            4 * _EPSILON,
            gap,
            tuning.AIMED_GAP * tol,
            budget,
        )
        gap = violation(beta, lower, upper, group, residual, ends) if steps >= 0 else math.inf
    largest = mass = objective = 0.0
    for n in range(len(beta)):
        norm = math.sqrt(abs(block[n, n]))
        largest, mass = norm if norm > largest else largest, mass + abs(beta[n]) * norm
        objective -= beta[n] * (target[n] + residual[n]) / 2
    drift = _EPSILON * largest * mass * (1 + steps)
    outcome[_IS_SOLVED] = gap <= ACCEPTED_GAP * tol and drift <= _MOST_DRIFT * tol
    outcome[_GAP] = gap
    outcome[_OBJECTIVE], outcome[_STEPS], outcome[_CONCAVE] = objective, max(steps, 0), concave
    find_offsets(beta, lower, upper, group, residual, outcome[_OFFSETS:])


@compiled
def _solve_blocks(
    matrix: np.ndarray,
    rows: np.ndarray,
    starts: np.ndarray,
    variables: tuple[np.ndarray, ...],
    residuals: np.ndarray,
    room: np.ndarray,
    space: tuple[np.ndarray, np.ndarray],
    tol: float,
    most_steps: int,
    outcomes: np.ndarray,
) -> None:
    target, beta, lower, upper, group = variables
    for number in range(len(outcomes)):
        own = slice(starts[number], starts[number + 1])
        places, residual, start = rows[own], residuals[own], beta[own]
        count = len(places)
        size = count + -count % smo.PADDING
        block = room[: size * size].reshape(size, size)
        for i in range(size):
            source, row = matrix[places[min(i, count - 1)]], block[i]
            for j in range(count):
                row[j] = source[np.uint64(places[j])]
            for j in range(count, size):
                row[j] = row[count - 1]
            if i < count and start[i] != 0:
                for j in range(count):
                    residual[j] -= start[i] * row[j]
        part = target[own], start, lower[own], upper[own], group[own]
        _solve_block(block, part, residual, space, tol, most_steps, outcomes[number])


def _variables(problem: Problem) -> tuple[np.ndarray, ...]:
    return problem.target, problem.beta, problem.lower, problem.upper, problem.group


def _space(problem: Problem, size: int) -> tuple[np.ndarray, np.ndarray]:
    return np.empty((problem.groups, 2)), aligned(smo.SCRATCH_ROWS * size, np.float64)


def _solution(beta: np.ndarray, residual: np.ndarray, outcome: Any) -> Solution:
    _, gap, objective, steps, concave, *offsets = outcome
    return Solution(beta, residual, np.array(offsets), gap, objective, int(steps), bool(concave))


def solve_block(
    block: np.ndarray, problem: Problem, residual: np.ndarray, tol: float, most_steps: int
) -> tuple[Solution, bool]:
    """Improve `problem.beta` and `residual` in place, and tell whether it is now solved."""
    outcome, space = np.empty(_OFFSETS + problem.groups), _space(problem, len(block))
    _solve_block(block, _variables(problem), residual, space, tol, most_steps, outcome)
    return _solution(problem.beta, residual, outcome.tolist()), bool(outcome[_IS_SOLVED])


def solve_blocks(
    matrix: np.ndarray, problems: Problem, starts: np.ndarray, tol: float, most_steps: int
) -> list[Solution | None]:
    """As `solve_block`, for problems on rows of `matrix` that lie end to end from `starts` on."""
    size = int(np.diff(starts).max()) + smo.PADDING
    outcomes = np.empty((len(starts) - 1, _OFFSETS + problems.groups))
    residuals, room = problems.target.copy(), aligned(size * size, np.float64)
    rows, variables, space = problems.rows, _variables(problems), _space(problems, size)
    _solve_blocks(
        matrix, rows, starts, variables, residuals, room, space, tol, most_steps, outcomes
    )
    parts = map(slice, starts[:-1].tolist(), starts[1:].tolist())
    return [
        _solution(problems.beta[own], residuals[own], outcome) if outcome[_IS_SOLVED] else None
        for own, outcome in zip(parts, outcomes.tolist(), strict=True)
    ]
