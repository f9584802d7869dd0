import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV

import kernelnb as kn

GAMMA = 0.3
# Classes that share a batch, that fill one, and that are too large for any.
UNEVEN = [1, 150, 2, 321, 17, 320, 160, 16]
OPTIONS = {"gamma": GAMMA, "tol": 1e-8, "decision_function_shape": "ovo"}


def blobs(sizes, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    return rng.normal(size=(len(y), 4)) + 1.5 * rng.normal(size=(len(sizes), 4))[y], y


def assert_optimal(model, K, y, limits, tol):
    """Each pair's multipliers are feasible, and its KKT gap is within `tol`."""
    coefficients = np.zeros((len(model.classes_) - 1, len(y)))
    coefficients[:, model.support_] = model.dual_coef_
    for a, b in itertools.combinations(model.classes_, 2):
        rows = np.flatnonzero(np.isin(y, [a, b]) & (limits > 0))
        first = y[rows] == a
        beta = coefficients[np.where(first, b - 1, a), rows]
        lower, upper = np.where(first, 0, -limits[rows]), np.where(first, limits[rows], 0)
        residual = np.where(first, 1, -1) - K[np.ix_(rows, rows)] @ beta
        assert ((lower <= beta) & (beta <= upper)).all()
        assert abs(beta.sum()) <= 1e-12 * np.abs(beta).sum()
        assert residual[beta < upper].max() - residual[beta > lower].min() <= tol


def assert_same_decisions(model, expected, X, atol=1e-4):
    np.testing.assert_allclose(model.decision_function(X), expected.decision_function(X), atol=atol)


@given(
    sizes=st.lists(st.sampled_from([1, 2, 7, 8, 9, 40, 170]), min_size=3, max_size=7),
    C=st.sampled_from([0.01, 1.0, 1e3]),
    tol=st.sampled_from([1e-3, 1e-8]),
    cache_size=st.sampled_from([0.01, 200]),
    seed=st.integers(0, 1000),
)
def test_every_pair_is_optimal(sizes, C, tol, cache_size, seed):
    X, y = blobs(sizes, seed)
    X[0] = X[np.argmax(y != y[0])]
    weights = np.random.default_rng(seed).choice([0, 0.5, 1, 4], len(y))
    weights[np.unique(y, return_index=True)[1]] = 1
    model = kn.SVC(C=C, gamma=GAMMA, tol=tol, cache_size=cache_size).fit(X, y, weights)
    assert_optimal(model, rbf_kernel(X, gamma=GAMMA), y, C * weights, tol)


@pytest.mark.parametrize(
    ("name", "sizes", "options"),
    [
        ("SVC", UNEVEN, {"C": 10}),
        ("SVC", [12] * 60, {"C": 10}),
        ("SVC", [30, 90, 12, 200], {"C": 10, "class_weight": "balanced"}),
        ("NuSVC", [30, 90, 25, 200, 41], {"nu": 0.15}),
    ],
)
def test_decisions_are_those_of_scikit_learn(name, sizes, options):
    X, y = blobs(sizes)
    ours, theirs = (getattr(each, name)(**OPTIONS, **options).fit(X, y) for each in (kn, svm))
    assert_same_decisions(ours, theirs, X[:100], atol=1e-3)


@pytest.mark.parametrize("form", ["precomputed", "callable", "sparse"])
def test_the_form_of_the_kernel_does_not_matter(form):
    X, y = blobs([1, 40, 9, 200, 150])
    kernel, data = {
        "precomputed": ("precomputed", rbf_kernel(X, gamma=GAMMA)),
        "callable": (lambda A, B: rbf_kernel(A, B, gamma=GAMMA), X),
        "sparse": ("rbf", sparse.csr_array(X)),
    }[form]
    model = kn.SVC(kernel=kernel, **OPTIONS).fit(data, y)
    expected = kn.SVC(**OPTIONS).fit(X, y).decision_function(X)
    np.testing.assert_allclose(model.decision_function(data), expected, atol=1e-6)


def test_a_hard_margin():
    X, y = blobs([1, 30, 9, 50])
    model = kn.SVC(C=np.inf, gamma=GAMMA, tol=1e-6).fit(X, y)
    assert_optimal(model, rbf_kernel(X, gamma=GAMMA), y, np.full(len(y), np.inf), 1e-6)


@pytest.mark.parametrize("name", ["SVC", "NuSVC"])
@pytest.mark.parametrize("max_iter", [1, 5])
def test_max_iter_bounds_each_pair(name, max_iter):
    with pytest.warns(ConvergenceWarning):
        model = getattr(kn, name)(max_iter=max_iter).fit(*blobs([30] * 5))
    assert model.n_iter_.tolist() == [max_iter] * 10


def test_a_warm_start_reaches_the_same_model():
    X, y = blobs([30, 3, 60, 20])
    warm = kn.SVC(warm_start=True, **OPTIONS).fit(X, y).set_params(C=10).fit(X, y)
    assert_same_decisions(warm, kn.SVC(C=10, **OPTIONS).fit(X, y), X, atol=1e-6)


def test_the_thread_count_changes_nothing():
    X, y = blobs(UNEVEN)
    models = []
    for count in (1, 3):
        with kn.thread_limit(count):
            models.append(kn.SVC(gamma=GAMMA).fit(X, y))
    for name in ("support_", "dual_coef_", "intercept_", "n_iter_"):
        np.testing.assert_array_equal(*(getattr(model, name) for model in models))


def test_a_path_of_unsorted_and_repeated_penalties():
    (X, y), Cs = blobs([30, 60, 12, 200, 150]), [10.0, 0.5, 10.0, 2.0]
    ours = kn.SVCCV(Cs, [GAMMA], cv=3, tol=1e-8).fit(X, y)
    theirs = GridSearchCV(svm.SVC(gamma=GAMMA, tol=1e-8), {"C": Cs}, cv=3).fit(X, y)
    np.testing.assert_allclose(*(each.cv_results_["mean_test_score"] for each in (ours, theirs)))
