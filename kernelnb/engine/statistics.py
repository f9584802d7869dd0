"""The pair statistics on vectors. Each is a sum over columns of one term."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from kernelnb.engine.simd.lanes import INT32, Lanes, fma, maximum, minimum, switch


class Statistic(NamedTuple):
    """`add_term(total, x, z)` adds one column.

    The sum of |x| ** `power` is a distance's value against the zero vector, and any other
    statistic's value against x itself.
    """

    add_term: Callable[[Lanes, Lanes, Lanes], Lanes]
    power: int
    is_distance: bool
    needs_nonnegative: bool = False
    cost: int = 1


def _add_chi_squared(total: Lanes, x: Lanes, z: Lanes) -> Lanes:
    # The floor on the divisor makes 0/0 equal 0.
    return fma(x - z, (x - z) / maximum(x + z, np.finfo(f"float{z.bits}").tiny), total)


DOT = Statistic(lambda total, x, z: fma(x, z, total), 2, False)
SQUARED_DISTANCE = Statistic(lambda total, x, z: fma(z - x, z - x, total), 2, True)
L1_DISTANCE = Statistic(lambda total, x, z: total + abs(z - x), 1, True, cost=2)
CHI_SQUARED = Statistic(_add_chi_squared, 1, True, needs_nonnegative=True, cost=10)
MINIMUM_SUM = Statistic(lambda total, x, z: total + minimum(x, z), 1, False, True, cost=2)


def _count_bits(combine: Callable[[Lanes, Lanes], Lanes]) -> Callable[..., Lanes]:
    def add_term(total: Lanes, x: Lanes, z: Lanes) -> Lanes:
        count = combine(x.reinterpreted(), z.reinterpreted()).call("ctpop")
        return total + count.converted(INT32)  # few processors convert 64-bit integers quickly

    return add_term


# On zeros and ones, every distance counts differing bits and every other statistic shared ones.
# These two read rows whose bits are packed into words of a float's width.
SHARED_BITS = Statistic(_count_bits(operator.and_), 1, False, cost=3)
DIFFERING_BITS = Statistic(_count_bits(operator.xor), 1, True, cost=3)

# Distances can weight their columns. Scaling the data instead would round away small differences.
VARIANTS = [
    *((each, False) for each in (DOT, SQUARED_DISTANCE, L1_DISTANCE, CHI_SQUARED, MINIMUM_SUM)),
    *((each, True) for each in (SQUARED_DISTANCE, L1_DISTANCE, CHI_SQUARED)),
    *((each, False) for each in (SHARED_BITS, DIFFERING_BITS)),
]
PLAIN_DOT = VARIANTS.index((DOT, False))
PLAIN_SQUARED_DISTANCE = VARIANTS.index((SQUARED_DISTANCE, False))


def for_variant(
    variant: Lanes, work: Callable[[Callable[..., Lanes]], Sequence[Lanes]]
) -> tuple[Lanes, ...]:
    """`work(add_term)`, given the `add_term(weight, total, x, z)` of a variant chosen at run time.

    Each variant gets its own copy of the work, so a loop inside it has no choice left to make.
    """

    def case(statistic: Statistic, weighted: bool) -> Sequence[Lanes]:
        def add_term(weight: Lanes, total: Lanes, x: Lanes, z: Lanes) -> Lanes:
            if weighted:
                return fma(weight, statistic.add_term(z.like(-0.0), x, z), total)
            return statistic.add_term(total, x, z)

        return work(add_term)

    return switch(variant, [functools.partial(case, *each) for each in VARIANTS])


# The fraction of its row totals below which a distance has cancelled, by float width.
CANCELLATION = {32: 2.0**-4, 64: 2.0**-7}


def from_overlap(overlap: Lanes, factor: Any, left: Lanes, right: Lanes) -> tuple[Lanes, Lanes]:
    """A distance from row totals and an overlap, as |x|² + |z|² - 2 x·z; and where it is sound."""
    value = fma(overlap, factor, left + right)
    return value, value >= (left + right) * CANCELLATION[value.bits]
