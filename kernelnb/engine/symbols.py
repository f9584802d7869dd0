"""The leaves of a kernel's SymPy expression.

A leaf's first argument numbers a view of the data. Pair statistics stand anywhere. `Coordinate` and
`L1Norm` need one row, so they stand inside `AtX` or `AtZ`.
"""

from typing import Any

import sympy

from kernelnb.engine import statistics


class Leaf(sympy.Function):
    """Its LaTeX is `template`, filled with two rows and any further arguments."""

    is_real, is_number = True, False
    template = ""


class PairStatistic(Leaf):
    """A sum over the view's columns. Distances weight each column by the view's weights."""

    statistic: statistics.Statistic


class Dot(PairStatistic):
    statistic, template = statistics.DOT, r"\langle {0}, {1} \rangle"


class SquaredDistance(PairStatistic):
    statistic, template = statistics.SQUARED_DISTANCE, r"\lVert {0} - {1} \rVert^2"


class L1Distance(PairStatistic):
    statistic, template = statistics.L1_DISTANCE, r"\lVert {0} - {1} \rVert_1"


class ChiSquared(PairStatistic):
    """The sum of (x - z)² / (x + z), with 0/0 as 0, on non-negative data."""

    statistic, template = statistics.CHI_SQUARED, r"\chi^2({0}, {1})"


class MinimumSum(PairStatistic):
    """The sum of min(x, z), on non-negative data."""

    statistic, template = statistics.MINIMUM_SUM, r"\textstyle\sum_i \min({0}_i, {1}_i)"


class Discrete(Leaf):
    """The view's own statistic on strings or sets: an inner product of explicit features."""

    template = r"\langle \phi({0}), \phi({1}) \rangle"


class Coordinate(Leaf):
    """Coordinate(view, i) is a row's i-th entry."""

    template = "{{{0}}}_{{{2}}}"


class L1Norm(Leaf):
    template = r"\lVert {0} \rVert_1"


class OnDiagonal(sympy.Function):
    """The argument, with both of its rows set to the same one."""

    is_real = True
    row: str


class AtX(OnDiagonal):
    row = "x"


class AtZ(OnDiagonal):
    row = "z"


class DivideOrZero(sympy.Function):
    """a / b, and 0 where b is 0."""

    is_real = True

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        text = r"\frac{{{}}}{{{}}}".format(*map(printer._print, self.args))
        return text if exp is None else rf"\left({text}\right)^{{{exp}}}"


def parameter(name: str, number: int) -> sympy.Symbol:
    """The symbol of a kernel's `number`-th numeric parameter."""
    return sympy.Symbol(f"{name}_{number}", real=True)


def parameter_number(symbol: sympy.Symbol) -> int:
    return int(symbol.name.rpartition("_")[2])


def add(*terms: Any) -> sympy.Expr:
    """A sum that SymPy leaves as written, as it does `multiply` and `power`."""
    return sympy.Add(*terms, evaluate=False)


def multiply(*factors: Any) -> sympy.Expr:
    return sympy.Mul(*factors, evaluate=False)


def power(base: Any, exponent: Any) -> sympy.Expr:
    return sympy.Pow(base, exponent, evaluate=False)
