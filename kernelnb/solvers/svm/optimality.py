"""The optimality conditions of the dual that `problem.py` states."""

import math

import numpy as np

from kernelnb.engine.jit import compiled

# A solve ends at this fraction of `tol`, so that a gap recomputed in another order still meets it.
ACCEPTED_GAP = 0.95


@compiled
def violation(
    beta: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    group: np.ndarray,
    residual: np.ndarray,
    ends: np.ndarray,
) -> float:
    """The KKT gap. `ends` gets each group's highest rising and lowest falling residual."""
    gap = 0.0
    for g in range(len(ends)):
        top, bottom = -math.inf, math.inf
        for n in range(len(beta)):
            r, own = residual[n], group[n] == g
            top = r if own & (beta[n] < upper[n]) & (r > top) else top
            bottom = r if own & (beta[n] > lower[n]) & (r < bottom) else bottom
        ends[g, 0], ends[g, 1] = top, bottom
        gap = top - bottom if top - bottom > gap else gap
    return gap


@compiled
def find_offsets(
    beta: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    group: np.ndarray,
    residual: np.ndarray,
    offsets: np.ndarray,
) -> None:
    largest = 0.0
    for value in beta:
        largest = abs(value) if abs(value) > largest else largest
    for g in range(len(offsets)):
        top, bottom, total, count = -math.inf, math.inf, 0.0, 0
        for n in range(len(beta)):
            # A variable within rounding of a bound must not pin the offset to one end of its range.
            slack, span = 1e-12 * largest, 1e-6 * (upper[n] - lower[n])
            slack, r, own = slack if slack < span else span, residual[n], group[n] == g
            rises, falls = own & (beta[n] < upper[n] - slack), own & (beta[n] > lower[n] + slack)
            top = r if rises & (r > top) else top
            bottom = r if falls & (r < bottom) else bottom
            total, count = total + r * (rises & falls), count + (rises & falls)
        top = bottom if top == -math.inf else top
        bottom = top if bottom == math.inf else bottom
        offsets[g] = total / count if count else (top + bottom) / 2 if top < math.inf else 0.0
