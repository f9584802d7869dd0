"""What PCA, the discriminant, k-means, neighbours and Nystroem all promise."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_estimator

import kernelnb as kn
from tests.strings.naive import random_strings

MODELS = {
    "classifier": lambda: kn.KernelNeighborsClassifier(),
    "regressor": lambda: kn.KernelNeighborsRegressor(),
    "kmeans": lambda: kn.KernelKMeans(3, n_init=2, random_state=0),
    "kmeans-rank": lambda: kn.KernelKMeans(3, n_init=2, rank=30, random_state=0),
    "pca": lambda: kn.KernelPCA(2),
    "pca-rank": lambda: kn.KernelPCA(2, rank=30, random_state=0),
    "discriminant": lambda: kn.KernelDiscriminantAnalysis(),
    "nystroem": lambda: kn.Nystroem(n_components=10, random_state=0),
}
each_model = pytest.mark.parametrize("name", MODELS)


def outputs(name, kernel, X, y, Z):
    model = pickle.loads(pickle.dumps(clone(MODELS[name]().set_params(kernel=kernel)).fit(X, y)))
    method = next(m for m in ("predict_proba", "predict", "transform") if hasattr(model, m))
    return getattr(model, method)(Z)


def square_of_dot(a, b):
    return (a @ b.T + 1) ** 2


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "name",
    [*MODELS, "KernelPCA", "KernelKMeans", "Nystroem"],
)
def test_scikit_learns_checks(name):
    check_estimator((MODELS.get(name) or getattr(kn, name))())


@each_model
def test_strings_and_frames_equal_their_precomputed_matrices(rng, name):
    texts, y = random_strings(rng, "abcd", rng.integers(8, 30, 70)), np.arange(60) % 3
    frame = pd.DataFrame({"age": rng.normal(size=70), "title": texts})
    mixed = kn.Linear().on("age") + kn.Subsequence(2).on("title")
    for kernel, rows in [(kn.Subsequence(3), texts), (mixed, frame)]:
        X, Z = rows[:60], rows[60:]
        expected = outputs(name, "precomputed", kernel(X), y, kernel(Z, X))
        assert_allclose(outputs(name, kernel, X, y, Z), expected, atol=1e-6)


@each_model
def test_sparse_rows_and_callables_equal_the_kernel_object(rng, name):
    rows, y = rng.normal(size=(50, 40)) * (rng.random((50, 40)) < 0.2), np.arange(40) % 3
    X, Z, kernel = rows[:40], rows[40:], kn.Polynomial(2)
    expected = outputs(name, kernel, X, y, Z)
    found = outputs(name, kernel, sparse.csr_array(X), y, sparse.csr_array(Z))
    assert_allclose(found, expected, atol=1e-6)
    assert_allclose(outputs(name, square_of_dot, X, y, Z), expected, atol=1e-6)


@each_model
def test_dask_rows_give_lazy_equal_results(rng, name):
    array = pytest.importorskip("dask.array")
    X, y = rng.normal(size=(50, 3)), np.arange(50) % 3
    lazy = outputs(name, "rbf", X, y, array.from_array(X, chunks=(20, 3)))
    assert_allclose(lazy.compute(scheduler="sync"), outputs(name, "rbf", X, y, X), atol=1e-12)


@pytest.mark.parametrize("model", ["KernelKMeans", "KernelPCA", "KernelDiscriminantAnalysis"])
def test_a_costly_kernel_is_evaluated_once(rng, model):
    values, X = [], rng.normal(size=(900, 5))

    def counted(a, b):
        values.append(len(a) * len(b))
        return kn.RBF(0.3)(a, b)

    model = getattr(kn, model)(kernel=counted)
    model._callables_take_rows = False
    if hasattr(model, "n_components"):
        model.set_params(n_components=2)
    model.fit(X, np.arange(900) % 3)
    assert sum(values) < 1.2 * 900**2


@each_model
def test_the_model_is_its_own_and_survives_a_failed_refit(rng, name, capsys):
    X, y = rng.normal(size=(60, 3)), np.arange(60.0) % 3
    Z, model = X.copy(), MODELS[name]().fit(X, y)
    answer = getattr(model, "predict", None) or model.transform
    before = answer(Z)
    assert capsys.readouterr().err == ""
    X[:], y[:] = 1e200, 0
    with pytest.raises(ValueError, match="overflows"):
        model.set_params(kernel=kn.Polynomial(3)).fit(X, np.arange(60) % 2)
    assert_allclose(answer(Z), before, rtol=0)
    model = MODELS[name]().set_params(verbose=True).fit(Z, np.arange(60) % 3)
    if hasattr(model, "predict"):
        model.predict(Z)
    assert "100%" in capsys.readouterr().err
