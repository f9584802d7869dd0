"""Parts of a typed formula that overflow for far rows while their result is small, restated.

They are Γ(t) / Γ(t + c), quotients of cosh and sinh, and log cosh.
"""

from __future__ import annotations

import functools
import itertools
from typing import Any

import sympy

from kernelnb.engine.extrema import Min
from kernelnb.engine.nodes import IfLess
from kernelnb.engine.symbols import add, multiply, power
from kernelnb.kernels.feature_maps.forms import rows_needed
from kernelnb.kernels.terms import absolute, constant_gap, log1p, minus, monomial

_HALF = sympy.S.Half
# From here on, cosh t is exp(t) / 2 in float64, and so many terms of Stirling's series are exact.
_LARGE, _STIRLING_TERMS = 20, 5


def _exp(t: Any) -> sympy.Expr:
    return sympy.exp(t, evaluate=False)


def _stirling_rest(t: Any) -> sympy.Expr:
    """log Γ(t) less (t - 1/2) log t - t + log(2π) / 2. DLMF 5.11.1."""
    total = sympy.S.Zero
    for n in range(2 * _STIRLING_TERMS, 0, -2):
        total = add(sympy.bernoulli(n) / (n * (n - 1)), multiply(total, power(power(t, -1), 2)))
    return multiply(total, power(t, -1))


def _gamma_ratio(above: Any, below: Any, gap: Any) -> sympy.Expr:
    a, b = above.args[0], below.args[0]
    growth = multiply(add(a, -_HALF), log1p(multiply(gap, power(a, -1))))
    rest = add(minus(gap, growth), minus(_stirling_rest(a), _stirling_rest(b)))
    far = multiply(power(b, multiply(-1, gap)), _exp(rest))
    return IfLess(_LARGE, Min(a, b, evaluate=False), far, multiply(above, power(below, -1)))


def _hyperbolic_ratio(powers: dict[Any, Any]) -> sympy.Expr:
    """Each function is exp |t| times a bounded part, and the exponents are added first."""
    exponents, parts = [], []
    for function, n in powers.items():
        size = absolute(*function.args)
        bounded = multiply(_HALF, add(1, _exp(multiply(-2, size))))
        if isinstance(function, sympy.sinh):
            bounded = multiply(bounded, sympy.tanh(*function.args, evaluate=False))
        exponents.append(multiply(n, size))
        parts.append(power(bounded, n))
    return multiply(*parts, _exp(add(*exponents)))


def _quotient(powers: dict[Any, Any]) -> tuple[Any, sympy.Expr] | None:
    """Some factors that overflow apart, and their product."""
    varying = {f: n for f, n in powers.items() if rows_needed(f) and n.is_Integer and n}
    gammas = [f for f in varying if isinstance(f, sympy.gamma)]
    for above, below in itertools.permutations(gammas, 2):
        is_ratio = varying[above] == -varying[below] > 0
        if is_ratio and (gap := constant_gap(*below.args, *above.args)) is not None:
            return (above, below), power(_gamma_ratio(above, below, gap), varying[above])
    growing = {f: n for f, n in varying.items() if isinstance(f, sympy.cosh | sympy.sinh)}
    if growing and min(growing.values()) < 0 < max(growing.values()):
        return growing, _hyperbolic_ratio(growing)
    return None


@functools.lru_cache(maxsize=4096)
def _may_overflow(k: Any) -> bool:
    """SymPy's `has` would walk a shared part once for each use, in exponential time."""
    return isinstance(k, sympy.gamma | sympy.cosh | sympy.sinh) or any(map(_may_overflow, k.args))


def without_overflow(k: Any) -> sympy.Expr:
    """The same function, with the outermost node of k in a form that stays finite."""
    if isinstance(k, sympy.log) and isinstance(k.args[0], sympy.cosh):
        size = absolute(*k.args[0].args)
        return IfLess(_LARGE, size, minus(size, sympy.log(2, evaluate=False)), k)
    if not (k.is_Mul and _may_overflow(k)):
        return k
    term = monomial(k)
    if (found := _quotient(term.powers)) is None:
        return k
    used, product = found
    others = (power(f, n) for f, n in term.powers.items() if f not in used and n)
    return without_overflow(multiply(term.number, product, *others))
