"""Kernels beside their definitions in 150-digit arithmetic, whose exponents never underflow."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import mpmath
import numpy as np

import kernelnb as kn

precise = mpmath.mp.clone()
precise.dps = 150
MATRIX = np.array([[2, 1, 0, 0], [1, 2, 0.5, 0], [0, 0.5, 1, 0], [0, 0, 0, 3]])


class Case(NamedTuple):
    """`pair(x, z)` takes two lists. It gets one list twice only for a row's own k(x, x)."""

    kernel: kn.Kernel
    pair: Callable

    def __repr__(self):
        return repr(self.kernel)

    def values(self, X, Z):
        Z = rows_of(Z)
        return np.array([[self.pair(x, z) for z in Z] for x in rows_of(X)])

    def squares(self, X, Z):
        """Squared distances in feature space."""
        left, right = (np.array([self.pair(x, x) for x in rows_of(each)]) for each in (X, Z))
        return left[:, None] + right - 2 * self.values(X, Z)


def rows_of(X):
    return [[precise.mpf(value) for value in row] for row in X.tolist()]


dot = precise.fdot


def gap(x, z):
    return precise.fsum((a - b) ** 2 for a, b in zip(x, z, strict=True))


def rbf(x, z, gamma=1):
    return precise.exp(-gamma * gap(x, z))


def matern(x, z, nu=1.5):
    s = precise.sqrt(2 * nu * gap(x, z))
    return (1 + s + (s * s / 3 if nu == 2.5 else 0)) * precise.exp(-s)


def bilinear(x, z):
    return dot(x, [dot(row, z) for row in MATRIX.tolist()])


def ratio(x, z, top, bottom, own):
    """A normalised kernel's value. A row without features has the value `own` with itself."""
    return top / bottom if bottom else precise.mpf(own if x is z else 0)


def cosine(x, z, own=1):
    return ratio(x, z, dot(x, z), precise.sqrt(dot(x, x) * dot(z, z)), own)


def tanimoto(x, z, own=1):
    return ratio(x, z, dot(x, z), gap(x, z) + dot(x, z), own)


LINEAR = [
    Case(kn.Linear(), dot),
    Case(2 * kn.Linear() + 1e9, lambda x, z: 2 * dot(x, z) + 1e9),
    Case(kn.Polynomial(1, 0.5, 3), lambda x, z: dot(x, z) / 2 + 3),
    Case(kn.Bilinear(MATRIX) / 4, lambda x, z: bilinear(x, z) / 4),
    Case(
        (kn.Linear().on([0, 1]).named("head") + 3 * kn.Linear().on([2, 3])) * kn.Constant(2),
        lambda x, z: 2 * dot(x[:2], z[:2]) + 6 * dot(x[2:], z[2:]),
    ),
]
MIXED = [
    Case(kn.Linear().on([0]) + kn.RBF().on([1, 2]), lambda x, z: x[0] * z[0] + rbf(x[1:3], z[1:3])),
    Case(2 * (kn.Linear() + kn.RBF(0.5)), lambda x, z: 2 * (dot(x, z) + rbf(x, z, 0.5))),
]
POLYNOMIAL = [
    Case(kn.Polynomial(2), lambda x, z: (dot(x, z) + 1) ** 2),
    Case(kn.Polynomial(3, 0.25, 0), lambda x, z: (dot(x, z) / 4) ** 3),
]


def cubic(x, z):
    return 1 + 2 * dot(x, z) + dot(x, z) ** 3


PRODUCTS = [
    Case(kn.Polynomial(2) * kn.Linear(), lambda x, z: (dot(x, z) + 1) ** 2 * dot(x, z)),
    Case(
        kn.Linear().on([0]) * kn.Linear().on([1, 2]), lambda x, z: x[0] * z[0] * dot(x[1:3], z[1:3])
    ),
    Case(kn.Cosine() * kn.Linear(), lambda x, z: cosine(x, z) * dot(x, z)),
    Case(kn.RBF(1e-20).weighted(lambda X: X[:, 0]), lambda x, z: x[0] * z[0] * rbf(x, z, 1e-20)),
    Case(kn.Formula("dot(x, z) + x[0] * z[0]"), lambda x, z: dot(x, z) + x[0] * z[0]),
    Case((1e-19 * kn.Linear()).exp(), lambda x, z: precise.exp(1e-19 * dot(x, z))),
    Case(
        kn.Linear().polynomial([1, 2, 0, 1]).normalized(),
        lambda x, z: cubic(x, z) / precise.sqrt(cubic(x, x) * cubic(z, z)),
    ),
    Case((kn.Linear() * kn.Linear()).normalized(), lambda x, z: cosine(x, z) ** 2),
]
ANGULAR = [
    Case(kn.Cosine(), cosine),
    Case(kn.Tanimoto(), tanimoto),
    Case(kn.Polynomial(2).normalized(), lambda x, z, own=1: cosine([*x, 1], [*z, 1]) ** 2),
]
NEARLY_FLAT = [
    Case(kn.RBF(1e-20), functools.partial(rbf, gamma=1e-20)),
    Case(3 * kn.Matern(1e10), lambda x, z: 3 * matern(*([a / 1e10 for a in r] for r in (x, z)))),
]
