"""The problem of `hinge.py` by the method of multipliers, for many rows and few features.

A stage keeps β near its last value, which rounds off each kink of the loss over a width, the
smoothing. Newton's method minimises that, on the rows near a kink; the others keep their β, and
count only through Σ β φ. Then one pass gives every row's residual, and so the KKT gap of the
problem itself. The smoothing shrinks from stage to stage.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from kernelnb.engine import threads
from kernelnb.linalg.sampling import priority_sample
from kernelnb.solvers.svm import tuning
from kernelnb.solvers.svm.feature_rows import FeatureRows
from kernelnb.solvers.svm.hinge import Hinge
from kernelnb.solvers.svm.margin_hessian import MarginHessian
from kernelnb.solvers.svm.optimality import ACCEPTED_GAP
from kernelnb.solvers.svm.problem import Problem, Solution, Status, allowed_gap

_MOST_STEPS = 1000
# Steps that fail to halve the gradient, with the same rows free, before rounding has won.
_PATIENCE = 3
# So many answers may fail their check.
_CHECKS = 3
# Σ β may miss its total by this share of Σ |β|. The solver aims a thousand times lower.
_IMBALANCE = 1e-9
# It aims for w = Σ β φ to this share of `tol`.
_STRICT = 1e-3
# A gap within this share of the residuals' scale is near enough if `tol` is out of reach.
_NEAR = 1e-6


def _step_length(slope_at: Callable[[float], float], first_slope: float) -> float:
    """Near the root of a rising, piecewise linear slope, by the Illinois method."""
    short, long, length = (0.0, first_slope), (math.inf, math.inf), 1.0
    was_short = None
    for _ in range(tuning.LINE_SEARCH_STEPS):
        if abs(slope := slope_at(length)) <= -tuning.FLAT_SLOPE * first_slope:
            return length
        damping = 0.5 if was_short == (slope < 0) else 1.0
        if was_short := slope < 0:
            short, long = (length, slope), (long[0], damping * long[1])
        else:
            short, long = (short[0], damping * short[1]), (length, slope)
        if math.isinf(long[0]):
            length *= 2
        else:
            length = short[0] + (long[0] - short[0]) * short[1] / (short[1] - long[1])
    return short[0]


def _typical(values: np.ndarray) -> float:
    sizes = np.abs(values[:: 1 + len(values) // 4096])
    return float(np.median(sizes) or np.abs(values).mean() or 1.0)


class _Solver:
    """`sums` is always [Σ β φ, Σ β], and `residual` that of `x` between stages."""

    def __init__(
        self, features: FeatureRows, hinge: Hinge, tol: float, start: np.ndarray | None
    ) -> None:
        self.features, self.hinge, self.tol, self.limits = features, hinge, tol, hinge.limits
        self.hessian, self.steps = MarginHessian(features, self.limits), 0
        self.beta, self.sums = np.zeros(features.size), np.zeros(features.width + 1)
        self.x, self.residual = np.zeros(features.width + 1), hinge.target.copy()
        self.unit = _typical(hinge.target) if hinge.target.any() else 0.0
        self.band, self.moves = tuning.BAND, np.full(1, np.inf)
        self.is_warm = False  # whether β comes from a smoothed loss near `x`
        if hinge.total and start is None:
            share = min(hinge.total / hinge.upper.sum(), 1.0)
            self._move_multipliers(features, self.beta, share * hinge.upper)
            self.x[:-1] = self.sums[:-1]
        if start is not None:
            self.x = start.copy()
        if self.x.any():
            self._refresh()
        self.smoothing = 2 * (self.unit or _typical(hinge.net(self.beta, self.residual)))
        if self.unit:  # multipliers grow from stage to stage, as along a path to a large C
            self.smoothing = max(self.smoothing, _typical(self.limits) / tuning.FIRST_STIFFNESS)
        if start is not None:
            self.smoothing *= tuning.WARM_SMOOTHING
            self.moves[:] = tuning.WARM_MOVES * self.smoothing
            stiffness = self.limits / (tuning.SMOOTHING_FALL * self.smoothing)
            pull = stiffness * self.residual
            # A row on its kink starts halfway to its bound, unless the rounding spans the margin.
            if not 0 < self.unit < self.smoothing:
                pull += (hinge.lower + hinge.upper) / 2
            self._move_multipliers(features, self.beta, hinge.multipliers(pull, stiffness))
        elif hinge.total:
            self._shift(float(np.median(hinge.net(self.beta, self.residual))))

    def _refresh(self) -> None:
        self.residual = self.hinge.target - self.features.times(self.x[:-1]) - self.x[-1]

    def _shift(self, change: float) -> None:
        self.x[-1] += change
        self.residual -= change

    def _move_multipliers(self, features: FeatureRows, beta: np.ndarray, new: np.ndarray) -> None:
        if len(moved := np.flatnonzero(new != beta)):
            changes = new[moved] - beta[moved]
            self.sums += np.append(features.sums(moved, changes), changes.sum())
            beta[:] = new

    def _gradient(self) -> np.ndarray:
        return np.append(self.x[:-1], self.hinge.total) - self.sums

    def _scale(self) -> float:
        """The size of the differences between residuals that decide the model."""
        return self.unit or min(abs(self.x[-1]), _typical(self.residual))

    def _is_balanced(self, share: float, size: float) -> bool:
        """Whether w = Σ β φ to a `share` of `tol` times `size`, and Σ β is the total."""
        gradient = np.abs(self._gradient())
        is_level = gradient[-1] <= share * _IMBALANCE * np.abs(self.beta).sum()
        return bool(is_level and np.linalg.norm(gradient[:-1]) <= share * self.tol * size)

    def _predict(
        self,
        features: FeatureRows,
        hinge: Hinge,
        rows: np.ndarray,
        residual: np.ndarray,
        most_rows: float,
    ) -> None:
        """Step to the stage's optimum as it would be if the same rows stayed free.

        Less smoothing throws many of them to a bound at first, and most of those would come back.
        """
        free = np.flatnonzero(hinge.is_free(beta := self.beta[rows]))
        if not (self.is_warm and len(free)):
            return
        misses = hinge.net(beta, residual)[free] - hinge.tube * np.sign(beta[free])
        changes = misses * self.hessian.limits[rows[free]] / self.smoothing
        gradient = self._gradient() - np.append(features.sums(free, changes), changes.sum())
        step = self.hessian.step(gradient, rows[free], self.smoothing, most_rows)
        self.x += step
        residual -= features.times(step[:-1]) + step[-1]

    def _stage(self, rows: np.ndarray, aim: float, most_steps: int) -> bool:
        """Newton's method on these rows. Returns whether it went on as far as it can."""
        features, hinge = self.features.subset(rows), self.hinge.subset(rows)
        centre, residual = self.beta[rows], self.residual[rows]
        beta, stiffness = centre.copy(), self.limits[rows] / self.smoothing
        # A Hessian may cost about as much as a pass.
        most_rows = len(rows) * features.flops_per_value / (2 * features.width)
        decrement, least, stalls, free = math.inf, math.inf, 0, rows[:0]
        self._predict(features, hinge, rows, residual, most_rows)
        while True:
            threads.checkpoint()
            pull = centre + stiffness * residual
            self._move_multipliers(features, beta, hinge.multipliers(pull, stiffness))
            self.beta[rows] = beta
            gradient, last_free, free = self._gradient(), free, rows[hinge.is_free(beta)]
            size = float(np.linalg.norm(gradient))
            is_stalled = not size < least / 2 and np.array_equal(free, last_free)
            is_stalled &= len(free) > 0 or not size < least  # without curvature, steps are slow
            least, stalls = min(least, size), stalls + 1 if is_stalled else 0
            is_done = self._is_balanced(_STRICT, float(np.linalg.norm(self.x[:-1])))
            if is_done or stalls >= _PATIENCE or self.steps >= most_steps:
                return True
            is_last = hinge.gap(beta, residual) <= aim
            hidden = (beta - centre) @ ((beta - centre) / stiffness)
            if not is_last and decrement <= tuning.STAGE_DECREMENT * hidden:
                return False
            step = self.hessian.step(
                gradient, free, self.smoothing, math.inf if is_last else most_rows
            )
            self.steps += 1
            if not (decrement := -float(gradient @ step)) > 0:
                return True
            change = features.times(step[:-1]) + step[-1]
            line = _Line(hinge, pull, stiffness, beta, change, step[:-1] @ step[:-1], -decrement)
            length = _step_length(line.slope, -decrement)
            self.x += length * step
            residual -= length * change

    def _advance(self, aim: float, most_steps: int) -> tuple[bool, bool]:
        """A stage and a pass. Returns what the stage does, and whether it read all rows."""
        hinge, stiffness = self.hinge, self.limits / self.smoothing
        if hinge.private is not None:  # the rows' curvatures no longer change in proportion
            self.hessian = MarginHessian(self.features, hinge.damped(self.limits, stiffness))
        reach = self.band * self.smoothing + tuning.MOVES * self.moves
        is_read = hinge.distances(hinge.net(self.beta, self.residual)) <= reach
        is_read |= hinge.is_free(self.beta)
        is_read |= hinge.multipliers(self.beta + stiffness * self.residual, stiffness) != self.beta
        del stiffness, reach
        if is_read.mean() > tuning.NEARLY_ALL or not is_read.any():
            is_read[:] = True
        before, steps = self.residual, self.steps
        is_finished = self._stage(np.flatnonzero(is_read), aim, most_steps)
        self.steps, self.is_warm = max(self.steps, steps + 1), True
        self._refresh()
        self.moves = np.abs(self.residual - before)
        return is_finished, bool(is_read.all())

    def rough(self) -> np.ndarray:
        """w and b after the first stages."""
        for _ in range(tuning.ROUGH_STAGES):
            self._advance(0.0, tuning.ROUGH_STEPS)
            self.smoothing /= tuning.SMOOTHING_FALL
        return self.x

    def solve(self, most_steps: int, is_strict: bool, report: Callable[[float], None]) -> Solution:
        floor, checks = min(1e-15 * self.smoothing, self.tol / 1000), 0
        while True:
            aim = ACCEPTED_GAP * allowed_gap(self.tol, self._scale())
            is_finished, has_read_all = self._advance(aim, most_steps)
            report(gap := self.hinge.gap(self.beta, self.residual))
            is_over = self.steps >= most_steps or self.smoothing < max(floor, aim / 1000)
            if (is_finished and gap <= aim) or is_over or not math.isfinite(gap):
                # Earlier, larger terms have left their rounding in the running sums.
                self.sums[:], checks = 0.0, checks + 1
                self._move_multipliers(self.features, np.zeros(len(self.beta)), self.beta)
                solution = self._solution(gap, most_steps, is_strict)
                if solution.status != Status.LOST or is_over or checks == _CHECKS:
                    return solution
            elif gap > 3 * self.smoothing and not has_read_all:  # rows that were left out crossed
                self.band *= 2
            else:
                self.smoothing /= tuning.SMOOTHING_FALL

    def _is_the_sum(self, objective: float, is_strict: bool) -> bool:
        """Whether w is Σ β φ: in its leading digits or, if it is near 0, in its decisions."""
        if self._is_balanced(1.0, _STRICT * float(np.linalg.norm(self.x[:-1]))):
            return True
        # ½ ‖w - Σ β φ‖² is what the duality gap has beside the rows' KKT violations.
        if not self._is_balanced(1.0, math.sqrt(abs(objective) + self.tol * self.hinge.total)):
            return False
        return (
            not is_strict
            or np.abs(self.features.times(self._gradient()[:-1])).max() <= self.tol / 10
        )

    def _solution(self, gap: float, most_steps: int, is_strict: bool) -> Solution:
        if ends := list(filter(math.isfinite, self.hinge.ends(self.beta, self.residual))):
            self._shift(sum(ends) / len(ends))
        weights = self.x[:-1]
        objective = self.hinge.dual_objective(self.beta, weights)
        allowed = self.tol * (1.0 if self.unit else max(1.0, self._scale()))
        status = Status.OUT_OF_STEPS if self.steps >= most_steps else Status.LOST
        if gap <= max(allowed, _NEAR * self._scale()) and self._is_the_sum(objective, is_strict):
            status = Status.CONVERGED if gap <= allowed else Status.NEAR
        if status == Status.LOST:  # what the multipliers' own weights would add to it
            gap += float(np.ptp(self.features.times(self._gradient()[:-1])))
        return Solution(
            self.beta,
            self.residual + self.x[-1],
            self.x[-1:],
            gap,
            objective,
            self.steps,
            weights=weights,
            status=status,
            has_private_features=self.hinge.private is not None,
        )


class _Line:
    """The objective along a step, which changes the decisions by `change`."""

    def __init__(
        self,
        hinge: Hinge,
        pull: np.ndarray,
        stiffness: np.ndarray,
        beta: np.ndarray,
        change: np.ndarray,
        curvature: float,
        first_slope: float,
    ) -> None:
        self.hinge, self.pull, self.stiffness, self.beta = hinge, pull, stiffness, beta
        self.change, self.curvature, self.first_slope = change, curvature, first_slope
        self.rate = stiffness * change

    def slope(self, length: float) -> float:
        moved = self.hinge.multipliers(self.pull - length * self.rate, self.stiffness) - self.beta
        return self.first_slope + length * self.curvature - float(moved @ self.change)


def _from_a_sample(features: FeatureRows, hinge: Hinge, tol: float) -> np.ndarray | None:
    """A start that spares all rows the first stages, in which every one of them is read."""
    count = features.size // tuning.THINNING
    if count < max(tuning.FEWEST_SAMPLED, tuning.SAMPLED_PER_FEATURE * features.width):
        return None
    # Each side has the same chance in all, so that a rare class is not left out.
    is_positive, limits = hinge.upper > 0, hinge.limits
    scores = limits / np.bincount(is_positive, limits, 2)[is_positive.view(np.int8)]
    rows, chances = priority_sample(scores, count, np.random.default_rng(0))
    part = hinge.subset(rows)
    part = part._replace(lower=part.lower / chances, upper=part.upper / chances)
    if part.private is not None:
        part = part._replace(private=part.private * chances)
    start = _Solver(features.subset(rows), part, tol, None).rough()
    return start if np.isfinite(start).all() else None


@threads.serial_blas()
@np.errstate(all="ignore")
def solve(
    problem: Problem,
    features: FeatureRows,
    tol: float,
    max_iter: int,
    is_strict: bool,
    start: np.ndarray | None = None,
    report: Callable[[float], None] = lambda gap: None,
    private: np.ndarray | None = None,
) -> Solution:
    """The problem has one group and finite bounds, and `features` has each of its rows once.

    `start` is a guess at w and then b. The residuals are those of the solution's `weights`.
    Those match Σ β φ in their leading digits if it `is_strict`, and otherwise well enough for the
    duality gap, which is all that can be asked where the sum cancels. `private` is as in `Hinge`.
    """
    hinge = Hinge.of(problem)._replace(private=private)
    most_steps = max_iter if max_iter >= 0 else _MOST_STEPS
    start = _from_a_sample(features, hinge, tol) if start is None else start
    found = _Solver(features, hinge, tol, start).solve(most_steps, is_strict, report)
    if found.status == Status.LOST and start is not None:  # a large C may need all the stages
        found = _Solver(features, hinge, tol, None).solve(most_steps, is_strict, report)
    if found.status == Status.OUT_OF_STEPS and max_iter < 0:
        found = found._replace(status=Status.LOST)
    if problem.repeats_rows:
        beta, residual = hinge.by_variable(found.beta, found.residual)
        return found._replace(beta=beta, residual=residual)
    return found
