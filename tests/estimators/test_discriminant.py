import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg
from sklearn.datasets import make_circles
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import kernelnb as kn


def classes(rng, size, width, count):
    y = rng.choice(count, size, p=rng.dirichlet(np.full(count, 20)))
    return rng.normal(size=(size, width)) + rng.normal(size=(count, width))[y], y


@pytest.mark.parametrize("offset", [0, 1e7])
@pytest.mark.parametrize(("size", "width", "count"), [(200, 5, 2), (200, 2, 6), (3000, 6, 4)])
def test_linear_kernel_equals_scikit_learn(rng, size, width, count, offset):
    X, y = classes(rng, size, width, count)
    ours = kn.KernelDiscriminantAnalysis(kernel="linear", alpha=1e-4).fit(X + offset, y)
    theirs = LinearDiscriminantAnalysis(solver="eigen").fit(X, y)
    assert_allclose(ours.predict_proba(X + offset), theirs.predict_proba(X), atol=1e-5)
    assert_allclose(ours.explained_variance_ratio_, theirs.explained_variance_ratio_, atol=1e-5)
    expected = theirs.transform(X) - theirs.transform(X).mean(axis=0)
    assert_allclose(np.abs(ours.transform(X + offset)), np.abs(expected), atol=1e-4)


def test_equals_the_penalised_eigenproblem_on_explicit_features(rng):
    (X, y), weights, kernel = classes(rng, 90, 3, 4), rng.integers(0, 4, 90), kn.Polynomial(2)
    features, labels = kernel.feature_map(X).repeat(weights, axis=0), y.repeat(weights)
    mean = features.mean(axis=0)
    means = np.array([features[labels == label].mean(axis=0) for label in range(4)])[labels]
    within = (features - means).T @ (features - means) + 7 * np.eye(len(mean))
    axes = linalg.eigh((means - mean).T @ (means - mean), within / len(labels))[1][:, :-3:-1]
    model = kn.KernelDiscriminantAnalysis(2, kernel=kernel, alpha=7).fit(X, y, weights)
    scores = model.transform(X)
    assert_allclose(np.abs(scores), np.abs((kernel.feature_map(X) - mean) @ axes), atol=1e-7)
    assert np.ptp(model.functions_[1](X) - scores[:, 1]) < 1e-8
    predictions = model.predict(X)
    assert_array_equal(model.set_params(n_components=1).fit(X, y, weights).predict(X), predictions)


def test_separates_rings_with_the_second_class_positive():
    X, y = make_circles(200, factor=0.3, noise=0.05, random_state=0)
    model = kn.KernelDiscriminantAnalysis(alpha=1e-6).fit(X, y)
    assert_array_equal(model.transform(X)[:, 0] > 0, y)
    assert_array_equal(model.decision_function(X) > 0, y)
    assert np.isfinite(model.predict_log_proba(X)).all()


def test_equal_rows_leave_the_priors():
    X, y = np.ones((8, 2)), [0, 0, 1, 1, 1, 1, 2, 2]
    model = kn.KernelDiscriminantAnalysis().fit(X, y)
    assert_allclose(model.predict_proba(X[:1]), [[0.25, 0.5, 0.25]])
    assert_array_equal(model.transform(X), np.zeros((8, 1)))
    model.set_params(priors=[7, 2, 1]).fit(X, y)
    assert_allclose(model.predict_proba(X[:1]), [[0.7, 0.2, 0.1]])


@pytest.mark.parametrize("setting", [{"n_components": 2}, {"priors": [1.0]}, {"alpha": 0}])
def test_bad_settings_are_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        kn.KernelDiscriminantAnalysis(**setting).fit(np.eye(4), [0, 0, 1, 1])
