"""A model on landmarks that has lost its training rows is shown them again."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kernelnb as kn
from tests.estimators.gaussian_process import dense

KERNEL, GIVEN = kn.RBF(0.5) + kn.White(0.125), {"optimizer": None, "rank": 6, "random_state": 0}


def test_regressor(rng):
    X, y = rng.normal(size=(30, 2)), rng.normal(size=30)
    model = kn.GaussianProcessRegressor(KERNEL, alpha=0, **GIVEN).fit(X[:20], y[:20])
    model.partial_fit(X[20:], y[20:])
    for wrong in (X[:20], y[:20]), (X, y[::-1]), (X[::-1], y[::-1]), (X, y, 0.1), (X[:2], y[:2]):
        with pytest.raises(ValueError, match="not the rows"):
            model.attach(*wrong)
    with pytest.raises(ValueError, match="attach"):
        model.leave_one_out()
    distances = np.square(X[:, None] - X.astype(np.longdouble)).sum(axis=2)
    bound = dense.titsias(np.exp(-distances), model.landmark_indices_, y, 0.25)[0]
    assert_allclose(model.attach(X, y).log_marginal_likelihood(np.log([1, 0.25])), bound)
    last = dense.titsias(np.exp(-distances / 2), model.landmark_indices_, y[:-1], 0.125)[1]
    assert_allclose(model.leave_one_out()[-1:], last)


@pytest.mark.parametrize("classes", [2, 3])
def test_classifier(classes, rng, tmp_path):
    X, y = rng.normal(size=(30, 2)) + np.array([1.7e9, 0]), np.arange(30) % classes
    model = kn.GaussianProcessClassifier(kn.Linear() + KERNEL, multi_class="one_vs_one", **GIVEN)
    kn.save(model.fit(X, y), tmp_path / "model.knb")
    for wrong in (X[::-1], y), (X, np.roll(y, 1)), (X[:-1], y[:-1]):
        with pytest.raises(ValueError, match="not the rows"):
            copy.deepcopy(model).attach(*wrong)
    loaded = kn.load(tmp_path / "model.knb").attach(X, y)
    assert_allclose(*(each.log_marginal_likelihood([0.0, 0.0]) for each in (loaded, model)))
