"""One set of checks for every vector kernel and for random expression trees."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

import kernelnb as kn
from kernelnb.kernels.vector import VectorKernel
from tests.kernels import naive


def assert_conforms(case, rng, size):
    k = case.kernel
    X, Z = naive.sample(rng, size, k.domain), naive.sample(rng, 9, k.domain)
    square, cross = case.matrix(X, X), case.matrix(X, Z)
    scale = np.abs(square).max() + np.abs(cross).max()

    def close(actual, expected, tolerance=1e-12):
        assert_allclose(actual, expected, rtol=0, atol=tolerance * scale, err_msg=repr(k))

    K = k(X)
    close(K, square)
    close(k(X, Z), cross)
    close(k(X[:1], Z), cross[:1])
    assert_array_equal(K, K.T)
    assert_array_equal(k.diag(X), K.diagonal())
    v = rng.normal(size=(len(Z), 2))
    close(k.matvec(X, Z, v), cross @ v, 1e-11)
    close(k.matvec(X, Z, v[:, 0]), cross @ v[:, 0], 1e-11)
    close(k(sparse.csr_array(X)), square)
    close(k(X, sparse.csc_matrix(Z)), cross)
    close(k.diag(sparse.csr_array(X)), square.diagonal())
    narrow = k(X.astype("f4"), Z.astype("f4"))
    assert narrow.dtype == np.float32
    close(narrow, cross, 1e-4)
    for twin in (clone(k), pickle.loads(pickle.dumps(k))):
        assert twin == k
        assert_array_equal(twin(X), K)
    return np.linalg.eigvalsh(K)[0] / (scale or 1)


@pytest.mark.parametrize("case", naive.VALID, ids=repr)
def test_valid_kernel(case, rng):
    assert assert_conforms(case, rng, 37) > -1e-12


@pytest.mark.parametrize("case", naive.INVALID, ids=repr)
def test_invalid_kernel_has_the_right_values_and_a_negative_eigenvalue(case, rng):
    assert assert_conforms(case, rng, 37) < -1e-3


@pytest.mark.parametrize("seed", range(60))
def test_random_tree(seed):
    rng = np.random.default_rng(seed)
    assert assert_conforms(naive.random_tree(rng, 1 + seed % 4, naive.VALID), rng, 10) > -1e-12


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
