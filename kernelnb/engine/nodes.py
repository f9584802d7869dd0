"""The nodes of a formula that SymPy has no function for: choices, and folds over columns.

The grammar's other functions are SymPy's own, with their meaning on the real line:

- `asin` and `acos` exist on [-1, 1]; `gamma` everywhere but at 0, -1, -2, ...; `sinc(0)` is 1.
- `besselj(order, t)` exists for t > 0, at 0 unless the order is a negative fraction, and for t < 0
  if the order is whole. `besselk(order, t)` exists for t > 0. An order reads no row.
"""

from typing import Any

import sympy

from kernelnb.engine.symbols import Leaf, multiply, power


class XLogY(sympy.Function):
    """a log(b) for b > 0, and 0 where a and b are both 0. It has no other values."""

    nargs, is_real = 2, True


class Choice(sympy.Function):
    """The third argument where the first stands in `relation` to the second, and else the fourth.

    The branch that is not taken may be undefined. The two that are compared may not.
    """

    nargs, is_real = 4, True
    relation: str

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        left, right, taken, other = map(printer._print, self.args)
        cases = rf"{taken} & {left} {self.relation} {right} \\ {other} & \text{{otherwise}}"
        text = rf"\begin{{cases}} {cases} \end{{cases}}"
        return text if exp is None else rf"\left({text}\right)^{{{exp}}}"


class IfLess(Choice):
    """`where` with <. The relations >, <= and >= swap its operands or its branches."""

    relation = "<"


class IfEqual(Choice):
    relation = "="


class Precision(sympy.Function):
    """The relative error that a row's type allows in a statistic. It stands in `AtX` or `AtZ`."""

    nargs, is_real, is_number = 1, True, False


class Entry(Leaf):
    """The entry of a view's row in the column that a `Fold` is at. It stands in `AtX` or `AtZ`."""

    template = "{{{0}}}_i"


class Fold(sympy.Function):
    """`Fold(view, term)` combines the term's values at all of the view's columns.

    The term reads rows only as `AtX(Entry(view))` and `AtZ(Entry(view))`, and holds no other fold.
    It may hold parameters. A column of zeros counts like any other.
    """

    nargs, is_real, is_number = 2, True, False
    sign: str

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        text = rf"\left(\textstyle{self.sign}_i {printer._print(self.args[1])}\right)"
        return text if exp is None else f"{text}^{{{exp}}}"


class ColumnSum(Fold):
    sign = r"\sum"


class ColumnProduct(Fold):
    sign = r"\prod"


def matern(order: sympy.Expr, square: sympy.Expr) -> sympy.Expr:
    """Matérn's correlation at a squared distance, for a rational order.

    Its factors overflow long before it does, so the engine knows it as a whole: see `as_matern`.
    """
    s = power(multiply(2 * order, square), sympy.S.Half)
    scale = multiply(power(2, 1 - order), power(sympy.gamma(order, evaluate=False), -1))
    value = multiply(scale, power(s, order), sympy.besselk(order, s, evaluate=False))
    return IfEqual(square, 0, 1, value)


def as_matern(choice: sympy.Expr) -> tuple[sympy.Expr, sympy.Expr] | None:
    """The arguments from which `matern` built this expression, or None."""
    if not isinstance(choice, IfEqual):
        return None
    square, *_, value = choice.args
    if not (value.is_Mul and isinstance(value.args[-1], sympy.besselk)):
        return None
    order = value.args[-1].args[0]
    is_matern = order.is_Rational and order > 0 and choice == matern(order, square)
    return (order, square) if is_matern else None
