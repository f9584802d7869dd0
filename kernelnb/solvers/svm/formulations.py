"""Each kind of SVM as a dual problem. `limits` holds each row's C times its weight."""

import numpy as np

from kernelnb.solvers.svm.problem import Problem, spread


def _signed(
    rows: np.ndarray, target: np.ndarray, positive: np.ndarray, limits: np.ndarray
) -> Problem:
    lower, upper = np.where(positive, 0.0, -limits), np.where(positive, limits, 0.0)
    return Problem(rows, target, lower, upper, np.zeros(len(rows)), np.zeros(len(rows), np.int8))


def _with_side_sums(problem: Problem, positive: np.ndarray, total: float) -> Problem:
    """The ν machines hold each side's sum at ±`total`: group 0 is positive, group 1 negative."""
    problem.group, problem.fixes_side_sums = (~positive).astype(np.int8), True
    problem.beta[positive] = spread(total, problem.upper[positive])
    problem.beta[~positive] = -spread(total, -problem.lower[~positive])
    return problem


def classification(rows: np.ndarray, positive: np.ndarray, limits: np.ndarray) -> Problem:
    return _signed(rows, np.where(positive, 1.0, -1.0), positive, limits)


def nu_classification(
    rows: np.ndarray, positive: np.ndarray, weights: np.ndarray, nu: float
) -> Problem:
    """ν is capped at its largest feasible value, where every row of one side is at its bound."""
    problem = _signed(rows, np.zeros(len(rows)), positive, weights)
    problem.is_scale_free = True
    smaller = min(weights[positive].sum(), weights[~positive].sum())
    return _with_side_sums(problem, positive, min(nu * weights.sum() / 2, smaller))


def regression(rows: np.ndarray, y: np.ndarray, limits: np.ndarray, epsilon: float) -> Problem:
    target, positive = np.concatenate([y - epsilon, y + epsilon]), np.arange(2 * len(y)) < len(y)
    problem = _signed(np.tile(rows, 2), target, positive, np.tile(limits, 2))
    problem.repeats_rows = True
    return problem


def nu_regression(rows: np.ndarray, y: np.ndarray, limits: np.ndarray, nu: float) -> Problem:
    problem = regression(rows, y, limits, 0.0)
    return _with_side_sums(problem, problem.upper > 0, nu * limits.sum() / 2)


def one_class(rows: np.ndarray, weights: np.ndarray, nu: float) -> Problem:
    problem = _signed(rows, np.zeros(len(rows)), np.ones(len(rows), bool), weights)
    problem.beta = spread(nu * weights.sum(), weights)
    return problem
