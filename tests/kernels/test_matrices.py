import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import kernelnb as kn


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_rounding_is_forgiven_and_a_real_fault_is_not(dtype, scale, rng):
    X = rng.normal(size=(100, 3))
    K = (scale * X @ X.T).astype(dtype)
    assert kn.check_gram(K)
    features = kn.mercer_features(K)
    assert_allclose(features @ features.T, K, atol=1e-5 * scale)
    shift = 1e-7 if dtype == np.float64 else 0.05
    assert not kn.check_gram(K - dtype(shift * scale) * np.eye(100, dtype=dtype))


def test_the_signs_of_the_entries_decide_nothing():
    assert kn.check_gram([[1, -1], [-1, 1]])
    K = np.array([[1, 2], [2, 1]])
    verdict = kn.check_gram(K)
    assert verdict.cause == "not positive semidefinite"
    assert_allclose(verdict.witness @ K @ verdict.witness, -1)


def test_asymmetry_and_nan_have_witnesses():
    K = np.array([[2, 0, 0], [0, 2, 1], [0, 0, 2]])
    verdict = kn.check_gram(sparse.csr_array(K))
    assert str(verdict) == "K is not symmetric: K[1, 2] is 1, but K[2, 1] is 0."
    assert (K @ verdict.witness != K.T @ verdict.witness).any()
    verdict = kn.check_gram([[1, 0], [0, np.nan]])
    assert (verdict.cause, verdict.witness.tolist()) == ("not finite", [0, 1])


@pytest.mark.parametrize("K", [[1, 2], np.ones((2, 3)), np.ones((0, 0)), [["a"]], [[1j]]])
def test_only_real_square_matrices_are_taken(K):
    with pytest.raises(ValueError, match="square matrix of real numbers"):
        kn.check_gram(K)


def test_mercer_features_have_the_rank_and_come_largest_first(rng):
    K = kn.Polynomial(2)(rng.normal(size=(30, 2)))
    features = kn.mercer_features(K)
    assert_allclose(features @ features.T, K, atol=1e-10)
    assert_allclose((features**2).sum(axis=0), np.linalg.eigvalsh(K)[:-7:-1])
    assert kn.mercer_features(np.zeros((3, 3))).shape == (3, 0)
    with pytest.raises(ValueError, match="not positive semidefinite"):
        kn.mercer_features(-K)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("entry", [(0, 599), (599, 0), (300, 301), (520, 130)])
def test_a_fault_is_found_in_any_band_of_a_large_matrix(entry, order, rng):
    X = rng.normal(size=(600, 5))
    K = np.array(X @ X.T, order=order)
    assert kn.check_gram(K)
    features = kn.mercer_features(K)
    assert_allclose(features @ features.T, K, atol=1e-10)
    K[entry] += 1
    assert f"not symmetric: K[{min(entry)}, {max(entry)}] is" in str(kn.check_gram(K))
    K[entry[::-1]] += 1
    witness = kn.check_gram(K).witness
    assert_allclose(witness @ K @ witness, np.linalg.eigvalsh(K)[0])
