"""A kernel at one value of its parameters: its matrices, and sums of their derivatives."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable
from typing import Any, Literal, NamedTuple

import numpy as np

from kernelnb.data.forms import Data
from kernelnb.engine.compiler.bound import Bound
from kernelnb.engine.compiler.program import PAIR, X
from kernelnb.engine.gradients.reverse import Derivatives, Output, derivatives_of
from kernelnb.engine.gradients.sums import ChannelSums, Columns, pair_weights
from kernelnb.engine.gradients.tiles import ABOVE, BELOW, EVERY_PAIR, OFF_DIAGONAL, PairWeights
from kernelnb.engine.nodes import Entry
from kernelnb.engine.operators.gram import Gram, require_finite
from kernelnb.engine.operators.tiled import gram_of
from kernelnb.engine.statistics import DOT
from kernelnb.exceptions import KernelOverflowError
from kernelnb.kernels import views
from kernelnb.kernels.gradients import tangents
from kernelnb.kernels.gradients.tangents import Tangent, dense_rows
from kernelnb.kernels.gradients.traced import GradientTrace

# Where distances overflow, each of these stands for them in turn.
_CAPS = 1e200, 1e250


class Side:
    """Clean rows, `bound` to the kernel at one point. `known` has views from another point."""

    def __init__(
        self, trace: GradientTrace, data: Data, known: dict[int, Any] | None = None
    ) -> None:
        self.trace, self.data, self.size = trace, data, data.shape[0]
        self.bound = trace.bind(data, np.float64, known)
        self._done: dict[Hashable, Any] = {}

    def through(self, view: views.View) -> Any:
        return views.evaluate(view, self.data, self._done)

    def bound_to(self, program: Derivatives) -> Bound:
        found = self.bound.views
        for rate in self.trace.rate_entries.keys() - found.keys():
            found[rate] = self.through(self.trace.views[rate])
        return Bound(program, self.bound.parameters, found, self.size, np.float64)


class _Motion(NamedTuple):
    """A view's `rows` and their tangent. Without one, it is the columns' weights that move.

    Column c counts towards `entries[c]`, times `factors[c]`.
    """

    rows: np.ndarray
    tangent: Any
    entries: np.ndarray
    factors: Any


def _motions(side: Side, number: int, model: Side, seed: float | None) -> list[_Motion]:
    """By the parameters; or with a `seed`, by each column of the input, at that rate."""
    trace, moving = side.trace, []
    view, own = trace.view_of(number), trace.step_entries.get(max(number, ~number), {})
    if seed is not None:
        width = side.data.shape[1] if len(side.data.shape) == 2 else 1
        moving, own = [Tangent(np.full((side.size, width), seed), np.arange(width))], {}
    last, found = view[-1] if view else None, []
    for n, step in enumerate(view):
        if moving:
            moving = tangents.pushed(step, side.through(view[:n]), moving)
        for name, entries in own.get(n, {}).items():
            if isinstance(step, views.ColumnWeights):
                rows = dense_rows(side.bound.views[number].matrix)
                factors = step.exponent * step.scales ** (step.exponent - 1.0)
                found.append(
                    _Motion(rows, None, entries.take(np.arange(len(factors)), mode="wrap"), factors)
                )
                continue
            rows = dense_rows(side.through(view[:n]))
            if isinstance(step, views.MatrixRoot):
                found += [_Motion(rows, *each, 1.0) for each in tangents.by_matrix(entries, rows)]
            else:
                like = dense_rows(model.through(view[:n]))
                moving = moving + tangents.by_parameter(step, name, entries, rows, like)
    if moving:
        rows = dense_rows(side.bound.views[number].matrix)
        factors = last.value if isinstance(last, views.ColumnWeights) else 1.0
        found += [_Motion(rows, np.ascontiguousarray(v), own, factors) for v, own in moving]
    return found


def _columns(output: Output, register: int, left: _Motion, right: _Motion) -> Columns:
    if output.rows == PAIR:
        moves = None if left.tangent is None else (left.tangent, right.tangent)
        return Columns(register, output.leaf.statistic, (left.rows, right.rows), moves)
    own, other = (left, right) if output.rows == X else (right, left)
    factors = tangents.of_one_row(output.leaf, own.rows, own.tangent), np.ones(other.rows.shape)
    return Columns(register, DOT, factors if output.rows == X else factors[::-1])


class _Spread(NamedTuple):
    """Channel c counts towards `entries[c]`, times `factors[c]`."""

    entries: np.ndarray
    factors: np.ndarray

    def __call__(self, channels: np.ndarray, size: int) -> np.ndarray:
        if channels.ndim == 1:
            return np.bincount(self.entries, channels * self.factors, size)
        result = np.zeros((size, *channels.shape[:-1]))
        for channel, (entry, factor) in enumerate(zip(*self, strict=True)):
            result[entry] += factor * channels[..., channel]
        return np.moveaxis(result, 0, -1)


def _quietly(method: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    """Overflow is one error, whichever step met it.

    An infinite distance times a value of 0 is none, if the result is the same under either cap.
    """

    @functools.wraps(method)
    def checked(point: Point, *arguments: Any, **named: Any) -> np.ndarray:
        def run(cap: float | None) -> np.ndarray:
            own = Point(point.trace, point.chain, cap) if cap else point
            return require_finite(method(own, *arguments, **named))

        with np.errstate(all="ignore"):
            try:
                return run(None)
            except KernelOverflowError:
                near, far = map(run, _CAPS)
                if not np.allclose(near, far, rtol=1e-13, atol=1e-100):
                    raise
                return far

    return checked


class Point:
    """Derivatives are along the last axis: by the trace's entries, passed through `chain`.

    As for `k(X)`, a `z` of None or `x` itself means one set of rows, whose diagonal has any noise.
    """

    def __init__(
        self,
        trace: GradientTrace,
        chain: Callable[[np.ndarray], np.ndarray] = np.asarray,
        cap: float | None = None,
    ) -> None:
        self.trace, self.chain, self._cap = trace, chain, cap

    def bind(self, data: Data) -> Side:
        """`data` is from `data.forms.read`."""
        return Side(self.trace, data)

    def gram(self, x: Side, z: Side | None = None) -> Gram:
        return gram_of(x.bound, (z or x).bound)

    @_quietly
    def contract(
        self,
        x: Side,
        z: Side | None,
        weights: np.ndarray,
        triangle: Literal["lower", "upper"] | None = None,
    ) -> np.ndarray:
        """Σᵢⱼ weights[i, j] ∂k(xᵢ, zⱼ). A `triangle` stands for a symmetric matrix of one set."""
        z = z or x
        _require_shape(weights, x.size, z.size)
        if z is not x:
            return self.chain(self._sums(x, z, pair_weights(weights, EVERY_PAIR), add_up=True))
        is_flipped = weights.flags.f_contiguous
        by_rows = weights.T if is_flipped else weights
        if triangle:
            half = pair_weights(by_rows, BELOW if (triangle == "lower") != is_flipped else ABOVE)
            total = self._sums(x, x, half, add_up=True)
            total += total if self.trace.symmetric else self._sums(x, x, half, True, add_up=True)
        elif self.trace.symmetric:
            total = self._sums(x, x, pair_weights(by_rows, BELOW, folded=True), add_up=True)
        else:
            total = self._sums(x, x, pair_weights(weights, OFF_DIAGONAL), add_up=True)
        return self.chain(total + self._diagonal(x, weights.diagonal()))

    @_quietly
    def contract_diagonal(self, x: Side, weights: np.ndarray) -> np.ndarray:
        """Σᵢ weights[i] ∂k(xᵢ, xᵢ), noise included."""
        _require_shape(weights, x.size)
        return self.chain(self._diagonal(x, weights))

    @_quietly
    def products(self, x: Side, z: Side | None, v: np.ndarray) -> np.ndarray:
        """∂K @ v for each parameter, of shape (len(x), parameters)."""
        z = z or x
        _require_shape(v, z.size)
        found = self._sums(z, x, pair_weights(v, OFF_DIAGONAL if z is x else EVERY_PAIR), True)
        return self.chain(found + v[:, None] * self._diagonal(x) if z is x else found)

    @_quietly
    def matrices(self, x: Side, z: Side | None = None) -> np.ndarray:
        """∂K itself, of shape (len(x), len(z), parameters)."""
        z = z or x
        found = self._sums(x, z, None)
        if z is x:
            found[np.diag_indices(x.size)] = self._diagonal(x)
        return self.chain(found)

    @_quietly
    def input_gradient(self, z: Side, x: Side, weights: np.ndarray) -> np.ndarray:
        """Σᵢ weights[j, i] ∂k(zⱼ, xᵢ)/∂zⱼ, in the shape of z. A vector serves every j."""
        _require_shape(weights, *(z.size, x.size)[-weights.ndim :])
        return self._sums(x, z, pair_weights(weights.T, EVERY_PAIR), swapped=True, by_input=True)

    @_quietly
    def input_gradient_diagonal(self, z: Side) -> np.ndarray:
        """The derivative of k(zⱼ, zⱼ) by zⱼ, in the shape of z."""
        return self._diagonal(z, by_input=True)

    def _program(self, x: Side, by_input: bool, swapped: bool = False) -> Derivatives:
        expression, request = self.trace.by_input if by_input else self.trace.by_parameters
        request = request._replace(cap=self._cap) if self._cap else request
        folded = (int(leaf.args[0]) for leaf in self.trace.program.leaves if type(leaf) is Entry)
        widths = tuple((view, x.bound.views[view].shape[1]) for view in folded)
        return derivatives_of(expression, request, swapped and not self.trace.symmetric, widths)

    def _entry(self, output: Output) -> int:
        trace = self.trace
        return (trace.rate_entries if output.kind == "rate" else trace.symbol_entries)[
            output.number
        ]

    def _sums(
        self,
        x: Side,
        z: Side,
        weights: PairWeights | None,
        swapped: bool = False,
        by_input: bool = False,
        add_up: bool = False,
    ) -> np.ndarray:
        """For each row of z; or over them all; or without weights, for each pair."""
        program, size = self._program(x, by_input, swapped), self._size(z, by_input)
        left = x.bound_to(program)
        plain, columns, entries, factors = [], [], [], []
        listed = zip(program.outputs, program.registers, left.evaluate(program.scales), strict=True)
        for output, register, scale in sorted(listed, key=lambda each: each[0].kind == "leaf"):
            if output.kind != "leaf":
                plain.append(register)
                entries.append(self._entry(output))
                factors.append(scale)
                continue
            of_z = of_x = _motions(z, output.number, z, 1.0 if by_input else None)
            if by_input or x is not z:
                of_x = _motions(x, output.number, z, 0.0 if by_input else None)
            for first, second in zip(of_x, of_z, strict=True):
                columns.append(_columns(output, register, first, second))
                entries += second.entries.tolist()
                factors += np.full(len(second.entries), scale * second.factors).tolist()
        if not entries or not (x.size and z.size):
            rows = () if add_up else (x.size, z.size) if weights is None else (z.size,)
            return np.zeros((*rows, size))
        sums = ChannelSums(left, left if z is x else z.bound_to(program), plain, columns)
        if weights is None:
            channels = sums.by_pair(pair_weights(np.ones(x.size), EVERY_PAIR))
        else:
            channels = sums.by_right_row(weights)
        spread = _Spread(np.array(entries), np.array(factors))
        return spread(channels.sum(axis=0) if add_up else channels, size)

    def _size(self, z: Side, by_input: bool) -> int:
        return (*z.data.shape, 1)[1] if by_input else self.trace.size

    def _diagonal(
        self, x: Side, weights: np.ndarray | None = None, by_input: bool = False
    ) -> np.ndarray:
        """For each row, or their weighted sum."""
        program = self._program(x, by_input)
        steps = [step for output in program.on_diagonal for step in (output.scale, output.body)]
        values = x.bound_to(program).evaluate(steps)
        found = np.zeros((self._size(x, by_input), x.size))
        for output, scale, body in zip(program.on_diagonal, values[::2], values[1::2], strict=True):
            if output.kind != "leaf":
                found[self._entry(output)] += scale * body
                continue
            for motion in _motions(x, output.number, x, 1.0 if by_input else None):
                shares = tangents.of_one_row(output.leaf, motion.rows, motion.tangent)
                np.add.at(found, motion.entries, shares.T * (scale * body))
        return found.T if weights is None else np.einsum("pi,i->p", found, weights)


def _require_shape(weights: np.ndarray, *shape: int) -> None:
    """Compiled code trusts it."""
    if weights.shape != shape:
        raise ValueError(f"weights must have the shape {shape}; got {weights.shape}.")
