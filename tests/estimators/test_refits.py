"""Every `rank=` reports its landmarks, and a refit leaves nothing of the last fit behind."""

import numpy as np
import pytest
from sklearn.base import clone

import kernelnb as kn

X = np.random.default_rng(0).normal(size=(120, 3))
Y = (X[:, 0] * X[:, 1] > 0).astype(int)
RANKED = [
    kn.KernelRidge(rank=15),
    kn.KernelLogisticRegression(rank=15),
    kn.KernelPCA(2, rank=15),
    kn.KernelKMeans(3, rank=15),
]


@pytest.mark.parametrize("model", [*RANKED, kn.Nystroem(n_components=15)], ids=repr)
def test_the_trace_error_is_that_of_the_landmarks(model):
    model = clone(model).set_params(kernel=kn.RBF(0.3), random_state=0).fit(X, Y)
    K, rows = kn.RBF(0.3)(X), model.landmark_indices_
    explained = np.trace(K[:, rows] @ np.linalg.solve(K[np.ix_(rows, rows)], K[rows]))
    assert len(rows) == 15 and model.trace_error_ == pytest.approx(1 - explained / len(X))


@pytest.mark.parametrize(
    "model, change",
    [
        *((model, {"rank": None}) for model in RANKED),
        (kn.KernelPCA(2, fit_inverse_transform=True), {"fit_inverse_transform": False}),
        (kn.KernelRidgeCV(store_cv_results=True), {"store_cv_results": False}),
        (kn.KernelRidge(), {"kernel": "rbf"}),
        (kn.SVCCV([1.0], cv=2), {"refit": False}),
    ],
    ids=repr,
)
def test_a_refit_has_the_attributes_of_a_first_fit(model, change):
    model = clone(model).fit(X, Y).set_params(**change)
    model.users_own_ = 1
    assert vars(model.fit(X, Y)).keys() == {*vars(clone(model).fit(X, Y)), "users_own_"}


def test_a_scorer_may_change_the_held_out_rows():
    def on_negated(model, rows, y):
        expected = model.decision_function(-rows)
        rows *= -1
        np.testing.assert_allclose(model.decision_function(rows), expected)
        return 0.0

    kn.SVCCV([1.0], cv=2, scoring=on_negated, refit=False).fit(X, (X[:, 0] > 0).astype(int))
