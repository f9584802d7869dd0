"""Ordering rows by their distance in feature space, even where float64 rounds the distances alike.

Between distant rows a stationary kernel adds less to the distance than its rounding, or underflows.
So the search goes by accurate distances first, and settles near ties term by term.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import sympy

from kernelnb.engine import threads
from kernelnb.engine.operators.gram import require_finite
from kernelnb.engine.operators.tiled import TiledGram
from kernelnb.engine.symbols import AtX, Coordinate, Dot, add, multiply, power
from kernelnb.kernels import algebra, surrogates, vector
from kernelnb.kernels.base import Kernel
from kernelnb.kernels.distances import (
    Rules,
    is_decay,
    is_distance,
    matern_distance,
    rebuilt,
    summands,
    whole_exponent,
)
from kernelnb.kernels.feature_maps.forms import rows_needed
from kernelnb.kernels.trace import program_of
from kernelnb.solvers.neighbors.nearest import nearest
from kernelnb.solvers.neighbors.ties import Term, in_doubt, nearest_by_terms

_MOST_TERMS = 64
# Shares of k(x, x): what a distance by definition may be off by, and where it has too few digits.
_ROUNDING, _CANCELLED = 1e-12, 1e-4
_ROWS_TO_MEASURE = 64


def for_ranking(kernel: Kernel) -> Kernel:
    """What to search for neighbours with. `distances` translates back."""
    k, rules = surrogates.expression_and_rules(kernel)
    if is_decay(k):
        return surrogates.Exponent(kernel)
    if surrogates.has_differences(kernel) or _exponents(k, rules):
        return surrogates.Separation(kernel)
    return surrogates.completed(kernel)


def distances(kernel: Kernel, squares: np.ndarray) -> np.ndarray:
    """Distances in feature space, from values of k(x, x) + k(z, z) - 2 k(x, z)."""
    squares = np.maximum(squares, 0)
    is_exponent = isinstance(kernel, surrogates.Exponent)
    return np.sqrt(-2 * np.expm1(-squares / 2) if is_exponent else squares)


@functools.lru_cache(maxsize=4096)
def _exponents(k: Any, rules: Rules) -> tuple[sympy.Expr, ...]:
    """Those of all steady exponentials in k, however deep."""
    found = [rules.exponent(k), *(each for part in k.args for each in _exponents(part, rules))]
    return tuple(each for each in dict.fromkeys(found) if each is not None and rows_needed(each))


def _terms(k: Any, rules: Rules) -> list[sympy.Expr]:
    """k as a sum. Products are multiplied out where they hold a sum of exponentials."""
    if k.is_Add:
        return [term for part in k.args for term in _terms(part, rules)]
    factors = k.args if k.is_Mul else [k.base] * whole_exponent(k) if k.is_Pow else []
    is_scaling = sum(bool(rows_needed(factor)) for factor in factors) == 1
    if not factors or (rules.is_completed(k) and not all(map(rules.is_steady, factors))):
        return [k]
    sums = [_terms(f, rules) if is_scaling or _exponents(f, rules) else [f] for f in factors]
    if not 1 < math.prod(map(len, sums)) <= (math.inf if is_scaling else _MOST_TERMS):
        return [k]
    return [multiply(*choice) for choice in itertools.product(*sums)]


def _factor_and_exponent(k: Any, rules: Rules) -> tuple[sympy.Expr, sympy.Expr]:
    """f and e with k = f exp(-e), so that f does not underflow."""
    if (exponent := rules.exponent(k)) is not None:
        return rules.diagonal(k), exponent
    if matern_distance(k) is not None:  # a high power of its polynomial would overflow
        logarithm = sympy.log(k.args[0], evaluate=False)
        return sympy.S.One, add(rules.exponent(k.args[1]), multiply(-1, logarithm))
    if k.is_Mul:
        factors, exponents = zip(*(_factor_and_exponent(f, rules) for f in k.args), strict=True)
        return multiply(*factors), add(*exponents)
    if n := whole_exponent(k):
        factor, exponent = _factor_and_exponent(k.base, rules)
        return power(factor, n), multiply(n, exponent)
    return rules.value(k), sympy.S.Zero


def _is_from_catalogue(kernel: Kernel) -> bool:
    homes = {type(part).__module__ for part, _ in kernel.parts()}
    return homes <= {algebra.__name__, vector.__name__}


def _sole_distance(kernel: Kernel) -> sympy.Expr | None:
    """The one distance that the kernel falls with, as the catalogue's and their algebra do."""
    leaf, *others = kernel.trace().leaves
    return leaf if _is_from_catalogue(kernel) and not others and is_distance(leaf) else None


def _evaluate(k: sympy.Expr, parameters: Sequence[float], gaps: np.ndarray) -> np.ndarray:
    """A function of one distance, at these values of it."""

    def of_one_row(part: Any) -> sympy.Expr:
        if is_distance(part):
            return Coordinate(0, 0)
        return rebuilt(part, tuple(map(of_one_row, part.args)))

    program = program_of(AtX(of_one_row(k)))
    (values,) = program.evaluate([program.diagonal], parameters, lambda _: gaps)
    return require_finite(np.broadcast_to(values, gaps.shape))


def _by_definition(
    values: TiledGram, own: np.ndarray, others: np.ndarray, count: int, report: Callable[..., None]
) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """Squared distances, their columns, and the rows whose order is in doubt. None if most cancel.

    The error is a share of k(x, x) + k(z, z), and a far larger k(z, z) makes as large a distance.
    """
    keys, columns = nearest(values, others, count, report)
    squares = keys + own[:, None]
    errors = _ROUNDING * (np.abs(own[:, None]) + np.abs(squares))
    if np.mean(squares[:, -1] < 1e3 * errors[:, -1]) > 0.1:
        return None
    return squares, columns, np.flatnonzero((np.diff(squares) <= errors[:, 1:]).any(axis=1))


def _measure(gram: TiledGram, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    """Write these rows' squared distances to their columns, from a `Separation`."""
    for band in threads.spans(len(rows), _ROWS_TO_MEASURE):
        wanted = columns[rows[band]]
        used = np.unique(wanted)
        block = gram.block(rows[band], used)
        out[rows[band]] = -2 * np.take_along_axis(block, used.searchsorted(wanted), 1)


def search(
    kernel: Kernel, gram: Any, offsets: np.ndarray, count: int, report: Callable[[float], None]
) -> tuple[np.ndarray, np.ndarray]:
    """`nearest`, on the operator of a kernel from `for_ranking`."""
    if not isinstance(kernel, surrogates.Separation):
        return nearest(gram, offsets, count, report)
    k, rules = surrogates.expression_and_rules(kernel.kernel)
    if all(isinstance(term, Dot) for _, term in summands(k)):
        return nearest(gram, offsets, count, report)

    def operator(expression: sympy.Expr) -> TiledGram:
        return TiledGram(
            surrogates.rebound(gram.x, expression), surrogates.rebound(gram.z, expression)
        )

    def operators(term: sympy.Expr) -> Term:
        factor, exponent = map(operator, _factor_and_exponent(term, rules))
        diagonal = surrogates.rebound(gram.z, rules.at(AtX, term)).diagonal()
        return Term(operator(rules.distance(term)), factor, exponent, diagonal)

    if (gap := _sole_distance(kernel.kernel)) is not None:
        gaps, columns = nearest(operator(multiply(-sympy.S.Half, gap)), offsets, count, report)
        return _evaluate(rules.distance(k), gram.x.parameters, gaps), columns
    wanted, quick = min(count + 1, len(offsets)), None
    has_only_dots = all(isinstance(leaf, Dot) for leaf in kernel.kernel.trace().leaves)
    if has_only_dots and _is_from_catalogue(kernel.kernel) and not _exponents(k, rules):
        own, others = (
            surrogates.rebound(side, rules.at(AtX, k)).diagonal() for side in (gram.x, gram.z)
        )
        quick = _by_definition(operator(rules.value(k)), own, others, wanted, report)
    if quick:
        squares, columns, rows = quick
    else:
        squares, columns = nearest(gram, offsets, wanted, report)
        rows = in_doubt(squares)
    squares, columns = squares[:, :count], columns[:, :count]
    if len(rows):
        terms = [operators(term) for term in _terms(k, rules) if rows_needed(rules.value(term))]
        last_resort = operator(add(*_exponents(k, rules)))
        columns[rows] = nearest_by_terms(gram, terms, last_resort, rows, count)
    if quick:
        cancelled = np.flatnonzero(squares[:, 0] < _CANCELLED * own)
        _measure(gram, np.union1d(rows, cancelled), columns, squares)
    return squares, columns
