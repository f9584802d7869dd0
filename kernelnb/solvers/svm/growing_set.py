"""A classification on a table of features, by SMO on a set of rows that grows.

Where few rows are support vectors, most of the table's Gram matrix is never needed. Each round
solves the problem on the set, computes all residuals from the weights, and admits the worst rows.
"""

from __future__ import annotations

import dataclasses

import numpy as np

from kernelnb.engine import threads
from kernelnb.linalg.sampling import largest
from kernelnb.solvers.svm import batched, tuning
from kernelnb.solvers.svm.optimality import ACCEPTED_GAP
from kernelnb.solvers.svm.problem import Problem, Solution


def _first_rows(problem: Problem, table: np.ndarray, start: np.ndarray | None) -> np.ndarray:
    """Of each side, those nearest the other: by `start`, or along the line between the means."""
    is_positive = problem.upper > 0
    if start is None:
        start = (problem.target / np.bincount(is_positive)[is_positive.view(np.int8)]) @ table
    margins = problem.target * (table @ start)
    sides = np.flatnonzero(is_positive), np.flatnonzero(~is_positive)
    return np.concatenate([s[margins[s].argsort()[: tuning.FEWEST_ADMITTED // 2]] for s in sides])


@threads.serial_blas()
def solve(
    problem: Problem, table: np.ndarray, tol: float, start: np.ndarray | None
) -> Solution | None:
    """None if the set grows large or SMO is slow. `start` is a guess at the weights."""
    most = min(len(problem), tuning.largest_growing_set(table.shape[1]))
    held, matrix = np.empty((most, table.shape[1])), np.empty((most, most))
    members, new = np.zeros(0, np.int64), _first_rows(problem, table, start)
    beta, steps = np.zeros(len(problem)), 0
    while len(new) and (size := len(members) + len(new)) <= most:
        added = slice(len(members), size)
        held[added], members = table[new], np.append(members, new)
        matrix[added, :size] = products = held[added] @ held[:size].T
        matrix[:size, added] = products.T
        part = problem.subset(members)
        part.rows, part.beta = np.arange(size), beta[members]
        ends = np.array([0, size])
        (found,) = batched.solve_blocks(matrix, part, ends, tol, tuning.DEFAULT_STEPS)
        if found is None:
            return None
        beta[members], steps = found.beta, steps + found.iterations
        weights = found.beta @ held[:size]
        residual = problem.target - table @ weights
        whole = dataclasses.replace(problem, beta=beta)
        if (gap := whole.gap(residual)[0]) <= ACCEPTED_GAP * tol:
            return whole.solution(residual, gap)._replace(iterations=steps, weights=weights)
        violations = np.maximum(problem.target * (residual - found.offsets[0]), 0)
        violations[members] = 0
        if size >= tuning.TELLING_SET and np.count_nonzero(violations) > max(most, len(beta) / 2):
            return None
        new = largest(violations, max(tuning.FEWEST_ADMITTED, size // 3))
    return None
