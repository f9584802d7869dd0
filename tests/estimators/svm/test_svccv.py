import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import scale

import kernelnb as kn

X, Y = load_wine(return_X_y=True)
X = scale(X) + np.random.default_rng(0).normal(size=X.shape)
CS = [10, 0.1, 1]
COMPOSED = kn.RBF().on(["a", "b"]) + kn.Polynomial(gamma=0.1).named("poly")


@pytest.mark.parametrize(
    ("shared", "ours", "grid", "data", "search"),
    [
        ({}, {"gammas": [0.01, 0.3]}, {"gamma": [0.01, 0.3]}, (X, Y), {}),
        ({"class_weight": "balanced"}, {}, {}, (X, Y > 0), {"scoring": "roc_auc"}),
        ({"kernel": "poly"}, {"kernel_grid": {"degree": [1, 2]}}, {"degree": [1, 2]}, (X, Y), {}),
        ({"kernel": "precomputed"}, {}, {}, (X @ X.T, Y), {}),
        ({"kernel": kn.Laplacian()}, {"gammas": [0.1, 1]}, {"kernel__gamma": [0.1, 1]}, (X, Y), {}),
        (
            {"kernel": COMPOSED},
            {"kernel_grid": {"poly__degree": [1, 2]}},
            {"kernel__poly__degree": [1, 2]},
            (pd.DataFrame(X, columns=list("abcdefghijklm")), pd.Series(Y).map("xyz".__getitem__)),
            {"scoring": ["accuracy", "f1_macro"], "refit": "f1_macro"},
        ),
        (
            {"kernel": kn.Subsequence(2)},
            {"kernel_grid": {"decay": [0.3, 0.9]}},
            {"kernel__decay": [0.3, 0.9]},
            (["".join(chr(100 + int(v)) for v in row) for row in X], Y),
            {"scoring": lambda model, X, y: np.mean(model.predict(X[::2]) == np.asarray(y)[::2])},
        ),
    ],
)
def test_same_results_as_grid_search(shared, ours, grid, data, search):
    fast = kn.SVCCV(CS, cv=3, tol=1e-8, **shared, **ours, **search).fit(*data)
    slow = GridSearchCV(kn.SVC(tol=1e-8, **shared), {"C": CS, **grid}, cv=3, **search).fit(*data)
    assert fast.cv_results_.keys() == slow.cv_results_.keys()
    assert fast.cv_results_["params"] == slow.cv_results_["params"]
    for key in (key for key in slow.cv_results_ if "test" in key):
        np.testing.assert_allclose(fast.cv_results_[key], slow.cv_results_[key], atol=1e-12)
    assert fast.best_params_ == slow.best_params_ and fast.score(*data) == slow.score(*data)


def test_an_unknown_parameter_is_named():
    with pytest.raises(ValueError, match="no parameter 'gamma'"):
        kn.SVCCV(gammas=[1], kernel=kn.Matern()).fit(X, Y)


@pytest.mark.parametrize("kernel", [kn.RBF(0.3), kn.Polynomial(2, 0.3)], ids=repr)
def test_a_path_on_one_pinned_block_scores_as_separate_fits_do(rng, kernel):
    X = rng.normal(size=(2900, 4))
    y, Cs = X[:, 0] * X[:, 1] + rng.normal(size=len(X)) > 0, [0.1, 1, 10]
    train, test = np.split(np.arange(len(X)), [2400])
    score = lambda model, X, y: model.decision_function(X) @ (2 * y - 1) / len(y)
    search = kn.SVCCV(Cs, cv=[(train, test)], kernel=kernel, scoring=score, tol=1e-6, refit=False)
    fits = (kn.SVC(C=C, kernel=kernel, tol=1e-6).fit(X[train], y[train]) for C in Cs)
    expected = [score(model, X[test], y[test]) for model in fits]
    np.testing.assert_allclose(search.fit(X, y).cv_results_["mean_test_score"], expected, atol=1e-4)
