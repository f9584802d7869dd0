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
    """The inner product, Σ xᵢ zᵢ.

    Parameters
    ----------
    view : int
        The first argument of the formula.

    Examples
    --------
    >>> from kernelnb import extend
    >>> class Mine(extend.VectorKernel):
    ...     @staticmethod
    ...     def formula(view):
    ...         return extend.Dot(view)
    >>> Mine()([[1, 2]], [[3, 1]])
    array([[5.]])
    """

    statistic, template = statistics.DOT, r"\langle {0}, {1} \rangle"


class SquaredDistance(PairStatistic):
    """The squared Euclidean distance, Σ (xᵢ - zᵢ)².

    Parameters
    ----------
    view : int
        The first argument of the formula.

    Examples
    --------
    >>> from kernelnb import extend
    >>> class Mine(extend.VectorKernel):
    ...     @staticmethod
    ...     def formula(view):
    ...         return extend.SquaredDistance(view)
    >>> Mine()([[1, 2]], [[3, 1]])
    array([[5.]])
    """

    statistic, template = statistics.SQUARED_DISTANCE, r"\lVert {0} - {1} \rVert^2"


class L1Distance(PairStatistic):
    """The Manhattan distance, Σ abs(xᵢ - zᵢ).

    Parameters
    ----------
    view : int
        The first argument of the formula.

    Examples
    --------
    >>> from kernelnb import extend
    >>> class Mine(extend.VectorKernel):
    ...     @staticmethod
    ...     def formula(view):
    ...         return extend.L1Distance(view)
    >>> Mine()([[1, 2]], [[3, 1]])
    array([[3.]])
    """

    statistic, template = statistics.L1_DISTANCE, r"\lVert {0} - {1} \rVert_1"


class ChiSquared(PairStatistic):
    """Σ (xᵢ - zᵢ)² / (xᵢ + zᵢ), with 0/0 as 0, on non-negative data.

    Parameters
    ----------
    view : int
        The first argument of the formula.

    Examples
    --------
    >>> from kernelnb import extend
    >>> class Mine(extend.VectorKernel):
    ...     @staticmethod
    ...     def formula(view):
    ...         return extend.ChiSquared(view)
    >>> Mine()([[1, 2]], [[3, 1]])
    array([[1.33333333]])
    """

    statistic, template = statistics.CHI_SQUARED, r"\chi^2({0}, {1})"


class MinimumSum(PairStatistic):
    """Σ min(xᵢ, zᵢ), on non-negative data.

    Parameters
    ----------
    view : int
        The first argument of the formula.

    Examples
    --------
    >>> from kernelnb import extend
    >>> class Mine(extend.VectorKernel):
    ...     @staticmethod
    ...     def formula(view):
    ...         return extend.MinimumSum(view)
    >>> Mine()([[1, 2]], [[3, 1]])
    array([[2.]])
    """

    statistic, template = statistics.MINIMUM_SUM, r"\textstyle\sum_i \min({0}_i, {1}_i)"


class Discrete(Leaf):
    """The view's own statistic on strings or sets: an inner product of explicit features."""

    template = r"\langle \phi({0}), \phi({1}) \rangle"


class Coordinate(Leaf):
    """One entry of a row. It stands inside `AtX` or `AtZ`.

    Parameters
    ----------
    view : int
        The first argument of the formula.
    i : int
        The column, counted from 0.

    Examples
    --------
    >>> from kernelnb import extend
    >>> class Mine(extend.VectorKernel):
    ...     @staticmethod
    ...     def formula(view):
    ...         entry = extend.Coordinate(view, 0)
    ...         return extend.AtX(entry) * extend.AtZ(entry)
    >>> Mine()([[1, 2]], [[3, 1]])
    array([[3.]])
    """

    template = "{{{0}}}_{{{2}}}"


class L1Norm(Leaf):
    """Σ abs(xᵢ), of one row. It stands inside `AtX` or `AtZ`.

    Parameters
    ----------
    view : int
        The first argument of the formula.

    Examples
    --------
    >>> from kernelnb import extend
    >>> class Mine(extend.VectorKernel):
    ...     @staticmethod
    ...     def formula(view):
    ...         return extend.AtX(extend.L1Norm(view)) * extend.AtZ(extend.L1Norm(view))
    >>> Mine()([[1, 2]], [[3, 1]])
    array([[12.]])
    """

    template = r"\lVert {0} \rVert_1"


class OnDiagonal(sympy.Function):
    """The argument, with both of its rows set to the same one."""

    is_real = True
    row: str


class AtX(OnDiagonal):
    """An expression with x as both of its rows.

    Parameters
    ----------
    expression : sympy.Expr
        Any expression in the statistics.

    Examples
    --------
    >>> from kernelnb import extend
    >>> class Mine(extend.VectorKernel):
    ...     @staticmethod
    ...     def formula(view):
    ...         return extend.AtX(extend.Dot(view))
    >>> Mine()([[1, 2]], [[3, 1]])
    array([[5.]])
    """

    row = "x"


class AtZ(OnDiagonal):
    """An expression with z as both of its rows.

    Parameters
    ----------
    expression : sympy.Expr
        Any expression in the statistics.

    Examples
    --------
    >>> from kernelnb import extend
    >>> class Mine(extend.VectorKernel):
    ...     @staticmethod
    ...     def formula(view):
    ...         return extend.AtZ(extend.Dot(view))
    >>> Mine()([[1, 2]], [[3, 1]])
    array([[10.]])
    """

    row = "z"


class DivideOrZero(sympy.Function):
    """a / b, and 0 where b is 0.

    Parameters
    ----------
    a, b : sympy.Expr
        The dividend and the divisor.

    Examples
    --------
    >>> from kernelnb import extend
    >>> class Mine(extend.VectorKernel):
    ...     @staticmethod
    ...     def formula(view):
    ...         return extend.DivideOrZero(1, extend.Dot(view))
    >>> Mine()([[1, 2]], [[0, 0]])
    array([[0.]])
    """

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
    """A sum that SymPy leaves as written, so that it is computed as written.

    Parameters
    ----------
    *terms : sympy.Expr or float
        What to add.

    Returns
    -------
    sympy.Expr
        The unevaluated expression.

    Examples
    --------
    >>> from kernelnb import extend
    >>> extend.add(2, 3)
    2 + 3
    """
    return sympy.Add(*terms, evaluate=False)


def multiply(*factors: Any) -> sympy.Expr:
    """A product that SymPy leaves as written, so that it is computed as written.

    Parameters
    ----------
    *factors : sympy.Expr or float
        What to multiply.

    Returns
    -------
    sympy.Expr
        The unevaluated expression.

    Examples
    --------
    >>> from kernelnb import extend
    >>> extend.multiply(2, 3)
    2*3
    """
    return sympy.Mul(*factors, evaluate=False)


def power(base: Any, exponent: Any) -> sympy.Expr:
    """A power that SymPy leaves as written, so that it is computed as written.

    Parameters
    ----------
    base, exponent : sympy.Expr or float
        The two operands.

    Returns
    -------
    sympy.Expr
        The unevaluated expression.

    Examples
    --------
    >>> from kernelnb import extend
    >>> extend.power(2, 3)
    2**3
    """
    return sympy.Pow(base, exponent, evaluate=False)
