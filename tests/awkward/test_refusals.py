"""What float64 cannot hold is refused, and the error names the true cause."""

import dask.array
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import kernelnb as kn
from tests.awkward.data import awkward

WEIGHTED = [
    kn.KernelRidge,
    kn.KernelRidgeCV,
    kn.KernelLogisticRegression,
    kn.KernelDiscriminantAnalysis,
    kn.SVC,
    kn.SVR,
]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize("estimator", WEIGHTED)
def test_unused_rows_and_columns_are_not_blamed(estimator, form):
    table = awkward("milliseconds")
    X, weights = np.c_[table.X, np.full(len(table.X), 1e18)], np.ones(len(table.X))
    X[3, 2], weights[3] = 1e30, 0
    model = estimator(kernel=(kn.Linear() + kn.RBF()).on([0, 1, 2, 3]))
    with pytest.raises(ValueError, match=r"Column 0 reaches 1\.7e\+12"):
        model.fit(form(X), table.labels, weights)


def test_the_column_of_the_highest_degree_is_blamed():
    table = awkward("money")
    X = pd.DataFrame(table.X, columns=["price", *"abc"]).assign(a=lambda X: 1e8 + X.a, tag="x")
    kernel = kn.Polynomial(4).on(["price"]) + kn.Linear().on(["a"]) + kn.RBF().on(["b"])
    with pytest.raises(ValueError, match="Column 'price' reaches"):
        kn.KernelPCA(8, kernel=kernel).fit(X)


@pytest.mark.parametrize("form", [np.asarray, dask.array.from_array])
def test_a_late_row_is_found(form):
    X = np.random.default_rng(0).integers(-9, 9, (70_000, 3))
    X[:, 1] += 1_700_000_000
    X[-1, 2] = 10**12
    with pytest.raises(ValueError, match=r"Column 2 reaches 1e\+12 \(row 69999\)"):
        kn.KernelRidge(kernel=kn.Linear() + kn.RBF(), rank=20).fit(form(X), X[:, 0])


def test_one_class_refuses_a_kernel_that_rounds_to_a_constant():
    X = np.random.default_rng(0).normal(size=(200, 2))
    with pytest.raises(ValueError, match=r"float64.*Raise gamma"):
        kn.OneClassSVM(gamma=1e-18).fit(X)
    assert (kn.OneClassSVM(gamma=1e-12).fit_predict(X) < 0).mean() == pytest.approx(0.5, abs=0.02)
    # Equal rows, and rows that are all unlike, do lie on the boundary.
    assert (kn.OneClassSVM(gamma=1).fit_predict(0 * X + 3) > 0).all()
    assert (kn.OneClassSVM(kernel=kn.Spectrum(2)).fit_predict(["abc"] * 4) > 0).all()
    assert (kn.OneClassSVM(gamma=1e12).fit_predict(X) > 0).all()


@pytest.mark.parametrize("sentinel", [1e12, 3e13, 1e15, 1e30])
@pytest.mark.parametrize("name", ["KernelRidge", "KernelLogisticRegression"])
def test_landmarks_beside_a_sentinel_are_right_or_refused(name, sentinel):
    clean = np.random.default_rng(0).normal(size=(600, 3))
    X, y = clean.copy(), np.sign(np.sin(2 * clean[:, 0]) + clean[:, 1])
    X[5, 2] = sentinel
    model = getattr(kn, name)(kernel=kn.Linear() + kn.RBF(0.5), rank=60, random_state=0)
    try:
        assert np.mean(np.sign(model.fit(X, y).predict(clean)) == y) > 0.9
    except ValueError as error:
        assert sentinel > 1e12
        assert "Column 2 reaches" in str(error)
