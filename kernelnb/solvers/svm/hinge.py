"""The SVMs' losses on features φ, with one multiplier β for each row.

    minimise  ½ ‖w‖² + total b + Σ max [β (target - w·φ - b) - tube |β|]   over lower ≤ β ≤ upper.

At the optimum w = Σ β φ and Σ β = total. A row's residual is target - w·φ - b.

A row may also have a feature that no other shares. If its square is d, that takes d β² / 2 from the
row's bracket, and d β from its residual in the KKT conditions.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kernelnb.solvers.svm.problem import Problem


class Hinge(NamedTuple):
    target: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    tube: float = 0.0
    total: float = 0.0
    private: np.ndarray | None = None  # each row's d

    @classmethod
    def of(cls, problem: Problem) -> Hinge:
        """For a problem with one group. In regression, a row's two variables become one."""
        if not problem.repeats_rows:
            return cls(problem.target, problem.lower, problem.upper, total=problem.beta.sum())
        (above, below), size = np.split(problem.target, 2), len(problem) // 2
        least = np.abs(above).argmin()  # whose difference has the most digits
        tube = (below[least] - above[least]) / 2
        return cls(above + tube, problem.lower[size:], problem.upper[:size], tube)

    def by_variable(self, beta: np.ndarray, residual: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows' multipliers and residuals, as those of a regression's two variables."""
        sides = np.append(np.maximum(beta, 0), np.minimum(beta, 0))
        return sides, np.append(residual - self.tube, residual + self.tube)

    @property
    def limits(self) -> np.ndarray:
        return np.maximum(self.upper, -self.lower)

    def subset(self, rows: np.ndarray) -> Hinge:
        private = None if self.private is None else self.private[rows]
        bounds = self.lower[rows], self.upper[rows]
        return Hinge(self.target[rows], *bounds, self.tube, self.total, private)

    def net(self, beta: np.ndarray, residual: np.ndarray) -> np.ndarray:
        """What the private features leave of the residuals."""
        return residual if self.private is None else residual - self.private * beta

    def damped(self, values: np.ndarray, stiffness: np.ndarray) -> np.ndarray:
        """A private feature resists a change of β, as the penalty of that `stiffness` does."""
        return values if self.private is None else values / (1 + stiffness * self.private)

    def multipliers(self, pull: np.ndarray, stiffness: np.ndarray) -> np.ndarray:
        """The best β under a penalty (β - centre)² / 2 stiffness.

        `pull` is centre + stiffness x residual.
        """
        if self.tube:
            slack = self.tube * stiffness
            pull = pull - np.minimum(np.maximum(pull, -slack), slack)
        beta = np.maximum(self.damped(pull, stiffness), self.lower)
        return np.minimum(beta, self.upper, out=beta)

    def is_free(self, beta: np.ndarray) -> np.ndarray:
        is_inside = (beta > self.lower) & (beta < self.upper)
        return is_inside & (beta != 0) if self.tube else is_inside

    def distances(self, residual: np.ndarray) -> np.ndarray:
        """How far each row is from a kink of its loss."""
        return np.abs(np.abs(residual) - self.tube) if self.tube else np.abs(residual)

    def ends(self, beta: np.ndarray, residual: np.ndarray) -> tuple[float, float]:
        """The highest residual whose β can rise, and the lowest whose β can fall.

        The KKT gap is the first less the second.
        """
        rising = falling = residual = self.net(beta, residual)
        if self.tube:
            rising = residual - np.where(beta >= 0, self.tube, -self.tube)
            falling = residual - np.where(beta > 0, self.tube, -self.tube)
        top = np.where(beta < self.upper, rising, -np.inf).max(initial=-np.inf)
        return float(top), float(np.where(beta > self.lower, falling, np.inf).min(initial=np.inf))

    def gap(self, beta: np.ndarray, residual: np.ndarray) -> float:
        top, bottom = self.ends(beta, residual)
        return max(top - bottom, 0.0)

    def dual_objective(self, beta: np.ndarray, weights: np.ndarray) -> float:
        gain = beta @ self.net(beta / 2, self.target) - self.tube * np.abs(beta).sum()
        return float(weights @ weights / 2 - gain)
