"""One-against-one classification, in LIBSVM's layout.

Support vectors are grouped by class, and each has one coefficient for every other class. Pairs run
(0, 1), (0, 2), ..., (1, 2), ..., and a positive decision favours the first class of its pair.
"""

import functools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from kernelnb.engine.jit import compiled
from kernelnb.engine.operators.gram import Gram
from kernelnb.solvers.svm import tuning


@functools.lru_cache(maxsize=8)
def pairs_of(classes: int) -> tuple[np.ndarray, np.ndarray]:
    first, second = np.triu_indices(classes, 1)
    return first, second


def gather_support(
    members: Sequence[np.ndarray], betas: Sequence[np.ndarray]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The support rows, their count per class and their coefficients, from each pair's solution."""
    tables = [np.zeros((len(members) - 1, len(rows))) for rows in members]
    for a, b, beta in zip(*pairs_of(len(members)), betas, strict=True):
        tables[a][b - 1], tables[b][a] = beta[: len(members[a])], beta[len(members[a]) :]
    used = [table.any(axis=0) for table in tables]
    return (
        np.concatenate([rows[mask] for rows, mask in zip(members, used, strict=True)]),
        np.array([np.count_nonzero(mask) for mask in used], np.int32),
        np.concatenate([table.T[mask] for table, mask in zip(tables, used, strict=True)]),
    )


def _class_slices(counts: np.ndarray) -> list[slice]:
    stops = counts.cumsum().tolist()
    return [slice(start, stop) for start, stop in zip([0, *stops], stops, strict=False)]


def pair_columns(coefficients: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The coefficients with one column per pair."""
    (first, second), own = pairs_of(len(counts)), _class_slices(counts)
    columns = np.zeros((len(coefficients), len(first)))
    for column, a, b in zip(columns.T, first, second, strict=True):
        column[own[a]], column[own[b]] = coefficients[own[a], b - 1], coefficients[own[b], a]
    return columns


def _parts(counts: np.ndarray) -> list[slice]:
    """The support vectors whose coefficients have the same pairs."""
    return [slice(None)] if len(counts) == 2 else _class_slices(counts)


def _by_pair(sums: Iterable[np.ndarray], size: int, classes: int) -> np.ndarray:
    """Each class's [row][other class] values, added up into [pair][row] as they come."""
    values, first = np.empty((classes * (classes - 1) // 2, size)), np.arange(classes)
    # The pair (a, b) is at origins[a] + b.
    origins = first * (2 * classes - first - 3) // 2 - 1
    for own, by_other in enumerate(sums):
        values[origins[own] + own + 1 : origins[own] + classes] = by_other.T[own:]
        values[origins[:own] + own] += by_other.T[:own]
    return values


class Expansions(NamedTuple):
    """Each pair's expansion at some `rows` of an operator whose columns include the `support`."""

    gram: Gram
    coefficients: np.ndarray
    counts: np.ndarray
    rows: np.ndarray
    support: np.ndarray

    @property
    def is_one_block(self) -> bool:
        is_costly = self.gram.is_costly
        largest = tuning.COSTLY_DECISION_BLOCK if is_costly else tuning.SMALL_DECISION_BLOCK
        return len(self.rows) * len(self.support) <= largest and len(self.counts) > 2


def pair_decisions(expansions: Expansions) -> np.ndarray:
    """Their [row][pair] values."""
    gram, coefficients, counts, rows, support = expansions
    if expansions.is_one_block:
        block = gram.block(rows, support)
        sums = np.array([(block[:, own] @ coefficients[own]).T for own in _parts(counts)])
        first, second = pairs_of(len(counts))
        return (sums[first, second - 1] + sums[second, first]).T
    products = (gram.matvec(coefficients[own], rows, support[own]) for own in _parts(counts))
    return _by_pair(products, len(rows), len(counts)).T


@compiled
def _count_votes(
    values: np.ndarray, offsets: np.ndarray, bounds: np.ndarray, wins: np.ndarray
) -> None:
    """Add to [class][row] the pairs that are won by more than the row's bound."""
    pair = 0
    for a in range(len(wins)):
        for b in range(a + 1, len(wins)):
            own, offset, for_a, for_b = values[pair], offsets[pair], wins[a], wins[b]
            for n in range(len(own)):
                for_a[n] += own[n] + offset > bounds[n]
            for n in range(len(own)):
                for_b[n] += own[n] + offset < -bounds[n]
            pair += 1


def _sure_votes(expansions: Expansions, offsets: np.ndarray) -> np.ndarray:
    """The [row][class] votes that estimates prove; none, if the operator has no estimates."""
    gram, coefficients, counts, rows, support = expansions
    wins, parts, bounds = np.zeros((len(counts), len(rows)), np.int32), _parts(counts), []

    def estimates() -> Iterable[np.ndarray]:
        for own in parts:
            if (found := gram.estimate(coefficients[own], rows, support[own])) is None:
                return
            bounds.append(found[1])
            yield found[0]

    values = _by_pair(estimates(), len(rows), len(counts))
    if len(bounds) == len(parts):
        # A pair has two classes, so twice the largest bound covers it.
        _count_votes(values, offsets, min(2, len(parts)) * np.max(bounds, axis=0), wins)
    return wins.T


def deciding_votes(expansions: Expansions, offsets: np.ndarray) -> np.ndarray:
    """The `votes` of `pair_decisions` plus `offsets`, less some that cannot change the winner."""
    rows, classes = expansions.rows, len(expansions.counts)

    def exact(chosen: np.ndarray) -> np.ndarray:
        return votes(pair_decisions(expansions._replace(rows=chosen)) + offsets, classes)

    if expansions.is_one_block:
        return exact(rows)
    wins = _sure_votes(expansions, offsets)
    is_open = (wins.sum(axis=1) < len(offsets)) & (wins.max(axis=1) < classes - 1)
    if is_open.any():
        wins[is_open] = exact(rows[is_open])
    return wins


def _per_class(for_first: np.ndarray, for_second: np.ndarray, classes: int) -> np.ndarray:
    """Sum [row][pair] values into [row][class]."""
    table, (first, second) = (
        np.zeros((classes, classes, len(for_first)), for_first.dtype),
        pairs_of(classes),
    )
    table[first, second], table[second, first] = for_first.T, for_second.T
    return table.sum(axis=1).T


def votes(decisions: np.ndarray, classes: int) -> np.ndarray:
    if classes == 2:
        return np.concatenate([decisions > 0, decisions <= 0], axis=1)
    return _per_class(decisions > 0, decisions <= 0, classes)


def class_scores(decisions: np.ndarray, classes: int) -> np.ndarray:
    """Votes, with ties broken as in scikit-learn: by confidences squeezed into (-1/3, 1/3)."""
    confidence = _per_class(decisions, -decisions, classes)
    wins = _per_class(decisions >= 0, decisions < 0, classes)
    return wins + confidence / (3 * (np.abs(confidence) + 1))
