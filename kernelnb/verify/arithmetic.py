"""Arithmetics with the same methods: `Floats` to search and `Symbols` to prove, beside `Exact`."""

from __future__ import annotations

import functools
import math
from fractions import Fraction
from typing import Any

import numpy as np
import sympy

from kernelnb.engine.extrema import REPLACEMENTS, Max, Min


class Quotient(sympy.Function):
    """a / b, and 0 where b is 0."""

    is_real = True

    @classmethod
    def eval(cls, a: Any, b: Any) -> Any:
        if a.is_zero or b.is_zero:
            return sympy.S.Zero
        return a / b if b.is_positive else None

    def _eval_is_extended_nonnegative(self) -> bool | None:
        return all(part.is_nonnegative for part in self.args) or None


OPERATIONS = {
    **{getattr(sympy, name): name.lower() for name in ("Add", "Mul", "Pow", "Abs", "exp", "log")},
    **{getattr(sympy, name): name for name in ("sin", "cos", "sinh", "cosh", "tanh")},
    **{kind: kind.__name__.lower() for kind in (Max, Min, *REPLACEMENTS)},
    type(sympy.pi): "pi",
    Quotient: "quotient",
}


class NoValue(ArithmeticError):
    """An arithmetic declines to give a value. Any other error in one is a fault."""


class Undefined(NoValue):
    """The value certainly does not exist."""


class Inconclusive(NoValue):
    """The arithmetic cannot tell whether the value exists."""


def evaluate(expression: Any, arithmetic: Any, values: Any) -> Any:
    """A SymPy expression in one of the arithmetics. `values` holds parts that are known."""
    if expression in values:
        return values[expression]
    if expression.is_Rational:
        return arithmetic.number(Fraction(expression.p, expression.q))
    if expression is sympy.E:
        return arithmetic.exp(arithmetic.number(1))
    if type(expression) not in OPERATIONS:
        raise Inconclusive
    arguments = [evaluate(argument, arithmetic, values) for argument in expression.args]
    return getattr(arithmetic, OPERATIONS[type(expression)])(*arguments)


def _folded(function: Any) -> Any:
    return staticmethod(lambda *values: functools.reduce(function, values))


class Floats:
    """NumPy arrays, with NaN or infinity where a value does not exist."""

    add, mul, min, max = map(_folded, (np.add, np.multiply, np.minimum, np.maximum))
    pow, abs, exp, log = np.power, np.abs, np.exp, np.log
    sin, cos, sinh, cosh, tanh = np.sin, np.cos, np.sinh, np.cosh, np.tanh

    @staticmethod
    def number(value: Any) -> Any:
        try:
            return np.float64(value)
        except OverflowError:
            return np.float64(np.nan)

    @staticmethod
    def around(value: Any, radius: Any) -> Any:
        return np.float64(value)

    @staticmethod
    def pi() -> float:
        return math.pi

    @staticmethod
    def quotient(a: Any, b: Any) -> Any:
        return np.where(b == 0, 0, a / b)

    @staticmethod
    def nonnegative(value: Any) -> Any:
        return np.where(value < 0, np.nan, value)


class Symbols:
    """SymPy expressions, which simplify on sight."""

    add, mul, pow, abs, min, max = sympy.Add, sympy.Mul, sympy.Pow, sympy.Abs, Min, Max
    exp, log, sin, cos = sympy.exp, sympy.log, sympy.sin, sympy.cos
    sinh, cosh, tanh = sympy.sinh, sympy.cosh, sympy.tanh
    number, quotient = sympy.Rational, Quotient

    @staticmethod
    def around(value: Fraction, radius: Fraction) -> Any:
        """Only the search for poles meets a matrix, and its findings are certified apart."""
        return sympy.Rational(value)

    @staticmethod
    def pi() -> Any:
        return sympy.pi
