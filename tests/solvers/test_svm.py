"""The solver's answers, against optimality conditions that are recomputed here."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn import svm

import kernelnb as kn


def gap_and_objective(model, X, y, limits):
    signs, beta = np.where(y == model.classes_[1], 1.0, -1.0), np.zeros(len(y))
    beta[model.support_] = model.dual_coef_[0]
    assert abs(beta.sum()) <= 1e-10 * abs(beta).sum()
    assert (signs * beta >= 0).all() and (signs * beta <= limits).all()
    product = (
        np.exp(-model.gamma * cdist(X, X[model.support_], "sqeuclidean")) @ model.dual_coef_[0]
    )
    rises, falls = beta < limits * (signs > 0), beta > -limits * (signs < 0)
    residual = signs - product
    return residual[rises].max() - residual[falls].min(), beta @ product / 2 - beta @ signs


def noisy(size, columns, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(size, columns))
    y = X[:, 0] ** 2 + 0.5 * rng.normal(size=size) > 1
    y[:2] = True, False
    return X, y, rng


@given(
    size=st.integers(2, 700),
    columns=st.integers(1, 9),
    C=st.sampled_from([0.01, 1.0, 1e3]),
    gamma=st.sampled_from([0.01, 0.5, 30.0]),
    tol=st.sampled_from([1e-3, 1e-8]),
    cache_size=st.sampled_from([0.2, 200]),
)
def test_the_float64_gap_meets_tol(size, columns, C, gamma, tol, cache_size):
    X, y, rng = noisy(size, columns, size)
    weights = rng.uniform(0.2, 2, size)
    model = kn.SVC(C=C, gamma=gamma, tol=tol, cache_size=cache_size).fit(X, y, weights)
    gap, objective = gap_and_objective(model, X, y, C * weights)
    assert gap <= tol and model.kkt_gap_ == pytest.approx(max(gap, 0), abs=1e-9)
    assert model.dual_objective_ == pytest.approx(objective, rel=1e-9)


@pytest.mark.parametrize(("shrinking", "offset"), [(True, 0), (False, 0), (True, 1e9)])
def test_working_sets_reach_the_objective_of_libsvm(shrinking, offset):
    X, y, _ = noisy(4000, 5, 0)
    X = X + offset - offset
    ours = kn.SVC(C=10, gamma=0.3, shrinking=shrinking).fit(X + offset, y)
    gap, objective = gap_and_objective(ours, X, y, 10.0)
    _, expected = gap_and_objective(svm.SVC(C=10, gamma=0.3).fit(X, y), X, y, 10.0)
    assert gap <= 1e-3 and objective == pytest.approx(expected, rel=1e-5)


def test_tol_of_1e_12_is_reached_in_mixed_precision():
    X, y, _ = noisy(2000, 4, 1)
    model = kn.SVC(gamma=0.5, tol=1e-12).fit(X, y)
    assert gap_and_objective(model, X, y, 1.0)[0] <= 1e-12


@pytest.mark.parametrize("columns", [5, 300, 1500])
def test_caching_the_matrix_or_its_rows_changes_nothing(columns, rng):
    X, y = rng.normal(size=(700, columns)), np.arange(700) % 6
    X[:, :5] += y[:, None]
    a, b = (kn.SVC(tol=1e-9, cache_size=size).fit(X, y) for size in (200, 1))
    np.testing.assert_allclose(a.decision_function(X), b.decision_function(X), atol=1e-7)
