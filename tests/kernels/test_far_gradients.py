"""Gradients on rows whose squared distance overflows float64, against mpmath."""

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import kernelnb as kn
from kernelnb.exceptions import KernelOverflowError

X = np.array([[0, 0.5], [1, 1], [1e160, 0], [1e160, 1], [-1e200, 0]])


@pytest.mark.parametrize("gamma", [0.5, [0.5, 2]])
def test_far_rows_add_nothing(gamma):
    rows = np.vectorize(mp.mpf)(X)
    squares = (rows[:, None] - rows) ** 2
    by_column = -squares * np.vectorize(mp.exp)(-(squares * gamma).sum(axis=2, keepdims=True))
    expected = (by_column if np.ndim(gamma) else by_column.sum(axis=2)).astype(float)
    kernel = kn.RBF(gamma)
    assert_allclose(kernel.gradient(X)["gamma"], expected)
    assert_allclose(kernel.gradient(X, weights=np.ones((5, 5)))["gamma"], expected.sum((0, 1)))
    model = kn.GaussianProcessRegressor(kernel, optimizer=None)
    far, near = (
        model.fit(each, X[:, 1]).log_marginal_likelihood(np.log(np.ravel(gamma)), True)[1]
        for each in (X, np.clip(X, -1e3, 1e3))
    )
    assert_allclose(far, near)


def test_a_distance_that_matters_is_not_capped():
    with pytest.raises(KernelOverflowError):
        kn.RBF(1e-320).gradient(X[:3])
