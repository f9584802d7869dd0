"""Statements 11 and 12: the reproducing kernel Hilbert space.

A function is its coefficients over a shared list of points, with 0 at those that it does not use.
"""

import itertools

import sympy
from numpy.testing import assert_allclose

import kernelnb as kn
from verify.support import equal, evaluate, matrix, points, symmetric, vector

K, PHI = symmetric("k", 3), matrix("phi", 3, 3)
a, b, c = (vector(name, 3) for name in "abc")
KERNEL, X, (A, B) = kn.Matern(), points(3, 2), points(2, 3, seed=1)


def inner(f, g, gram=K):
    return sum(f[i] * g[j] * gram[i, j] for i in range(3) for j in range(3))


def on_the_data(expression):
    return evaluate(expression, (K, KERNEL(X)), (a, A), (b, B))


def test_11_the_inner_product():
    """⟨f, g⟩ = ΣΣ aᵢbⱼK(xᵢ, xⱼ) is bilinear and symmetric, and ⟨f, f⟩ = ‖Σ aᵢφ(xᵢ)‖² ≥ 0.

    It is 0 only if that vector w is, and then f = w·φ is 0 everywhere.

    Covers: any kernel, on three points.
    """
    s, t = sympy.symbols("s t")
    assert equal(inner(s * a + t * b, c), s * inner(a, c) + t * inner(b, c))
    assert equal(inner(a, b), inner(b, a))
    assert not equal(inner(a, b, PHI), inner(b, a, PHI))  # a matrix that is not symmetric
    w, anywhere = PHI.T * a, vector("u", 3)
    assert equal(inner(a, a, PHI * PHI.T), w.dot(w))
    assert equal(a.dot(PHI * anywhere), w.dot(anywhere))

    f, g = kn.RKHSFunction(KERNEL, X, A), kn.RKHSFunction(KERNEL, X, B)
    assert_allclose((2 * f - g).inner(g), on_the_data(inner(2 * a - b, b)))
    assert_allclose(f.norm() ** 2, on_the_data(inner(a, a)))


def test_12_reproduction():
    """⟨K(·, x), f⟩ = f(x), and ⟨K(·, x), K(·, z)⟩ = K(x, z).

    Covers: any kernel, on three points.
    """
    at_x, at_z = sympy.eye(3)[:, 0], sympy.eye(3)[:, 1]
    assert equal(inner(at_x, a), (K * a)[0])
    assert not equal(inner(at_x, a), a[0])
    assert equal(inner(at_x, at_z), K[0, 1])

    f, section = kn.RKHSFunction(KERNEL, X, A), kn.RKHSFunction(KERNEL, X[:1], [1])
    assert_allclose([section.inner(f), f(X)[0]], on_the_data(inner(at_x, a)))


def test_12_inequalities():
    """⟨f, f⟩⟨g, g⟩ - ⟨f, g⟩² is a sum of squares. At g = K(·, x), f(x)² ≤ K(x, x)⟨f, f⟩.

    So (‖f‖ + ‖g‖)² - ‖f + g‖² = 2(‖f‖‖g‖ - ⟨f, g⟩) is not negative either.

    Covers: any kernel, on three points, whose features span at most three dimensions.
    """
    gap = inner(a, a) * inner(b, b) - inner(a, b) ** 2
    # By statement 11, inner products are dot products of weight vectors.
    u, w = vector("u", 3), vector("w", 3)
    assert equal(inner(a, b, PHI * PHI.T), (PHI.T * a).dot(PHI.T * b))
    for sign in (-1, +1):
        pairs = itertools.combinations(range(3), 2)
        squares = sum((u[i] * w[j] + sign * u[j] * w[i]) ** 2 for i, j in pairs)
        assert equal(u.dot(u) * w.dot(w) - u.dot(w) ** 2, squares) == (sign == -1)
    norm_f, norm_g = sympy.sqrt(inner(a, a)), sympy.sqrt(inner(b, b))
    slack = (norm_f + norm_g) ** 2 - inner(a + b, a + b)
    assert equal(slack, 2 * (norm_f * norm_g - inner(a, b)))

    f, g = kn.RKHSFunction(KERNEL, X, A), kn.RKHSFunction(KERNEL, X, B)
    assert_allclose((f.norm() * g.norm()) ** 2 - f.inner(g) ** 2, on_the_data(gap))
    assert_allclose((f.norm() + g.norm()) ** 2 - (f + g).norm() ** 2, on_the_data(slack))
    assert (f(points(50, 2)) ** 2 <= KERNEL.diag(points(50, 2)) * f.norm() ** 2).all()
