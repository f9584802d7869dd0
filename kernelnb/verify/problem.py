"""A question about a kernel as plain data: its expression as written, as a list of operations.

One list serves floats, intervals and symbols, and reaches the worker process unsimplified.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import starmap
from typing import Any, NamedTuple


class Statistic(NamedTuple):
    """A leaf of the expression. `rows` is "xz", or "xx" or "zz" on the diagonal."""

    name: str
    view: int
    rows: str
    column: int = 0


class Operation(NamedTuple):
    """A method of an arithmetic, applied to a `constant` or to earlier results."""

    name: str
    inputs: tuple[int, ...] = ()
    constant: Any = None


class ViewFacts(NamedTuple):
    """All that a proof may assume about a view's rows. An unknown `width` is None.

    A view that is not `nonnegative` as a whole may still have some `nonnegative_columns`.
    """

    width: int | None
    nonnegative: bool
    nonnegative_columns: frozenset[int] = frozenset()

    def is_signed(self, column: int) -> bool:
        return not self.nonnegative and column not in self.nonnegative_columns


class Statement(NamedTuple):
    """What a verdict says that it is about."""

    kernel: str
    dim: int | None
    domain: str
    columns: tuple[str, ...]
    assumptions: tuple[str, ...]


# For each view, its steps as pairs such as ("select", positions).
Layout = tuple[tuple[tuple[str, Any], ...], ...]
NEED_NONNEGATIVE = ("ChiSquared", "MinimumSum")
_MOST_LANDMARKS = 24


@dataclass(frozen=True)
class Problem:
    """`layouts` maps a dimension to the views there, if they can be computed exactly.

    `restricted` maps the same dimensions to the columns that must not be negative.
    """

    operations: tuple[Operation, ...]
    views: tuple[ViewFacts, ...]
    layouts: Mapping[int, Layout]
    restricted: Mapping[int, Sequence[int]]
    statement: Statement

    @property
    def statistics(self) -> list[Statistic]:
        return [each.constant for each in self.operations if each.name == "statistic"]

    @property
    def landmarks(self) -> list[Fraction]:
        """The sizes of the first constants, if the formula has min, max or abs.

        A narrow piece of such a formula tends to lie at one, where other points would miss it.
        """
        if not any(each.name in ("min", "max", "abs") for each in self.operations):
            return []
        sizes = (abs(each.constant) for each in self.operations if each.name == "number")
        return list(dict.fromkeys(filter(None, sizes)))[:_MOST_LANDMARKS]

    def run(self, arithmetic: Any, measure: Callable[[Statistic], Any]) -> Any:
        return self.results(arithmetic, measure)[-1]

    def results(self, arithmetic: Any, measure: Callable[[Statistic], Any]) -> list[Any]:
        """The value of each operation. The last is the kernel's."""
        results: list[Any] = []
        for name, inputs, constant in self.operations:
            if name == "statistic":
                results.append(measure(constant))
            elif name == "number":
                results.append(arithmetic.number(constant))
            else:
                results.append(getattr(arithmetic, name)(*(results[n] for n in inputs)))
        return results


def measure(
    statistic: Statistic,
    steps: Sequence[tuple[str, Any]],
    x: Sequence[Any],
    z: Sequence[Any],
    arithmetic: Any,
) -> Any:
    """A statistic of two rows, each a sequence of coordinates, seen through a view's steps."""
    add, mul, number = arithmetic.add, arithmetic.mul, arithmetic.number
    a, b = (_transformed(x if row == "x" else z, steps, arithmetic) for row in statistic.rows)
    if statistic.name == "Coordinate":
        return a[statistic.column]
    if statistic.name in NEED_NONNEGATIVE:
        a, b = ([arithmetic.nonnegative(entry) for entry in row] for row in (a, b))
    term = {
        "Dot": mul,
        "SquaredDistance": lambda p, q: (p - q) ** 2,
        "L1Distance": lambda p, q: abs(p - q),
        "ChiSquared": lambda p, q: arithmetic.quotient((p - q) ** 2, p + q),
        "MinimumSum": arithmetic.min,
        "L1Norm": lambda p, q: abs(p),
    }[statistic.name]
    if steps and steps[-1][0] == "matrix":  # xᵀAz, or (x - z)ᵀA(x - z)
        if statistic.name == "SquaredDistance":
            a = b = [p - q for p, q in zip(a, b, strict=True)]
        images = (add(*map(mul, starmap(arithmetic.around, row), b)) for row in steps[-1][1])
        return add(*map(mul, a, images))
    terms = map(term, a, b)
    if steps and steps[-1][0] == "weights":
        return add(*map(mul, map(number, steps[-1][1]), terms))
    return add(*terms)


def _transformed(row: Sequence[Any], steps: Sequence[tuple[str, Any]], arithmetic: Any) -> Any:
    add, mul, number = arithmetic.add, arithmetic.mul, arithmetic.number
    for name, value in steps:
        if name == "select":
            row = [row[position] for position in value]
        elif name == "circle":
            pairs = zip(row, value, strict=True)
            angles = [mul(number(2 / period), arithmetic.pi(), entry) for entry, period in pairs]
            row = [add(arithmetic.cos(angle), number(-1)) for angle in angles]
            row += [arithmetic.sin(angle) for angle in angles]
    return row
