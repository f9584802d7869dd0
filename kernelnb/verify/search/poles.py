"""Finding where a divisor, a root's base or a logarithm's argument reaches zero, off the grid."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import numpy as np
import sympy

from kernelnb.verify.arithmetic import Symbols
from kernelnb.verify.problem import Problem, measure
from kernelnb.verify.search.designs import placed
from kernelnb.verify.trusted.counterexample import Counterexample

_NUDGE, _MAX_DEGREE = Fraction(1, 10**9), 12


def near_poles(problem: Problem) -> Iterator[Counterexample]:
    """Moves x along an axis, with z beside it, at the origin or at 1."""
    s = sympy.Symbol("s", real=True)
    for (axis,) in (design.tolist() for design in placed(problem, np.ones((1, 1), int))):
        for slope, start in ((1, 0), (0, 0), (0, 1)):
            x, z = [s * a for a in axis], [(slope * s + start) * a for a in axis]
            for root in _roots(_critical_parts(problem, x, z), s):
                for at in (root, root - _NUDGE, root + _NUDGE):
                    pair = (tuple(c * a for a in axis) for c in (at, slope * at + start))
                    yield Counterexample("undefined", tuple(dict.fromkeys(pair)))


def _critical_parts(problem: Problem, x: list[Any], z: list[Any]) -> list[Any]:
    parts = []

    class Recording(Symbols):
        nonnegative = staticmethod(abs)

        @staticmethod
        def pow(base: Any, exponent: Any) -> Any:
            if not (exponent.is_Integer and exponent >= 0):
                parts.append(base)
            return base**exponent

        @staticmethod
        def log(value: Any) -> Any:
            parts.append(value)
            return sympy.log(value)

    layout = problem.layouts[len(x)]
    problem.run(Recording, lambda s: measure(s, layout[s.view], x, z, Recording))
    return list(dict.fromkeys(parts))


def _roots(parts: list[Any], s: Any) -> Iterator[Fraction]:
    """The real roots of the parts that are piecewise rational: exact if rational, else close."""
    for part, sign in itertools.product(parts, (1, -1)):
        branch = part.replace(sympy.Abs, lambda u, sign=sign: sign * u)
        polynomial = branch.as_numer_denom()[0].as_poly(s)
        if polynomial and polynomial.domain in (sympy.ZZ, sympy.QQ):
            for root in polynomial.real_roots() if polynomial.degree() <= _MAX_DEGREE else ():
                yield Fraction(str(root if root.is_Rational else root.evalf(14)))
