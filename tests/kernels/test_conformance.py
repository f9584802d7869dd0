"""One set of checks for every vector kernel and for random expression trees."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import kernelnb as kn
from kernelnb.kernels.vector import VectorKernel
from kernelnb.testing import check_kernel
from tests.kernels import naive


def assert_conforms(case, rng, size):
    X = naive.sample(rng, size, case.kernel.domain)
    check_kernel(case.kernel, X, reference=case.pair, tolerance=1e-12)
    assert_array_equal(case.kernel.diag(X), case.kernel(X).diagonal())


@pytest.mark.parametrize("case", naive.VALID, ids=repr)
def test_valid_kernel(case, rng):
    assert_conforms(case, rng, 37)


@pytest.mark.parametrize("case", naive.INVALID, ids=repr)
def test_invalid_kernel_has_the_right_values_and_a_negative_eigenvalue(case, rng):
    X = naive.sample(rng, 37, case.kernel.domain)
    check_kernel(case.kernel, X, reference=case.pair, valid=False, tolerance=1e-12)
    with pytest.raises(AssertionError, match="not positive semidefinite"):
        check_kernel(case.kernel, X, tolerance=1e-3)


@pytest.mark.parametrize("seed", range(60))
def test_random_tree(seed):
    rng = np.random.default_rng(seed)
    assert_conforms(naive.random_tree(rng, 1 + seed % 4, naive.VALID), rng, 10)


@pytest.mark.parametrize("kernel", [kn.Subsequence(), kn.Spectrum([1, 2]), kn.Chi2()], ids=repr)
def test_on_the_default_rows(kernel):
    check_kernel(kernel)


def test_every_public_vector_kernel_has_a_case_and_states_its_domain():
    public = {kind for kind in VectorKernel.__subclasses__() if kind.__name__ in kn.__all__}
    assert public <= {type(case.kernel) for case in naive.CATALOGUE}
    assert all("valid" in kind.__doc__.lower() for kind in public)


@pytest.mark.parametrize(
    "case",
    [c for c in naive.CATALOGUE if not any(np.ndim(p) for p in c.kernel.get_params().values())],
    ids=repr,
)
def test_wide_sparse_rows(case, rng):
    X = sparse.random_array((20, 80), density=0.06, rng=rng, format="csr")
    expected = case.matrix(X.toarray(), X.toarray())
    assert_allclose(case.kernel(X), expected, atol=1e-12)
    assert_allclose(case.kernel(X, X.toarray()), expected, atol=1e-12)


@pytest.mark.parametrize("case", naive.VALID, ids=repr)
def test_distance_is_the_distance_between_features(case, rng):
    X, Z = (naive.sample(rng, size, case.kernel.domain) for size in (6, 5))
    k = case.pair
    squares = [[k(x, x) + k(z, z) - 2 * k(x, z) for z in Z] for x in X]
    assert_allclose(case.kernel.distance(X, Z) ** 2, squares, atol=1e-12)
    assert_array_equal(case.kernel.distance(X).diagonal(), 0)


def test_linear_distance_does_not_cancel_far_from_the_origin():
    assert kn.Linear().distance([[1e9, 0.0]], [[1e9 + 3, 4.0]]) == 5
