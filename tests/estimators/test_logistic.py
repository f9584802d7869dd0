import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import parametrize_with_checks

import kernelnb as kn
from tests.support import precisions

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")


def problem(rng, size, classes, width=3):
    X = rng.normal(size=(size, width))
    scores = 2 * np.sin(X @ rng.normal(size=(width, classes))) + rng.gumbel(size=(size, classes))
    return X, scores.argmax(axis=1)


@parametrize_with_checks([kn.KernelLogisticRegression(), kn.KernelLogisticRegression(rank=300)])
def test_estimator_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("rank", [None, 50])
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    "settings", [{"C": 0.05}, {"C": 20.0, "fit_intercept": False}, {"class_weight": "balanced"}]
)
def test_equals_the_linear_model_on_explicit_features(rng, classes, settings, rank):
    X, y = problem(rng, 200, classes)
    kernel, weights, labels = kn.Polynomial(2), rng.integers(0, 3, 200), np.array(list("dcba"))[y]
    ours = kn.KernelLogisticRegression(kernel=kernel, rank=rank, **settings).fit(X, labels, weights)
    features = kernel.feature_map(X)
    theirs = LogisticRegression(solver="newton-cg", tol=1e-12, **settings)
    if "class_weight" in settings:  # older scikit-learn balances counts, not weights
        balanced = {c: weights.sum() / classes / weights[labels == c].sum() for c in set(labels)}
        theirs.set_params(class_weight=balanced)
    theirs.fit(features, labels, weights)
    for method in "predict_proba", "predict_log_proba", "decision_function":
        assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(features), atol=2e-6)
    assert (ours.predict(X) == theirs.predict(features)).all()


@pytest.mark.parametrize(("classes", "gamma", "C"), [(2, 0.3, 10), (3, 0.3, 1), (3, 5.0, 100)])
def test_large_exact_fit_is_stationary(rng, classes, gamma, C):
    X, y = problem(rng, 1500, classes, 6)
    model = kn.KernelLogisticRegression(C, gamma=gamma).fit(X, y)
    errors = np.eye(classes)[y] - model.predict_proba(X)
    assert_allclose(model.dual_coef_ / C, errors[:, classes == 2 :], atol=1e-5)
    assert_allclose(errors.sum(axis=0), 0, atol=1e-5)


@pytest.mark.parametrize("rank", [None, 30])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("classes", [2, 3])
def test_separable_data_with_almost_no_penalty(rng, kernel, classes, rank):
    y = np.arange(400) % classes
    X = 10 * np.eye(3)[y] + rng.normal(size=(400, 3))
    model = kn.KernelLogisticRegression(1e10, kernel=kernel, rank=rank, random_state=0).fit(X, y)
    assert model.predict_proba(X)[np.arange(400), y].min() > 1 - 1e-6
    assert np.isfinite(model.predict_log_proba(100 * X)).all()


@pytest.mark.parametrize("rank", [None, 150])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_classes_of_unequal_difficulty_take_few_iterations(rng, rank, fit_intercept):
    y = np.arange(1200) % 12
    X = rng.normal(size=(1200, 4)) + rng.normal(size=(12, 4))[y] * (1 + y[:, None] / 4)
    model = kn.KernelLogisticRegression(100, rank=rank, fit_intercept=fit_intercept, random_state=0)
    assert model.fit(X, y).n_iter_ < 60
    assert_allclose(model.decision_function(X).sum(axis=1), 0, atol=1e-5)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(12))
def test_rounding_in_huge_kernel_values_is_not_fitted(seed):
    rng, y = np.random.default_rng(seed), np.arange(500) % 3
    X = 10 + 1e-3 * (rng.normal(size=(500, 2)) + 5 * np.array([[-1, 1], [0, 0], [0.5, -0.5]])[y])
    model = kn.KernelLogisticRegression(1e4, kernel="poly", fit_intercept=False).fit(X, y)
    # So near one point, a cubic is linear to rounding.
    linear = LogisticRegression(C=1e8).fit(offsets := 1e3 * (X - 10), y)
    best = log_loss(y, linear.predict_proba(offsets))
    assert log_loss(y, model.predict_proba(X)) < best + 0.02


@pytest.mark.parametrize("degree", [3, 4])
def test_unscaled_rows_with_huge_scores_are_fitted_to_the_end(degree):
    X, y = load_breast_cancer(return_X_y=True)
    model = kn.KernelLogisticRegression(kernel="poly", degree=degree, gamma=1.0).fit(X, y)
    assert log_loss(y, model.predict_proba(X)) < 1e-5


@pytest.mark.parametrize("seed", range(6))
def test_a_slightly_asymmetric_matrix_gives_its_kernel_model(seed):
    X, y = problem(rng := np.random.default_rng(seed), 300, 3)
    matrix = kn.RBF(0.05)(X) * rng.normal(1, 6e-8, (300, 300))
    found = kn.KernelLogisticRegression(kernel="precomputed").fit(matrix, y)
    expected = kn.KernelLogisticRegression(gamma=0.05).fit(X, y)
    assert_allclose(found.predict_proba(matrix), expected.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize("blocks_kept", [0, 2.5, 5])
def test_kept_blocks_are_not_computed_again_and_change_nothing(rng, monkeypatch, blocks_kept):
    (X, y), seen = problem(rng, 2250, 3), []

    def kernel(A, B):
        seen.extend(np.flatnonzero(np.isin(X[:, 0], A[:, 0])))
        return kn.RBF(0.5)(A, B)

    expected = kn.KernelLogisticRegression(gamma=0.5, rank=20, random_state=0).fit(X, y)
    monkeypatch.setattr("kernelnb.data.sources._MOST_ROWS", 500)
    monkeypatch.setattr(
        "kernelnb.engine.operators.caching._LANDMARK_BYTES", blocks_kept * 8 * 500 * 20
    )
    model = kn.KernelLogisticRegression(kernel=kernel, rank=20, random_state=0).fit(X, y)
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-3)
    is_kept = np.arange(2250) < 500 * int(blocks_kept)
    assert (np.median(np.bincount(seen).reshape(-1, 250), axis=1) < 6).tolist() == [*is_kept[::250]]


def test_a_callable_is_evaluated_once(rng):
    X, y = problem(rng, 600, 2)
    counts = []

    def kernel(A, B):
        counts.append(len(A) * len(B))
        return kn.RBF(0.5)(A, B)

    model = kn.KernelLogisticRegression(100, kernel=kernel, tol=1e-8)
    model.fit(X, y)
    assert sum(counts) <= 600**2
    with pytest.warns(ConvergenceWarning):  # so that fit made several products
        model.set_params(max_iter=1).fit(X, y)


def test_strings_and_functions():
    texts, y = ["the cat sat", "a cat sits", "stock prices", "the stock fell"], list("aabb")
    model = kn.KernelLogisticRegression(10, kernel=kn.Subsequence(3)).fit(texts, y)
    new = ["cats", "stocks"]
    assert model.predict(new).tolist() == ["a", "b"]
    (function,) = model.functions_
    assert_allclose(function(new) + model.intercept_, model.decision_function(new))


def test_stopping_early_warns_and_a_failed_refit_changes_nothing(rng):
    X, y = problem(rng, 100, 2)
    with pytest.warns(ConvergenceWarning):
        model = kn.KernelLogisticRegression(max_iter=1).fit(X, y)
    before = model.predict_proba(X)
    with pytest.raises(ValueError, match="1 class"):
        model.fit(X[:, :2], 0 * y)
    assert (model.predict_proba(X) == before).all()


@pytest.mark.parametrize("spread", [0, 1e7])
def test_float32_passes_end_at_the_float64_model(spread, rng, monkeypatch):
    X = rng.normal(size=(3000, 4))
    y = X[:, 0] * X[:, 1] + rng.normal(size=3000) > 0
    X[::2] += spread  # two clusters that float32 cannot both resolve
    model = kn.KernelLogisticRegression(gamma=0.5, rank=40, tol=1e-8, random_state=0)
    expected, used = precisions(monkeypatch, lambda: model.fit(X, y).decision_function(X))
    assert used == {"float64"}
    monkeypatch.setattr("kernelnb.solvers.landmarks.tuning.FLOAT32_CYCLES", -1)
    found, used = precisions(monkeypatch, lambda: model.fit(X, y).decision_function(X))
    assert "float32" in used or spread
    assert_allclose(found, expected, atol=1e-5)
