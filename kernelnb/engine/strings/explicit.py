"""Explicit features: numbering them, and handing them to the engine's dot product."""

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np

from kernelnb.engine.compiler.bound import Bound
from kernelnb.engine.compiler.program import Program
from kernelnb.engine.symbols import Dot
from kernelnb.engine.tiles.vectors import Vectors

# A feature's name, as a Python string in a list, and its column's share of the working arrays.
BYTES_PER_NAME = 150
_LARGEST_KEY = 1 << 62


@functools.cache
def _dot() -> Program:
    return Program(Dot(0))


def bind_features(matrix: Any) -> Bound:
    """Dense or CSR rows, ready for `gram_of`."""
    return Bound(_dot(), [], {0: Vectors(matrix)}, matrix.shape[0], np.float64)


def inverse_norms(squared_norms: np.ndarray) -> np.ndarray:
    """0 for a row without features, so that its cosines are 0."""
    norms = np.sqrt(squared_norms)
    return np.divide(1, norms, out=np.zeros(len(norms)), where=norms > 0)


class WordIndex:
    """Numbers the distinct words of one length, exactly: there is no hash to collide.

    Words come as `letters`: an array of their first codes, one of their second codes, and so on.
    Codes are packed into an integer, which is replaced by its rank whenever it is full.
    """

    def __init__(self, letters: Iterable[np.ndarray], base: int) -> None:
        self.base = base
        self.tables: list[np.ndarray] = []
        self.numbers = self._number(letters, learn=True)
        self.size = len(self.tables[-1])

    def find(self, letters: Iterable[np.ndarray]) -> np.ndarray:
        """The numbers of other words; -1 for those that the index lacks."""
        return self._number(letters, learn=False)

    def examples(self) -> np.ndarray:
        """For each number, the position of one word that has it."""
        positions = np.empty(self.size, np.int64)
        positions[self.numbers] = np.arange(len(self.numbers))
        return positions

    def _number(self, letters: Iterable[np.ndarray], learn: bool) -> np.ndarray:
        keys, bound, stage = np.zeros(1, np.int64), 1, 0
        for codes in letters:
            if bound * self.base > _LARGEST_KEY:
                keys = self._rank(keys, stage, learn)
                bound, stage = len(self.tables[stage]), stage + 1
            # A rank of -1 keeps the key negative, so no later table has it either.
            keys, bound = keys * self.base + codes, bound * self.base
        return self._rank(keys, stage, learn)

    def _rank(self, keys: np.ndarray, stage: int, learn: bool) -> np.ndarray:
        if learn:
            table, ranks = np.unique(keys, return_inverse=True)
            self.tables.append(table)
            return ranks
        table = self.tables[stage]
        if not len(table):
            return np.full(len(keys), -1)
        ranks = table.searchsorted(keys)
        return np.where(table.take(ranks, mode="clip") == keys, ranks, -1)
