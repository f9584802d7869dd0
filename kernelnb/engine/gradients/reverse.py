"""Reverse-mode differentiation of a program's steps. The result is a program too."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import sympy

from kernelnb.engine import symbols
from kernelnb.engine.compiler.composites import written_out
from kernelnb.engine.compiler.lowering import Lowering
from kernelnb.engine.compiler.program import Program
from kernelnb.engine.compiler.steps import NEITHER, PAIR, ProgramStep, X, Z
from kernelnb.engine.gradients.rules import PARTIALS

# The widest rows over which a fold is written out to be differentiated.
_MOST_COLUMNS = 2048


class Term:
    """The product of two steps: a `scale` that reads no row, and a `body`.

    Kept apart, the scales are multiplied once and not for each pair, and derivatives share bodies.
    """

    def __init__(self, lowering: Lowering, scale: int, body: int) -> None:
        self.lowering, self.scale, self.body = lowering, scale, body

    @classmethod
    def of(cls, lowering: Lowering, step: int) -> Term:
        one = lowering.number(1.0)
        is_constant = lowering.steps[step].needs == NEITHER
        return cls(lowering, *((step, one) if is_constant else (one, step)))

    def like(self, other: Term | float) -> Term:
        if isinstance(other, Term):
            return other
        return Term.of(self.lowering, self.lowering.number(float(other)))

    def _times(self, a: int, b: int) -> int:
        one, zero = self.lowering.number(1.0), self.lowering.number(0.0)
        if zero in (a, b):
            return zero
        return (
            b if a == one else a if b == one else self.lowering.apply("multiply", *sorted((a, b)))
        )

    @property
    def step(self) -> int:
        return self._times(self.scale, self.body)

    @property
    def number(self) -> float:
        """The value of a term that is a plain number."""
        return self.lowering.steps[self.scale].payload

    @property
    def is_zero(self) -> bool:
        return self.scale == self.lowering.number(0.0)

    def apply(self, name: str, *others: Term | float) -> Term:
        operands = (self.like(other).step for other in others)
        return Term.of(self.lowering, self.lowering.apply(name, self.step, *operands))

    def __mul__(self, other: Term | float) -> Term:
        other = self.like(other)
        scale, body = self._times(self.scale, other.scale), self._times(self.body, other.body)
        return Term(self.lowering, scale, body)

    def __add__(self, other: Term | float) -> Term:
        other = self.like(other)
        if self.body == other.body:
            scale = self.lowering.apply("add", self.scale, other.scale)
            return Term(self.lowering, scale, self.body)
        if self.scale == other.scale:
            body = self.lowering.apply("add", self.body, other.body)
            return Term(self.lowering, self.scale, body)
        return self.apply("add", other)

    __rmul__, __radd__ = __mul__, __add__

    def __neg__(self) -> Term:
        return self * -1

    def __sub__(self, other: Term | float) -> Term:
        return self.apply("subtract", other)

    def __rsub__(self, other: float) -> Term:
        return self.like(other) - self

    def __truediv__(self, other: Term | float) -> Term:
        return self.apply("divide", other)

    def __rtruediv__(self, other: float) -> Term:
        return self.like(other) / self


class Request(NamedTuple):
    """What to differentiate by: numbered `parameters`, and the statistics of the `views` that move.

    Each pair in `rates` is a `Discrete` leaf's view, and a view whose statistic is its derivative.
    The leaves in `noise` are 0 between different rows. With a `cap`, no distance counts as larger.
    """

    parameters: frozenset[int]
    views: frozenset[int]
    rates: tuple[tuple[int, int], ...]
    noise: frozenset[sympy.Expr]
    cap: float | None = None


class Output(NamedTuple):
    """The steps `scale` times `body` give the derivative by one thing.

    That is a "parameter" or a "rate" of some `number`, or a "leaf" of that view which reads `rows`.
    """

    kind: str
    number: int
    scale: int
    body: int
    leaf: Any = None
    rows: int = NEITHER


class _OffDiagonal(Lowering):
    def __init__(self, request: Request, swapped: bool, widths: dict[int, int]) -> None:
        super().__init__()
        self.request, self.swapped, self.widths = request, swapped, widths

    def fold(self, view: int, combine: str, term: int, shortcut: str = "") -> int:
        """One that moves is written out in coordinates, whose rules exist already."""
        if term not in _moving_steps(self.steps, self.request):
            return super().fold(view, combine, term, shortcut)
        if self.widths[view] > _MOST_COLUMNS:
            raise ValueError(
                f"A derivative through sum() or prod() may cover {_MOST_COLUMNS:,} columns, but X "
                f"has {self.widths[view]:,}. Fix the parameters inside it, or move them out."
            )

        def at(column: int) -> int:
            coordinate = symbols.Coordinate(view, column)
            return self.with_entries(term, lambda e: self.lower(coordinate, e.needs & PAIR))

        terms = map(at, range(self.widths[view]))
        return functools.reduce(functools.partial(self.apply, combine), terms)

    def _lower(self, expression: sympy.Expr, rows: int) -> int:
        if rows == PAIR and expression in self.request.noise:
            return self.number(0.0)
        if rows == PAIR and self.swapped and isinstance(expression, symbols.OnDiagonal):
            return self.lower(expression.args[0], Z if expression.row == "x" else X)
        step, statistic = super()._lower(expression, rows), getattr(expression, "statistic", None)
        if rows == PAIR and self.request.cap and statistic and statistic.is_distance:
            return self.apply("min", step, self.number(self.request.cap))
        return step


def _moving_steps(steps: list[ProgramStep], request: Request) -> set[int]:
    views = request.views | {view for view, _ in request.rates}
    moving: set[int] = set()
    for n, (name, _, inputs, payload) in enumerate(steps):
        if name == "leaf":
            moves = int(payload.args[0]) in views
        elif name == "parameter":
            moves = payload in request.parameters
        else:
            moves = not moving.isdisjoint(inputs)
        if moves:
            moving.add(n)
    return moving


def _differentiate(lowering: Lowering, result: int, request: Request) -> list[Output]:
    value = functools.partial(Term.of, lowering)
    moving, outputs = _moving_steps(lowering.steps, request), []
    adjoints = {result: value(lowering.number(1.0))}
    # Steps within a branch. Where it is not taken their adjoints are 0, whatever their slopes are.
    in_branch: set[int] = set()
    for n in sorted(moving, reverse=True):
        if (adjoint := adjoints.get(n)) is None:
            continue
        name, rows, inputs, payload = lowering.steps[n]
        if name == "parameter":
            outputs.append(Output(name, payload, adjoint.scale, adjoint.body))
        elif name == "leaf":
            view = int(payload.args[0])
            if view in request.views:
                outputs.append(Output(name, view, adjoint.scale, adjoint.body, payload, rows))
            for rate in (rate for own, rate in request.rates if own == view):
                term = adjoint * value(lowering.lower(symbols.Discrete(rate), rows))
                outputs.append(Output("rate", rate, term.scale, term.body))
        else:
            partials = PARTIALS[name](value(n), *map(value, inputs))
            if name == "min" and request.cap and lowering.number(request.cap) in inputs:
                partials = 1, 1  # what is capped may be infinite, and still moves
            for operand, partial in zip(inputs, partials, strict=True):
                if operand not in moving or (term := adjoint * partial).is_zero:
                    continue
                if n in in_branch and not isinstance(partial, int):
                    term = adjoint.apply("multiply_or_zero", partial)
                if n in in_branch or name == "select":
                    in_branch.add(operand)
                adjoints[operand] = adjoints[operand] + term if operand in adjoints else term
    steps = iter(written_out(lowering, [n for each in outputs for n in (each.scale, each.body)]))
    return [output._replace(scale=next(steps), body=next(steps)) for output in outputs]


class Derivatives(Program):
    """The `outputs` at two different rows, each left in a register, and those `on_diagonal`.

    If `swapped`, x and z change places. `widths` pairs each folded view with its width.
    """

    def __init__(
        self,
        expression: sympy.Expr,
        request: Request,
        swapped: bool,
        widths: tuple[tuple[int, int], ...] = (),
    ) -> None:
        lowering = _OffDiagonal(request, swapped, dict(widths))
        pair, diagonal = (lowering.lower(expression, rows) for rows in (PAIR, X))
        self.outputs = _differentiate(lowering, pair, request)
        self.on_diagonal = _differentiate(lowering, diagonal, request)
        self.scales = [output.scale for output in self.outputs]
        bodies = [lowering.per_pair(output.body) for output in self.outputs]
        places = self._assemble(lowering.steps, bodies)
        self.registers = [places[body] for body in bodies]


derivatives_of = functools.lru_cache(maxsize=256)(Derivatives)
