"""Special functions, choices and folds, against the same text run by Python in mpmath."""

import ast

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.gaussian_process import kernels as gp

import kernelnb as kn
from kernelnb.exceptions import KernelOverflowError

COSINE = "(dot(x, z) / (norm(x) * norm(z)))"
OFFSET_COSINE = "((b + dot(x, z)) / sqrt((b + dot(x, x)) * (b + dot(z, z))))"
TANGENT = (
    "sqrt((b + dot(x, x)) * (b + dot(z, z))) * (sqrt(1 - {0}**2) + 2 * (pi - acos({0})) * {0})"
)
WILLIAMS = "2 * (1 + b*dot(x, z)) / sqrt((1 + 2 * (1 + b*dot(x, x))) * (3 + 2*b*dot(z, z)))"
PADDED = "(2*b * dot(x, z) / sqrt(1 + 2*b * dot(x, x)) / sqrt(1 + 2*b * norm(z)**2))"
LOW = "min(x, z)"
SPLINE = f"prod(1 + x*z*(1 + {LOW}) - (x + z) / 2 * {LOW}**2 + c * {LOW}**3)"
KERNELS = {
    "arc-cosine": kn.Formula(f"1 - acos({COSINE}) / (a * pi)", a=1),
    "neural tangent": kn.Formula(TANGENT.format(OFFSET_COSINE), b=0.7),
    "arc-sine": kn.Formula(f"asin({WILLIAMS})", b=30),
    "ANOVA": kn.Formula("sum(exp(-g * (x - z)**2))**2", g=0.8),
    "spline": kn.Formula(SPLINE, c=1 / 3),
    "Whittle": kn.Formula(
        "where(norm(x - z) == 0, 2**(v - 1) * gamma(v), "
        "(norm(x - z) / s)**v * besselk(v, norm(x - z) / s))",
        v=1.2,
        s=0.9,
    ),
    "Jensen-Shannon": kn.Formula("sum(xlogy(x + z, a * (x + z)) - xlogy(x, x) - xlogy(z, z))", a=1),
    "compact": kn.Formula("prod(where(abs(x - z) < w, (1 - abs(x - z) / w)**1.5, 0))", w=0.61),
    "waves": kn.Formula(
        "besselj(1, a * norm(x - z)) + sinc(a * (x[0] - z[0])) + besselj(v, 1 + 9 * dot(x, z))",
        a=7,
        v=0.4,
    ),
    "inverses": kn.Formula(
        "asin(a * x[0] * z[1]) + atan(3 * a * dot(x, z)) "
        "+ erf(a * (x[2] - 3 * z[0])) + gamma(a - 4 * x[0] * z[1])",
        a=0.9,
    ),
    "built-in terms": kn.Formula(
        "sum(a * (x - z)**2) + sum(abs(z - x)) * sum(x * z) "
        "+ sum(min(x, z)) / sum(a) + sum((x + z)**2)",
        a=2,
    ),
    "chi-squared": kn.Formula("sum(where(x + z == 0, 0, a * (x - z)**2 / (x + z)))", a=2),
    "uneven": kn.Formula(
        "sum(sin(x - a * z + 1)) * prod(1.01 + x[1:]) "
        "+ sum(erf(x * z**2)) + prod(erf(x * z**2) + 1)",
        a=2,
    ),
}


def exactly(kernel, x, z, **changes):
    """The tests' own formulas are Python too, once branches and folds are made lazy."""

    class Lazy(ast.NodeTransformer):
        def visit_Call(self, node):
            self.generic_visit(node)
            if node.func.id == "where":
                return ast.IfExp(*node.args)
            if node.func.id in ("sum", "prod"):
                text = ast.unparse(node.args[0])
                part = "[1:]" * ("[1:]" in text)
                each = f"({text.replace('[1:]', '')} for x, z in zip(x{part}, z{part}))"
                return ast.parse(f"f{node.func.id}({each})", mode="eval").body
            return node

    x, z = (np.array([mpmath.mpmathify(each) for each in row.tolist()]) for row in (x, z))
    names = vars(mpmath) | kernel.parameters | changes | {"x": x, "z": z, "dot": np.dot}
    names |= {"xlogy": lambda a, b: a and a * mpmath.log(b), "norm": lambda a: mpmath.sqrt(a @ a)}
    names["sum"], names["__builtins__"] = None, {"abs": abs, "min": min, "max": max, "zip": zip}
    return mpmath.re(eval(ast.unparse(Lazy().visit(ast.parse(kernel.text))), names))


def matrix(function, X, Z):
    with mpmath.workdps(70):
        return np.array([[float(function(x, z)) for z in Z] for x in X])


def assert_matches(found, kernel, X, Z, roundings=50):
    expected = matrix(lambda x, z: exactly(kernel, x, z), X, Z)
    tolerance = roundings * np.finfo(found.dtype).eps
    assert_allclose(found, expected, rtol=0, atol=tolerance * abs(expected).max())


WIDE = np.geomspace(1e-7, 900.3, 31)
BOTH_SIGNS = np.r_[WIDE, -WIDE, np.linspace(-6.05, 6.05, 24)]
UNIT = np.r_[np.linspace(-1, 1, 21), 1 - WIDE / 1e3, WIDE / 1e3]
FUNCTIONS = [
    *((f"{name}(t)", UNIT, 4) for name in ("asin", "acos")),
    *((f"{name}(t)", np.r_[0, BOTH_SIGNS, 1e30], 4) for name in ("atan", "erf", "sinc")),
    ("gamma(t)", np.r_[BOTH_SIGNS, 34.5, 170.2, -160.3], 8),
    *((f"besselk({order}, t)", np.r_[WIDE, 1e-30, 1e-300], 250) for order in (0, 0.3, -2.5)),
    *((f"besselk({order}, t)", WIDE * 3, 600) for order in (19.5, 70.2)),
    *((f"besselj({order}, t)", np.r_[0, BOTH_SIGNS, 3e7], 80) for order in (0, 1, -3)),
    *((f"besselj({order}, t)", WIDE, 600) for order in (0.5, -4.3, 150)),
]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(("text", "points", "roundings"), FUNCTIONS, ids=[f[0] for f in FUNCTIONS])
def test_functions_in_lanes_and_on_one_row(text, points, roundings, dtype):
    limits, one = np.finfo(dtype), np.ones((1, 1), dtype)
    X = points[(points == 0) | (abs(points) > limits.tiny)].astype(dtype)[:, None]
    paired, single = (kn.Formula(text.replace("t)", f"{t})")) for t in ("x[0] * z[0]", "x[0]"))
    expected = matrix(lambda x, z: exactly(paired, x, z), X, one)
    fits = ((expected == 0) & (X == 0) | (abs(expected) > 1e9 * limits.tiny))[:, 0]
    fits &= abs(expected[:, 0]) < limits.max
    X, expected = X[fits], expected[fits]
    size = abs(expected)
    if "besselj" in text:  # among the waves, errors are beside their height
        size = np.where(size > 1e-3, np.maximum(size, (1 + abs(X)) ** -0.5), size)
    for kernel in paired, single:
        found = kernel(X, one)
        assert found.dtype == dtype
        assert (abs(found - expected) <= roundings * limits.eps * size).all()


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("name", KERNELS)
def test_values(name, dtype, rng):
    kernel, X = KERNELS[name], rng.random((70, 3)).astype(dtype)
    X[1, 0] = X[2, 0] = 0
    X[3] = X[0]
    square, v = kernel(X, X.copy()), rng.normal(size=70)
    assert_matches(square[:4, :4], kernel, X[:4], X[:4])
    assert_matches(square[-2:, -3:], kernel, X[-2:], X[-3:])
    tolerance = 100 * np.finfo(dtype).eps * abs(square).max()
    assert_allclose(kernel.diag(X), square.diagonal(), atol=tolerance)
    assert_allclose(kernel.matvec(X[:50], X, v), square[:50] @ v, atol=10 * tolerance)


@pytest.mark.parametrize(("width", "density"), [(40, 0.1), (900, 0.004)])
@pytest.mark.parametrize(
    "name", ["ANOVA", "spline", "Jensen-Shannon", "built-in terms", "chi-squared", "uneven"]
)
def test_sparse_rows(name, width, density, rng):
    X = rng.random((50, width)) * (rng.random((50, width)) < density)
    X[[3, -1]], X[1] = 0, X[0]
    X[2] *= -1 if name in ("built-in terms", "chi-squared") else 1
    kernel, rows, v = KERNELS[name], sparse.csr_array(X), rng.normal(size=50)
    found = kernel(rows, rows.copy())
    assert_matches(found[:1, 1:4], kernel, X[:1], X[1:4], width)
    assert_matches(found[2:3, -2:-1], kernel, X[2:3], X[-2:-1], width)
    tolerance = 1e-12 * abs(found).max()
    assert_allclose(kernel.diag(rows), found.diagonal(), atol=tolerance)
    assert_allclose(kernel.matvec(rows[:40], X, v), found[:40] @ v, atol=10 * tolerance)


def random_text(rng, depth, leaves):
    if depth == 0:
        return rng.choice(leaves)
    a, b, c = (random_text(rng, rng.integers(depth), leaves) for _ in range(3))
    forms = ["({0} + {1})", "({0} - {1})", "({0} * {1})", "({0} * {0})", "max({0}, {1})"]
    forms += ["erf({0})", "atan({0})", "sinc({0})", "besselj(1, {0})", "exp(-sqrt(1 + {0}**2))"]
    forms += ["where({0} < 0.37, {1}, {2})", "where({0} > 0.11, log({0}) * {1}, {2})"]
    return rng.choice(forms).format(a, b, c)


@pytest.mark.parametrize("seed", range(20))
def test_random_formulas_share_their_registers(seed):
    rng = np.random.default_rng(seed)
    shared = random_text(rng, 2, ["x", "z", "(x - z)", "a"])
    terms = [random_text(rng, 3, ["x", "z", "a", shared]) for _ in range(2)]
    folds = [f"sum({terms[0]})", f"prod({terms[1]})", f"sum({shared})", "sum(min(x, z))"]
    others = ["dot(x, z)", "x[0]", "z[1]", "a"]
    text = f"{random_text(rng, 3, folds + others)} * a + {' - '.join(rng.permutation(folds))}"
    kernel, (X, Z), step = kn.Formula(text, a=0.6), rng.normal(size=(2, 2, 3)), 1e-6
    assert_matches(kernel(X, Z), kernel, X, Z, 500)
    above, below = (kn.Formula(text, a=0.6 + each)(X, Z) for each in (step, -step))
    assert_allclose(kernel.gradient(X, Z)["a"], (above - below) / (2 * step), rtol=1e-6, atol=1e-7)


def test_zeros_count_only_where_there_are_any():
    X = np.zeros((400, 60))
    X[0] = 2
    kernel = kn.Formula("sum(log(x + z))")
    assert_allclose(kernel(sparse.csr_array(X), X[:1])[:2, 0], 60 * np.log([4, 2]))
    with pytest.raises(KernelOverflowError):
        kernel(sparse.csr_array(X))


@pytest.mark.parametrize("name", KERNELS)
def test_gradients(name, rng):
    kernel, X, step = KERNELS[name], rng.uniform(0.1, 1, (3, 3)), mpmath.mpf(2) ** -60
    for parameter, found in kernel.gradient(X, X.copy()).items():

        def slope(x, z, parameter=parameter):
            moved = (kernel.parameters[parameter] + sign * step for sign in (1, -1))
            above, below = (exactly(kernel, x, z, **{parameter: each}) for each in moved)
            return (above - below) / (2 * step)

        expected = matrix(slope, X, X)
        assert_allclose(found, expected, atol=1e-9 * abs(expected).max())
        assert_allclose(kernel.gradient(X)[parameter].diagonal(), found.diagonal(), atol=1e-8)


@pytest.mark.parametrize(
    "kernel", [*KERNELS.values(), kn.Matern(2, 0.7), kn.Matern(2, 3.3)], ids=repr
)
def test_gradients_through_a_view(kernel, rng):
    X, Z = rng.random((2, 4, 2))
    centers, step = rng.random((3, 2)), 1e-6
    above, composed, below = (
        kernel.compose(kn.GaussianBasis(centers, 0.8 + each)) for each in (step, 0, -step)
    )
    expected = (above(X, Z) - below(X, Z)) / (2 * step)
    found = composed.gradient(X, Z)["phi__scale"]
    assert_allclose(found, expected, atol=1e-6 * abs(expected).max())


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    ("text", "offset"),
    [
        ("exp(-sqrt(dot(x,x) - 2*dot(x,z) + dot(z,z)))", 1e4),
        ("exp(-(norm(z)**2/b + 0 - dot(z,x)*2/b + norm(x)**2/b)**0.3)", 1e4),
        ("sum(sqrt(x**2 + z*z - 2*z*x))", 1e4),
        ("sqrt(2 - 2*exp(-norm(x - z)**2)) + sqrt(b - cos(x[0] - z[0]) * b)", 0),
        (f"acos({COSINE})", 0),
        ("asin(min(1, max(dot(x,z) / norm(z) / norm(x), -1)))", 0),
        (f"sqrt(2 - 2*{COSINE}) + sqrt(max(0, 1 - {COSINE}**2))", 0),
        ("1 + sqrt(dot(x,x)*dot(z,z) - dot(x,z)**2)", 0),
        (TANGENT.format(OFFSET_COSINE), 0),
        (f"asin({WILLIAMS})", 0),
        (f"acos({PADDED}) + sqrt(1 - {PADDED}**2) + sqrt(2 - 2*{PADDED})", 1e8),
    ],
)
def test_near_and_parallel_rows_keep_their_digits(text, offset, dtype, rng):
    kernel, x = kn.Formula(text, **({"b": 0.7} if "b" in text else {})), rng.normal(size=3) + offset
    near = x * (1 + 30 * np.finfo(dtype).eps * rng.normal(size=(2, 3)))
    X = np.array([x, *near, 3 * x, -x, -near[0], x + 1e-3, x[::-1]], dtype)
    assert_matches(kernel(X), kernel, X, X, 10)


@pytest.mark.parametrize(
    "text", [f"acos({PADDED})", "asin((b + dot(x,z)) / sqrt((2 + dot(x,x)) * (2 + dot(z,z))))"]
)
def test_a_padded_cosine_holds_where_a_square_is_not_positive(text):
    kernel, X = kn.Formula(text, b=-0.2), np.array([[0, 0], [0.3, 0.1], [0.6, -0.7], [-0.5, 0.2]])
    assert_matches(kernel(X), kernel, X, X)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    "text", ["acos({})", "asin(min(1, {}))", "sqrt(1 - {}**2)", "sqrt(2 - 2*{})"]
)
def test_unit_rows_keep_their_angles(text, dtype, rng):
    x = rng.normal(size=5)
    X = np.array([x, -x, *(x + np.geomspace(1e-12, 1, 5)[:, None] * rng.normal(size=5))], dtype)
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    kernel = kn.Formula(text.format("dot(x, z)"))
    for rows in X, sparse.csr_array(X):
        assert_matches(kernel(rows), kn.Formula(text.format(COSINE)), X, X, 10)
    assert_matches(kernel(X, X * dtype(0.9)), kernel, X, X * dtype(0.9))


def test_the_arc_sine_kernel_tells_timestamps_apart(rng):
    kernel, X = KERNELS["arc-sine"], rng.normal([1.7e9, 0, 0], size=(5, 3))
    assert_matches(kernel(X), kernel, X, X, 10)


@pytest.mark.parametrize(
    "text",
    [
        "gamma(c) * gamma(1 + {0}) / (3 * gamma({0} + 1 + c))",
        "(gamma(2*{0} + c) / gamma(2*{0} + 1))**2",
        "cosh({0}) / cosh(c * {0}) + 1 / cosh(x[0] - z[0]) * sinh(x[0] - z[0])",
        "log(cosh(c * (x[0] - z[0])))",
    ],
)
def test_far_rows_do_not_overflow_a_small_quotient(text):
    kernel = kn.Formula(text.format("norm(x - z)"), c=1.7)
    X, Z = np.array([[0, 0.01, -3, 18, 19.5, -40, 900, 1.7e9]]).T, np.zeros((1, 1))
    assert_allclose(kernel(X, Z), matrix(lambda x, z: exactly(kernel, x, z), X, Z), rtol=1e-11)
    slopes = matrix(lambda x, z: mpmath.diff(lambda c: exactly(kernel, x, z, c=c), 1.7), X, Z)
    assert_allclose(kernel.gradient(X, Z)["c"], slopes, rtol=1e-10, atol=1e-60)


def test_distances_keep_small_angles(rng):
    X = rng.normal(size=(20, 3)).astype("f4")
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    kernel = kn.Formula("exp(-acos(dot(x, z)))")
    assert_allclose(kernel.distance(X) ** 2, 2 - 2 * kernel(X), atol=2e-6)


@pytest.mark.parametrize("text", ["gamma(1 + {0}) / gamma(2.5 + {0})", "cosh({0}) / cosh(2 * {0})"])
def test_distances_of_far_rows_do_not_overflow(text):
    kernel, X = kn.Formula(text.format("norm(x - z)")), np.array([[0], [0.5], [900], [1e9]])
    K = kernel(X)
    assert_allclose(kernel.distance(X) ** 2, 2 * (K[0, 0] - K), atol=1e-14)


@pytest.mark.parametrize("scale", [1e-25, 1e20])
def test_float32_rows_whose_squares_it_cannot_hold(scale, rng):
    X = (scale * rng.normal(size=(4, 3))).astype("f4")
    for kernel in kn.Matern(scale, 1), kn.RBF(scale**-2), kn.Formula("norm(x - z)"):
        for rows in X, sparse.csr_array(X):
            assert kernel(rows).dtype == np.float32
            assert_allclose(kernel(rows), kernel(X.astype(float)), rtol=1e-6)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(
    "text",
    [
        "acos({})",
        "sqrt(1 - {})",
        "(1 - {}**2)**0.7",
        "exp(log(2 - 2*{}))",
        "xlogy(1 - {0}, 1 - {0})",
        "acos(cos(acos({})))",
    ],
)
@pytest.mark.parametrize("dot", ["dot(x, z)", "sum(x * z + 0)", "(x[0]*z[0] + dot(x[1:], z[1:]))"])
def test_rounding_is_forgiven_and_no_more(text, dot, dtype, rng):
    X = rng.normal(size=(60, 5)).astype(dtype)
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    kernel, eps = kn.Formula(text.format(dot)), np.finfo(dtype).eps
    assert ((X.astype(np.longdouble) ** 2).sum(axis=1) > 1 + eps / 2).any()
    for diagonal in kernel(X).diagonal(), kernel.diag(X):
        assert_allclose(diagonal, 0, atol=4 * eps**0.5)
    for compute in kernel, kernel.diag:
        with pytest.raises(KernelOverflowError):
            compute(X * dtype(1 + (1e-11 if dtype is np.float64 else 1e-4)))


@pytest.mark.parametrize(
    ("text", "x", "z"),
    [
        (f"acos({COSINE})", 0, 1),
        (f"sqrt(1 - {COSINE})", 0, 1),
        ("sqrt(x[0] - z[0])", 1e9, 1e9 + 1e-6),
        ("gamma(x[0] * z[0])", -2, 1),
        ("gamma(x[0] * z[0])", 0, 1),
        ("besselk(1, x[0] * z[0])", 0, 1),
        ("besselk(1, x[0] * z[0])", -1, 1),
        ("besselj(0.5, x[0] * z[0])", -1, 1),
        ("besselj(-0.5, x[0] * z[0])", 0, 1),
        ("sum((x - z)**2 / (x + z))", 0, 0),
        ("xlogy(x[0], z[0])", 0, -1),
        ("xlogy(x[0], z[0])", 1, 0),
        ("where(log(x[0] * z[0]) < 1, 1, 2)", -1, 1),
        ("erf(sqrt(x[0] * z[0]))", -1, 1),
    ],
)
def test_undefined_values_raise(text, x, z):
    with pytest.raises(KernelOverflowError):
        kn.Formula(text)([[x]], [[z]])


@pytest.mark.parametrize("nu", [0.01, 0.3, 1, 1.001, 3.5, 19.9, 20, 90.5])
def test_matern(nu, rng):
    def exact(x, z):
        s = mpmath.sqrt(2 * mpmath.mpf(nu)) * x[0]
        return 2 * (s / 2) ** nu * mpmath.besselk(nu, s) / mpmath.gamma(nu) if s else 1

    X, origin = np.r_[0, 2.0 ** np.arange(-34, 4, 3), 0.75, 1.5, 3, 20][:, None], np.zeros((1, 1))
    kernel, expected = kn.Matern(nu=nu), matrix(exact, X, origin)
    assert_allclose(kernel(X, origin), expected, rtol=2e-13)
    assert_allclose(kernel(X.astype("f4"), origin.astype("f4")), expected, atol=3e-7)
    distances = matrix(lambda x, z: mpmath.sqrt(2 - 2 * exact(x, z)), X, origin)
    assert_allclose(kernel.distance(X, origin), distances, rtol=2e-13)
    rows, step = rng.normal(size=(5, 2))[[0, 0, 1, 2, 3]], 1e-5
    above, below = (kn.Matern([1, 2 + each], nu)(rows) for each in (step, -step))
    found = kn.Matern([1, 2], nu).gradient(rows)["length_scale"][..., 1]
    assert_allclose(found, (above - below) / (2 * step), atol=1e-8)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("order", ["0.5", "12", "v"])
def test_a_power_keeps_besselk_from_overflowing(order, dtype):
    text = f"norm(x - z)**{order} / gamma({order}) * besselk({order}, norm(x - z))"
    kernel = kn.Formula(text, **({"v": 20.5} if order == "v" else {}))
    X, origin = np.array([[1e-18], [1e-5], [0.7], [9]], dtype), np.zeros((1, 1), dtype)
    assert_matches(kernel(X, origin), kernel, X, origin, 150)


def test_matern_tends_to_a_gaussian(rng):
    X = rng.normal(size=(9, 3))
    assert_allclose(kn.Matern(2, 1e18)(X), gp.RBF(2)(X), rtol=1e-14)


@pytest.mark.parametrize("name", ["arc-cosine", "neural tangent", "ANOVA", "spline", "Whittle"])
def test_estimators_agree_with_the_matrix(name, rng):
    kernel, X = KERNELS[name], rng.random((60, 3))
    y, K = np.sin(4 * X[:, 0]) + X[:, 1] + rng.normal(0, 0.05, 60), kernel(X)
    for model in kn.SVR(tol=1e-6), kn.KernelRidge():
        expected = model.set_params(kernel="precomputed").fit(K, y).predict(K)
        assert_allclose(model.set_params(kernel=kernel).fit(X, y).predict(X), expected, atol=1e-4)
    start = 1.0 * (
        kernel
        if name in ("neural tangent", "ANOVA", "Whittle")
        else kernel.fixed(*kernel.parameters)
    ) + kn.White(0.1)
    tuned, given = (
        kn.GaussianProcessRegressor(start, **how).fit(X, y) for how in ({}, {"optimizer": None})
    )
    assert tuned.log_marginal_likelihood_value_ > given.log_marginal_likelihood_value_ + 1


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("exp(-sum((x - z)**2))", True),
        ("prod(cos(x - z)) + abs(x[0] - z[0])", True),
        ("sum((x - z)**3)", False),
        ("(x[0] - z[1])**2", False),
        ("abs(2*x[0] - z[0])", False),
    ],
)
def test_an_even_function_of_a_difference_is_symmetric_on_its_face(text, expected):
    assert kn.Formula(text).trace().symmetric is expected
