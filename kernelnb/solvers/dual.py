"""The SVM solver: iterative refinement around working-set descent.

A descent may shrink the problem and steer by float32 kernel values. After each one, the residuals
of all variables are brought up to date in float64, and only those decide that the work is done.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kernelnb.engine.gram import Gram, KernelOverflowError
from kernelnb.solvers.problem import Problem, Solution, Unbounded
from kernelnb.solvers.working_set import Blocks, Descent, Effort

# Smaller problems gain too little from float32 to repay converting the data.
_FEWEST_FOR_FLOAT32 = 400
_SHRINKING_PASSES, _FRUITLESS_PASSES = 6, 3
_EPSILON = float(np.finfo(np.float64).eps)


class Settings(NamedTuple):
    tol: float
    max_iter: int
    shrinking: bool
    block_bytes: float


class DualSolver:
    """Solves problems on one operator, whose diagonal is `diagonal`."""

    def __init__(self, gram: Gram, diagonal: np.ndarray, settings: Settings) -> None:
        self.gram, self.diagonal, self.settings = gram, diagonal, settings
        self.exact = Blocks(gram)
        self.rough: Blocks | None = None

    def _steering(self, problem: Problem, largest: float) -> Blocks:
        if len(problem) < _FEWEST_FOR_FLOAT32 or not 1e-12 < largest < 1e12:
            return self.exact
        if self.rough is None:
            approximate = self.gram.approximate()
            self.rough = self.exact if approximate is self.gram else Blocks(approximate)
        return self.rough

    def solve(
        self,
        problem: Problem,
        residual: np.ndarray | None = None,
        report: Callable[[float], None] = lambda gap: None,
    ) -> Solution:
        """Optimise `problem.beta` in place. `residual` is the starting one, if it is known."""
        tol, max_iter, shrinking, block_bytes = self.settings
        limit = max_iter if max_iter >= 0 else max(30_000_000, 2000 * len(problem))
        effort = Effort(limit, block_bytes, report)
        beta, norms = problem.beta, np.sqrt(np.abs(self.diagonal[problem.rows]))
        blocks = self._steering(problem, norms.max() ** 2)
        # `residual` is exact at `known`; `accepted` is the best feasible point so far.
        known = np.zeros(len(problem)) if residual is None else beta.copy()
        residual = problem.target if residual is None else residual
        accepted, feasible = beta.copy(), np.array_equal(known, beta)
        gap, fruitless = problem.gap(residual)[0] if feasible else math.inf, 0
        best_gap, scale = gap, float(np.abs(problem.target).max())

        def noise() -> float:
            """The error that rounded kernel values put into the residuals."""
            moved = (beta - known) * norms
            return blocks.rounding * norms.max() * math.sqrt(np.einsum("i,i->", moved, moved)) / 2

        for number in range(1, limit + 2):
            if gap <= 0.95 * tol or fruitless == _FRUITLESS_PASSES:
                break
            try:
                start = residual
                if not feasible:
                    start = residual - problem.product(blocks.gram, problem.rows, beta - known)
                descent = Descent(blocks, problem, start, effort)
                moving = descent.run(0.9 * tol, shrinking and number <= _SHRINKING_PASSES, noise)
                change, was_noisy = beta - known, noise()
                updated = residual - problem.product(self.gram, problem.rows, change)
            except (KernelOverflowError, Unbounded):
                if blocks is self.exact:
                    raise
                beta[:], blocks = accepted, self.exact
                continue
            previous, gap = gap, problem.gap(updated)[0]
            known, accepted, residual, feasible = beta.copy(), beta.copy(), updated, True
            if effort.steps_left <= 0:
                break
            if blocks is not self.exact:
                if not moving or was_noisy > 0.1 * previous or number >= _SHRINKING_PASSES:
                    blocks = self.exact
                continue
            drowned = _EPSILON * norms.max() * np.einsum("i,i->", np.abs(beta), norms)
            if scale and drowned > 1e-2 * scale:
                if np.isinf(problem.upper - problem.lower).any():
                    raise Unbounded
                break
            if gap < 0.7 * best_gap:
                best_gap, fruitless = gap, 0
            elif not moving or not shrinking or number > _SHRINKING_PASSES:
                fruitless += 1
        objective = -float(np.einsum("i,i->", beta, problem.target + residual)) / 2
        offsets = problem.offsets(residual)
        return Solution(beta, residual, offsets, gap, objective, effort.steps, effort.concave)
