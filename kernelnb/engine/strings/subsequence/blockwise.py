"""Features that are too many to cache, built for one block: in slices, or for short lengths."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kernelnb.engine.compiler.bound import Bound
from kernelnb.engine.operators.gram import Gram
from kernelnb.engine.operators.tiled import gram_of
from kernelnb.engine.strings.explicit import bind_features
from kernelnb.engine.strings.subsequence import choice, costs
from kernelnb.engine.strings.subsequence.features import Spelling
from kernelnb.engine.strings.subsequence.jobs import PairwiseGram
from kernelnb.engine.strings.subsequence.products import FeatureGram, RankedRows
from kernelnb.engine.strings.subsequence.recursion import RecursionGram


class _SlicedSide(NamedTuple):
    spelling: Spelling
    letters: np.ndarray

    def having(self, letter: int, rows: np.ndarray) -> np.ndarray:
        return np.flatnonzero(self.letters[rows, letter])

    def bound(self, letter: int, rows: np.ndarray) -> Bound:
        return bind_features(self.spelling.features(rows, letter))


class _SliceProducts(Gram):
    """Sums over the words' first letters. A row without that letter has no part in its slice."""

    def __init__(self, x: RankedRows, z: RankedRows, size: int) -> None:
        self.x, self.z = (_SlicedSide(side.spelling(size), side.letters) for side in (x, z))
        self.shape, self.size = (len(x.text), len(z.text)), size

    def diag(self) -> np.ndarray:
        rows, letters = np.arange(self.shape[0]), range(self.size)
        return np.sum([self.x.bound(letter, rows).diagonal() for letter in letters], axis=0)

    def _fill(self, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
        out[:] = 0
        for letter in range(self.size):
            i, j = self.x.having(letter, rows), self.z.having(letter, columns)
            if len(i) and len(j):
                x, z = self.x.bound(letter, rows[i]), self.z.bound(letter, columns[j])
                _add_block(out, i, j, gram_of(x, z).block())

    def _fill_square(self, rows: np.ndarray, out: np.ndarray) -> None:
        out[:] = 0
        for letter in range(self.size):
            if len(i := self.x.having(letter, rows)):
                x = self.x.bound(letter, rows[i])
                _add_block(out, i, i, gram_of(x, x).square())


def _add_block(out: np.ndarray, rows: np.ndarray, columns: np.ndarray, block: np.ndarray) -> None:
    for row, values in zip(rows.tolist(), block, strict=True):
        np.add.at(out[row], columns, values)


class _ShortLengthsApart(Gram):
    """Each summed length slows the recursion, and the shortest have few features."""

    def __init__(self, x: RankedRows, z: RankedRows, size: int) -> None:
        short, long = x.weights.split(costs.LONGEST_SHORT_LENGTH)
        seed = x.seed * z.seed * long.decay ** (2 * (long.lengths[0] - short.lengths[0]))
        self.long = RecursionGram(x.text, z.text, long, seed)
        self.x, self.z = (side.spelling(size)._replace(weights=short) for side in (x, z))
        self.shape = self.long.shape

    def diag(self) -> np.ndarray:
        return (
            self.long.diag() + bind_features(self.x.features(np.arange(self.shape[0]))).diagonal()
        )

    def _fill(self, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
        self.long._fill(rows, columns, out)
        x, z = bind_features(self.x.features(rows)), bind_features(self.z.features(columns))
        out += gram_of(x, z).block()

    def _fill_square(self, rows: np.ndarray, out: np.ndarray) -> None:
        self.long._fill_square(rows, out)
        x = bind_features(self.x.features(rows))
        out += gram_of(x, x).square()


class SlicingGram(Gram):
    """Chooses an algorithm for each block that it is asked for."""

    def __init__(self, x: RankedRows, z: RankedRows, pairwise: PairwiseGram) -> None:
        self.x, self.z, self.pairwise = x, z, pairwise
        self.shape, self.cost = pairwise.shape, pairwise.cost

    def diag(self) -> np.ndarray:
        return self.pairwise.diag()

    def plan(self, rows: np.ndarray, columns: np.ndarray, is_square: bool) -> tuple[int, float]:
        """The alphabet to slice for a block, 0 if none, and the block's cost."""
        x, z, share = self.x, self.z, 0.5 if is_square else 1.0
        if (cost := self.cost * len(rows) * len(columns)) < costs.SMALLEST_SLICED_BLOCK:
            return 0, cost
        left, right = x.letters[rows], z.letters[columns]
        built = [(left, x.text.lengths[rows]), (right, z.text.lengths[columns])][: 2 - is_square]
        work = costs.Work(
            symbols=np.cumsum(sum(lengths @ letters for letters, lengths in built)),
            rows=np.cumsum(sum(letters.sum(axis=0) for letters, _ in built)),
            pairs=share * (left.sum(axis=0) * right.sum(axis=0)).cumsum(),
        )
        cells = x.symbols_beyond(rows) * z.symbols_beyond(columns)
        leftover = share * self.pairwise.cell_cost * cells[: left.shape[1] + 1]
        tallest = max(len(rows), len(columns))
        return choice.best_alphabet(x.weights.lengths, work, tallest, leftover, sliced=True)

    def alphabet_for_short_lengths(
        self, rows: np.ndarray, columns: np.ndarray, is_square: bool
    ) -> int:
        """One that holds every shared symbol; 0 unless their features would save time."""
        short, long = self.x.weights.split(costs.LONGEST_SHORT_LENGTH)
        if not (short.lengths and long.lengths and isinstance(self.pairwise, RecursionGram)):
            return 0
        size = int(min(self.x.needs[rows].max(), self.z.needs[columns].max()))
        heights, widths = self.x.text.lengths[rows].sum(), self.z.text.lengths[columns].sum()
        share, tallest = 0.5 if is_square else 1.0, max(len(rows), len(columns))
        work = costs.Work(
            heights + widths, len(rows) + len(columns), pairs=len(rows) * len(columns)
        )
        saved = (self.pairwise.cell_cost - costs.recursion_cell(long.lengths)) * heights * widths
        pays = share * (saved - costs.explicit(short.lengths, size, work)) > costs.SHORTEST_TASK
        fits = costs.feature_count(short.lengths, size) <= choice.room_for_features(tallest)
        return size if pays and fits else 0

    def for_block(self, rows: np.ndarray, columns: np.ndarray, is_square: bool) -> Gram:
        x, z, (size, _) = self.x, self.z, self.plan(rows, columns, is_square)
        if not size:
            size = self.alphabet_for_short_lengths(rows, columns, is_square)
            return _ShortLengthsApart(x, z, size) if size else self.pairwise
        products = _SliceProducts(x, z, size)
        return FeatureGram(products, self.pairwise, x.needs > size, z.needs > size)

    def _fill(self, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
        self.for_block(rows, columns, False)._fill(rows, columns, out)

    def _fill_square(self, rows: np.ndarray, out: np.ndarray) -> None:
        self.for_block(rows, rows, True)._fill_square(rows, out)
