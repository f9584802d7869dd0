"""The SVM solver on kernel values: iterative refinement around working-set descent.

A descent may shrink the problem and use float32 kernel values. After each one, the residuals
of all variables are brought up to date in float64, and only those decide that the work is done.
"""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kernelnb.engine.operators.gram import Gram
from kernelnb.exceptions import KernelOverflowError
from kernelnb.solvers.svm import batched
from kernelnb.solvers.svm.problem import Problem, Solution, Status, Unbounded, allowed_gap
from kernelnb.solvers.svm.working_set import LARGEST_SET, WHOLE_BLOCK, BlockCache, Descent, Effort

# Smaller problems gain too little from float32 to repay converting the data.
_FEWEST_FOR_FLOAT32 = 400
_SHRINKING_PASSES, _FRUITLESS_PASSES, _RESCALINGS = 6, 3, 4
# The first stage's C, as a multiple of 1/K, and the growth from stage to stage.
# A linear kernel creeps the most, and its stages cost the least.
_FIRST_CAP, _FIRST_LINEAR_CAP, _STAGE_RATIO = 1e4, 30.0, 10.0
_EPSILON = float(np.finfo(np.float64).eps)


class DualSettings(NamedTuple):
    tol: float
    max_iter: int
    shrinking: bool
    block_bytes: float

    def most_steps(self, size: int) -> int:
        return self.max_iter if self.max_iter >= 0 else max(30_000_000, 2000 * size)


class _Sizes(NamedTuple):
    """The norms of some rows in feature space, the largest, and their mean square."""

    rows: np.ndarray
    norms: np.ndarray
    largest: float
    mean_square: float

    def rounding(self, beta: np.ndarray) -> float:
        """A bound on the error of Kβ in float64."""
        return _EPSILON * self.largest * float(np.einsum("i,i->", np.abs(beta), self.norms))


class DualSolver:
    """Solves problems on one operator, whose diagonal is `diagonal`."""

    def __init__(self, gram: Gram, diagonal: np.ndarray, settings: DualSettings) -> None:
        self.gram, self.diagonal, self.settings = gram, diagonal, settings
        self.exact = BlockCache(gram)
        self._float32: BlockCache | None = None
        self._latest_sizes: _Sizes | None = None

    def expect_many(self, rows: np.ndarray) -> None:
        """Several problems on these rows follow, so their whole block is worth caching."""
        if self._has_room(rows):
            self.exact.pin(rows)
        elif len(rows) <= LARGEST_SET and 6 * len(rows) ** 2 <= self.settings.block_bytes:
            blocks = self._descent_blocks(len(rows), np.abs(self.diagonal[rows]).max())
            if blocks.gram.dtype == np.float32:
                with contextlib.suppress(KernelOverflowError):  # a descent then turns to float64
                    blocks.pin(rows)

    def _has_room(self, rows: np.ndarray) -> bool:
        return len(rows) <= WHOLE_BLOCK and 12 * len(rows) ** 2 <= self.settings.block_bytes

    def _sizes(self, problem: Problem) -> _Sizes:
        if self._latest_sizes is None or self._latest_sizes.rows is not problem.rows:
            squares = np.abs(self.diagonal[problem.rows])
            norms, mean = np.sqrt(squares), float(squares.sum()) / len(squares)
            self._latest_sizes = _Sizes(problem.rows, norms, float(norms.max()), mean)
        return self._latest_sizes

    def _descent_blocks(self, size: int, largest: float) -> BlockCache:
        if size < _FEWEST_FOR_FLOAT32 or not 1e-12 < largest < 1e12:
            return self.exact
        if self._float32 is None:
            gram = self.gram.in_float32()
            self._float32 = self.exact if gram is self.gram else BlockCache(gram)
        return self._float32

    def solve(
        self,
        problem: Problem,
        most_steps: int,
        report: Callable[[float], None],
        guess: np.ndarray | None,
        last: tuple[Solution, float] | None,
    ) -> Solution:
        """Optimise `problem.beta`. To start warm, give a `guess`, or `last` and C's rise."""
        effort = Effort(most_steps, self.settings.block_bytes, report)
        start, residual = problem.beta, None
        if guess is not None:
            problem.start_from(guess)
            residual = problem.target - problem.product(self.gram, problem.rows, problem.beta)
        elif last is not None and last[0].weights is None:  # else Kβ would cancel
            residual = problem.continue_from(*last)
        tol = allowed_gap(self.settings.tol, float(np.abs(problem.target).max()))
        if not problem.target.any():
            solution = self._match_scale(problem, residual, effort)
        elif (problem.upper - problem.lower).max() <= _STAGE_RATIO * self._first_cap(problem):
            solution = self._refine(problem, residual, tol, effort)
        else:
            warm = None if residual is None else self._try_warm(problem, residual, tol, effort)
            cold = dataclasses.replace(problem, beta=start)
            solution = warm or self._raise_bounds(cold, tol, effort)
        problem.beta = solution.beta
        # Residuals that rounding has made cannot vouch for a gap below it.
        rounding = self._sizes(problem).rounding(solution.beta)
        gap = max(solution.gap, 0.1 * rounding)
        if effort.steps_left <= 0 and not effort.is_curtailed:
            solution = solution._replace(status=Status.OUT_OF_STEPS)
        return solution._replace(
            gap=gap, iterations=effort.steps, concave=effort.concave, rounding=rounding
        )

    def _first_cap(self, problem: Problem) -> float:
        first = _FIRST_LINEAR_CAP if self.gram.is_linear else _FIRST_CAP
        size = self._sizes(problem).mean_square
        return first * float(np.abs(problem.target).max()) / max(size, 1e-300)

    def _try_warm(
        self, problem: Problem, residual: np.ndarray, tol: float, effort: Effort
    ) -> Solution | None:
        """At a large C, a warm start gets a short try before the stages, which cannot go astray."""
        trial = dataclasses.replace(
            effort, steps_left=min(effort.steps_left // 2, 200 * len(problem))
        )
        solution = None
        with contextlib.suppress(Unbounded, KernelOverflowError):
            solution = self._refine(problem, residual, tol, trial)
        effort.steps, effort.steps_left = trial.steps, effort.steps_left - trial.steps
        return solution if solution and solution.gap <= tol else None

    def _raise_bounds(self, problem: Problem, tol: float, effort: Effort) -> Solution:
        """Reach a large C in stages, because SMO would creep there in steps of 1/K.

        If a stage is not finished, the one before it is the best model at hand.
        """
        limits = problem.upper - problem.lower
        scale, size = np.abs(problem.target).max(), self._sizes(problem).mean_square
        C, rises, loose = limits.max(), problem.upper > 0, max(tol, 1e-2 * scale)
        shape = limits / C if math.inf > C else 1.0
        cap = self._first_cap(problem)
        last: Solution | None = None
        while True:
            final = cap * _STAGE_RATIO**0.5 >= C
            stage = dataclasses.replace(problem)
            if not final:
                stage.lower, stage.upper = cap * shape * -1.0 * ~rises, cap * shape * rises
            stage.beta = np.clip(problem.beta / C * cap, stage.lower, stage.upper)
            ratio = C / cap * _STAGE_RATIO if final else _STAGE_RATIO
            start = None if last is None else stage.continue_from(last, ratio)
            if hopeless := cap * size > 1e9 * scale:  # so near rounding, more steps rarely help
                effort.curtail(10 * effort.steps + 100_000)
            solution = self._refine(stage, start, tol if final else loose, effort)
            if solution.gap > loose:
                break
            if final:
                return solution
            if problem.groups == 1 and (np.abs(solution.beta) < cap * shape).all():
                problem.beta = solution.beta
                return self._refine(problem, solution.residual, tol, effort)
            last, cap = solution, cap * _STAGE_RATIO
        if math.isinf(C) and (hopeless or effort.steps_left > 0):
            raise Unbounded
        best = last or solution
        problem.beta = best.beta
        return best._replace(gap=problem.gap(best.residual)[0])

    def _match_scale(
        self, problem: Problem, residual: np.ndarray | None, effort: Effort
    ) -> Solution:
        """Without a target, the solution sets the scale, and the gap must be small beside it.

        A small ν, small weights or a flat kernel can make it less than `tol`.
        """
        tol = self.settings.tol
        solution = self._refine(problem, residual, tol, effort)
        if solution.gap > tol:
            return solution
        effort.curtail(10 * (effort.steps + len(problem)) + 100_000)
        for _ in range(_RESCALINGS):
            scale = problem.scale(solution)
            if solution.gap <= allowed_gap(tol, scale) or effort.steps_left <= 0:
                break
            problem.beta = solution.beta.copy()
            goal = max(tol * scale, 1e-3 * solution.gap)
            finer = self._refine(problem, solution.residual, goal, effort)
            if finer.gap >= solution.gap:
                break
            solution = finer
        return solution

    def _refine(
        self, problem: Problem, residual: np.ndarray | None, tol: float, effort: Effort
    ) -> Solution:
        """Optimise from `problem.beta`, whose `residual` may be known."""
        is_tiny = len(problem) < _FEWEST_FOR_FLOAT32 and self._has_room(problem.rows)
        if is_tiny or self.exact.holds(problem.rows):
            if solution := self._in_one_block(problem, residual, tol, effort):
                return solution
            residual = None
        return self._by_descents(problem, residual, tol, effort)

    def _in_one_block(
        self, problem: Problem, residual: np.ndarray | None, tol: float, effort: Effort
    ) -> Solution | None:
        block = self.exact.of(problem.rows)
        if residual is not None:
            residual = residual.copy()
        elif problem.beta.any():
            residual = problem.target - self.exact.product(problem, problem.beta)
        else:
            residual = problem.target.copy()
        solution, is_solved = batched.solve_block(
            block, problem, residual, tol, max(effort.steps_left, 0)
        )
        effort.spend(solution.iterations, solution.concave)
        return solution if is_solved else None

    def _by_descents(
        self, problem: Problem, residual: np.ndarray | None, tol: float, effort: Effort
    ) -> Solution:
        shrinking, beta, sizes = self.settings.shrinking, problem.beta, self._sizes(problem)
        blocks = self._descent_blocks(len(problem), sizes.largest**2)
        # `residual` is exact at `known`; `accepted` is the best feasible point so far.
        known = np.zeros(len(problem)) if residual is None else beta.copy()
        residual = problem.target if residual is None else residual
        accepted, feasible = beta.copy(), np.array_equal(known, beta)
        gap, fruitless = problem.gap(residual)[0] if feasible else math.inf, 0
        best_gap, scale = gap, float(np.abs(problem.target).max())

        def noise() -> float:
            """The error that rounded kernel values put into the residuals."""
            moved = (beta - known) * sizes.norms
            return blocks.rounding * sizes.largest * math.sqrt(np.einsum("i,i->", moved, moved)) / 2

        for number in itertools.count(1):
            if gap <= 0.95 * tol or fruitless == _FRUITLESS_PASSES:
                break
            try:
                start = residual
                if not feasible:
                    start = residual - problem.product(blocks.gram, problem.rows, beta - known)
                descent = Descent(blocks, problem, start, effort)
                moving = descent.run(0.9 * tol, shrinking and number <= _SHRINKING_PASSES, noise)
                change, was_noisy = beta - known, noise()
                updated = residual - self.exact.product(problem, change)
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
            if scale and sizes.rounding(beta) > 1e-2 * scale:
                if np.isinf(problem.upper - problem.lower).any():
                    raise Unbounded
                break
            if gap < 0.7 * best_gap:
                best_gap, fruitless = gap, 0
            elif not moving or not shrinking or number > _SHRINKING_PASSES:
                fruitless += 1
        return problem.solution(residual, gap)
