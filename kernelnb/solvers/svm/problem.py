"""The dual problem that every SVM reduces to.

    minimise  ½ βᵀKβ - targetᵀβ   with  lower ≤ β ≤ upper,  and each group's sum of β held fixed.

β is the label times the usual multiplier, and the residual is target - Kβ. At the optimum no
variable that can rise has a larger residual than one of its group that can fall; the KKT gap is
the largest such difference.
"""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from kernelnb.engine.operators.gram import Gram
from kernelnb.solvers.svm.optimality import find_offsets, violation


class Unbounded(ValueError):
    """With an infinite bound, the objective falls without limit."""


class Status(enum.IntEnum):
    """How a solve ended, from best to worst."""

    CONVERGED = enum.auto()
    NEAR = enum.auto()  # the model is right, but `tol` is below float64's rounding
    OUT_OF_STEPS = enum.auto()
    LOST = enum.auto()  # rounding hides the model


@dataclasses.dataclass
class Problem:
    """One entry per variable. `rows` places each in K, and `beta` is feasible.

    Regression `repeats_rows`, with two variables for each. ν-SVC and ν-SVR have `fixes_side_sums`:
    the positive variables are group 0 and the negative ones group 1. Otherwise there is one group.
    ν-SVC also `is_scale_free`: its model holds a multiple of `beta`.
    """

    rows: np.ndarray
    target: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    beta: np.ndarray
    group: np.ndarray
    repeats_rows: bool = False
    fixes_side_sums: bool = False
    is_scale_free: bool = False

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def groups(self) -> int:
        return 2 if self.fixes_side_sums else 1

    @property
    def distinct_rows(self) -> np.ndarray:
        return self.rows[: len(self) // (1 + self.repeats_rows)]

    @property
    def _arrays(self) -> tuple[np.ndarray, ...]:
        return self.rows, self.target, self.lower, self.upper, self.beta, self.group

    def _with_variables(self, arrays: Iterable[np.ndarray]) -> Problem:
        rows, target, lower, upper, beta, group = arrays
        kind = self.repeats_rows, self.fixes_side_sums, self.is_scale_free
        return Problem(rows, target, lower, upper, beta, group, *kind)

    def subset(self, chosen: np.ndarray) -> Problem:
        return self._with_variables(array[chosen] for array in self._arrays)

    @staticmethod
    def joined(problems: Sequence[Problem]) -> Problem:
        """Problems of one kind, end to end."""
        by_field = zip(*(each._arrays for each in problems), strict=True)
        return problems[0]._with_variables(map(np.concatenate, by_field))

    def free(self) -> np.ndarray:
        return (self.beta > self.lower) & (self.beta < self.upper)

    def gap(self, residual: np.ndarray) -> tuple[float, np.ndarray]:
        """The KKT gap, and each group's two residuals that make it."""
        ends = np.empty((self.groups, 2))
        return violation(self.beta, self.lower, self.upper, self.group, residual, ends), ends

    def product(self, gram: Gram, rows: np.ndarray, change: np.ndarray) -> np.ndarray:
        """What a change to the variables on `rows` adds to Kβ, for each of these variables."""
        if not self.repeats_rows:
            (moved,) = change.nonzero()
            return gram.matvec(change[moved], self.rows, rows[moved])
        by_row = np.bincount(rows, change, gram.shape[0])
        moved, wanted = np.flatnonzero(by_row), np.flatnonzero(np.bincount(self.rows))
        by_row[wanted] = gram.matvec(by_row[moved], wanted, moved)
        return by_row[self.rows]

    def start_from(self, guess: np.ndarray) -> None:
        """Move to a feasible point near `guess`, with the group sums that `beta` has now."""
        if self.is_scale_free and guess.any():
            guess = guess * (np.abs(self.beta).sum() / np.abs(guess).sum() * (1 + 1e-14))
        guess = np.clip(guess, self.lower, self.upper)
        for g in range(self.groups):
            own = np.flatnonzero(self.group == g)
            excess = guess[own].sum() - self.beta[own].sum()
            # Free variables take up the difference first, which disturbs the solution least.
            is_free = (guess > self.lower) & (guess < self.upper)
            own = own[np.lexsort([guess[own] == 0, ~is_free[own]])]
            bound = (self.lower if excess > 0 else self.upper)[own]
            room = np.minimum(np.abs(bound - guess[own]), abs(excess))
            guess[own] -= np.sign(excess) * spread(abs(excess), room)
        self.beta = np.clip(guess, self.lower, self.upper)

    def continue_from(self, last: Solution, ratio: float) -> np.ndarray:
        """Start at the best multiple of a solution whose bounds were `ratio` times tighter.

        Returns the residual there, which scaling gives without any kernel values.
        """
        product = self.target - last.residual
        slope, curvature = (np.einsum("i,i->", last.beta, v) for v in (self.target, product))
        factor = min(max(slope / curvature, 1.0), ratio) if curvature > 0 else 1.0
        factor = ratio if self.fixes_side_sums else factor  # ν ties the sums to the bounds
        # The nudge keeps rounding from freeing a variable that belongs at its bound.
        self.beta = np.clip(last.beta * (factor * (1 + 4e-16)), self.lower, self.upper)
        return self.target - factor * product

    def offsets(self, residual: np.ndarray) -> np.ndarray:
        """Each group's Lagrange multiplier: the mean free residual, or the middle of its range."""
        offsets = np.empty(self.groups)
        find_offsets(self.beta, self.lower, self.upper, self.group, residual, offsets)
        return offsets

    def scale(self, solution: Solution) -> float:
        """The size of the differences between residuals that decide the model."""
        if self.target.any():
            return float(np.abs(self.target).max())
        if self.fixes_side_sums:
            return solution.margin
        # The offset says little: a kernel that is nearly constant puts every row close to it.
        offset, beta = solution.offsets[0], solution.beta
        distances = np.abs(solution.residual - offset)[(beta == self.lower) | (beta == self.upper)]
        return float(min(abs(offset), np.median(distances) if len(distances) else np.inf))

    def solution(self, residual: np.ndarray, gap: float) -> Solution:
        objective = -float(np.einsum("i,i->", self.beta, self.target + residual)) / 2
        return Solution(self.beta, residual, self.offsets(residual), gap, objective)


class Solution(NamedTuple):
    """`residual` and `gap` are computed from float64 values, with errors of about `rounding`.

    A solve on explicit features gives their `weights`, which `beta` would give only by cancelling.
    `tail` may hold further digits of them. If it `has_estimates`, the residuals that are too far
    from the offset to matter are from float32. If it `has_private_features`, the residuals
    leave those out.
    """

    beta: np.ndarray
    residual: np.ndarray
    offsets: np.ndarray
    gap: float
    objective: float
    iterations: int = 0
    concave: bool = False
    rounding: float = 0.0
    weights: np.ndarray | None = None
    tail: np.ndarray | None = None
    status: Status = Status.CONVERGED
    has_estimates: bool = False
    has_private_features: bool = False

    @property
    def margin(self) -> float:
        """Half the distance between two groups' offsets."""
        return abs(self.offsets[0] - self.offsets[-1]) / 2


def allowed_gap(tol: float, scale: float) -> float:
    """`tol`, unless the residuals are so small that any point would meet it."""
    return tol * min(1.0, 10 * scale)


def spread(total: float, limits: np.ndarray) -> np.ndarray:
    """A feasible start: fill variables to their limits, in order, until they sum to `total`."""
    before = np.concatenate([[0.0], np.cumsum(limits[:-1])])
    return np.clip(total - before, 0, limits)
