"""K ≈ F Fᵀ by randomly pivoted Cholesky (Chen, Epperly, Tropp and Webber), in blocks.

Each round draws candidates in proportion to what F leaves of the diagonal, drops those that the
others nearly explain, and eliminates the rest together with matrix products.
"""

from collections.abc import Callable

import numpy as np

from kernelnb.engine import threads
from kernelnb.engine.memory import memory_limit, require_memory
from kernelnb.engine.operators.gram import Gram
from kernelnb.linalg import panels, triangular, tuning
from kernelnb.linalg.pivots import draw, gains, most_novel
from kernelnb.linalg.sampling import largest

# A row is explained once this fraction of its k(x, x) is left: the rest is rounding.
EXPLAINED = 1e-12
# Explaining a row by this fraction too much is more than rounding, even in float32.
_INDEFINITE = 1e-3
# So many evenly spaced rows, and as many of the worst, are tested for an indefinite matrix.
_WITNESSES = 96


def highest_rank(size: int) -> float:
    """The most that memory allows a preconditioner's factor of so many rows."""
    return tuning.FACTOR_MEMORY_FRACTION * memory_limit() / (8 * size)


def selection_passes(size: int, rank: int) -> float:
    """How many kernel values selective pivoting computes, in units of size² / 2."""
    test_rows = min(size, tuning.TEST_ROWS_PER_PIVOT * _round_size(rank))
    return rank * (size + tuning.DRAWS_PER_PIVOT * test_rows) / (size**2 / 2)


def _round_size(rank: int) -> int:
    """Pivots for each selective round. A single round would spend all on the largest clusters."""
    return min(max(4 + rank // 3, tuning.FEWEST_CANDIDATES), tuning.MOST_CANDIDATES)


class PivotedCholesky:
    """A factor that starts empty and grows with `extend`.

    `factor` is n x rank and exact on the rows `pivots`. `residual` is the diagonal of K - F Fᵀ.
    `weights` say how much each row counts, for the choice of pivots and in `trace_error`.
    `is_definite` turns False if K shows that it is not positive semidefinite; F is then unreliable.

    Plain draws favour outliers, which explain little but themselves. Where the pivots must serve
    new rows, `selective` draws thrice as many and drops the half that explain least.
    A sample's rows have inclusion `probabilities`, and weights that cover the rows left out.
    """

    def __init__(
        self,
        gram: Gram,
        random: np.random.Generator | np.random.RandomState,
        weights: np.ndarray | None = None,
        selective: bool = False,
        probabilities: np.ndarray | float = 1.0,
    ) -> None:
        self.gram, self.random, self.selective = gram, random, selective
        self.weights = np.ones(gram.shape[0]) if weights is None else weights
        self._own_weights = self.weights * probabilities
        self.residual = np.maximum(diagonal := gram.diag(), 0.0)
        self.is_definite = bool(diagonal.min() >= -_INDEFINITE * diagonal.max())
        self.trace = self.trace_error
        self.pivots = np.zeros(0, np.int64)
        self.diagonal = self.residual.copy()
        self._scale = np.where(self.diagonal > 0, self.diagonal, np.inf)
        self._floor = EXPLAINED * self.diagonal
        self._columns = np.empty((0, gram.shape[0]))

    @property
    def rank(self) -> int:
        return len(self.pivots)

    @property
    def factor(self) -> np.ndarray:
        return self._columns[: self.rank].T

    @property
    def pivot_factor(self) -> np.ndarray:
        """The lower Cholesky factor L of the pivots' own matrix: F = K[:, pivots] L⁻ᵀ."""
        return np.ascontiguousarray(self.factor[self.pivots])

    @property
    def trace_error(self) -> float:
        """The weighted trace of K - F Fᵀ. It is 0 once F explains every row."""
        return float((self.weights * self.residual).sum())

    def witnesses(self) -> np.ndarray:
        """Rows whose matrix should show it if K is indefinite."""
        size = len(self.residual)
        spaced = np.arange(0, size, 1 + size // _WITNESSES)
        if self.is_definite:
            return spaced
        excess = np.einsum("ij,ij->i", self.factor, self.factor) - self.gram.diag()
        worst = np.argsort(excess / np.where(self.diagonal > 0, self.diagonal, 1))[-_WITNESSES:]
        return np.unique(np.concatenate([spaced, self.pivots, worst]))

    def reserve(self, rank: int) -> None:
        """Make room for a rank, so that growing up to it copies nothing."""
        size = self.gram.shape[0]
        if (rank := min(rank, size)) > len(self._columns):
            require_memory(
                8.0 * rank * size, f"A factor of {size:,} rows and rank {rank:,}", "Lower the rank."
            )
            columns = np.empty((rank, size))
            columns[: self.rank] = self._columns[: self.rank]
            self._columns = columns

    def extend(
        self, rank: int, report: Callable[[int], None] = lambda rank: None
    ) -> "PivotedCholesky":
        """Add pivots until there are `rank`, or until F explains every row."""
        self.reserve(rank)
        with threads.serial_blas():
            while self.rank < rank and self.trace_error > 0:
                self._eliminate(*self._choose(rank - self.rank))
                report(self.rank)
        return self

    def extend_by_weight(self, rank: int, weights: np.ndarray) -> None:
        """Add pivots, up to `rank`, drawn by `weights` however well F explains those rows."""
        self.reserve(rank)
        with threads.serial_blas():
            while self.rank < rank and (scores := weights * (self.residual > 0)).any():
                wanted = min(rank - self.rank, tuning.MOST_CANDIDATES)
                candidates = draw(scores, self.random.random(wanted))
                self._eliminate(*self._most_novel(candidates, wanted))

    def reach_remote_rows(self, rank: int) -> None:
        """Add pivots, up to `rank`, among rare rows of which F explains nearly nothing."""
        self.reserve(rank)
        with threads.serial_blas():
            while self.rank < rank:
                is_remote = self.residual > tuning.REMOTE * self.diagonal
                rows = largest(
                    self._own_weights * self.residual * is_remote, tuning.MOST_CANDIDATES
                )
                if not len(rows) or self.weights @ is_remote > tuning.RARE * self.weights.sum():
                    return
                candidates = self._by_usefulness(rows, rows, 1.0)
                self._eliminate(*self._most_novel(candidates, rank - self.rank))

    def _by_usefulness(
        self, candidates: np.ndarray, test_rows: np.ndarray, scale: float
    ) -> np.ndarray:
        """The candidates, by how much of the trace each would explain, most first.

        That is estimated on `test_rows`, each of which stands for `scale` rows.
        """
        left, columns = self.gram.block(test_rows, candidates), self._columns[: self.rank]
        # Cut along the pivots, so that threads share the gathering too.
        for explained in threads.run(
            lambda part: columns[part].take(test_rows, 1).T @ columns[part].take(candidates, 1),
            threads.spans(self.rank, tuning.PIVOTS_PER_TASK),
        ):
            left -= explained
        gain = gains(left, candidates, test_rows, self.weights, self.residual) * scale
        gain += self._own_weights[candidates] * self.residual[candidates]
        return candidates[(-gain).argsort(kind="stable")]

    def _choose(self, most: int) -> tuple[np.ndarray, np.ndarray]:
        """The next pivots, and the Cholesky factor of their residual matrix."""
        wanted = min(
            most + 8, _round_size(most + self.rank) if self.selective else tuning.MOST_CANDIDATES
        )
        uniforms = self.random.random(wanted * (tuning.DRAWS_PER_PIVOT if self.selective else 1))
        candidates = draw(self.weights * self.residual, uniforms)
        if self.selective:  # draws might never hit a small cluster
            worst = largest(
                self._own_weights * self.residual, 1 + wanted // tuning.PIVOTS_PER_OUTLIER
            )
            candidates = np.concatenate([candidates, worst[(worst[:, None] != candidates).all(1)]])
        if len(candidates) > wanted:
            size = len(self.residual)
            test_rows = self.random.choice(
                size, min(tuning.TEST_ROWS_PER_PIVOT * wanted, size), replace=False
            )
            candidates = self._by_usefulness(candidates, test_rows, size / len(test_rows))
            candidates = candidates[: len(uniforms) // 2]
        return self._most_novel(candidates, min(most, wanted))

    def _most_novel(self, candidates: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
        known = self._columns[: self.rank].take(candidates, 1)
        block = self.gram.square(candidates) - known.T @ known
        is_new = block.diagonal() > self._floor[candidates]
        self.residual[candidates[~is_new]] = 0.0
        kept, lower = most_novel(block, is_new, most)
        return candidates[kept], lower

    def _eliminate(self, pivots: np.ndarray, lower: np.ndarray) -> None:
        if not len(pivots):
            return
        old, new = self._columns[: self.rank], self._columns[self.rank : self.rank + len(pivots)]
        self.gram.block(pivots, reuse=new)
        known = old.take(pivots, 1).T

        def update(part: slice) -> None:
            panels.add_product(new[:, part], known, old[:, part], -1.0)
            triangular.solve_lower(lower, new[:, part])
            self.residual[part] -= np.einsum("ij,ij->j", new[:, part], new[:, part])

        work = len(pivots) * (2 * self.rank + len(pivots))
        height = min(
            max(tuning.FLOPS_PER_TASK // work, tuning.FEWEST_TASK_ROWS), tuning.MOST_TASK_ROWS
        )
        threads.run(update, threads.even_spans(len(self.residual), height))
        new[:, self.pivots], new[:, pivots] = 0.0, lower.T  # exactly, however noisy K is
        self.residual[pivots] = 0.0
        # A negative residual shows how noisy the values are, and a smaller pivot would be noise.
        overshoot = -(self.residual / self._scale).min()
        self.is_definite &= bool(overshoot < _INDEFINITE)
        self._floor = np.maximum(self._floor, min(overshoot, _INDEFINITE) * self.diagonal)
        self.residual[self.residual <= self._floor] = 0.0
        self.pivots = np.concatenate([self.pivots, pivots])
