import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.preprocessing import PolynomialFeatures

import kernelnb as kn

X, CENTERS = np.random.default_rng(0).normal(size=(2, 6, 3))
DIFFERENCES = X[:, None] - CENTERS


@pytest.mark.parametrize(
    ("basis", "features"),
    [
        (kn.MonomialBasis(4), PolynomialFeatures(4).fit_transform(X)),
        (kn.MonomialBasis(0), np.ones((6, 1))),
        (kn.GaussianBasis(CENTERS, 2), np.exp(-(DIFFERENCES**2).sum(axis=2) / 8)),
        (kn.SigmoidBasis(CENTERS, 2), 1 / (1 + np.exp(-DIFFERENCES / 2)).reshape(6, -1)),
    ],
    ids=["monomial", "constant", "gaussian", "sigmoid"],
)
def test_basis_and_its_kernel(basis, features):
    assert_allclose(basis(X), features)
    assert_allclose(basis(sparse.csr_array(X)), features)
    kernel = kn.Linear().compose(basis)
    assert_allclose(kernel.feature_map(X), features)
    for twin in (clone(kernel), pickle.loads(pickle.dumps(kernel))):
        assert twin == kernel
        assert_allclose(twin(X), features @ features.T)


def test_parameters_nest():
    kernel = kn.Linear().compose(kn.GaussianBasis([0, 1]))
    twin = clone(kernel).set_params(phi__scale=2)
    assert twin != kernel
    assert_allclose(twin.feature_map([[0]]), [[1, np.exp(-1 / 8)]])


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (lambda: kn.MonomialBasis(-1), "degree"),
        (lambda: kn.GaussianBasis([]), "centers"),
        (lambda: kn.GaussianBasis(["a"]), "centers"),
        (lambda: kn.SigmoidBasis([0], 0), "scale"),
        (lambda: kn.SigmoidBasis([0, 1, 2])(X), "1 columns, but X has 3"),
    ],
)
def test_bad_parameters(build, reason):
    with pytest.raises(ValueError, match=reason):
        build()


def test_too_many_monomials_are_refused():
    with pytest.raises(MemoryError):
        kn.MonomialBasis(30)(np.ones((5, 100)))
