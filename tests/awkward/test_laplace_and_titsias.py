"""The Gaussian process classifier, and both processes on landmarks, in higher precision."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.gaussian_process import kernels

import kernelnb as kn
from tests.awkward import exact
from tests.awkward.data import KINDS, awkward
from tests.estimators.gaussian_process import dense

each_kind, SIZE = pytest.mark.parametrize("kind", KINDS), 48


@functools.cache
def gaussian_case(kind):
    """A kernel whose scale suits each column, the table, and all rows' noise-free matrix."""
    table = awkward(kind, SIZE)
    spreads = np.subtract(*np.percentile(table.X.astype(float), [80, 20], axis=0))
    gamma = 0.2 / np.where(spreads == 0, 1, spreads) ** 2
    rows = np.vstack([table.X, table.X_new]).astype(np.longdouble)
    K = 5 * np.exp(-np.square(rows[:, None] - rows) @ gamma)
    return 5 * kn.RBF(gamma) + kn.White(0.125), table, K


@each_kind
@pytest.mark.parametrize("rank", [None, 16])
def test_classifier(kind, rank):
    (kernel, table, K), given = gaussian_case(kind), {"rank": rank, "random_state": 0}
    model = kn.GaussianProcessClassifier(kernel, optimizer=None, **given)
    model.fit(table.X, labels := table.labels > 0)
    prior = K.copy() if rank is None else dense.through(K, model.landmark_indices_)
    np.fill_diagonal(prior, 5.125)
    evidence, *moments = dense.laplace(prior, labels)
    assert_allclose(model.log_marginal_likelihood(), evidence, atol=1e-7)
    assert_allclose(model.latent_mean_and_variance(table.X_new), moments, atol=1e-7)


@each_kind
def test_regressor(kind):
    kernel, table, K = gaussian_case(kind)
    alpha = np.full(SIZE, 0.01) if table.weights is None else 1 / (table.weights + 1e-9)
    model = kn.GaussianProcessRegressor(kernel, alpha=alpha, optimizer=None, rank=16)
    model.set_params(random_state=0).fit(table.X, table.y)
    bound, mean, cov = dense.titsias(K, model.landmark_indices_, table.y, alpha + 0.125)
    assert_allclose(model.log_marginal_likelihood(), bound, atol=1e-7)
    found = model.predict(table.X_new, True, noise=False)
    assert_allclose(found, [mean, cov.diagonal() ** 0.5], atol=1e-7)


def linear_posterior(X, y, is_logistic):
    """The weights' mode and covariance under a standard normal prior, by Newton's method."""
    F, weights = exact.exactly(X), exact.exactly(np.zeros(X.shape[1]))
    for _ in range(60):
        fitted, curvature = F @ weights, 1
        if is_logistic:
            fitted = np.array([1 / (1 + exact.mp.exp(-f)) for f in fitted])
            curvature = fitted * (1 - fitted)
        covariance = exact.inverse((F.T * curvature) @ F + np.eye(len(weights)))
        weights = weights + (step := covariance @ (F.T @ (y - fitted) - weights))
        if max(abs(F @ step)) < 1e-9:
            break
    return weights, covariance


@pytest.mark.filterwarnings("ignore:The optimal value found", "error:The posterior's mode")
@pytest.mark.parametrize("kind", ["milliseconds", "sentinels"])
def test_a_search_gains_nothing_from_rounding(kind):
    table = awkward(kind, 120)
    model = kn.GaussianProcessClassifier(1.0 * kernels.DotProduct(), rank=20, random_state=0)
    model.fit(table.X, table.labels > 0)
    whole = kn.GaussianProcessClassifier(model.kernel_, optimizer=None)
    expected = whole.fit(table.X, table.labels > 0).log_marginal_likelihood()
    assert_allclose(model.log_marginal_likelihood(), expected, atol=0.01)


@pytest.mark.filterwarnings("ignore:The optimal value found")
@pytest.mark.parametrize("kind", ["coordinates", "sentinels"])
def test_landmarks_that_span_the_rows_reach_the_exact_likelihood(kind):
    table, kernel = awkward(kind, 120), 1.0 * kernels.DotProduct() + kernels.WhiteKernel()
    model = kn.GaussianProcessRegressor(kernel, normalize_y=True, random_state=0)
    expected = model.fit(table.X, table.y).log_marginal_likelihood()
    model.set_params(rank=30).fit(table.X, table.y)
    assert_allclose(model.log_marginal_likelihood(), expected, atol=0.1)


@each_kind
@pytest.mark.parametrize(("is_logistic", "rank"), [(True, None), (True, 9), (False, 9)])
def test_a_linear_kernel(kind, is_logistic, rank):
    table, given = awkward(kind, 24), {"optimizer": None, "rank": rank, "random_state": 0}
    y = 1 * (table.labels > 0) if is_logistic else table.y
    classifier = kn.GaussianProcessClassifier(kn.Linear(), **given)
    model = (
        classifier if is_logistic else kn.GaussianProcessRegressor(kn.Linear(), alpha=1, **given)
    )
    model.fit(table.X, y)
    weights, covariance = linear_posterior(table.X, y, is_logistic)
    new = exact.exactly(table.X_new)
    if is_logistic:
        mean, variance = model.latent_mean_and_variance(table.X_new)
    else:
        mean, std = model.predict(table.X_new, return_std=True)
        variance = std**2
    assert_allclose(mean, exact.floats(new @ weights), rtol=1e-3, atol=1e-3)
    assert_allclose(variance, exact.floats(((new @ covariance) * new).sum(1)), rtol=1e-3, atol=1e-3)
