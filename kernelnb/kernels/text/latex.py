"""A kernel's expression as LaTeX, with its parameters filled in and its views spelt out."""

from __future__ import annotations

import functools
import re
from typing import Any

import sympy
from sympy.printing.latex import LatexPrinter

from kernelnb.engine import symbols
from kernelnb.engine.symbols import Leaf, OnDiagonal, SquaredDistance, power
from kernelnb.kernels import views
from kernelnb.kernels.trace import Trace

_MOST_NODES = 400
_HALF = sympy.Rational(1, 2)


def to_latex(trace: Trace) -> str | None:
    """None if the formula is too long to read, so that a notebook shows the repr instead."""
    nodes = sympy.preorder_traversal(trace.expression)
    if any(count > _MOST_NODES for count, _ in enumerate(nodes)):
        return None
    return f"$k(x, z) = {_Printer(trace).doprint(_tidy(trace.expression, trace))}$"


def _number(value: Any) -> sympy.Expr:
    return sympy.Integer(int(value)) if value % 1 == 0 and abs(value) < 1e6 else sympy.Float(value)


def _tidy(expression: sympy.Expr, trace: Trace) -> sympy.Expr:
    """Fill in parameters, fold plain numbers and drop neutral ones. Subtracted terms go last."""
    if expression.is_Symbol:
        return _number(trace.values[symbols.parameter_number(expression)])
    if expression.is_Atom or isinstance(expression, Leaf):
        return expression
    parts = [_tidy(argument, trace) for argument in expression.args]
    if expression.is_Pow:
        base, exponent = parts
        if base.is_Number and exponent.is_Integer and base and abs(exponent) < 10:
            return base**exponent
        return base if exponent == 1 else power(base, exponent)
    if not (expression.is_Add or expression.is_Mul):
        return expression.func(*parts, evaluate=False)
    kind = expression.func
    parts = [each for part in parts for each in (part.args if part.func is kind else [part])]
    number = kind(*(part for part in parts if part.is_Number))
    numbers = [] if (number - kind.identity).is_zero else [number]
    others = [part for part in parts if not part.is_Number]
    if expression.is_Mul:
        return number if number.is_zero else kind(*numbers, *others, evaluate=False)
    terms = numbers + others if parts[0].is_Number else others + numbers
    return kind(*sorted(terms, key=_has_minus), evaluate=False)


def _has_minus(term: sympy.Expr) -> bool:
    first = sympy.Mul.make_args(term)[0]
    return bool(first.is_Number and first < 0)


def _text(words: Any) -> str:
    """Words for mathematics mode, without the characters that LaTeX gives a meaning."""
    plain = re.sub(r"[^\w ,:.-]", "", str(words)).replace("_", r"\_").replace(" ", r"\,")
    return rf"\mathrm{{{plain}}}"


def _after(row: str, step: views.Step) -> str:
    if isinstance(step, views.Select):
        chosen = step.value
        if isinstance(chosen, slice):
            ends = [chosen.start, chosen.stop, chosen.step][: 2 + (chosen.step is not None)]
            return f"{row}[{_text(':'.join('' if end is None else str(end) for end in ends))}]"
        if isinstance(chosen[0], bool):
            chosen = step.positions(len(chosen))
        return f"{row}[{_text(', '.join(map(str, chosen)))}]"
    if isinstance(step, views.Encoding):
        return row
    if isinstance(step, views.ColumnWeights | views.MatrixRoot):
        return f"{'D' if isinstance(step, views.ColumnWeights) else 'A^{1/2}'} {row}"
    return f"{_text(step.name)}({row})"


class _Printer(LatexPrinter):
    def __init__(self, trace: Trace) -> None:
        super().__init__({"order": "none"})
        self.views, self.rows = trace.views, "xz"

    def _print(self, expression: Any, **settings: Any) -> str:
        if not isinstance(expression, Leaf | OnDiagonal):
            return super()._print(expression, **settings)
        text = self.leaf(expression) if isinstance(expression, Leaf) else self.diagonal(expression)
        exponent = settings.get("exp")
        return text if exponent is None else rf"\left({text}\right)^{{{exponent}}}"

    def diagonal(self, expression: OnDiagonal) -> str:
        outer, self.rows = self.rows, 2 * self.rows["xz".index(expression.row)]
        text = self.product(list(expression.args), bracket=True)
        self.rows = outer
        return text

    def leaf(self, leaf: Leaf) -> str:
        view = self.views[int(leaf.args[0])]
        rows = [functools.reduce(_after, view, row) for row in self.rows]
        if view and isinstance(view[-1], views.Weight):
            return rows[0]
        return leaf.template.format(*rows, *leaf.args[1:])

    def _needs_mul_brackets(self, expression: Any, **position: bool) -> bool:
        if isinstance(expression, Leaf | OnDiagonal):
            return isinstance(expression, symbols.MinimumSum)
        return super()._needs_mul_brackets(expression, **position)

    def _print_Mul(self, product: sympy.Expr) -> str:
        """Factors stay in their order, and those with a negative power go under the line."""
        factors = list(product.args)
        sign = "- " if _has_minus(product) else ""
        if factors[0].is_Number:
            number = abs(factors[0])
            whole = number.is_Rational
            factors[:1] = [sympy.Integer(number.p), power(number.q, -1)] if whole else [number]
        over = [f for f in factors if not (f.is_Pow and f.exp.is_Number and f.exp < 0)]
        under = [f.base if f.exp == -1 else power(f.base, -f.exp) for f in factors if f not in over]
        if all(factor == 1 for factor in under):
            return sign + self.product(over, bracket=True)
        return rf"{sign}\frac{{{self.product(over)}}}{{{self.product(under)}}}"

    def product(self, factors: list[sympy.Expr], bracket: bool = False) -> str:
        factors = [factor for factor in factors if factor != 1] or [sympy.S.One]
        text = ""
        for factor in factors:
            part = self._print(factor)
            if (bracket or len(factors) > 1) and self._needs_mul_brackets(factor, last=True):
                part = rf"\left({part}\right)"
            text += text and (r" \cdot " if part[0].isdigit() else r" \, ")
            text += part
        return text

    def _print_Add(self, total: sympy.Expr, order: Any = None) -> str:
        first, *others = map(self._print, total.args)
        return first + "".join(f" - {t[1:].lstrip()}" if t[0] == "-" else f" + {t}" for t in others)

    def _print_MinMaxBase(self, extremum: sympy.Expr, exp: str | None = None) -> str:
        arguments = ", ".join(map(self._print, extremum.args))
        text = rf"\{type(extremum).__name__.lower()}\left({arguments}\right)"
        return text if exp is None else f"{text}^{{{exp}}}"

    _print_Min = _print_Max = _print_MinMaxBase

    def _print_Float(self, number: sympy.Float) -> str:
        digits, _, exponent = f"{float(number):.4g}".partition("e")
        return digits + (exponent and rf" \cdot 10^{{{int(exponent)}}}")

    def _print_Pow(self, expression: sympy.Expr) -> str:
        base, exponent = expression.args
        if isinstance(base, SquaredDistance) and exponent.is_Rational:
            norm = self.leaf(base).removesuffix("^2")
            return norm if exponent == _HALF else f"{norm}^{{{self._print(2 * exponent)}}}"
        leaf = base.args[0] if isinstance(base, OnDiagonal) else base
        if isinstance(leaf, symbols.Dot | symbols.Coordinate) and exponent.is_Integer:
            return f"{{{self._print(base)}}}^{{{exponent}}}"
        return super()._print_Pow(expression)

    def _print_ExpBase(self, expression: sympy.Expr, exp: str | None = None) -> str:
        text = rf"\exp\left({self._print(expression.args[0])}\right)"
        return text if exp is None else f"{text}^{{{exp}}}"
