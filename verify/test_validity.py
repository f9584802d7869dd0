"""Statements 7 to 10: what makes a kernel valid."""

import itertools

import numpy as np
import pytest
import sympy
from numpy.testing import assert_allclose
from sympy import exp, factorial, sqrt

import kernelnb as kn
from kernelnb import verify
from kernelnb.verify.coordinates import written_out
from kernelnb.verify.identities import Series
from verify.support import GAMMA, equal, evaluate, features, matrix, points, vector


def test_07_features_and_semidefinite_matrices():
    """If K = ΦΦᵀ then aᵀKa = ‖Φᵀa‖² ≥ 0. If K = VΛVᵀ with Λ ≥ 0, the rows of V√Λ are features.

    Covers: any size for the first part, and three points for the second.
    """
    n, m = sympy.symbols("n m", positive=True, integer=True)
    Phi, a = sympy.MatrixSymbol("Phi", n, m), sympy.MatrixSymbol("a", n, 1)
    assert (a.T * (Phi * Phi.T) * a - (Phi.T * a).T * (Phi.T * a)).doit().is_ZeroMatrix

    V, eigenvalues = matrix("v", 3, 3), sympy.symbols("lambda:3", nonnegative=True)
    spectrum = sympy.diag(*eigenvalues)
    rows = V * spectrum.applyfunc(sqrt)
    assert equal(rows * rows.T, V * spectrum * V.T)
    assert not equal(V * spectrum * (V * spectrum).T, V * spectrum * V.T)

    K = kn.RBF()(points(3, 2))
    values, vectors = np.linalg.eigh(K)
    expected = evaluate(rows, (eigenvalues, values), (V, vectors))[:, ::-1]
    assert_allclose(np.abs(kn.mercer_features(K)), np.abs(expected))


def test_07_signs_of_entries_decide_nothing():
    """Non-negative entries are neither necessary nor sufficient.

    Covers: one example each way, at the points -1 and 1.
    """
    rows = [[-1], [1]]
    for kernel, is_valid in ((kn.Linear(), True), (kn.Formula("norm(x - z)"), False)):
        K = sympy.Matrix([[written_out(kernel, x, z) for z in rows] for x in rows])
        assert (min(K) < 0) == K.is_positive_semidefinite == is_valid
        assert_allclose(kernel(rows), evaluate(K))
        assert bool(kn.check_gram(kernel(rows))) == is_valid


# Coordinates are free symbols, so these two stand for any kernels with two features each.
K1, K2 = kn.Linear().on([0, 1]), kn.Linear().on([2, 3])
ROOT = sympy.Matrix([[1, 2], [0, 3], [-1, 1], [2, 0]])


def products(first, second):
    return [a * b for a in first for b in second]


def squares(x):
    return [x[0] ** 2, sqrt(2) * x[0] * x[1], x[1] ** 2]


# The kernel, its map, and a wrong map.
RULES = {
    "scaling": (
        3 * K1,
        lambda x: [sqrt(3) * x[0], sqrt(3) * x[1]],
        lambda x: [3 * x[0], 3 * x[1]],
    ),
    "weighting": (
        K1.weighted(lambda X: X[:, 2]),
        lambda x: products([x[2]], x[:2]),
        lambda x: products([x[2] ** 2], x[:2]),
    ),
    "polynomial": (
        K1.polynomial([4, 9, 1]),
        lambda x: [2, *products([3], x[:2]), *products(x[:2], x[:2])],
        lambda x: [4, *products([9], x[:2]), *products(x[:2], x[:2])],
    ),
    "sum": (K1 + K2, lambda x: [*x[:2], *x[2:]], lambda x: [x[0] + x[2], x[1] + x[3]]),
    "product": (K1 * K2, lambda x: products(x[:2], x[2:]), lambda x: [x[0] * x[2], x[1] * x[3]]),
    "composition": (
        (kn.Linear() ** 2).compose(lambda X: X[:, :2] * X[:, 2:] + 1),
        lambda x: squares([x[0] * x[2] + 1, x[1] * x[3] + 1]),
        lambda x: squares([x[0] * x[2] - 1, x[1] * x[3] + 1]),
    ),
    "bilinear": (
        kn.Bilinear(np.array(ROOT * ROOT.T, float)),
        lambda x: list(ROOT.T * sympy.Matrix(x)),
        lambda x: list(ROOT * ROOT.T * sympy.Matrix(x)),
    ),
    "sum over parts": (
        K1**2 + kn.Linear().on([1, 2]),
        lambda x: [*squares(x[:2]), *x[1:3]],
        lambda x: [*squares(x[:2]), x[2]],
    ),
    "product over parts": (
        K1**2 * kn.Linear().on([1, 2]),
        lambda x: products(squares(x[:2]), x[1:3]),
        lambda x: products(squares(x[:2]), x[2:]),
    ),
}


@pytest.mark.parametrize("rule", RULES)
def test_08_closure_rules(rule):
    """Nine closure rules give kernels, each with a map built from its operands' maps.

    Covers: operands with two or three features, which may overlap, and the constants in `RULES`.
    """
    kernel, phi, wrong = RULES[rule]
    assert verify.feature_map(kernel, phi, 4)
    assert not verify.feature_map(kernel, wrong, 4)
    X = points(4, 4)
    expected, own = features(phi, X) @ features(phi, X).T, kernel.feature_map(X)
    assert_allclose(kernel(X), expected, atol=1e-13)
    assert_allclose(own @ own.T, expected, atol=1e-13)


def test_08_exponential():
    """The tenth: if K₁ has the map (u, v), then exp(K₁) has uⁱvʲ / √(i! j!).

    Covers: the whole infinite series, for any operand with two features.
    """

    def term(x, i, j):
        return x[0] ** i * x[1] ** j / sqrt(factorial(i) * factorial(j))

    def wrong(x, i, j):
        return x[0] ** i * x[1] ** j / sqrt(2**i * factorial(i) * factorial(j))

    assert verify.feature_map(K1.exp(), lambda x: Series(lambda i, j: term(x, i, j), 2), 2)
    assert not verify.feature_map(K1.exp(), lambda x: Series(lambda i, j: wrong(x, i, j), 2), 2)
    X, powers = points(3, 2), list(itertools.product(range(12), repeat=2))
    cut = features(lambda x: [term(x, i, j) for i, j in powers], X)
    assert_allclose(cut @ cut.T, K1.exp()(X), 1e-7)


def test_09_the_gaussian_follows_from_the_rules():
    """exp(-γ(K(x,x) + K(z,z) - 2K(x,z))) is exp(2γK) between the weights exp(-γK(x,x)).

    For the linear kernel, that is the Gaussian.

    Covers: all γ > 0, and any kernel with three features, for which the coordinates stand.
    """
    x, z = vector("x", 3), vector("z", 3)

    def by_the_rules(kernel, sign=-1):
        ends = [exp(sign * GAMMA * written_out(kernel, row, row)) for row in (x, z)]
        return ends[0] * written_out((1 * kernel).exp(), x, z, factor=2 * GAMMA) * ends[1]

    assert equal(by_the_rules(kn.Linear()), written_out(kn.RBF(), x, z, gamma=GAMMA))
    for kernel in (kn.Linear(), (kn.Linear() + 1) ** 2):
        formula, X = written_out(kernel.gaussian(), x, z, gamma=GAMMA), points(2, 3)
        assert equal(sympy.expand_log(sympy.log(by_the_rules(kernel) / formula)), 0)
        assert not equal(sympy.expand_log(sympy.log(by_the_rules(kernel, +1) / formula)), 0)
        value = evaluate(by_the_rules(kernel), (x, X[0]), (z, X[1]), (GAMMA, 0.3))
        assert_allclose(kernel.gaussian(0.3)(X)[0, 1], value)


def test_10_the_laplacian_is_a_mixture_of_gaussians():
    """exp(-γr) = ∫₀^∞ w(t) exp(-t r²) dt with w > 0, so exp(-γ‖x - z‖) is a kernel.

    Covers: every dimension, and all γ > 0.
    """
    t, squared_distance = sympy.symbols("t s", positive=True)
    weight = GAMMA / (2 * sqrt(sympy.pi)) * t ** sympy.Rational(-3, 2) * exp(-(GAMMA**2) / (4 * t))
    mixture = sympy.laplace_transform(weight, t, squared_distance, noconds=True)
    assert weight.is_positive
    assert equal(mixture, written_out(kn.Laplacian(), [sqrt(squared_distance)], [0], gamma=GAMMA))
    assert not equal(mixture, exp(-GAMMA * squared_distance))
    value = evaluate(mixture, (GAMMA, 0.3), (squared_distance, 25))
    assert_allclose(kn.Laplacian(0.3)([[3, 0]], [[0, 4]]), value)


def test_10_the_sigmoid_is_not_a_kernel():
    """At the points 1 and t, aᵀKa for a = (1, -1) tends to tanh(γ + c) - 1 < 0 as t grows.

    Covers: all γ > 0 and all c, on the line and so in every dimension.
    """
    t, c = sympy.Symbol("t", positive=True), sympy.Symbol("c", real=True)

    def k(a, b):
        return written_out(kn.Sigmoid(), [a], [b], gamma=GAMMA, coef0=c)

    terms = [k(1, 1), -2 * k(1, t), k(t, t)]
    limit = sum(sympy.limit(term.rewrite(exp), t, sympy.oo) for term in terms)
    negative = -2 / (1 + exp(2 * (GAMMA + c)))
    assert equal(limit, negative)
    assert negative.is_negative
    a, K = np.array([1, -1]), kn.Sigmoid(0.5, 0.2)([[1], [100]])
    assert_allclose(a @ K @ a, evaluate(limit, (GAMMA, 0.5), (c, 0.2)))
