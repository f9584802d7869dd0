"""`feature_map`: proving that φ(x)·φ(z) is a given kernel."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import sympy

from kernelnb import checks
from kernelnb.aliases import DomainName
from kernelnb.kernels.base import Kernel
from kernelnb.verify.budget import Fault, Interrupted, call
from kernelnb.verify.coordinates import Writer, exact
from kernelnb.verify.domains import Domain
from kernelnb.verify.reading import subject
from kernelnb.verify.residuals import Feature, residual
from kernelnb.verify.trust import Opaque, trusted_trace


@dataclass(frozen=True)
class Series:
    """Infinitely many features, for `feature_map`.

    Parameters
    ----------
    term : callable
        Gives the feature `term(i)` for a symbol i that stands for 0, 1, 2 and so on.
    indices : int, default=1
        How many indices `term` takes: with two, it is `term(i, j)`.

    Examples
    --------
    >>> import sympy
    >>> from kernelnb import verify
    >>> def phi(x):
    ...     return verify.Series(lambda i: x[0] ** i / sympy.sqrt(sympy.factorial(i)))
    >>> verify.feature_map("exp(dot(x, z))", phi, dim=1)
    Proved for real vectors of dimension 1: φ(x)·φ(z) = k(x, z).
    """

    term: Callable[..., Any]
    indices: int = 1


@dataclass(frozen=True)
class Identity:
    """Truthy only if φ(x)·φ(z) = k(x, z) was proved, wherever neither side meets 1/0 or log 0.

    `residual` is the left side less the right, in the symbols x0, x1, … and z0, z1, …; it is None
    if it could not be found. `reason` says what stands in the way of a proof.
    """

    residual: sympy.Expr | None
    reason: str
    scope: str

    def __bool__(self) -> bool:
        return not self.reason

    def __str__(self) -> str:
        if self.reason:
            return f"Not proved {self.scope}: {self.reason}."
        return f"Proved {self.scope}: φ(x)·φ(z) = k(x, z)."

    __repr__ = __str__


def feature_map(
    kernel_or_text: Kernel | str,
    phi: Callable[[Sequence[sympy.Symbol]], Any],
    dim: int,
    domain: DomainName | None = None,
    *,
    parameters: Mapping[str, Any] | None = None,
    budget: float = 10.0,
) -> Identity:
    """Prove that φ(x)·φ(z) is the kernel in dimension `dim`, or give the residual.

    Parameters
    ----------
    kernel_or_text : Kernel or str
        A kernel, or the text of a `Formula`.
    phi : callable
        Takes a tuple of symbols and returns a list of real expressions, any of which may be a
        `Series`. A float is the rational that it prints as, so write `sympy.sqrt(2)`, not `2**0.5`.
    dim : int
        The number of columns.
    domain : "real", "nonnegative" or None, default=None
        As in `prove`.
    parameters : dict or None, default=None
        Symbols to replace some of the kernel's numbers, by name, so as to cover all their values.
    budget : float, default=10.0
        The most seconds to spend on summing and simplifying.

    Returns
    -------
    Identity
        Truthy only if the identity was proved. Otherwise its `reason` says what stands in the way,
        and its `residual` is φ(x)·φ(z) - k(x, z), if that could be found.

    Examples
    --------
    >>> import sympy
    >>> from kernelnb import verify
    >>> square = "(1 + dot(x, z))**2"
    >>> verify.feature_map(square, lambda x: [1, sympy.sqrt(2) * x[0], x[0] ** 2], dim=1)
    Proved for real vectors of dimension 1: φ(x)·φ(z) = k(x, z).
    >>> verify.feature_map(square, lambda x: [1, x[0], x[0] ** 2], dim=1).residual
    -x0*z0
    """
    is_own = domain is None
    kernel, domain = subject(kernel_or_text, domain, "feature_map")
    dim, budget = checks.whole(1)("dim", dim), checks.positive("budget", budget)
    if domain != "nonnegative" == kernel.domain:
        raise ValueError(f"{kernel!r} is defined on non-negative vectors only.")
    scope = f"for {domain} vectors of dimension {dim}"
    try:
        signs = Domain(trusted_trace(kernel), domain, is_own)
    except Opaque as part:
        return Identity(None, f"there is no formula for {part}", scope)
    if columns := " and ".join(signs.describe()):
        scope = f"for vectors of dimension {dim} whose columns {columns} are {domain}"
    facts = [{"nonnegative" if it else "real": True} for it in signs.restricted(range(dim), dim)]
    x, z = (tuple(sympy.Symbol(f"{r}{n}", **it) for n, it in enumerate(facts)) for r in "xz")
    written = Writer(kernel, x, z, parameters or {})
    features = _features(checks.function("phi", phi)(x), dict(zip(x, z, strict=True)))
    try:
        difference, reason = call(budget, residual, written.value, features)
    except Fault:
        raise
    except Interrupted as interruption:
        difference, reason = None, str(interruption)
    if written.doubts and not reason:
        reason = (
            f"the kernel takes a root or logarithm of {written.doubts[0]}, which may be negative"
        )
    if written.misjudged and not reason:
        reason = f"the constant {written.misjudged[0]} cannot be evaluated reliably"
    if written.miswritten and not reason:
        reason = f"SymPy's form of {written.miswritten[0]} has other values"
    return Identity(difference, reason, scope)


def _features(output: Any, to_z: dict[sympy.Symbol, sympy.Symbol]) -> list[Feature]:
    """φ(z) comes by substitution, so that it is the same map even if `phi` keeps state."""
    entries = [output] if isinstance(output, Series) else output
    if not (np.iterable(entries) or isinstance(entries, sympy.MatrixBase)):
        raise TypeError(f"phi must return a list of expressions, or a Series; got {output!r}.")
    features = []
    for entry in entries:
        indices: tuple[sympy.Symbol, ...] = ()
        if isinstance(entry, Series):
            count = checks.whole(1)("A Series' indices", entry.indices)
            indices = sympy.symbols(f"i:{count}", cls=sympy.Dummy, integer=True, nonnegative=True)
            entry = entry.term(*indices)
        at_x = exact(entry)
        if stray := at_x.free_symbols & set(to_z.values()):
            raise ValueError(f"phi's features must depend on its own argument, not on {stray}.")
        features.append((at_x, at_x.xreplace(to_z), indices))
    return features
