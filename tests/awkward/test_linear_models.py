"""Ridge, logistic regression, the discriminant and PCA under kernels with finite features."""

import functools
import pickle

import dask.array
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn import datasets

import kernelnb as kn
from tests.awkward import exact
from tests.awkward.data import KINDS, awkward

KERNELS = {None: kn.Linear(), 2: kn.Polynomial(2, 1, 1), 3: kn.Polynomial(3, 1, 1)}
each_kind = pytest.mark.parametrize("kind", KINDS)
each_degree = pytest.mark.parametrize("degree", [None, 2])


@functools.cache
def case(kind, degree, size=48):
    """The table, all its rows, and the exact features of the training rows and of all."""
    table = awkward(kind, size)
    rows = np.vstack([table.X, table.X_new])
    features = exact.features(rows, degree)
    return table, rows, features[:size], features


def ridge_values(table, F, F_all, alpha=1, fit_intercept=False):
    x, _ = exact.ridge(F, table.y, table.weights, alpha, fit_intercept)
    return exact.floats(exact.with_ones(F_all, fit_intercept) @ x)


@each_kind
@each_degree
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_ridge(kind, degree, fit_intercept):
    table, rows, *features = case(kind, degree)
    expected = ridge_values(table, *features, 1, fit_intercept)
    for rank, form in (None, np.asarray), (None, sparse.csr_array), (20, np.asarray), (20, chunked):
        model = kn.KernelRidge(kernel=KERNELS[degree], fit_intercept=fit_intercept, rank=rank)
        model.fit(form(table.X), table.y, table.weights)
        assert_allclose(model.predict(rows), expected, 1e-6, 1e-6)
        assert_allclose(model.functions_[0](rows) + model.intercept_, expected, 1e-6, 1e-6)


def chunked(X):
    return dask.array.from_array(X, chunks=(17, -1))


@pytest.mark.parametrize("kind", ["timestamps", "money", "sentinels", "duplicates"])
def test_ridge_on_more_features_than_rows(kind):
    table, rows, *features = case(kind, 3, 15)
    model = kn.KernelRidge(kernel=KERNELS[3], fit_intercept=True).fit(table.X, table.y)
    assert_allclose(model.predict(rows), ridge_values(table, *features, 1, True), 1e-5, 1e-5)


@pytest.mark.parametrize("alpha", [0, 1])
@pytest.mark.parametrize(("kind", "degree"), [("timestamps", None), ("sorted rows", 2)])
def test_repeated_sentinel_rows_and_columns(alpha, kind, degree):
    table = awkward(kind, 48)
    X = np.c_[table.X, table.X[:, 0]]
    X[:5] = 99999999
    F = exact.features(X, degree)
    model = kn.KernelRidge(alpha, kernel=KERNELS[degree]).fit(X, table.y)
    assert_allclose(model.predict(X), ridge_values(table, F, F, alpha or 1e-40), atol=1e-5)


@each_kind
@each_degree
def test_leave_one_out(kind, degree):
    table, rows, F, F_all = case(kind, degree)
    model = kn.KernelRidgeCV([0.1, 10], kernel=KERNELS[degree], store_cv_results=True)
    model.set_params(fit_intercept=True).fit(table.X, table.y, table.weights)
    counted = slice(None) if table.weights is None else table.weights > 0
    for alpha, squares in zip(model.alphas, model.cv_results_.T, strict=True):
        expected = exact.held_out_residuals(F, table.y, table.weights, alpha, True)
        assert_allclose(np.sqrt(squares[counted]), np.abs(expected[counted]), 1e-5, 1e-5)
    assert_allclose(
        model.predict(rows), ridge_values(table, F, F_all, model.alpha_, True), 1e-6, 1e-6
    )


@pytest.mark.parametrize(
    ("kind", "degree", "classes"),
    [(kind, None, classes) for kind in KINDS for classes in (2, 3)]
    + [(kind, 2, 2) for kind in ("money", "sentinels", "coordinates")],
)
def test_logistic_regression(kind, degree, classes):
    table, rows, *features = case(kind, degree)
    labels = np.minimum(table.labels, classes - 1)
    expected = exact.logistic_probabilities(*features, labels, table.weights, 1)
    routes = [(None, np.asarray), (20, np.asarray)] + [(20, chunked)] * (kind == "timestamps")
    for rank, form in routes:
        model = kn.KernelLogisticRegression(kernel=KERNELS[degree], rank=rank)
        model.fit(form(table.X), labels, table.weights)
        assert_allclose(model.predict_proba(rows), expected, atol=1e-6)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_row_too_large_for_its_score_to_be_placed(classes):
    """Its side is all that counts, so a sentinel of 1,000 gives nearly the same model."""
    table = awkward("sentinels", 60)
    labels, smaller = np.minimum(table.labels, classes - 1), np.minimum(table.X, 1e3)
    found, expected = (
        kn.KernelLogisticRegression(kernel=KERNELS[3]).fit(X, labels) for X in (table.X, smaller)
    )
    assert found.predict(table.X[:1]) == labels[0]
    assert_allclose(found.predict_proba(table.X), expected.predict_proba(table.X), atol=0.02)


@each_kind
@each_degree
def test_discriminant(kind, degree):
    table, rows, *features = case(kind, degree)
    model = kn.KernelDiscriminantAnalysis(kernel=KERNELS[degree])
    model.fit(table.X, table.labels, table.weights)
    expected = exact.discriminant_scores(*features, table.labels, table.weights, 1)
    assert_allclose(model.predict_proba(rows), special.softmax(expected, axis=1), atol=1e-5)


@each_kind
@pytest.mark.parametrize(("degree", "count"), [(None, 3), (2, 7)])
def test_pca(kind, degree, count):
    table, rows, F, F_all = case(kind, degree)
    values, axes, mean = exact.principal_axes(F)
    roots = np.sqrt(values[:count])
    expected = np.abs(exact.floats((F_all - mean) @ axes[:, :count])) / roots
    for rank in None, 20:
        model = kn.KernelPCA(count, kernel=KERNELS[degree], rank=rank).fit(table.X)
        assert_allclose(model.eigenvalues_, values[:count], 1e-5)
        assert_allclose(np.abs(model.transform(rows)) / roots, expected, 1e-5, 1e-5)
        assert_allclose(np.abs(model.eigenvectors_), expected[: len(F)], 1e-5, 1e-5)


def test_raw_measurements_under_a_polynomial_kernel():
    X, y = datasets.load_breast_cancer(return_X_y=True)
    X, y = X[::5, :6], y[::5]
    F = exact.features(X, 2)
    model = kn.KernelRidgeCV(kernel=KERNELS[2]).fit(X, y)
    x, _ = exact.ridge(F, y, None, model.alpha_, False)
    assert_allclose(model.predict(X), exact.floats(F @ x), atol=1e-7)


ESTIMATORS = [
    kn.KernelRidge(),
    kn.KernelRidge(rank=30),
    kn.KernelRidgeCV(),
    kn.KernelLogisticRegression(),
    kn.KernelLogisticRegression(rank=30),
    kn.KernelDiscriminantAnalysis(),
    kn.KernelPCA(3),
    kn.KernelPCA(3, rank=30),
]


def output(model, X):
    methods = ("transform", "decision_function", "predict")
    return next(getattr(model, name) for name in methods if hasattr(model, name))(X)


def fitted(template, kernel, X, y):
    return type(template)(**template.get_params() | {"kernel": kernel}).fit(X, y)


@pytest.mark.parametrize("template", ESTIMATORS, ids=repr)
def test_what_float64_cannot_hold_is_refused_by_column(template):
    table = awkward("timestamps")
    frame = pd.DataFrame(table.X, columns=["when", "a", "b", "c"])
    with pytest.raises(ValueError, match=r"float64.*Column 'when' reaches 1\.7.*StandardScaler"):
        fitted(template, kn.Linear() + kn.RBF().on([1, 2]), frame, table.labels)


@pytest.mark.parametrize("template", ESTIMATORS[:-2], ids=repr)
def test_a_precomputed_matrix_that_has_lost_columns_is_refused(template):
    table = awkward("timestamps")
    with pytest.raises(ValueError, match=r"float64.*precomputed"):
        fitted(template, "precomputed", table.X @ table.X.T, table.labels)


@pytest.mark.parametrize("template", ESTIMATORS, ids=repr)
def test_weights_and_column_names_survive_copying(template, tmp_path):
    table = awkward("sentinels")
    frame = pd.DataFrame(table.X, columns=list("abcd"))
    model = fitted(template, KERNELS[2], frame, table.labels)
    function = model.functions_[0]
    assert_array_equal(function(frame[list("dcba")]), function(frame))
    kn.save(model, tmp_path / "model.knb")
    kn.save(function, tmp_path / "function.knb")
    for copied in kn.load(tmp_path / "model.knb"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(output(copied, frame), output(model, frame))
    for copied in kn.load(tmp_path / "function.knb"), pickle.loads(pickle.dumps(function)):
        assert_array_equal(copied(frame), function(frame))


def test_arithmetic_on_fitted_functions_does_not_cancel():
    table, rows, F, F_all = case("timestamps", None)
    (f,) = kn.KernelRidge().fit(table.X, table.y).functions_
    weights = exact.ridge(F, table.y, None, 1, False)[0]
    g = kn.RKHSFunction(kn.Linear(), [[0, 1, 0, 0]], [2])
    assert_allclose(f.norm(), float(weights @ weights) ** 0.5)
    assert_allclose(g.inner(f), 2 * float(weights[1]))
    assert_allclose((3 * f - g)(rows), 3 * exact.floats(F_all @ weights) - 2 * rows[:, 1])


@pytest.mark.parametrize("kind", ["timestamps", "money", "sentinels"])
@pytest.mark.parametrize(("degree", "rank"), [(None, None), (2, None), (2, 20)])
def test_pre_images(kind, degree, rank, tmp_path):
    X = awkward(kind, 48).X
    model = kn.KernelPCA(2, kernel=KERNELS[degree], fit_inverse_transform=True, rank=rank)
    scores = model.fit_transform(X)
    F = exact.features(scores, degree)
    expected = [exact.floats(F @ exact.ridge(F, column, None, 1, False)[0]) for column in X.T]
    kn.save(model, tmp_path / "model.knb")
    for each in model, kn.load(tmp_path / "model.knb"):
        errors = each.inverse_transform(scores) - np.transpose(expected)
        assert (np.abs(errors) <= 1e-6 * np.abs(X).max(axis=0)).all()


@pytest.mark.parametrize("copies", [0, 3])
def test_wide_sparse_rows_with_empty_columns(copies):
    table = awkward("timestamps", 12)
    words = sparse.random(12, 60, 0.02, random_state=0).toarray()
    X = np.c_[words, table.X]
    X[:copies] = X[-1]
    F = exact.features(X, None)
    model = kn.KernelRidgeCV(1, kernel="linear").fit(sparse.csr_array(X), table.y)
    assert_allclose(model.predict(X), ridge_values(table, F, F), atol=1e-6)


@pytest.mark.parametrize("kind", [kn.KernelRidge, kn.KernelLogisticRegression])
def test_a_gap_between_timestamps_that_their_squares_lose_is_refused(kind):
    table = awkward("milliseconds")
    X = np.c_[table.X, table.X[:, 0] + 1000 * np.arange(len(table.X)) % 60_000]
    with pytest.raises(ValueError, match=r"float64.*Column [04]"):
        kind(kernel=KERNELS[2]).fit(X, table.labels)
