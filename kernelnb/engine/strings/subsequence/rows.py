"""The gap-weighted subsequence kernel: choosing an algorithm by cost, and scaling its scores."""

from __future__ import annotations

import functools
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from kernelnb.engine import threads
from kernelnb.engine.compiler.bound import Bound
from kernelnb.engine.operators.gram import Gram
from kernelnb.engine.operators.tiled import gram_of
from kernelnb.engine.strings.explicit import bind_features, inverse_norms
from kernelnb.engine.strings.sequences import Sequences
from kernelnb.engine.strings.subsequence import choice, costs
from kernelnb.engine.strings.subsequence.blockwise import SlicingGram
from kernelnb.engine.strings.subsequence.features import Spelling, named_features
from kernelnb.engine.strings.subsequence.products import FeatureGram, RankedRows
from kernelnb.engine.strings.subsequence.weights import Weights

_VALUES_PER_TASK = 1 << 16


class _Listed(NamedTuple):
    """Explicit features over an alphabet, and the scales that go with them."""

    alphabet: tuple[Hashable, ...]
    bound: Bound
    scales: np.ndarray


class SubsequenceRows:
    def __init__(self, text: Sequences, weights: Weights, normalize: bool) -> None:
        self.text, self.weights, self.normalize = text, weights, normalize
        self.seed = weights.seed(text.longest)
        self._latest: _Listed | None = None
        self._own_scores: np.ndarray | None = None

    @functools.cached_property
    def ranked(self) -> RankedRows:
        commonest = np.argsort(-self.text.counts[:-1], kind="stable")
        ranks = np.append(np.argsort(commonest) + 1, 0)
        return RankedRows(self.text, ranks, self.weights, self.seed)

    def _ranked_like(self, model: SubsequenceRows) -> RankedRows:
        if model is self:
            return self.ranked
        text = self.text.recoded(model.text)
        return RankedRows(text, model.ranked.ranks, self.weights, self.seed)

    def _scores_of(self, rows: np.ndarray) -> np.ndarray:
        """Each of the rows against itself."""
        if not len(rows):
            return np.zeros(0)
        text, needs, lengths = self.text, self.ranked.needs[rows], self.text.lengths[rows]
        pairwise = choice.pairwise(text, text, self.weights, self.seed**2)
        each = costs.own_score(pairwise.cell_cost, lengths)
        work = costs.Work(lengths.sum(), len(rows), len(rows))
        leftover = choice.beyond(needs, each, len(text.vocabulary))
        scores = np.zeros(len(rows))
        if size := choice.best_alphabet(self.weights.lengths, work, len(rows), leftover)[0]:
            scores = bind_features(self.ranked.spelling(size).features(rows)).diagonal()
        scores[needs > size] = pairwise.own_scores(rows[needs > size])
        return scores

    @property
    def own_scores(self) -> np.ndarray:
        if self._own_scores is None:
            self._own_scores = self._scores_of(np.arange(len(self.text)))
        return self._own_scores

    def offer_own_scores(self, scores: np.ndarray) -> None:
        """The diagonal of a matrix of scores spares computing them alone."""
        if self._own_scores is None:
            self._own_scores = scores.copy()

    @functools.cached_property
    def scales(self) -> np.ndarray:
        """A kernel value is a score times the scales of its two rows."""
        if self.normalize:
            return inverse_norms(self.own_scores)
        return np.full(len(self.text), self.weights.decay ** self.weights.lengths[0] / self.seed)

    def _listed(self, alphabet: tuple[Hashable, ...]) -> _Listed:
        """The latest result is cached, so that a model's features serve all of its queries."""
        if (latest := self._latest) and latest.alphabet == alphabet:
            return latest
        text, size = self.text, len(alphabet)
        digits = np.full(len(text.vocabulary) + 1, -1, np.int32)
        digits[text.codes_of(alphabet)] = np.arange(size)
        spelling = Spelling(digits[text.codes], text.starts, size, self.weights, self.seed)
        bound = bind_features(spelling.features(np.arange(len(text))))
        if self.normalize:
            scores, incomplete = bound.diagonal(), np.flatnonzero(text.row_maxima(digits < 0))
            scores[incomplete] = self._scores_of(incomplete)
            scales = inverse_norms(scores)
        else:
            scales = self.scales
        self._latest = latest = _Listed(alphabet, bound, scales)
        return latest

    def diagonal(self) -> np.ndarray:
        if self.normalize:
            return (self.text.lengths >= self.weights.lengths[0]).astype(np.float64)
        with np.errstate(over="ignore", under="ignore"):
            return _require_range(self.own_scores * self.scales**2)

    def gram(self, other: SubsequenceRows) -> Gram:
        # The larger side lends its codes and alphabet, so a query does no work on the model.
        model = max(other, self, key=lambda rows: len(rows.text.codes))
        x, z = self._ranked_like(model), other._ranked_like(model)
        pairwise = choice.pairwise(x.text, z.text, self.weights, x.seed * z.seed)
        built = [x.text] if x is z else [x.text, z.text]
        share, every = len(built) / 2, slice(None)
        work = costs.Work(
            symbols=sum(len(text.codes) for text in built),
            rows=sum(map(len, built)),
            pairs=share * len(x.text) * len(z.text),
        )
        leftover = share * pairwise.cell_cost * x.symbols_beyond(every) * z.symbols_beyond(every)
        size, cost = choice.best_alphabet(
            self.weights.lengths, work, max(map(len, built)), leftover
        )
        slicing = SlicingGram(x, z, pairwise)
        # Memory may cap the cached alphabet so low that most pairs have a rarer symbol.
        if size and leftover[size] > cost / 2:
            _, sliced = slicing.plan(np.arange(len(x.text)), np.arange(len(z.text)), x is z)
            size = size if cost <= sliced else 0
        if not size:
            return ScaledGram(slicing, self, (self, other))
        chosen = np.flatnonzero(x.ranks[:-1] <= size)
        alphabet = tuple(model.text.symbols[code] for code in chosen)
        left, right = self._listed(alphabet), other._listed(alphabet)
        products = gram_of(left.bound, right.bound)
        scores = FeatureGram(products, pairwise, x.needs > size, z.needs > size)
        return ScaledGram(scores, self, (left, right))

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


class ScaledGram(Gram):
    """Kernel values from an operator of scores, and the `scales` of its two `sides`."""

    def __init__(self, scores: Gram, x: SubsequenceRows, sides: tuple[Any, Any]) -> None:
        self.scores, self.x, (self.left, self.right) = scores, x, sides
        self.shape, self.cost = scores.shape, scores.cost

    def diag(self) -> np.ndarray:
        return self.x.diagonal()

    def _scale(self, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
        left, right = self.left.scales[rows], self.right.scales[columns]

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
        if self.left is self.right is self.x and np.array_equal(rows, np.arange(self.shape[0])):
            self.x.offer_own_scores(out.diagonal())
        self._scale(rows, rows, out)
        np.fill_diagonal(out, self.diag()[rows])

    def _multiply(self, v: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore", under="ignore"):
            product = self.scores._multiply(v * self.right.scales[columns, None], rows, columns)
            return _require_range(product * self.left.scales[rows, None])
