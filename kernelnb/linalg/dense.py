"""Dense linear algebra in tiles, which share the pool and let Ctrl-C land between them."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import threading
from collections.abc import Callable
from concurrent import futures
from typing import Any

import numpy as np

from kernelnb.engine import abandoned, blas_threads, threads
from kernelnb.linalg import blas, panels, skinny, triangular, tuning


def bands_of(size: int) -> list[slice]:
    return threads.spans(size, tuning.band_height(size))


class Cholesky:
    """A = L Lᵀ, in place on the lower triangle of A. Raises LinAlgError unless A is definite.

    Each of `bands` holds some consecutive rows, as far as the diagonal of its last one.
    """

    def __init__(
        self, bands: list[np.ndarray], report: Callable[[float], None] = lambda done: None
    ) -> None:
        self.bands = [(slice(band.shape[1] - len(band), band.shape[1]), band) for band in bands]
        with threads.serial_blas():
            for step in range(len(bands)):
                # The first task also finishes its band, while the others are still at work.
                tasks = range(step, len(bands) if step else 1)
                threads.run(lambda row, step=step: self._advance(row, step), tasks)  # type: ignore[misc]
                fraction = (step + 1) / len(bands)
                report(fraction**2 * (3 - 2 * fraction))

    @classmethod
    def of(cls, matrix: np.ndarray) -> Cholesky:
        return cls([matrix[part, : part.stop] for part in bands_of(len(matrix))])

    @classmethod
    def from_factor(cls, lower: np.ndarray) -> Cholesky:
        """For more solves with a factor that is already made."""
        result = cls([])
        result.bands = [(part, lower[part, : part.stop]) for part in bands_of(len(lower))]
        return result

    def _advance(self, row: int, step: int) -> None:
        part, band = self.bands[row]
        if step:
            columns, done = self.bands[step - 1]
            before = slice(columns.start)
            panels.add_product(band[:, columns], band[:, before], done[:, before].T, -1.0)
            triangular.solve_lower(done[:, columns], band[:, columns].T)
        if row == step:
            blas.add_square(band[:, part], band[:, : part.start], -1.0)
            blas.factorise(band[:, part])

    def solve(self, b: np.ndarray) -> np.ndarray:
        """A⁻¹ b for a matrix b, in the precision of the factor."""
        x = np.array(b, self.bands[0][1].dtype if self.bands else None, order="C")

        def substitute(outputs: slice) -> None:
            own = x[:, outputs]
            for part, band in self.bands:
                threads.checkpoint()
                own[part] -= band[:, : part.start] @ own[: part.start]
                triangular.solve_lower(band[:, part], own[part])
            for part, band in reversed(self.bands):
                threads.checkpoint()
                triangular.solve_lower(band[:, part], own[part], transposed=True)
                own[: part.start] -= band[:, : part.start].T @ own[part]

        with threads.serial_blas():
            threads.run(substitute, threads.spans(x.shape[1], tuning.OUTPUTS_PER_TASK))
        return x


def jittered_cholesky(build: Callable[[], np.ndarray]) -> np.ndarray:
    """The factor of a semidefinite matrix, whose diagonal is raised as little as rounding needs.

    `build` makes the matrix afresh for each attempt. Only the lower triangles count, of both.
    """
    for exponent in range(-15, 1):
        diagonal = np.einsum("ii->i", lower := build())
        diagonal[:] = np.where(diagonal > 0, diagonal, 1.0) * (1 + 10.0**exponent)
        with contextlib.suppress(np.linalg.LinAlgError):
            Cholesky.of(lower)
            return lower
    raise ValueError("Products of kernel values overflow on this data. Scale the data.")


def add_gram(out: np.ndarray, rows: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """out += Aᵀ diag(weights) A on the lower triangle, for the matrix A of `rows`."""
    with threads.serial_blas():
        for part in threads.spans(len(rows), tuning.ROWS_PER_PRODUCT):
            block = rows[part] if weights is None else rows[part] * np.sqrt(weights[part, None])

            def add(band: slice, block: np.ndarray = block) -> None:
                own = block[:, band].T
                panels.add_product(out[band, : band.start], own, block[:, : band.start])
                blas.add_square(out[band, band], own)

            threads.run(add, bands_of(len(out))[::-1])
    return out


def _row_tasks(tall: np.ndarray) -> list[slice]:
    return threads.spans(
        len(tall), tuning.TILE_HEIGHT + tuning.VALUES_PER_TASK // max(tall.shape[1], 1)
    )


def product(tall: np.ndarray, v: np.ndarray) -> np.ndarray:
    """`tall @ v` on all threads."""
    parts = _row_tasks(tall)
    return np.concatenate(threads.run(lambda part: skinny.product(tall[part], v), parts))


def transposed_product(tall: np.ndarray, v: np.ndarray) -> np.ndarray:
    """`tall.T @ v` on all threads."""
    parts = _row_tasks(tall)
    terms = threads.run(lambda part: skinny.product(tall[part].T, v[part]), parts)
    return functools.reduce(np.add, terms)


def interruptible(function: Callable[..., Any], *arguments: Any) -> Any:
    """Wait for a call that cannot be tiled and releases the GIL, such as `np.linalg.eigh`.

    After Ctrl-C the call runs to its end in the background, and its result is dropped. A call
    whose arguments are all small arrays needs no thread.
    """
    sizes = [each.size if isinstance(each, np.ndarray) else np.inf for each in arguments]
    if 0 < sum(sizes) <= tuning.MOST_QUICK_ENTRIES:
        return function(*arguments)
    outcome: futures.Future[Any] = futures.Future()
    busy, blas_counts = threading.Lock(), blas_threads.own_counts()

    def call() -> None:
        with busy, blas_threads.adopt(blas_counts):
            if outcome.set_running_or_notify_cancel():
                try:
                    outcome.set_result(function(*arguments))
                except BaseException as error:
                    outcome.set_exception(error)

    context = contextvars.copy_context()
    try:
        threading.Thread(target=context.run, args=[call], name="kernelnb", daemon=True).start()
        while not futures.wait([outcome], timeout=0.1).done:
            threads.checkpoint()
    except BaseException:
        outcome.cancel()
        abandoned.add([busy])
        raise
    return outcome.result()


def factorise(function: Callable[[np.ndarray], Any], matrix: np.ndarray) -> Any:
    """Apply a factorisation, so that Ctrl-C lands during a long one."""
    is_quick = matrix.size * min(matrix.shape) < tuning.MOST_QUICK_FLOPS
    return function(matrix) if is_quick else interruptible(function, matrix)
