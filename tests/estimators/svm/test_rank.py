"""`rank=` on the SVMs and the searches, against exact fits and fits on explicit features."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, ShuffleSplit

import kernelnb as kn
from kernelnb.estimators.svm.on_landmarks import LandmarkTrainer
from tests.support import scores

pytestmark = pytest.mark.filterwarnings("error")
CASES = [("SVC", 2), ("SVC", 4), ("SVR", 0), ("OneClassSVM", 0)]
cases = pytest.mark.parametrize(("name", "classes"), CASES)


def table(size, classes=0, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(size, 3))
    y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + 0.3 * rng.normal(size=size)
    if classes:
        y = np.digitize(y, np.quantile(y, np.arange(1, classes) / classes))
    return X, y, rng.integers(4, size=size) / 2


def make(name, module=kn, **options):
    if name == "SVC":
        options = {"decision_function_shape": "ovo", "class_weight": {0: 2}, "C": 3} | options
    return getattr(module, name)(**options)


def features(model, X):
    landmarks = X[model.landmark_indices_]
    lower = np.linalg.cholesky(model.kernel_(landmarks))
    return np.linalg.solve(lower, model.kernel_(landmarks, X)).T


@pytest.fixture
def newton_only(monkeypatch):
    monkeypatch.delattr(LandmarkTrainer, "_solve_in_memory")


@cases
@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "poly", "precomputed", kn.RBF().__call__])
def test_full_rank_is_the_exact_model(name, classes, kernel, newton_only):
    X, y, weights = table(150, classes)
    X = kn.Matern()(X) if kernel == "precomputed" else X + 1
    exact = make(name, kernel=kernel, tol=1e-8).fit(X, y, weights)
    model = make(name, kernel=kernel, tol=1e-8, rank=150).fit(X, y, weights)
    assert model.kkt_gap_ <= 1e-8 * max(1, abs(model.intercept_[0])) and model.fit_status_ == 0
    assert_allclose(scores(model, X), scores(exact, X), atol=1e-4)
    assert model.dual_objective_ == pytest.approx(exact.dual_objective_, rel=1e-7)


@cases
def test_it_is_a_linear_machine_on_the_features(name, classes, newton_only):
    X, y, weights = table(1500, classes)
    model = make(name, rank=25, tol=1e-6, random_state=0).fit(X, y, weights + 0.5)
    explicit = features(model, X)
    peer = make(name, svm, kernel="linear", tol=1e-6).fit(explicit, y, weights + 0.5)
    assert_allclose(scores(model, X), scores(peer, explicit), atol=5e-3)


@cases
def test_the_attributes_give_the_decisions(name, classes, tmp_path):
    X, y, _ = table(300, classes)
    model = make(name, rank=20, random_state=0).fit(X, y)
    expected = scores(model, X).reshape(len(X), -1) - model.intercept_
    assert sorted(model.support_) == sorted(model.landmark_indices_)
    assert_array_equal(model.support_vectors_, X[model.support_])
    if classes:
        assert_array_equal(y[model.support_], np.repeat(model.classes_, model.n_support_))
    by_sum = model.kernel_(X, model.support_vectors_) @ model.dual_coef_.T
    assert_allclose(by_sum, expected, atol=1e-9)
    assert_allclose(np.transpose([f(X) for f in model.functions_]), expected, atol=1e-9)
    kn.save(model, tmp_path / "model.knb")
    for twin in kn.load(tmp_path / "model.knb"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(scores(twin, X), scores(model, X))


@cases
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_exports(name, classes, kernel, tmp_path):
    X, y, _ = table(200, classes)
    model, path = make(name, kernel=kernel, rank=15).fit(X + 1, y), tmp_path / "model"
    if classes > 2:
        with pytest.raises(ValueError, match="with a rank"):
            kn.save_libsvm(model, path)
    else:
        kn.save_libsvm(model, path)
        assert_allclose(scores(kn.load_libsvm(path), X), scores(model, X), atol=1e-8)
    runtime = pytest.importorskip("onnxruntime")
    session = runtime.InferenceSession(kn.to_onnx(model).SerializeToString())
    *_, served = session.run(None, {session.get_inputs()[0].name: X})
    assert_allclose(served, scores(model, X), atol=1e-8)


@cases
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_memory_maps_and_dask(name, classes, kernel, tmp_path, newton_only, monkeypatch):
    array = pytest.importorskip("dask.array")
    monkeypatch.setattr("kernelnb.estimators.common.landmarks.rows._WHITENED_VALUES", 2000)
    X, y, weights = table(1200, min(classes, 3))
    X = np.round(3 * X + 9).astype(np.int16)
    weights[300:600] = 0
    model = make(name, kernel=kernel, rank=10, tol=1e-5, random_state=0)
    expected = scores(clone(model).fit(X.astype(float), y, weights), X)
    np.save(tmp_path / "X.npy", X)
    for rows in np.load(tmp_path / "X.npy", mmap_mode="r"), array.from_array(X, (300, -1)):
        found = scores(model.fit(rows, y, weights), rows)
        assert_allclose(found, expected, atol=1e-4, rtol=1e-6)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize(("size", "C"), [(300, 1), (300, 1e4), (2100, 1)])
def test_small_pairs_get_the_same_model_by_smo(size, C, kernel):
    """In batches or, past 400 rows of a class, on growing sets."""
    X, _, weights = table(size)
    X, y, weights = X + 3, np.digitize(X[:, 0], [-0.7, 0, 0.7]), weights + 0.5
    model = make("SVC", C=C, kernel=kernel, rank=40, tol=1e-6, random_state=0)
    by_newton = clone(model).set_params(max_iter=1000).fit(X, y, weights)
    expected = scores(by_newton, X)
    assert_allclose(scores(model.fit(X, y, weights), X), expected, atol=1e-3, rtol=1e-3)
    assert C > 1 or model.n_iter_.max() > by_newton.n_iter_.max()


def test_strings():
    rng = np.random.default_rng(0)
    X = ["".join(rng.choice(list("abc"), 12)) for _ in range(200)]
    y = [text.count("ab") > 1 for text in X]
    exact, model = (kn.SVC(kernel=kn.Spectrum(2), tol=1e-7, rank=m).fit(X, y) for m in (None, 9))
    assert_allclose(scores(model, X), scores(exact, X), atol=1e-4)


@pytest.mark.parametrize("classes", [2, 3])
def test_probabilities_are_those_of_the_exact_model(classes):
    X, y, weights = table(120, classes)
    models = (kn.SVC(gamma=1, probability=True, tol=1e-7, rank=m) for m in (None, 120))
    assert_allclose(*(model.fit(X, y, weights).predict_proba(X) for model in models), atol=1e-4)


def test_probabilities_on_dask():
    array = pytest.importorskip("dask.array")
    X, y, _ = table(300, 2)
    model = kn.SVC(probability=True, tol=1e-6, rank=10, random_state=0)
    parts = array.from_array(X, (100, -1)), array.from_array(y, 100)
    expected = clone(model).fit(X, y).predict_proba(X)
    assert_allclose(model.fit(*parts).predict_proba(X), expected, atol=1e-4)


def test_the_hard_margin():
    X, _, _ = table(60)
    models = (kn.SVC(C=np.inf, tol=1e-7, rank=m).fit(X, X[:, 0] > 0) for m in (None, 60))
    assert_allclose(*(scores(model, X) for model in models), atol=1e-4)
    with pytest.raises(ValueError, match="C=inf"):
        kn.SVC(C=np.inf, rank=2).fit(X, np.arange(60) % 2)


def test_max_iter_counts_newton_steps():
    X, y, _ = table(400, 2)
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        model = kn.SVC(rank=20, max_iter=2).fit(X, y)
    assert model.n_iter_.tolist() == [2] and model.fit_status_ == 1


@pytest.mark.parametrize(("name", "classes"), [*CASES, ("KernelLogisticRegression", 3)])
def test_a_warm_start_saves_steps_and_changes_nothing(name, classes):
    X, y, _ = table(1000, classes)
    cold = make(name, rank=40, tol=1e-6, max_iter=1000, random_state=0)
    warm = clone(cold).set_params(warm_start=True).fit(X, y)
    change = {"nu": 0.48} if name == "OneClassSVM" else {"C": 1.1 * cold.C}
    cold.set_params(**change).fit(X, y), warm.set_params(**change).fit(X, y)
    assert_allclose(scores(warm, X), scores(cold, X), atol=1e-3)
    assert np.sum(warm.n_iter_) < np.sum(cold.n_iter_)
    # Nothing is left over when the rank, the kernel or the columns change.
    for change, width in [({"rank": None}, 3), ({"rank": 9}, 3), ({"gamma": 2}, 3), ({}, 2)]:
        rows = X[:200, :width]
        found, expected = (each.set_params(**change).fit(rows, y[:200]) for each in (warm, cold))
        assert_allclose(scores(found, rows), scores(expected, rows), atol=1e-3)
        assert hasattr(warm, "trace_error_") == (warm.rank is not None)


@pytest.mark.parametrize("classes", [2, 3])
def test_exact_logistic_regression_starts_warm(classes):
    X, y, weights = table(300, classes)
    cold = kn.KernelLogisticRegression(C=11).fit(X, y, weights)
    warm = kn.KernelLogisticRegression(C=10, warm_start=True).fit(X, y, weights)
    assert warm.set_params(C=11).fit(X, y, weights).n_iter_ < cold.n_iter_
    assert_allclose(scores(warm, X), scores(cold, X), atol=1e-5)


def test_the_search_agrees_with_a_grid_search():
    X, y, _ = table(150, 3)
    options = {"rank": 150, "tol": 1e-6}
    ours = kn.SVCCV([10, 0.5], [0.3, 2], 3, **options).fit(X, y)
    theirs = GridSearchCV(kn.SVC(**options), {"C": [10, 0.5], "gamma": [0.3, 2]}, cv=3).fit(X, y)
    assert_allclose(*(each.cv_results_["mean_test_score"] for each in (ours, theirs)))
    assert ours.best_params_ == theirs.best_params_ and ours.best_estimator_.rank == 150


@pytest.mark.parametrize("form", ["array", "dask", "frame", "sparse", "precomputed", "callable"])
def test_a_search_draws_the_landmarks_that_a_grid_search_does(form):
    X, y, weights = table(240 if form != "array" else 5000, 2)
    kernel = {"precomputed": "precomputed", "callable": lambda A, B: kn.RBF(0.3)(A, B)}
    options = {"rank": 12, "tol": 1e-8, "random_state": 3, "kernel": kernel.get(form, "rbf")}
    search = {"cv": ShuffleSplit(2, test_size=0.2, random_state=0), "scoring": "roc_auc"}
    if form == "frame":
        X = pytest.importorskip("pandas").DataFrame(X, columns=list("abc"))
    X = kn.RBF(0.3)(X) if form == "precomputed" else sparse.csr_array(X) if form == "sparse" else X
    theirs = GridSearchCV(kn.SVC(**options), {"C": [10, 0.5]}, **search)
    theirs.fit(X, y, sample_weight=weights)
    if form == "dask":
        lazy = pytest.importorskip("dask.array").from_array
        X, y, weights = lazy(X, (120, 3)), lazy(y), lazy(weights)
    ours = kn.SVCCV([10, 0.5], **search, **options).fit(X, y, weights)
    assert_allclose(*(each.cv_results_["mean_test_score"] for each in (ours, theirs)), atol=1e-5)


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("alphas", [(0.01, 1), (1e-11, 1)])
def test_leave_one_out_on_landmarks(alphas, fit_intercept):
    X, y, weights = table(40)
    y = np.column_stack([y, X[:, 0] + 5])
    options = {"fit_intercept": fit_intercept, "store_cv_results": True, "alpha_per_target": True}
    model = kn.KernelRidgeCV(alphas, rank=12, **options).fit(X, y, weights)
    explicit = features(model, X)
    for number, alpha in enumerate(alphas):
        ridge = Ridge(alpha, fit_intercept=fit_intercept, solver="svd")
        for row in np.flatnonzero(weights)[:8]:
            without = np.maximum(weights - (np.arange(40) == row), 0)
            error = y[row] - ridge.fit(explicit, y, without).predict(explicit)[row]
            assert_allclose(model.cv_results_[row, :, number], error**2, rtol=1e-6)
    ridge = Ridge(model.alpha_, fit_intercept=fit_intercept).fit(explicit, y, weights)
    assert_allclose(model.predict(X), ridge.predict(explicit), atol=1e-7)


@pytest.mark.parametrize("alphas", [(0.01, 1), (1e-11, 1)])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_leave_one_out_on_dask(kernel, alphas):
    array = pytest.importorskip("dask.array")
    X, y, weights = table(200)
    model = kn.KernelRidgeCV(alphas, kernel=kernel, rank=12, random_state=0)
    expected = clone(model).fit(X, y, weights).cv_errors_
    assert_allclose(model.fit(array.from_array(X, (70, -1)), y, weights).cv_errors_, expected)


@pytest.mark.parametrize("C", [1, 1e6])
def test_a_long_table_starts_from_a_sample(C, newton_only, monkeypatch):
    X, y, _ = table(33_000, 2)
    y = X[:, 0] > 0 if C > 1 else y
    model = kn.SVC(C=C, rank=20, random_state=0)
    found = clone(model).fit(X, y)
    monkeypatch.setattr("kernelnb.solvers.svm.tuning.FEWEST_SAMPLED", np.inf)
    assert found.dual_objective_ == pytest.approx(model.fit(X, y).dual_objective_, rel=1e-4)


@pytest.mark.parametrize(("gamma", "rank"), [(4, 30), (30, 30), (4, 150)])
def test_a_small_nu_with_a_narrow_kernel(gamma, rank, newton_only):
    (X, _, weights), (new, _, _) = table(1000), table(2000, seed=1)
    model = kn.OneClassSVM(nu=0.01, gamma=gamma, rank=rank, random_state=0).fit(X, None, weights)
    assert 0.007 < np.average(model.predict(X) < 0, weights=weights) <= 0.01
    is_flagged = model.predict(new) < 0
    exact = kn.OneClassSVM(nu=0.01, gamma=gamma).fit(X, None, weights)
    assert 0.003 < is_flagged.mean() < 0.05 and (exact.predict(new[is_flagged]) < 0).mean() > 0.9
    assert model.predict([[99, 0, 0]]) == -1


def test_a_constant_in_the_kernel_does_not_hide_the_region():
    X, _, _ = table(600)
    model = kn.OneClassSVM(kernel=kn.RBF(4) + 1, nu=0.02, rank=20, random_state=0).fit(X)
    assert 0.015 < (model.predict(X) < 0).mean() <= 0.02 and model.predict([[99, 0, 0]]) == -1


@pytest.mark.parametrize("rank", [20, 195])
def test_what_the_landmarks_miss_is_a_private_feature(rank):
    X, _, weights = table(200)
    options = {"nu": 0.01, "tol": 1e-7}
    model = kn.OneClassSVM(gamma=30, rank=rank, random_state=0, **options).fit(X, None, weights + 1)
    explicit = features(model, X)
    matrix = explicit @ explicit.T
    np.fill_diagonal(matrix, 1)
    peer = svm.OneClassSVM(kernel="precomputed", **options).fit(matrix, None, weights + 1)
    assert_allclose(model.score_samples(X), peer.score_samples(explicit @ explicit.T), atol=1e-5)


def test_rows_that_no_landmark_reaches_are_outside():
    X = np.random.default_rng(0).standard_cauchy((3000, 2)) ** 3
    model = kn.OneClassSVM(nu=0.05, gamma=0.1, rank=10, random_state=0).fit(X)
    nearest = model.kernel_(X, model.support_vectors_).max(axis=1)
    assert (model.predict(X[nearest == 0]) < 0).all() and (
        model.predict(X[nearest > 0.1]) > 0
    ).all()
