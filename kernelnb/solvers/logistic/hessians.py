"""Inverting the Hessian of a model with m features, and then an intercept, for each output.

All outputs share one matrix. Classes differ in which rows are hard, though, and that matters most
along the leading features. There each class may have a small Hessian of its own.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kernelnb.engine import threads
from kernelnb.linalg import blas, dense, sketches
from kernelnb.linalg.triangular import solve_lower
from kernelnb.solvers.logistic import tuning


def leading_rank(rank: int, classes: int, flops: float) -> int:
    """How many features the classes' own Hessians cover, given the `flops` of an iteration."""
    per_cube = classes * (
        tuning.GROUPS_PER_FEATURE + 2
    )  # to square a sketch, and to invert the square
    affordable = (tuning.ITERATIONS_SPENT * flops / per_cube) ** (1 / 3)
    return min(math.ceil(min(affordable, math.sqrt(tuning.MOST_VALUES / classes))), rank)


def _for_each_class(function: Callable[[Any], None], classes: Sequence[Any], rank: int) -> None:
    with threads.thread_limit(threads.thread_count() if rank >= tuning.THREADED_RANK else 1):
        threads.run(function, classes)


def class_moments(
    features: np.ndarray, curvatures: np.ndarray, seed: int = 0, lower: np.ndarray | None = None
) -> np.ndarray:
    """For each column h of `curvatures`, an estimate of the lower triangle of Σ h a aᵀ.

    a is [features, 1] or, given the Cholesky factor L, [L⁻¹ features, 1].
    """
    features, (size, rank) = np.ascontiguousarray(features), features.shape
    out, signs = np.zeros((curvatures.shape[1], rank + 1, rank + 1)), sketches.signs(size, seed)

    def add(output: int) -> None:
        sketch = np.zeros((min(size, tuning.GROUPS_PER_FEATURE * (rank + 1)), rank + 1))
        sketches.add_rows(features, signs * np.sqrt(curvatures[:, output]), sketch)
        if lower is not None:
            solve_lower(lower, sketch[:, :-1].T)
        blas.add_square(out[output], sketch.T)

    _for_each_class(add, range(len(out)), rank)
    return out


class InverseHessian:
    """From the lower triangles of the loss's Hessians: the shared one, and any of the classes' own.

    The penalty's Hessian is `penalty` times `metric`, which is by default the identity.
    `by_class` is overwritten.
    """

    def __init__(
        self,
        shared: np.ndarray,
        by_class: np.ndarray | None,
        fit_intercept: bool,
        penalty: float,
        metric: np.ndarray | None = None,
    ) -> None:
        def whole(loss: np.ndarray) -> np.ndarray:
            """The loss's Hessian plus the penalty's, with the intercept moved to the front."""
            rank, total = len(loss) - 1, np.empty(loss.shape)
            total[0] = 0.0
            total[:, 0] = np.append(loss[-1, -1], loss[-1, :-1]) * fit_intercept
            if metric is None:
                total[1:, 1:] = loss[:-1, :-1]
                np.einsum("ii->i", total)[1:] += penalty
            else:
                np.multiply(metric[:rank, :rank], penalty, out=total[1:, 1:])
                total[1:, 1:] += loss[:-1, :-1]
            return total

        self.lower, self.adjustments = dense.jittered_cholesky(lambda: whole(shared)), by_class
        if by_class is not None:
            leading = np.append(np.arange(by_class.shape[1] - 1), -1)
            floor = tuning.SHARED_PART * shared[np.ix_(leading, leading)]
            corner = np.tril(self.lower[: len(leading), : len(leading)])

            def adjust(own: np.ndarray) -> None:
                """Overwrite a class's Hessian H with Lᵀ H⁻¹ L, for the shared factor L.

                Applied between the solves with L and Lᵀ, that gives H⁻¹ on the leading features.
                """
                solve_lower(
                    dense.jittered_cholesky(lambda: whole(own + floor)), half := corner.copy()
                )
                np.matmul(half.T, half, out=own)

            _for_each_class(adjust, list(by_class), len(leading))

    def __call__(self, gradient: np.ndarray) -> np.ndarray:
        step = np.concatenate([gradient[-1:], gradient[:-1]])
        solve_lower(self.lower, step)
        if self.adjustments is not None:
            leading = step[: self.adjustments.shape[1]]
            own = np.matmul(self.adjustments, leading.T[:, :, None].copy())[:, :, 0]
            # A shift of all scores changes no probability, so steps sum to 0 over the classes.
            leading[:] = (own - own.sum(axis=0) / len(own)).T
        solve_lower(self.lower, step, transposed=True)
        return np.concatenate([step[1:], step[:1]])
