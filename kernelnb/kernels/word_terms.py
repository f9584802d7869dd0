"""A kernel as a sum of kernels on words, and what each of them makes of a sequence's positions."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from kernelnb.data.forms import Reads
from kernelnb.engine import threads
from kernelnb.engine.strings.explicit import inverse_norms
from kernelnb.engine.strings.shares import shares
from kernelnb.kernels import algebra, views
from kernelnb.kernels.biological import GappedKmer, Mismatch, WeightedDegree
from kernelnb.kernels.discrete import Spectrum
from kernelnb.kernels.vector import Constant
from kernelnb.kernels.white import White

# Variants are scored in batches of about so many symbols, and compared with what they replace in
# groups of so many positions.
_SYMBOLS_AT_ONCE, _POSITIONS_AT_ONCE = 1 << 20, 16


class Expansion(NamedTuple):
    """Σ aᵢ k(·, xᵢ), where each xᵢ is a sequence."""

    points: np.ndarray
    coefficients: np.ndarray


class Variants(NamedTuple):
    """By position and letter, what a substitution does to each function and to k(x, x)."""

    changes: np.ndarray
    squares: np.ndarray


class WordTerm:
    """A multiple of a kernel that is a sum over pairs of words, before any normalising."""

    def __init__(self, factor: float, kernel: Any, view: views.View) -> None:
        self.factor, self.view, own = factor, view, kernel.checked()
        self.encode = copy.copy(kernel).set_params(normalize=False)._encoding().apply
        # How far a word reaches from one of its letters. None if its place matters too.
        self.reach = int(np.max(own["length"])) - 1 if "length" in own else None
        is_dna = isinstance(kernel, GappedKmer) or own.get("reverse_complement")
        self.alphabet = "dna" if is_dna else own.get("alphabet")
        self.leaves = [self]

    def squares(self, items: np.ndarray) -> np.ndarray:
        return self.factor * self.encode(items).diagonal()

    def _encoded(self, functions: list[Expansion]) -> list[tuple[Any, np.ndarray]]:
        return [(self.encode(each.points), self.factor * each.coefficients) for each in functions]

    def contributions(self, functions: list[Expansion], items: np.ndarray) -> np.ndarray:
        rows = self.encode(items)
        return np.column_stack([shares(rows, *each) for each in self._encoded(functions)])

    def values(self, functions: list[Expansion], items: np.ndarray) -> np.ndarray:
        return _scores(self.encode(items), self._encoded(functions))

    def variants(
        self, functions: list[Expansion], items: np.ndarray, letters: list[Any], norms: bool = False
    ) -> Variants:
        """A substitution changes only the words in a window around it. So its variant's features
        are the sequence's, plus the new window's, less the old window's.

        The squares are left as they were unless `norms` asks for them.
        """
        expansions, group = self._encoded(functions), 1 + len(letters)
        squares = np.tile(_by_position(self.encode(items).diagonal(), items), len(letters))
        changes, start = np.empty((*squares.shape, len(functions))), 0
        for item in items:
            reach = len(item) if self.reach is None else self.reach
            for some in threads.spans(len(item), 1 + _SYMBOLS_AT_ONCE // (group * (2 * reach + 1))):
                windows = self.encode(list(_windows(item, some, reach, letters)))
                places = slice(start + some.start, start + some.stop)
                scores = _scores(windows, expansions).reshape(-1, group, len(functions))
                changes[places] = _less_first(scores)
                if norms:
                    squares[places] += self._growth(windows, item, group)
            start += len(item)
        return Variants(changes, self.factor * squares)

    def _growth(self, windows: Any, item: Any, group: int) -> np.ndarray:
        """‖s + d‖² - ‖s‖² = 2 s·d + ‖d‖², where d is a new window less the old one."""
        squares = windows.diagonal().reshape(-1, group)
        if self.reach is None:  # each window is whole
            return _less_first(squares)
        with_item = windows.gram(self.encode([item])).block().reshape(-1, group)
        gram, with_old = windows.gram(windows), []
        for some in threads.spans(len(squares), _POSITIONS_AT_ONCE):
            places = np.arange(some.start * group, some.stop * group)
            block = gram.block(places, places[::group])
            with_old.append(block[np.arange(len(places)), np.arange(len(places)) // group])
        crossed = np.concatenate(with_old).reshape(-1, group)
        return 2 * _less_first(with_item) + (squares - 2 * crossed + squares[:, :1])[:, 1:]


class CosineTerm:
    """A multiple of the cosine of a sum of terms, which only scales each sequence's values."""

    def __init__(self, factor: float, terms: list[Term]) -> None:
        self.factor, self.terms = factor, terms
        self.leaves: list[WordTerm] = [leaf for term in terms for leaf in term.leaves]

    def _scales(self, items: np.ndarray) -> np.ndarray:
        return inverse_norms(np.sum([term.squares(items) for term in self.terms], axis=0))

    def _inner(self, functions: list[Expansion]) -> list[Expansion]:
        return [Expansion(x, self.factor * a * self._scales(x)) for x, a in functions]

    def squares(self, items: np.ndarray) -> np.ndarray:
        return self.factor * (self._scales(items) > 0)

    def contributions(self, functions: list[Expansion], items: np.ndarray) -> np.ndarray:
        inner = self._inner(functions)
        total = sum(term.contributions(inner, items) for term in self.terms)
        return total * _by_position(self._scales(items), items)

    def values(self, functions: list[Expansion], items: np.ndarray) -> np.ndarray:
        inner = self._inner(functions)
        return sum(term.values(inner, items) for term in self.terms) * self._scales(items)[:, None]

    def variants(
        self, functions: list[Expansion], items: np.ndarray, letters: list[Any], norms: bool = False
    ) -> Variants:
        inner = self._inner(functions)
        found = (term.variants(inner, items, letters, norms=True) for term in self.terms)
        changes, squares = (np.sum(each, axis=0) for each in zip(*found, strict=True))
        before = np.sum([term.values(inner, items) for term in self.terms], axis=0)
        old = _by_position(self._scales(items)[:, None], items)
        new = inverse_norms(squares.ravel()).reshape(*squares.shape, 1)
        changes = changes * new + _by_position(before, items) * (new - old)
        return Variants(changes, self.factor * (squares > 0))


Term = WordTerm | CosineTerm


def _by_position(values: np.ndarray, items: np.ndarray) -> np.ndarray:
    """Each sequence's values at each of its positions, with an axis for the letters."""
    return np.repeat(values, [len(item) for item in items], axis=0)[:, None]


def _scores(rows: Any, expansions: list[tuple[Any, np.ndarray]]) -> np.ndarray:
    return np.column_stack([rows.gram(points).matvec(a) for points, a in expansions])


def _less_first(values: np.ndarray) -> np.ndarray:
    return values[:, 1:] - values[:, :1]


def _windows(item: Any, positions: slice, reach: int, letters: list[Any]) -> Iterator[Any]:
    """For each position, the window around it as it is, and then with each letter in its place."""
    symbols: list[Any]
    if isinstance(item, str):
        symbols = letters
    elif isinstance(item, bytes | bytearray):
        symbols = [each.encode() if isinstance(each, str) else bytes([each]) for each in letters]
    else:
        item, symbols = list(item), [[each] for each in letters]
    for at in range(positions.start, positions.stop):
        left, right = item[max(at - reach, 0) : at], item[at + 1 : at + reach + 1]
        yield from (left + middle + right for middle in (item[at : at + 1], *symbols))


def word_terms(
    kernel: Any, factor: float = 1.0, view: views.View = (), in_cosine: bool = False
) -> Iterator[Term]:
    """The terms of a sum that depend on a sequence. `view` has the steps that choose its column."""
    kind = type(kernel)

    def times(inner: Any, by: float, *steps: views.Step) -> Iterator[Term]:
        return word_terms(inner, factor * by, (*view, *steps), in_cosine)

    if kind in (WeightedDegree, GappedKmer, Mismatch, Spectrum):
        if kernel.checked()["normalize"]:
            yield CosineTerm(factor, [WordTerm(1.0, kernel, view)])
        else:
            yield WordTerm(factor, kernel, view)
    elif kind is algebra.Product and Constant in map(type, pair := (kernel.k1, kernel.k2)):
        constant, other = pair if type(kernel.k1) is Constant else pair[::-1]
        yield from times(other, constant.checked()["value"])
    elif kind in (algebra.Scaled, algebra.Named):
        yield from times(kernel.kernel, kernel.checked().get("factor", 1.0))
    elif kind is algebra.OnColumns:
        if in_cosine or kernel.kernel.reads is not Reads.VECTORS:  # numbers are no sequence
            yield from times(kernel.kernel, 1.0, views.Select(kernel.checked()["columns"]))
    elif kind is algebra.Normalized:
        yield CosineTerm(factor, list(word_terms(kernel.kernel, 1.0, view, in_cosine=True)))
    elif kind is algebra.Sum:
        yield from times(kernel.k1, 1.0)
        yield from times(kernel.k2, 1.0)
    elif in_cosine or kind not in (Constant, White):  # no position has a part in those
        part = f"{kernel!r} within a cosine" if in_cosine else repr(kernel)
        raise ValueError(
            "explain needs WeightedDegree, GappedKmer, Mismatch or Spectrum, or sums, multiples "
            f"and cosines of them. The model's kernel has {part}, whose value is no sum over the "
            "positions of a sequence."
        )
