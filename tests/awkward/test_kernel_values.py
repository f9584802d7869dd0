import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import kernelnb as kn
from kernelnb import verify
from tests.awkward import reference
from tests.awkward.data import KINDS, awkward
from tests.awkward.reference import ANGULAR, LINEAR, MIXED, NEARLY_FLAT, POLYNOMIAL, PRODUCTS, Case


def forms_of(X):
    """Dense, sparse, and float32 copies, each with the tolerance of its precision."""
    single = X.astype(np.float32)
    return [(X, X, 1e-7), (sparse.csr_array(X), X, 1e-7), (single, single, 2e-4)]


@pytest.mark.parametrize("kind", KINDS)
def test_linear_parts_do_not_cancel(kind):
    for case in LINEAR + MIXED:
        for given, X, tolerance in forms_of(awkward(kind, 21).X.astype(float)):
            squares = case.squares(X, X).astype(float)
            assert_allclose(case.kernel.distance(given), np.sqrt(squares), tolerance, err_msg=case)
            gamma = 1 / np.median(squares[squares > 0])
            values = case.kernel.gaussian(gamma)(given)
            assert_allclose(values, np.exp(-gamma * squares), atol=tolerance, err_msg=case)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_wide_sparse_rows_beside_an_offset_column(rng, dtype):
    X = (rng.normal(size=(30, 50)) * (rng.random((30, 50)) < 0.1)).astype(dtype)
    X[:, 7] = 1e6 + rng.integers(3, size=30)
    squares = LINEAR[1].squares(X, X).astype(float)
    kernel, given = LINEAR[1].kernel, sparse.csr_array(X)
    assert_allclose(kernel.distance(given), np.sqrt(squares), rtol=1e-5)
    assert_allclose(kernel.gaussian(0.1)(given), np.exp(-0.1 * squares), atol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_other_distances_keep_their_digits(kind):
    X = awkward(kind, 21).X.astype(float)
    at_origin = [Case(case.kernel, functools.partial(case.pair, own=0)) for case in ANGULAR]
    others = [
        Case(kn.Matern(nu=2.5), functools.partial(reference.matern, nu=2.5)),
        Case(kn.RationalQuadratic(1e9), lambda x, z: 1 / (1 + reference.gap(x, z) / 2e18)),
    ]
    for case in POLYNOMIAL + NEARLY_FLAT + at_origin + others:
        expected = np.sqrt(np.abs(case.squares(X, X).astype(float)))
        assert_allclose(case.kernel.distance(X), expected, 1e-7, 1e-15, err_msg=case)


@pytest.mark.parametrize("case", PRODUCTS + ANGULAR + LINEAR[3:4], ids=repr)
def test_nearly_identical_rows_in_distant_groups(rng, case):
    noise = rng.normal(size=(10, 4))
    groups = np.tile([[0.0], [1e4]], (5, 1))
    tables = [
        noise + np.array([1.7e9, 5, 5, 5]),
        1e-6 * noise + [48.85, 2.35, 35, 1],
        noise * 10.0 ** rng.integers(-8, 9, noise.shape),
        (noise + groups).astype(np.float32),
    ]
    for X in tables:
        squares = np.abs(case.squares(X, X).astype(float))
        distances = case.kernel.distance(X)
        assert_allclose(distances, np.sqrt(squares), 2e-5, 1e-15)
        gamma = 1 / np.quantile(squares, 0.3)
        values = case.kernel.gaussian(gamma)(X)
        assert_allclose(values, np.exp(-gamma * squares), atol=2e-5)
        assert values.dtype == distances.dtype == X.dtype


@pytest.mark.parametrize("case", POLYNOMIAL + NEARLY_FLAT, ids=repr)
def test_gaussians_of_other_kernels_in_single_precision(case):
    X = awkward("float32", 21).X
    squares = case.squares(X, X).astype(float)
    gamma = 1 / np.median(squares)
    assert_allclose(case.kernel.gaussian(gamma)(X), np.exp(-gamma * squares), atol=2e-3)


@pytest.mark.parametrize("case", LINEAR + MIXED + POLYNOMIAL + ANGULAR, ids=repr)
def test_their_gaussians_are_still_proved(case):
    assert verify.prove(case.kernel.gaussian(0.5)).status == "valid"
