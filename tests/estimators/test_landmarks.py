import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge

import kernelnb as kn
from kernelnb.exceptions import InvalidKernelWarning
from kernelnb.solvers.landmarks.problem import LandmarkProblem
from tests.support import peak_bytes, record_calls, scores

MODELS = [kn.KernelRidge(0.1, kernel="rbf", gamma="scale"), kn.KernelLogisticRegression(5)]


def problem(rng, size, width=4):
    X = rng.normal(size=(size, width))
    return X, (np.sin(2 * X[:, 0]) + X[:, 1] * rng.random(size) > 0).astype(int)


def features(model, X):
    values, vectors = np.linalg.eigh(model.kernel_(model.X_fit_))
    return model.kernel_(X, model.X_fit_) @ vectors / np.sqrt(values)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("gamma", [0.01, 1.0])
def test_full_rank_equals_the_exact_model(rng, model, gamma):
    X, y = problem(rng, 330)
    X[:30], weights = X[30:60], rng.integers(0, 3, 300)
    exact = clone(model).set_params(gamma=gamma, fit_intercept=True).fit(X[:300], y[:300], weights)
    full = clone(exact).set_params(rank=300, random_state=0).fit(X[:300], y[:300], weights)
    assert_allclose(scores(full, X), scores(exact, X), atol=1e-6)
    assert full.trace_error_ == 0 and weights[full.landmark_indices_].all()


@pytest.mark.parametrize(("gamma", "alpha"), [(0.3, 1.0), (0.01, 1e-5)])
def test_sketched_ridge_is_ridge_on_the_landmark_features(rng, monkeypatch, gamma, alpha):
    # Sketching pays only from about a thousand landmarks.
    monkeypatch.setattr("kernelnb.solvers.landmarks.ridge._rows_to_merge", lambda *_: 7)
    hessians = record_calls(monkeypatch, LandmarkProblem, "hessian")
    X, y = problem(rng, 35_000, 6)
    weights = rng.random(len(y))
    model = kn.KernelRidge(alpha, kernel="rbf", gamma=gamma, fit_intercept=True, rank=150)
    model.set_params(random_state=0).fit(X, y, weights)
    table = features(model, X)
    expected = Ridge(alpha).fit(table, y, weights).predict(table)
    assert [merged for *_, merged in hessians] == [7]
    # A pass on a sketch of s rows leaves about √(m / s) of the error. Allow twice those passes.
    assert model.n_iter_ < 2 * np.log(1e-6) / np.log(np.sqrt(150 / (len(y) / 7)))
    assert np.std(model.predict(X) - expected) < 1e-5


@pytest.mark.parametrize("classes", [2, 3])
def test_sketched_logistic_is_logistic_on_the_landmark_features(rng, classes):
    X, y = problem(rng, 6000)
    y += (classes - 2) * (X[:, 2] > 0.5)
    model = kn.KernelLogisticRegression(5, rank=60, random_state=0).fit(X, y)
    table = features(model, X)
    expected = LogisticRegression(C=5, solver="newton-cholesky", tol=1e-10).fit(table, y)
    assert_allclose(model.predict_proba(X), expected.predict_proba(table), atol=3e-4)
    assert (model.X_fit_ == X[model.landmark_indices_]).all() and 0 < model.trace_error_ < 1


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("dtype", ["i1", "f4", ">f8"])
def test_memory_maps_are_read_in_place(rng, tmp_path, monkeypatch, model, dtype):
    monkeypatch.setattr("kernelnb.data.sources._MOST_ROWS", 1024)
    X, y = problem(rng, 12_000, 80)
    X = np.round(10 * X)
    np.save(tmp_path / "X.npy", X.astype(dtype))
    model = clone(model).set_params(rank=20, random_state=0, tol=1e-3)
    expected = scores(clone(model).fit(X, y), X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    scores(model.fit(mapped, y), mapped)  # compiles, before memory is counted
    assert peak_bytes(lambda: scores(model.fit(mapped, y), mapped)) < X.nbytes / 2
    assert_allclose(scores(model, mapped), expected, atol=1e-6)


def test_a_costly_kernel_is_not_evaluated_in_every_pass(rng):
    X, y = problem(rng, 5000)
    shapes = []

    def kernel(A, B):
        shapes.append((len(A), len(B)))
        return kn.RBF(0.5)(A, B)

    def rows_against_landmarks(**stop):
        shapes.clear()
        kn.KernelLogisticRegression(kernel=kernel, rank=50, random_state=0, **stop).fit(X, y)
        return sum(rows for rows, columns in shapes if columns == 50)

    with pytest.warns(ConvergenceWarning):  # so the whole fit makes more passes
        in_one_step = rows_against_landmarks(tol=1e-8, max_iter=1)
    assert rows_against_landmarks(tol=1e-8) == in_one_step < 3 * 5000


def test_a_kernel_that_is_zero_leaves_the_intercept():
    X, y = np.zeros((8, 2)), np.arange(8) // 6
    for rank in None, 3:
        assert_allclose(kn.KernelRidge(fit_intercept=True, rank=rank).fit(X, y).predict(X), 0.25)
        model = kn.KernelLogisticRegression(kernel="linear", rank=rank).fit(X, y)
        assert_allclose(model.predict_proba(X)[:, 1], 0.25)


def test_an_intercept_that_the_landmarks_span_needs_no_penalty(rng):
    X, y = np.ones((2000, 8)), rng.normal(2, 1, 2000)
    model = kn.KernelRidge(0, kernel="rbf", fit_intercept=True, rank=30).fit(X, y)
    assert_allclose(model.predict(X[:1]), y.mean())


def test_an_indefinite_kernel_is_reported_by_an_exact_fit(rng):
    X, y = problem(rng, 200)
    with pytest.warns(InvalidKernelWarning, match="not positive semidefinite"):
        model = clone(MODELS[1]).set_params(kernel="sigmoid").fit(X, y)
    assert np.isfinite(scores(model, X)).all()


@pytest.mark.parametrize("model", [*MODELS, kn.KernelPCA(2), kn.KernelKMeans(2)])
@pytest.mark.parametrize("coef0", [1, -1])
@pytest.mark.parametrize("size", [200, 4000])
def test_a_rank_is_refused_for_an_indefinite_kernel(rng, model, coef0, size):
    model = clone(model).set_params(kernel="sigmoid", coef0=coef0, rank=50, random_state=0)
    with pytest.raises(ValueError, match=r"not positive semidefinite.*rank=None"):
        model.fit(*problem(rng, size))


def test_an_exact_refit_forgets_the_landmarks(rng):
    X, y = problem(rng, 50)
    model = kn.KernelRidge(rank=3).fit(X, y).set_params(rank=None).fit(X, y)
    assert not hasattr(model, "landmark_indices_") and model.dual_coef_.shape == (50,)


def test_landmarks_that_rounding_would_spoil_give_way_to_features(housing):
    X, y = (part[:2000] for part in housing)
    model = kn.KernelRidge(kernel="poly", rank=300, random_state=0).fit(X, y)
    assert np.allclose(model.predict(X), kn.KernelRidge(kernel="poly").fit(X, y).predict(X))
    assert model.score(X, y) > 0.7
