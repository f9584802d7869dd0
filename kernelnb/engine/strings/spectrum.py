"""Counts of contiguous n-grams. The overlap of two sets is the case n = 1."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from kernelnb.engine.compiler.bound import Bound
from kernelnb.engine.memory import require_memory
from kernelnb.engine.operators.gram import Gram
from kernelnb.engine.operators.tiled import gram_of
from kernelnb.engine.strings.explicit import BYTES_PER_NAME, WordIndex, bind_features, inverse_norms
from kernelnb.engine.strings.sequences import Sequences
from kernelnb.engine.tiles.vectors import Vectors

_BYTES_PER_NGRAM = 48


class _Windows:
    """The n-grams of one length. With `complements`, the other strand's follow in like order."""

    def __init__(self, text: Sequences, length: int, complements: np.ndarray | None) -> None:
        self.codes, self.length, self.complements = text.codes, length, complements
        counts = np.maximum(text.lengths - length + 1, 0)
        self.rows = np.repeat(np.arange(len(text)), counts)
        skipped = text.starts[:-1] - (counts.cumsum() - counts)
        self.positions = np.arange(len(self.rows)) + skipped[self.rows]
        if complements is not None and (is_unknown := complements[text.codes] < 0).any():
            unknown_before = np.concatenate([[0], is_unknown.cumsum()])
            is_clean = unknown_before[self.positions + length] == unknown_before[self.positions]
            self.rows, self.positions = self.rows[is_clean], self.positions[is_clean]

    def letters(self) -> Iterator[np.ndarray]:
        for offset in range(self.length):
            forward = self.codes[offset:][self.positions]
            if self.complements is None:
                yield forward
            else:
                backward = self.codes[self.length - 1 - offset :][self.positions]
                yield np.concatenate([forward, self.complements[backward]])

    def count(self, numbers: np.ndarray, shape: tuple[int, int]) -> Any:
        """An n-gram and its reverse complement are counted under the lower of their numbers."""
        columns = numbers if self.complements is None else numbers.reshape(2, -1).min(axis=0)
        known = columns >= 0
        # One sort of packed keys is quicker than SciPy's sort of each row.
        cells, counts = np.unique((self.rows * shape[1] + columns)[known], return_counts=True)
        starts = cells.searchsorted(np.arange(shape[0] + 1) * shape[1])
        return sparse.csr_array((counts.astype(float), cells % max(shape[1], 1), starts), shape)


class SpectrumRows:
    """`complements`, if given, maps each code to that of the base it pairs with.

    It maps an unknown base to -1. N-grams with such a base are not counted, even in a row's norm.
    """

    def __init__(
        self,
        text: Sequences,
        lengths: tuple[int, ...],
        normalize: bool,
        complements: np.ndarray | None = None,
    ) -> None:
        require_memory(
            len(text.codes) * len(lengths) * _BYTES_PER_NGRAM,
            f"Counting n-grams of {len(lengths)} lengths in {len(text.codes):,} symbols",
            "Use fewer lengths, or work on blocks of rows.",
        )
        self.text, self.lengths, self.complements = text, lengths, complements
        self.indexes, blocks = [], []
        for windows in self._windows(text):
            index = WordIndex(windows.letters(), len(text.vocabulary) + 1)
            self.indexes.append(index)
            blocks.append(windows.count(index.numbers, (len(text), index.size)))
        counts = _side_by_side(blocks)
        self.squared_norms = Vectors(counts).totals(2)
        self.scales = inverse_norms(self.squared_norms) if normalize else None
        self.matrix = self._scaled(counts)

    def _windows(self, text: Sequences) -> Iterator[_Windows]:
        return (_Windows(text, length, self.complements) for length in self.lengths)

    def _scaled(self, counts: Any) -> Any:
        if self.scales is not None:
            counts.data *= np.repeat(self.scales, np.diff(counts.indptr))
        return counts

    @functools.cached_property
    def bound(self) -> Bound:
        return bind_features(self.matrix)

    def _bound_like(self, model: SpectrumRows) -> Bound:
        """These rows in the columns of `model`. N-grams that it lacks add to no product."""
        if model is self:
            return self.bound
        blocks = [
            windows.count(index.find(windows.letters()), (len(self.text), index.size))
            for windows, index in zip(
                self._windows(self.text.recoded(model.text)), model.indexes, strict=True
            )
        ]
        return bind_features(self._scaled(_side_by_side(blocks)))

    def diagonal(self) -> np.ndarray:
        return self.squared_norms.copy() if self.scales is None else np.sign(self.squared_norms)

    def gram(self, other: SpectrumRows) -> Gram:
        model = max(other, self, key=lambda rows: len(rows.text.codes))
        return gram_of(self._bound_like(model), other._bound_like(model))

    def features(self) -> tuple[Any, list[str]]:
        """A column for each n-gram that occurs, and its name."""
        require_memory(
            self.matrix.shape[1] * (BYTES_PER_NAME + 12 * self.lengths[-1]),
            f"Naming {self.matrix.shape[1]:,} n-grams",
            "Use a shorter length or fewer rows.",
        )
        used = np.bincount(self.matrix.indices, minlength=self.matrix.shape[1]) > 0
        names: list[str] = []
        for windows, index in zip(self._windows(self.text), self.indexes, strict=True):
            examples = index.examples()
            words = np.column_stack([codes[examples] for codes in windows.letters()])
            names.extend(map(self.text.spell, words.tolist()))
        columns = np.flatnonzero(used)
        return self.matrix[:, columns], [names[column] for column in columns]


def _side_by_side(blocks: list[Any]) -> Any:
    """The engine needs at least one column, even if no row is long enough to have an n-gram."""
    blocks = [block for block in blocks if block.shape[1]] or [
        sparse.csr_array((blocks[0].shape[0], 1))
    ]
    return blocks[0] if len(blocks) == 1 else sparse.hstack(blocks, "csr")
