import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import kernelnb as kn
from kernelnb import RBF, Formula, Linear, Polynomial
from tests.kernels import naive

X, Z = (naive.sample(np.random.default_rng(seed), 8) for seed in range(2))


def assert_maps(kernel, expected, order=None, tolerance=1e-11):
    """Maps made in separate calls, and from either format, have the same columns."""
    left, names = kernel.feature_map(X, order, return_names=True)
    right = kernel.feature_map(sparse.csr_array(Z), order)
    assert type(left) is type(right) is np.ndarray
    assert len(names) == left.shape[1]
    assert_allclose(left @ right.T, expected, tolerance, tolerance, err_msg=repr(kernel))


@pytest.mark.parametrize("case", naive.FINITE, ids=repr)
def test_finite_maps_are_exact(case):
    assert_maps(case.kernel, case.matrix(X, Z))


@pytest.mark.parametrize("seed", range(60))
def test_maps_follow_the_closure_rules(seed):
    case = naive.random_tree(np.random.default_rng(seed), 1 + seed % 3, naive.FINITE, finite=True)
    assert_maps(case.kernel, case.matrix(X, Z))


@pytest.mark.parametrize(
    ("text", "width"),
    [
        ("(1 + dot(x, z))^3", 20),
        ("(dot(x, z) - 1)^2 + 2*dot(x, z)", 7),
        ("dot(x, z)^2 - dot(x, x)*dot(z, z)/3", 5),
        ("dot(x, x) + dot(z, z) - norm(x-z)^2", 3),
        ("2*x[0]*z[0] + 2*x[1]*z[1] - x[0]*z[1] - x[1]*z[0]", 2),
        ("1e12*x[0]*z[0] + 1e-12*(x[1]*z[1] + 1 - x[1] - z[1])", 2),
        ("dot(x, z) / ((1 + norm(x, 1)) * (1 + norm(z, 1)))", 3),
        ("exp(x[0] + z[0])", 1),
        ("cosh(x[0] + z[0]) + cos(999 * pi * (z[1] - x[1]))", 4),
        ("(1 - sin(x[0]) - sin(z[0]) + sin(x[0]) * sin(z[0])) / 3", 1),
        ("sin(x[0] + z[0]) + 2 * cos(x[0] - z[0])", 2),
        ("cos(2*(x[0] - z[0])) + 1", 3),
        ("x[0]*z[0] - z[0]*x[0]", 0),
    ],
)
def test_formulas_with_finite_maps(text, width):
    kernel = Formula(text)
    assert_maps(kernel, kernel(X, Z))
    assert kernel.feature_map(X).shape[1] == width


def test_powers_list_each_monomial_once():
    features, names = Polynomial(2).feature_map([[2, 3]], return_names=True)
    root = math.sqrt(2)
    assert names == ["1", "x0", "x1", "x0^2", "x0 x1", "x1^2"]
    assert_allclose(features, [[1, 2 * root, 3 * root, 4, 6 * root, 9]])
    assert Polynomial(5, coef0=0).feature_map(np.ones((1, 10))).shape == (1, math.comb(14, 5))


def test_a_high_degree_does_not_overflow_in_its_coefficients():
    features = Polynomial(1000, 0.5, 0.5).feature_map([[1.0]])
    assert_allclose(features @ features.T, 1)


def test_names_follow_the_frame():
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    kernel = Linear().on(["c", "a"]) * Linear().on("b") + Linear().compose(np.tanh).on(0)
    assert kernel.feature_map(frame, return_names=True)[1] == ["c b", "a b", "tanh[0]"]


@pytest.mark.parametrize("order", [0, 1, 4])
def test_series_are_cut_after_the_order(order):
    def cut(K):
        return sum(K**n / math.factorial(n) for n in range(order + 1))

    assert_maps((Linear() + 0.5).exp(), cut(X @ Z.T + 0.5), order)
    weights = np.outer(*(np.exp(-0.3 * (rows**2).sum(axis=1)) for rows in (X, Z)))
    assert_maps(RBF(0.3), weights * cut(0.6 * X @ Z.T), order)
    assert RBF(0.3).feature_map(X, order).shape[1] == math.comb(3 + order, order)


@pytest.mark.parametrize(
    "kernel",
    [
        RBF(naive.SCALES / 10),
        kn.Matern(2, math.inf) + Linear(),
        Formula("exp(-g * norm(x-z)^2)", g=0.2),
        Formula("1.5 ^ dot(x, z)"),
        (0.3 * Linear() + 1000).gaussian(),
        (0.5 * Linear()).exp().normalized(),
        kn.Periodic(3).on(0),
    ],
    ids=repr,
)
def test_series_converge(kernel):
    assert_maps(kernel, kernel(X, Z), order=16, tolerance=1e-9)


@pytest.mark.parametrize(
    ("kernel", "order", "reason"),
    [
        (RBF() + Linear(), None, "Pass order="),
        (RBF(), -1, "order"),
        (RBF(), 1.5, "order"),
        (kn.Matern(), 3, "Nystroem"),
        (kn.Tanimoto(), 3, "Nystroem"),
        (kn.Sigmoid(), 3, "not a finite sum"),
        (Formula("exp(-dot(x, z))"), 3, "not a finite sum"),
        (Formula("cos(dot(x, z))"), 3, "not a finite sum"),
        (Polynomial(2, coef0=-1), None, "not positive semidefinite"),
        (Formula("x[0] * z[1]"), None, "not symmetric"),
        (Formula("(dot(x, z) - 1)^900 + sqrt(-1)"), None, "undefined"),
        (Formula("x[0] * z[0] / (x[0] * z[0])"), None, "undefined"),
    ],
    ids=repr,
)
def test_a_missing_map_is_explained(kernel, order, reason):
    with pytest.raises(ValueError, match=reason):
        kernel.feature_map(X, order)


@pytest.mark.parametrize(
    "kernel", [Polynomial(20), (Polynomial(2) ** 1000) ** 1000, RBF()], ids=repr
)
def test_too_large_a_map_is_refused(kernel):
    with pytest.raises(MemoryError, match="features needs"):
        kernel.feature_map(np.ones((10, 100)), order=20)


def test_the_map_does_not_share_the_users_memory():
    features = Linear().feature_map(X)
    assert_array_equal(features, X)
    assert not np.shares_memory(features, X)


@pytest.mark.parametrize(
    "build",
    [
        lambda: kn.Subsequence(2).on("title"),
        lambda: 2 * kn.Spectrum(2, normalize=False).on("title") + Linear().on("size"),
        lambda: (kn.Spectrum(1).on("title") * kn.Subset().on("tags")).normalized(),
        lambda: kn.Spectrum(9).on("title") + 1,
    ],
)
def test_string_and_set_kernels_take_part(build):
    frame = pd.DataFrame(
        {"title": ["car", "cat", "a"], "tags": [{1}, {1, 2}, set()], "size": [1.0, 2.0, 3.0]}
    )
    features, names = build().feature_map(frame, return_names=True)
    assert len(names) == features.shape[1]
    assert_allclose(naive.as_array(features @ features.T), build()(frame), atol=1e-14)
