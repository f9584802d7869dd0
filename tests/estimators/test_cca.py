"""KernelCCA against the generalised eigenproblem, and against classical CCA."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, sparse
from sklearn.cross_decomposition import CCA
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import check_estimator

import kernelnb as kn


def views(size, width=3, seed=0):
    rng = np.random.default_rng(seed)
    X, noise = rng.normal(size=(2, size, width))
    return X, np.sin(X @ rng.normal(size=(width, width)) / width**0.5) + 0.3 * noise


def reference(K, L, alpha, count):
    """Both views' components on all rows, from their kernel values against the training rows."""
    size = K.shape[1]
    centred = [(M - M[:size].mean(axis=0)) @ (np.eye(size) - 1 / size) for M in (K, L)]
    roots, scores = [], []
    for M in centred:
        values, vectors = linalg.eigh(M[:size])
        values, vectors = values[kept := values > 1e-13 * values[-1]], vectors[:, kept]
        scores.append(M @ vectors / np.sqrt(values * (values + alpha)))
        roots.append(scores[-1][:size])
    left, _, right = linalg.svd(roots[0].T @ roots[1])
    found = scores[0] @ left[:, :count], scores[1] @ right[:count].T
    return [each / each[:size].std(axis=0, ddof=1) for each in found]


def assert_same(found, expected, atol):
    signs = np.sign((found[0] * expected[0]).sum(axis=0))
    assert_allclose(np.array(found) * signs, expected, atol=atol)


@pytest.mark.parametrize("alpha", [1e-3, 1.0])
@pytest.mark.parametrize(
    ("kernel", "kernel_y", "size", "rank"),
    [
        (kn.RBF(0.3), None, 60, None),
        (kn.RBF(0.5), kn.Laplacian(0.5), 300, None),
        (kn.RBF(0.3), kn.Linear(), 60, 60),
        (kn.Polynomial(2), kn.RBF(0.01), 200, None),
    ],
)
def test_equals_the_spectral_solution(kernel, kernel_y, size, rank, alpha):
    X, Y = views(size + 20)
    model = kn.KernelCCA(3, kernel=kernel, kernel_y=kernel_y, alpha=alpha, rank=rank)
    f, g = model.fit_transform(X[:size], Y[:size])
    expected = reference(kernel(X, X[:size]), (kernel_y or kernel)(Y, Y[:size]), alpha, 3)
    assert_same(model.transform(X, Y), expected, 1e-5)
    assert_allclose(model.correlations_, (f * g).sum(axis=0) / (size - 1), atol=1e-8)
    assert_allclose(model.score(X[:size], Y[:size]), model.correlations_.mean())
    values = model.functions_y_[1](Y[:size])
    assert_allclose(values - values.mean(), g[:, 1], atol=1e-7)


def test_linear_kernels_give_classical_cca():
    X, Y = views(60_000)
    X = X[np.argsort(Y[:, 0])] * [1e6, 1, 1e-2] + [1.7e12, 0, 5]
    Y = Y[np.argsort(Y[:, 0])]
    model = kn.KernelCCA(4, kernel="linear", alpha=1e-12).fit(X, Y)
    angles = linalg.subspace_angles((X - X.mean(axis=0)) / X.std(axis=0), Y - Y.mean(axis=0))
    assert_allclose(model.correlations_, [*np.cos(angles[::-1]), 0], atol=1e-9)
    theirs = CCA(3, tol=1e-15, max_iter=5000).fit_transform(X, Y)
    found = [each[:, :3] for each in model.transform(X, Y)]
    assert_same(found, [each / each.std(axis=0, ddof=1) for each in theirs], 1e-4)


def test_landmarks_come_close_on_many_rows():
    X, Y = views(9000, 2)
    model = kn.KernelCCA(rank=60, gamma=0.2, random_state=0).fit(X, Y)
    f, g = model.transform(X, Y)
    assert_allclose([f.mean(axis=0), g.std(axis=0, ddof=1)], [[0, 0], [1, 1]], atol=1e-7)
    exact = kn.KernelCCA(gamma=0.2).fit(X[:1000], Y[:1000])
    assert 0 < model.score(X, Y) - exact.score(X, Y) < 0.02


def test_any_input_for_either_view(tmp_path):
    X, Y = views(40)
    texts = ["ab" * int(3 + x) + "c" * int(4 + y) for x, y in X[:, :2]]
    frame, kernel = pd.DataFrame(Y, columns=list("abc")), kn.Spectrum(2)
    expected = reference(kernel(texts), kn.RBF(0.2)(Y), 1.0, 2)
    for k, k_y, x, y in [
        (kernel, "rbf", texts, frame),
        ("precomputed", kn.RBF(0.2), kernel(texts), sparse.csr_array(Y)),
        ("precomputed", None, kernel(texts), kn.RBF(0.2)(Y)),
    ]:
        kn.save(kn.KernelCCA(kernel=k, kernel_y=k_y, gamma=0.2).fit(x, y), tmp_path / "m.knb")
        assert_same(kn.load(tmp_path / "m.knb").transform(x, y), expected, 1e-7)
    swapped = kn.KernelCCA(kernel_y=kernel, gamma=0.2).fit_transform(frame, texts)
    assert_same(swapped[::-1], expected, 1e-7)


@pytest.mark.parametrize("kernel", ["linear", "rbf", kn.Categorical()])
def test_pairs_that_a_view_lacks_are_zero(kernel):
    X, Y = views(50)
    for y, count in (Y[:, 0] > 0, 1), ([0.1] * 50, 0):
        model = kn.KernelCCA(3, kernel_y=kernel).fit(X, y)
        assert np.count_nonzero(model.correlations_) == count
        assert not np.array(model.transform(X, y))[..., count:].any()


def test_a_search_rejects_overfitting():
    search = GridSearchCV(kn.KernelCCA(), {"alpha": [1e-9, 1.0]}, cv=2).fit(*views(120))
    assert search.best_params_ == {"alpha": 1.0}


def test_refusals():
    X, Y = views(30)
    with pytest.raises(ValueError, match="same rows"):
        kn.KernelCCA().fit(X, Y[1:])
    with pytest.raises(ValueError, match="kernel_y"):
        kn.KernelCCA().fit(X, Y * np.nan)
    with pytest.raises(ValueError, match="valid kernel"):
        kn.KernelCCA(kernel="sigmoid", gamma=3).fit(X, Y)


def test_conventions():
    """scikit-learn's checks know by name which transformers return a pair."""
    named = type("CCA", (kn.KernelCCA,), {"__reduce__": lambda self: (kn.KernelCCA, ())})
    skipped = {"check_estimators_pickle": "the renamed class is local"}
    skipped["check_transformer_n_iter"] = "it does not iterate"
    check_estimator(named(), expected_failed_checks=skipped, on_skip=None)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_a_fit_on_dask_is_the_local_one(kernel):
    array = pytest.importorskip("dask.array")
    X, Y = views(4500)
    X += 1e6
    chunked = array.from_array(X, ((1, 0, 4200, 299), 2)), array.from_array(Y, 2000)
    model = kn.KernelCCA(kernel=kernel, gamma=0.3, rank=12, random_state=0)
    expected = model.fit_transform(X, Y)
    assert_allclose([each.compute() for each in model.fit_transform(*chunked)], expected, atol=1e-7)
    with pytest.raises(TypeError, match="Dask"):
        model.set_params(rank=None).fit(*chunked)
