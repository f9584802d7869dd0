"""The rules of inference: the trusted base of every proof.

A rule takes the space, its premises' expressions and its own data. It checks its side conditions
and returns the expression that it vouches for, or raises `Rejected`. It never searches.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import sympy
from sympy import Add, Mul, Pow

from kernelnb.engine.extrema import Max, Min
from kernelnb.verify.arithmetic import Quotient
from kernelnb.verify.trusted import profiles
from kernelnb.verify.trusted.forms import factored, same
from kernelnb.verify.trusted.signs import is_defined, is_smooth, nonnegative, positive
from kernelnb.verify.trusted.space import INNER_PRODUCTS, R, S, Space, T, require
from kernelnb.verify.trusted.spotcheck import agree

PSD, CND = "positive semidefinite", "conditionally negative definite"


class Rule(NamedTuple):
    """`premises` lists their claims; a single string stands for any number of them."""

    claim: str
    premises: tuple[str, ...] | str
    conclude: Callable[..., Any]


RULES: dict[str, Rule] = {}


def _rule(name: str, claim: str, premises: tuple[str, ...] | str = ()) -> Callable[[Any], Any]:
    return lambda conclude: RULES.setdefault(name, Rule(claim, premises, conclude))


def _both_rows(space: Space, f: Any) -> tuple[Any, Any]:
    require(space.rows(f) in ("", "x") and is_defined(space, f))
    return f, space.swapped(f)


def _applied(space: Space, f: Any, variable: Any, argument: Any) -> Any:
    require(f.free_symbols <= {variable})
    return space.substituted(f, {variable: argument})


def _root(space: Space, g: Any) -> Any:
    return space.built(Pow, g, sympy.S.Half)


def _bounded_below(sign: Any, space: Space, g: Any) -> bool:
    """A CND kernel is at least the mean of its two diagonal values."""
    return sign(space, space.diagonal(g)) or sign(space, g)


@_rule("constant", PSD)
def _constant(space: Space, c: Any) -> Any:
    require(c.is_number and nonnegative(space, c))
    return c


@_rule("inner product of features", PSD)
def _inner_product(space: Space, k: Any) -> Any:
    require(k in space.variables(k, *INNER_PRODUCTS) and space.rows(k) == "xz")
    return k


@_rule("sum", PSD, PSD)
def _sum(space: Space, *kernels: Any) -> Any:
    return space.built(Add, *kernels)


@_rule("product", PSD, PSD)
def _product(space: Space, *kernels: Any) -> Any:
    return space.built(Mul, *kernels)


@_rule("power", PSD, (PSD,))
def _power(space: Space, k: Any, n: Any) -> Any:
    require(n.is_Integer and n >= 0)
    return space.built(Pow, k, n)


@_rule("f(x) k f(z)", PSD, (PSD,))
def _weighting(space: Space, k: Any, f: Any) -> Any:
    return space.built(Mul, k, *_both_rows(space, f))


@_rule("coefficient matrix", PSD)
def _coefficient_matrix(space: Space, features: Any, matrix: Any) -> Any:
    """Σ Aᵢⱼ fᵢ(x) fⱼ(z), where exact elimination shows A to be positive semidefinite."""
    require(not matrix.free_symbols and matrix == matrix.T and matrix.rows == len(features))
    require(all(is_defined(space, entry) for entry in set(matrix)))
    rows = matrix.tolist()
    while rows:
        (pivot, *top), *rest = rows
        if pivot == 0:
            require(all(entry == 0 for entry in top))
            rows = [row[1:] for row in rest]
            continue
        require(positive(space, pivot))
        rows = [
            [sympy.expand(pivot * a - row[0] * b) for a, b in zip(row[1:], top, strict=True)]
            for row in rest
        ]
        if pivot.is_Rational:  # keeps the numbers small
            rows = [[entry / pivot for entry in row] for row in rows]
    x, z = zip(*(_both_rows(space, f) for f in features), strict=True)
    terms = (space.built(Mul, a, x[i], z[j]) for (i, j), a in matrix.todok().items())
    return space.built(Add, *terms)


@_rule("power series", PSD, (PSD,))
def _power_series(space: Space, k: Any, f: Any) -> Any:
    require(f.free_symbols == {S} and profiles.has_nonnegative_series(space, f))
    return _applied(space, f, S, k)


@_rule("logarithmic series", PSD, (PSD,))
def _logarithmic_series(space: Space, k: Any) -> Any:
    require(positive(space, 1 - space.diagonal(k)))
    return -space.built(sympy.log, 1 - k)


@_rule("cosine of a difference", PSD)
def _cosine(space: Space, f: Any) -> Any:
    a, b = _both_rows(space, f)
    return space.built(sympy.cos, a - b)


@_rule("minimum", PSD)
def _minimum(space: Space, f: Any, exponent: Any) -> Any:
    rows = _both_rows(space, f)
    require(nonnegative(space, f) and exponent.is_number and positive(space, exponent))
    return space.built(Pow, space.built(Min, *rows), exponent)


@_rule("Markov", PSD)
def _markov(space: Space, u: Any, q: Any, h: Any) -> Any:
    """q(x) q(z) h(min(u(x), u(z))), where h rises from at least 0: a minimum of h's values."""
    rows, weights = _both_rows(space, u), _both_rows(space, q)
    closed, interior = (R, T) if nonnegative(space, u) else (S, S)
    whole, inner = _applied(space, h, S, closed), _applied(space, h, S, interior)
    require(is_defined(space, whole) and is_smooth(space, inner) and not h.has(Quotient))
    require(nonnegative(space, whole) and nonnegative(space, inner.diff(interior)))
    return space.built(Mul, *weights, _applied(space, h, S, space.built(Min, *rows)))


@_rule("Schoenberg", PSD, (CND,))
def _schoenberg(space: Space, g: Any) -> Any:
    return space.built(sympy.exp, -g)


@_rule("negative power", PSD, (CND,))
def _negative_power(space: Space, g: Any, exponent: Any) -> Any:
    require(exponent.is_number and positive(space, -exponent))
    require(_bounded_below(positive, space, g))
    return space.built(Pow, g, exponent)


@_rule("quotient with 0/0 as 0", PSD, (PSD, CND))
def _quotient(space: Space, k: Any, g: Any) -> Any:
    """The limit of k / (g + ε): where g is 0 so is its diagonal, and with it k."""
    top, bottom = space.diagonal(k), space.diagonal(g)
    ratio = factored(bottom / top)
    require(ratio.is_number and positive(space, ratio) and agree(space.points, ratio * top, bottom))
    return space.built(Quotient, k, g)


@_rule("centring at the origin", PSD, (CND,))
def _centring(space: Space, g: Any) -> Any:
    edge = space.at_origin(g)
    return edge + space.swapped(edge) - space.at_origin(space.swapped(edge)) - g


@_rule("bifractional Brownian motion", PSD, (CND,))
def _bifractional(space: Space, g: Any, exponent: Any) -> Any:
    require(exponent.is_Rational and 0 < exponent <= 1 and same(space, space.diagonal(g), 0))
    edge = space.at_origin(g)
    return space.built(Pow, edge + space.swapped(edge), exponent) - space.built(Pow, g, exponent)


def _composed(space: Space, g: Any, derivative: Any, f: Any) -> Any:
    """f(g), where f has the given derivative on t > 0 and is continuous on the range of g."""
    require(f.free_symbols == {T} and derivative.free_symbols <= {T} and is_smooth(space, f))
    require(same(space, f.diff(T), derivative))
    if not _bounded_below(positive, space, g):
        require(
            _bounded_below(nonnegative, space, g) and is_defined(space, _applied(space, f, T, R))
        )
    return _applied(space, f, T, g)


@_rule("completely monotone function", PSD, (CND, PSD))
def _completely_monotone(space: Space, g: Any, decline: Any, f: Any) -> Any:
    composed = _composed(space, g, -decline, f)
    require(nonnegative(space, f) or nonnegative(space, sympy.limit(f, T, sympy.oo)))
    return composed


@_rule("mixture of Gaussians", PSD, (CND,))
def _gaussian_mixture(space: Space, g: Any, f: Any) -> Any:
    require(f.free_symbols == {R} and is_defined(space, f))
    require(nonnegative(space, profiles.mixing_density(space, f)))
    require(_bounded_below(nonnegative, space, g))
    return _applied(space, f, R, _root(space, g))


def _radial(space: Space, g: Any, f: Any, dim: Any) -> Any:
    require(dim.is_Integer and dim >= profiles.dimension(space, g) and is_defined(space, f))
    require(not f.has(Quotient))
    return _applied(space, f, R, _root(space, g))


@_rule("Bochner", PSD, (CND,))
def _bochner(space: Space, g: Any, f: Any, dim: Any) -> Any:
    radial = _radial(space, g, f, dim)
    require(nonnegative(space, profiles.spectrum(space, f, int(dim))))
    return radial


@_rule("Pólya", PSD, (CND,))
def _polya(space: Space, g: Any, f: Any, dim: Any, support: Any, descents: int) -> Any:
    radial = _radial(space, g, f, dim)
    require(support is None or support.is_number)
    require(descents >= 0 and profiles.is_mixture_of_hats(space, f, int(dim), support, descents))
    return radial


@_rule("Askey", PSD, (CND,))
def _askey(space: Space, g: Any, height: Any, slope: Any, exponent: Any) -> Any:
    require(all(each.is_number and positive(space, each) for each in (height, slope, exponent)))
    require(nonnegative(space, 2 * exponent - profiles.dimension(space, g) - 1))
    return space.built(Pow, space.built(Max, 0, height - slope * _root(space, g)), exponent)


@_rule("distance", CND)
def _distance(space: Space, g: Any) -> Any:
    require(g == T or g in space.distances(g))
    return g


@_rule("f(x) + f(z)", CND)
def _row_terms(space: Space, f: Any) -> Any:
    return space.built(Add, *_both_rows(space, f))


@_rule("squared difference", CND)
def _squared_difference(space: Space, f: Any) -> Any:
    a, b = _both_rows(space, f)
    return space.built(Pow, a - b, 2)


@_rule("negated kernel", CND, (PSD,))
def _negated(space: Space, k: Any) -> Any:
    return -k


@_rule("sum of distances", CND, CND)
def _distance_sum(space: Space, *terms: Any) -> Any:
    return space.built(Add, *terms)


@_rule("multiple", CND, (CND,))
def _multiple(space: Space, g: Any, c: Any) -> Any:
    require(c.is_number and nonnegative(space, c))
    return space.built(Mul, c, g)


@_rule("fractional power", CND, (CND,))
def _fractional_power(space: Space, g: Any, exponent: Any) -> Any:
    require(exponent.is_number and positive(space, exponent) and nonnegative(space, 1 - exponent))
    require(_bounded_below(nonnegative, space, g))
    return space.built(Pow, g, exponent)


@_rule("logarithm", CND, (CND,))
def _logarithm(space: Space, g: Any) -> Any:
    require(_bounded_below(positive, space, g))
    return space.built(sympy.log, g)


@_rule("log cosh", CND, (CND,))
def _log_cosh(space: Space, g: Any, c: Any, b: Any) -> Any:
    """c + b cosh √t is a positive multiple of a product of factors 1 + t / aₙ, with aₙ > 0."""
    require(c.is_Rational and b.is_Rational and -b < c <= b)
    require(_bounded_below(nonnegative, space, g))
    return _applied(space, sympy.log(c + b * sympy.cosh(R)), R, _root(space, g))


@_rule("Bernstein function", CND, (CND, PSD))
def _bernstein(space: Space, g: Any, derivative: Any, f: Any) -> Any:
    return _composed(space, g, derivative, f)
