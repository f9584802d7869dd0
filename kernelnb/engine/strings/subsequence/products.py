"""Subsequence scores as products of explicit features over the commonest symbols."""

from __future__ import annotations

import functools

import numpy as np

from kernelnb.engine.operators.gram import Gram
from kernelnb.engine.strings.sequences import Sequences
from kernelnb.engine.strings.subsequence import choice, costs
from kernelnb.engine.strings.subsequence.features import Spelling
from kernelnb.engine.strings.subsequence.weights import Weights


class FeatureGram(Gram):
    """Products of features. A pair whose strings both have a rarer symbol is computed pairwise."""

    def __init__(
        self, products: Gram, pairwise: Gram, rare_rows: np.ndarray, rare_columns: np.ndarray
    ) -> None:
        self.products, self.pairwise, self.shape = products, pairwise, products.shape
        self.rare_rows, self.rare_columns = rare_rows, rare_columns
        self.cost = products.cost + float(rare_rows.mean() * rare_columns.mean()) * pairwise.cost

    def diag(self) -> np.ndarray:
        return self.pairwise.diag()

    def _fill(self, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
        self.products._fill(rows, columns, out)
        i, j = np.flatnonzero(self.rare_rows[rows]), np.flatnonzero(self.rare_columns[columns])
        out[np.ix_(i, j)] = self.pairwise.block(rows[i], columns[j])

    def _fill_square(self, rows: np.ndarray, out: np.ndarray) -> None:
        self.products._fill_square(rows, out)
        rare = np.flatnonzero(self.rare_rows[rows])
        out[np.ix_(rare, rare)] = self.pairwise.square(rows[rare])

    def _multiply(self, v: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        product = self.products._multiply(v, rows, columns)
        i, rare = np.flatnonzero(self.rare_rows[rows]), self.rare_columns[columns]
        if len(i) and rare.any():
            product[i] = self.products.matvec(v[~rare], rows[i], columns[~rare])
            product[i] += self.pairwise.matvec(v[rare], rows[i], columns[rare])
        return product


class RankedRows:
    """Rows whose symbols are ranked from 1, the commonest; 0 marks one that the other side lacks.

    The alphabet of a given size holds the symbols up to that rank.
    """

    def __init__(self, text: Sequences, ranks: np.ndarray, weights: Weights, seed: float) -> None:
        self.text, self.ranks, self.weights, self.seed = text, ranks, weights, seed
        self.needs = text.row_maxima(ranks)  # the smallest alphabet with all of a row's symbols

    @functools.cached_property
    def letters(self) -> np.ndarray:
        """Whether each row has each of the commonest symbols."""
        count = min(len(self.text.vocabulary), costs.LARGEST_SLICED_ALPHABET)
        table = np.zeros((len(self.text), count + 2), bool)
        rows = np.repeat(np.arange(len(self.text)), self.text.lengths)
        table[rows, np.minimum(self.ranks, count + 1)[self.text.codes]] = True
        return table[:, 1:-1]

    def symbols_beyond(self, rows: np.ndarray | slice) -> np.ndarray:
        """For each alphabet size, the symbols of those of the rows that need a larger one."""
        sizes = self.text.lengths[rows] + costs.STRING_OVERHEAD
        return choice.beyond(self.needs[rows], sizes, len(self.text.vocabulary))

    def spelling(self, size: int) -> Spelling:
        digits = np.where(self.ranks <= size, self.ranks - 1, -1).astype(np.int32)
        return Spelling(digits[self.text.codes], self.text.starts, size, self.weights, self.seed)
