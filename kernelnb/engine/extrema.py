"""The greatest and the least of some expressions.

SymPy's own `Max` and `Min` simplify nested calls, and in version 1.14 can drop a term that matters.
These drop an argument only if a sibling is shown to outdo it everywhere.
"""

from __future__ import annotations

from typing import Any

import sympy


class Extremum(sympy.Function):
    """`sign` is 1 for the greatest argument, and -1 for the least."""

    sign: int

    @classmethod
    def eval(cls, *arguments: Any) -> Any:
        flat = {part for each in arguments for part in (each.args if type(each) is cls else [each])}
        kept = list(sympy.ordered(flat))
        for part in tuple(kept):
            if any(other is not part and cls._outdoes(other, part) for other in kept):
                kept.remove(part)
        if len(kept) == 1:
            return kept[0]
        return None if tuple(kept) == arguments else cls(*kept, evaluate=False)

    @classmethod
    def _outdoes(cls, a: Any, b: Any) -> bool:
        gap = cls.sign * (a - b)
        return bool(gap.is_nonnegative or sympy.factor_terms(gap).is_nonnegative)

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        others = list(self.args)
        return sympy.Heaviside(self.sign * (others.pop(argindex - 1) - self.func(*others)))

    def _eval_evalf(self, prec: int) -> Any:
        values = [part._eval_evalf(prec) for part in self.args]
        if not all(value is not None and value.is_comparable for value in values):
            return None
        return max(values, key=lambda value: self.sign * value)

    def _eval_is_real(self) -> bool | None:
        return all(part.is_real for part in self.args) or None

    def _has_sign(self, sign: int, fact: str) -> bool | None:
        """One argument carries the extremum to its own side of 0. The other side takes them all."""
        enough = any if sign == self.sign else all
        return (self._eval_is_real() and enough(getattr(part, fact) for part in self.args)) or None

    def _eval_is_extended_positive(self) -> bool | None:
        return self._has_sign(1, "is_positive")

    def _eval_is_extended_nonnegative(self) -> bool | None:
        return self._has_sign(1, "is_nonnegative")

    def _eval_is_extended_negative(self) -> bool | None:
        return self._has_sign(-1, "is_negative")

    def _eval_is_extended_nonpositive(self) -> bool | None:
        return self._has_sign(-1, "is_nonpositive")


class Max(Extremum):
    """The greatest of some expressions. Use it in place of SymPy's, which can drop a term.

    Parameters
    ----------
    *arguments : sympy.Expr or float
        The expressions to compare.

    Examples
    --------
    >>> from kernelnb import extend
    >>> class Mine(extend.VectorKernel):
    ...     @staticmethod
    ...     def formula(view):
    ...         return extend.Max(0, 1 - extend.L1Distance(view) / 4)
    >>> Mine()([[1, 2]], [[3, 1]])
    array([[0.25]])
    """

    sign = 1


class Min(Extremum):
    """The least of some expressions. Use it in place of SymPy's, which can drop a term.

    Parameters
    ----------
    *arguments : sympy.Expr or float
        The expressions to compare.

    Examples
    --------
    >>> from kernelnb import extend
    >>> class Mine(extend.VectorKernel):
    ...     @staticmethod
    ...     def formula(view):
    ...         return extend.Min(4, extend.Dot(view))
    >>> Mine()([[1, 2]], [[3, 1]])
    array([[4.]])
    """

    sign = -1


# What stands for SymPy's own, where a user's expression has them.
REPLACEMENTS = {sympy.Max: Max, sympy.Min: Min}
