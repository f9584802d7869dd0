"""The variables of a proof, and what is known about them.

Each view is a space of its own. That forgets how views relate, so it can cost a proof but never
give a false one.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

import sympy

from kernelnb.verify.arithmetic import Symbols
from kernelnb.verify.exact import Exact
from kernelnb.verify.problem import NEED_NONNEGATIVE, Problem, Statistic, ViewFacts, measure
from kernelnb.verify.trusted.spotcheck import Point, Rows, agree, differ, row_pairs

# Any positive, conditionally negative definite kernel. By Schoenberg's theorem, f(T) is positive
# semidefinite for all of them exactly when f is completely monotone.
T = sympy.Symbol("t", positive=True)
# The arguments of a power series and of a radial profile.
S, R = sympy.Symbol("s", real=True), sympy.Symbol("r", nonnegative=True)

# Text and LaTeX, filled with the two rows and a column. Squares stand as their roots.
_NAMES = {
    "Dot": ("dot({0},{1})", r"\langle {0}, {1} \rangle"),
    "Norm": ("norm({0})", r"\lVert {0} \rVert"),
    "SquaredDistance": ("norm({0}-{1})", r"\lVert {0} - {1} \rVert"),
    "L1Distance": ("norm({0}-{1},1)", r"\lVert {0} - {1} \rVert_1"),
    "L1Norm": ("norm({0},1)", r"\lVert {0} \rVert_1"),
    "ChiSquared": ("chi2({0},{1})", r"\chi^2({0}, {1})"),
    "MinimumSum": ("overlap({0},{1})", r"\textstyle\sum_i \min({0}_i, {1}_i)"),
    "Discrete": ("features({0},{1})", r"\langle \phi({0}), \phi({1}) \rangle"),
    "Coordinate": ("{0}[{2}]", "{{{0}}}_{{{2}}}"),
}
DISTANCES = ("SquaredDistance", "L1Distance", "ChiSquared")
INNER_PRODUCTS = ("Dot", "MinimumSum", "Discrete")
_MAX_COORDINATES = 12


class Rejected(Exception):
    """A side condition does not hold, or could not be shown to."""


def require(condition: Any, subject: Any = "") -> None:
    if not condition:
        raise Rejected(subject)


def is_variable(statistic: Statistic) -> bool:
    """Whether the statistic reads the rows that the rules take it to."""
    name, _, rows, _ = statistic
    if rows == "xz":
        return name in (*DISTANCES, *INNER_PRODUCTS)
    return rows in ("xx", "zz") and name in ("Norm", "L1Norm", "Coordinate", "Discrete")


class Space:
    """With `in_coordinates`, dot products and norms are written out as far as the width allows.

    What SymPy builds or claims is tested at the `points`. Only a space that `is_checking` has any,
    since the search need not be right.
    """

    def __init__(self, problem: Problem, in_coordinates: bool, is_checking: bool = False) -> None:
        self.views, self.in_coordinates = list(problem.views), in_coordinates
        self.meanings: dict[Any, Statistic] = {}
        self.latex_names: dict[Any, str] = {}
        self.signs: dict[Any, Any] = {}
        self._written: dict[int, int] = {}
        for number, (width, nonnegative, _) in enumerate(problem.views if in_coordinates else ()):
            read = [s for s in problem.statistics if s.view == number and s.name == "Coordinate"]
            count = width or max((s.column + 1 for s in read), default=0)
            self._written[number] = count if count <= _MAX_COORDINATES else 0
            # View n + len(problem.views) holds the columns of view n that are not written out.
            self.views.append(ViewFacts(None, nonnegative))
        self._statistics = problem.statistics
        self.pairs = list(row_pairs(problem.landmarks)) if is_checking else []
        self.points = [Point(functools.partial(self._assign, rows)) for rows in self.pairs]

    def measure_at(self, rows: Rows, statistic: Statistic) -> Any:
        """The exact value for a pair of rows. They have the columns that are read, and a few."""
        name, view, _, column = statistic
        first = 0
        if self._written and view >= len(self._written):  # the columns that are not written out
            view -= len(self._written)
            first = self._written[view]
        facts = self.views[view]
        read = {s.column for s in self._statistics if s.view == view}
        count = min(facts.width or self._written.get(view, 0) + 2, _MAX_COORDINATES + 2)
        columns = [n for n in sorted({*range(count), *read}) if n >= first]
        if name == "Coordinate":
            columns = [column]
        x, z = ([rows(row, view, n, facts.is_signed(n)) for n in columns] for row in "xz")
        name = "Dot" if name in ("Norm", "Discrete") else name
        return measure(Statistic(name, view, statistic.rows), (), x, z, Exact)

    def _assign(self, rows: Rows, symbol: Any) -> Any:
        if symbol in (T, S, R):
            value = rows("x", -1, 0, symbol == S)
            return None if symbol == T and not value else value
        if (statistic := self.meanings.get(symbol)) is None:
            return None
        value = self.measure_at(rows, statistic)
        is_root = statistic.name in ("Norm", "SquaredDistance")
        return Exact.pow(value, Fraction(1, 2)) if is_root else value

    def built(self, function: Any, *arguments: Any) -> Any:
        """`function(*arguments)`, which SymPy simplifies on sight."""
        result = function(*arguments)
        require(not self.points or agree(self.points, function(*arguments, evaluate=False), result))
        return result

    def substituted(self, expression: Any, symbols: Mapping[Any, Any]) -> Any:
        result = expression.xreplace(symbols)
        require(not any(differ(p.replacing(symbols)(expression), p(result)) for p in self.points))
        return result

    def symbol(self, name: str, view: int, rows: str, column: int = 0) -> Any:
        text, latex = _NAMES[name]
        facts = self.views[view]
        signed = {"Dot": not facts.nonnegative, "Coordinate": facts.is_signed(column)}
        is_real = signed.get(name) or (name, rows) == ("Discrete", "xz")
        label = text.format(*(f"{row}_{view}" if view else row for row in rows), column)
        symbol = sympy.Symbol(label, **{"real" if is_real else "nonnegative": True})
        self.meanings[symbol] = Statistic(name, view, rows, column)
        marked = (f"{row}^{{({view})}}" if view else row for row in rows)
        self.latex_names[symbol] = "{" + latex.format(*marked, column) + "}"
        return symbol

    def value(self, statistic: Statistic) -> Any:
        """A leaf of the kernel's expression, in the variables."""
        name, view, rows, _ = statistic
        width, nonnegative, _ = self.views[view]
        if name in NEED_NONNEGATIVE and not nonnegative:
            raise Rejected(self.symbol(*statistic))
        count = self._written.get(view)
        if not count or name in ("Coordinate", "Discrete", *NEED_NONNEGATIVE):
            return self._whole(*statistic)
        x, z = ([self.symbol("Coordinate", view, 2 * row, n) for n in range(count)] for row in rows)
        written = measure(statistic._replace(rows="xz"), (), x, z, Symbols)
        rest = view + len(self._written)
        return written if width else written + self._whole(name, rest, rows)

    def _whole(self, name: str, view: int, rows: str, column: int = 0) -> Any:
        if rows != "xz":
            if name in DISTANCES:
                return sympy.S.Zero
            if name == "Dot":
                return self.symbol("Norm", view, rows) ** 2
            name = "L1Norm" if name == "MinimumSum" else name
        if name == "L1Distance" and self.views[view].width == 1:
            return self.symbol("SquaredDistance", view, rows)
        return self.symbol(name, view, rows, column) ** (2 if name == "SquaredDistance" else 1)

    def variables(self, expression: Any, *names: str) -> list[Any]:
        """The expression's variables, or those of some statistics, in a fixed order."""
        found = [s for s in expression.free_symbols if s in self.meanings]
        return sorted((s for s in found if not names or self.meanings[s].name in names), key=str)

    def distances(self, expression: Any) -> list[Any]:
        """The statistics in the expression that are conditionally negative definite."""
        return [self._whole(*self.meanings[s]) for s in self.variables(expression, *DISTANCES)]

    def rows(self, expression: Any) -> str:
        """The rows that the expression reads: "", "x", "z" or "xz"."""
        read = (
            self.meanings[s].rows if s in self.meanings else "xz" for s in expression.free_symbols
        )
        return "".join(sorted(set("".join(read))))

    def _replaced(self, expression: Any, replacement: Any, names: Sequence[str] = ()) -> Any:
        variables = self.variables(expression, *names)
        return self.substituted(expression, {s: replacement(*self.meanings[s]) for s in variables})

    def swapped(self, expression: Any) -> Any:
        def swap(name: str, view: int, rows: str, column: int) -> Any:
            return self.symbol(name, view, {"xx": "zz", "zz": "xx"}.get(rows, rows), column)

        return self._replaced(expression, swap)

    def diagonal(self, expression: Any) -> Any:
        """The expression at z = x."""
        return self._replaced(expression, lambda name, view, _, n: self._whole(name, view, "xx", n))

    def at_origin(self, expression: Any) -> Any:
        """The expression at z = 0."""

        def from_origin(name: str, view: int, rows: str, column: int) -> Any:
            if rows == "xx":
                return self.symbol(name, view, rows, column)
            if name in DISTANCES:
                return self.symbol("Norm" if name == "SquaredDistance" else "L1Norm", view, "xx")
            return sympy.S.Zero

        require(not expression.has(T))
        return self._replaced(expression, from_origin)

    def norms(self, view: int) -> tuple[Any, Any]:
        return self.symbol("Norm", view, "xx"), self.symbol("Norm", view, "zz")

    def without_dots(self, expression: Any) -> Any:
        def polarised(name: str, view: int, rows: str, column: int) -> Any:
            a, b = self.norms(view)
            return (a**2 + b**2 - self._whole("SquaredDistance", view, rows)) / 2

        return self._replaced(expression, polarised, ["Dot"])

    def with_dots(self, expression: Any) -> Any:
        """Even powers of distances, written in dot products."""
        for distance in self.variables(expression, "SquaredDistance"):
            view = self.meanings[distance].view
            a, b = self.norms(view)
            square = a**2 + b**2 - 2 * self.symbol("Dot", view, "xz")
            even = [p for p in expression.atoms(sympy.Pow) if p.base == distance and p.exp.is_even]
            expression = expression.xreplace({p: square ** (p.exp / 2) for p in even})
        return expression
