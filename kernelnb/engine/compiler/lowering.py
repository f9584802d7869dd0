"""Lowering a kernel's SymPy expression, as written, to steps."""

from __future__ import annotations

import functools
from collections.abc import Collection

import sympy

from kernelnb.engine import nodes, symbols
from kernelnb.engine.compiler import shortcuts
from kernelnb.engine.compiler.rounding import Guards
from kernelnb.engine.compiler.steps import COLUMN, NEITHER, PAIR, ProgramStep, Steps, Value, X, Z
from kernelnb.engine.extrema import Max, Min


class Lowering(Steps):
    def __init__(self, dots: Collection[sympy.Expr] = ()) -> None:
        """A squared distance takes as its input the one of `dots` that is on the same view."""
        super().__init__()
        self.dots, self.guards = dots, Guards(self)
        self.lowered: dict[tuple[sympy.Expr, int], int] = {}

    def lower(self, expression: sympy.Expr, rows: int) -> int:
        """The step for an expression at the pair (x, z), or at (x, x) or (z, z)."""
        if (expression, rows) not in self.lowered:
            self.lowered[expression, rows] = self._lower(expression, rows)
        return self.lowered[expression, rows]

    def _lower(self, expression: sympy.Expr, rows: int) -> int:
        arguments = expression.args
        if expression.is_Symbol:
            return self.emit(
                ProgramStep("parameter", NEITHER, (), symbols.parameter_number(expression))
            )
        if expression.is_Atom:
            return self.number(float(expression))
        if isinstance(expression, nodes.Entry):
            return self.emit(ProgramStep("leaf", rows | COLUMN, (), expression))
        if isinstance(expression, symbols.Leaf):
            if rows == PAIR and isinstance(expression, symbols.Coordinate | symbols.L1Norm):
                name = type(expression).__name__
                raise ValueError(f"{name} reads one row, so it must stand inside AtX or AtZ.")
            is_distance = hasattr(expression, "statistic") and expression.statistic.is_distance
            if is_distance and rows != PAIR:
                return self.number(0.0)
            dot = isinstance(expression, symbols.SquaredDistance) and symbols.Dot(*arguments)
            dots = (self.lower(dot, PAIR),) if dot in self.dots else ()
            return self.emit(ProgramStep("leaf", rows, dots, expression))
        if isinstance(expression, symbols.OnDiagonal):
            own_row = X if expression.row == "x" else Z
            return self.lower(arguments[0], own_row if rows == PAIR else rows)
        if expression.is_Pow:
            return self._power(self.lower(arguments[0], rows), arguments[1], rows)
        if isinstance(expression, nodes.Fold):
            return self._fold(expression, rows)
        if isinstance(expression, nodes.Choice):
            return self._choice(expression, rows)
        if isinstance(expression, nodes.XLogY):
            return self._xlogy(*(self.lower(argument, rows) for argument in arguments))
        if isinstance(expression, nodes.Precision):
            return self.emit(ProgramStep("precision", rows))
        if type(expression) not in _NAMES:
            raise ValueError(
                f"A kernel's formula cannot use {type(expression).__name__}. The engine has "
                f"arithmetic, powers, roots and the functions {', '.join(_FUNCTIONS)}."
            )
        if expression.is_Mul and (product := self._power_besselk(expression, rows)) is not None:
            return product
        if len(arguments) == 2 and (shortcut := _as_inverse_operation(expression)):
            name, operand = shortcut
            if name == "subtract" and arguments[0] == 1 and isinstance(operand, sympy.exp):
                return self.lower(_one_minus(operand), rows)
            if name == "subtract" and arguments[0] == 1 and (matern := nodes.as_matern(operand)):
                return self.apply("matern_fall", *(self.lower(each, rows) for each in matern))
            return self.apply(name, self.lower(arguments[0], rows), self.lower(operand, rows))
        inputs = [self.lower(argument, rows) for argument in arguments]
        name = _NAMES[type(expression)]
        if name in ("asin", "acos"):
            return self.apply(name, self.guards.within_one(*inputs))
        if name == "log":
            return self.apply(name, self.guards.nonnegative(*inputs))
        if name in ("besselj", "besselk") and self.steps[inputs[0]].needs != NEITHER:
            raise ValueError("A Bessel function's order must not depend on the rows.")
        if len(inputs) == 1:
            return self.apply(name, *inputs)
        if expression.is_Mul:  # constant factors fold into one
            inputs.sort(key=lambda step: self.steps[step].needs)
        return functools.reduce(functools.partial(self.apply, name), inputs)

    def _power(self, base: int, exponent: sympy.Expr, rows: int) -> int:
        if self.steps[base] == ProgramStep("number", NEITHER, payload=2.0):
            return self.apply("exp2", self.lower(exponent, rows))
        if not exponent.is_Integer:
            base = self.guards.nonnegative(base)
        if not (exponent.is_Rational and exponent.q <= 2):
            return self.apply("power", base, self.lower(exponent, rows))
        if exponent.q == 2:
            base = self.apply("sqrt", base)
        result = base if exponent else self.number(1.0)
        for digit in f"{abs(exponent.p):b}"[1:]:
            result = self.apply("multiply", result, result)
            if digit == "1":
                result = self.apply("multiply", result, base)
        return self.apply("divide", self.number(1.0), result) if exponent < 0 else result

    def _power_besselk(self, product: sympy.Expr, rows: int) -> int | None:
        """The product, if it has both t^ν and K_ν(t). One overflows where the other underflows."""
        factors = _factors(product)
        for bessel in (each for each in factors if isinstance(each, sympy.besselk)):
            order, t = bessel.args
            powers = [symbols.power(t, order)]
            if t.is_Pow and t.exp.is_Rational and order.is_Rational:  # as the parser folds a norm's
                powers.append(symbols.power(t.base, t.exp * order))
            if (found := next((each for each in factors if each in powers), None)) is not None:
                factors.remove(found)
                factors.remove(bessel)
                both = self.apply("power_besselk", *self.steps[self.lower(bessel, rows)].inputs)
                return self.apply("multiply", self.lower(symbols.multiply(*factors), rows), both)
        return None

    def _choice(self, choice: nodes.Choice, rows: int) -> int:
        if matern := nodes.as_matern(choice):
            return self.apply("matern", *(self.lower(argument, rows) for argument in matern))
        a, b, taken, other = (Value(self, self.lower(argument, rows)) for argument in choice.args)
        if isinstance(choice, nodes.IfLess):
            return (b if choice.args[0] == 0 else b - a).select(taken, other).step
        return abs(a if choice.args[1] == 0 else a - b).select(other, taken).step

    def _xlogy(self, factor: int, argument: int) -> int:
        guarded = self.guards.nonnegative(argument)
        a = Value(self, factor if guarded == argument else self.guards.nonnegative(factor))
        b = Value(self, guarded)
        either = abs(a) if a.step == b.step else abs(a) + abs(b)
        return (a * either.select(b, 1).apply("log")).step

    def _fold(self, fold: nodes.Fold, rows: int) -> int:
        view, term = int(fold.args[0]), self.lower(fold.args[1], rows)
        entry = nodes.Entry(view)
        x, z = (Value(self, self.lower(row(entry), rows)) for row in (symbols.AtX, symbols.AtZ))
        if self.steps[term].needs == NEITHER:  # it still counts the columns
            term = (0 * x + Value(self, term)).step
        if isinstance(fold, nodes.ColumnProduct):
            return self.fold(view, "multiply", term)
        factors, core = shortcuts.without_factors(self, term)
        known = shortcuts.terms(x, z).get(core) if rows == PAIR else None
        if known is None:
            return self.fold(view, "add", term)
        if isinstance(known, str):
            total = self.fold(view, "add", core, known)
        else:
            total = self.lower(known(view), rows)
        return functools.reduce(lambda step, by: self.apply("multiply", by, step), factors, total)


_FUNCTIONS = (
    *("exp", "log", "sin", "cos", "sinh", "cosh", "tanh", "Abs", "Min", "Max"),
    *("asin", "acos", "atan", "erf", "gamma", "sinc", "besselj", "besselk"),
)
_NAMES = {
    sympy.Add: "add",
    sympy.Mul: "multiply",
    symbols.DivideOrZero: "divide_or_zero",
    **{getattr(sympy, name): name.lower() for name in _FUNCTIONS},
    Min: "min",
    Max: "max",
}


def _factors(product: sympy.Expr) -> list[sympy.Expr]:
    return [f for part in product.args for f in _factors(part)] if product.is_Mul else [product]


def _one_minus(exponential: sympy.Expr) -> sympy.Expr:
    """1 - exp(a) = tanh(-a / 2) (1 + exp(a)), which does not cancel near a = 0."""
    half = symbols.multiply(-sympy.S.Half, exponential.args[0])
    return symbols.multiply(sympy.tanh(half, evaluate=False), symbols.add(1, exponential))


def _as_inverse_operation(expression: sympy.Expr) -> tuple[str, sympy.Expr] | None:
    """SymPy holds a - b as a + (-1) b, and a / b as a b^-1."""
    last = expression.args[1]
    if expression.is_Add and last.is_Mul and len(last.args) == 2 and last.args[0] == -1:
        return "subtract", last.args[1]
    if expression.is_Mul and last.is_Pow and last.args[1] == -1:
        return "divide", last.args[0]
    return None
