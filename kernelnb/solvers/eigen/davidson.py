"""The leading eigenpairs of a centred kernel matrix, from products with it alone.

The iteration is block Davidson: each pass multiplies K by corrections for the pairs that have not
converged. Without a low-rank guess, the corrections are the residuals and it is block Lanczos.
"""

import contextlib
from collections.abc import Callable

import numpy as np

from kernelnb.engine import threads
from kernelnb.engine.memory import require_memory
from kernelnb.engine.operators.gram import Gram
from kernelnb.engine.operators.wrappers import FLOPS_PER_CYCLE
from kernelnb.exceptions import KernelOverflowError
from kernelnb.linalg import dense
from kernelnb.linalg.cg import report_error
from kernelnb.linalg.pivoted_cholesky import PivotedCholesky
from kernelnb.linalg.symmetric import SymmetricProduct
from kernelnb.solvers.eigen import tuning
from kernelnb.solvers.eigen.full import Eigenpairs, descending_eigh, rounding_level

# A guess may miss a small cluster altogether; this much noise lets the iteration find it.
_NOISE = 1e-3


def block_size(count: int) -> int:
    """Vectors to iterate on. Spare ones widen the gap that sets the last wanted pair's rate."""
    return count + 2 + count // 10


def iteration_pays(size: int, count: int) -> bool:
    return size > max(tuning.FEWEST_ROWS_TO_ITERATE, tuning.ROWS_PER_VECTOR * block_size(count))


def _product(left: np.ndarray, wide: np.ndarray) -> np.ndarray:
    return dense.product(wide.T, left.T).T


def _inner(wide: np.ndarray, other: np.ndarray) -> np.ndarray:
    return dense.transposed_product(wide.T, other.T)


def _new_directions(block: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Orthonormal rows for what `block` adds to the constants and to the rows of `basis`."""
    block = block / np.maximum(np.linalg.norm(block, axis=1, keepdims=True), 1e-300)
    for least in (1e-13, 0.25):  # the second round mends what rounding did to the first
        block = block - block.mean(axis=1, keepdims=True)
        block -= _product(_inner(block, basis), basis)
        squares, rotation = np.linalg.eigh(_inner(block, block))
        kept = squares > least
        block = _product((rotation[:, kept] / np.sqrt(squares[kept])).T, block)
    return block


class _Guess:
    """The spectrum of a low-rank approximation FᵀF, to start from and to precondition with."""

    def __init__(self, factor: np.ndarray, block: int) -> None:
        self.factor = factor
        factor -= factor.mean(axis=1, keepdims=True)
        values, vectors = descending_eigh(_inner(self.factor, self.factor))
        head = min(block, int((values > 1e-12 * values.max(initial=0)).sum()))
        self.start = _product((vectors[:, :head] / np.sqrt(values[:head])).T, self.factor)
        self.tail_values, self.tail = values[head:], vectors[:, head:]

    def correct(self, residuals: np.ndarray, values: np.ndarray) -> np.ndarray:
        """θ (θ - T)⁻¹ r, where T is the approximation less the pairs that the basis holds."""
        gaps = np.maximum(values[:, None] - self.tail_values, 0.05 * values[:, None])
        gains = np.divide(1, gaps, out=np.zeros_like(gaps), where=gaps > 0)
        weights = (_inner(residuals, self.factor) @ self.tail * gains) @ self.tail.T
        return residuals + _product(weights, self.factor)


def _guess(gram: Gram, block: int, random: np.random.Generator) -> _Guess | None:
    """A factor that costs a fraction of a pass, unless the kernel turns out to be indefinite."""
    rank = min(gram.shape[0] // tuning.ROWS_PER_PIVOT, tuning.MOST_PIVOTS)
    if rank < 2 * block or gram.is_costly:  # passes over cached values are cheap beside that
        return None
    with np.errstate(all="ignore"):
        cholesky = PivotedCholesky(gram, random).extend(rank)
        factor = cholesky.factor.T
        is_sound = 0 < np.einsum("ij,ij->", factor, factor) <= 1.001 * cholesky.trace
    return _Guess(factor, block) if is_sound else None


def _multiply(exact: SymmetricProduct, block: np.ndarray, tolerable_error: float) -> np.ndarray:
    """K times unit rows; in float32, if that is quicker and a probe shows it errs little enough."""
    gram, size, columns = exact.gram, block.shape[1], np.ascontiguousarray(block.T)
    if (
        tolerable_error
        and size > 8 * tuning.PROBED_ROWS
        and (float32 := gram.in_float32()) is not gram
    ):
        flops = size**2 * (
            FLOPS_PER_CYCLE * float32.cost + tuning.FLOPS_PER_FLOAT32_OUTPUT * len(block)
        )
        rows = slice(None, None, size // tuning.PROBED_ROWS)
        with contextlib.suppress(KernelOverflowError):  # float64 may still hold the values
            if flops < exact.flops(len(block)):
                errors = float32.matvec(columns, rows) - gram.matvec(columns, rows)
                if np.sqrt(size * np.square(errors).mean(axis=0).max()) < tolerable_error:
                    return float32.matvec(columns).T
    return exact(columns).T


@threads.serial_blas()
def leading_eigenpairs(
    gram: Gram,
    count: int,
    random: np.random.Generator,
    accuracy: float,
    max_passes: int,
    report: Callable[..., None],
) -> Eigenpairs:
    """The `count` algebraically largest pairs."""
    size, width, diagonal = gram.shape[0], block_size(count), gram.diag()
    capacity = min(max(tuning.BLOCKS_HELD * width, tuning.FEWEST_VECTORS_HELD), size - 1)
    require_memory(
        8 * size * (2 * capacity + 6 * width),
        f"Finding {count:,} components of {size:,} rows",
        "Ask for fewer components, or set rank=.",
    )
    # Rows of `basis` are orthonormal and centred, and rows of `images` are H K times them.
    basis, images = np.empty((2, capacity, size))
    projection, means, held = np.empty((capacity, capacity)), np.empty(capacity), 0
    guess, exact = _guess(gram, width, random), SymmetricProduct(gram)
    block, tolerable_error = random.uniform(-1, 1, (width, size)) * np.sqrt(3 / size), 0.0
    if guess:
        block[: len(guess.start)] = guess.start + _NOISE * block[: len(guess.start)]
    block = _new_directions(block, basis[:0])
    for _ in range(max_passes):
        new, held = slice(held, held + len(block)), held + len(block)
        basis[new], images[new] = block, _multiply(exact, block, tolerable_error)
        means[new] = images[new].mean(axis=1)
        images[new] -= means[new, None]
        # Earlier images are the more exact, so they give the lower triangle that eigh reads.
        projection[new, :held] = _inner(block, images[:held])
        values, rotation = descending_eigh(projection[:held, :held])
        leading = np.ascontiguousarray(rotation[:, :width].T)
        vectors, vector_means = _product(leading, basis[:held]), leading @ means[:held]
        residuals = _product(leading, images[:held]) - values[:width, None] * vectors

        gaps = np.maximum(values[:width] - values[width - 1], 1e-3 * np.abs(values[:width]))
        floor = rounding_level(diagonal, values)
        norms, allowed = np.linalg.norm(residuals, axis=1), accuracy * gaps + floor + 1e-300
        excess = norms / allowed
        worst = excess[:count].max()
        report_error(report, worst * accuracy, accuracy)
        if worst <= 1:
            break
        # A correction enters a vector scaled by about residual / gap, and so does its error.
        tolerable_error = 0.25 / (excess / (gaps + floor))[:count].max()
        is_open = excess > 1
        is_open[count:] &= is_open[count - 1]
        block = residuals[is_open]
        if held + len(block) > capacity:
            kept = np.ascontiguousarray(rotation[:, : int(capacity * tuning.RESTART_FRACTION)].T)
            old, held = held, len(kept)
            basis[:held], images[:held] = _product(kept, basis[:old]), _product(kept, images[:old])
            projection[:held, :held], means[:held] = np.diag(values[:held]), kept @ means[:old]
        block = _new_directions(
            guess.correct(block, values[:width][is_open]) if guess else block, basis[:held]
        )
        if not len(block):
            break
    return Eigenpairs(
        values[:count].copy(), vectors[:count].T.copy(), vector_means[:count], worst <= 1
    )
