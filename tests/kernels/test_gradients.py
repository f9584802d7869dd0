"""Derivatives against differences in 90 digits, and the tiled sums against whole arrays."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import kernelnb as kn
from kernelnb import checks, extend
from kernelnb.engine.compiler.operations import OPERATIONS
from kernelnb.engine.gradients import rules
from kernelnb.kernels.hyperparameters import unshared
from kernelnb.kernels.search_space import SearchSpace
from kernelnb.testing import check_kernel
from tests.kernels import naive, precise

CENTERS = [[0.2, -0.5, 0.1], [0.6, 0.3, 0.9]]
EXTRA = [
    kn.RBF([1, 2, 3]) + kn.White(0.3),
    kn.Periodic([1, 2, 3], 0.9) * kn.Periodic(2, [1.1, 2.3, 3.1]),
    kn.RBF([1, 2]).compose(kn.GaussianBasis(CENTERS, 0.7)),
    kn.Chi2().compose(kn.SigmoidBasis(CENTERS, 0.7)).weighted(kn.GaussianBasis(CENTERS[:1])),
    kn.Linear().compose(kn.MonomialBasis()).compose(kn.SigmoidBasis([0.1, 0.5])).on([1]),
    (kn.Bilinear([[2, 1], [1, 1]]) + kn.Periodic(2, 3).on([1])).compose(kn.GaussianBasis(CENTERS)),
    (kn.HistogramIntersection() + kn.Laplacian(1, "l1")).compose(kn.GaussianBasis(CENTERS)),
    kn.Cosine().gaussian(0.5).compose(kn.GaussianBasis(CENTERS)),
    kn.Matern(2).gaussian(0.5) + kn.Bilinear(naive.MATRIX).gaussian(0.2),
    kn.Bilinear(naive.MATRIX + np.eye(3)).normalized().gaussian(0.2),
    kn.RBF([1, 2]).named("a").on([0, 1]) * kn.RBF([1, 2]).named("a").on([1, 2]),
    kn.Formula("exp(-g * norm(x - z)**p)", g=0.7, p=0.6),
    kn.Formula("sin(a*x[0]) * cos(b*z[1]) / cosh(a*norm(x, 1)) + sinh(b*dot(x,z))", a=0.7, b=-0.2),
    kn.Formula("max(a, dot(x,z)) * min(a, abs(a - norm(x-z))) + 2**(a*x[1]) + log(a)", a=0.3),
]
KERNELS = [case.kernel for case in naive.CATALOGUE if case.kernel.hyperparameters] + EXTRA
LEAVES = [naive.Case(k, None) for k in [case.kernel for case in naive.VALID] + EXTRA[:11]]


def assert_close(found, expected, tolerance=1e-11):
    assert_allclose(found, expected, rtol=0, atol=tolerance * max(np.abs(expected).max(), 1e-3))


def assert_matches_differences(kernel, X, Z, rng, tolerance=1e-11):
    kernel, found = unshared(kernel), kernel.gradient(X, Z)
    weights = rng.normal(size=(len(X), len(X if Z is None else Z)))
    summed = kernel.gradient(X, Z, weights)
    assert found.keys() == summed.keys() == kernel.hyperparameters.keys()
    for path, (value, *_) in kernel.hyperparameters.items():
        assert np.shape(summed[path]) == np.shape(value) == np.shape(kernel.get_params()[path])
        direction = rng.uniform(0.5, 1.5, np.shape(value))
        expected = precise.by_parameter(kernel, path, direction, X, Z)
        assert_close(np.tensordot(found[path], direction, direction.ndim), expected, tolerance)
        assert_close(summed[path], np.tensordot(weights, found[path]), tolerance)


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
def test_every_parameter(kernel, rng):
    X = naive.sample(rng, 4, kernel.domain)
    assert_matches_differences(kernel, X, None, rng)
    assert_matches_differences(kernel, X[:2], X[1:], rng)


@pytest.mark.parametrize("seed", range(24))
def test_random_tree(seed):
    rng = np.random.default_rng(seed)
    kernel = naive.random_tree(rng, 1 + seed % 3, LEAVES).kernel
    X = naive.sample(rng, 4, kernel.domain)
    assert_matches_differences(kernel, X, None if seed % 2 else X[1:3], rng, 1e-10)


@pytest.mark.parametrize(
    "kernel",
    [
        kn.RBF([1, 2, 3]),
        kn.Matern([1, 2, 3], 0.5),
        kn.Laplacian([1, 2, 3], "l1"),
        kn.Periodic([1, 2, 3], [0.7, 1.3, 2.9]),
        (2 * kn.Linear() + kn.RationalQuadratic([1, 2, 3])).gaussian(0.3),
    ],
    ids=repr,
)
def test_far_from_the_origin(kernel, rng):
    X = naive.sample(rng, 5) + np.array([1.7e9, -1e12, 0])
    X[2, 0] = -1e15  # a sentinel must cost the other rows no digits
    others = np.arange(5) != 2
    found = kernel.gradient(X)
    assert_matches_differences(kernel, X[others], None, rng)
    assert_matches_differences(kernel, X[others], X[3:], rng)
    for path, expected in kernel.gradient(X[others]).items():
        assert_close(found[path][others][:, others], expected)


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize(("length", "decay"), [(2, 0.5), ([1, 3], 1), ([2, 3], 1e-3)])
def test_subsequence_decay(length, decay, normalize, rng):
    words = ["".join(rng.choice(list("abc"), size)) for size in (6, 0, 1, 5, 7, 3, 4, 2, 6, 5)]
    kernel = kn.Subsequence(length, decay, normalize)
    assert_matches_differences(kernel, words[3:5], ["xaybc", *words], rng)
    assert_matches_differences(2 * kernel.gaussian(0.1), words[:4], None, rng)


@pytest.mark.parametrize("kernel", [*KERNELS[::3], *EXTRA, kn.Tanimoto()], ids=repr)
def test_by_the_input(kernel, rng):
    Z, X = rng.uniform(0.1, 1, (2, 3)), rng.uniform(0.1, 1, (3, 3))
    X[0] = Z[0]  # at a kink, central differences give the mean slope
    space, weights, direction = SearchSpace(kernel), rng.normal(size=(2, 3)), rng.normal(size=3)
    point = space.at(space.theta)
    z, x = point.bind(Z), point.bind(X)
    expected = precise.by_input(kernel, direction, Z, X)
    for each in weights, weights[0]:
        assert_close(point.input_gradient(z, x, each) @ direction, (expected * each).sum(axis=1))
    found = point.input_gradient_diagonal(z) @ direction
    assert_close(found, precise.by_input(kernel, direction, Z))


def test_a_contraction_needs_no_second_matrix(rng):
    kernel, X, W = 2 * kn.RBF([1] * 8) + kn.White(), rng.random((1000, 8)), np.ones((1000, 1000))
    kernel.gradient(X[:2], weights=W[:2, :2])
    tracemalloc.start()
    kernel.gradient(X, weights=W)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < W.nbytes / 10


def test_every_form_of_input(rng):
    X = sparse.random_array((40, 64), density=0.1, rng=rng).toarray().astype(np.float32)
    W, kernel = rng.integers(5, size=(40, 40)), kn.RBF([1] * 64) + kn.Polynomial() + kn.Periodic()
    expected = kernel.gradient(X.astype(float), weights=W.astype(float))
    for form in np.asarray, np.asfortranarray, np.ndarray.tolist, sparse.csc_array, pd.DataFrame:
        for path, found in kernel.gradient(form(X), weights=form(W)).items():
            assert_close(found, expected[path])


def test_strings_beside_numbers(rng):
    words = ["".join(rng.choice(list("abc"), 5)) for _ in range(40)]
    frame = pd.DataFrame({"word": words, "size": rng.random(40)})
    check_kernel(kn.Subsequence().on("word") * kn.RBF([2]).on("size") + kn.White(), frame)


def test_a_leaf_with_its_own_derivative(rng):
    series = [rng.normal(size=size) for size in rng.integers(1, 6, 12)]
    check_kernel(2 * kn.GlobalAlignment(1.5).gaussian() + kn.White(), series)


def test_noise_in_any_block(rng):
    kernel, X, rows = (kn.Linear() + kn.White(0.5)) ** 2, rng.random((9, 3)), [4, 1, 4, 7]
    gram, expected = kernel.bind(X), (X @ X.T + np.eye(9) / 2) ** 2
    assert_close(gram.square(rows), expected[rows][:, rows])
    assert_close(gram.block(None, rows), expected[:, rows])
    assert_close(gram.matvec(X[:, 0]), expected @ X[:, 0])


def test_every_operation_has_a_rule():
    assert OPERATIONS.keys() - rules.PARTIALS.keys() == {"exp_and_root"}  # made after lowering


@pytest.mark.parametrize(
    ("kernel", "arguments", "message"),
    [
        (kn.RBF(), {"weights": np.ones((2, 3))}, r"shape \(2, 2\)"),
        (kn.RBF(), {"weights": np.ones(2)}, r"shape \(2, 2\)"),
        (kn.RBF(), {"weights": []}, "shape"),
        (kn.RBF(), {"weights": [[1, np.nan], [0, 0]]}, "without NaN"),
        (kn.RBF(), {"Z": [[1, 2]]}, "columns"),
        (kn.RBF("scale"), {}, "gets its number from the data"),
        ((1e3 * kn.Linear()).exp(), {}, "overflow"),
        (kn.Linear().compose(np.sqrt).compose(kn.GaussianBasis([0])), {}, "through sqrt"),
    ],
)
def test_errors(kernel, arguments, message):
    with pytest.raises(ValueError, match=message):
        kernel.gradient([[0.0], [1.0]], **arguments)


@pytest.mark.parametrize(("farthest", "error"), [(100.3, 1.001), (9999.3, 1.01), (1e9, 1.3)])
def test_check_kernel_judges_a_period_on_far_rows(farthest, error):
    class Wrong(kn.Periodic):
        def gradient(self, *arguments):
            right = super().gradient(*arguments)
            return right | {"period": error * right["period"]}

    X = np.r_[np.linspace(-2, 2, 29), farthest][:, None]
    check_kernel(kn.Periodic(), X)
    with pytest.raises(AssertionError, match="gradient by period"):
        check_kernel(Wrong(), X)


def test_check_kernel_finds_a_wrong_gradient():
    class Cauchy(extend.VectorKernel):
        checks = {"width": checks.positive}

        def __init__(self, width=1.0):
            self.width = width

        @staticmethod
        def formula(view, width):
            return 1 / (1 + extend.SquaredDistance(view) / width)

    class Wrong(Cauchy):
        def gradient(self, *arguments):
            return {"width": 1.01 * super().gradient(*arguments)["width"]}

    check_kernel(Cauchy())
    for X in None, np.r_[np.linspace(-2, 2, 29), 1e9][:, None]:
        with pytest.raises(AssertionError, match="gradient by width"):
            check_kernel(Wrong(), X)
