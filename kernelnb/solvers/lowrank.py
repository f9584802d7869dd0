"""K ≈ F Fᵀ by randomly pivoted Cholesky (Chen, Epperly, Tropp and Webber), in blocks.

Each round draws candidates in proportion to what F leaves of the diagonal, drops those that the
others nearly explain, and eliminates the rest together with matrix products.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from kernelnb.engine import threads
from kernelnb.engine.gram import Gram
from kernelnb.engine.memory import require_memory
from kernelnb.solvers import blas

_CANDIDATES, _JUDGES_PER_PIVOT = 160, 4
_ROWS_PER_TASK, _PIVOTS_PER_TASK = 1024, 256
# A row is explained once this share of its k(x, x) is left: the rest is rounding.
_EXPLAINED = 1e-12
# A candidate must keep this share of its residual, given the others of its round.
_NOVELTY = 0.2
# Explaining a row by this share too much is more than rounding, even in float32.
_INDEFINITE = 1e-3


class PivotedCholesky:
    """A factor that starts empty and grows with `extend`.

    `factor` is n x rank and exact on the rows `pivots`. `residual` is the diagonal of K - F Fᵀ.
    `weights` say how much each row counts, for the choice of pivots and in `trace_error`.
    `is_definite` turns False if K shows that it is not positive semidefinite; F is then unreliable.

    Plain draws favour outliers, which explain little but themselves. Where the pivots must serve
    new rows, `selective` draws thrice as many and keeps those that explain most of other rows.
    """

    def __init__(
        self,
        gram: Gram,
        random: np.random.Generator | np.random.RandomState,
        weights: np.ndarray | None = None,
        selective: bool = False,
    ) -> None:
        self.gram, self.random, self.selective = gram, random, selective
        self.weights = np.ones(gram.shape[0]) if weights is None else weights
        self.residual = np.maximum(diagonal := gram.diag(), 0.0)
        self.is_definite = bool(diagonal.min() >= -_INDEFINITE * diagonal.max())
        self.trace = self.trace_error
        self.pivots = np.zeros(0, np.int64)
        self._diagonal = self.residual.copy()
        self._floor = _EXPLAINED * self._diagonal
        self._columns = np.empty((0, gram.shape[0]))

    @property
    def rank(self) -> int:
        return len(self.pivots)

    @property
    def factor(self) -> np.ndarray:
        return self._columns[: self.rank].T

    @property
    def root(self) -> np.ndarray:
        """The lower Cholesky factor L of the pivots' own matrix: F = K[:, pivots] L⁻ᵀ."""
        return np.ascontiguousarray(np.tril(self.factor[self.pivots]))

    @property
    def trace_error(self) -> float:
        """The weighted trace of K - F Fᵀ. It is 0 once F explains every row."""
        return float((self.weights * self.residual).sum())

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
        self,
        rank: int,
        trace_error: float = 0.0,
        report: Callable[[int], None] = lambda rank: None,
    ) -> "PivotedCholesky":
        """Add pivots until there are `rank`, or until at most `trace_error` is left."""
        self.reserve(rank)
        with threads.serial_blas():
            while self.rank < rank and self.trace_error > trace_error:
                self._eliminate(*self._choose(rank - self.rank))
                report(self.rank)
        return self

    def _most_useful(self, candidates: np.ndarray, count: int) -> np.ndarray:
        judges = np.sort(self.random.permutation(len(self.residual))[: _JUDGES_PER_PIVOT * count])
        left, columns = self.gram.block(candidates, judges), self._columns[: self.rank]
        # Cut along the pivots, so that threads share the gathering too.
        for explained in threads.run(
            lambda part: columns[part].take(candidates, 1).T @ columns[part].take(judges, 1),
            threads.spans(self.rank, _PIVOTS_PER_TASK),
        ):
            left -= explained
        left[candidates[:, None] == judges] = 0.0
        with np.errstate(all="ignore"):
            gains = np.square(left) @ self.weights[judges] / self.residual[candidates]
        return candidates[np.argsort(-gains, kind="stable")[:count]]

    def _choose(self, most: int) -> tuple[np.ndarray, np.ndarray]:
        """The next pivots, and the Cholesky factor of their residual matrix."""
        shares = np.cumsum(self.weights * self.residual)
        wanted = min(_CANDIDATES, most + 8)
        if self.selective:  # a single round would spend every pivot on the largest clusters
            wanted = min(wanted, 8 + (most + self.rank) // 4)
        draws = self.random.random(wanted * (3 if self.selective else 1)) * shares[-1]
        drawn = np.minimum(shares.searchsorted(draws, "right"), shares.argmax())
        candidates = drawn[np.sort(np.unique(drawn, return_index=True)[1])]
        if len(candidates) > wanted:
            candidates = self._most_useful(candidates, wanted)
        known = self.factor[candidates]
        block = self.gram.square(candidates) - known @ known.T
        is_new = block.diagonal() > self._floor[candidates]
        self.residual[candidates[~is_new]] = 0.0
        candidates, block = candidates[is_new], block[np.ix_(is_new, is_new)]
        if not len(candidates):
            return candidates, block
        scales = np.sqrt(block.diagonal())
        correlation = block / scales / scales[:, None]
        np.fill_diagonal(correlation, 1.0)  # a tie, so the first draw goes first
        lower, order, count, _ = lapack.dpstrf(correlation, tol=_NOVELTY, lower=True)
        kept = order[: min(count, most)] - 1
        lower = np.tril(lower[: len(kept), : len(kept)]) * scales[kept, None]
        return candidates[kept], np.ascontiguousarray(lower)

    def _eliminate(self, pivots: np.ndarray, lower: np.ndarray) -> None:
        if not len(pivots):
            return
        old, new = self._columns[: self.rank], self._columns[self.rank : self.rank + len(pivots)]
        self.gram.block(pivots, reuse=new)
        known = np.take(old, pivots, axis=1).T

        def update(part: slice) -> None:
            blas.add_product(new[:, part], known, old[:, part], -1.0)
            blas.solve_lower(lower, new[:, part])
            self.residual[part] -= np.einsum("ij,ij->j", new[:, part], new[:, part])

        threads.run(update, threads.spans(len(self.residual), _ROWS_PER_TASK))
        new[:, pivots] = lower.T
        self.residual[pivots] = 0.0
        # A negative residual shows how noisy the values are, and a smaller pivot would be noise.
        overshoot = -(self.residual / np.where(self._diagonal > 0, self._diagonal, np.inf)).min()
        self.is_definite &= bool(overshoot < _INDEFINITE)
        self._floor = np.maximum(self._floor, min(overshoot, _INDEFINITE) * self._diagonal)
        self.residual[self.residual <= self._floor] = 0.0
        self.pivots = np.concatenate([self.pivots, pivots])
