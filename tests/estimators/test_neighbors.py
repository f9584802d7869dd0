import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors

import kernelnb as kn


def searcher(kernel, X, count=5):
    return kn.KernelNeighborsRegressor(count, kernel=kernel).fit(X, np.zeros(len(X)))


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: np.exp(-d)])
def test_linear_kernel_equals_scikit_learn(rng, weights):
    X = rng.normal(size=(4500, 4))
    Z = np.vstack([rng.normal(size=(300, 4)), X[:5]])
    labels, targets = rng.choice(["a", "b", "c"], len(X)), rng.normal(size=(len(X), 2))
    ours = kn.KernelNeighborsClassifier(7, weights=weights, kernel="linear").fit(X, labels)
    theirs = KNeighborsClassifier(7, weights=weights).fit(X, labels)
    assert_allclose(ours.predict_proba(Z), theirs.predict_proba(Z), atol=1e-12)
    assert_array_equal(ours.predict(Z), theirs.predict(Z))
    ours = kn.KernelNeighborsRegressor(7, weights=weights, kernel="linear").fit(X, targets)
    theirs = KNeighborsRegressor(7, weights=weights).fit(X, targets)
    assert_allclose(ours.predict(Z), theirs.predict(Z), atol=1e-12)


@pytest.mark.parametrize(
    "kernel",
    [
        kn.RBF(0.3),
        kn.RBF([0.1, 0.2, 0.9]),
        kn.Laplacian(0.5),
        kn.RationalQuadratic(),
        kn.Matern(),
        kn.Polynomial(2),
        kn.Cosine(),
        (0.2 * kn.Linear()).exp(),
        kn.RBF(0.3) * kn.Linear(),
        2 * kn.Linear().on([0]) + kn.RBF(0.5) + 1,
    ],
    ids=repr,
)
def test_distances_are_those_of_the_feature_space(rng, kernel):
    X, Z = rng.normal(size=(90, 3)), rng.normal(size=(20, 3))
    expected = np.sqrt(kernel.diag(Z)[:, None] + kernel.diag(X) - 2 * kernel(Z, X))
    distances, rows = searcher(kernel, X).kneighbors(Z)
    assert_array_equal(rows, expected.argsort()[:, :5])
    assert_allclose(distances, np.sort(expected)[:, :5], rtol=1e-8)


@pytest.mark.parametrize(
    ("kernel", "offset"),
    [
        (kn.Linear(), 1e9),
        (3 * kn.Linear() + 1, 1e9),
        (kn.RBF(1e6), 0),
        (kn.RBF(1e-20), 0),
        (kn.Matern(0.02), 0),
        (2 * kn.RBF(40), 0),
    ],
    ids=repr,
)
def test_ranking_survives_offsets_and_extreme_widths(rng, kernel, offset):
    X, Z = rng.normal(size=(60, 3)) + offset, rng.normal(size=(30, 3)) + offset
    expected = NearestNeighbors().fit(X - offset).kneighbors(Z - offset, return_distance=False)
    assert_array_equal(searcher(kernel, X).kneighbors(Z)[1], expected)


def test_tiny_distances_keep_their_digits():
    distances, _ = searcher(kn.RBF(2), [[0.0], [5.0]], 1).kneighbors([[1e-12]])
    assert_allclose(distances, [[2e-12]])


def test_training_rows_are_not_their_own_neighbours(rng):
    X = rng.normal(size=(40, 3))
    ours, theirs = searcher("linear", X), NearestNeighbors().fit(X)
    for mode in ("connectivity", "distance"):
        graphs = (model.kneighbors_graph(mode=mode).toarray() for model in (ours, theirs))
        assert_allclose(*graphs)
    rows = searcher("rbf", np.ones((9, 2)), 2).kneighbors(return_distance=False)
    assert (rows != np.arange(9)[:, None]).all()


def test_precomputed_distances_need_a_constant_diagonal(rng):
    X, Z = rng.normal(size=(40, 3)), rng.normal(size=(9, 3))
    rbf, linear = kn.RBF(0.4), kn.Linear()
    found = searcher("precomputed", rbf(X)).kneighbors(rbf(Z, X))
    assert_allclose(found, searcher(rbf, X).kneighbors(Z))
    model = searcher("precomputed", linear(X))
    rows = model.kneighbors(linear(Z, X), return_distance=False)
    assert_array_equal(rows, searcher(linear, X).kneighbors(Z)[1])
    with pytest.raises(ValueError, match=r"needs k\(x, x\)"):
        model.kneighbors(linear(Z, X))
    with pytest.raises(ValueError, match="Pass it as X"):
        model.kneighbors()


def test_bad_requests_are_named(rng):
    X = rng.normal(size=(5, 2))
    with pytest.raises(ValueError, match="n_neighbors <= 4"):
        searcher("rbf", X).kneighbors()
    with pytest.raises(ValueError, match="'weights' parameter"):
        kn.KernelNeighborsRegressor(weights="near").fit(X, X[:, 0])
    with pytest.raises(ValueError, match="weights callable"):
        kn.KernelNeighborsRegressor(weights=np.zeros_like).fit(X, X[:, 0]).predict(X)
