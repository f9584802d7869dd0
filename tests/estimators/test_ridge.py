import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import kernel_ridge, linear_model
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

import kernelnb as kn
from kernelnb.engine import memory
from kernelnb.exceptions import InvalidKernelWarning
from kernelnb.solvers.ridge import exact, singular
from tests.strings.naive import random_strings
from tests.support import assert_close, record_calls


def problem(rng, size, width=4, outputs=None):
    X = rng.normal(size=(size + 50, width))
    y = np.sin(X @ rng.normal(size=(width, outputs or 1)))[:size] + 3
    y += 0.1 * rng.normal(size=y.shape)
    return X[:size], y if outputs else y[:, 0], X[size:]


@parametrize_with_checks(
    [kn.KernelRidge(), kn.KernelRidge(kernel="rbf", rank=300), kn.KernelRidgeCV()]
)
def test_estimator_contract(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:Singular matrix")
@pytest.mark.parametrize("solver", ["cholesky", "cg"])
@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly", "laplacian", "cosine", "sigmoid"])
def test_matches_scikit_learn(rng, kernel, solver):
    X, y, Z = problem(rng, 300, outputs=3)
    weights, settings = rng.integers(0, 4, 300), {"alpha": [0.1, 2.0, 0.1], "kernel": kernel}
    ours = kn.KernelRidge(**settings, solver=solver).fit(X, y, weights)
    for output, alpha in enumerate(settings["alpha"]):
        theirs = kernel_ridge.KernelRidge(alpha, kernel=kernel).fit(X, y[:, output], weights)
        assert_close(ours.predict(Z)[:, output], theirs.predict(Z))
        assert_close(ours.dual_coef_[:, output], theirs.dual_coef_, 1e-5)


@pytest.mark.parametrize(
    ("gamma", "alpha", "solver", "factorised"),
    [
        (0.02, 1.0, "cg", []),
        (0.005, 1e-7, "cg", []),
        (2.0, 1e-3, "cholesky", [np.float32]),
        (2.0, 1e-7, "cholesky", [np.float64]),
    ],
)
def test_each_route_is_exact(rng, monkeypatch, gamma, alpha, solver, factorised):
    inverses = record_calls(monkeypatch, exact._System, "_inverse")
    X, y, Z = problem(rng, 2000)
    settings = {"alpha": alpha, "kernel": "rbf", "gamma": gamma}
    expected = kernel_ridge.KernelRidge(**settings).fit(X, y).predict(Z)
    assert_close(kn.KernelRidge(**settings, solver=solver).fit(X, y).predict(Z), expected)
    assert [dtype for _, dtype in inverses] == factorised
    # Which route is the cheapest is the cost model's affair.
    assert_close(kn.KernelRidge(**settings).fit(X, y).predict(Z), expected)


def test_housing(housing):
    X, y = (part[:3500] for part in housing)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    models = [
        kind(0.1, kernel="rbf", gamma=1 / 8).fit(X[:3000], y[:3000])
        for kind in (kn.KernelRidge, kernel_ridge.KernelRidge)
    ]
    assert_close(*(model.predict(X[3000:]) for model in models))


@pytest.mark.parametrize("settings", [{}, {"solver": "cg"}, {"rank": 10}])
def test_intercept_is_not_penalised(rng, settings):
    X, y, Z = problem(rng, 200, outputs=2)
    weights = rng.random(200)
    ours = kn.KernelRidge(30.0, fit_intercept=True, **settings).fit(X + 2, y + 1e3, weights)
    theirs = linear_model.Ridge(30.0).fit(X + 2, y + 1e3, weights)
    assert_close(ours.predict(Z), theirs.predict(Z), 1e-9)
    assert_allclose(ours.intercept_, theirs.intercept_)


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize(
    ("size", "width", "rank"), [(60, 4, None), (10, 30, None), (1700, 4, None), (1700, 4, 20)]
)
def test_no_penalty_is_least_squares(rng, size, width, rank, fit_intercept):
    X, y, Z = problem(rng, size, width)
    X[1], weights = X[0], 0.5 + rng.random(size)
    ours = kn.KernelRidge(0, fit_intercept=fit_intercept, rank=rank).fit(X, y, weights)
    theirs = linear_model.LinearRegression(fit_intercept=fit_intercept).fit(X, y, weights)
    assert_close(ours.predict(Z), theirs.predict(Z))


@pytest.mark.parametrize("size", [100, 900])
def test_no_penalty_averages_duplicate_rows(rng, size):
    X, y, _ = problem(rng, size, 6)
    model = kn.KernelRidge(0, kernel="rbf", gamma=1).fit(np.vstack([X, X]), np.append(y, y + 2))
    assert_close(model.predict(X), y + 1)


def test_pivoting_gives_way_on_an_indefinite_matrix(rng, monkeypatch):
    monkeypatch.setattr("kernelnb.solvers.ridge.tuning.MOST_ROWS_FOR_SINGULAR_EIGH", 0)
    pivoted = record_calls(monkeypatch, singular, "_by_pivots")
    X, y, _ = problem(rng, 200)
    signs = np.array([1, 1, -1, 1])
    matrix = X * signs @ X.T
    with pytest.warns(InvalidKernelWarning, match="precomputed"):
        model = kn.KernelRidge(0, kernel="precomputed").fit(matrix, y)
    assert pivoted
    assert_close(model.predict(matrix), X @ np.linalg.lstsq(X, y)[0])


@pytest.mark.parametrize("rank", [None, 40])
def test_every_spelling_and_input_gives_one_model(rng, rank):
    X, y, Z = problem(rng, 40)
    kernel = kn.RBF(0.3)
    expected = kn.KernelRidge(kernel=kernel).fit(X, y).predict(Z)
    by_rows = {"kernel": lambda a, b, g: np.exp(-g * ((a - b) ** 2).sum())}
    for settings, train, test in [
        ({"kernel": "precomputed"}, kernel(X), kernel(Z, X)),
        ({**by_rows, "kernel_params": {"g": 0.3}}, X, Z),
        ({"kernel": kernel}, sparse.csr_array(X), sparse.csc_array(Z)),
    ]:
        assert_close(kn.KernelRidge(**settings, rank=rank).fit(train, y).predict(test), expected)


@pytest.mark.parametrize("rank", [None, 30])
def test_frames_with_strings(rng, rank):
    titles = random_strings(rng, "abcd", [9] * 30)
    frame, y = pd.DataFrame({"age": rng.normal(size=30), "title": titles}), rng.normal(size=30)
    kernel = kn.RBF(0.5).on(["age"]) + kn.Subsequence(2).on("title")
    model = kn.KernelRidge(kernel=kernel, rank=rank).fit(frame, y)
    expected = kernel(frame) @ np.linalg.solve(kernel(frame) + np.eye(30), y)
    assert_close(model.predict(frame), expected)
    assert_close(model.functions_[0](frame), expected)


def test_functions_are_the_expansion_without_the_intercept(rng):
    X, y, Z = problem(rng, 50, outputs=2)
    model = kn.KernelRidge(kernel="rbf", fit_intercept=True).fit(X, y)
    values = np.column_stack([function(Z) for function in model.functions_])
    assert_allclose(values + model.intercept_, model.predict(Z))


def test_bad_input_names_its_cause(rng, monkeypatch):
    X, y, _ = problem(rng, 400)
    for settings, message in [
        ({"alpha": -1}, "'alpha'"),
        ({"alpha": [1, 2]}, "2 values"),
        ({"rank": 0}, "'rank'"),
        ({"solver": "qr"}, "'solver'"),
    ]:
        with pytest.raises(ValueError, match=message):
            kn.KernelRidge(**settings).fit(X, y)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        kn.KernelRidge(kernel="rbf", solver="cg", max_iter=1).fit(X, y)
    monkeypatch.setattr(memory, "memory_limit", lambda: 1e5)
    for model in kn.KernelRidge(), kn.KernelRidge(0), kn.KernelRidgeCV(), kn.KernelRidge(rank=99):
        with pytest.raises(MemoryError, match=r"GB.*rank"):
            model.set_params(kernel="rbf").fit(X, y)


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("kernel", ["rbf", "sigmoid"])
@pytest.mark.parametrize("rows_for_eigh", [0, 10**6], ids=["tridiagonal", "eigh"])
def test_leave_one_out_equals_refitting(rng, kernel, fit_intercept, rows_for_eigh, monkeypatch):
    monkeypatch.setattr(
        "kernelnb.solvers.ridge.tuning.most_rows_for_eigh", lambda alphas: rows_for_eigh
    )
    X, y, Z = problem(rng, 55, outputs=2)
    weights, alphas = rng.choice([0, 0.5, 1, 3], 55), [0.01, 1.0]
    settings = {"kernel": kernel, "gamma": 0.2, "coef0": 0.0, "fit_intercept": fit_intercept}
    model = kn.KernelRidgeCV(alphas, store_cv_results=True, **settings).fit(X, y, weights)
    for row in np.flatnonzero(weights)[::4]:
        fewer = np.maximum(weights - (np.arange(55) == row), 0)
        for number, alpha in enumerate(alphas):
            guess = kn.KernelRidge(alpha, **settings).fit(X, y, fewer).predict(X[[row]])[0]
            assert_allclose(model.cv_results_[row, :, number], (guess - y[row]) ** 2, rtol=1e-6)
    refit = kn.KernelRidge(model.alpha_, **settings).fit(X, y, weights)
    assert_close(model.predict(Z), refit.predict(Z))


@pytest.mark.parametrize("size", [5, 48, 49, 97, 600])
@pytest.mark.parametrize("alpha_per_target", [False, True])
def test_linear_leave_one_out_matches_scikit_learn(rng, size, alpha_per_target):
    X, y, Z = problem(rng, size, 20, outputs=2)
    y[:, 0] += X[:, 0] * 9
    settings = {"alpha_per_target": alpha_per_target, "store_cv_results": True}
    theirs = linear_model.RidgeCV(np.logspace(-1, 3, 5), **settings).fit(X, y)
    ours = kn.KernelRidgeCV(theirs.alphas, kernel="linear", fit_intercept=True, **settings)
    ours.fit(X, y)
    for name in "alpha_", "best_score_", "cv_results_":
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-6, atol=1e-9)
    assert_close(ours.predict(Z), theirs.predict(Z))


@pytest.mark.parametrize("model", [kn.KernelRidge(kernel="rbf"), kn.KernelRidgeCV()])
def test_results_do_not_depend_on_the_threads(rng, model, capsys):
    X, y, _ = problem(rng, 1600 if isinstance(model, kn.KernelRidge) else 400)
    with kn.thread_limit(1):
        alone = clone(model).fit(X, y).dual_coef_
    assert not capsys.readouterr().err
    with kn.thread_limit(3):
        assert (clone(model).set_params(verbose=True).fit(X, y).dual_coef_ == alone).all()
    assert "100%" in capsys.readouterr().err
