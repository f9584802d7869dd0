"""Strings, token lists or sets as one array of integer codes."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np


class Sequences:
    """Row i is `codes[starts[i]:starts[i + 1]]`, and `vocabulary` gives each symbol's code.

    Codes count up from 0 in the vocabulary's order, and mean nothing to another data set. The code
    `len(vocabulary)` stands for any symbol that it lacks. `kind` says what the rows were.
    """

    def __init__(
        self, codes: np.ndarray, starts: np.ndarray, vocabulary: dict[Hashable, int], kind: str
    ) -> None:
        self.codes, self.starts, self.vocabulary, self.kind = codes, starts, vocabulary, kind
        self.lengths = np.diff(starts)
        self.longest = int(self.lengths.max(initial=0))

    def __len__(self) -> int:
        return len(self.lengths)

    @functools.cached_property
    def symbols(self) -> list[Any]:
        return list(self.vocabulary)

    @functools.cached_property
    def counts(self) -> np.ndarray:
        """How often each code occurs."""
        return np.bincount(self.codes, minlength=len(self.vocabulary) + 1).astype(np.float64)

    def row_at(self, position: int) -> int:
        return int(self.starts.searchsorted(position, "right")) - 1

    def codes_of(self, symbols: Iterable[Hashable]) -> np.ndarray:
        unknown = len(self.vocabulary)
        return np.array([self.vocabulary.get(symbol, unknown) for symbol in symbols], np.int32)

    def recoded(self, model: Sequences) -> Sequences:
        """The same rows in the codes of `model`."""
        if model.vocabulary is self.vocabulary:
            return self
        if model.kind != self.kind:
            kinds = " with ".join(sorted([self.kind, model.kind]))
            raise TypeError(f"Cannot compare {kinds}: convert one side to the other's type.")
        codes = model.codes_of(self.vocabulary)[self.codes]
        return Sequences(codes, self.starts, model.vocabulary, self.kind)

    def row_maxima(self, by_code: np.ndarray) -> np.ndarray:
        """The greatest of a non-negative value per code in each row; 0 for an empty row."""
        maxima = np.maximum.reduceat(np.append(by_code[self.codes], 0), self.starts[:-1])
        return np.where(self.lengths > 0, maxima, 0)

    def spell(self, codes: Iterable[int]) -> str:
        """A feature's name."""
        symbols = [self.symbols[code] for code in codes]
        if self.kind == "str":
            return "".join(symbols)
        if self.kind == "bytes":
            return repr(bytes(symbols))[2:-1]
        return " ".join(map(str, symbols))


def starts_of(lengths: Iterable[int]) -> np.ndarray:
    return np.cumsum([0, *lengths], dtype=np.int64)
