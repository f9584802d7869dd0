"""Statements 1 to 6: feature maps, K(x, z) = φ(x)·φ(z)."""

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
from verify.support import GAMMA, dot, equal, evaluate, features, points, vector

SQUARE = kn.Polynomial(2, coef0=0)


def assert_is_map(kernel, phi, dim):
    assert verify.feature_map(kernel, phi, dim)
    X = points(4, dim)
    assert_allclose(features(phi, X) @ features(phi, X).T, kernel(X), atol=1e-13)


@pytest.mark.parametrize(
    ("phi", "wrong"),
    [
        (
            lambda x: [x[0] ** 2, sqrt(2) * x[0] * x[1], x[1] ** 2],
            lambda x: [x[0] ** 2, x[0] * x[1], x[1] ** 2],
        ),
        (
            lambda x: [e / sqrt(2) for e in (x[0] ** 2 - x[1] ** 2, 2 * x[0] * x[1], dot(x, x))],
            lambda x: [e / sqrt(2) for e in (x[0] ** 2 + x[1] ** 2, 2 * x[0] * x[1], dot(x, x))],
        ),
        (
            lambda x: [x[0] ** 2, x[0] * x[1], x[0] * x[1], x[1] ** 2],
            lambda x: [x[0] ** 2, 2 * x[0] * x[1], x[1] ** 2],
        ),
    ],
)
def test_01_three_maps_of_the_squared_dot_product(phi, wrong):
    """(x·z)² has several maps. At (180, 70) and (160, 50), each gives 1,043,290,000.

    Covers: the plane.
    """
    assert_is_map(SQUARE, phi, 2)
    assert not verify.feature_map(SQUARE, wrong, 2)
    assert sympy.expand(dot(phi((180, 70)), phi((160, 50)))) == 1_043_290_000
    assert SQUARE([[180, 70]], [[160, 50]]) == 1_043_290_000


@pytest.mark.parametrize("dim", [2, 3, 4])
def test_02_all_ordered_products(dim):
    """(1, all xᵢ, all ordered products xᵢxⱼ) is a map of 1 + x·z + (x·z)².

    Covers: dimensions 2 to 4.
    """
    kernel = kn.Linear().polynomial([1, 1, 1])
    assert_is_map(kernel, lambda x: [1, *x, *(a * b for a in x for b in x)], dim)
    unordered = itertools.combinations_with_replacement
    assert not verify.feature_map(
        kernel, lambda x: [1, *x, *(a * b for a, b in unordered(x, 2))], dim
    )


def weighted_monomials(x, degree, gamma, c, orderings=factorial):
    terms = [sqrt(c), *(sqrt(gamma) * entry for entry in x)]
    return [
        sqrt(orderings(degree) / sympy.prod(orderings(choice.count(i)) for i in set(choice)))
        * sympy.prod(terms[i] for i in choice)
        for choice in itertools.combinations_with_replacement(range(len(terms)), degree)
    ]


@pytest.mark.parametrize("dim", [1, 2, 3])
@pytest.mark.parametrize("degree", [2, 3, 4])
def test_03_polynomial_kernel(dim, degree):
    """(c + γ x·z)^Q has the monomials of degree up to Q, weighted by roots of multinomial terms.

    Covers: all c ≥ 0 and γ > 0, in dimensions 1 to 3, for Q from 2 to 4.
    """
    x, z, c = vector("x", dim), vector("z", dim), sympy.Symbol("c", nonnegative=True)
    kernel = kn.Polynomial(degree, gamma=0.5, coef0=2)
    formula = written_out(kernel, x, z, gamma=GAMMA, coef0=c)
    assert equal(dot(*(weighted_monomials(r, degree, GAMMA, c) for r in (x, z))), formula)
    unweighted = (weighted_monomials(r, degree, GAMMA, c, lambda n: sympy.S.One) for r in (x, z))
    assert sympy.expand(dot(*unweighted) - formula) != 0

    def phi(x):
        return weighted_monomials(x, degree, sympy.S.Half, 2)

    assert_is_map(kernel, phi, dim)
    assert_allclose(kernel.feature_map(points(3, dim)), features(phi, points(3, dim)))


def test_04_gaussian_factorises():
    """exp(-γ‖x - z‖²) = exp(-γ x·x) exp(2γ x·z) exp(-γ z·z).

    Covers: all γ > 0, in dimension 3; the exponents agree coordinate by coordinate.
    """
    x, z = vector("x", 3), vector("z", 3)
    formula, ends = written_out(kn.RBF(), x, z, gamma=GAMMA), exp(-GAMMA * (x.dot(x) + z.dot(z)))
    assert equal(formula, ends * exp(2 * GAMMA * x.dot(z)))
    assert not equal(formula, ends * exp(-2 * GAMMA * x.dot(z)))


def gaussian_term(x, powers, gamma, base=2):
    terms = (
        sqrt((base * gamma) ** i / factorial(i)) * a**i for a, i in zip(x, powers, strict=True)
    )
    return exp(-gamma * dot(x, x)) * sympy.prod(terms)


@pytest.mark.parametrize("dim", [1, 2])
def test_04_gaussian_series(dim):
    """Its map is exp(-γ‖x‖²) √((2γ)^|a| / a!) xᵃ over the multi-indices a.

    Covers: the whole infinite series, for all γ > 0, in dimensions 1 and 2.
    """

    def series(base):
        return lambda x: Series(lambda *powers: gaussian_term(x, powers, GAMMA, base), indices=dim)

    assert verify.feature_map(kn.RBF(), series(2), dim, parameters={"gamma": GAMMA})
    assert not verify.feature_map(kn.RBF(), series(1), dim, parameters={"gamma": GAMMA})
    powers = [a for a in itertools.product(range(4), repeat=dim) if sum(a) <= 3]
    powers.sort(key=lambda a: (sum(a), -a[0]))
    X = points(3, dim)
    expected = features(lambda x: [gaussian_term(x, a, sympy.S.Half) for a in powers], X)
    assert_allclose(kn.RBF(0.5).feature_map(X, order=3), expected)


@pytest.mark.parametrize("order", [0, 1, 3])
def test_04_remainder_of_the_truncated_map(order):
    """Cut after the power N, the map errs by at most (2γab)^(N+1) / (N+1)!, at norms a and b.

    At t = 2γ x·z the error is exp(-γ(a² + b²)) t^(N+1) ∫₀¹ (1 - s)^N e^(st) ds / N!. There
    |t| ≤ 2γab, and exp(-γ(a² + b²)) exp(2γab) = exp(-γ(a - b)²) ≤ 1.

    Covers: every dimension and γ > 0, for N = 0, 1 and 3.
    """
    s, a, b = sympy.symbols("s a b", nonnegative=True)
    t = sympy.Symbol("t", real=True, nonzero=True)
    density = (1 - s) ** order / factorial(order)
    remainder = exp(t) - sum(t**n / factorial(n) for n in range(order + 1))
    assert equal(t ** (order + 1) * sympy.integrate(density * exp(s * t), (s, 0, 1)), remainder)
    assert sympy.factor(-GAMMA * (a**2 + b**2) + 2 * GAMMA * a * b).is_nonpositive
    bound = (2 * GAMMA * a * b) ** (order + 1) * sympy.integrate(density, (s, 0, 1))
    assert equal(bound, (2 * GAMMA * a * b) ** (order + 1) / factorial(order + 1))

    X = points(20, 3) / 3
    cut, norms = kn.RBF(0.5).feature_map(X, order), np.linalg.norm(X, axis=1)
    bounds = sympy.lambdify((GAMMA, a, b), bound)(0.5, norms[:, None], norms)
    assert 0.9 < (np.abs(kn.RBF(0.5)(X) - cut @ cut.T) / bounds).max() <= 1


@pytest.mark.parametrize(
    ("basis", "functions"),
    [
        (kn.MonomialBasis(2), ["1", "{}", "{}**2"]),
        (kn.GaussianBasis([0, 1], 2), ["exp(-{}**2 / 8)", "exp(-({} - 1)**2 / 8)"]),
        (kn.SigmoidBasis([0, 1], 2), ["1 / (1 + exp(-{} / 2))", "1 / (1 + exp((1 - {}) / 2))"]),
    ],
    ids=["monomial", "gaussian", "sigmoid"],
)
def test_05_basis_functions(basis, functions):
    """Basis functions φ₁…φₘ give the kernel Σ φᵢ(x)φᵢ(z).

    Covers: two or three monomials, Gaussian bumps and logistic sigmoids, on the line.
    """
    text = " + ".join(f"({f.format('x[0]')}) * ({f.format('z[0]')})" for f in functions)

    def phi(x):
        return [written_out(kn.Formula(f.format("x[0]")), x, x) for f in functions]

    assert_is_map(kn.Formula(text), phi, 1)
    assert not verify.feature_map(text, lambda x: phi(x)[1:], 1)
    X = points(4, 1)
    assert_allclose(basis(X), features(phi, X))
    assert_allclose(kn.Linear().compose(basis)(X), kn.Formula(text)(X))


def test_06_an_ellipse_becomes_a_line():
    """Under (x₁², x₂²), the ellipse w₁x₁² + w₂x₂² + b = 0 is a line.

    Covers: every axis-parallel ellipse about the origin, by its parametrisation.
    """
    w1, w2, r, angle = sympy.symbols("w1 w2 r angle", positive=True)
    on_ellipse = sympy.Matrix([r * sympy.cos(angle) / sqrt(w1), r * sympy.sin(angle) / sqrt(w2)])
    assert equal(dot((w1, w2), [entry**2 for entry in on_ellipse]), r**2)
    assert not equal(dot((w1, w2), on_ellipse), r**2)

    angles = np.linspace(0, 6, 8)
    values = [((w1, w2, r, angle), (1, 4, radius, a)) for radius in (1, 2) for a in angles]
    X, y = np.array([evaluate(on_ellipse, each) for each in values]), np.repeat([-1, 1], 8)
    model = kn.SVC(kernel=kn.Linear().compose(np.square), C=1e3, tol=1e-9).fit(X, y)
    assert_allclose(model.decision_function(X), y, atol=1e-6)


def test_06_xor():
    """No line separates XOR, as its four margins add up to 0. The degree-2 kernel does.

    Covers: every line, and the corners (±1, ±1).
    """
    corners = list(itertools.product([-1, 1], repeat=2))
    y, w, b, x = [p * q for p, q in corners], vector("w", 2), sympy.Symbol("b"), vector("x", 2)
    assert equal(dot(y, [dot(w, corner) + b for corner in corners]), 0)
    decision = dot(y, [written_out(kn.Polynomial(2), corner, x) for corner in corners]) / 8
    assert equal(decision, x[0] * x[1])

    assert kn.SVC(kernel=kn.Linear()).fit(corners, y).score(corners, y) < 1
    model, X = kn.SVC(kernel=kn.Polynomial(2), tol=1e-9).fit(corners, y), points(5, 2)
    assert_allclose(model.decision_function(X), features(lambda _: [decision], X)[:, 0], atol=1e-7)
