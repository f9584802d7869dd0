"""Splitting a kernel into a structure, which is lowered once, and its parameters and views."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np
import sympy

from kernelnb.data.forms import Data, Frame, Reads, as_matrix
from kernelnb.data.given import Given
from kernelnb.engine import symbols
from kernelnb.engine.compiler.bound import Bound
from kernelnb.engine.compiler.program import Program
from kernelnb.engine.operators.gram import require_finite
from kernelnb.engine.tiles.vectors import Vectors
from kernelnb.kernels import views
from kernelnb.kernels.distances import without_cancellation


class Node(NamedTuple):
    """Stands for `formula(*arguments)`. It is cheap to build and to hash, unlike an expression."""

    formula: Callable[..., Any]
    arguments: tuple[Any, ...]


def express(node: Any) -> Any:
    return node.formula(*map(express, node.arguments)) if isinstance(node, Node) else node


@contextlib.contextmanager
def refusing_deep_nesting() -> Iterator[None]:
    """One rule can add many levels to the expression, so a kernel's own depth is no guarantee."""
    try:
        yield
    except RecursionError:
        raise ValueError("The kernel's formula nests too deeply to be evaluated.") from None


@functools.lru_cache(maxsize=512)
def _lower(root: Node) -> tuple[sympy.Expr, list[Any], Program]:
    with refusing_deep_nesting():
        expression = express(root)
        stated, rewritten = Program(expression), without_cancellation(expression)
        return expression, stated.leaves, stated if rewritten == expression else Program(rewritten)


program_of = functools.lru_cache(maxsize=512)(Program)


class Trace:
    """A kernel's `expression`, the `values` of its parameter symbols, and the `views` it reads.

    `leaves` are the expression's; the `program` may reach the same values through others.
    If `symmetric` is false, some user's formula in the kernel is not symmetric on its face.
    `needs_float64` is set by a distance in feature space, whose rows float32 would round together,
    and by a kernel that computes its own blocks from rows that may be float32.
    If it `has_noise`, k(X) may differ from k(X, X) on the diagonal.
    """

    def __init__(self, kernel: Any) -> None:
        self.values: list[float] = []
        self._names: list[str] = []
        self.views: list[views.View] = []
        self._view_numbers: dict[Hashable, int] = {}
        self.symmetric, self.needs_float64, self.has_noise = True, False, False
        self.expression, self.leaves, self.program = _lower(kernel._node(self, ()))
        for leaf in self.leaves:
            _check_weights(leaf, self.view_of(int(leaf.args[0])))
        self._reads_matrices = kernel.reads is Reads.VECTORS

    def parameter(
        self, name: str, value: float, owner: Any = None, element: tuple[str, int] | None = None
    ) -> Node:
        """For gradients, `owner` is the part that has it: by this name, or in an array."""
        self.values.append(value)
        self._names.append(name)
        return Node(symbols.parameter, (name, len(self.values) - 1))

    def view(self, view: views.View, owner: Any = None) -> int:
        """For gradients, `owner` is the part whose parameters the last steps hold."""
        number = self._view_numbers.setdefault(views.view_key(view), len(self.views))
        if number == len(self.views):
            self.views.append(view)
        return number

    def view_of(self, number: int) -> views.View:
        """The view that a leaf names. ~n stands for the rows of view n at unit length."""
        return self.views[number] if number >= 0 else (*self.views[~number], views.UnitRows())

    def exact_values(self) -> dict[sympy.Symbol, sympy.Rational]:
        """Each parameter as the rational of its shortest decimal form."""
        return {
            symbols.parameter(name, number): sympy.Rational(repr(self.values[number]))
            for number, name in enumerate(self._names)
        }

    def constant(self, expression: sympy.Expr) -> float:
        """The value of a part of the expression that reads no row."""
        program = program_of(expression)
        values = program.evaluate([program.diagonal], self.values, float)
        return float(require_finite(np.array(values))[0])

    def bind(self, data: Data, dtype: Any = None, known: dict[int, Any] | None = None) -> Bound:
        """Evaluate the views of data from `read`, but for those that are `known`.

        By default, float32 input gives float32.
        """
        bound = dict(known or {})
        done: dict[Hashable, Any] = {}
        for leaf in dict.fromkeys([*self.leaves, *self.program.leaves]):
            number = int(leaf.args[0])
            if number not in bound:
                view = self.view_of(number)
                result = views.evaluate(view, data, done)
                if isinstance(leaf, symbols.Discrete):
                    bound[number] = result
                else:
                    # A term of a sum may be handed rows in the form that another term needs.
                    is_matrix = not isinstance(data, Frame | Given)
                    is_clean = self._reads_matrices and not view and is_matrix
                    bound[number] = Vectors(result) if is_clean else _vectors(view, result)
            _check_domain(leaf, bound[number])
        if dtype is None:
            dtypes = {part.dtype for part in getattr(data, "columns", [data])}
            dtype = np.float32 if dtypes == {np.dtype(np.float32)} else np.float64
        return Bound(self.program, self.values, bound, data.shape[0], dtype)


def _is_weighted(view: views.View) -> bool:
    return bool(view) and isinstance(view[-1], views.ColumnWeights)


def _check_weights(leaf: Any, view: views.View) -> None:
    is_distance = isinstance(leaf, symbols.PairStatistic) and leaf.statistic.is_distance
    if _is_weighted(view) and not is_distance:
        raise ValueError(
            f"per_column weights the terms of distances, but the formula uses "
            f"{type(leaf).__name__}. Give one value for all columns, and scale them beforehand."
        )


def _vectors(view: views.View, data: Data) -> Vectors:
    return Vectors(as_matrix(data), view[-1].value if _is_weighted(view) else None)


def needs_nonnegative(leaf: sympy.Expr) -> bool:
    return isinstance(leaf, symbols.PairStatistic) and leaf.statistic.needs_nonnegative


def _check_domain(leaf: Any, rows: Any) -> None:
    if isinstance(leaf, symbols.Coordinate) and int(leaf.args[1]) >= rows.shape[1]:
        raise ValueError(
            f"The formula reads coordinate {leaf.args[1]}, but X has {rows.shape[1]} columns."
        )
    if needs_nonnegative(leaf) and rows.matrix.min() < 0:
        row, column = divmod(int(rows.matrix.argmin()), rows.shape[1])
        raise ValueError(
            f"Negative values in data: row {row}, column {column} is {rows.matrix.min():g}. "
            "Chi-squared and intersection kernels are defined on non-negative data only."
        )
