"""Newton steps on the free variables, for blocks so ill-conditioned that SMO zigzags.

The Hessian is factorised once, with a slight ridge. The group sums, and each variable that reaches
a bound on the way, become linear constraints, which are projected out in the whitened space.
"""

import numpy as np
from scipy.linalg import blas, lapack

from kernelnb.engine import threads
from kernelnb.solvers.svm.problem import Problem


def _factorise(hessian: np.ndarray, rounding: float) -> tuple[np.ndarray, np.ndarray] | None:
    """Scales that give a unit diagonal, and the Cholesky factor; None if it is indefinite."""
    diagonal = hessian.diagonal()
    if not diagonal.max() > 0:
        return None
    scale = 1 / np.sqrt(np.where(diagonal > 0, diagonal, diagonal.max()))
    balanced = hessian * scale * scale[:, None]
    # The least ridge that outweighs the block's rounding, which grows as the root of its size.
    for ridge in rounding * len(hessian) ** 0.5 * np.array([4, 64, 4096]):
        factor, failed = lapack.dpotrf(balanced + ridge * np.eye(len(hessian)), lower=True)
        if not failed:
            return scale, factor
    return None


def newton_steps(block: np.ndarray, problem: Problem, residual: np.ndarray, most: int) -> int:
    """Improve `problem.beta` and `residual` in place. Returns the steps taken, up to `most`."""
    free = np.flatnonzero(problem.free())
    part, hessian = problem.subset(free), block[np.ix_(free, free)].astype(np.float64)
    with threads.serial_blas(), np.errstate(all="ignore"):
        factorised = _factorise(hessian, float(np.finfo(block.dtype).eps))
        if factorised is None:
            return 0
        slope = residual[free] - part.offsets(residual[free])[part.group]
        steps = _walk(part, slope, *factorised, min(most, len(free)))
        change = part.beta - problem.beta[free]
        if change @ slope > change @ hessian @ change / 2:
            problem.beta[free] = part.beta
            residual -= np.einsum("i,ij->j", change, block[free, : len(residual)])
    return steps


def _walk(
    part: Problem, slope: np.ndarray, scale: np.ndarray, factor: np.ndarray, most: int
) -> int:
    size, beta = len(part), part.beta
    basis, used = np.empty((most + part.groups, size)), 0
    pull, moving = blas.dtrsv(factor, slope * scale, lower=True), np.ones(size, bool)
    members = [part.group == g for g in range(part.groups)]
    constraints = [scale * own for own in members if own.any()]
    for step in range(1, most + 1):
        for constraint in constraints:
            normal = blas.dtrsv(factor, constraint, lower=True)
            for _ in range(2):
                normal -= (basis[:used] @ normal) @ basis[:used]
            basis[used] = normal / np.sqrt(normal @ normal)
            pull -= (basis[used] @ pull) * basis[used]
            used += 1
        direction = scale * blas.dtrsv(factor, pull, lower=True, trans=1) * moving
        for own in members:  # what rounding left of the group's sum
            if (weights := (own & moving) * scale**2).any():
                direction -= weights * (direction @ own / weights.sum())
        bound = np.where(direction > 0, part.upper, part.lower)
        reach = np.where(direction != 0, (bound - beta) / direction, np.inf)
        first = int(reach.argmin())
        length = min(1.0, reach[first])
        if used >= size or not np.isfinite(direction).all():
            return step
        np.clip(beta + length * direction, part.lower, part.upper, out=beta)
        if length == 1:
            return step
        beta[first], moving[first] = bound[first], False
        pull *= 1 - length
        constraints = [np.eye(1, size, first)[0]]
    return most
