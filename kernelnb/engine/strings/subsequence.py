"""The gap-weighted subsequence kernel: choosing an algorithm by cost, and scaling its scores."""

from __future__ import annotations

import functools
from collections.abc import Hashable
from typing import Any

import numpy as np

from kernelnb.engine import threads
from kernelnb.engine.bound import Bound
from kernelnb.engine.gram import Gram
from kernelnb.engine.memory import memory_limit
from kernelnb.engine.strings import costs
from kernelnb.engine.strings.explicit import bind_features, inverse_norms
from kernelnb.engine.strings.features import dense_features, named_features
from kernelnb.engine.strings.jobs import PairwiseGram
from kernelnb.engine.strings.matches import MatchesGram
from kernelnb.engine.strings.recursion import RecursionGram
from kernelnb.engine.strings.sequences import Sequences
from kernelnb.engine.strings.weights import Weights
from kernelnb.engine.tiled import gram_of

Alphabet = tuple[Hashable, ...]
_VALUES_PER_TASK = 1 << 16


def choose_pairwise(x: Sequences, z: Sequences, weights: Weights, seed: float) -> PairwiseGram:
    options: list[PairwiseGram] = [MatchesGram(x, z, weights, seed)]
    if weights.allow_growth(max(x.longest, z.longest)):
        options.append(RecursionGram(x, z, weights, seed))
    return min(options, key=lambda gram: gram.cost)


def choose_alphabet_size(
    lengths: tuple[int, ...], sides: list[Sequences], products: float, leftover: np.ndarray
) -> int:
    """How many of the commonest symbols get explicit features; 0 if none should.

    `leftover[size]` is the cost of the pairs that an alphabet of that size does not settle.
    """
    rows, symbols = sum(map(len, sides)), sum(len(side.codes) for side in sides)
    room = costs.FEATURE_MEMORY_SHARE * memory_limit() / (8 * max(map(len, sides)))
    sizes = np.arange(1.0, min(len(leftover), room ** (1 / lengths[-1]) + 1))
    sizes = sizes[costs.feature_count(lengths, sizes) <= room]
    explicit = (
        symbols * costs.feature_symbol(lengths, sizes)
        + rows * costs.feature_row(lengths, sizes)
        + products * costs.feature_pair(lengths, sizes)
    )
    return int(np.argmin(np.append(0, explicit) + leftover[: len(sizes) + 1]))


def _beyond(needs: np.ndarray, amounts: np.ndarray, largest: int) -> np.ndarray:
    """For each alphabet size up to `largest`, the total amount of the rows that need more."""
    return np.append(np.bincount(needs, amounts, largest + 1)[:0:-1].cumsum()[::-1], 0)


class SubsequenceRows:
    def __init__(self, text: Sequences, weights: Weights, normalize: bool) -> None:
        self.text, self.weights, self.normalize = text, weights, normalize
        self.seed = weights.seed(text.longest)
        self._latest_features: tuple[Alphabet, Bound] | None = None

    @functools.cached_property
    def commonest(self) -> np.ndarray:
        """The codes, from common to rare."""
        return np.argsort(-self.text.counts[:-1], kind="stable")

    @functools.cached_property
    def ranks(self) -> np.ndarray:
        """The smallest alphabet that has each code. A symbol that these rows lack needs none."""
        return np.append(np.argsort(self.commonest) + 1, 0)

    @functools.cached_property
    def needs(self) -> np.ndarray:
        """The smallest alphabet that has all of each row's symbols."""
        return self.text.row_maxima(self.ranks)

    def alphabet(self, size: int) -> Alphabet:
        # In an order that ignores the counts, so that features serve again for other data.
        return tuple(sorted((self.text.symbols[code] for code in self.commonest[:size]), key=repr))

    def bound_features(self, alphabet: Alphabet) -> Bound:
        latest = self._latest_features
        if latest is None or latest[0] != alphabet:
            text, size = self.text, len(alphabet)
            digits = np.full(len(text.vocabulary) + 1, -1, np.int32)
            digits[text.codes_of(alphabet)] = np.arange(size)
            matrix = dense_features(digits[text.codes], text.starts, size, self.weights, self.seed)
            self._latest_features = latest = alphabet, bind_features(matrix)
        return latest[1]

    @functools.cached_property
    def own_scores(self) -> np.ndarray:
        text = self.text
        pairwise = choose_pairwise(text, text, self.weights, self.seed**2)
        work = pairwise.cell_cost * (text.lengths + 8.0 * costs.LANES) ** 2
        leftover = _beyond(self.needs, work, len(text.vocabulary))
        size = choose_alphabet_size(self.weights.lengths, [text], len(text), leftover)
        scores = (
            self.bound_features(self.alphabet(size)).diagonal() if size else np.zeros(len(text))
        )
        unsettled = np.flatnonzero(self.needs > size)
        scores[unsettled] = pairwise.own_scores(unsettled)
        return scores

    @functools.cached_property
    def scales(self) -> np.ndarray:
        """A kernel value is a score times the scales of its two rows."""
        if self.normalize:
            return inverse_norms(self.own_scores)
        return np.full(len(self.text), self.weights.decay ** self.weights.lengths[0] / self.seed)

    def diagonal(self) -> np.ndarray:
        if self.normalize:
            return np.sign(self.own_scores)
        with np.errstate(over="ignore", under="ignore"):
            return _require_range(self.own_scores * self.scales**2)

    def gram(self, other: SubsequenceRows) -> Gram:
        # The larger side lends its codes and alphabet, so a query does no work on the model.
        model = max(other, self, key=lambda rows: len(rows.text.codes))
        x, z = self.text.recoded(model.text), other.text.recoded(model.text)
        pairwise = choose_pairwise(x, z, self.weights, self.seed * other.seed)
        needs = [model.needs if t is model.text else t.row_maxima(model.ranks) for t in (x, z)]
        largest, share = len(model.text.vocabulary), 0.5 if other is self else 1.0
        symbols = [_beyond(n, t.lengths + 8.0, largest) for n, t in zip(needs, (x, z), strict=True)]
        size = choose_alphabet_size(
            self.weights.lengths,
            [x] if other is self else [x, z],
            share * len(x) * len(z),
            share * pairwise.cell_cost * symbols[0] * symbols[1],
        )
        if not size:
            return ScaledGram(self, other, pairwise)
        alphabet = model.alphabet(size)
        products = gram_of(self.bound_features(alphabet), other.bound_features(alphabet))
        scores = FeatureGram(products, pairwise, needs[0] > size, needs[1] > size)
        return ScaledGram(self, other, scores)

    def features(self) -> tuple[Any, list[str]]:
        matrix, names = named_features(self.text, self.weights, self.seed)
        matrix.data *= np.repeat(self.scales, np.diff(matrix.indptr))
        return matrix, names


def _require_range(values: np.ndarray) -> np.ndarray:
    if not np.isfinite(values).all():
        raise ValueError(
            "The subsequence kernel overflows on these strings. Use normalize=True, or lower the "
            "length or the decay."
        )
    return values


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


class ScaledGram(Gram):
    """Kernel values from an operator of scores."""

    def __init__(self, x: SubsequenceRows, z: SubsequenceRows, scores: Gram) -> None:
        self.x, self.z, self.scores = x, z, scores
        self.shape, self.cost = scores.shape, scores.cost

    def diag(self) -> np.ndarray:
        return self.x.diagonal()

    def _scale(self, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
        left, right = self.x.scales[rows], self.z.scales[columns]

        def scale(band: slice) -> None:
            values = out[band]
            with np.errstate(over="ignore", under="ignore"):
                values *= left[band, None] * right  # in this order, a square stays symmetric
            if self.x.normalize:
                np.minimum(values, 1.0, out=values)
            else:
                _require_range(values)

        threads.run(scale, threads.spans(len(rows), 1 + _VALUES_PER_TASK // len(columns)))

    def _fill(self, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
        self.scores._fill(rows, columns, out)
        self._scale(rows, columns, out)

    def _fill_square(self, rows: np.ndarray, out: np.ndarray) -> None:
        self.scores._fill_square(rows, out)
        self._scale(rows, rows, out)
        np.fill_diagonal(out, self.diag()[rows])

    def _multiply(self, v: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore", under="ignore"):
            product = self.scores._multiply(v * self.z.scales[columns, None], rows, columns)
            return _require_range(product * self.x.scales[rows, None])
