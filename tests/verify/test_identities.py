import itertools

import numpy as np
import pytest
import sympy
from numpy.testing import assert_allclose
from sympy import I, cos, exp, factorial, pi, sin, sqrt

import kernelnb as kn
from kernelnb import verify
from kernelnb.verify.coordinates import written_out
from kernelnb.verify.identities import Series
from tests.kernels import naive


def unit(x):
    return [entry / sqrt(sum(each**2 for each in x)) for entry in x]


def gaussian(x, rate=2):
    return Series(lambda i: exp(-(x[0] ** 2)) * sqrt(rate**i / factorial(i)) * x[0] ** i)


@pytest.mark.parametrize(
    ("kernel", "phi", "dim"),
    [
        ("dot(x, z)", lambda x: x, 5),
        ("dot(x, z)", sympy.Matrix, 2),
        ("0.01 * dot(x, z)", lambda x: np.array(x) * 0.1, 2),
        ("0", lambda x: [], 1),
        ("cos(x[0] - z[0])", lambda x: [cos(x[0]), sin(x[0])], 1),
        ("dot(x, z)", lambda x: [x[0] * cos(pi / 7), x[0] * sin(pi / 7)], 1),
        (kn.Cosine(), unit, 2),
        (kn.Bilinear([[0.1, 0], [0, 2]]), lambda x: [x[0] / sqrt(10), sqrt(2) * x[1]], 2),
        (kn.RBF(), gaussian, 1),
        (kn.RBF() + 4, lambda x: [2, gaussian(x)], 1),
        (
            kn.Matern([3], np.inf),
            lambda x: gaussian([x[0] / sqrt(18)]),
            1,
        ),
        (
            "cosh(dot(x, z))",
            lambda x: Series(lambda i: x[0] ** (2 * i) / sqrt(factorial(2 * i))),
            1,
        ),
    ],
)
def test_true_identities(kernel, phi, dim):
    result = verify.feature_map(kernel, phi, dim)
    assert result, result
    assert result.residual == 0


def test_the_residual_is_the_difference():
    result = verify.feature_map("dot(x, z)^2", lambda x: [x[0] ** 2, x[0] * x[1], x[1] ** 2], 2)
    assert not result
    assert str(result.residual) == "-x0*x1*z0*z1"
    assert "-x0*x1*z0*z1" in str(result)


@pytest.mark.parametrize(
    ("kernel", "phi", "reason"),
    [
        ("2 * dot(x, z)", lambda x: [2**0.5 * x[0]], "k(x, z) is"),
        ("dot(x, z) + 1e-30", lambda x: x, "k(x, z) is"),
        (kn.RBF(), lambda x: gaussian(x, rate=1), "k(x, z) is"),
        ("-dot(x, z)", lambda x: [I * x[0]], "real number"),
        ("sqrt(x[0]) * sqrt(z[0])", lambda x: [sqrt(x[0])], "real number"),
        ("sqrt(dot(x, z))^2", lambda x: x, "may be negative"),
        ("1 / (1 - dot(x, z))", lambda x: Series(lambda i: x[0] ** i), "converges everywhere"),
        ("1", lambda x: Series(lambda i: 1), "converges everywhere"),
        ((kn.Linear() ** 2).normalized(), lambda x: [1], "k(x, z) is"),  # it is 0 at the origin
    ],
)
def test_near_misses_are_falsy(kernel, phi, reason):
    result = verify.feature_map(kernel, phi, 1)
    assert not result
    assert reason in result.reason


def test_a_map_that_changes_between_calls_proves_nothing():
    signs = itertools.cycle([1, -1])
    assert not verify.feature_map("-dot(x, z)", lambda x: [next(signs) * x[0]], 1)


def test_domain_and_symbolic_parameters():
    assert verify.feature_map("sqrt(dot(x, z))", lambda x: [sqrt(x[0])], 1, "nonnegative")
    kernel, c = kn.Formula("c * dot(x, z)", c=1), sympy.Symbol("c", positive=True)
    assert verify.feature_map(kernel, lambda x: [sqrt(c) * x[0]], 1, parameters={"c": c})
    assert not verify.feature_map(kernel, lambda x: x, 1, parameters={"c": c})


def test_an_expansion_that_would_not_end_is_stopped():
    result = verify.feature_map("(1 + dot(x, z))^500", lambda x: x, 8, budget=0.3)
    assert (bool(result), result.residual) == (False, None)
    assert "budget" in result.reason


@pytest.mark.parametrize(
    ("arguments", "error", "reason"),
    [
        ((3, list, 1), TypeError, "kernel or the text"),
        (("1", None, 1), ValueError, "callable"),
        (("1", list, 0), ValueError, "dim"),
        (("1", lambda x: x[0], 1), TypeError, "list of expressions"),
        (("1", lambda x: ["x0"], 1), TypeError, "number or a SymPy expression"),
        (("1", lambda x: [sympy.Symbol("z0", real=True)], 1), ValueError, "own argument"),
        (("x[2] * z[2]", list, 2), ValueError, "coordinate 2"),
        ((kn.RBF([1, 2]), list, 3), ValueError, "2 columns"),
        ((kn.Chi2(), list, 1, "real"), ValueError, "non-negative"),
        ((kn.Subset(), list, 1), TypeError, "on vectors"),
        ((kn.Linear().compose(np.tanh), list, 1), TypeError, "tanh cannot run on symbols"),
    ],
)
def test_bad_arguments(arguments, error, reason):
    with pytest.raises(error, match=reason):
        verify.feature_map(*arguments)


@pytest.mark.parametrize("case", naive.CATALOGUE, ids=repr)
def test_written_out_kernels_have_their_values(case):
    x, z = np.array([[0.5, 0.25, 0], [1.5, 0.75, 0]])
    assert_allclose(float(written_out(case.kernel, x, z)), case.pair(x, z), atol=1e-15)
